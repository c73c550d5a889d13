"""What today's prompts, scoring and shipped schemas do with the files of release 0.1.0.

A deliberate change to one of them updates these tests, never the golden files.
"""

import pytest

from tests.golden import adapter
from tests.golden.adapter import DIRECTORY, load_json
from tests.support.pipeline import run_cli

CHANGED_SCHEMAS = {"invoice"}


@pytest.mark.parametrize("request_kind", ["json", "grammar"])
def test_calibration_is_reported_as_stale(request_kind):
    process = run_cli(
        *("eval", "labelled_cases.jsonl", "--config", f"{request_kind}.toml"),
        *("--replies", f"{request_kind}_replies.jsonl", "--offline"),
        cwd=DIRECTORY,
        env={"STRICTSTREAM_EXTRACTION__CALIBRATION": f"{request_kind}_calibration.json"},
    )
    assert process.returncode == 2
    assert "is stale" in process.stderr
    assert "run `strictstream calibrate` again" in process.stderr


def test_offline_evaluation_reports_that_the_prompts_changed():
    process = run_cli(
        *("eval", "labelled_cases.jsonl", "--config", "json.toml", "--replies", "json_replies.jsonl", "--offline"),
        cwd=DIRECTORY,
    )
    assert process.returncode == 2
    assert "prompts are not the recorded ones" in process.stderr


@pytest.mark.parametrize(("name", "version"), load_json("schema_versions.json").items())
def test_shipped_schema_has_the_same_version_unless_it_changed(name, version):
    assert (adapter.get_schema_version(name) != version) == (name in CHANGED_SCHEMAS)
