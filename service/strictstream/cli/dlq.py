"""The `dlq` commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, load_config, print_json, run_async, show_progress

if TYPE_CHECKING:
    from strictstream.review.dlq_service import DecisionBatch, DlqService

app = typer.Typer(help="List, inspect and settle dead letters.", no_args_is_help=True)

_NAME_HELP = "A dead letter's id or a prefix of it, or a document id."
Name = Annotated[str, typer.Argument(metavar="LETTER", help=_NAME_HELP)]
Names = Annotated[list[str] | None, typer.Argument(metavar="[LETTER]...", help=_NAME_HELP)]
RequiredNames = Annotated[list[str], typer.Argument(metavar="LETTER...", help=_NAME_HELP)]
SelectAll = Annotated[bool, typer.Option("--all", help="Every open dead letter.")]
ReasonFilter = Annotated[str | None, typer.Option(help="Only dead letters with this reason.")]
SchemaFilter = Annotated[str | None, typer.Option(help="Only dead letters of this schema.")]
FieldFilter = Annotated[str | None, typer.Option(help="Only dead letters with a problem in this field.")]
ModelFilter = Annotated[str | None, typer.Option(help="Only dead letters that this model failed.")]
CauseFilter = Annotated[str | None, typer.Option(help="Only dead letters with this cause; see `dlq list --causes`.")]
Since = Annotated[str | None, typer.Option(help="Only dead letters since then: an age (2h, 7d) or a date.")]
Until = Annotated[str | None, typer.Option(help="Only dead letters before then.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan and send nothing.")]
By = Annotated[str | None, typer.Option(help="The reviewer's name. Default: the local user.")]
Note = Annotated[str | None, typer.Option(help="A note for the record.")]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a worker's result.")]
NewId = Annotated[str | None, typer.Option(help="Publish a conflict as another document, with this id.")]
AsRevision = Annotated[bool, typer.Option("--as-revision", help="Publish a conflict as the earlier one's revision.")]
Data = Annotated[Path | None, typer.Option(help="A JSON file of all the values; - reads standard input.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Change a value.")]
OverrideGrounding = Annotated[bool, typer.Option("--override-grounding", help="Publish ungrounded values too.")]
AsPrinted = Annotated[str | None, typer.Option(metavar="REASON", help="Publish values that fail overridable rules.")]
Learn = Annotated[bool, typer.Option(help="Keep the document as a labelled case.")]
AsSchema = Annotated[str | None, typer.Option(help="Use this schema instead of the dead letter's.")]


@contextmanager
def open_service(config: Path, by: str | None = None) -> Iterator[DlqService]:
    from strictstream.review.dlq_service import DlqService
    from strictstream.review.index import ReviewIndex

    settings = load_config(config)
    with ReviewIndex(settings.kafka, settings.review.cache_dir, settings.worker.original_tenant) as index:
        with show_progress("Reading dead letters") as progress:
            index.sync_to_end(progress)

        def sync_documents() -> None:
            with show_progress("Reading events") as progress:
                index.follow_documents().sync_to_end(progress)

        yield DlqService(settings, index, by, sync_documents)


@app.command("list")
def list_dead_letters(
    reason: ReasonFilter = None,
    schema: SchemaFilter = None,
    field: FieldFilter = None,
    model: ModelFilter = None,
    cause: CauseFilter = None,
    since: Since = None,
    until: Until = None,
    state: Annotated[str, typer.Option(help="open, held, decided (and waiting for a worker) or settled.")] = "open",
    causes: Annotated[bool, typer.Option("--causes", "--group", help="One line for each cause.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many lines: 50, or all with --json.")] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """List open dead letters, oldest first, or their causes."""
    from strictstream.cli.dlq_display import show_causes, show_list
    from strictstream.review.repository import DeadLetterFilter

    filters = DeadLetterFilter(state, reason, schema, field, model, cause, since=since, until=until)
    with open_service(config) as service:
        show = show_causes if causes else show_list
        show(service.repository, filters, limit or (None if as_json else 50), as_json)


@app.command()
def show(name: Name, config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show a dead letter: its problems, draft, replies, history and document."""
    from strictstream.cli.dlq_display import show_dead_letter

    with open_service(config) as service:
        (print_json if as_json else show_dead_letter)(run_async(service.describe_dead_letter(name)))


