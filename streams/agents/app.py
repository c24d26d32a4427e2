"""The faust App of one consumer group."""

import ssl
from collections.abc import Mapping, MutableSequence
from typing import cast

import faust
import mode
from aiokafka.abc import AbstractTokenProvider  # type: ignore[import-untyped]
from faust.app.base import BootStrategy
from faust.auth import OAuthCredentials
from faust.types import FixupT, StreamT
from faust.types.auth import CredentialsT

from schemas.errors import Misconfigured, Unavailable
from schemas.kafka import KafkaConnection, Tokens
from streams.agents.driver import BatchConsumer, BatchMessage
from streams.projector import Projector


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False


class ProjectionApp(faust.App):
    """Feeds one consumer group's batches to its projector. Build it inside the running loop, and start it once."""

    BootStrategy = _ConsumeOnly

    def __init__(self, projector: Projector, kafka: KafkaConnection) -> None:
        self._projector = projector
        super().__init__(
            projector.group.name,
            broker=[f"kafka://{server.strip().rpartition('://')[2]}" for server in kafka.bootstrap_servers.split(",")],
            broker_credentials=credentials(kafka),
            broker_client_id="duecourse-streams",
            broker_session_timeout=10,
            broker_heartbeat_interval=2,
            broker_rebalance_timeout=15,
            broker_request_timeout=30,
            # Faust has nothing to commit, and this also paces its idle timers.
            broker_commit_interval=3600,
            # A position that retention has passed must be an error, not a silent jump.
            consumer_auto_offset_reset="none",
            # Otherwise variables such as BROKER_URL and APP_VERSION override these arguments.
            env={},
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            table_standby_replicas=0,
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=4,
            stream_wait_empty=False,
            # The default restarts a failed agent at the next message.
            agent_supervisor=mode.CrashingSupervisor,
        )
        self.failure: Exception | None = None
        self.agent(self.topic(projector.topic.name, acks=False), name="projection")(self._project)

    async def _project(self, stream: StreamT[bytes]) -> None:
        consumer = cast(BatchConsumer, self.consumer)
        async for event in stream.events():
            batch = cast(BatchMessage, event.message).batch
            try:
                await self._projector.apply(batch)
                await consumer.commit_batch(batch)
            except Exception as error:
                # The supervisor replaces this App, and meanwhile a healthier process may take its partitions.
                self.failure = error
                await self.wait_until_stopped()
                return

    def _new_consumer(self) -> BatchConsumer:
        return BatchConsumer(
            self._projector,
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            beacon=self.beacon,
            loop=self.loop,
        )

    def _create_directories(self) -> None:
        """Create nothing: there are no tables to store, and the working directory may be read-only."""

    def _init_fixups(self) -> MutableSequence[FixupT]:
        """Load no fixups: faust would set Django up if the environment named its settings."""
        return []


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Gives aiokafka a token for each new connection.

    It cannot sign in again on an open one. The broker closes that when its token expires, and aiokafka opens another.
    """

    def __init__(self, tokens: Tokens, extensions: Mapping[str, str]) -> None:
        self._tokens = tokens
        self._extensions = extensions

    async def token(self) -> str:
        try:
            return (await self._tokens.wait_async()).value
        except Unavailable as error:
            # aiokafka tries again after this kind of error. The freshness reporter names the cause.
            raise ConnectionError(str(error)) from None

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def credentials(kafka: KafkaConnection) -> CredentialsT | None:
    context = _tls_context(kafka) if kafka.uses_tls else None
    if kafka.tokens:
        return OAuthCredentials(oauth_cb=_TokenProvider(kafka.tokens, kafka.sasl_extensions), ssl_context=context)
    if kafka.uses_sasl:
        return faust.SASLCredentials(
            username=kafka.sasl_username,
            password=kafka.sasl_password,
            mechanism=kafka.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None


def _tls_context(kafka: KafkaConnection) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ssl_ca_file)
        # Python 3.13 refuses some private authorities that our other Kafka clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if kafka.ssl_cert_file:
            context.load_cert_chain(kafka.ssl_cert_file, kafka.ssl_key_file)
    except OSError as error:
        raise Misconfigured(f"cannot load the DUECOURSE_KAFKA_SSL_… files: {error}") from None
    return context
