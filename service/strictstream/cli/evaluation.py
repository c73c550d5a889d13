"""`eval` and `calibrate`."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strictstream.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    get_console,
    load_config,
    print_json,
    print_line,
    run_async,
    strip_controls,
)
from strictstream.core.errors import SettingsError

if TYPE_CHECKING:
    from strictstream.evaluation.calibration import Fit
    from strictstream.evaluation.runner import Evaluation, EvaluationRunner

app = typer.Typer()


def parse_rate(given: str | float) -> float:
    text = str(given).strip()
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise typer.BadParameter(f"{text} is not a rate from 0 to 1; write it as 0.05 or as 5%")
    return value


def _make_rate_option(help: str) -> Any:
    return typer.Option(parser=parse_rate, metavar="RATE", help=help)


def _make_file_option(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


_CASES_ARGUMENT = typer.Argument(metavar="CASES.jsonl", help='Lines of {"id", "text" or "file", "expected"}.')
Cases = Annotated[Path, _CASES_ARGUMENT]
SchemaName = Annotated[str | None, typer.Option(help="A configured or shipped name, file.py:Model or file.json.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only the first N cases.")]
Replies = Annotated[Path | None, _make_file_option("Reuse the replies recorded here, and add new ones.")]
Offline = Annotated[bool, typer.Option("--offline", help="Use only --replies, and never a model server.")]
JudgeConfig = Annotated[Path | None, _make_file_option("Settings whose first model judges free text.")]


@app.command("eval")
def evaluate(
    cases: Annotated[Path | None, _CASES_ARGUMENT] = None,
    live: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Sample N input records, and compare with their events.")
    ] = None,
    schema: SchemaName = None,
    limit: Limit = None,
    against: Annotated[Path | None, _make_file_option("Other settings, to compare on the same cases.")] = None,
    monthly: Annotated[int | None, typer.Option(min=1, help="Project to this many documents a month.")] = None,
    min_field_accuracy: Annotated[float | None, _make_rate_option("Exit 1 if field accuracy is lower.")] = None,
    min_published: Annotated[float | None, _make_rate_option("Exit 1 if the published rate is lower.")] = None,
    max_error_rate: Annotated[float | None, _make_rate_option("Exit 1 if the error rate is higher.")] = None,
    results: Annotated[Path | None, _make_file_option("Write one JSON line a case.")] = None,
    html: Annotated[Path | None, _make_file_option("Write a self-contained HTML report.")] = None,
    templates: Annotated[bool, typer.Option("--templates", help="Learn and use templates during the run.")] = False,
    replies: Replies = None,
    offline: Offline = False,
    judge: JudgeConfig = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Score the pipeline against labelled cases, or against the published events.

    Without labels it still reports outcomes and cost. Exits 1 if a --min or --max limit is violated.
    """
    from strictstream.evaluation.runner import check_outputs, evaluate_suites, load_live_suites, load_suite, write_file
    from strictstream.evaluation.summary import check_limits

    configs = [config, against] if against else [config]
    if cases and not live:
        loaded = [load_suite(load_config(path, schema=schema), cases, schema, limit) for path in configs]
    elif live and not (cases or schema or limit):
        loaded = load_live_suites([load_config(path) for path in configs], live)
    else:
        raise SettingsError("give either CASES.jsonl, or --live N without --schema and --limit")
    suites = list(zip(map(str, configs), loaded, strict=True))
    extraction = suites[0][1].settings.extraction
    check_outputs([results, html, replies], [cases, judge, extraction.examples, extraction.calibration, *configs])
    _print_warnings(warning for _, suite in suites for warning in suite.warnings)

    async def run_evaluation() -> Evaluation:
        async with _open_runner(replies, offline, judge) as runner:
            return await evaluate_suites(replace(runner, allows_templates=templates), suites, monthly)

    evaluation = run_async(run_evaluation())
    minimums = {"field_accuracy": min_field_accuracy, "published_rate": min_published}
    missed = evaluation.report["missed"] = check_limits(evaluation.report, minimums, {"error_rate": max_error_rate})
    (print_json if as_json else _print_report)(evaluation.report)
    if results:
        evaluation.write_results(results)
    if html:
        from strictstream.evaluation.html_report import render_html

        write_file(html, [render_html(evaluation, cases.name if cases else "the input topic").encode(errors="replace")])
    for message in missed:
        print_line(f"failed: {message}", "red", stderr=True)
    raise typer.Exit(1 if missed else 0)


