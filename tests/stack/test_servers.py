import socket
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import pytest
import redis
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from stack import Kafka, Redis, StackError
from stack.server import HOST, Process

SLEEP = [sys.executable, "-c", "import time; time.sleep(600)"]


def run_down():
    """`make down`, from an interpreter that has no packages, as in a clone that was never installed."""
    command = [sys.executable, "-S", "-m", "stack", "down"]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stderr


def create_transactional_topic(bootstrap):
    topic = f"stack-{uuid.uuid4()}"
    admin = AdminClient({"bootstrap.servers": bootstrap})
    admin.create_topics([NewTopic(topic, 1)])[topic].result(60)
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": topic})
    producer.init_transactions(60)
    for value, end in [(b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(60)
        end(60)
    return topic


def read_first_value(bootstrap, topic, protocol="classic"):
    settings = {"group.id": topic, "group.protocol": protocol, "auto.offset.reset": "earliest"}
    with Consumer({"bootstrap.servers": bootstrap, "isolation.level": "read_committed", **settings}) as consumer:
        consumer.subscribe([topic])
        return consumer.poll(90).value()


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_kafka_supports_transactions_and_both_group_protocols(kafka, protocol):
    topic = create_transactional_topic(kafka)
    assert read_first_value(kafka, topic, protocol) == b"committed"


@pytest.mark.chaos
def test_three_node_cluster_survives_node_and_cluster_loss():
    with Kafka(nodes=3) as cluster:
        topic = create_transactional_topic(cluster.bootstrap)
        cluster.processes[0].kill()
        assert read_first_value(cluster.bootstrap, topic) == b"committed"
        topic = create_transactional_topic(cluster.bootstrap)
        cluster.kill()
        cluster.start()
        assert read_first_value(cluster.bootstrap, topic) == b"committed"


def test_redis_restarts_with_or_without_its_data():
    with Redis(["--requirepass", "secret"]) as server, redis.Redis(HOST, server.port, password="secret") as client:
        client.set("key", "value")
        server.restart()
        assert client.get("key") == b"value"
        server.restart(keep_data=False)
        assert client.get("key") is None
    assert server.processes[0].pid is None
    assert not server.directory.exists()


def test_llama_server_completes_chat(llama_url):
    question = {"role": "user", "content": "What is the capital of France?"}
    request = {"messages": [question], "max_tokens": 12, "temperature": 0}
    reply = httpx.post(f"{llama_url}/chat/completions", json=request, timeout=200).json()
    assert "Paris" in reply["choices"][0]["message"]["content"]


def test_port_in_use_error_names_port(free_port):
    with (
        socket.create_server((HOST, free_port)),
        pytest.raises(StackError, match=f"Redis needs port {free_port}, which another program is using"),
        Redis(port=free_port),
    ):
        pass


def test_startup_failure_includes_log():
    with (
        pytest.raises(StackError, match=r"(?s)exited while starting.*no-such-option"),
        Redis(["--no-such-option", "1"]),
    ):
        pass


def test_down_stops_server_started_by_another_process(empty_cache):
    process = Process("Redis", empty_cache / "run" / "redis")
    process.start(SLEEP)
    try:
        assert run_down() == "Stopped Redis\n"
        assert process.pid is None
    finally:
        process.kill()


def test_down_ignores_stale_pid_file(empty_cache):
    directory = empty_cache / "run" / "redis"
    directory.mkdir(parents=True)
    with subprocess.Popen(SLEEP, start_new_session=True) as unrelated:
        try:
            (directory / "pid").write_text(str(unrelated.pid))
            assert run_down() == "Nothing was running\n"
            assert unrelated.poll() is None
        finally:
            unrelated.kill()
