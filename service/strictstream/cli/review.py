"""`review`, `reconcile` and `cases`."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

from strictstream.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    load_config,
    print_json,
    print_line,
    run_async,
    show_progress,
    strip_controls,
)

app = typer.Typer()
cases = typer.Typer(help="Labelled cases from reviewers' decisions.", no_args_is_help=True)
app.add_typer(cases, name="cases")

SchemaFilter = Annotated[str | None, typer.Option("--schema", help="Only cases of this schema.")]


@app.command()
def review(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Overrides review.listen.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve the web app for dead letters and audits."""
    from strictstream.review.web import app as web

    settings = load_config(config)
    if listen:
        settings = settings.model_copy(update={"review": settings.review.with_listen(listen)})
    with web.open_listener(settings.review) as listener, web.open_index(settings) as index, suppress(KeyboardInterrupt):
        with show_progress("Reading dead letters and events") as progress:
            index.follow_documents().sync_to_end(progress)
        run_async(web.serve_app(settings, index, listener, lambda url: print(f"Review at {url}", flush=True)))


@app.command()
def reconcile(config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Prove that each input record has exactly one outcome.

    Exits 1 if any is missing, doubled or out of its key's order.
    """
    from strictstream.review import reconcile as accounting

    settings = load_config(config)
    with show_progress("Reading topics") as progress:
        unwraps_json = settings.documents.has_pointers
        result = accounting.reconcile_topics(settings.kafka, progress, unwraps_json=unwraps_json)
    if as_json:
        print_json({"ok": result.ok, "records": result.records, **asdict(result)})
    else:
        print_line(f"{result.records:>12,}  input records", "bold")
        for name, count in asdict(result).items():
            if name in accounting.CATEGORIES + accounting.VIOLATIONS or (count and name != "examples"):
                examples = result.examples.get(name, [])
                line = f"{count:>12,}  {name.replace('_', ' '):<16}  {' '.join(examples[:5])}".rstrip()
                print_line(line, "bold red" if examples else "")
    raise typer.Exit(0 if result.ok else 1)


@cases.command("list")
def list_cases(schema: SchemaFilter = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the cases and their reviewers."""
    from strictstream.review.cases import read_settled_cases

    for case in read_settled_cases(load_config(config).kafka, schema):
        if as_json:
            print_json({name: getattr(case, name) for name in ("id", "schema", "origin", "by", "at")})
        else:
            print(strip_controls(f"{case.at[:16]}  {case.origin:<11}  {case.id}  by {case.by}"))


@cases.command()
def export(schema: SchemaFilter = None, config: Config = DEFAULT_CONFIG) -> None:
    """Print the cases in the form that `eval` and `calibrate` read."""
    from strictstream.core.datasets import dump_case
    from strictstream.review.cases import read_settled_cases

    for case in read_settled_cases(load_config(config).kafka, schema):
        print_json(dump_case(case.case))


@cases.command()
def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="A case's id, or its document's.")],
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Delete cases. Running workers stop using them."""
    from strictstream.review.cases import delete_cases

    for id in delete_cases(load_config(config).kafka, ids):
        if as_json:
            print_json({"deleted": id})
        else:
            print(f"deleted {strip_controls(id)}")