@app.command()
def calibrate(
    cases: Cases,
    error_rate: Annotated[float, _make_rate_option("The maximum fraction of wrong events, such as 0.02 or 2%.")],
    confidence: Annotated[float, _make_rate_option("The confidence level of the bound.")] = 0.9,
    output: Annotated[Path | None, _make_file_option("Default: extraction.calibration or calibration.json.")] = None,
    schema: SchemaName = None,
    limit: Limit = None,
    replies: Replies = None,
    offline: Offline = False,
    judge: JudgeConfig = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Fit the confidence threshold to an error rate.

    Exits 1 if the cases cannot show that any threshold keeps within it.
    """
    from strictstream.evaluation import calibration
    from strictstream.evaluation.runner import check_outputs, load_suite

    if not (0 < error_rate < 1 and 0.5 <= confidence < 1):
        raise SettingsError("--error-rate must lie between 0 and 1, and --confidence from 0.5 to below 1")
    settings = load_config(config, schema=schema)
    suite, extraction = load_suite(settings, cases, schema, limit), settings.extraction
    path = output or extraction.calibration or config.parent / "calibration.json"
    check_outputs([path, replies], [cases, config, judge, extraction.examples])
    calibration.stored_at(path)  # Fail before the run if `path` is not a calibration file.
    _print_warnings(suite.warnings)

    async def run_calibration() -> list[Fit]:
        async with _open_runner(replies, offline, judge) as runner:
            return await calibration.calibrate(runner, suite, error_rate, confidence)

    fits = run_async(run_calibration())
    saved = calibration.save(path, fits)
    if as_json:
        print_json({"file": str(path) if saved else None, "calibrations": [fit.as_json() for fit in fits]})
    else:
        for fit in fits:
            print_line(f"{fit.calibration.schema_name} with {fit.calibration.model}: {fit.summary}")
        print_line(f"Wrote {path}." if saved else "Nothing was written.")
    if saved and (extraction.calibration is None or extraction.calibration.resolve() != path.resolve()):
        _print_warnings([f'it is not in use until [extraction] has calibration = "{path.resolve()}"'])
    if saved and extraction.min_score is not None:
        _print_warnings(["extraction.min_score overrides the calibrated threshold; remove it"])
    raise typer.Exit(1 if calibration.uncertified(fits) else 0)


@asynccontextmanager
async def _open_runner(replies: Path | None, offline: bool, judge: Path | None) -> AsyncIterator[EvaluationRunner]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from strictstream.evaluation.runner import open_runner
    from strictstream.models.recording import Recording

    if offline and not replies:
        raise SettingsError("--offline needs --replies")
    judge_model = load_config(judge, schema="unused").models[0] if judge else None
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=get_console(stderr=True), refresh_per_second=4, redirect_stdout=False)

    def start_task(title: str, total: int) -> Callable[[], None]:
        bar.start()
        return partial(bar.advance, bar.add_task(title, total=total))

    async with AsyncExitStack() as stack:
        stack.callback(lambda: bar.stop() if bar.tasks else None)
        recording = stack.enter_context(Recording(replies, offline=offline)) if replies else None
        yield await stack.enter_async_context(open_runner(recording, judge_model, start_task))


def _print_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print_line(f"warning: {strip_controls(warning)}", "yellow", stderr=True)


def _print_report(report: dict[str, Any]) -> None:
    from rich.table import Table

    from strictstream.evaluation.tables import build_tables, format_footnote, format_headline, list_runs

    for each in list_runs(report):
        print_line(f"{each['config']}: {format_headline(each)}", "bold")
    tables = build_tables(report)
    grid = Table.grid(padding=(0, 2))
    for _ in range(max(len(table.heading) for table in tables)):
        grid.add_column(overflow="fold")
    for table in tables:
        grid.add_row()
        grid.add_row(*table.heading, style="bold")
        for title, *cells in table.rows:
            grid.add_row(f"  {strip_controls(title)}", *cells)
    get_console(stderr=False).print(grid)
    get_console(stderr=False).print(f"\n{format_footnote(report)}", style="dim")
