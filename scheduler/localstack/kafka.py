"""Apache Kafka as local processes: one KRaft node, or several as a cluster."""

import base64
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from scheduler.localstack.files import kept_text, write_private
from scheduler.localstack.ports import HOST, free_port, is_free
from scheduler.localstack.process import Process
from scheduler.localstack.programs import Programs
from scheduler.localstack.server import Server

# Skips the optimising compiler, which a short run never earns back.
_QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


@dataclass(frozen=True)
class Listener:
    """A further listener, beside the plain one. `protocol` is, say, `SASL_SSL`."""

    name: str
    port: int
    protocol: str
    advertised_port: int | None = None


@dataclass(frozen=True)
class Quorum:
    """What the nodes of one cluster share: its id, and each node's controller port by node id."""

    cluster_id: str
    controller_ports: Mapping[int, int]


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(16)).decode().rstrip("=")


def tool_command(main_class: str, *arguments: str, programs: Programs | None = None) -> list[str]:
    """Return the command line of one of Kafka's Java tools, such as `org.apache.kafka.tools.ConsoleProducer`."""
    programs = programs or Programs()
    return [str(programs.java), *_QUICK_JVM, "-Xmx256m", "-cp", programs.kafka_classpath, main_class, *arguments]


def run_tool(main_class: str, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    command = tool_command(main_class, *arguments)
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=120, check=True)


def _escaped(value: str) -> str:
    """Escape a value for a properties file, which Java reads as Latin-1 with backslash escapes."""
    units = value.encode("utf-16-be")
    codes = (int.from_bytes(units[at : at + 2]) for at in range(0, len(units), 2))
    return "".join(chr(code) if 32 <= code < 127 and chr(code) != "\\" else f"\\u{code:04x}" for code in codes)


class Kafka(Server):
    """A broker and controller in one process. `port` always speaks plaintext, also between brokers.

    A change to `properties` takes effect at the next start. `scram_users` (name: password) are set at the first.
    A `short_lived` broker starts with less CPU, and is slower under a long load.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        properties: Mapping[str, str] | None = None,
        listeners: Sequence[Listener] = (),
        scram_users: Mapping[str, str] | None = None,
        node_id: int = 1,
        quorum: Quorum | None = None,
        programs: Programs | None = None,
        short_lived: bool = False,
    ) -> None:
        self.folder = folder.absolute()
        self.port = port or free_port()
        self.node_id = node_id
        self.process = Process("kafka", self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._quorum = quorum or Quorum(kept_text(self.folder / "cluster-id", new_cluster_id), {node_id: free_port()})
        self._scram_users = dict(scram_users or {})
        self._programs = programs or Programs()
        self._jvm_options = _QUICK_JVM if short_lived else ()
        self._data = self.folder / "data"
        self.properties = self._node_properties() | self._listener_properties(listeners) | dict(properties or {})

    @property
    def bootstrap_servers(self) -> str:
        return f"{HOST}:{self.port}"

    def launch(self) -> None:
        self.process.stop()
        config = self.folder / "server.properties"
        write_private(config, "".join(f"{name}={_escaped(value)}\n" for name, value in self.properties.items()))
        if not (self.folder / "formatted").exists():
            self._format(config)
        options = ["-Xms256m", "-Xmx512m", "-Dlog4j2.level=WARN", "-cp", self._programs.kafka_classpath]
        self.process.launch([self._programs.java, *self._jvm_options, *options, "kafka.Kafka", config])

    def wait_ready(self) -> None:
        """Wait until this broker serves clients and every partition has a leader."""
        self.process.wait_until(lambda: not is_free(self.port))
        with AdminClient({"bootstrap.servers": self.bootstrap_servers, "log_level": 0}) as probe:
            self.process.wait_until(lambda: self._serves(probe))

    def destroy(self) -> None:
        """Kill the broker and delete its data."""
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _serves(self, probe: AdminClient) -> bool:
        try:
            cluster = probe.list_topics(timeout=1)
        except KafkaException:
            return False
        leaders = [partition.leader for topic in cluster.topics.values() for partition in topic.partitions.values()]
        return self.node_id in cluster.brokers and all(leader >= 0 for leader in leaders)

    def _format(self, config: Path) -> None:
        arguments = ["format", f"--cluster-id={self._quorum.cluster_id}", "-c", str(config), "--ignore-formatted"]
        for name, password in self._scram_users.items():
            for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
                arguments += ["--add-scram", f"{mechanism}=[name={name},password={password}]"]
        command = tool_command("kafka.tools.StorageTool", *arguments, programs=self._programs)
        Process("format", self.folder).run(command)
        (self.folder / "formatted").touch()

    def _node_properties(self) -> dict[str, str]:
        voters = [f"{node}@{HOST}:{port}" for node, port in self._quorum.controller_ports.items()]
        copies = min(3, len(voters))
        in_sync = copies // 2 + 1
        return {
            "process.roles": "broker,controller",
            "node.id": str(self.node_id),
            "controller.quorum.voters": ",".join(voters),
            "log.dirs": str(self._data),
            "auto.create.topics.enable": "false",
            "default.replication.factor": str(copies),
            "offsets.topic.replication.factor": str(copies),
            "offsets.topic.num.partitions": "1",
            "transaction.state.log.replication.factor": str(copies),
            "transaction.state.log.min.isr": str(in_sync),
            "transaction.state.log.num.partitions": "1",
            "share.coordinator.state.topic.replication.factor": str(copies),
            "share.coordinator.state.topic.min.isr": str(in_sync),
            "group.initial.rebalance.delay.ms": "0",
            # A killed broker cannot come back until its old session has expired.
            "broker.session.timeout.ms": "3000",
            "broker.heartbeat.interval.ms": "500",
        }

    def _listener_properties(self, more: Sequence[Listener]) -> dict[str, str]:
        for_clients = [Listener("PLAINTEXT", self.port, "PLAINTEXT"), *more]
        every = [*for_clients, Listener("CONTROLLER", self._quorum.controller_ports[self.node_id], "PLAINTEXT")]
        advertised = [f"{each.name}://{HOST}:{each.advertised_port or each.port}" for each in for_clients]
        return {
            "listeners": ",".join(f"{each.name}://{HOST}:{each.port}" for each in every),
            "advertised.listeners": ",".join(advertised),
            "listener.security.protocol.map": ",".join(f"{each.name}:{each.protocol}" for each in every),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
        }


def cluster_nodes(folder: Path, size: int = 3, properties: Mapping[str, str] | None = None) -> list[Kafka]:
    """Return nodes 1 to `size`, not yet started. Launch them all before waiting for any: they need a majority."""
    quorum = Quorum(new_cluster_id(), {node: free_port() for node in range(1, size + 1)})
    return [
        Kafka(folder / f"node-{node}", node_id=node, quorum=quorum, properties=properties, short_lived=True)
        for node in quorum.controller_ports
    ]
