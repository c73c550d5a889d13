"""The `[extraction]` table."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from strictstream.core.settings_model import SettingsModel, SettingsPath


class ConstraintSettings(SettingsModel):
    """Your own constraint for one schema, in place of the generated one. For self-hosted servers."""

    choice: tuple[str, ...] | None = None
    """The allowed values of the schema's only field."""
    regex: str | None = None
    """The pattern of the schema's only field."""
    grammar: SettingsPath | None = None
    """A GBNF file, for a JSON object or the schema's only field."""

    @model_validator(mode="after")
    def _require_one_constraint(self) -> Self:
        if sum(form is not None for form in (self.choice, self.regex, self.grammar)) != 1:
            raise ValueError("give exactly one of choice, regex and grammar")
        return self


class ExtractionSettings(SettingsModel):
    """What to extract, and how hard to try."""

    default_schema: str = Field(alias="schema")
    """A shipped name, `file.py:Model`, `package.module:Model` or `file.json`."""
    schemas: tuple[str, ...] = ()
    """Additional schemas, selected by a record's `schema` header."""
    strategies: tuple[Literal["einvoice", "template", "model"], ...] = Field(
        default=("einvoice", "template", "model"), min_length=1
    )
    """[`einvoice`](einvoices.md) and then [`template`](templates.md) are tried first, and make no model call."""
    template_sample_share: float = Field(default=0.01, ge=0, le=1)
    """The fraction of an active template's documents that still goes to the model, for comparison."""
    locale: str | None = None
    """Disambiguates `03/04/2026` and `1.234`, as in `en_GB`."""
    instructions: str = ""
    """Added to every prompt."""
    examples: SettingsPath | None = None
    """Few-shot examples, in `eval`'s format. Prompts get the most similar."""
    example_count: int = Field(default=1, ge=0, le=8)
    """Few-shot examples per prompt."""
    bind: bool | None = None
    """Constrained decoding on a per-document grammar, where supported. Default: only with `examples`."""
    ground: bool = True
    """Reject extracted values that the document lacks (hallucinations)."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    """Lower scores go to review. Default: the calibrated threshold, or 0.75."""
    calibration: SettingsPath | None = None
    """The file that `calibrate` wrote."""
    max_reasks: int = Field(default=1, ge=0, le=5)
    """Retries with error feedback, per model."""
    max_output_tokens: int = Field(default=2048, ge=16)
    """Output tokens per call. A truncated reply is retried with four times as many."""
    max_calls: int = Field(default=200, ge=1)
    """Answered calls per document, over all chunks, re-asks and models."""
    max_tokens: int = Field(default=1_000_000, ge=1)
    """Input plus output tokens per document."""
    split_large_schemas: bool = False
    """Extract schemas of over 20 fields or 3 levels in concurrent calls."""
    constraints: dict[str, ConstraintSettings] = {}
    """By schema name."""

    @property
    def uses_grammar(self) -> bool:
        """Without a few-shot example of the grammar's reply format, models are more accurate in JSON."""
        return self.examples is not None if self.bind is None else self.bind

    @field_validator("strategies")
    @classmethod
    def _require_model_last(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if "model" in names[:-1]:
            raise ValueError('"model" must be last, because it gives every document an outcome')
        if "template" in names and "model" not in names:
            raise ValueError('"template" needs "model", from whose answers it learns')
        return names

    @field_validator("locale")
    @classmethod
    def _validate_locale(cls, name: str | None) -> str | None:
        if name is None:
            return None
        from babel import Locale, UnknownLocaleError

        try:
            return str(Locale.parse(name.replace("-", "_")))
        except UnknownLocaleError, ValueError:
            raise ValueError(f"{name!r} is no locale; give a language and a country, as in en_GB") from None
