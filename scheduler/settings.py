"""Settings: environment variables named `DUECOURSE_…`, checked at start-up."""

import os
import re
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from scheduler.sign_in.options import SafeUrl, SignInOptions
from scheduler.sign_in.rules import Rule
from schemas.api.base import Name
from schemas.errors import Misconfigured
from schemas.kafka import KafkaConnection, SaslMechanism, SecurityProtocol, Tokens, Topics
from schemas.platform_events import MODELS, PlatformTypes

T = TypeVar("T")
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
KafkaPrincipal = Annotated[str, Field(pattern=r"^[A-Za-z]+:.+$")]  # such as User:duecourse
SaslExtensions = dict[Annotated[str, Field(pattern=r"^[A-Za-z]+$")], Annotated[str, Field(pattern=r"^[ -~]+$")]]
LOCAL_STACK_ENV = ".duecourse/env"
GENERATE = "generate one with `openssl rand -base64 32`"


class ExecCommand(BaseModel):
    """A command that the operator offers to `exec` targets."""

    model_config = ConfigDict(extra="forbid")

    argv: list[str] = Field(min_length=1)
    timeout_s: float = Field(60, gt=0, le=3600)
    env: dict[str, str] = Field(default_factory=dict)


class Settings(BaseSettings):
    """All settings. Which of the optional ones are needed depends on the command: see `required`."""

    model_config = SettingsConfigDict(env_prefix="DUECOURSE_", env_ignore_empty=True, extra="ignore")

    database_url: SecretStr | None = None
    secret_keys: Annotated[list[SecretStr] | None, NoDecode] = None
    token: SecretStr | None = None
    url: str | None = None
    report_url: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    kafka_bootstrap_servers: str | None = None
    kafka_security_protocol: SecurityProtocol = "PLAINTEXT"
    kafka_sasl_mechanism: SaslMechanism = "SCRAM-SHA-512"
    kafka_sasl_username: str | None = None
    kafka_sasl_password: SecretStr | None = None
    kafka_sasl_token_url: HttpUrl | None = None
    kafka_sasl_token_ca_file: FilePath | None = None
    kafka_sasl_client_id: str | None = None
    kafka_sasl_client_secret: SecretStr | None = None
    kafka_sasl_scope: str | None = None
    kafka_sasl_audience: str | None = None
    kafka_sasl_token_provider: str | None = None
    kafka_sasl_extensions: Annotated[SaslExtensions, NoDecode] = {}
    kafka_ssl_ca_file: FilePath | None = None
    kafka_ssl_cert_file: FilePath | None = None
    kafka_ssl_key_file: FilePath | None = None
    events_topic: TopicName = Topics.events
    dlq_topic: TopicName = Topics.dlq
    platform_topic: TopicName = Topics.platform
    commands_topic: TopicName | None = None
    kafka_partitions: int = Field(12, ge=1, le=10_000)
    kafka_replication: int | None = Field(None, ge=1, le=100)
    kafka_min_insync_replicas: int | None = Field(None, ge=1, le=100)
    kafka_unmanaged_settings: Annotated[list[str], NoDecode] = []
    kafka_producer_principal: KafkaPrincipal | None = None
    kafka_reader_principals: Annotated[list[KafkaPrincipal], NoDecode] = []
    kafka_streams_principal: KafkaPrincipal | None = None
    kafka_commands_principal: KafkaPrincipal | None = None
    kafka_command_writer_principals: Annotated[list[KafkaPrincipal], NoDecode] = []
    group_prefix: str = Field("scheduler", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    platform_type_provisioned: str = PlatformTypes.provisioned
    platform_type_activated: str = PlatformTypes.activated
    platform_type_suspended: str = PlatformTypes.suspended
    platform_type_deleted: str = PlatformTypes.deleted
    platform_type_entitlements: str = PlatformTypes.entitlements
    platform_type_verdict: str = PlatformTypes.verdict

    oidc_issuer: SafeUrl | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_redirect_url: SafeUrl | None = None
    oidc_rules: list[Rule] = []
    oidc_scopes: str = "openid email profile"
    oidc_audiences: Annotated[list[str], NoDecode] = []
    oidc_session_hours: int = Field(12, ge=1, le=720)
    oidc_ca_file: FilePath | None = None

    egress_allow: Annotated[list[IPv4Network | IPv6Network], NoDecode] = []
    exec_commands: dict[Name, ExecCommand] = {}

    history_days: int = Field(90, ge=1, le=3650)
    audit_days: int = Field(400, ge=1, le=3650)
    outbox_limit: int = Field(1_000_000, ge=1)
    outbox_limit_bytes: int = Field(2 * 2**30, ge=1)
    api_rate_limit: int = Field(2000, ge=1)  # requests a second, for one key on one process

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("must be a URL such as postgresql://user:password@host/database")
        return url

    @field_validator("secret_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, str):
            return keys
        parts = [key.strip() for key in keys.split(",")]
        if any(len(key) < 32 for key in parts):
            raise ValueError(f"must be comma-separated keys of at least 32 characters each; {GENERATE}")
        return parts

    @field_validator("token")
    @classmethod
    def _is_long(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and len(token.get_secret_value()) < 16:
            raise ValueError(f"must have at least 16 characters; {GENERATE}")
        return token

    @field_validator("url", "report_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url and url.rstrip("/")

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_case(cls, level: Any) -> Any:
        return level.lower() if isinstance(level, str) else level

    @field_validator("egress_allow", mode="before")
    @classmethod
    def _split_ranges(cls, ranges: Any) -> Any:
        if not isinstance(ranges, str):
            return ranges
        return [ip_network(part.strip(), strict=False) for part in ranges.split(",") if part.strip()]

    @field_validator("kafka_unmanaged_settings", "oidc_audiences", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names

    @field_validator("kafka_reader_principals", "kafka_command_writer_principals", mode="before")
    @classmethod
    def _split_principals(cls, principals: Any) -> Any:
        """Split at each comma that starts a principal, since a certificate's name has commas of its own."""
        return re.split(r"\s*,\s*(?=[A-Za-z]+:)", principals.strip()) if isinstance(principals, str) else principals

    @field_validator("kafka_sasl_token_url")
    @classmethod
    def _has_no_login(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password):
            raise ValueError("must have no user or password: set DUECOURSE_KAFKA_SASL_CLIENT_ID and …_CLIENT_SECRET")
        return url

    @field_validator("kafka_sasl_extensions", mode="before")
    @classmethod
    def _split_extensions(cls, extensions: Any) -> Any:
        """Split at each comma that starts a pair, since a value may be a list with commas of its own."""
        if not isinstance(extensions, str):
            return extensions
        pairs = [pair.partition("=") for pair in re.split(r",(?=[^,=]*=)", extensions)]
        if not all(equals and name.strip() != "auth" for name, equals, _ in pairs):
            raise ValueError("must be like logicalCluster=lkc-123,identityPoolId=pool-456, and no name may be auth")
        return {name.strip(): value.strip() for name, _, value in pairs}

    @model_validator(mode="after")
    def _tokens_have_one_source(self) -> Self:
        sources = bool(self.kafka_sasl_token_url) + bool(self.kafka_sasl_token_provider)
        if not self._uses_tokens():
            if sources or self.kafka_sasl_extensions:
                raise Misconfigured(
                    "tokens for Kafka need DUECOURSE_KAFKA_SASL_MECHANISM=OAUTHBEARER, "
                    "and DUECOURSE_KAFKA_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT"
                )
        elif sources != 1:
            raise Misconfigured("OAUTHBEARER needs exactly one of DUECOURSE_KAFKA_SASL_TOKEN_URL and …_TOKEN_PROVIDER")
        elif self.kafka_sasl_token_url:
            required(self.kafka_sasl_client_id, "kafka_sasl_client_id")
            required(self.kafka_sasl_client_secret, "kafka_sasl_client_secret")
        return self

    @model_validator(mode="after")
    def _sasl_has_credentials(self) -> Self:
        if self.kafka_security_protocol.startswith("SASL") and not self._uses_tokens():
            required(self.kafka_sasl_username, "kafka_sasl_username")
            required(self.kafka_sasl_password, "kafka_sasl_password")
        return self

    @field_validator("commands_topic")
    @classmethod
    def _is_a_topic_of_its_own(cls, topic: str | None, info: ValidationInfo) -> str | None:
        if topic and topic in (info.data.get(name) for name in ("events_topic", "dlq_topic", "platform_topic")):
            raise ValueError("must differ from the topics for events, dead letters and platform events")
        return topic

    def dsn(self) -> str:
        return required(self.database_url, "database_url").get_secret_value()

    def key_ring(self) -> list[str]:
        return [key.get_secret_value() for key in required(self.secret_keys, "secret_keys")]

    def operator_token(self) -> str:
        return required(self.token, "token").get_secret_value()

    def sign_in(self) -> SignInOptions | None:
        """Return how people sign in, or None if they cannot."""
        if not (self.oidc_issuer or self.oidc_client_id or self.oidc_rules):
            return None
        issuer, client_id = required(self.oidc_issuer, "oidc_issuer"), required(self.oidc_client_id, "oidc_client_id")
        return SignInOptions(
            issuer=issuer,
            client_id=client_id,
            client_secret=self.oidc_client_secret.get_secret_value() if self.oidc_client_secret else None,
            redirect_url=required(self.oidc_redirect_url, "oidc_redirect_url"),
            scopes=list(dict.fromkeys(["openid", *self.oidc_scopes.replace(",", " ").split()])),
            audiences=self.oidc_audiences or [client_id],
            rules=required(self.oidc_rules or None, "oidc_rules"),
            session_hours=self.oidc_session_hours,
            ca_file=self.oidc_ca_file,
        )

    def topics(self) -> Topics:
        return Topics(self.events_topic, self.dlq_topic, self.platform_topic, self.commands_topic)

    def commands_group(self) -> str:
        return f"{self.group_prefix}-commands"

    def platform_types(self) -> PlatformTypes:
        types = PlatformTypes(**{kind: getattr(self, f"platform_type_{kind}") for kind in MODELS})
        if len(types.kinds()) < len(MODELS):
            raise Misconfigured("two DUECOURSE_PLATFORM_TYPE_… settings name the same event type")
        return types

    def kafka(self) -> KafkaConnection:
        return KafkaConnection(
            bootstrap_servers=required(self.kafka_bootstrap_servers, "kafka_bootstrap_servers"),
            security_protocol=self.kafka_security_protocol,
            sasl_mechanism=self.kafka_sasl_mechanism,
            sasl_username=self.kafka_sasl_username,
            sasl_password=self.kafka_sasl_password.get_secret_value() if self.kafka_sasl_password else None,
            ssl_ca_file=str(self.kafka_ssl_ca_file) if self.kafka_ssl_ca_file else None,
            ssl_cert_file=str(self.kafka_ssl_cert_file) if self.kafka_ssl_cert_file else None,
            ssl_key_file=str(self.kafka_ssl_key_file) if self.kafka_ssl_key_file else None,
            tokens=self._kafka_tokens if self._uses_tokens() else None,
            sasl_extensions=self.kafka_sasl_extensions,
        )

    def _uses_tokens(self) -> bool:
        return self.kafka_security_protocol.startswith("SASL") and self.kafka_sasl_mechanism == "OAUTHBEARER"

    @cached_property
    def _kafka_tokens(self) -> Tokens:
        """The one cache that all of a process's clients share."""
        from scheduler.kafka_tokens.cache import TokenCache
        from scheduler.kafka_tokens.sources import ClientCredentials, TokenProvider
        from scheduler.targets.credentials import OAuthClient

        if provider := self.kafka_sasl_token_provider:
            return TokenCache(TokenProvider(provider), f"the token provider {provider}")
        client = OAuthClient(
            str(self.kafka_sasl_token_url),
            required(self.kafka_sasl_client_id, "kafka_sasl_client_id"),
            required(self.kafka_sasl_client_secret, "kafka_sasl_client_secret").get_secret_value(),
            self.kafka_sasl_scope,
            self.kafka_sasl_audience,
        )
        return TokenCache(ClientCredentials(client, self.kafka_sasl_token_ca_file), "DUECOURSE_KAFKA_SASL_TOKEN_URL")


def required(value: T | None, name: str) -> T:
    if value is None:
        raise Misconfigured(f"DUECOURSE_{name.upper()} is not set")
    return value


def load_settings() -> Settings:
    """Read the settings. If the environment names no server, a local stack in the working directory fills gaps."""
    named = any(os.environ.get(f"DUECOURSE_{name}") for name in ("DATABASE_URL", "KAFKA_BOOTSTRAP_SERVERS"))
    try:
        return Settings(_env_file=None if named else LOCAL_STACK_ENV)
    except ValidationError as error:
        faults = [
            f"DUECOURSE_{'.'.join([str(fault['loc'][0]).upper(), *map(str, fault['loc'][1:])])}: "
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()
        ]
        raise Misconfigured("; ".join(faults)) from None
    except SettingsError as error:
        raise Misconfigured(f"a DUECOURSE_ setting that takes JSON is not valid JSON: {error}") from None
