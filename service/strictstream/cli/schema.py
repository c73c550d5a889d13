"""`schema lint` and `schema export`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, load_config, print_json, print_line

if TYPE_CHECKING:
    from strictstream.schema import Schema
    from strictstream.schema.lint import LintReport
    from strictstream.schema.transform import Constraint
    from strictstream.settings import Settings

app = typer.Typer(help="Get advice on a schema, or its event's contract.", no_args_is_help=True)

_HELP = "A shipped or configured name, file.py:Model, package.module:Model or file.json. By default, the configured."
Sources = Annotated[list[str] | None, typer.Argument(metavar="[SCHEMA]...", help=_HELP, show_default=False)]
SourceOption = Annotated[str | None, typer.Option("--schema", help="The same as the argument.")]


@app.command()
def lint(
    sources: Sources = None, schema: SourceOption = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """Say what will hurt accuracy, and which constraints each server enforces. Exits 1 with findings."""
    from strictstream.schema import lint as linting
    from strictstream.schema.dialects import Dialect

    schemas, settings = _load_schemas([*(sources or ()), *([schema] if schema else ())], config)
    servers = [linting.LintTarget(dialect, dialect) for dialect in Dialect]
    if settings:
        servers = [
            linting.LintTarget(
                f"{entry.provider} {entry.model}", entry.dialect, entry.method or entry.profile.methods[0]
            )
            for entry in settings.models
        ]
    results = [linting.lint_schema(one, servers, configured=settings is not None) for one in schemas]
    for advice in results:
        if as_json:
            print_json(asdict(advice))
        else:
            print(end="" if advice is results[0] else "\n")
            _print_advice(advice)
    if any(advice.findings for advice in results):
        raise typer.Exit(1)


@app.command()
def export(
    sources: Sources = None,
    schema: SourceOption = None,
    config: Config = DEFAULT_CONFIG,
    registry: Annotated[Literal["json", "avro"] | None, typer.Option(help="Use a Schema Registry format.")] = None,
    directory: Annotated[Path | None, typer.Option("--out", help="Write a file per schema here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the JSON Schema of the whole event: of the default schema, or with --out of every configured one."""
    import orjson

    from strictstream.core.errors import SettingsError
    from strictstream.registry.avro import AvroMapping
    from strictstream.schema.export import build_event_schema

    avro = registry == "avro"
    given = [*(sources or ()), *([schema] if schema else ())]
    schemas, _ = _load_schemas(given, config)
    for one in schemas if given or directory else schemas[:1]:
        contract = AvroMapping(one).schema if avro else build_event_schema(one, closed=registry is not None)
        text = orjson.dumps(contract, option=0 if as_json else orjson.OPT_INDENT_2)
        if directory is None:
            print_json(text)
            continue
        try:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / f"{one.name}.{'avsc' if avro else 'json'}").write_bytes(text + b"\n")
        except OSError as error:
            raise SettingsError(f"cannot write to {directory}: {error.strerror}") from None


def _load_schemas(sources: list[str], config: Path) -> tuple[list[Schema], Settings | None]:
    from strictstream.schema import load_schema

    if sources and config == DEFAULT_CONFIG and not config.exists():
        return [load_schema(source) for source in sources], None

    from strictstream.bootstrap import load_schemas, set_default_schema

    settings = load_config(config, schema=sources[0] if sources else None)
    configured = load_schemas(settings)
    return [set_default_schema(source, configured)[0] for source in sources] or configured, settings


def _print_advice(advice: LintReport) -> None:
    count = len(advice.findings)
    print_line(f"{advice.schema} {advice.version}: {count or 'no'} finding{'s' * (count != 1)}", "bold")
    for finding in advice.findings:
        print_line(f"  {finding.path or '/'}: {finding.message} ({finding.code})", "yellow")
    print_line("\nfield kinds", "bold")
    width = max(len(field.path) for field in advice.fields)
    for field in advice.fields:
        unit = f" ({field.unit})" if field.unit else ""
        sentinels = f"; null is {' or '.join(map(repr, field.sentinels))}" if field.sentinels else ""
        print_line(f"  {field.path or '/':<{width}}  {field.kind}{unit}{sentinels}")
    for server in advice.servers:
        print_line(f"\n{server.server}", "bold")
        enforced = "; ".join(["keys and types", *_group_constraints(server.enforced)])
        _print_line("enforced", f"nothing, as {server.weaker_because}" if server.weaker_because else enforced)
        _print_line("checked afterwards", "; ".join(_group_constraints(server.checked_afterwards)))
    if advice.rules:
        print_line("\nevery server", "bold")
        _print_line("checked afterwards", "; ".join(_group_constraints(tuple(advice.rules))))


def _print_line(label: str, text: str) -> None:
    if text:
        print_line(f"  {label + ':':<20}{text}")


def _group_constraints(constraints: tuple[Constraint, ...]) -> list[str]:
    paths: dict[str, list[str]] = {}
    for constraint in constraints:
        paths.setdefault(constraint.keyword, []).append(constraint.path or "/")
    return [
        f"{keyword} at {', '.join(where[:3])}{f' and {len(where) - 3} more' if len(where) > 3 else ''}"
        for keyword, where in paths.items()
    ]
