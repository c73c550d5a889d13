"""Read and delete the labelled cases that reviewers' decisions produce."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from strictstream.core.context import TENANT
from strictstream.core.errors import SettingsError
from strictstream.stream.kafka.clients import create_producer, send_records
from strictstream.stream.kafka.reader import TopicReader, read_all
from strictstream.stream.records import FormatError, Position, SettledCase, build_case_id, case_deletion, read_case
from strictstream.stream.settings import KafkaSettings


@dataclass(frozen=True, slots=True)
class CaseSummary:
    id: str
    origin: str
    by: str
    at: str
    position: Position
    document_id: str
    tenant: str | None


class CaseCatalog:
    """Summaries of the cases, without their text or values. Each read fetches only new records."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._offsets: dict[tuple[str, int], int] = {}
        self._summaries: dict[str, CaseSummary] = {}
        self._lock = threading.Lock()

    def read_summaries(self) -> dict[str, CaseSummary]:
        """Map each case's id to its summary, oldest first. Blocks until the topic is read to its end."""
        with self._lock, TopicReader(self._kafka, [self._kafka.cases_topic], start=self._offsets) as reader:
            for record in reader.read_to_end():
                with suppress(FormatError):
                    id, case = read_case(record)
                    self._summaries.pop(id, None)
                    if case:
                        document = (
                            id.removeprefix(build_case_id(case.schema, "", case.context)),
                            case.context.get(TENANT),
                        )
                        self._summaries[id] = CaseSummary(id, case.origin, case.by, case.at, record.position, *document)
            self._offsets = reader.positions
            return dict(sorted(self._summaries.items(), key=lambda item: item[1].at))


def read_settled_cases(kafka: KafkaSettings, schema: str | None = None) -> Iterator[SettledCase]:
    """Yield the latest version of each case, oldest first. Two passes keep one case's text in memory at a time."""
    latest = {record.key: record.position for record in read_all(kafka, [kafka.cases_topic])}
    with TopicReader(kafka, [kafka.cases_topic]) as follower:
        for record in follower.read_to_end():
            if latest.get(record.key) == record.position:
                with suppress(FormatError):
                    if (case := read_case(record)[1]) and schema in (None, case.schema):
                        yield case


def delete_cases(kafka: KafkaSettings, names: Sequence[str]) -> list[str]:
    """Delete by case id or document id. If any name is unknown, raise and delete nothing."""
    known = [replace(case, text="") for case in read_settled_cases(kafka)]
    deleted = []
    for name in names:
        if not (ids := [case.id for case in known if case.id in (name, f"{case.schema}/{name}")]):
            raise SettingsError(f"There is no case {name!r}; `strictstream cases list` lists them")
        deleted += ids
    send_records(create_producer(kafka), [case_deletion(kafka.cases_topic, id) for id in deleted])
    return deleted
