"""Trace sampling and collector selection. Does not import OpenTelemetry, which keeps untraced records cheap."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from random import getrandbits
from typing import NamedTuple

import structlog

from strictstream.telemetry.settings import TelemetrySettings

log = structlog.get_logger()

DEFAULT_RATE = 0.02

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_TRACES_PATH = "/v1/traces"


class TraceParent(NamedTuple):
    trace_id: str
    span_id: str
    sampled: bool


def parse_traceparent(header: str) -> TraceParent | None:
    """Parse a W3C `traceparent`. Return None for any other text, so that it never reaches a log."""
    match = _TRACEPARENT.fullmatch(header.strip())
    if match is None or (match[1] == "00" and match[5]):
        return None
    return TraceParent(match[2], match[3], match[4][1] in "13579bdf")


@dataclass(frozen=True, slots=True)
class TraceIds:
    """The ids of a sampled record, generated before its spans because the event's header needs them."""

    trace_id: int
    parent_id: int | None
    send_id: int

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id:032x}-{self.send_id:016x}-01"


def generate_span_id() -> int:
    return getrandbits(64) or 1


@dataclass(frozen=True, slots=True)
class Sampler:
    rate: float
    follows_parent: bool = True

    def sample_trace(self, parent: TraceParent | None) -> TraceIds | None:
        decided = parent is not None and self.follows_parent
        if parent and decided and not parent.sampled:
            return None
        trace_id = int(parent.trace_id, 16) if parent else getrandbits(128)
        # Compare the low 64 bits, to agree with OpenTelemetry's `TraceIdRatioBased`.
        if not decided and trace_id % 2**64 >= self.rate * 2**64:
            return None
        return TraceIds(trace_id, int(parent.span_id, 16) if parent else None, generate_span_id())


def create_sampler(settings: TelemetrySettings, environment: Mapping[str, str]) -> Sampler:
    if settings.sample_rate is not None:
        return Sampler(settings.sample_rate)
    name = environment.get("OTEL_TRACES_SAMPLER", "").strip().lower() or "parentbased_traceidratio"
    ratio = environment.get("OTEL_TRACES_SAMPLER_ARG", "").strip() or DEFAULT_RATE
    try:
        rate = float({"always_on": 1, "always_off": 0, "traceidratio": ratio}[name.removeprefix("parentbased_")])
        if 0 <= rate <= 1:
            return Sampler(rate, follows_parent=name.startswith("parentbased_"))
    except KeyError, ValueError:
        pass
    log.warning("invalid OTEL_TRACES_SAMPLER or OTEL_TRACES_SAMPLER_ARG; using the default", rate=DEFAULT_RATE)
    return Sampler(DEFAULT_RATE)


def resolve_collector_url(settings: TelemetrySettings, environment: Mapping[str, str]) -> str | None:
    """Return the OTLP/HTTP traces URL, or None if tracing is disabled."""

    def read_variable(name: str) -> str:
        return environment.get(f"OTEL_{name}", "").strip()

    if read_variable("SDK_DISABLED").lower() == "true" or read_variable("TRACES_EXPORTER").lower() == "none":
        return None
    if settings.otlp_endpoint:
        return _append_traces_path(settings.otlp_endpoint)
    url = read_variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _append_traces_path(read_variable("EXPORTER_OTLP_ENDPOINT"))
    if not url:
        return None
    protocol = read_variable("EXPORTER_OTLP_TRACES_PROTOCOL") or read_variable("EXPORTER_OTLP_PROTOCOL")
    if protocol.lower() == "grpc" or not url.lower().startswith(("http://", "https://")):
        # These variables are often set cluster-wide, so warn instead of failing to start.
        log.warning("tracing is disabled: it requires OTLP/HTTP; set [telemetry] otlp_endpoint to http://HOST:4318")
        return None
    return url


def _append_traces_path(base: str) -> str:
    return base and base.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
