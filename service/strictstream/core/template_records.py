"""What workers share about templates. Field names are part of the stored format of the templates topic."""

from dataclasses import dataclass
from typing import Any, Literal

RETENTION_DAYS = 90


@dataclass(frozen=True, slots=True, kw_only=True)
class _TemplateRecord:
    version: Literal[1] = 1
    id: str  # The record's key.
    schema: str
    fingerprint: str  # Of the schema's version and the settings that change its answers.
    tenant: str | None
    at: float  # Unix time.
    sender: str  # The letters of the issuer's name, which a document must contain. Empty if the schema has none.

    @property
    def scope(self) -> tuple[str, str, str | None]:
        return self.schema, self.fingerprint, self.tenant


@dataclass(frozen=True, slots=True, kw_only=True)
class TemplateSample(_TemplateRecord):
    """A verified document. Each worker groups the samples by layout, and derives the rules from them."""

    kind: Literal["sample"] = "sample"
    template: str  # The id of the template that it joined on the worker that wrote it.
    text: str
    data: Any
    sha256: str = ""  # Of the source document, by which a purge finds the sample.
    is_reproduced: bool | None = None  # Whether the template gave the same values; None if it gave none or did not run.
    is_reviewed: bool = False  # A labelled case. These are read from the cases topic, and not written again.


@dataclass(frozen=True, slots=True, kw_only=True)
class TemplateVeto(_TemplateRecord):
    """A published event was corrected or retracted. A template of that layout is blocked unless it has the case."""

    kind: Literal["veto"] = "veto"
    case_id: str
    features: tuple[int, ...]  # Hashes of the document's cells.


TemplateRecord = TemplateSample | TemplateVeto
TemplateChange = tuple[str, TemplateRecord | None]  # An id, with None for a deletion.
