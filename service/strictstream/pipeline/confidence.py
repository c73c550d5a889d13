"""The confidence threshold for publishing, and the calibration file that sets it."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import structlog
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.hashing import hash_value
from strictstream.core.json_pointer import mask_indexes
from strictstream.core.outcome import Problem, Reason
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.base import Model
from strictstream.models.settings import hash_model_settings
from strictstream.pipeline.fingerprint import run_probe
from strictstream.schema import Schema
from strictstream.scoring.scorer import DEFAULT_THRESHOLD, Scores
from strictstream.text.decoding import decode_text
from strictstream.verification.verifier import RULES_ONLY, Verifier

log = structlog.get_logger()

_EXTRACTION_KEYS = {"instructions", "example_count", "bind", "ground", "locale", "max_reasks", "split_large_schemas"}


def _require_monotonic(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if any(right[0] <= left[0] or right[1] < left[1] for left, right in pairwise(points)):
        raise ValueError("the points must rise")
    return points


Probability = Annotated[float, Field(ge=0, le=1)]
Curve = Annotated[
    list[tuple[float, Probability]], AfterValidator(_require_monotonic)
]  # (score, probability of being correct)


class Calibration(BaseModel):
    """The fitted threshold and curves for one schema and model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)

    schema_name: str = Field(alias="schema")
    model: str
    fingerprint: dict[str, str]
    threshold: float | None  # None if no threshold met `error_rate`; every prediction is then escalated.
    error_rate: Probability
    confidence_level: Probability
    cases: int
    published: int
    wrong_published: int
    event_curve: Curve
    field_curves: dict[str, Curve]


class CalibrationFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    calibrations: list[Calibration]


def read_calibrations(path: Path) -> list[Calibration]:
    try:
        return CalibrationFile.model_validate_json(decode_text(path.read_bytes())).calibrations
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}; `strictstream calibrate` writes it") from None
    except DocumentError as error:
        raise SettingsError(f"{path} is not a calibration file: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise SettingsError(f"{path} is not a calibration file of version 1: {cause}") from None


def write_calibrations(path: Path, calibrations: list[Calibration]) -> None:
    """Write atomically, so that a starting worker never reads a partial file."""
    content = CalibrationFile(version=1, calibrations=calibrations).model_dump_json(by_alias=True, indent=1)
    temporary_path = path.with_name(f".{path.name}.new")
    try:
        temporary_path.write_text(content + "\n", encoding="utf-8")
        temporary_path.replace(path)
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror}") from None


def compute_fingerprint(
    settings: ExtractionSettings, schema: Schema, models: Sequence[Model], verifier: Verifier
) -> dict[str, str]:
    """Fingerprint the last of `models`, whose input the earlier ones filter. The keys appear in error messages."""
    model, own = models[-1], settings.constraints.get(schema.name)
    constraint = own and (own.choice, own.regex, own.grammar and decode_text(own.grammar.read_bytes()).splitlines())
    release = run_probe(use_grammar=settings.uses_grammar and model.capabilities.grammar)
    return {
        "the model's settings": hash_value(
            [hash_model_settings(model.settings), model.capabilities.grammar, model.capabilities.logprobs]
        ),
        "the order of the models": hash_value([earlier.name for earlier in models[:-1]]),
        "the schema": schema.version,
        "the extraction settings": hash_value(
            [settings.model_dump(include=_EXTRACTION_KEYS), settings.examples is not None, constraint]
        ),
        "the verification settings": hash_value(
            [verifier.mode, verifier.model and hash_model_settings(verifier.model.settings)]
        ),
        "strictstream's prompts": hash_value(release.prompts),
        "strictstream's scoring": hash_value(release.scores),
    }