@app.command()
def replay(
    names: Names = None,
    select_all: SelectAll = False,
    reason: ReasonFilter = None,
    schema: SchemaFilter = None,
    field: FieldFilter = None,
    model: ModelFilter = None,
    cause: CauseFilter = None,
    since: Since = None,
    until: Until = None,
    with_model: Annotated[str | None, typer.Option(help="Use only this configured model.")] = None,
    as_schema: AsSchema = None,
    new_id: NewId = None,
    as_revision: AsRevision = False,
    rate: Annotated[float | None, typer.Option(min=0.001, help="Overrides review.replay_rate.")] = None,
    max_replays: Annotated[int | None, typer.Option(min=1, help="Overrides review.max_replays.")] = None,
    dry_run: DryRun = False,
    wait: Wait = 0,
    by: By = None,
    note: Note = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Extract dead letters again.

    --all and the filters select what is open now, except conflicts and documents that have reached --max-replays.
    """
    from strictstream.review.repository import DeadLetterFilter

    filters = DeadLetterFilter("open", reason, schema, field, model, cause, since=since, until=until)
    with open_service(config, by) as service:
        batch = service.select_batch(names, filters, select_all)
        if model and not (batch.dead_letters or with_model):
            raise typer.BadParameter("no open dead letter matches --model; to choose a model, use --with-model")
        details = {"new_id": new_id, "as_revision": as_revision, "note": note}
        service.plan_replays(batch, max_replays, model=with_model, schema=as_schema, **details)
        execute_batch(service, batch, "replay", dry_run, wait, as_json, rate or service.settings.review.replay_rate)


@app.command()
def resolve(
    name: Name,
    data: Data = None,
    edits: Assignments = None,
    override: OverrideGrounding = False,
    as_printed: AsPrinted = None,
    as_schema: AsSchema = None,
    new_id: NewId = None,
    as_revision: AsRevision = False,
    learn: Learn = True,
    dry_run: DryRun = False,
    wait: Wait = 0,
    by: By = None,
    note: Note = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Publish a dead letter's draft, with your corrections, if it passes the checks."""
    from strictstream.review.dlq_service import ValueEdits

    details = {"new_id": new_id, "as_revision": as_revision, "note": note, "learn": learn}
    with open_service(config, by) as service:
        plan = service.plan_resolution(name, as_schema, ValueEdits(data, edits or [], override, as_printed), **details)
        execute_batch(service, run_async(plan), "resolve", dry_run, wait, as_json)


@app.command()
def discard(
    names: Names = None,
    select_all: SelectAll = False,
    reason: ReasonFilter = None,
    schema: SchemaFilter = None,
    field: FieldFilter = None,
    model: ModelFilter = None,
    cause: CauseFilter = None,
    since: Since = None,
    until: Until = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before discarding by filter.")] = False,
    dry_run: DryRun = False,
    wait: Wait = 0,
    by: By = None,
    note: Note = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Close dead letters without an event. `dlq reopen` undoes it."""
    from strictstream.review.repository import DeadLetterFilter

    filters = DeadLetterFilter("open", reason, schema, field, model, cause, since=since, until=until)
    with open_service(config, by) as service:
        batch = service.select_batch(names, filters, select_all)
        service.plan_decisions(batch, "discard", note=note)
        if batch.dead_letters and not (dry_run or names or yes):
            typer.confirm(f"Discard {len(batch.dead_letters):,} dead letters?", abort=True, err=True)
        execute_batch(service, batch, "discard", dry_run, wait, as_json)


@app.command()
def hold(
    names: RequiredNames,
    note: Annotated[str, typer.Option(help="What the dead letters wait for.")],
    by: By = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Take dead letters out of the queue and of bulk actions, until they are reopened or decided by name."""
    from strictstream.review.repository import DeadLetterFilter

    with open_service(config, by) as service:
        batch = service.select_batch(names, DeadLetterFilter(), select_all=False)
        service.plan_decisions(batch, "hold", note=note)
        execute_batch(service, batch, "hold", False, 0, as_json)


@app.command()
def reopen(
    names: RequiredNames,
    wait: Wait = 0,
    by: By = None,
    note: Note = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Return discarded or held dead letters to the queue."""
    with open_service(config, by) as service:
        execute_batch(service, service.plan_reopenings(names, note), "reopen", False, wait, as_json)


@app.command()
def activity(
    since: Annotated[str, typer.Option(help="An age (2h, 7d) or a date.")] = "30d",
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Count the executed decisions by reviewer and UTC day."""
    from strictstream.cli.dlq_display import show_activity
    from strictstream.review.activity import count_settlements
    from strictstream.review.repository import parse_time

    with open_service(config) as service:
        show_activity(count_settlements(service.index, parse_time(since)), as_json)


@app.command()
def purge(
    settled_before: Annotated[str, typer.Option(metavar="AGE", help="An age (90d) or a date.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and delete nothing.")] = False,
    wait: Wait = 120,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Permanently delete settled dead letters, with their decisions, labelled cases and template samples.

    Kafka deletes only the start of a partition, so workers first move earlier unsettled dead letters to its end.
    """
    from strictstream.cli.dlq_display import show_purge
    from strictstream.review.purge import purge_dead_letters
    from strictstream.review.repository import parse_time

    cutoff = parse_time(settled_before)
    with open_service(config) as service:
        plan = purge_dead_letters(service.index, cutoff, service.reviewer, wait, dry_run=dry_run)
    show_purge(plan, dry_run, as_json)


def execute_batch(
    service: DlqService, batch: DecisionBatch, action: str, dry_run: bool, wait: float, as_json: bool, rate: float = 0
) -> None:
    from strictstream.cli.dlq_display import show_batch

    if not dry_run:
        with show_progress("Sending decisions") as progress:
            service.send_batch(batch, wait, progress, rate)
    show_batch(batch, action, as_json)
    raise typer.Exit(0 if batch.ok else 1)
