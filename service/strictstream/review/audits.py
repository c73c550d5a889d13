"""Query audit samples and the error rates that their verdicts measure."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from strictstream.core.json_pointer import join_pointer
from strictstream.core.statistics import compute_wilson_interval
from strictstream.review.index import ReviewIndex
from strictstream.schema.fields import Field, Kind
from strictstream.stream.records import Position

ANY_FIELD = "any"  # Replaces the JSON Pointer in the rate of the whole event.
_UNCHECKED = "sample NOT IN (SELECT sample FROM verdicts)"


@dataclass(frozen=True, slots=True)
class AuditEntry:
    sample: str
    at: float
    id: str
    schema: str
    position: Position
    checked_by: str | None


@dataclass(frozen=True, slots=True)
class ErrorRate:
    """Counts events, even for a table column, because errors in one document's rows are correlated."""

    schema: str
    field: str
    wrong: int
    checked: int

    @property
    def rate(self) -> float:
        return self.wrong / self.checked

    @property
    def interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.wrong, self.checked)


def iter_field_pointers(field: Field, pointer: str = "") -> Iterator[str]:
    """Walk the schema, not the data, whose keys may be document text and must not become metric labels."""
    if field.kind is Kind.OBJECT:
        for inner in field.fields:
            yield from iter_field_pointers(inner, join_pointer(pointer, inner.name))
    elif field.item:
        yield from iter_field_pointers(field.item, f"{pointer}/*")
    elif pointer:
        yield pointer


class AuditRepository:
    def __init__(self, index: ReviewIndex) -> None:
        self._index = index

    def get(self, sample: str) -> AuditEntry | None:
        return next(iter(self._select_entries("sample = ?", [sample])), None)

    def get_verdict_position(self, sample: str) -> Position | None:
        """Return the position of the first verdict on `sample`, which is the one that counts."""
        rows = self._index.fetch_rows("SELECT partition, offset FROM verdicts WHERE sample = ?", [sample])
        return Position(self._index.kafka.audit_topic, *rows[0]) if rows else None

    def list_unchecked(self, limit: int, after: AuditEntry | None = None) -> list[AuditEntry]:
        """List newest first, so that a few verdicts measure the current pipeline."""
        last = [after.at, after.sample] if after else [float("inf"), ""]
        return self._select_entries(
            f"{_UNCHECKED} AND (at, sample) < (?, ?) ORDER BY at DESC, sample DESC LIMIT ?", [*last, limit]
        )

    def count_unchecked(self) -> int:
        checked = "SELECT count(*) FROM verdicts JOIN samples USING (sample)"
        return int(self._index.fetch_rows(f"SELECT (SELECT count(*) FROM samples) - ({checked})")[0][0])

    def compute_error_rates(self) -> list[ErrorRate]:
        """Sort by schema, with the whole event first and then fields by descending rate."""
        checked, wrong = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        columns = "schema, fields, wrong_fields, wrong"
        for schema, fields, wrong_fields, any_wrong, count in self._index.fetch_rows(
            f"SELECT {columns}, count(*) FROM verdicts GROUP BY {columns}"
        ):
            checked.update({(schema, field): count for field in [ANY_FIELD, *orjson.loads(fields)]})
            wrong.update({(schema, field): count for field in [ANY_FIELD] * any_wrong + orjson.loads(wrong_fields)})
        rates = [ErrorRate(*key, wrong[key], count) for key, count in checked.items()]
        return sorted(rates, key=lambda each: (each.schema, each.field != ANY_FIELD, -each.rate))

    def _select_entries(self, where: str, values: list[object]) -> list[AuditEntry]:
        rows = self._index.fetch_rows(
            "SELECT sample, at, id, samples.schema, samples.partition, samples.offset, by "
            f"FROM samples LEFT JOIN verdicts USING (sample) WHERE {where}",
            values,
        )
        topic = self._index.kafka.audit_topic
        return [AuditEntry(*row[:4], Position(topic, *row[4:6]), row["by"]) for row in rows]  # type: ignore[call-arg]
