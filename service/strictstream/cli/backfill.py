"""`backfill`."""

import time
from collections import deque
from functools import partial
from itertools import islice
from typing import Annotated

import typer

from strictstream.cli import dlq
from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, load_config, print_json, print_line
from strictstream.core.errors import SettingsError

app = typer.Typer()

_MAX_CLOCK_SKEW_SECONDS = 60


@app.command("backfill")
def run_backfill(
    schema: Annotated[str | None, typer.Option(help="Only this schema. Default: every configured one.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's events.")] = None,
    since: Annotated[str | None, typer.Option(help="Only events published since then: 30d, or a date.")] = None,
    unchanged_before: Annotated[
        str | None, typer.Option(help="Also events of the current schema version that were published before then.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Extract with this configured model alone.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many documents.")] = None,
    max_in_flight: Annotated[int, typer.Option(min=1, max=1000, help="The most documents extracted at once.")] = 16,
    max_lag: Annotated[int, typer.Option(min=0, help="Pause while more live records wait for a worker.")] = 20,
    cap_share: Annotated[
        float, typer.Option(min=0, max=1, help="Pause once the day's spending reaches this share of max_usd_per_day.")
    ] = 0.25,
    dry_run: dlq.DryRun = False,
    by: dlq.By = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Extract published documents again after a schema change, as their next revision.

    The running workers do the work. Interrupt it at any time; the next run continues.
    """
    from strictstream.bootstrap import load_schemas
    from strictstream.review.backfill import Backfill, BackfillSelection
    from strictstream.review.backfill_throttle import BackfillLimits, BackfillThrottle
    from strictstream.review.index import ReviewIndex
    from strictstream.review.repository import parse_time
    from strictstream.review.settings import get_local_user, require_configured

    settings, report = load_config(config), partial(print_line, stderr=True)
    versions = {each.name: each.version for each in load_schemas(settings)}
    require_configured("schema", schema, versions)
    require_configured("model", model, [entry.model for entry in settings.models])
    times = [parse_time(text) if text else 0 for text in (since, unchanged_before)]
    if times[1] > time.time() + _MAX_CLOCK_SKEW_SECONDS:
        raise SettingsError("--unchanged-before is in the future, so every run would select the same events")
    selection = BackfillSelection({schema: versions[schema]} if schema else versions, tenant, *times)
    with ReviewIndex(settings.kafka, settings.review.cache_dir, settings.worker.original_tenant) as index:
        backfill = Backfill(settings, index.follow_documents().sync_to_end(), selection, by or get_local_user(), model)
        try:
            if dry_run:
                deque(islice(backfill.iter_decisions(), limit), maxlen=0)
            else:
                with BackfillThrottle(settings, BackfillLimits(max_in_flight, max_lag, cap_share), report) as throttle:
                    backfill.send_decisions(throttle, limit, report)
        finally:
            counts = {"selected": 0, **+backfill.counts}
            if as_json:
                print_json(counts)
            else:
                print_line(", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items()))
