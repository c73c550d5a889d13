"""Options, output and the event loop, shared by all commands."""

import gc
import re
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from strictstream.settings import Settings


DEFAULT_CONFIG = Path("strictstream.toml")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Config = Annotated[Path, typer.Option("--config", "-c", envvar="STRICTSTREAM_CONFIG", help="The settings file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
ContextOption = Annotated[
    list[str] | None, typer.Option("--context", metavar="NAME=VALUE", help="A context value. May be repeated.")
]


def parse_context(assignments: list[str] | None) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments or ()]
    if not all(name.strip() and value.strip() for name, _, value in parts):
        raise typer.BadParameter("write NAME=VALUE, such as tenant=acme", param_hint="--context")
    return {name.strip(): value.strip() for name, _, value in parts}


def load_config(config: Path, *, schema: str | None = None) -> Settings:
    from strictstream.settings import load_settings
    from strictstream.telemetry.logs import configure_logs

    configure_logs("warning")
    return load_settings(config, schema=schema)


def print_json(result: Any) -> None:
    """Write one line of JSON to stdout; `bytes` are written as they are."""
    import orjson

    line = result if isinstance(result, bytes) else orjson.dumps(result, default=str)
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def strip_controls(value: object) -> str:
    """Replace terminal control and bidirectional override characters in untrusted text with spaces."""
    return _CONTROL.sub(" ", str(value))


@cache
def get_console(*, stderr: bool) -> Console:
    from rich.console import Console

    # With markup, Rich would interpret brackets in a document.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_line(text: object, style: str | None = None, *, stderr: bool = False) -> None:
    get_console(stderr=stderr).print(text, style=style, soft_wrap=True)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    from rich.progress import MofNCompleteColumn, Progress

    columns, output = (*Progress.get_default_columns(), MofNCompleteColumn()), get_console(stderr=True)
    with Progress(
        *columns, console=output, transient=True, redirect_stdout=False, disable=not output.is_terminal
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def run_async[T](coroutine: Coroutine[Any, Any, T]) -> T:
    import uvloop

    gc.freeze()  # Imported modules live until exit, so exclude them from garbage collection.
    return uvloop.run(coroutine)
