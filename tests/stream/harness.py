"""A worker on a thread, with real Kafka and Redis, and a fake pipeline that each document scripts."""

import asyncio
import json
import threading
from collections import Counter
from hashlib import sha256
from types import SimpleNamespace

import uvloop

from strictstream.core.context import ContextSources
from strictstream.core.errors import DocumentError, Unavailable
from strictstream.core.outcome import Attempt, Evidence, Extracted, Failed, Problem, Reason, Usage
from strictstream.documents.routes import Route
from strictstream.documents.types import Document
from strictstream.stream.redis.client import create_redis_client
from strictstream.stream.settings import KafkaSettings, RedisSettings, WorkerSettings
from strictstream.stream.worker import StreamWorker
from strictstream.text.types import Text


def build_document(name="x", **instructions):
    """Instructions: delay, hold (until released), fail (a reason), crash, down, business_key, reply, pad."""
    return json.dumps({"name": name} | instructions)


class ScriptedPipeline:
    default_schema = "note"
    classifies = False
    templates = None

    def __init__(self):
        self.reader = self
        self.context_sources = ContextSources({})
        self.schemas = {name: SimpleNamespace(version="v1", key_definition=None) for name in ("note", "memo")}
        self.capacity, self.paused = 64, None
        self.calls = Counter()  # By the document's name.
        self.released = set()
        self.cases = {}
        self.running = self.peak_concurrency = 0

    async def load_document(self, value, content_type=None):
        if not value.startswith(b"{"):
            raise DocumentError(Reason.UNREADABLE, "not a document")
        instructions = json.loads(value)
        if "slow_to_receive" in instructions:
            await asyncio.sleep(instructions["slow_to_receive"])
        return Document(value, "text/plain", sha256(value).hexdigest(), instructions.get("own_id"))

    async def read_document(self, document):
        return Text(document.content.decode())

    async def route_document(self, document, schema, can_split=True):
        return [Route(document, schema)]

    async def extract(self, document, schema=None, model=None, *, skip_templates=False):
        instructions = json.loads(document.content)
        name = instructions["name"]
        if schema not in self.schemas:
            return Failed(schema=schema, reason=Reason.REJECTED, problems=[Problem(Reason.REJECTED, "unknown schema")])
        self.calls[name] += 1
        self.running += 1
        self.peak_concurrency = max(self.peak_concurrency, self.running)
        try:
            await asyncio.sleep(instructions.get("delay", 0))
            while instructions.get("hold") and name not in self.released:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        finally:
            self.running -= 1
        if self.calls[name] <= instructions.get("crash", 0):
            raise KeyError(f"a bug that quotes {name}")
        if self.calls[name] <= instructions.get("down", 0):
            raise Unavailable("the supplier register is down")
        attempts = [
            Attempt(model or "small", "fake", "r" * instructions.get("reply", 5), "done", Usage(9, 3), 1e9, 0.5)
        ]
        common = {"schema": schema, "model": model or "small", "attempts": attempts}
        if "fail" in instructions and model != "large":
            reason = Reason(instructions["fail"])
            return Failed(reason=reason, problems=[Problem(reason, "wrong", "/name")], draft={"name": "?"}, **common)
        return Extracted(
            schema_version=self.schemas[schema].version,
            data={"name": name + "!" * instructions.get("grow", 0)},
            evidence={"/name": Evidence(10, 10 + len(name), name)},
            business_key=instructions.get("business_key"),
            **common,
        )

    async def check(self, document, schema, data, *, grounding=True, override_rules=False):
        if grounding and data["name"].encode() not in document.content:
            problems = [Problem(Reason.UNGROUNDED, "not in the document", "/name")]
            return Failed(schema=schema, reason=Reason.UNGROUNDED, problems=problems, draft=data)
        return Extracted(schema=schema, schema_version="v1", data=data, business_key=data.get("business_key"))

    def learn(self, case):
        self.cases[case.id] = case

    def forget(self, case_id):
        self.cases.pop(case_id, None)


class ThreadWorker:
    """Exiting the context drains the worker, and re-raises any error that stopped it."""

    def __init__(self, topics, redis, pipeline=None, *, kafka=None, options=None, **settings):
        self.pipeline = pipeline or ScriptedPipeline()
        self._kafka = KafkaSettings(**topics.table | (kafka or {}))
        self._redis = redis if isinstance(redis, RedisSettings) else RedisSettings(url=redis)
        self._settings = WorkerSettings(**{"audit_share": 0, "drain_seconds": 0} | settings)
        self._options, self._failure = options or {}, None
        self._created = threading.Event()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._run()), daemon=True)

    async def _run(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        redis = create_redis_client(self._redis)
        try:
            self._worker = StreamWorker(self._kafka, self._settings, self.pipeline, redis, **self._options)
            self._created.set()
            await self._worker.run(self._stop)
        except Exception as error:
            self._failure = error
        finally:
            self._created.set()
            await redis.aclose()

    @property
    def running(self):
        return self._thread.is_alive()

    def get_status(self):
        async def read_status():
            return self._worker.get_status()

        return asyncio.run_coroutine_threadsafe(read_status(), self._loop).result(30)

    def request_stop(self):
        if self.running:
            self._loop.call_soon_threadsafe(self._stop.set)

    def __enter__(self):
        self._thread.start()
        self._created.wait()
        return self

    def __exit__(self, *_):
        self.request_stop()
        self._thread.join(90)
        assert not self.running
        if self._failure:
            raise self._failure
