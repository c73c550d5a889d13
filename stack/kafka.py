"""An Apache Kafka cluster in KRaft mode, each node both broker and controller."""

import base64
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from stack.errors import StackError
from stack.jvm import build_kafka_command
from stack.server import HOST, Process, Server, allocate_port

_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    # Small and quick to start.
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,  # how long a killed node must wait to rejoin
    # Groups form at once, and clients may ask for timeouts short enough to test.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 10_000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.initial.task.delay.ms": 1000,
}


class Kafka(Server):
    """`properties` override the broker's. `listeners` adds some by name, such as `{"SECURE": "SASL_SSL"}`.

    `bootstrap` is always a plaintext listener, which the nodes also use among themselves.
    With `movable`, it is a separate listener that only advertises that one, as a load balancer or a DNS name does,
    and `restart_on_new_addresses` is available.
    """

    def __init__(
        self,
        nodes: int = 1,
        properties: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        movable: bool = False,
        port: int | None = None,
        directory: Path | None = None,
    ) -> None:
        super().__init__(directory)
        self.processes = [Process("Kafka", self.directory / f"node-{node}") for node in range(nodes)]
        self._overrides = properties or {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        bootstrap_listener = "BOOTSTRAP" if movable else "PLAINTEXT"
        self._protocols[bootstrap_listener] = "PLAINTEXT"
        self._ports = [{listener: allocate_port() for listener in self._protocols} for _ in range(nodes)]
        if port is not None:
            self._ports[0][bootstrap_listener] = port
        self.bootstrap = self.get_address(bootstrap_listener)

    def get_address(self, listener: str) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self._ports)

    def start(self) -> None:
        stopped = [node for node, process in enumerate(self.processes) if process.pid is None]
        for node in stopped:
            self._launch_node(node)
        for node, process in enumerate(self.processes):
            self._wait_until_in_cluster(process, self._ports[node]["PLAINTEXT"])

    def restart_on_new_addresses(self) -> None:
        """Stop every node and start it on a new loopback port. The data and `bootstrap` stay the same."""
        if "BOOTSTRAP" not in self._protocols:
            raise StackError("restart_on_new_addresses requires Kafka(movable=True)")
        self.stop()
        for ports in self._ports:
            ports["PLAINTEXT"] = allocate_port()
        self.start()

    def _launch_node(self, node: int) -> None:
        process = self.processes[node]
        for port in self._ports[node].values():
            process.require_port(port)
        process.directory.mkdir(parents=True, exist_ok=True)
        settings = process.directory / "server.properties"
        settings.write_text("".join(f"{key}={value}\n" for key, value in self._build_properties(node).items()))
        if not (process.directory / "data" / "meta.properties").exists():
            self._format_storage(settings)
        process.start(build_kafka_command("kafka.Kafka", settings))

    def _build_properties(self, node: int) -> dict[str, object]:
        listeners = {name: f"{name}://{HOST}:{port}" for name, port in self._ports[node].items()}
        advertised = dict(listeners)
        if "BOOTSTRAP" in advertised:
            advertised["BOOTSTRAP"] = f"BOOTSTRAP://{HOST}:{self._ports[node]['PLAINTEXT']}"
        replicas = min(len(self.processes), 3)
        majority = replicas // 2 + 1
        return {
            **_PROPERTIES,
            "node.id": node,
            "log.dirs": "data",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(advertised.values()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
            "controller.quorum.voters": ",".join(
                f"{voter}@{HOST}:{ports['CONTROLLER']}" for voter, ports in enumerate(self._ports)
            ),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": majority,
            "transaction.state.log.min.isr": majority,
            **self._overrides,
        }

    def _format_storage(self, settings: Path) -> None:
        cluster_id = self.directory / "cluster-id"
        if not cluster_id.exists():
            cluster_id.write_bytes(base64.urlsafe_b64encode(uuid.uuid4().bytes).rstrip(b"="))
        command = build_kafka_command(
            "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id.read_text()}", f"--config={settings}"
        )
        result = subprocess.run(command, cwd=settings.parent, capture_output=True, text=True)
        if result.returncode != 0:
            raise StackError(f"Kafka refused its settings:\n{result.stdout}{result.stderr}")

    def _wait_until_in_cluster(self, process: Process, port: int) -> None:
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        admin = AdminClient({"bootstrap.servers": f"{HOST}:{port}", "log_level": 0, "reconnect.backoff.max.ms": 200})

        def has_all_nodes() -> bool:
            try:
                return len(admin.list_topics(timeout=2).brokers) == len(self.processes)
            except KafkaException:
                return False

        process.wait_until(has_all_nodes)
