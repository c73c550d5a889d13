"""The extension point that finds the boundaries between documents."""

from collections.abc import Sequence
from typing import Protocol

from strictstream.schema import Schema
from strictstream.text.types import Part, Text


class Splitter(Protocol):
    def can_split(self, schema: Schema) -> bool:
        """Whether `schema` holds exactly one document of a kind that this splitter recognizes."""

    def find_documents(self, text: Text, schema: Schema | None) -> list[list[Part]]:
        """Return the parts of each document, in order. With no `schema`, include documents of any kind."""

    def find_covering_indexes(self, texts: Sequence[Text], schema: Schema | None) -> list[int | None]:
        """For each document of a record, return the index of another that may already charge for it."""

    def correct_schema(self, text: Text, chosen: str, schemas: Sequence[Schema]) -> str:
        """Return the classifier's `chosen` schema, unless `text` proves that it is another of `schemas`."""

    def find_number(self, text: Text) -> str | None:
        """Return the document's printed number."""

    def has_document_signs(self, text: Text) -> bool:
        """Whether `text` may be a document that must not be dropped, whatever the classifier says."""
