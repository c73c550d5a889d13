"""`verify`."""

from pathlib import Path
from typing import Annotated, Any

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
    strip_controls,
)
from strictstream.core.errors import DocumentError, SettingsError

app = typer.Typer()


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="The document.")],
    data: Annotated[Path, typer.Option(help="A JSON file with the values to check.")],
    schema: Annotated[str | None, typer.Option(help="A schema's name, file.py:Model or file.json.")] = None,
    locale: Annotated[str | None, typer.Option(help="Overrides extraction.locale, such as en_GB.")] = None,
    context: ContextOption = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Run every check on given values, with no model. Exits 1 if any fails.

    The settings file is optional.
    """
    from strictstream.local_verify import verify_source
    from strictstream.stream.records.events import serialize_evidence
    from strictstream.telemetry.logs import configure_logs

    configure_logs("warning")
    settings = load_config(config, schema=schema) if config != DEFAULT_CONFIG or config.exists() else None
    result = run_async(verify_source(file, schema, _read_values(data), settings, locale, parse_context(context)))
    if as_json:
        errors = [{"path": error.path, "reason": error.reason, "message": error.message} for error in result.errors]
        evidence = {pointer: serialize_evidence(span) for pointer, span in result.evidence.items()}
        print_json({"errors": errors, "evidence": evidence})
    else:
        for error in result.errors:
            print_line(strip_controls(f"{error.path or '/'}: {error.message} ({error.reason})"), "yellow")
        verdict = "passed" if result.passed else f"failed with {len(result.errors)} error(s)"
        print_line(strip_controls(f"{file}: {verdict}; {len(result.evidence)} value(s) have evidence"), "bold")
    raise typer.Exit(0 if result.passed else 1)


def _read_values(path: Path) -> Any:
    from strictstream.core.json_codec import decode_json
    from strictstream.text.decoding import read_text_file

    try:
        return decode_json(read_text_file(path))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, DocumentError) as error:
        raise SettingsError(f"{path} is not valid JSON: {error}") from None
