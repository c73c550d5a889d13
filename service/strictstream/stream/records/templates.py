"""The records of the templates topic."""

from typing import Annotated, Any

from pydantic import Field

from strictstream.core.template_records import TemplateChange, TemplateRecord
from strictstream.stream.records.codec import Outgoing, Record, dumps, loads

_RECORD_TYPE: Any = Annotated[TemplateRecord, Field(discriminator="kind")]


def build_template_record(topic: str, change: TemplateChange) -> Outgoing:
    id, record = change
    return Outgoing(topic, id.encode(), None if record is None else dumps(record))


def read_template_id(record: Record) -> str:
    return (record.key or b"").decode(errors="replace")


def read_template_change(record: Record) -> TemplateChange:
    return read_template_id(record), None if record.value is None else loads(_RECORD_TYPE, record.value)
