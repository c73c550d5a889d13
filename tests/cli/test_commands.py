import json
import subprocess
import sys
import uuid

import pytest

from strictstream.cli.common import strip_controls
from tests.support.pipeline import run_cli, write_settings
from tests.support.scripted import ScriptedServer

RECEIPT = "Harbour Bakery Ltd\n14 Harbour Lane\n12 March 2026\nTOTAL 13.75\n"
EXPECTED = {"company": "Harbour Bakery Ltd", "date": "2026-03-12", "address": "14 Harbour Lane", "total": "13.75"}


@pytest.fixture
def project(tmp_path, kafka, redis_url, free_port):
    name = f"cli-{uuid.uuid4().hex[:8]}"
    topics = {f"{role}_topic": f"{name}.{role}" for role in ("input", "output", "dead_letter")}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/good.txt").write_text(RECEIPT)
    (tmp_path / "in/other.txt").write_text(RECEIPT.replace("13.75", "18.00"))
    (tmp_path / "in/.DS_Store").write_bytes(b"\0")
    with ScriptedServer(lambda call: EXPECTED) as server:
        tables = {
            "kafka": {"bootstrap_servers": kafka, "group": name, "partitions": 1, **topics},
            "redis": {"url": redis_url},
            "extraction": {"schema": "receipt"},
            "models": [server.build_entry()],
            "server": {"listen": f"127.0.0.1:{free_port}"},
        }
        write_settings(tmp_path, tables)
        yield tmp_path


def parse_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_extract_prints_a_line_a_file_and_exits_1_on_a_failure(project):
    result = run_cli("extract", "in", cwd=project)
    event, report = parse_lines(result)
    assert (result.returncode, event["data"], report["reason"]) == (1, EXPECTED, "ungrounded")
    assert (event["id"], event["source"]["file"]) == ("good.txt", "in/good.txt")


def test_sent_files_have_one_outcome_each(project):
    worker = subprocess.Popen([sys.executable, "-m", "strictstream", "run"], cwd=project)
    try:
        assert run_cli("send", "in/good.txt", "in", "--key", "one", cwd=project).returncode == 0
        assert len(parse_lines(run_cli("tail", "--json", "-n", 2, cwd=project))) == 2
    finally:
        worker.terminate()
    assert worker.wait(60) == 0
    output = run_cli("tail", "--from-start", "--no-follow", cwd=project).stdout
    assert (output.count("good.txt"), output.count("other.txt")) == (1, 1)
    assert "13.75" in output and "ungrounded" in output


def test_send_refuses_before_sending_anything(project):
    (project / "in/zz.txt").write_bytes(b"x" * 2_000_000)
    too_large = run_cli("send", "in", cwd=project)
    assert (too_large.returncode, "nothing was sent" in too_large.stderr) == (2, True)
    unknown = run_cli("send", "in/good.txt", "--schema", "recipe", cwd=project)
    assert (unknown.returncode, "only receipt" in unknown.stderr) == (2, True)


def test_check_passes_and_then_names_each_part_that_is_down(project, free_port):
    assert run_cli("check", cwd=project).returncode == 0
    down = {
        "STRICTSTREAM_REDIS__URL": f"redis://127.0.0.1:{free_port}",
        "STRICTSTREAM_MODELS__0__URLS": f'["http://127.0.0.1:{free_port}/v1"]',
        "STRICTSTREAM_KAFKA__CREATE_TOPICS": "false",
    }
    result = run_cli("check", "--json", cwd=project, env=down)
    assert result.returncode == 1
    assert {finding["part"] for finding in parse_lines(result) if not finding["ok"]} == {"topics", "redis", "model"}


def test_missing_settings_are_one_line_and_exit_2(tmp_path):
    result = run_cli("run", cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines()), "strictstream init" in result.stderr) == (2, 1, True)


def test_the_starter_files_work_on_a_real_model_and_are_never_overwritten(tmp_path, llama_url):
    assert run_cli("init", "--url", llama_url, cwd=tmp_path).returncode == 0
    (event,) = parse_lines(run_cli("extract", "delivery.txt", cwd=tmp_path))
    assert event["data"] == {
        "number": "DN-40718",
        "carrier": "Kestrel Freight Ltd",
        "delivered_on": "2026-03-17",
        "weight_kg": "182.5",
    }
    assert run_cli("init", cwd=tmp_path).returncode == 2


def test_unencodable_characters_are_escaped(tmp_path):
    result = run_cli("init", "--config", "café.toml", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert r"caf\xe9.toml" in result.stdout, result.stderr


def test_strip_controls_removes_terminal_escapes():
    assert strip_controls("a\x1b[2Jb\r\u202ec") == "a [2Jb  c"
