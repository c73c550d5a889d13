import json

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.evaluation.notes import build_case, build_scored_cases
from tests.support.scripted import ScriptedReply, ScriptedServer

MIXED = [
    build_case("right"),
    build_case("wrong", 20),
    build_case("invented", answer={"shop": "Fern & Finch", "total": "SEVEN"}),
    build_case("unlabelled", labelled=False),
]


def add_prices(project):
    with (project.directory / "strictstream.toml").open("a") as settings:
        settings.write("prices = { input = 2, output = 10 }\n")


def test_validity_accuracy_and_cost_are_reported_separately(project, server):
    project.cases(MIXED)
    add_prices(project)
    result = project.run("eval", "cases.jsonl", "--json", "--results", "each.jsonl", "--monthly", 4000)
    report = result.report
    assert (result.code, result.out.count("\n")) == (0, 1)
    assert "4/4" in result.err
    counts = ("documents", "labelled", "valid", "published", "right_published", "wrong_published")
    assert [report[key] for key in counts] == [4, 3, 3, 3, 1, 1]
    assert report["field_accuracy"] == 4 / 6  # The failed document's draft has the shop right.
    assert (report["error_rate"], report["first_pass_rate"]) == (0.5, 0.75)
    assert {name: field["right"] for name, field in report["fields"].items()} == {"/shop": 3, "/total": 1}
    assert report["failures"] == {"schema_mismatch": 1}
    assert report["calls"] - report["verifier_calls"] == len(server.calls) == 5
    assert report["cost_usd"] == pytest.approx((report["input_tokens"] * 2 + report["output_tokens"] * 10) / 1e6)
    assert report["monthly"]["output_tokens"] == report["output_tokens"] * 1000 > 0
    assert [report["monthly"][key] for key in ("events", "reviews", "wrong_events")] == [3000, 1000, 1500]
    lines = [json.loads(line) for line in (project.directory / "each.jsonl").read_text().splitlines()]
    assert [(line["version"], line["id"], line["right"]) for line in lines] == [
        (1, "right", True),
        (1, "wrong", False),
        (1, "invented", False),
        (1, "unlabelled", None),
    ]


def test_unlabelled_cases_report_outcomes_and_cost(project):
    project.cases([build_case(name, labelled=False) for name in "abc"])
    report = project.run("eval", "cases.jsonl", "--json", "--limit", 2, "--html", "report.html").report
    assert [report[key] for key in ("published", "wrong_published", "field_accuracy")] == [2, None, None]
    assert "2 documents, 2 published, no labels" in project.run("eval", "cases.jsonl", "--limit", 2).out
    assert project.run("eval", "cases.jsonl", "--max-error-rate", "5%").code == 1


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (("--min-field-accuracy", "0.6", "--min-published", "75%", "--max-error-rate", "0.5"), 0),
        (("--min-field-accuracy", "0.7"), 1),
        (("--min-published", "76%"), 1),
        (("--max-error-rate", "0"), 1),
        (("--max-error-rate", "5"), 2),
    ],
)
def test_limits_set_exit_code(project, limits, code):
    project.cases(MIXED)
    assert project.run("eval", "cases.jsonl", *limits).code == code


def test_a_document_is_never_its_own_example(project, server):
    project.cases([build_case("first"), build_case("second")])
    project.configure(examples="cases.jsonl")
    assert project.run("eval", "cases.jsonl").code == 0
    for call in server.calls:
        assert [" ".join(call.texts).count(f"Note {name}") for name in ("first", "second")] == [1, 1]


def test_two_configurations_are_paired(project):
    project.cases(build_scored_cases(0.5, count=20))
    with ScriptedServer(lambda call: {"shop": "Fern & Finch", "total": 12.5}) as better:
        project.configure(better.build_entry(), name="better.toml")
        report = project.run("eval", "cases.jsonl", "--against", "better.toml", "--json").report
        output = project.run("eval", "cases.jsonl", "--against", "better.toml").out
    assert (report["wrong_published"], report["against"]["wrong_published"]) == (9, 0)
    gain = report["differences"]["right_published_rate"]
    assert (gain["gained"], gain["lost"], gain["clear"]) == (9, 0, True)
    assert not report["differences"]["published_rate"]["clear"]
    assert "+45.0" in output


