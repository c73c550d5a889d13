"""`extract`, `send` and `tail`."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from strictstream.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    ContextOption,
    load_config,
    parse_context,
    print_json,
    print_line,
    run_async,
)
from strictstream.core.errors import SettingsError

app = typer.Typer()

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, help="Files or directories.")]


def list_files(paths: list[Path]) -> list[Path]:
    """Expand directories in `paths` recursively, skipping hidden files in them."""
    files = []
    for path in paths:
        found = (file for file in sorted(path.rglob("*")) if file.is_file()) if path.is_dir() else [path]
        files += [file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts)]
    if not files:
        raise SettingsError(f"there are no files in {paths[0]}")
    return files


@app.command()
def extract(
    paths: Files,
    schema: Annotated[str | None, typer.Option(help="A schema's name, file.py:Model or file.json.")] = None,
    context: ContextOption = None,
    config: Config = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Extract files without Kafka or Redis.

    Prints one JSON line a document: the event, or the dead letter's report. Exits 1 if any document needs review.
    """
    from strictstream.bootstrap import open_extractor
    from strictstream.core.outcome import Failed
    from strictstream.local_runner import extract_segments, map_ordered
    from strictstream.stream.records import dumps, file_result

    settings, files = load_config(config, schema=schema), list_files(paths)

    context_values = parse_context(context)

    async def extract_files() -> int:
        failures = 0
        async with open_extractor(settings, schema=schema) as extractor:
            name = extractor.default_schema if schema else None
            extract_file = partial(extract_segments, extractor, schema=name, context=context_values)
            async for file, results in map_ordered(extractor, files, extract_file):
                for result in results:
                    id = result.embedded_id or file.name
                    line = file_result(id, str(file), result.sha256, result.outcome, result.context, result.segment)
                    print_json(dumps(line | {"irrelevant": True} if result.is_irrelevant else line))
                    failures += isinstance(result.outcome, Failed) and not result.is_irrelevant
        return failures

    raise typer.Exit(1 if run_async(extract_files()) else 0)


@app.command()
def send(
    paths: Files,
    schema: Annotated[str | None, typer.Option(help="The name of one of the workers' schemas.")] = None,
    id: Annotated[str | None, typer.Option(help="The document id of a single file. Default: its name.")] = None,
    key: Annotated[str | None, typer.Option(help="The Kafka key. Events of one key keep their order.")] = None,
    context: ContextOption = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Put files on the input topic."""
    from strictstream.bootstrap import load_schemas
    from strictstream.topic_io import assign_document_ids, build_context_headers, send_files

    settings, files = load_config(config), list_files(paths)
    if id and len(files) > 1:
        raise SettingsError("--id names one document, and several files were given")
    if schema and schema not in (names := [known.name for known in load_schemas(settings)]):
        raise SettingsError(f"the workers know no schema {schema}, only {', '.join(names)}; see extraction.schemas")
    ids = [id] if id else assign_document_ids(files)
    headers = build_context_headers(settings.documents.context, parse_context(context))
    send_files(settings.kafka, files, ids, schema, key, headers)
    if as_json:
        for file, sent_as in zip(files, ids, strict=True):
            print_json({"file": str(file), "id": sent_as, "topic": settings.kafka.input_topic})
    else:
        print_line(
            f"Sent {len(files)} to {settings.kafka.input_topic}. `strictstream tail` shows the outcomes.", stderr=True
        )


@app.command()
def tail(
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the first, not the latest.")] = False,
    follow: Annotated[bool, typer.Option(help="Wait for more at the end.")] = True,
    count: Annotated[int | None, typer.Option("--count", "-n", min=1, help="Stop after this many.")] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Follow events and dead letters."""
    from strictstream.cli.display import show_outcome
    from strictstream.topic_io import follow_outcomes

    for result in islice(follow_outcomes(load_config(config), from_start=from_start, follow=follow), count):
        (print_json if as_json else show_outcome)(result)
