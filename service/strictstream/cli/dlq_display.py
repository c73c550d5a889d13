"""Print dead letters to a terminal. Text from a document, a model or a producer goes through `strip_controls`."""

import json
from collections import Counter
from dataclasses import asdict
from itertools import islice
from typing import Any

from strictstream.cli.common import get_console, print_json, print_line, strip_controls
from strictstream.cli.display import show_heading
from strictstream.core.outcome import HINT_SEPARATOR
from strictstream.review.activity import ACTIONS, DailyCount
from strictstream.review.dlq_service import DecisionBatch
from strictstream.review.history import DecisionEntry, DocumentHistory, format_timestamp
from strictstream.review.purge import PurgePlan
from strictstream.review.repository import DeadLetter, DeadLetterFilter, DeadLetterRepository, format_age
from strictstream.review.timeline import TimelineEntry

_RESULT_LABELS = {"waiting": "wait for a worker", "lost": "were decided by someone else first"}
_RESULT_LABELS |= {"event": "published", "dead_letter": "failed again"}
_CHANGE = "{path}: {before} -> {after}"


def _to_json(dead_letter: DeadLetter) -> dict[str, Any]:
    return asdict(dead_letter) | {"at": format_timestamp(dead_letter.at)}


def _format_problem(path: str, message: str) -> str:
    return f"{path[1:]}: {message}".removeprefix(": ")


def _format_cells(it: DeadLetter) -> list[str]:
    return [it.reason, it.schema, _format_problem(it.fields[0] if it.fields else "", it.message)]


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    """Truncate only the last column, and only on a terminal."""
    cells, console = [headings, *(list(map(strip_controls, row)) for row in rows)], get_console(stderr=False)
    widths = [min(60, max(len(row[column]) for row in cells)) for column in range(len(headings) - 1)]
    for row in cells if rows else []:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, [*widths, 0], strict=True))
        style = "bold" if row is headings else None
        console.print(line, style=style, no_wrap=True, overflow="ellipsis", soft_wrap=not console.is_terminal)


def _print_footer(repository: DeadLetterRepository, filters: DeadLetterFilter, hint: str = "") -> None:
    print_line(f"{repository.count_matching(filters):,} {filters.state}{hint}", "dim", stderr=True)
    if filters.state == "open" and (decided := repository.count_matching(DeadLetterFilter("decided"))):
        print_line(f"{decided:,} more are decided, and wait for a running worker", "yellow", stderr=True)
    if filters.state == "open" and (held := repository.count_matching(DeadLetterFilter("held"))):
        print_line(f"{held:,} more are on hold; --state held lists them", "yellow", stderr=True)
    if unreadable := repository.count_unreadable():
        print_line(f"{unreadable:,} records in the topic are not readable dead letters", "yellow", stderr=True)


def show_list(repository: DeadLetterRepository, filters: DeadLetterFilter, limit: int | None, as_json: bool) -> None:
    found = islice(repository.iter_matching(filters), limit)
    if as_json:
        for dead_letter in found:
            print_json(_to_json(dead_letter))
        return
    rows = [[it.letter, format_age(it.at), it.id, *_format_cells(it)] for it in found]
    _print_table(["LETTER", "AGE", "DOCUMENT", "REASON", "SCHEMA", "FIRST PROBLEM"], rows)
    _print_footer(repository, filters, "; --limit shows more, and --causes groups them" if len(rows) == limit else "")


def show_causes(repository: DeadLetterRepository, filters: DeadLetterFilter, limit: int | None, as_json: bool) -> None:
    causes = [(cause.count, cause.oldest) for cause in repository.list_causes(filters, limit or -1)]
    if as_json:
        for count, it in causes:
            group = {"cause": it.cause, "count": count, "reason": it.reason, "schema": it.schema}
            print_json(group | {"oldest": _to_json(it)})
        return
    rows = [[it.cause, f"{count:>7,}", format_age(it.at), *_format_cells(it)] for count, it in causes]
    _print_table(["CAUSE", "LETTERS", "OLDEST", "REASON", "SCHEMA", "FOR EXAMPLE"], rows)
    _print_footer(repository, filters)


def _print_block(title: str, text: str) -> None:
    print_line(f"\n{strip_controls(title)}", "bold")
    for line in text.split("\n"):
        print(f"  {strip_controls(line.expandtabs())}")


def _list_details(decision: DecisionEntry) -> list[str]:
    lines = [decision.note, decision.override_reason and f"as printed: {decision.override_reason}"]
    lines += ["grounding was overridden" * decision.override, *map(_CHANGE.format_map, decision.changes)]
    return list(filter(None, lines))


