"""Run cases through the pipeline under one or two configurations, and compare the results with their labels."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import orjson

from strictstream.bootstrap import create_model, load_schemas, open_extractor, set_default_schema
from strictstream.core.datasets import Case, read_cases
from strictstream.core.errors import SettingsError
from strictstream.evaluation.comparison import compare_prediction
from strictstream.evaluation.judge import VERDICT_SCHEMA, LlmJudge
from strictstream.evaluation.labels import LabelReader
from strictstream.evaluation.live_sample import RecordCase, sample_input_topic
from strictstream.evaluation.results import CaseResult, get_prediction
from strictstream.evaluation.summary import Summary, compare_runs, serialize_usage, summarize_results
from strictstream.local_runner import extract_source, map_ordered
from strictstream.models.recording import Recording
from strictstream.models.settings import ModelSettings
from strictstream.pipeline.extractor import Extractor
from strictstream.schema import Schema
from strictstream.settings import Settings

# Takes a title and a case count; returns a callback for each completed case.
ProgressFactory = Callable[[str, int], Callable[[], None]]


@dataclass(frozen=True, slots=True)
class Suite:
    """Cases prepared for one configuration: each names its schema and has only scorable labels."""

    settings: Settings
    configured: list[Schema]
    schema: Schema  # The default schema, or its `--schema` override.
    cases: list[Case]
    warnings: list[str]


def load_suite(settings: Settings, path: Path, schema: str | None = None, limit: int | None = None) -> Suite:
    """Load and validate the cases, raising `SettingsError` before any model call."""
    return _build_suite(settings, islice(read_cases(path), limit), str(path), schema)


def load_live_suites(configurations: Sequence[Settings], size: int) -> list[Suite]:
    """Sample the first configuration's input topic once, so that every suite has the same records."""
    schemas, *others = ({schema.name: schema for schema in load_schemas(each)} for each in configurations)
    shared = {name: schema for name, schema in schemas.items() if all(name in other for other in others)}
    sample = sample_input_topic(configurations[0], size, shared)
    suites = [_build_suite(settings, sample.cases, settings.kafka.input_topic) for settings in configurations]
    return [replace(suite, warnings=[*sample.warnings, *suite.warnings]) for suite in suites]


def _build_suite(settings: Settings, unchecked_cases: Iterable[Case], origin: str, schema: str | None = None) -> Suite:
    configured = load_schemas(settings)
    schemas = set_default_schema(schema, configured)
    roots = {each.name: each.root for each in schemas}
    reader, cases, has_labels = LabelReader(settings.extraction.locale), [], False
    for case in unchecked_cases:
        name = case.schema or schemas[0].name
        if name not in roots:
            raise SettingsError(f"{origin}: case {case.id} names the schema {name}; there is only {', '.join(roots)}")
        if case.file and not case.file.is_file():
            raise SettingsError(f"{origin}: case {case.id} names {case.file}, which is not a file")
        has_labels |= bool(case.expected)
        cases.append(replace(case, schema=name, expected=reader.read_labels(roots[name], case.expected, case.id)))
    if not cases:
        raise SettingsError(f"{origin} holds no cases")
    if has_labels and not any(case.expected for case in cases):
        raise SettingsError(f"{origin}: no label fits the schema {schemas[0].name}: {reader.list_warnings()[0]}")
    return Suite(settings, configured, schemas[0], cases, reader.list_warnings())


@dataclass(frozen=True, slots=True)
class EvaluationRunner:
    recording: Recording | None = None
    judge: LlmJudge | None = None
    progress: ProgressFactory | None = None
    allows_templates: bool = False  # They would make a case's result depend on the earlier cases.

    async def evaluate_suite(self, suite: Suite, title: str = "") -> list[CaseResult]:
        async with self.open_pipeline(suite) as extractor:
            return await self.run_cases(extractor, suite.cases, title)

    @asynccontextmanager
    async def open_pipeline(self, suite: Suite) -> AsyncIterator[Extractor]:
        models = [create_model(entry, self.recording) for entry in suite.settings.models]
        async with open_extractor(
            suite.settings,
            models,
            configured=suite.configured,
            schema=suite.schema,
            exclude_self=True,
            allows_templates=self.allows_templates,
        ) as extractor:
            yield extractor

    async def run_cases(
        self, extractor: Extractor, cases: Sequence[Case], title: str, model: str | None = None
    ) -> list[CaseResult]:
        """Run the cascade on each case, or only `model` if given."""
        advance = self.progress(title, len(cases)) if self.progress else None

        async def run_case(case: Case) -> CaseResult:
            record = case if isinstance(case, RecordCase) else None
            source = record.value if record else case.file or case.text or ""
            content_type = record.content_type if record else None
            result = await extract_source(extractor, source, case.schema, content_type, model, case.context)
            # A referenced file may have changed, or the topic been recreated, since the event was published.
            outcome, expected = result.outcome, None if record and record.sha256 != result.sha256 else case.expected
            root = extractor.schemas[outcome.schema].root
            comparisons = compare_prediction(root, expected, get_prediction(outcome)) if expected else []
            if self.judge:
                await self.judge.evaluate_fields(comparisons)
            if advance:
                advance()
            return CaseResult.from_outcome(case.id, outcome, comparisons)

        return [result async for _, result in map_ordered(extractor, cases, run_case)]


@asynccontextmanager
async def open_runner(
    recording: Recording | None = None, judge: ModelSettings | None = None, progress: ProgressFactory | None = None
) -> AsyncIterator[EvaluationRunner]:
    if judge is None:
        yield EvaluationRunner(recording, None, progress)
        return
    async with create_model(judge, recording) as model:
        await model.start([VERDICT_SCHEMA])
        yield EvaluationRunner(recording, LlmJudge(model), progress)


@dataclass(frozen=True, slots=True)
class Evaluation:
    report: Summary
    results: list[tuple[str, list[CaseResult]]]  # By configuration.

    def write_results(self, path: Path) -> None:
        entries = (result.as_json() | {"config": name} for name, results in self.results for result in results)
        write_file(path, (orjson.dumps(entry, default=str, option=orjson.OPT_APPEND_NEWLINE) for entry in entries))


async def evaluate_suites(
    runner: EvaluationRunner, suites: list[tuple[str, Suite]], monthly: int | None = None
) -> Evaluation:
    """Evaluate one or two named `suites` sequentially, so that neither affects the other's latency."""
    runs, summaries = [], []
    for name, suite in suites:
        runs.append((name, results := await runner.evaluate_suite(suite, name)))
        metadata = {"config": name, "models": [entry.model for entry in suite.settings.models]}
        summaries.append(summarize_results(results, monthly) | metadata | {"warnings": suite.warnings})
    report = summaries[0]
    if len(runs) > 1:
        report |= {"against": summaries[1], "differences": compare_runs(runs[0][1], runs[1][1])}
    if judge := runner.judge:
        counts = {"asked": judge.asked, "accepted": judge.accepted, "unanswered": judge.unanswered}
        report["judge"] = {"model": judge.model.name, **counts, **serialize_usage(judge.usage)}
    return Evaluation(report, runs)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise `SettingsError` if an output path is invalid or would overwrite an input or another output."""
    used = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in used:
            raise SettingsError(f"{path} is named twice, and would be overwritten")
        if path.is_dir() or not path.parent.is_dir():
            raise SettingsError(f"cannot write {path}: {'it is a directory' if path.is_dir() else 'no such directory'}")
        used.add(path.resolve())


def write_file(path: Path, parts: Iterable[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror}") from None
