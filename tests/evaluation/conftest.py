import json
from types import SimpleNamespace

import pytest

from strictstream.cli import main
from strictstream.cli.common import get_console
from strictstream.scoring.scorer import Scores
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedServer

SCHEMA = {
    "title": "Note",
    "type": "object",
    "properties": {"shop": {"type": "string"}, "total": {"type": "number"}},
    "required": ["shop", "total"],
}


@pytest.fixture
def server():
    with ScriptedServer() as started:
        yield started


@pytest.fixture
def project(tmp_path, server, monkeypatch, capsys):
    """A directory with a schema and settings, and a runner for commands in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    # The commands would bind the logs of every later test to this test's captured stderr.
    monkeypatch.setattr("strictstream.telemetry.logs.configure_logs", lambda *_, **__: None)
    (tmp_path / "note.json").write_text(json.dumps(SCHEMA))

    def write_config(*models, name="strictstream.toml", **extraction):
        tables = {"extraction": {"schema": "note.json", **extraction}, "models": list(models) or [server.build_entry()]}
        (directory := tmp_path / "new").mkdir(exist_ok=True)
        write_settings(directory, tables).replace(tmp_path / name)

    def write_cases(entries, name="cases.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(entry) + "\n" for entry in entries))

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["strictstream", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        captured = capsys.readouterr()
        report = json.loads(captured.out.splitlines()[-1]) if "--json" in arguments and captured.out else None
        return SimpleNamespace(code=exit.value.code, out=captured.out, err=captured.err, report=report)

    write_config()
    yield SimpleNamespace(directory=tmp_path, configure=write_config, cases=write_cases, run=run)
    get_console.cache_clear()


@pytest.fixture
def scores_from_text(monkeypatch):
    """A document says `score=0.7`, so that the gate is tested apart from the scorer."""

    def score_from_text(task, *_, **__):
        value = float(task.mentions.text.content.rpartition("score=")[2].split()[0])
        return Scores(value, {"/shop": 1.0, "/total": value})

    monkeypatch.setattr("strictstream.pipeline.assessment.score_prediction", score_from_text)
