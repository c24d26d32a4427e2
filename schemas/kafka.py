"""How every Kafka client of ours reaches the cluster, and what the topics are called."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]

# Under TLS 1.3 a broker refuses a certificate after the handshake, so librdkafka reports only a failed read.
CERTIFICATE_ALERT = re.compile(r"alert (\w+ )?(certificate|unknown ca)")
CERTIFICATE_REFUSED = "Kafka wants a client certificate that it trusts: check DUECOURSE_KAFKA_SSL_CERT_FILE"
# A broker that goes away in mid-handshake gives the error codes of a refusal, with this word in the text.
DISCONNECTED = "Disconnected"
_ASK_AGAIN_S = 1


@dataclass(frozen=True)
class Topics:
    events: str = "schedule-events"
    dlq: str = "schedule-dlq"
    platform: str = "platform-events"
    commands: str | None = None  # None while commands over Kafka are off

    @property
    def names(self) -> list[str]:
        """The topics that are in use."""
        return [name for name in (self.events, self.dlq, self.platform, self.commands) if name]


@dataclass(frozen=True)
class AccessToken:
    value: str = field(repr=False)
    expires_at: float  # in seconds since 1970


class Tokens(Protocol):
    """The tokens for `OAUTHBEARER`. `scheduler/kafka_tokens/cache.py` implements and describes the methods."""

    def current(self) -> AccessToken | None: ...
    def wait(self, timeout_s: float = ...) -> AccessToken: ...
    async def wait_async(self, timeout_s: float = ...) -> AccessToken: ...
    def explain_refusal(self, complaint: str) -> str: ...


@dataclass(frozen=True)
class KafkaConnection:
    bootstrap_servers: str
    security_protocol: SecurityProtocol = "PLAINTEXT"
    sasl_mechanism: SaslMechanism = "SCRAM-SHA-512"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_ca_file: str | None = None
    ssl_cert_file: str | None = None
    ssl_key_file: str | None = None
    tokens: Tokens | None = None  # set if, and only if, clients sign in with OAUTHBEARER
    sasl_extensions: Mapping[str, str] = field(default_factory=dict)

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    def librdkafka(self) -> dict[str, Any]:
        """The connection as confluent-kafka's clients take it. A client gets new tokens only while it is polled."""
        config: dict[str, Any] = {
            "bootstrap.servers": self.bootstrap_servers,
            "security.protocol": self.security_protocol,
        }
        if self.uses_sasl:
            config["sasl.mechanism"] = self.sasl_mechanism
            config["sasl.username"] = self.sasl_username
            config["sasl.password"] = self.sasl_password
        if self.tokens:
            config["oauth_cb"] = self._give_token
        if self.uses_tls:
            config["ssl.ca.location"] = self.ssl_ca_file
            config["ssl.certificate.location"] = self.ssl_cert_file
            config["ssl.key.location"] = self.ssl_key_file or self.ssl_cert_file
        return {name: value for name, value in config.items() if value is not None}

    def _give_token(self, _config: str) -> tuple[str, float, str, dict[str, str]]:
        """Give librdkafka the current token, with an early expiry, so that it soon asks again.

        This runs inside the client's constructor and `poll`, perhaps on an event loop, so it must not wait. Nor may
        it raise: the constructor would block for ten seconds and fail. So while there is no token it gives a
        placeholder, which brokers refuse.
        """
        token = self.tokens and self.tokens.current()
        return token.value if token else "none", time.time() + _ASK_AGAIN_S, "duecourse", dict(self.sasl_extensions)
