import random

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from pydantic import ValidationError

from strictstream.core.errors import SettingsError
from strictstream.stream.records import Position
from strictstream.stream.settings import KafkaSettings
from strictstream.telemetry import spans
from strictstream.telemetry.settings import ServerSettings, TelemetrySettings
from strictstream.telemetry.tracing import (
    Sampler,
    TraceParent,
    create_sampler,
    parse_traceparent,
    resolve_collector_url,
)
from tests.support.topics import wait_until
from tests.telemetry.collector import Collector

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.mark.parametrize(
    ("header", "sampled"),
    [
        (f"00-{TRACE}-{SPAN}-01", True),
        (f" 00-{TRACE}-{SPAN}-03\n", True),
        (f"00-{TRACE}-{SPAN}-02", False),
        (f"01-{TRACE}-{SPAN}-01-later", True),
        (f"00-{TRACE}-{SPAN}-01-later", None),
        (f"ff-{TRACE}-{SPAN}-01", None),
        (f"00-{'0' * 32}-{SPAN}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (f"00-{TRACE[1:]}-{SPAN}-01", None),
    ],
)
def test_parse_traceparent(header, sampled):
    assert parse_traceparent(header) == (None if sampled is None else TraceParent(TRACE, SPAN, sampled))


def test_parent_decision_overrides_rate():
    assert Sampler(0).sample_trace(TraceParent(TRACE, SPAN, True)).traceparent.startswith(f"00-{TRACE}-")
    assert Sampler(1).sample_trace(TraceParent(TRACE, SPAN, False)) is None


def test_ratio_sampling_matches_sdk():
    rng, sampler, sdk_sampler = random.Random(0), Sampler(0.3, follows_parent=False), TraceIdRatioBased(0.3)
    for id in (rng.getrandbits(128) for _ in range(300)):
        expected = sdk_sampler.should_sample(None, id, "").decision.is_sampled()
        assert bool(sampler.sample_trace(TraceParent(f"{id:032x}", SPAN, True))) == expected


def test_default_sample_rate_is_two_percent():
    sampler = create_sampler(TelemetrySettings(), {})
    assert 700 < sum(sampler.sample_trace(None) is not None for _ in range(50_000)) < 1300


@pytest.mark.parametrize(
    ("rate", "name", "argument", "expected"),
    [
        (None, "", "0.5", Sampler(0.5)),
        (None, "parentbased_always_on", "", Sampler(1)),
        (None, "always_off", "", Sampler(0, follows_parent=False)),
        (None, "traceidratio", "0.1", Sampler(0.1, follows_parent=False)),
        (None, "traceidratio", "10%", Sampler(0.02)),
        (None, "jaeger_remote", "", Sampler(0.02)),
        (0, "always_on", "", Sampler(0)),
    ],
)
def test_create_sampler(rate, name, argument, expected):
    environment = {"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": argument}
    assert create_sampler(TelemetrySettings(sample_rate=rate), environment) == expected


BASE = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://all/"}


@pytest.mark.parametrize(
    ("setting", "environment", "expected"),
    [
        (None, {}, None),
        (None, BASE, "http://all/v1/traces"),
        (None, BASE | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://traces/in"}, "http://traces/in"),
        (None, BASE | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        (None, {"OTEL_EXPORTER_OTLP_ENDPOINT": "all:4317"}, None),
        (None, BASE | {"OTEL_TRACES_EXPORTER": "none"}, None),
        ("http://ours", {"OTEL_SDK_DISABLED": "True"}, None),
        ("http://ours", BASE, "http://ours/v1/traces"),
        ("http://ours/v1/traces/ ", {}, "http://ours/v1/traces"),
    ],
)
def test_resolve_collector_url(setting, environment, expected):
    assert resolve_collector_url(TelemetrySettings(otlp_endpoint=setting), environment) == expected


@pytest.mark.parametrize("listen", ["9464", ":9464", "localhost", "http://localhost:9464", "localhost:99999"])
def test_listen_requires_host_and_port(listen):
    with pytest.raises(ValidationError, match="a host and a port"):
        ServerSettings(listen=listen)
    assert ServerSettings(listen="[::1]:9464").address == ("::1", 9464)


def test_unresponsive_collector_blocks_neither_export_nor_flush(monkeypatch):
    monkeypatch.setattr(spans, "FLUSH_TIMEOUT", 0.1)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    with Collector() as collector:
        collector.responding.clear()
        emitter = spans.SpanEmitter(collector.url, TelemetrySettings(), KafkaSettings())
        emitter.export_record(Sampler(1).sample_trace(None), Position("documents", 0, 0), None, None, (1.0, 2.0))
        emitter.flush()
        (span,) = wait_until(collector.list_spans)
        collector.responding.set()
    assert span.attributes["strictstream.result"] == "handed_over"


def test_invalid_sdk_variables_are_named(monkeypatch, free_port):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "-1")
    with pytest.raises(SettingsError, match="OTEL_BSP"):
        spans.SpanEmitter(f"http://127.0.0.1:{free_port}", TelemetrySettings(), KafkaSettings())
