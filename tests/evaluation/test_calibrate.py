import json
import os
import subprocess
import sys

import pytest

from strictstream.pipeline import fingerprint
from strictstream.pipeline.confidence import interpolate_confidence, read_calibrations
from strictstream.scoring import scorer
from strictstream.scoring.scorer import Scores
from tests.evaluation.notes import build_case, build_scored_cases
from tests.support.scripted import ScriptedServer

SAMPLE = """{"version": 1, "calibrations": [{
 "schema": "receipt", "model": "org/name", "fingerprint": {"the schema": "3f9a1c"}, "threshold": 0.62,
 "error_rate": 0.1, "confidence_level": 0.9, "cases": 120, "published": 61, "wrong_published": 2,
 "event_curve": [[0.2, 0.1], [0.8, 0.9]], "field_curves": {"/lines/*/amount": [[0.5, 0.95]]}}]}"""

CALIBRATE = ("calibrate", "cases.jsonl", "--error-rate", "10%", "--json")

pytestmark = pytest.mark.usefixtures("scores_from_text")


@pytest.fixture
def calibrated(project):
    project.cases(build_scored_cases(0.35))
    project.configure(calibration="calibration.json")
    result = project.run(*CALIBRATE)
    assert result.code == 0, result.err
    return result.report["calibrations"][0]


def test_a_stored_calibration_opens(tmp_path):
    (path := tmp_path / "calibration.json").write_text(SAMPLE, encoding="utf-16")
    [stored] = read_calibrations(path)
    assert (stored.schema_name, stored.threshold) == ("receipt", 0.62)
    assert [interpolate_confidence(stored.event_curve, score) for score in (0, 0.5, 1)] == [0.1, 0.5, 0.9]


def test_the_pipeline_publishes_what_calibration_promised(project, calibrated):
    assert (calibrated["threshold"], calibrated["published"], calibrated["wrong_published"]) == (0.38, 63, 0)
    report = project.run("eval", "cases.jsonl", "--json", "--results", "each.jsonl").report
    assert (report["published"], report["failures"]) == (63, {"low_confidence": 37})
    *_, surest = map(json.loads, (project.directory / "each.jsonl").read_text().splitlines())
    assert 0.95 < surest["confidence"] < 1
    [stored] = read_calibrations(project.directory / "calibration.json")
    assert (
        interpolate_confidence(stored.field_curves["/total"], 0.1)
        < 0.1
        < 0.9
        < interpolate_confidence(stored.field_curves["/shop"], 0.1)
    )
    project.configure(calibration="calibration.json", min_score=0.955)
    assert project.run("eval", "cases.jsonl", "--json").report["published"] == 5


def test_a_stale_calibration_is_refused(project, server, calibrated, monkeypatch):
    def get_error(*models, **extraction):
        project.configure(*models, calibration="calibration.json", **extraction)
        result = project.run("eval", "cases.jsonl", "--limit", 1)
        return result.err if result.code == 2 else None

    assert get_error(server.build_entry() | {"max_concurrency": 3}) is None
    assert "not calibrated with newer" in get_error(server.build_entry() | {"model": "newer"})
    assert "the model's settings changed" in get_error(server.build_entry() | {"temperature": 1})
    for change in ({"instructions": "Be brief."}, {"bind": False}, {"example_count": 3}, {"examples": "cases.jsonl"}):
        assert "the extraction settings changed" in get_error(**change)
    with monkeypatch.context() as patch:
        patch.setenv("STRICTSTREAM_VERIFICATION__MODE", "always")
        assert "the verification settings changed" in get_error()
    with monkeypatch.context() as patch:
        patch.setattr("strictstream.pipeline.confidence.run_probe", fingerprint.run_probe.__wrapped__)
        assert get_error() is None
        patch.setattr(scorer, "score_prediction", lambda *_, **__: Scores(0.123, {}))
        assert "strictstream's scoring changed" in get_error()
        patch.setattr("strictstream.extraction.strategies.json.build_system_prompt", lambda *_: "Other words.")
        assert "strictstream's prompts and" in get_error()
    schema = project.directory / "note.json"
    schema.write_text(schema.read_text().replace('"number"', '"number", "description": "With tax"'))
    assert "the schema changed" in get_error()
    (project.directory / "calibration.json").write_text('{"version": 2}')
    assert "not a calibration file of version 1" in get_error()
    (project.directory / "calibration.json").unlink()
    assert "cannot read" in get_error()


def test_the_specimen_comes_out_the_same_in_another_process():
    code = "from strictstream.pipeline.fingerprint import run_probe\n"
    code += "print(ascii([run_probe(use_grammar=flag) for flag in (True, False)]))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    other = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert other.stdout.strip() == ascii([fingerprint.run_probe(use_grammar=flag) for flag in (True, False)])


@pytest.mark.parametrize(
    ("cases", "words"),
    [(build_scored_cases(0, count=12), "too few cases"), (build_scored_cases(2, count=30), "will not help")],
)
def test_it_says_why_there_is_no_threshold(project, cases, words):
    project.cases(cases)
    result = project.run(*CALIBRATE)
    [fit] = result.report["calibrations"]
    assert (result.code, result.report["file"], fit["threshold"]) == (1, None, None)
    assert words in fit["summary"]
    assert fit["cases_needed"] is None if words == "will not help" else 22 <= fit["cases_needed"] < 50
    assert not (project.directory / "calibration.json").exists()


def test_calibration_with_a_named_verifier_is_current(project, server, monkeypatch):
    monkeypatch.setenv("STRICTSTREAM_VERIFICATION__MODEL", "second")
    monkeypatch.setenv("STRICTSTREAM_VERIFICATION__MODE", "always")
    project.cases(build_scored_cases(0.35))
    project.configure(server.build_entry(), server.build_entry(model="second"), calibration="calibration.json")
    assert project.run(*CALIBRATE).code == 0
    assert "second" in {call.body["model"] for call in server.all_calls if call.kind == "verification"}
    report = project.run("eval", "cases.jsonl", "--json").report
    assert report["verifier_calls"] * 2 == report["calls"]


def test_it_needs_labels(project):
    project.cases([build_case("a", labelled=False)])
    assert "needs labels" in project.run(*CALIBRATE).err


def test_a_later_model_is_calibrated_on_what_reaches_it(project, server):
    project.cases(build_scored_cases(0.5, count=120))
    with ScriptedServer(lambda call: {"shop": "Fern & Finch", "total": 12.5}) as larger:
        project.configure(
            server.build_entry(), larger.build_entry() | {"model": "larger"}, calibration="calibration.json"
        )
        first, second = project.run(*CALIBRATE, "--replies", "replies.jsonl").report["calibrations"]
    assert second["cases"] == second["published"] == 120 - first["published"] < 90
    report = project.run("eval", "cases.jsonl", "--json", "--replies", "replies.jsonl", "--offline").report
    assert report["published_by_model"] == {"scripted": first["published"], "larger": second["published"]}


def test_a_model_without_a_threshold_hands_everything_on(project, server):
    project.cases(build_scored_cases(2, count=40))
    with ScriptedServer(lambda call: {"shop": "Fern & Finch", "total": 12.5}) as larger:
        project.configure(
            server.build_entry(), larger.build_entry() | {"model": "larger"}, calibration="calibration.json"
        )
        assert project.run(*CALIBRATE).code == 0
        assert project.run("eval", "cases.jsonl", "--json").report["published_by_model"] == {"larger": 40}
