"""What an envelope says about its record, apart from the document."""

from collections.abc import Mapping
from typing import NamedTuple


class RecordIdentity(NamedTuple):
    id: str | None
    context: Mapping[str, str]
    log_position: str | None = None  # Of a change event in the source database's log.
