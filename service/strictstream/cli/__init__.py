"""The `strictstream` command. Commands import their dependencies lazily, to keep `--help` fast."""

import gc
import io
import sys

import typer

from strictstream.cli import backfill, dlq, documents, evaluation, history, review, schema, service, templates, verify
from strictstream.core.errors import SettingsError, StrictstreamError

app = typer.Typer(
    help="Turns a Kafka topic of raw documents into typed, checked events, exactly once.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, which hold documents and secrets.
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(service.app)
app.add_typer(documents.app)
app.add_typer(verify.app)
app.add_typer(evaluation.app)
app.add_typer(review.app)
app.add_typer(history.app)
app.add_typer(backfill.app)
app.add_typer(dlq.app, name="dlq")
app.add_typer(templates.app, name="templates")
app.add_typer(schema.app, name="schema")


def main() -> None:
    # At the default threshold, the collector rescans in-flight documents and uses a tenth of the CPU time.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character.
    try:
        app(prog_name="strictstream")
    except StrictstreamError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
