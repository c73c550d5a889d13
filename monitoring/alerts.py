"""The alert rules. Each has a test in alerts_test.yaml and an entry in docs/runbooks.md.

Prometheus's `namespace` and `job` labels identify a pipeline. Worker metrics are summed; review app metrics are not,
because every replica reports the same values.
"""

from typing import Any, Literal, NamedTuple


class Alert(NamedTuple):
    name: str
    severity: Literal["critical", "warning"]
    duration: str
    expression: str
    summary: str
    description: str


def _sum_by(query: str, *labels: str, operator: str = "sum") -> str:
    return f"{operator} by ({', '.join(('namespace', 'job', *labels))}) ({query})"


def _max_by(query: str, *labels: str) -> str:
    return _sum_by(query, *labels, operator="max")


def _sum_increase(metric: str, window: str, *labels: str, offset: str = "") -> str:
    return _sum_by(f"increase(strictstream_{metric}[{window}]{offset and f' offset {offset}'})", *labels)


def _compare_with_baseline(metric: str, comparison: str) -> str:
    """Compare `metric` per document in the last hour with the day before it, whose value fills `{}` in `comparison`.

    Each period needs 100 documents of the schema.
    """
    current, baseline = (
        f"{_sum_increase(metric, window, 'schema', offset=offset)}"
        f" / ({_sum_increase(_PROCESSED_SERIES, window, 'schema', offset=offset)} >= 100)"
        for window, offset in (("1h", ""), ("1d", "1h"))
    )
    return f"{current} {comparison.format(baseline)}"


def _detect_absence(metric: str) -> str:
    return f"{_max_by(f'max_over_time(strictstream_{metric}[1d])')} unless {_max_by(f'strictstream_{metric}')}"


_BLOCKING_CAUSES = "bad_key|no_credit|unknown_model|unsupported_region|not_enforcing|request_refused|spending_cap"
_OUTAGE = 'strictstream_intake_paused{cause!~"draining|group|bytes|done_map"}'
_LAG = _sum_by("strictstream_lag_records")
_DONE = _sum_increase('outcomes_total{origin="input"}', "15m")
# A conflict is a resend that was caught, which says nothing about extraction.
_DEAD_LETTER_SERIES = 'outcomes_total{origin="input", result="dead_letter", reason!="conflict"}'
_PROCESSED_SERIES = 'outcomes_total{origin="input", result=~"event|dead_letter"}'
_DEAD_LETTERS = _sum_increase(_DEAD_LETTER_SERIES, "30m", "schema")
_PROCESSED = _sum_increase(_PROCESSED_SERIES, "30m", "schema")
_TENANT_DEAD_LETTERS = _sum_increase('tenant_outcomes_total{origin="input", result="dead_letter"}', "1h", "tenant")
_TENANT_PROCESSED = _sum_increase(f"tenant_{_PROCESSED_SERIES}", "1h", "tenant")
_FAULTS = _sum_increase("model_faults_total", "10m", "model")
_REPLIES = _sum_increase("model_replies_total", "10m", "model")
# A worker learns the day's spending as it spends, so an idle one may still report yesterday's.
_SPENT = "strictstream_model_spent_today_usd / strictstream_model_daily_cap_usd"

