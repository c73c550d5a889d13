"""Records and replays model replies, so that a run can be rescored or calibrated without a server."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from hashlib import sha256
from itertools import starmap
from math import inf
from pathlib import Path
from typing import Any, Self

import orjson

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.outcome import Reason, Usage
from strictstream.models.base import Capabilities, Model
from strictstream.models.call import JsonShape, Reply, Request, StopReason, Token
from strictstream.models.errors import ContextOverflowError
from strictstream.models.providers.output_modes import OutputModeSelector
from strictstream.models.settings import ModelSettings, hash_model_settings

_HEADER = b'{"strictstream_replies":1}\n'
_HEADER_PATTERN = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"strictstream_replies"\s*:\s*1\s*\}')
_KEY_PATTERN = re.compile(rb'"key"\s*:\s*"([0-9a-f]+)"')
_KEY_LENGTH = 32


class Recording:
    """An append-only JSON Lines file. Only keys are kept in memory, because logprobs make replies large."""

    def __init__(self, path: Path, *, offline: bool = False) -> None:
        self.path = path
        self.offline = offline
        self._offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        try:
            self._file = self.path.open("rb" if self.offline else "a+b")
        except OSError as error:
            raise SettingsError(f"cannot open {self.path}: {error.strerror}") from None
        self._file.seek(0)
        first = line = self._file.readline()
        if first and not _HEADER_PATTERN.match(first):
            self._file.close()
            raise SettingsError(f"{self.path} is not a file of recorded replies, version 1")
        offset = len(first)
        for line in self._file:
            if key := _KEY_PATTERN.search(line):
                self._offsets[key[1].decode()] = offset
            offset += len(line)
        if not self.offline and not line.endswith(b"\n"):
            self._file.write(b"\n" if first else _HEADER)
            self._file.flush()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def get(self, key: str) -> Any:
        if key not in self._offsets:
            return None
        self._file.seek(self._offsets[key])
        try:
            return orjson.loads(self._file.readline())["value"]
        except orjson.JSONDecodeError:
            return None  # A line truncated by a killed run.

    def put(self, key: str, value: Any) -> None:
        line = orjson.dumps({"key": key, "value": value}, default=str, option=orjson.OPT_APPEND_NEWLINE)
        self._file.seek(0, 2)
        self._file.write(line)
        self._file.flush()
        self._offsets[key] = self._file.tell() - len(line)


class RecordedModel:
    """Replays replies from `recording`. On a miss, starts `upstream` and records its reply; None means offline."""

    paused = None

    def __init__(self, settings: ModelSettings, recording: Recording, upstream: Model | None = None) -> None:
        self.name = settings.model
        self.settings = settings
        self.capabilities = Capabilities.from_settings(settings)
        self.max_concurrency = settings.max_concurrency
        self._recording = recording
        self._upstream = upstream
        self._output_modes = OutputModeSelector(settings)
        self._settings_hash = hash_model_settings(settings)
        self._prices = settings.prices and settings.prices.model_dump(mode="json")
        self._shapes: Sequence[JsonShape] = ()
        self._start_task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._upstream:
            await self._upstream.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._upstream:
            await self._upstream.__aexit__(*exception)

    async def start(self, shapes: Sequence[JsonShape]) -> None:
        """Capabilities are recorded too, because they determine which requests are sent."""
        self._shapes = shapes
        key = self._derive_key("server", self.settings.vision)
        if self._recording.get(key) is None:
            probed = (await self._start_upstream()).capabilities
            self._recording.put(key, [probed.context_tokens, probed.grammar, probed.vision])
        context_tokens, grammar, vision = self._recording.get(key)
        context_tokens = self.settings.context_tokens or context_tokens
        self.capabilities = replace(self.capabilities, context_tokens=context_tokens, grammar=grammar, vision=vision)

    async def count_tokens(self, text: str) -> int:
        key = self._derive_key("tokens", text)
        if self._recording.get(key) is None:
            self._recording.put(key, await (await self._start_upstream()).count_tokens(text))
        return int(self._recording.get(key))

    async def complete_request(self, request: Request) -> Reply:
        constraint = type(request.constraint).__name__, request.constraint
        key = self._derive_key("reply", request.messages, constraint, request.max_tokens, request.logprobs)
        if (stored := self._recording.get(key)) is None:
            stored = await self._fetch_reply(request)
            # Identical concurrent requests all get the first reply, as they will on replay.
            if (earlier := self._recording.get(key)) is None:
                self._recording.put(key, stored)
            stored = earlier or stored
        return self._decode_reply(stored)

    def restore_data(self, shape: JsonShape, data: Any) -> Any:
        return self._output_modes.select_mode(shape).restore(data)

    async def _fetch_reply(self, request: Request) -> dict[str, Any]:
        upstream = await self._start_upstream()
        try:
            reply = await upstream.complete_request(request)
        except ContextOverflowError:
            return {"overflow": True}
        except DocumentError as error:
            return {"reason": error.reason, "message": error.message}
        return {
            "text": reply.text,
            "stop": reply.stop,
            "usage": [reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cost_usd],
            "prices": self._prices,
            "started_at": reply.started_at,
            "seconds": reply.seconds,
            "tokens": [(token.text, token.logprob, list(token.top_logprobs)) for token in reply.tokens],
        }

    def _decode_reply(self, stored: dict[str, Any]) -> Reply:
        if "overflow" in stored:
            raise ContextOverflowError
        if "reason" in stored:
            raise DocumentError(Reason(stored["reason"]), stored["message"])
        input_tokens, output_tokens, cost = stored["usage"]
        if stored["prices"] != self._prices:
            prices = self.settings.prices
            cost = prices and (input_tokens * prices.input + output_tokens * prices.output) / 1_000_000
        tokens = tuple(
            Token(*_decode_token(text, logprob), tuple(starmap(_decode_token, top_logprobs)))
            for text, logprob, top_logprobs in stored["tokens"]
        )
        usage = Usage(input_tokens, output_tokens, None if cost is None else Decimal(cost))
        return Reply(stored["text"], StopReason(stored["stop"]), usage, stored["started_at"], stored["seconds"], tokens)

    async def _start_upstream(self) -> Model:
        if self._upstream is None:
            raise SettingsError(
                f"{self._recording.path} lacks a reply of {self.name}: the cases, settings or prompts are not the "
                "recorded ones; run once without --offline"
            )
        self._start_task = self._start_task or asyncio.create_task(self._upstream.start(self._shapes))
        await self._start_task
        return self._upstream

    def _derive_key(self, *parts: object) -> str:
        return sha256(orjson.dumps([self._settings_hash, *parts], default=_encode_key_part)).hexdigest()[:_KEY_LENGTH]


def _encode_key_part(value: object) -> str:
    return sha256(value).hexdigest() if isinstance(value, bytes) else str(value)


def _decode_token(text: str, logprob: float | None) -> tuple[str, float]:
    return text, -inf if logprob is None else logprob  # JSON has no infinity.
