"""`run`, `init` and `check`."""

from dataclasses import asdict
from typing import Annotated

import typer

from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, load_config, print_json, print_line, run_async

app = typer.Typer()


@app.command("run")
def run_command(config: Config = DEFAULT_CONFIG) -> None:
    """Run a worker.

    SIGTERM or Ctrl-C drains it; a second one ends it at once, which loses nothing.
    """
    from strictstream.worker import run_worker

    run_async(run_worker(load_config(config)))


@app.command()
def init(
    provider: Annotated[str, typer.Option(help="The kind of model server.")] = "llamacpp",
    model: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    url: Annotated[str | None, typer.Option(help="The server's URL, if not the usual one.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Write starter settings, a schema and a document."""
    from shlex import quote

    from strictstream.scaffold import write_scaffold

    written = write_scaffold(config, provider, model, url)
    option = "" if config == DEFAULT_CONFIG else f" --config {quote(str(config))}"
    for path in written:
        print(path)
    print_line(
        f"\nNext:\n  strictstream check{option}\n  strictstream extract {quote(str(written[-1]))}{option}", stderr=True
    )


@app.command()
def check(config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Test the settings, schemas, topics, Redis and models."""
    from rich.text import Text

    from strictstream.preflight import run_preflight

    findings = run_async(run_preflight(load_config(config)))
    for finding in findings:
        if as_json:
            print_json(asdict(finding))
        else:
            mark = ("ok    ", "green") if finding.ok else ("FAILED", "bold red")
            print_line(Text.assemble(mark, f"  {finding.part:<9}{finding.detail}"))
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
