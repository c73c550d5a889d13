"""Context: named values that describe a record and are not part of its document."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason

Context = Mapping[str, str]

TENANT = "tenant"
RECEIVED_AT = "received_at"
HEADER_PREFIX = "header:"
MAX_VALUE_LENGTH = 1000
MAX_TENANT_LENGTH = 200

_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}){0,3}(?:\.[0-9]+)?")  # From seconds to nanoseconds.


class ContextSources:
    """`documents.context`, split by kind of source."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.pointers = {name: source for name, source in sources.items() if source.startswith("/")}
        self.header_names = {
            name: source.removeprefix(HEADER_PREFIX).strip()
            for name, source in sources.items()
            if name not in self.pointers
        }
        self.tenant_source = sources.get(TENANT)

    def read_headers(self, get_header: Callable[[str], str | None]) -> dict[str, str]:
        return {name: value for name, header in self.header_names.items() if (value := get_header(header))}

    def require_tenant(self, context: Context) -> None:
        if self.tenant_source and TENANT not in context:
            message = f"the record has no tenant at {self.tenant_source} (documents.context.tenant); resend it with one"
            raise DocumentError(Reason.UNREADABLE, message)


def validate_context(context: Context) -> None:
    for name, value in context.items():
        if len(value) > (limit := MAX_TENANT_LENGTH if name == TENANT else MAX_VALUE_LENGTH):
            message = f"the context value {name} has {len(value):,} characters; the limit is {limit:,}"
            raise DocumentError(Reason.TOO_LARGE, message)
    if TENANT in context and not (context[TENANT].isprintable() and context[TENANT].strip()):
        raise DocumentError(Reason.UNREADABLE, "the tenant must be one line of printable characters")


def parse_received_date(context: Context) -> date | None:
    """Parse `received_at` as ISO 8601, RFC 5322 or Unix time. Return None if it is absent or none of these."""
    if not (value := context.get(RECEIVED_AT)):
        return None
    if match := _UNIX_TIME.fullmatch(value):
        return datetime.fromtimestamp(int(match[1]), UTC).date()
    for parse_timestamp in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return parse_timestamp(value).date()
    return None
