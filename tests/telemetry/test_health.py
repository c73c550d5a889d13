import asyncio
import socket
import threading
from dataclasses import replace

from prometheus_client import CollectorRegistry

from strictstream.stream.kafka.clients import create_producer
from strictstream.telemetry import server
from strictstream.telemetry.server import Probes, serve_probes
from strictstream.telemetry.settings import ServerSettings
from strictstream.worker import _STARTING
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.pipeline import run_cli, write_settings
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess
from tests.telemetry.collector import Collector
from tests.telemetry.scraping import get_status_code, parse_log, scrape_metric, send_get


def test_worker_stays_live_through_outages_and_shuts_down_in_order(tmp_path, kafka, redis_url):
    with ReviewStack(tmp_path, kafka, redis_url) as stack, Collector() as collector:
        stack.model.kill()
        # With this delay, only the final flush exports spans.
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "3600000"}
        worker = stack.enter_context(WorkerProcess(stack.config, env=tracing | {"OTEL_TRACES_SAMPLER": "always_on"}))

        def get_probe_statuses():
            return get_status_code(worker, "/healthz"), get_status_code(worker, "/readyz")

        wait_until(lambda: get_status_code(worker, "/healthz"))
        wait_until(lambda: scrape_metric(worker, "model_paused", cause="unreachable"))
        assert get_probe_statuses() == (200, 503)
        assert scrape_metric(worker, "intake_paused", cause="starting") == 1
        assert scrape_metric(worker, "outcomes_total", schema="invoice", reason="ungrounded") == 0

        stack.model.start()
        wait_until(lambda: get_probe_statuses() == (200, 200))
        stack.model.kill()
        stack.replies[1] = build_values(1)
        # In a transaction, whose marker takes an offset and must not count as lag.
        producer = create_producer(stack.kafka, fixed={"transactional.id": stack.kafka.group})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(stack.kafka.input_topic, build_invoice(1).encode())
        producer.commit_transaction(60)
        wait_until(
            lambda: (
                scrape_metric(worker, "intake_paused", cause="unreachable")
                and scrape_metric(worker, "lag_records") == 1
            )
        )
        assert get_probe_statuses() == (200, 200)
        assert scrape_metric(worker, "replica_healthy") == 0 < scrape_metric(worker, "oldest_unfinished_seconds")
        assert scrape_metric(worker, "model_faults_total", cause="unreachable") > 0

        stack.model.start()
        stack.topics.wait_for_events(1)
        wait_until(lambda: scrape_metric(worker, "lag_records") == 0)

        requested, release = threading.Event(), threading.Event()
        stack.replies[2] = build_values(2)
        stack.model.configure(screen=lambda call: requested.set() or (release.wait(90) and None))
        stack.topics.send_document(build_invoice(2))
        assert requested.wait(90)
        worker.process.terminate()
        wait_until(lambda: get_probe_statuses() == (200, 503))
        assert scrape_metric(worker, "intake_paused", cause="draining") == 1
        release.set()
        assert worker.process.wait(90) == 0
        assert len(stack.topics.read_events()) == 2
        assert [span.kind for span in collector.list_spans()] == ["CONSUMER", "CLIENT", "PRODUCER"] * 2
        assert parse_log(worker.log)[-1]["event"] == "worker_stopped"


def test_port_in_use_error_names_the_setting(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listen = f"127.0.0.1:{listener.getsockname()[1]}"
        model = {"provider": "vllm", "model": "m", "urls": [f"http://{listen}/v1"]}
        tables = {"extraction": {"schema": "receipt"}, "models": [model], "server": {"listen": listen}}
        result = run_cli("run", "--config", write_settings(tmp_path, tables))
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"error: [server] listen: cannot listen on {listen}: Address already in use")


async def test_liveness_fails_for_stalled_loop_or_consumer(free_port, monkeypatch):
    address, statuses = f"127.0.0.1:{free_port}", [replace(_STARTING, ready=True)]
    probes = Probes(lambda: statuses[-1], asyncio.Event(), CollectorRegistry())
    async with serve_probes(ServerSettings(listen=address), probes):
        # These calls block the event loop, but the probe thread still responds.
        assert (send_get(address, "/healthz").status_code, send_get(address, "/nothing").status_code) == (200, 404)
        with monkeypatch.context() as patch:
            patch.setattr(server, "STALL_TIMEOUT", 0.1)
            wait_until(lambda: send_get(address, "/healthz").text == "the event loop is stuck\n")
        statuses.append(replace(_STARTING, ready=True, alive=False))
        await asyncio.to_thread(wait_until, lambda: send_get(address, "/healthz").status_code == 503)
        assert send_get(address, "/readyz").text == "a Kafka consumer has stopped polling\n"