@pytest.mark.parametrize(
    ("cases", "arguments", "message"),
    [
        ([], (), "holds no cases"),
        ([{"text": "a", "expected": {"totl": 1}}], (), "did you mean total?"),
        ([{"file": "lost.pdf"}], (), "lost.pdf, which is not a file"),
        ([{"text": "a", "schema": "other"}], (), "names the schema other"),
        (MIXED, ("--results", "cases.jsonl"), "would be overwritten"),
        (MIXED, ("--html", "nowhere/report.html"), "no such directory"),
        (MIXED, ("--replies", "note.json"), "not a file of recorded replies"),
        (MIXED, ("--offline",), "needs --replies"),
    ],
)
def test_invalid_arguments_fail_before_model_calls(project, server, cases, arguments, message):
    project.cases(cases)
    result = project.run("eval", "cases.jsonl", *arguments)
    assert (result.code, server.calls) == (2, [])
    assert message in result.err


def test_a_label_that_cannot_be_read_is_a_warning(project):
    project.cases([build_case("a") | {"expected": {"shop": "Fern & Finch", "total": "unknown"}}])
    result = project.run("eval", "cases.jsonl", "--json")
    assert "/total is not a number" in result.err
    assert (result.report["field_accuracy"], len(result.report["warnings"])) == (1, 1)


def test_a_replay_gives_the_same_report_with_no_server(project, server):
    project.cases([*MIXED, {"id": "long", "text": "@@fault overflow@@"}])
    add_prices(project)
    live = project.run("eval", "cases.jsonl", "--json", "--replies", "replies.jsonl").report
    server.kill()
    assert project.run("eval", "cases.jsonl", "--json", "--replies", "replies.jsonl").report == live
    assert project.run("eval", "cases.jsonl", "--json", "--replies", "replies.jsonl", "--offline").report == live
    project.configure(instructions="Another prompt.")
    changed = project.run("eval", "cases.jsonl", "--replies", "replies.jsonl", "--offline")
    assert changed.code == 2
    assert "lacks a reply" in changed.err


def test_truncated_recording_is_resumed(project, server):
    project.cases([build_case(name) for name in "abc"])
    project.run("eval", "cases.jsonl", "--limit", 2, "--replies", "replies.jsonl")
    file = project.directory / "replies.jsonl"
    file.write_bytes(file.read_bytes()[:-20])
    project.run("eval", "cases.jsonl", "--replies", "replies.jsonl")
    assert len(server.calls) == 4
    assert project.run("eval", "cases.jsonl", "--json", "--replies", file, "--offline").report["right_published"] == 3


def test_judge_evaluates_only_derived_text(project):
    properties = {"shop": {"type": "string"}, "gist": {"type": "string", "x-derived": True}}
    (project.directory / "note.json").write_text(
        json.dumps({"title": "Note", "type": "object", "properties": properties})
    )
    gists = {"same": "They want a refund", "other": "They say thanks", "refused": "No", "equal": "refund wanted!"}
    labels = {"expected": {"shop": "Another shop", "gist": "Refund wanted"}}
    project.cases(
        [build_case(id, answer={"shop": "Fern & Finch", "gist": gist}) | labels for id, gist in gists.items()]
    )

    def judge_text(call):
        return ScriptedReply("no", stop="refusal") if '"No"' in call.text else {"same": "want a refund" in call.text}

    with ScriptedServer(judge_text) as judge:
        project.configure(judge.build_entry(), name="judge.toml")
        report = project.run("eval", "cases.jsonl", "--json", "--judge", "judge.toml").report
    assert [report["judge"][key] for key in ("asked", "accepted", "unanswered")] == [3, 1, 1]
    assert {name: field["right"] for name, field in report["fields"].items()} == {"/shop": 0, "/gist": 2}


def test_html_report_is_self_contained_and_escaped(project, scores_from_text):
    markup = '<img src=x onerror="alert(1)"></td><script>'
    project.cases([*build_scored_cases(0.7, count=10), build_case(markup) | {"expected": {"shop": markup}}])
    project.configure(min_score=0.55)
    report = project.run("eval", "cases.jsonl", "--json", "--html", "report.html").report
    assert report["failures"] == {"low_confidence": 5}
    assert (report["curve"][-1]["published_rate"], report["curve"][-1]["error_rate"]) == (1, 7 / 11)
    page = LexborHTMLParser((project.directory / "report.html").read_text())
    assert page.css("script, img, link, [src], [href]") == []
    assert page.body.text().count(markup) == 2
    assert len(page.css("svg circle")) == len(report["curve"]) + 1
