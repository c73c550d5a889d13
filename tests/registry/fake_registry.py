"""A fake Schema Registry: the REST endpoints that serializers call, with BACKWARD compatibility.

Avro uses Apache Avro's compatibility checker. For JSON Schema, old fields must remain and new ones be optional.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType


class FakeRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects = [], {}
        self.authorization = None  # The required Authorization header.
        self.requests = 0
        self.outage_status = None  # If set, the HTTP status of every response.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_call(self, path, body):
        match path:
            case _ if self.outage_status:
                return self.outage_status, {"error_code": 50001, "message": "Error in the backend data store"}
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions"]:
                if subject in self.subjects and not _is_compatible(body, self.subjects[subject][-1]):
                    return 409, {"error_code": 409, "message": "Schema being registered is incompatible"}
                self.schemas.append(body)
                self.subjects.setdefault(subject, []).append(body)
                return 200, {"id": len(self.schemas)}
            case ["subjects", subject] | ["compatibility", "subjects", subject, *_] if subject not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            case ["subjects", subject] if body in self.subjects[subject]:
                version = self.subjects[subject].index(body) + 1
                return 200, body | {"subject": subject, "id": self.schemas.index(body) + 1, "version": version}
            case ["subjects", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["compatibility", "subjects", subject, *_]:
                return 200, {"is_compatible": _is_compatible(body, self.subjects[subject][-1])}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def _is_compatible(new, old):
    if new.get("schemaType") != old.get("schemaType"):
        return False
    if new.get("schemaType", "AVRO") == "AVRO":
        reader, writer = (avro.schema.parse(each["schema"]) for each in (new, old))
        result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)
        return result.compatibility is SchemaCompatibilityType.compatible
    reader, writer = (json.loads(each["schema"])["properties"]["data"] for each in (new, old))
    return writer["properties"].items() <= reader["properties"].items() and {*reader["required"]} <= {
        *writer["required"]
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self.server.authorization not in (None, self.headers.get("Authorization")):
            status, response = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, response = self.server.handle_call(
                [unquote(step) for step in urlsplit(self.path).path.split("/")[1:]], body
            )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
