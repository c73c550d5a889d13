"""Builds the event or report for a document that was read from a file."""

from typing import Any

import orjson

from strictstream.core.context import Context
from strictstream.core.outcome import Extracted, Outcome
from strictstream.core.segment import Segment
from strictstream.stream.records.codec import Source, dumps
from strictstream.stream.records.dead_letters import build_report
from strictstream.stream.records.events import build_event, serialize_segment

_ONLY_IN_KAFKA = ("letter", "group", "conflict", "revision", "compared_with", "traceparent", "shortened", "pointer")


def file_result(
    id: str, file: str, sha256: str, outcome: Outcome, context: Context | None = None, segment: Segment | None = None
) -> dict[str, Any]:
    """Return the event or report in JSON types, with `source` naming `file`."""
    placeholder = Source("", 0, 0, sha256)
    if isinstance(outcome, Extracted):
        result: dict[str, Any] = dict(build_event(id, placeholder, outcome))
    else:
        report = orjson.loads(dumps(build_report(id, placeholder, outcome)))
        result = {key: value for key, value in report.items() if key not in _ONLY_IN_KAFKA}
    for name in ("context", "segment", "needs_classification"):
        result.pop(name, None)
    if segment:
        result |= {"id": segment.build_id(id), "segment": serialize_segment(segment)}
    return result | ({"context": dict(context)} if context else {}) | {"source": {"file": file, "sha256": sha256}}