FLOW = [
    Alert(
        "NoWorkers",
        "critical",
        "5m",
        f"{_detect_absence('build_info')} or absent_over_time(strictstream_build_info[1d])",
        "No worker is running.",
        "Prometheus reaches no worker. Documents wait in the input topic.",
    ),
    Alert(
        "WorkerRestarting",
        "warning",
        "5m",
        _max_by("changes(strictstream_process_start_time_seconds[30m])", "instance") + " >= 3",
        "A worker keeps restarting.",
        "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes.",
    ),
    Alert(
        "IntakePaused",
        "critical",
        "15m",
        # Over all causes, as one outage may show as `timeout` and `unreachable` by turns. A full worker is only busy.
        # The window bridges short gaps, as when a full Redis accepts a write after some keys have expired.
        _max_by(f"max_over_time({_OUTAGE}[2m])") + " == 1",
        "A worker takes no documents.",
        "Kafka, Redis or the first model has been unavailable to a worker for 15 minutes.",
    ),
    Alert(
        "WorkerOutsideGroup",
        "critical",
        "5m",
        # Not while it starts or Kafka is down, which IntakePaused reports. The windows span a restart.
        _max_by("max_over_time(strictstream_group_member[2m])", "instance")
        + " == 0 unless "
        + _max_by(f"min_over_time({_OUTAGE}[2m])", "instance")
        + " == 1",
        "A worker is not in its consumer group.",
        "{{ $labels.instance }} reads no records, and its lag of 0 says nothing about the backlog.",
    ),
    Alert(
        "PartitionBlocked",
        "critical",
        "5m",
        _max_by("strictstream_partition_blocked_seconds", "partition")
        + f" > 300 unless on (namespace, job) {_max_by(_OUTAGE)} == 1",
        "A stuck document has paused its partition.",
        "Partition {{ $labels.partition }} is paused and has had no outcome for {{ $value | humanizeDuration }}.",
    ),
    Alert(
        "FallingBehind",
        "warning",
        "30m",
        f"{_LAG} > 100 and {_LAG} > {_DONE} and {_LAG} >= {_sum_by('strictstream_lag_records offset 15m')}",
        "Documents arrive faster than they are extracted.",
        "{{ $value | humanize }} records wait, which is over 15 minutes' work, and the backlog is not shrinking.",
    ),
    Alert(
        "DocumentStuck",
        "warning",
        "5m",
        _max_by("strictstream_oldest_unfinished_seconds") + " > 1800",
        "A document has no outcome long after it was read.",
        "A worker has held a document for {{ $value | humanizeDuration }}. Later events of its key wait for it.",
    ),
    Alert(
        "TransactionsFailing",
        "warning",
        "15m",
        _sum_increase('transactions_total{result="failed"}', "5m") + " > 0",
        "Kafka transactions keep failing.",
        "Transactions have been failing for 15 minutes. Nothing is lost or doubled, but outcomes are late.",
    ),
    Alert(
        "ClaimsRebuilding",
        "warning",
        "5m",
        # One restart or failover of Redis needs no action. `increase` extrapolates, so 2 can read as 2.1.
        _sum_increase("claim_rebuilds_total", "1h") + " > 2.5",
        "Redis keeps losing claims.",
        "Redis was rebuilt from the claims topic at least three times in an hour. Intake pauses each time.",
    ),
]

MODELS = [
    Alert(
        "ModelBlocked",
        "critical",
        "2m",
        _max_by(f'strictstream_model_paused{{cause=~"{_BLOCKING_CAUSES}"}}', "model", "cause") + " == 1",
        "A model takes no calls until someone acts.",
        "{{ $labels.model }} is paused for {{ $labels.cause }}. Documents that need it wait.",
    ),
    Alert(
        "ReplicaDown",
        "warning",
        "15m",
        _sum_by("strictstream_replica_healthy", "model", "replica", operator="min") + " == 0",
        "A model server is out of the pool.",
        "{{ $labels.replica }} of {{ $labels.model }} has been ejected for 15 minutes.",
    ),
    Alert(
        "ModelCallsFailing",
        "warning",
        "15m",
        f"{_FAULTS} / ({_FAULTS} + {_REPLIES}) > 0.1 and {_FAULTS} > 10 and {_REPLIES} > 0",
        "Many calls to a model fail.",
        "{{ $value | humanizePercentage }} of the tries at {{ $labels.model }} fail and are repeated.",
    ),
    Alert(
        "SpendingNearCap",
        "warning",
        "5m",
        _max_by(f"{_SPENT} and increase(strictstream_model_cost_usd_total[30m]) > 0", "model") + " > 0.8",
        "A model has spent most of its daily cap.",
        "{{ $labels.model }} has spent {{ $value | humanizePercentage }} of max_usd_per_day. It pauses at 100%.",
    ),
    Alert(
        "ModelCallsRising",
        "warning",
        "30m",
        _compare_with_baseline("attempts_sum", "> 1.5 * {} + 0.1"),
        "Documents need more model calls than before.",
        "{{ $labels.schema }} documents need {{ $value | humanize }} calls each, over 1.5 times the day before.",
    ),
    Alert(
        "TemplateShareFalling",
        "warning",
        "30m",
        _compare_with_baseline('events_total{extracted_by="template"}', "< {} - 0.2"),
        "The share of documents that templates answer has fallen by 20 points.",
        "Templates answered {{ $value | humanizePercentage }} of {{ $labels.schema }} documents in the last hour.",
    ),
]

