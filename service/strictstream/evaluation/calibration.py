"""Calibrates each model in turn, on the cases that the models before it do not publish."""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

from strictstream.core.errors import SettingsError
from strictstream.core.json_pointer import mask_indexes
from strictstream.evaluation.results import CaseResult
from strictstream.evaluation.runner import EvaluationRunner, Suite
from strictstream.evaluation.statistics import compute_min_trials
from strictstream.evaluation.thresholds import ScoredSample, estimate_growth_factor, fit_curve, fit_threshold
from strictstream.models.base import Model
from strictstream.pipeline.cascade import should_escalate
from strictstream.pipeline.confidence import (
    Calibration,
    compute_fingerprint,
    meets_threshold,
    read_calibrations,
    write_calibrations,
)


@dataclass(frozen=True, slots=True)
class Fit:
    calibration: Calibration
    checked: int  # Answers that passed every check, and so could be published.
    cases_needed: int | None  # Where there is no threshold; None if more cases would not help.

    def as_json(self) -> dict[str, Any]:
        figures = self.calibration.model_dump(by_alias=True, exclude={"fingerprint", "event_curve", "field_curves"})
        return figures | {"checked": self.checked, "cases_needed": self.cases_needed, "summary": self.summary}

    @property
    def summary(self) -> str:
        fit = self.calibration
        aim = f"at most {fit.error_rate * 100:g}% wrong, with {fit.confidence_level * 100:g}% confidence"
        if fit.threshold is not None:
            return (
                f"a score of {fit.threshold:.4g} or more keeps events {aim}. It publishes {fit.published:,} of these "
                f"{fit.cases:,} cases ({fit.published / fit.cases:.0%}), {fit.wrong_published:,} of them wrong."
            )
        found = f"{self.checked:,} of {fit.cases:,} cases passed the checks"
        if self.cases_needed:
            return (
                f"too few cases to show {aim}: {found}. If more go as these did, about {self.cases_needed:,} will do."
            )
        return f"no threshold gives {aim}: {found}, and too many are wrong at any score. More cases will not help."


async def calibrate(runner: EvaluationRunner, suite: Suite, error_rate: float, confidence: float) -> list[Fit]:
    settings = suite.settings
    if len({entry.model for entry in settings.models}) < len(settings.models):
        raise SettingsError("two [[models]] entries have the same name, so their thresholds could not be told apart")
    if not (cases := [case for case in suite.cases if case.expected]):
        raise SettingsError('calibration needs labels, and no case has "expected"')
    names = dict.fromkeys(str(case.schema) for case in cases)
    ungated = settings.extraction.model_copy(update={"min_score": 0.0, "calibration": None})
    risk = (1 - confidence) / len(settings.models)  # Events keep within the rate if every model's do.
    fits: list[Fit] = []
    models: list[Model] = []
    for entry in settings.models:
        verifiers = (
            other for other in settings.models if other is not entry and other.model == settings.verification.model
        )
        alone = settings.model_copy(update={"extraction": ungated, "models": (entry, *verifiers)})
        async with runner.open_pipeline(replace(suite, settings=alone)) as extractor:
            results = await runner.run_cases(extractor, cases, entry.model, entry.model)
        models.append(extractor.models[0])
        done = {result.id for result in results if not result.published and not should_escalate(result.reason)}
        for name in names:
            own = [result for result in results if result.schema == name]
            checked = [result for result in own if result.published and result.comparisons]
            answers = [(result.score or 0.0, bool(result.correct)) for result in checked]
            cut = fit_threshold(answers, error_rate, risk)
            calibration = Calibration(
                schema_name=name,
                model=entry.model,
                fingerprint=compute_fingerprint(
                    settings.extraction, extractor.schemas[name], models, extractor.verifier
                ),
                threshold=cut.threshold if cut else None,
                error_rate=error_rate,
                confidence_level=confidence,
                cases=len(own),
                published=cut.published if cut else 0,
                wrong_published=cut.wrong if cut else 0,
                event_curve=fit_curve(answers),
                field_curves=_field_curves(checked),
            )
            fits.append(Fit(calibration, len(checked), None if cut else _needed(answers, len(own), error_rate, risk)))
            done |= {result.id for result in checked if meets_threshold(result.score, calibration.threshold)}
        cases = [case for case in cases if case.id not in done]
    return fits


def _needed(answers: list[ScoredSample], cases: int, error_rate: float, risk: float) -> int | None:
    fewest = compute_min_trials(0, error_rate, risk)
    if factor := estimate_growth_factor(answers, error_rate, risk):
        return ceil(cases * factor)
    if len(answers) < fewest and (answers or cases < fewest):  # Too few even to tell that it is hopeless.
        return ceil(fewest * max(cases, 1) / max(len(answers), 1))
    return None


def _field_curves(results: list[CaseResult]) -> dict[str, list[tuple[float, float]]]:
    scored: defaultdict[str, list[ScoredSample]] = defaultdict(list)
    for result in results:
        for mark in result.comparisons:
            if mark.pointer is not None and mark.pointer in result.scores:
                scored[mask_indexes(mark.pointer)].append((result.scores[mark.pointer], mark.correct))
    return {field: curve for field, answers in scored.items() if (curve := fit_curve(answers))}


def uncertified(fits: list[Fit]) -> set[str]:
    """The schemas for which no model has a threshold."""
    calibrations = [fit.calibration for fit in fits]
    certified = {each.schema_name for each in calibrations if each.threshold is not None}
    return {each.schema_name for each in calibrations} - certified


def stored_at(path: Path) -> list[Calibration]:
    return read_calibrations(path) if path.exists() else []


def save(path: Path, fits: list[Fit]) -> bool:
    """Keeps what the file holds for other schemas. A schema that would publish nothing is not written."""
    failed = uncertified(fits)
    new = [fit.calibration for fit in fits if fit.calibration.schema_name not in failed]
    if new:
        replaced = {each.schema_name for each in new}
        write_calibrations(path, [*(each for each in stored_at(path) if each.schema_name not in replaced), *new])
    return bool(new)
