"""The chart's rendered objects, its value validation, and running its pods' settings."""

import json
import os
import re
import subprocess
import sys
import tomllib

import httpx
import pytest
import yaml

from strictstream.settings import Settings, load_settings
from strictstream.settings.messages import list_keys
from tests.deploy.chart import ALL_OPTIONS, CHART, PRODUCTION, get_pod_spec, materialize_pod, render_chart, run_helm
from tests.deploy.servers import get_status_code, run_review_app
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics, wait_until
from tests.support.workers import ORDER_SCHEMA, WorkerProcess

PROXY = {"public_url": "https://review.example.com", "proxy": {"trusted": ["10.0.0.0/24"]}}


def parse_settings(objects):
    return tomllib.loads(objects["ConfigMap", "settings"]["data"]["strictstream.toml"])


@pytest.mark.parametrize("arguments", [[], ALL_OPTIONS], ids=["default", "everything"])
def test_chart_passes_lint(arguments):
    result = run_helm("lint", "--strict", CHART, *arguments)
    assert result.returncode == 0, result.stdout


def test_chart_matches_settings_and_version(default):
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert set(schema["properties"]["settings"]["properties"]) == set(list_keys(Settings))
    assert Settings.model_validate(parse_settings(default)).worker == Settings.model_fields["worker"].default
    version = tomllib.loads((CHART.parents[1] / "pyproject.toml").read_text())["project"]["version"]
    assert get_pod_spec(default, "worker")["containers"][0]["image"] == f"strictstream:{version}"


def test_settings_round_trip():
    values = {
        "kafka": {"bootstrap_servers": "k:1", "client": {"session.timeout.ms": 45000, "debug": "all"}},
        "extraction": {"schema": "invoice", "instructions": 'Zürich <b> & "so"\n\\on {{ .Values }} 🧾\n'},
        "worker": {"drain_seconds": 90.5, "max_held_bytes": 2**31, "audit_share": 1e-07},
        "models": [{"provider": "openai", "model": "007", "probe": False, "extra_body": {"a": [{"top_k": 20}, {}]}}],
    }
    objects = render_chart(values={"settings": values | {"documents": {"text_pointer": None}}})
    rendered = {name: parse_settings(objects)[name] for name in values}
    assert json.dumps(rendered, sort_keys=True) == json.dumps(values, sort_keys=True)
    assert get_pod_spec(objects, "worker")["terminationGracePeriodSeconds"] == 121


