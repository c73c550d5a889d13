"""A fake OTLP/HTTP collector that decodes spans with the protocol's protobuf definitions."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2


def _decode_value(any_value):
    kind = any_value.WhichOneof("value")
    return list(map(_decode_value, any_value.array_value.values)) if kind == "array_value" else getattr(any_value, kind)


def _decode_attributes(message):
    return {attribute.key: _decode_value(attribute.value) for attribute in message.attributes}


@dataclass
class Span:
    name: str
    kind: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    failed: bool
    attributes: dict
    resource: dict


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers))
        self.server.responding.wait()
        # A rejection echoes the key, as some gateways do.
        self.send_response(*((401, f"bad key {self.headers['x-key']}") if self.server.rejects else (200,)))
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies, self.requests, self.rejects = [], [], False
        self.responding = threading.Event()
        self.responding.set()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def list_spans(self, trace=None):
        found = [
            Span(
                span.name,
                trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
                _decode_attributes(span),
                _decode_attributes(group.resource),
            )
            for body in list(self.bodies)
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return [span for span in found if trace in (None, span.trace)]
