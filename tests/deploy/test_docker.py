"""The Compose stack's files, with the real programs that read them. No container engine is needed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from stack import allocate_port
from tests.deploy.servers import get_status_code, run_review_app, run_sign_in_proxy
from tests.review.stack import build_invoice, build_values
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics
from tests.support.workers import WorkerProcess

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"


@pytest.fixture(scope="module")
def services(program, tmp_path_factory):
    command = [program("docker-compose"), f"--env-file={os.devnull}", "config", "--format=json"]
    home = tmp_path_factory.mktemp("home")
    environment = {"HOME": home, "DOCKER_HOST": f"unix://{home}/no-engine"}
    return json.loads(subprocess.check_output(command, cwd=DOCKER, env=environment))["services"]


def test_ports_bind_to_loopback(services):
    ports = {(port["host_ip"], port["published"]) for each in services.values() for port in each.get("ports", [])}
    assert ports == {("127.0.0.1", port) for port in ("3000", "8765", "9090", "9092")}


def test_mounted_files_exist(services):
    mounts = [mount for each in services.values() for mount in each.get("volumes", []) if mount["type"] == "bind"]
    assert mounts and all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert [
        mount for mount in mounts if mount["target"] == str(home.parent) and Path(mount["source"], home.name).exists()
    ]


def test_prometheus_config_is_valid(services, program, tmp_path):
    for mount in services["prometheus"]["volumes"]:
        if mount["type"] == "bind":
            shutil.copy(mount["source"], tmp_path / Path(mount["target"]).name)
    subprocess.run([program("promtool"), "check", "config", tmp_path / "prometheus.yml"], check=True)


@pytest.fixture
def environment(services, kafka, redis_url, tmp_path):
    """The worker container's environment, with local servers in place of the other containers."""
    shutil.copy(DOCKER / "settings/strictstream.toml", tmp_path)
    with Topics(kafka) as topics, ScriptedServer(lambda call: build_values(1), provider="ollama") as model:
        local = {
            "STRICTSTREAM_CONFIG": str(tmp_path / "strictstream.toml"),
            "STRICTSTREAM_REDIS__URL": redis_url,
            "STRICTSTREAM_MODELS__0__URLS": json.dumps(model.build_entry()["urls"]),
            "STRICTSTREAM_MODELS__0__MODEL": model.build_entry()["model"],
            "XDG_CACHE_HOME": str(tmp_path),
        }
        local |= {f"STRICTSTREAM_KAFKA__{key.upper()}": str(value) for key, value in topics.table.items()}
        yield topics, services["worker"]["environment"] | local


def test_compose_settings_run_worker(environment):
    topics, variables = environment
    with WorkerProcess(variables["STRICTSTREAM_CONFIG"], env=variables):
        topics.send_document(build_invoice(1))
        topics.wait_for_events(1)
    assert topics.read_events()[0]["data"]["total"] == "1210.00"


def test_review_app_requires_password(environment, services, program, tmp_path):
    app, proxy_port = allocate_port(), allocate_port()
    assert services["review"]["ports"][0]["target"] == 8080
    url, forged = f"http://127.0.0.1:{proxy_port}", {"X-Forwarded-User": "someone-else"}
    with (
        run_review_app(environment[1], app, tmp_path),
        run_sign_in_proxy(program("nginx"), services["sign-in"]["environment"], proxy_port, app, tmp_path),
    ):
        assert get_status_code(url, headers=forged) == get_status_code(url, auth=("reviewer", "")) == 401
        page = httpx.get(url, auth=("reviewer", (tmp_path / "password").read_text().strip()), headers=forged)
        assert page.is_success and "reviewer" in page.text and "someone-else" not in page.text
        with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2")) as other_container:
            assert other_container.get(f"http://127.0.0.1:{app}", headers=forged).status_code == 403


@pytest.mark.optional
@pytest.mark.timeout(900)
@pytest.mark.parametrize("lock", ["runtime", "full"])
def test_dockerfile_steps_build_working_command(lock, tmp_path):
    source, installed, base = tmp_path / "source", tmp_path / "installed", tmp_path / "base"
    source.mkdir()
    subprocess.run([sys.executable, "-m", "venv", base], check=True)
    environment = os.environ | {"LOCK": lock, "PATH": f"{base / 'bin'}:{os.environ['PATH']}"}
    stage = (DOCKER / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1]
    for step, words in re.findall("^(COPY|RUN) (.*)", stage, re.MULTILINE):
        if step == "COPY":
            *names, target = words.split()
            assert {f"!{name}" for name in names} <= set((ROOT / ".dockerignore").read_text().split())
            subprocess.run(["cp", "-R", *names, source / target], cwd=ROOT, check=True)
        else:
            command = words.replace("/opt/strictstream", str(installed))
            subprocess.run(command, shell=True, cwd=source, env=environment, check=True)
    shutil.rmtree(source)
    subprocess.run([installed / "bin/strictstream", "schema", "export", "invoice"], cwd=tmp_path, check=True)