def test_changed_file_restarts_pods_except_vllm(production):
    changed = render_chart(PRODUCTION, values={"files": {"cases.jsonl": "{}"}})
    restarted = [
        name for kind, name in changed if kind == "Deployment" and changed[kind, name] != production[kind, name]
    ]
    assert restarted == ["review", "worker"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"worker": {"replica": 3}}, "replica"),
        ({"settings": {"kafak": {}}}, "kafak"),
        ({"autoscaling": {"minReplicas": 0}}, "minReplicas"),
        ({"vllm": {"backend": "auto"}}, "guidance"),
        ({"settings": {"kafka": {"client": {"sasl.password": "s3cret"}}}}, "kafka.client.sasl.password holds a secret"),
        ({"settings": {"redis": {"url": "rediss://:s3cret@redis"}}}, "settings.redis.url holds a secret"),
        ({"vllm": {"settings": {"headers": {"X-Api-Key": "s3cret"}}}}, "X-Api-Key holds a secret"),
        ({"settings": {"server": {"listen": "127.0.0.1:1"}}}, "Remove settings.server"),
        ({"settings": {"extraction": {"schema": "order.py:Order"}}}, r"--set-file 'files.order\.py=order.py'"),
        ({"review": {"ingress": {"enabled": True}}}, "needs sign-in"),
        ({"settings": {"review": {"proxy": PROXY["proxy"]}}}, "needs settings.review.public_url"),
        ({"settings": {"review": {"public_url": "https://a", "oidc": {"client_id": "a"}}}}, "oidcClientSecret"),
        ({"settings": {"review": PROXY}, "review": {"replicas": 2}}, "sessionSecret"),
        ({"settings": {"review": PROXY}, "review": {"ingress": {"enabled": True}}}, "networkPolicy.reviewFrom"),
        ({"autoscaling": {"enabled": True}}, "autoscaling.prometheusUrl"),
        ({"vllm": {"extraArgs": ["--structured-outputs-config.backend=auto"]}}, "vllm.backend"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_invalid_values_are_rejected(values, message):
    result = run_helm("template", CHART, values=values)
    assert result.returncode == 1
    assert message in result.stderr
    assert "s3cret" not in result.stderr


def test_review_app_has_no_service_without_auth(default):
    assert parse_settings(default)["review"] == {"listen": "127.0.0.1:8765"}
    assert ("Service", "review") not in default


def test_empty_allowlist_denies_all_ingress():
    objects = render_chart(values={"networkPolicy": {"metricsFrom": []}})
    assert [each["spec"].get("ingress") for (kind, _), each in objects.items() if kind == "NetworkPolicy"] == [None] * 3


def test_alerts_and_dashboards_are_rendered_unchanged(production, all_options):
    [rule, *_] = all_options["PrometheusRule", "alerts"]["spec"]["groups"][0]["rules"]
    assert rule["annotations"]["runbook_url"].startswith("https://wiki.example.com/runbooks#")
    assert production["PrometheusRule", "alerts"]["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    shipped = [each["data"] for (_, name), each in production.items() if name.startswith("dashboard-")]
    files = sorted(CHART.glob("files/dashboards/*.json"))
    assert files and shipped == [{f"strictstream-{file.name}": file.read_text()} for file in files]


@pytest.mark.parametrize("component", ["worker", "review"])
def test_production_example_scopes_secrets_per_component(production, component, tmp_path, monkeypatch):
    secrets = {
        "kafka-ca": {"ca.crt": "certificate"},
        "redis": {"url": "rediss://redis"},
        "anthropic": {"key": "key"},
        "review": {"client-secret": "for the app", "session-secret": "s" * 32},
        f"kafka-{component}": {"username": component, "password": f"{component}'s"},
    }
    for name, value in materialize_pod(production, component, tmp_path, secrets).items():
        monkeypatch.setenv(name, value)
    settings = load_settings(os.environ["STRICTSTREAM_CONFIG"])
    pool, hosted = settings.models
    assert settings.kafka.client["sasl.password"].get_secret_value() == f"{component}'s"
    assert hosted.api_key_file.exists() == (component == "worker")
    assert (settings.review.oidc.client_secret.get_secret_value() == "for the app") == (component == "review")
    assert (pool.urls, pool.discover) == (("http://strictstream-vllm.billing.svc:8000/v1",), True)
    assert json.loads(get_pod_spec(production, "vllm")["containers"][0]["args"][-1])["backend"] == pool.backend


def test_rendered_pods_run(kafka, redis_url, tmp_path, free_port):
    (tmp_path / "order.json").write_text(ORDER_SCHEMA, "utf-16")
    model = ScriptedServer(lambda call: {"number": "A-17"}, provider="vllm", grammars=False)
    with Topics(kafka) as topics, model:
        values = {
            "settings": {"kafka": topics.table, "extraction": {"schema": "order.json"}},
            "secrets": [{"name": "ours"}],
            "serviceMonitor": {"enabled": True},
            "autoscaling": {"enabled": True, "prometheusUrl": "http://prometheus"},
            "vllm": {"enabled": True, "model": model.build_entry()["model"]},
        }
        objects = render_chart(rf"--set-file=files.order\.json={tmp_path / 'order.json'}", values=values)
        # There is no cluster DNS here, so override the pool's host name with an address.
        secret_data = {"STRICTSTREAM_REDIS__URL": redis_url, "STRICTSTREAM_MODELS__0__URLS": json.dumps([model.url])}
        environment = materialize_pod(objects, "worker", tmp_path / "worker", {"ours": secret_data})
        with WorkerProcess(environment["STRICTSTREAM_CONFIG"], env=environment) as worker:
            topics.send_document("Order A-17")
            topics.wait_for_events(1)
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                path = get_pod_spec(objects, "worker")["containers"][0][probe]["httpGet"]["path"]
                wait_until(lambda path=path: get_status_code(f"http://{worker.address}{path}") == 200)
            query = objects["ScaledObject", "worker"]["spec"]["triggers"][0]["metadata"]["query"]
            idle = re.search(r"strictstream_\w+", query)[0] + '{partition="0"} 0.0'
            wait_until(lambda: idle in httpx.get(f"http://{worker.address}/metrics").text)
            assert worker.stop() == 0
        assert topics.read_events()[0]["data"] == {"number": "A-17"}

        [container] = get_pod_spec(objects, "review")["containers"]
        environment = materialize_pod(objects, "review", tmp_path / "review", {"ours": secret_data})
        _, flag, script = container["livenessProbe"]["exec"]["command"]
        probe = [sys.executable, flag, script.replace("8765", str(free_port))]
        assert subprocess.run(probe, capture_output=True).returncode == 1
        with run_review_app(environment, free_port, tmp_path):
            assert subprocess.run(probe).returncode == 0
