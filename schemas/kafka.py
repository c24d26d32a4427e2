"""How every Kafka client of ours reaches the cluster, and what the topics are called."""

from dataclasses import dataclass, field
from typing import Literal

SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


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
class KafkaConnection:
    bootstrap_servers: str
    security_protocol: SecurityProtocol = "PLAINTEXT"
    sasl_mechanism: SaslMechanism = "SCRAM-SHA-512"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_ca_file: str | None = None
    ssl_cert_file: str | None = None
    ssl_key_file: str | None = None

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    def librdkafka(self) -> dict[str, str]:
        """The connection as confluent-kafka's clients take it."""
        config: dict[str, str | None] = {
            "bootstrap.servers": self.bootstrap_servers,
            "security.protocol": self.security_protocol,
        }
        if self.uses_sasl:
            config["sasl.mechanism"] = self.sasl_mechanism
            config["sasl.username"] = self.sasl_username
            config["sasl.password"] = self.sasl_password
        if self.uses_tls:
            config["ssl.ca.location"] = self.ssl_ca_file
            config["ssl.certificate.location"] = self.ssl_cert_file
            config["ssl.key.location"] = self.ssl_key_file
        return {name: value for name, value in config.items() if value is not None}
