"""Kafka with TLS, SASL and ACLs; a restart of it; and Redis with TLS, Sentinel or Cluster, and Valkey."""

import subprocess
from contextlib import ExitStack

import pytest
import redis
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from stack import Kafka, Redis, allocate_port, programs
from strictstream.core.errors import SettingsError, Unavailable
from strictstream.stream.kafka.clients import create_admin
from strictstream.stream.kafka.topics import list_offsets
from strictstream.stream.settings import RedisSettings
from tests.stream import trials
from tests.stream.harness import ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A certificate for 127.0.0.1, and a file with both it and its key."""
    directory = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "key", "-out", "certificate"], cwd=directory, check=True)
    (directory / "both").write_text((directory / "key").read_text() + (directory / "certificate").read_text())
    return str(directory / "certificate"), str(directory / "both")


@pytest.fixture(scope="module")
def broker(tls):
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tls[1],
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with Kafka(listeners={"SECURE": "SASL_SSL"}, properties=properties) as broker:
        yield broker


def create_credentials(broker, tls, topics, password):
    user = topics.settings.group
    credential = UserScramCredentialUpsertion(user, ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), b"right")
    topics.admin.alter_user_scram_credentials([credential])[user].result()
    wait_until(lambda: user in topics.admin.describe_user_scram_credentials().result())
    client = {"security.protocol": "SASL_SSL", "ssl.ca.location": tls[0], "sasl.mechanism": "SCRAM-SHA-512"}
    return {
        "bootstrap_servers": broker.get_address("SECURE"),
        "client": client | {"sasl.username": user, "sasl.password": password},
    }


def grant_documented_acls(topics):
    kafka, literal, prefixed = topics.settings, ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    grants = [
        (ResourceType.TOPIC, kafka.input_topic, literal, ["READ", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.output_topic, literal, ["WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.decisions_topic, literal, ["READ", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.dead_letter_topic, literal, ["READ", "WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.claims_topic, literal, ["READ", "WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.cases_topic, literal, ["READ", "WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.templates_topic, literal, ["READ", "WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.ledger_topic, literal, ["WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, kafka.audit_topic, literal, ["WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.GROUP, kafka.group, prefixed, ["READ"]),
        (ResourceType.TRANSACTIONAL_ID, kafka.group, prefixed, ["WRITE"]),
    ]
    bindings = [
        AclBinding(kind, name, pattern, f"User:{kafka.group}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for kind, name, pattern, operations in grants
        for operation in operations
    ]
    for created in topics.admin.create_acls(bindings).values():
        created.result()


def test_sasl_ssl_with_only_the_listed_acls(broker, tls, redis_url):
    with Topics(broker.bootstrap) as topics:
        grant_documented_acls(topics)
        topics.write([topics.build_document(build_document("bad", fail="refusal"), id="a")] * 2)
        with ThreadWorker(topics, redis_url, kafka=create_credentials(broker, tls, topics, "right"), audit_share=1):
            topics.send_document(build_document())
            topics.wait_for_events(1)
            topics.send_decision(wait_until(topics.read_dead_letters)[0], "resolve", data={"name": "bad"})
            topics.wait_until_done()
        assert (len(topics.read_events()), topics.count_violations()) == (2, NO_VIOLATIONS)


@pytest.mark.parametrize(
    ("password", "message"), [("s3cret", "Kafka refused the connection.*SASL"), ("right", "Cannot describe the topic")]
)
def test_wrong_password_or_missing_acl_raises_settings_error(broker, tls, redis_url, password, message):
    with Topics(broker.bootstrap, create=False) as topics:
        kafka = create_credentials(broker, tls, topics, password)
        with pytest.raises(SettingsError, match=message) as error, ThreadWorker(topics, redis_url, kafka=kafka) as w:
            wait_until(lambda: not w.running)
    assert "\n" not in str(error.value) and "s3cret" not in str(error.value)


def test_exactly_once_after_broker_and_redis_restarts(broker, tmp_path, monkeypatch):
    def restart_broker():
        admin, partition = create_admin(trial.topics.settings), (trial.topics.settings.input_topic, 0)
        assert list_offsets(admin, [partition], end=True)[partition] > 0
        broker.stop()
        # If a missing leader looked like an empty partition, a decision would not find its dead letter.
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr("strictstream.stream.kafka.topics.REQUEST_SECONDS", 1)
            list_offsets(admin, [partition], end=True)
        broker.start()

    with Redis() as server, trials.Trial(broker.bootstrap, server.url, tmp_path, documents=800, rounds=2) as trial:
        restarts = iter([restart_broker, server.restart])
        trials.restart_dependency(trial, lambda: next(restarts)())
        trial.assert_exactly_once()


def send_each_twice(topics, names):
    topics.write(topics.build_document(build_document(name, business_key=name), id=name) for name in [*names, *names])
    topics.wait_until_done()


def test_valkey_over_tls(topics, tls, program):
    program("valkey-server")
    port = allocate_port()
    arguments = [
        "--tls-port",
        str(port),
        "--tls-cert-file",
        tls[0],
        "--tls-key-file",
        tls[1],
        "--tls-auth-clients",
        "no",
    ]
    with (
        Redis(arguments, program="valkey-server"),
        ThreadWorker(topics, f"rediss://127.0.0.1:{port}?ssl_ca_certs={tls[0]}"),
    ):
        send_each_twice(topics, "abc")
    assert (len(topics.read_events()), len(topics.read_ledger())) == (3, 3)


def test_redis_cluster(topics):
    with ExitStack() as opened:
        buses = [allocate_port(), allocate_port()]
        nodes = [opened.enter_context(Redis(["--cluster-enabled", "yes", "--cluster-port", str(bus)])) for bus in buses]
        clients = [opened.enter_context(redis.Redis.from_url(node.url)) for node in nodes]
        for client, slots in zip(clients, [(0, 8191), (8192, 16383)], strict=True):
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        clients[0].execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[1].port, buses[1])
        wait_until(lambda: all(client.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for client in clients))
        topics.send_document(build_document("stuck", hold=True), key="k")
        topics.send_document(build_document("kept"), key="k")
        settings = RedisSettings(url=nodes[0].url, cluster=True)
        with ThreadWorker(topics, settings, drain_seconds=0.2) as first:
            wait_until(lambda: len(first.pipeline.calls) == 2)
        first.pipeline.released = {"stuck"}
        with ThreadWorker(topics, settings, first.pipeline):
            send_each_twice(topics, "abcdefghijklmnop")
        assert all(client.dbsize() for client in clients)
    assert (len(topics.read_events()), len(topics.read_ledger()), first.pipeline.calls["kept"]) == (18, 16, 1)


class Sentinel(Redis):
    def __init__(self, master):
        super().__init__()
        watching = [f"monitor Claims 127.0.0.1 {master.port} 1", "down-after-milliseconds Claims 500"]
        lines = ["bind 127.0.0.1", f"port {self.port}", *(f"sentinel {line}" for line in watching)]
        (self.directory / "sentinel.conf").write_text("\n".join(lines))

    def start(self):
        self.processes[0].start([programs.find_program("redis-server"), self.directory / "sentinel.conf", "--sentinel"])
        self.processes[0].wait_until(self._is_ready)


def test_sentinel_failover(topics):
    with (
        Redis(["--repl-diskless-sync-delay", "0"]) as master,
        Redis(["--replicaof", "127.0.0.1", str(master.port)]),
        redis.Redis.from_url(master.url) as client,
    ):
        wait_until(lambda: client.info("replication").get("slave0", {}).get("state") == "online")
        with Sentinel(master) as sentinel:
            settings = RedisSettings(url="redis://Claims/0", sentinels=[f"127.0.0.1:{sentinel.port}"])
            with ThreadWorker(topics, settings):
                send_each_twice(topics, "ab")
                client.set("all before this", "is copied")
                assert client.wait(1, 4000) == 1
                master.kill()
                send_each_twice(topics, "abc")
    assert (len(topics.read_events()), len(topics.read_ledger())) == (3, 7)
