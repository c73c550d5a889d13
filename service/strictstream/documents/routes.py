"""The router's decision about one document of a record."""

from dataclasses import dataclass, replace

from strictstream.core.document_scope import DocumentScope, get_document_scope
from strictstream.core.outcome import Attempt, Failed
from strictstream.documents.types import Document


@dataclass(frozen=True, slots=True)
class Route:
    document: Document
    schema: str
    attempts: tuple[Attempt, ...] = ()  # The calls that routing made for this document.
    failure: Failed | None = None  # Set if the classifier chose no schema. `schema` is then only a suggestion.
    is_irrelevant: bool = False  # The classifier is certain that there is nothing to extract.

    def create_scope(self) -> DocumentScope:
        """Return the scope for extraction, whose usage and budget include `attempts`."""
        return replace(get_document_scope(), attempts=list(self.attempts), routing_call_count=len(self.attempts))
