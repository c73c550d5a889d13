"""A scripted model server, for fault injection, load tests and the hosted APIs that tests cannot call.

`ScriptedServer` runs on a thread and takes a Python script. `ScriptedProcess` runs in a subprocess, for load tests.
Without a script, a document carries directives: `@@reply {"total": "1.00"}@@`, `@@delay 2@@`, `@@fault 500@@`.
"""

import asyncio
import inspect
import json
import math
import random
import re
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter, deque
from dataclasses import dataclass, replace
from pathlib import Path

import orjson
import uvloop

from tests.support.scripted_calls import Call
from tests.support.scripted_formats import ENCODERS, ERRORS, ScriptedReply, encode_chat, encode_frame

__all__ = ["Call", "ScriptedError", "ScriptedProcess", "ScriptedReply", "ScriptedServer"]

_DIRECTIVE = re.compile(r"@@(reply|delay|fault) (.*?)@@", re.DOTALL)
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


@dataclass
class ScriptedError:
    """400, 500, 503, 429, bad_key, no_credit, unknown_model, overflow, error_in_200, hang, reset, or (status, body).

    `crash` drops every connection, and resets new ones for `restart_seconds`.
    """

    fault: str | tuple
    retry_after: float | None = None


@dataclass(frozen=True)
class ServerBehavior:
    """Every field can be changed at run time with `configure`."""

    provider: str = "openai"
    reply: object = None  # For a document without a reply directive.
    latency: float = 0.0  # The mean.
    own_latency: float = 0.0  # Of pings, probes and canaries.
    spread: str = "fixed"  # Or uneven (uniform from 0 to twice the mean), or long-tail (log-normal, p99 six times it).
    capacity: int | None = None
    when_full: str = "queue"  # Or 429, 503, or thrash (latency grows superlinearly with load).
    fault: str | None = None  # Applies to every request, including pings and probes.
    fault_rate: float = 1.0
    retry_after: float | None = None
    screen: object = None  # Called with every request; may return a ScriptedError.
    verifier: object = None  # A script for verifier requests. By default they get the extraction reply, read by name.
    enforces: bool = True  # Whether the probe is passed.
    grammars: bool = True  # Whether the grammar probe is passed; if not, the service asks for plain JSON.
    restart_seconds: float = 0.3  # Downtime after the fault `crash`.
    restart_fault: str = "reset"  # The response during that downtime.
    max_reply_tokens: float = math.inf  # A gateway answers 504 in place of a longer reply.
    context_tokens: int = 32768
    vision: bool = False
    content_prefix: str = ""  # What the chat template leaves before the content of every reply, probes included.
    version: str | None = None  # What SGLang reports at /server_info.


