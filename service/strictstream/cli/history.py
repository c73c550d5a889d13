"""`status`, `correct` and `retract`."""

from typing import Annotated

import typer

from strictstream.cli import dlq
from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, print_json, run_async

app = typer.Typer()

DocumentId = Annotated[str, typer.Argument(metavar="ID", help="The document's id.")]
EventSchema = Annotated[str | None, typer.Option(help="The event's schema, if several have this id.")]
Tenant = Annotated[str | None, typer.Option(help="The document's tenant, if several have this id; '' for none.")]


@app.command("status")
def show_status(
    id: DocumentId, tenant: Tenant = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """Show what became of a document. Exits 1 if it is unknown."""
    from strictstream.cli.dlq_display import show_timeline
    from strictstream.review.timeline import build_timeline, serialize_history

    with dlq.open_service(config) as service:
        history = service.find_history(id, tenant)
        if as_json:
            print_json(serialize_history(service.histories, history))
        else:
            unidentified_count = 0 if history else service.histories.count_unidentified_records()
            show_timeline(history, build_timeline(service.histories, history), unidentified_count)
    raise typer.Exit(0 if history else 1)


@app.command("correct")
def correct_event(
    id: DocumentId,
    data: dlq.Data = None,
    edits: dlq.Assignments = None,
    override: dlq.OverrideGrounding = False,
    as_printed: dlq.AsPrinted = None,
    schema: EventSchema = None,
    tenant: Tenant = None,
    learn: dlq.Learn = True,
    dry_run: dlq.DryRun = False,
    wait: dlq.Wait = 0,
    by: dlq.By = None,
    note: dlq.Note = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Publish the next revision of an event, if the corrected values pass the checks."""
    from strictstream.review.dlq_service import ValueEdits

    with dlq.open_service(config, by) as service:
        plan = service.plan_correction(
            id, schema, tenant, ValueEdits(data, edits or [], override, as_printed), note=note, learn=learn
        )
        dlq.execute_batch(service, run_async(plan), "correct", dry_run, wait, as_json)


@app.command("retract")
def retract_event(
    id: DocumentId,
    note: Annotated[str, typer.Option(help="Why the event should not exist.")],
    schema: EventSchema = None,
    tenant: Tenant = None,
    dry_run: dlq.DryRun = False,
    wait: dlq.Wait = 0,
    by: dlq.By = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Publish a revision that tells consumers to cancel an event. `correct` reinstates it."""
    with dlq.open_service(config, by) as service:
        batch = run_async(service.plan_retraction(id, schema, tenant, note))
        dlq.execute_batch(service, batch, "retract", dry_run, wait, as_json)
