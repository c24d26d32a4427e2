"""Servers as production has them: TLS, passwords, and no rights but those granted."""

from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import psycopg
from confluent_kafka import Producer
from confluent_kafka.admin import AclBinding, AclBindingFilter, AdminClient
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from scheduler.localstack.kafka import Kafka, Listener
from scheduler.localstack.ports import HOST, free_port
from scheduler.localstack.postgres import Postgres
from schemas.kafka import KafkaConnection
from tests.support.servers import open_folder, own_kafka
from tests.support.waiting import wait_until

KAFKA_USERS = ("admin", "relay", "streams", "other")


def write_self_signed(path):
    """A key and its certificate for loopback, in one file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


@dataclass(frozen=True)
class SecuredKafka:
    """`broker.bootstrap_servers` is a plain listener, on which the test itself may do anything."""

    broker: Kafka
    servers: str
    ca_file: str
    token_servers: str  # OAUTHBEARER over TLS
    open_token_servers: str  # the same without TLS
    certificate_servers: str  # TLS that requires a client certificate
    client_pem: str  # the key and certificate of User:CN=client

    def login(self, user):
        return KafkaConnection(self.servers, "SASL_SSL", "SCRAM-SHA-512", user, f"{user}-password", self.ca_file)

    def settings(self, user):
        return {
            "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": self.servers,
            "DUECOURSE_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "DUECOURSE_KAFKA_SASL_USERNAME": user,
            "DUECOURSE_KAFKA_SASL_PASSWORD": self.login(user).sasl_password,
            "DUECOURSE_KAFKA_SSL_CA_FILE": self.ca_file,
        }


@contextmanager
def own_secured_kafka(folder, more_properties=None):
    """A listener for each way to sign in, with an authorizer. None of `KAFKA_USERS` is a super user or has an ACL."""
    pem, client_pem = (write_self_signed(folder / f"{name}.pem") for name in ("broker", "client"))
    protocols = {"SECURED": "SASL_SSL", "TOKENS": "SASL_SSL", "OPENTOKENS": "SASL_PLAINTEXT", "CERTIFICATES": "SSL"}
    listeners = [Listener(name, free_port(), protocol) for name, protocol in protocols.items()]
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(pem),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secured.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        **_token_listener("tokens"),
        **_token_listener("opentokens"),
        "listener.name.certificates.ssl.client.auth": "required",
        "listener.name.certificates.ssl.truststore.type": "PEM",
        "listener.name.certificates.ssl.truststore.location": str(client_pem),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        **(more_properties or {}),
    }
    users = {user: f"{user}-password" for user in KAFKA_USERS}
    with own_kafka(properties=properties, listeners=listeners, scram_users=users) as broker:
        scram, *others = (f"{HOST}:{listener.port}" for listener in listeners)
        yield SecuredKafka(broker, scram, str(pem), *others, str(client_pem))


def _token_listener(name):
    """It takes unsigned JWTs with the scope `kafka`, and ends each session when its token expires."""
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    options = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
    return {
        f"listener.name.{name}.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"listener.name.{name}.oauthbearer.sasl.jaas.config": f"{module} required {options};",
        f"listener.name.{name}.oauthbearer.connections.max.reauth.ms": "3600000",
    }


def add_acls(secured_kafka, user, kind, name, *operations, pattern="LITERAL"):
    """Returns once the broker lists them."""
    admin = AdminClient({"bootstrap.servers": secured_kafka.broker.bootstrap_servers})
    bindings = [AclBinding(kind, name, pattern, f"User:{user}", "*", each, "ALLOW") for each in operations]
    for done in admin.create_acls(bindings).values():
        done.result(30)
    wanted = AclBindingFilter(kind, name, pattern, f"User:{user}", None, "ANY", "ANY")
    wait_until(lambda: set(bindings) <= set(admin.describe_acls(wanted).result(30)))


def error_of_writing(kafka, topic):
    errors = []
    producer = Producer(kafka.librdkafka() | {"log_level": 0})
    producer.produce(topic, b"{}", on_delivery=lambda error, _message: errors.append(error and error.code()))
    producer.flush(30)
    return errors[0]


@contextmanager
def own_secured_postgres():
    """A server that refuses plain connections. Gives the verify-full URL of a role that only owns its database."""
    with open_folder() as folder:
        pem = write_self_signed(folder / "postgres.pem")
        server = Postgres(folder / "server")
        try:
            key_file = str(server.add_file("both.pem", pem.read_text()))
            hba_file = str(server.add_file("hba.conf", f"hostssl all all {HOST}/32 scram-sha-256\n"))
            server.settings |= {"ssl": "on", "ssl_cert_file": key_file, "ssl_key_file": key_file, "hba_file": hba_file}
            server.start()
            with psycopg.connect(server.url(), autocommit=True) as superuser:
                superuser.execute("CREATE ROLE scheduler LOGIN PASSWORD 'scheduler-password'")
                superuser.execute("CREATE ROLE visitor LOGIN PASSWORD 'visitor-password'")
                superuser.execute("CREATE DATABASE scheduler_db OWNER scheduler")
            where = f"{HOST}:{server.port}/scheduler_db?sslmode=verify-full&sslrootcert={pem}"
            yield f"postgresql://scheduler:scheduler-password@{where}"
        finally:
            server.destroy()
