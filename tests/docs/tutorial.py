"""Runs docs/tutorial.md in the environment of `sys.executable`, with a scripted model, and checks its output."""

import os
import re
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.support.scripted import ScriptedServer
from tests.support.workers import WorkerProcess

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
FIELDS = "summary", "supplier", "quote_number", "valid_until", "total_cents"
REPLIES = {
    "Q-101": ("Oak shelving.", "Alder Joinery Ltd", "Q-101", "30 April 2026", 129800),
    "Q-102": ("Two sash windows.", "Birch Glazing Ltd", "Q-102", "06/05/2026", 84000),
}


def build_reply(call):
    document = next(text for text in reversed(call.texts) if "Quote number: Q-" in text)
    return dict(zip(FIELDS, REPLIES[re.search(r"Q-\d+", document)[0]], strict=True))


def find_missing_lines(expected, output):
    """Match lines in any order, ignoring spacing; `...` matches any text."""
    lines = [" ".join(line.split()) for line in output.splitlines()]
    patterns = (".*".join(map(re.escape, " ".join(line.split()).split("..."))) for line in expected.splitlines())
    return [pattern for pattern in patterns if not any(re.fullmatch(pattern, line) for line in lines)]


def run_tutorial(tmp_path, kafka, redis_url):
    for name, content in re.findall(r"(?s)Save [^`]* as `([^`]+)`.*?```\w+\n(.*?)```", PAGE):
        (tmp_path / name).write_text(content)
    transcript = "".join(re.findall(r"(?s)```console\n(.*?)```", PAGE))
    steps = re.findall(r"(?ms)^\$ ([^\n]*)\n(.*?)(?=^\$ |\Z)", transcript)
    assert steps
    group = f"tutorial-{uuid.uuid4().hex[:8]}"
    with ScriptedServer(build_reply) as server, ExitStack() as workers:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "120",
            "STRICTSTREAM_MODELS__0__URLS": f'["{server.url}"]',
            "STRICTSTREAM_REDIS__URL": redis_url,
            "STRICTSTREAM_KAFKA__BOOTSTRAP_SERVERS": kafka,
            "STRICTSTREAM_KAFKA__GROUP": group,
            "STRICTSTREAM_KAFKA__PARTITIONS": "1",
            "STRICTSTREAM_REVIEW__CACHE_DIR": str(tmp_path / "cache"),
        }
        env |= {f"STRICTSTREAM_KAFKA__{role}_TOPIC": f"{group}.{role}" for role in ("INPUT", "OUTPUT", "DEAD_LETTER")}
        for command, expected in steps:
            if command == "strictstream run &":
                workers.enter_context(WorkerProcess(tmp_path / "strictstream.toml", env=env))
                continue
            output = subprocess.check_output(
                ["sh", "-c", f"({command}) 2>&1; true"], cwd=tmp_path, env=env, text=True, timeout=200
            )
            assert find_missing_lines(expected, output) == [], f"$ {command}\n{output}"