QUALITY = [
    Alert(
        "ManyDeadLetters",
        "warning",
        "15m",
        f"{_DEAD_LETTERS} / {_PROCESSED} > 0.2 and {_DEAD_LETTERS} > 10",
        "Many documents go to review.",
        "{{ $value | humanizePercentage }} of {{ $labels.schema }} documents became dead letters in 30 minutes.",
    ),
    Alert(
        "StraightThroughRateFalling",
        "warning",
        "30m",
        _compare_with_baseline(_DEAD_LETTER_SERIES, "> {} + 0.1"),
        "The straight-through rate has fallen by ten points.",
        "{{ $value | humanizePercentage }} of {{ $labels.schema }} documents became dead letters in the last hour.",
    ),
    Alert(
        "TenantDeadLetters",
        "warning",
        "15m",
        f"{_TENANT_DEAD_LETTERS} / {_TENANT_PROCESSED} > 0.5 and {_TENANT_DEAD_LETTERS} > 10",
        "Most of a tenant's documents go to review.",
        "{{ $value | humanizePercentage }} of the documents of {{ $labels.tenant }} became dead letters in an hour.",
    ),
    Alert(
        "AuditedErrorRateHigh",
        "critical",
        "5m",
        _max_by('strictstream_audit_error_rate_lower{field="any"}', "schema")
        + " > 0.02 and "
        + _max_by('strictstream_audit_samples{field="any"}', "schema")
        + " >= 20",
        "Audits find wrong values in published events.",
        "At least {{ $value | humanizePercentage }} of {{ $labels.schema }} events are wrong, by the 95% interval.",
    ),
    Alert(
        "DeadLettersAging",
        "warning",
        "15m",
        _max_by("strictstream_dead_letter_oldest_age_seconds") + " > 3 * 86400",
        "Dead letters wait for a reviewer.",
        "The oldest dead letter has waited for {{ $value | humanizeDuration }}.",
    ),
    Alert(
        "DecisionsWaiting",
        "warning",
        "30m",
        _max_by("strictstream_dead_letters_decided")
        + " > 0 and "
        # Not while they are being worked off, as after replaying thousands.
        + _max_by("changes(strictstream_dead_letters_decided[15m])")
        + " == 0",
        "No worker carries out reviewers' decisions.",
        "{{ $value }} decided dead letters wait for a worker.",
    ),
    Alert(
        "ReviewAppDown",
        "warning",
        "15m",
        _detect_absence("audit_queue"),
        "The review app is not running.",
        "Prometheus reaches no review app, so the alerts on dead letters and audits cannot fire.",
    ),
]


def build_rule_file() -> dict[str, Any]:
    groups = {"flow": FLOW, "models": MODELS, "quality": QUALITY}
    return {
        "groups": [{"name": f"strictstream-{name}", "rules": list(map(_build_rule, it))} for name, it in groups.items()]
    }


def _build_rule(alert: Alert) -> dict[str, Any]:
    name = f"Strictstream{alert.name}"
    return {
        "alert": name,
        "expr": alert.expression,
        "for": alert.duration,
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": alert.summary,
            "description": alert.description,
            "runbook_url": f"docs/runbooks.md#{name.lower()}",
        },
    }