class _Engine:
    def __init__(self, script, behavior, *, keep_calls):
        self.script, self.behavior = script, behavior
        self.calls = [] if keep_calls else deque(maxlen=0)
        self.counts = Counter()
        self.connections = set()
        self._busy = 0
        self._down_until = 0.0
        self._queue = deque()
        self._random = random.Random(0)

    def configure(self, **changes):
        self.behavior = replace(self.behavior, **changes)
        self._admit_requests()

    def handle_request(self, connection, head, body):
        method, path, _ = head[: head.index(b"\r\n")].decode().split(" ")
        if path == "/control":
            self.configure(**orjson.loads(body))
            return connection.send(200, self.counts)
        if method == "GET" or path.endswith("/tokenize"):
            return connection.send(*self._get_metadata(path, body))
        call, behavior = Call(path, head, orjson.loads(body), len(body)), self.behavior
        self.calls.append(call)
        self.counts[call.kind] += 1
        if time.monotonic() < self._down_until:
            return self._send_error(connection, ScriptedError(behavior.restart_fault))
        if behavior.fault and self._random.random() < behavior.fault_rate:
            return self._send_error(connection, ScriptedError(behavior.fault, behavior.retry_after))
        if behavior.screen and (error := behavior.screen(call)):
            return self._send_error(connection, error)
        if self._is_full and behavior.when_full in ("429", "503"):
            return self._send_error(connection, ScriptedError(behavior.when_full, behavior.retry_after))
        self._queue.append((connection, call))
        return self._admit_requests()

    @property
    def _is_full(self):
        return self._busy >= (self.behavior.capacity or math.inf)

    def _admit_requests(self):
        while self._queue and (not self._is_full or self.behavior.when_full == "thrash"):
            connection, call = self._queue.popleft()
            if connection not in self.connections:
                continue
            self._busy += 1
            self.counts["most_at_once"] = max(self.counts["most_at_once"], self._busy)
            response = self._build_response(call)
            if inspect.isawaitable(response):
                connection.task = asyncio.create_task(self._await_response(connection, call, response))
            else:
                self._schedule_response(connection, call, response)

    async def _await_response(self, connection, call, response):
        self._schedule_response(connection, call, await response)

    def _build_response(self, call):
        behavior = self.behavior
        if call.kind == "canary" and "Write the integers" in call.texts[-1]:
            return ScriptedReply(" ".join(map(str, range(call.max_tokens))), "length", delay=behavior.own_latency)
        if call.kind == "verification" and behavior.verifier:
            return behavior.verifier(call)
        if call.kind not in ("document", "verification"):
            if not call.constant or not behavior.enforces or (call.grammar and not behavior.grammars):
                return ScriptedReply({} if call.tool else "OK", delay=behavior.own_latency)
            return ScriptedReply(call.constant if call.grammar else {"code": call.constant}, delay=behavior.own_latency)
        if self.script:
            return self.script(call)
        directives = dict(_DIRECTIVE.findall(call.text))
        if "fault" in directives:
            return ScriptedError(directives["fault"])
        return ScriptedReply(
            directives.get("reply", behavior.reply or {}),
            delay=float(directives["delay"]) if "delay" in directives else None,
        )

    def _schedule_response(self, connection, call, response):
        if not isinstance(response, ScriptedReply | ScriptedError):
            response = ScriptedReply(response)
        delay = (
            0
            if isinstance(response, ScriptedError)
            else self._sample_latency()
            if response.delay is None
            else response.delay
        )
        self.counts["service_ms"] += delay * 1000
        loop = asyncio.get_running_loop()
        if delay:
            loop.call_later(delay, self._finish_request, connection, call, response)
        else:
            loop.call_soon(self._finish_request, connection, call, response)

    def _sample_latency(self):
        behavior = self.behavior
        mean = behavior.latency
        if behavior.when_full == "thrash":
            mean *= max(1, self._busy / behavior.capacity) ** 1.5
        if behavior.spread == "uneven":
            return mean * self._random.uniform(0, 2)
        return mean * self._random.lognormvariate(-0.5, 1) if behavior.spread == "long-tail" else mean

    def _finish_request(self, connection, call, response):
        self._busy -= 1
        if isinstance(response, ScriptedError):
            self._send_error(connection, response)
        elif len(response.text) // 4 > self.behavior.max_reply_tokens:
            self._send_error(connection, ScriptedError((504, b"<html>Gateway Timeout</html>")))
        else:
            self.counts["answered"] += call.kind == "document"
            self._send_reply(connection, call, response)
        self._admit_requests()

    def _send_error(self, connection, error):
        self.counts["failed"] += 1
        errors = ERRORS[self.behavior.provider]
        if error.fault == "crash":
            self.counts["crashes"] += 1
            self._down_until = time.monotonic() + self.behavior.restart_seconds
            for open_connection in list(self.connections):
                open_connection.transport.abort()
        elif error.fault == "reset":
            connection.transport.abort()
        elif error.fault == "error_in_200":
            connection.send(200, errors["500"][1])
        elif error.fault != "hang":
            header = b"" if error.retry_after is None else b"retry-after: %g\r\n" % error.retry_after
            connection.send(*(errors[error.fault] if isinstance(error.fault, str) else error.fault), header)

    def _send_reply(self, connection, call, reply):
        provider = self.behavior.provider
        reply = replace(reply, content=reply.content if call.tool else self.behavior.content_prefix + reply.text)
        output_tokens = reply.output_tokens or (call.max_tokens if reply.stop == "length" else len(reply.text) // 4 + 1)
        body = ENCODERS.get(provider, encode_chat)(reply, call, call.size // 4, output_tokens)
        if not call.stream:
            connection.send(200, body)
            return
        if reply.then:
            body = body[: len(body) // 2] + [ERRORS[provider]["500"][1]] * (reply.then == "error")
        frames = [encode_frame(provider, event) for event in body]
        if provider not in ENCODERS and not reply.then:
            frames.append(b"data: [DONE]\n\n")
        kind = b"application/x-ndjson" if provider == "ollama" else b"text/event-stream"
        connection.write(b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n\r\n" % kind)
        for chunk in frames + [b""] * (reply.then != "stall"):
            connection.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def _get_metadata(self, path, body):
        size = self.behavior.context_tokens
        if body:
            return 200, {"tokens": [0] * (len(body) // 4)}
        if path == "/server_info" and self.behavior.version:
            return 200, {"version": self.behavior.version}
        if path == "/props":
            metadata = {"total_slots": self.behavior.capacity, "modalities": {"vision": self.behavior.vision}}
            return 200, {"default_generation_settings": {"n_ctx": size}} | metadata
        if path.endswith("/models"):
            return 200, {"data": [{"id": "scripted", "max_model_len": size}]}
        sizes = {"tgi": "max_total_tokens", "anthropic": "max_input_tokens", "gemini": "inputTokenLimit"}
        return (200, {sizes[self.behavior.provider]: size}) if self.behavior.provider in sizes else (404, {})


class _Connection(asyncio.Protocol):
    """A minimal HTTP server, which must use far less CPU than the worker under measurement."""

    def __init__(self, engine):
        self._engine, self._buffer = engine, b""

    def connection_made(self, transport):
        self.transport = transport
        self._engine.connections.add(self)

    def connection_lost(self, error):
        self._engine.connections.discard(self)

    def data_received(self, data):
        self._buffer += data
        head, found, body = self._buffer.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if found and len(body) >= (int(length[1]) if length else 0):
            self._buffer = b""
            self._engine.handle_request(self, head, body)

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def send(self, status, body, header=b""):
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        head = b"HTTP/1.1 %d X\r\ncontent-type: application/json\r\ncontent-length: %d\r\n" % (status, len(body))
        self.write(head + header + b"\r\n" + body)


async def _start_server(engine, host, port, ssl=None):
    return await asyncio.get_running_loop().create_server(
        lambda: _Connection(engine), host, port, backlog=4096, ssl=ssl
    )


class _Server:
    host = "127.0.0.1"

    @property
    def url(self):
        return f"http://{self.host}:{self.port}/v1"

    def build_entry(self, **settings):
        """A `[[models]]` entry for this server."""
        return {"provider": self.provider, "model": "scripted", "urls": [self.url], **settings}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class ScriptedServer(_Server):
    """`script(call)` handles document requests; it may be async, and returns content or a ScriptedReply or Error."""

    def __init__(self, script=None, *, host="127.0.0.1", port=0, ssl=None, **behavior):
        self._engine = _Engine(script, ServerBehavior(**behavior), keep_calls=True)
        self.host, self.port, self.provider = host, port, self._engine.behavior.provider
        self.counts, self.all_calls = self._engine.counts, self._engine.calls
        self._ssl, self._thread = ssl, None

    @property
    def calls(self):
        return [call for call in list(self.all_calls) if call.kind == "document"]

    def configure(self, **changes):
        self._engine.behavior = replace(self._engine.behavior, **changes)
        if self._thread:
            self._loop.call_soon_threadsafe(self._engine.configure)

    def start(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._run_server(ready)), daemon=True)
        self._thread.start()
        assert ready.wait(30), "the scripted server did not start"

    def kill(self):
        """Stop the server; `start` restarts it on the same port."""
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._thread, self._engine._busy = None, 0

    async def _run_server(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await _start_server(self._engine, self.host, self.port, self._ssl)
        self.port = server.sockets[0].getsockname()[1]
        ready.set()
        await self._stop.wait()
        server.close()
        for connection in list(self._engine.connections):
            connection.transport.abort()


class ScriptedProcess(_Server):
    def __init__(self, *, port=0, **behavior):
        self._behavior, self.port, self.provider = behavior, port, ServerBehavior(**behavior).provider

    def configure(self, **changes):
        request = urllib.request.Request(f"http://{self.host}:{self.port}/control", json.dumps(changes).encode())
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
            return Counter(json.load(response))

    @property
    def counts(self):
        return self.configure()

    def start(self):
        command = [sys.executable, "-m", "tests.support.scripted", str(self.port), json.dumps(self._behavior)]
        root = Path(__file__).parents[2]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def kill(self):
        """Stop the server; `start` restarts it on the same port."""
        with self.process:
            self.process.kill()


async def _run_process(port="0", behavior="{}"):
    server = await _start_server(
        _Engine(None, ServerBehavior(**json.loads(behavior)), keep_calls=False), "127.0.0.1", int(port)
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # So that it never outlives the test that started it.


if __name__ == "__main__":
    uvloop.run(_run_process(*sys.argv[1:]))