def show_timeline(history: DocumentHistory, timeline: list[TimelineEntry], unidentified_count: int) -> None:
    note = "" if history else "no retained record has this id"
    if unidentified_count:
        note = f"it may be among {unidentified_count:,} pending record(s) that have no document-id header"
    show_heading(history.state, "green" if history.state == "published" else "yellow", history.id, note)
    for entry in timeline:
        source = f"  [{entry.outcome.source}]" if entry.outcome else ""
        print(strip_controls(f"{entry.at[:19]}Z  {entry.text}{source}"))
        for line in _list_details(entry.decision) if entry.decision else ():
            print(strip_controls(f"{'':24}{line}"))


def show_activity(days: list[DailyCount], as_json: bool) -> None:
    if as_json:
        for each in days:
            print_json({"day": each.day, "by": each.by} | {action: each.counts[action] for action in ACTIONS})
        return
    rows = [[each.day, each.by, *(f"{each.counts[action]:,}" for action in ACTIONS)] for each in days]
    _print_table(["DAY", "REVIEWER", *map(str.upper, ACTIONS)], rows)


def show_purge(plan: PurgePlan, dry_run: bool, as_json: bool) -> None:
    counts = {"dead_letters": len(plan.documents), "decisions": plan.decision_count, "cases": len(plan.case_ids)}
    counts["template_samples"] = len(plan.sample_ids)
    if as_json:
        kept = {"moved": plan.moved_count, "blocked": plan.blocked_count, "blocked_by": sorted(plan.blockers)}
        print_json({"dry_run": dry_run, **counts, **kept})
        return
    print("Would delete:" if dry_run else "Deleted:")
    for name, count in counts.items():
        print(f"{count:>9,}  {name.replace('_', ' ')}")
    if plan.moved_count:
        print(f"{'Would move' if dry_run else 'Moved'} {plan.moved_count:,} unsettled to the end of the topic.")
    if plan.blocked_count:
        blockers = ", ".join(sorted(plan.blockers))
        message = f"Kept {plan.blocked_count:,} after {blockers}, which waits for a worker or was settled later"
        print_line(strip_controls(message), "yellow", stderr=True)


def show_dead_letter(details: dict[str, Any]) -> None:
    source = "{topic}:{partition}:{offset}".format(**details["source"])
    note = f"{details['reason']}, {details['schema']}, dead letter {details['letter']}, from {source}"
    show_heading(details["state"], "yellow", details["id"], note)
    _print_block("Problems", "\n".join(_format_problem(it["path"], it["message"]) for it in details["errors"]))
    if published := details["published"]:
        title = "Published as {id}, revision {revision}".format(**published)
        _print_block(title, json.dumps(published["data"], indent=2, ensure_ascii=False))
    elif details["draft"] is not None:
        _print_block("Draft", json.dumps(details["draft"], indent=2, ensure_ascii=False))
    for number, attempt in enumerate(details["attempts"], 1):
        _print_block(f"Reply {number}, from {attempt['model']} ({attempt['stop']})", attempt["reply"])
    for decision in details["history"]:
        entry = DecisionEntry(**decision)
        lines = [entry.status, *_list_details(entry)]
        _print_block("Decision to {action}, by {by} at {at:.19}".format(**decision), "\n".join(lines))
    _print_block("Document", details["text"] or f"(no text: {details['why_no_text']})")
    if summary := details["earlier_summary"]:
        _print_block(f"The earlier document: {summary}", details["earlier_text"] or "(no longer readable)")


def show_batch(batch: DecisionBatch, action: str, as_json: bool) -> None:
    results, total = Counter(status.result for status in batch.statuses or []), len(batch.dead_letters)
    changes = [asdict(change) for decision in batch.decisions for change in decision.changes]
    if as_json:
        summary = {"action": action, "ok": batch.ok, "dry_run": batch.statuses is None, "letters": total}
        summary |= {"results": results, "passed_over": batch.skipped, "changes": changes}
        problems = [{"path": it.path, "reason": it.reason, "message": it.message} for it in batch.problems]
        print_json(summary | {"problems": problems})
        return
    lines = [_format_problem(it.path, it.message.partition(HINT_SEPARATOR)[0]) for it in batch.problems]
    lines += map(_CHANGE.format_map, changes)
    if batch.problems:
        lines.append("Nothing was published." + " Use --override-grounding to accept these values." * batch.overridable)
    elif batch.statuses is None and action in ("correct", "retract"):
        lines.append(f"Would publish {'the next revision' if action == 'correct' else 'a retraction'}.")
    elif batch.statuses is None:
        reasons = Counter(it.reason for it in batch.dead_letters).most_common()
        lines += [f"Would {action} {total:,}:", *(f"{count:>9,}  {reason}" for reason, count in reasons)]
    elif batch.by_name:
        lines += [status.message for status in batch.statuses]
    else:
        lines.append(f"Asked to {action} {total:,}:")
        lines += [f"{count:>9,}  {_RESULT_LABELS.get(result, result)}" for result, count in results.most_common()]
    lines += [f"Skipped {count:,}: {reason.replace('_', ' ')}" for reason, count in batch.skipped.items()]
    print("\n".join(map(strip_controls, lines)))