class ConfidenceGate:
    """Construct after the models have started. Raises SettingsError if the calibration is stale."""

    def __init__(
        self,
        settings: ExtractionSettings,
        schemas: Sequence[Schema],
        models: Sequence[Model],
        verifier: Verifier = RULES_ONLY,
    ) -> None:
        self._min_score = settings.min_score
        self._calibrations: dict[tuple[str, str], Calibration] = {}
        if settings.calibration and models:
            self._calibrations = _load_calibrations(settings.calibration, settings, schemas, models, verifier)

    def get_threshold(self, schema: str, model: str) -> float | None:
        """Return None if the model's predictions are never published."""
        if self._min_score is not None:
            return self._min_score
        calibration = self._calibrations.get((schema, model))
        return calibration.threshold if calibration else DEFAULT_THRESHOLD

    def check_threshold(self, schema: str, model: str, scores: Scores) -> Problem | None:
        """Return a low-confidence problem if the score is below the threshold."""
        if scores.overall is None and (self._min_score is not None or (schema, model) not in self._calibrations):
            return None
        threshold = self.get_threshold(schema, model)
        if meets_threshold(scores.overall, threshold):
            return None
        if threshold is None:
            message = f"calibration found no score at which {model} is right often enough"
        else:
            message = f"the answer scores {scores.overall or 0.0:.3g}, and {threshold:.3g} is needed"
        return Problem(Reason.LOW_CONFIDENCE, message, min(scores.fields, key=scores.fields.__getitem__, default=""))

    def estimate_confidence(self, schema: str, model: str, score: float | None) -> float | None:
        """Return the probability that all fields are correct, or None if uncalibrated."""
        calibration = self._calibrations.get((schema, model))
        return (
            interpolate_confidence(calibration.event_curve, score or 0.0)
            if calibration and calibration.event_curve
            else None
        )

    def estimate_field_confidence(self, schema: str, model: str, scores: Mapping[str, float]) -> dict[str, float]:
        """Return probabilities by JSON Pointer, for the fields that have a curve."""
        if (calibration := self._calibrations.get((schema, model))) is None:
            return {}
        curves = calibration.field_curves
        return {
            at: interpolate_confidence(curve, score)
            for at, score in scores.items()
            if (curve := curves.get(mask_indexes(at)))
        }


def meets_threshold(score: float | None, threshold: float | None) -> bool:
    return threshold is not None and (score or 0.0) >= threshold


def interpolate_confidence(curve: Curve, score: float) -> float:
    """Interpolate linearly, clamping at both ends."""
    index = bisect_left(curve, (score, 0.0))
    if index in (0, len(curve)):
        return curve[min(index, len(curve) - 1)][1]
    (low, below), (high, above) = curve[index - 1 : index + 1]
    return round(below + (above - below) * (score - low) / (high - low), 4)


def _load_calibrations(
    path: Path, settings: ExtractionSettings, schemas: Sequence[Schema], models: Sequence[Model], verifier: Verifier
) -> dict[tuple[str, str], Calibration]:
    # Fail instead of using the default threshold, which could exceed the user's error rate.
    remedy = "run `strictstream calibrate` again, or remove extraction.calibration"
    stored = {(each.schema_name, each.model): each for each in read_calibrations(path)}
    calibrated = {name for name, _ in stored}
    if not any(schema.name in calibrated for schema in schemas):
        raise SettingsError(f"{path} has no calibration for the schema {schemas[0].name}; {remedy}")
    for schema in schemas:
        if schema.name not in calibrated:
            log.warning("schema is not calibrated, so it has the default threshold", schema=schema.name)
            continue
        for count, model in enumerate(models, 1):
            if (calibration := stored.get((schema.name, model.name))) is None:
                raise SettingsError(f"{path} is stale: {schema.name} was not calibrated with {model.name}; {remedy}")
            current = compute_fingerprint(settings, schema, models[:count], verifier)
            if changed := [part for part in current if calibration.fingerprint.get(part) != current[part]]:
                what = " and ".join(changed)
                raise SettingsError(f"{path} is stale for {schema.name} with {model.name}: {what} changed; {remedy}")
    return stored
