"""The quality dashboard: failure reasons, scores, audits and review."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import (
    AnyPanel,
    Rows,
    assemble_dashboard,
    build_graph,
    build_histogram,
    build_ranking,
    build_stat,
)
from monitoring.promql import aggregate_by, build_ratio, get_gauge, sum_increase, sum_rate

SCHEMA = 'schema=~"$schema"'
PROCESSED = ('origin="input"', 'result=~"event|dead_letter"')
STRAIGHT_THROUGH = ('origin="input"', 'result="event"')
STRAIGHT_THROUGH_NOTE = "Input documents published with no reviewer, among events and dead letters."
_DEAD_LETTERS = (SCHEMA, 'result="dead_letter"')


def _select_audit_metric(metric: str, fields: str = 'field="any"', by: str = "schema") -> str:
    # Every replica of the review app reports the same values, so take the maximum, not the sum.
    return get_gauge(f"audit_{metric}", SCHEMA, fields, by=by, operator="max")


def build_dashboard() -> Dashboard:
    open_letters = get_gauge("dead_letters_open", SCHEMA, by="namespace, job, schema, reason", operator="max")
    oldest = get_gauge("dead_letter_oldest_age_seconds", operator="max")
    straight_through = build_ratio(
        sum_increase("outcomes_total", SCHEMA, *STRAIGHT_THROUGH), sum_increase("outcomes_total", SCHEMA, *PROCESSED)
    )
    first_pass = build_ratio(sum_increase("first_pass_total", SCHEMA), sum_increase("attempts_count", SCHEMA))
    overview = [
        build_stat("Straight-through rate", STRAIGHT_THROUGH_NOTE, straight_through, "percentunit"),
        build_stat(
            "Audited error rate", "Of the worst schema.", _select_audit_metric("error_rate", by=""), "percentunit"
        ),
        build_stat(
            "Upper bound",
            "The top of its 95% interval.",
            _select_audit_metric("error_rate_upper", by=""),
            "percentunit",
        ),
        build_stat("First pass", "Documents whose first reply passed every check.", first_pass, "percentunit"),
        build_stat("Open dead letters", "Nobody has decided on them.", aggregate_by(open_letters)),
        build_stat("Oldest dead letter", "Not yet settled.", oldest, "s", bad_from=3 * 86400),
    ]
    failures: list[AnyPanel] = [
        build_graph(
            "Dead letters per minute, by reason",
            "For one document: `strictstream dlq show ID`, or the `dead_letter` log line with its document_id.",
            {"{{reason}}": f"60 * {sum_rate('outcomes_total', *_DEAD_LETTERS, by='reason')} > 0"},
            stacked=True,
        ),
        build_ranking(
            "Fields that fail checks",
            "Documents in this time range, including repaired fields. `document` means no specific field.",
            "{{schema}} {{field}}",
            f"{sum_increase('field_failures_total', SCHEMA, by='schema, field')} > 0",
        ).decimals(0),
        build_graph(
            "Straight-through rate",
            f"{STRAIGHT_THROUGH_NOTE} A step marks a new sender or layout, or a change of model or schema.",
            {
                "{{schema}}": build_ratio(
                    sum_rate("outcomes_total", SCHEMA, *STRAIGHT_THROUGH, by="schema"),
                    sum_rate("outcomes_total", SCHEMA, *PROCESSED, by="schema"),
                )
            },
            "percentunit",
        ),
    ]
    scores: list[AnyPanel] = [
        build_graph(
            "First-pass rate",
            "It falls before dead letters rise, as re-asks hide a change for a while.",
            {
                "{{schema}}": build_ratio(
                    *(sum_rate(it, SCHEMA, by="schema") for it in ("first_pass_total", "attempts_count"))
                )
            },
            "percentunit",
        ),
        build_histogram("Scores", "Answers up to each score.", "score", SCHEMA),
        build_histogram("Confidence", "Events up to each confidence. Empty until calibrated.", "confidence", SCHEMA),
    ]
    audits: list[AnyPanel] = [
        build_graph(
            "Audited error rate",
            "Checked events with any field wrong, of all that the audit topic holds, with the 95% interval.",
            {
                f"{{{{schema}}}}{end}".replace("_", " "): _select_audit_metric(f"error_rate{end}")
                for end in ("", "_lower", "_upper")
            },
            "percentunit",
        ),
        build_ranking(
            "Audited error rate by field",
            "What gets past every check.",
            "{{schema}} {{field}}",
            _select_audit_metric("error_rate", 'field!="any"', "schema, field"),
            "percentunit",
        ),
        build_graph(
            "Audits",
            "The error rate is only as fresh as the checks.",
            {
                "waiting": get_gauge("audit_queue", operator="max"),
                "{{schema}} checked": _select_audit_metric("samples"),
            },
        ),
    ]
    review = [
        build_graph(
            "Open dead letters",
            "By reason.",
            {"{{reason}}": f"{aggregate_by(open_letters, 'reason')} > 0"},
            stacked=True,
        ),
        build_graph(
            "Decisions per minute",
            "Results of replay, resolve and discard decisions.",
            {
                "{{origin}}: {{result}}": "60 * "
                + sum_rate("outcomes_total", SCHEMA, 'origin!="input"', by="origin, result")
                + " > 0"
            },
            stacked=True,
        ),
        build_graph(
            "Decisions that wait for a worker",
            "Above 0 for long, no worker in the dead letter's group is applying them.",
            {"waiting": get_gauge("dead_letters_decided", operator="max")},
        ),
    ]
    rows: Rows = {
        "Overview": overview,
        "Failures": failures,
        "Scores": scores,
        "Audits": audits,
        "Review": review,
    }
    return assemble_dashboard(
        "quality", "Straight-through rate, error rate and failures.", {"schema": "outcomes_total"}, rows
    )
