"""Recognizes Debezium change events, with or without the JSON converter's `schema` and `payload` wrapper."""

from typing import Any, NamedTuple

from strictstream.core.outcome import Reason
from strictstream.envelopes.base import TombstoneError
from strictstream.text.outline import Members

# Replaces a large column that an update did not change, unless the table has REPLICA IDENTITY FULL.
UNAVAILABLE_VALUE = b"__debezium_unavailable_value"
_ROW_OPERATIONS = ("c", "u", "r")  # Create, update and snapshot read.
_EMPTY_OPERATIONS = ("t", "m")  # Truncate and logical decoding message.


class ChangeEvent(NamedTuple):
    root: Members  # The whole value without `before`, whose files must not become attachments.
    row: Any
    log_position: str | None
    is_delete: bool = False  # `root` then has the deleted row in the place of a new one.
    previous_root: Members | None = None  # For an update, the whole value with the old row in the place of the new.


def parse_change_event(root: Any) -> ChangeEvent | None:
    """Return None if `root` is not a change event. Raise TombstoneError if it is about no row."""
    if not isinstance(root, Members):
        return None
    fields = dict(root)
    if fields.keys() == {"schema", "payload"}:
        event = parse_change_event(fields["payload"])
        if event is None:
            return None
        previous_root = event.previous_root and Members([("payload", event.previous_root)])
        return event._replace(root=Members([("payload", event.root)]), previous_root=previous_root)
    source = dict(fields["source"]) if isinstance(fields.get("source"), Members) else {}
    operation = fields.get("op") if "connector" in source else None
    # The ExtractNewRecordState transformation flattens the event, and marks a delete with `__deleted`.
    if fields.get("__deleted") in ("true", True):
        return ChangeEvent(root, None, None, is_delete=True)
    if operation in _EMPTY_OPERATIONS:
        raise TombstoneError(Reason.UNREADABLE, "the record is a Debezium truncate or message, which has no document")
    source.pop("sequence", None)  # It includes the connector's last commit, which a redelivery changes.
    previous_root = Members((fields | {"after": fields.get("before")}).items())
    if operation == "d":
        return ChangeEvent(previous_root, None, repr(source), is_delete=True)
    if operation not in _ROW_OPERATIONS or fields.get("after") is None:
        return None
    new_root = Members(member for member in root if member[0] != "before")
    return ChangeEvent(
        new_root, fields["after"], repr(source), previous_root=previous_root if fields.get("before") else None
    )
