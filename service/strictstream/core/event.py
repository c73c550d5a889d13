"""The published event. `schema.export` generates its JSON Schema from these types; annotations add keywords."""

from typing import Annotated, Any, NotRequired, TypedDict


class EventSpan(TypedDict):
    start: int
    end: int
    text: str
    attachment: NotRequired[str]
    page: NotRequired[int]


class EventSource(TypedDict):
    topic: str
    partition: int
    offset: int
    sha256: str


class EventReview(TypedDict):
    at: str
    changed: list[str]
    grounding_overridden: bool
    override_reason: NotRequired[Annotated[str, "Why the values were published as printed, although they fail a rule."]]


class EventUsage(TypedDict):
    input_tokens: int
    output_tokens: int
    cost_usd: Annotated[str | None, {"description": "Null when the settings give no prices.", "format": "decimal"}]


class EventPageRange(TypedDict):
    attachment: str | None
    first_page: int | None
    last_page: int | None


class EventSegment(TypedDict):
    index: Annotated[int, "From 0."]
    count: int
    parts: Annotated[list[EventPageRange], "The attachments and pages that hold this document."]


class EventPayload(TypedDict):
    version: Annotated[int, "The version of this envelope."]
    id: Annotated[str, "The document's id."]
    revision: Annotated[int, "Above 1 when a reviewer published a new version of a known document."]
    schema: str
    schema_version: str
    data: Any
    evidence: Annotated[
        dict[str, EventSpan], "Where each value stands in the document's text, by its JSON Pointer into data."
    ]
    confidence: Annotated[float | None, "Null until calibrated."]
    field_confidence: Annotated[dict[str, float], "Empty until calibrated."]
    source: Annotated[EventSource, "The input record."]
    model: str | None
    extracted_by: NotRequired[Annotated[str, "model, einvoice or reviewer. Later versions may add values."]]
    attempts: Annotated[int, "Model calls that were answered."]
    replays: Annotated[int, "How often the document came back from the dead-letter topic."]
    reviewed_by: str | None
    review: EventReview | None
    usage: EventUsage
    retracted: NotRequired[
        Annotated[bool, "True if the document should have no event. data repeats the last revision's."]
    ]
    context: NotRequired[Annotated[dict[str, str], "The values of documents.context that the record has."]]
    segment: NotRequired[Annotated[EventSegment, "Present if the input record was split into several documents."]]
