"""Checks that a replica is up and enforces constraints: at start-up, and after a reply violates one."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson
import structlog

from strictstream.models.balancer import LoadBalancer
from strictstream.models.call import PING, Constraint, Grammar, JsonShape, Message, Reply, Request, StopReason
from strictstream.models.client import ModelClient
from strictstream.models.errors import ERROR_HINTS, TRANSIENT_ERRORS, ContextOverflowError, ErrorCause, ProviderError
from strictstream.models.providers.metadata import fetch_metadata, has_unbounded_grammar_cache
from strictstream.models.replica import Replica

log = structlog.get_logger()

_PROMPT = (Message("system", "Answer in compact JSON."), Message("user", "Give any short code."))
_PROBE_MAX_TOKENS = 128
_CHECK_TIMEOUT = 60
_NO_GRAMMARS = "grammars are not enforced, so plain JSON is asked for"
_UNBOUNDED_CACHE = "this server version never frees a compiled grammar; upgrade it to use per-document grammars"
_MAX_PROBE_ATTEMPTS = 8
_CONSTANT_CODE = "k7e41c9"


@dataclass(frozen=True, slots=True)
class ReplicaReport:
    """The result of checking one server. It contains no document text."""

    url: str
    problem: str | None  # None if the server is usable.
    notes: tuple[str, ...] = ()
    context_tokens: int | None = None


class CapabilityProber:
    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._settings = client.settings
        self.grammars_in_use = False  # From then on, a replica without grammar support is ejected.
        self.shapes: Sequence[JsonShape] | None = None  # None while probing is disabled.

    async def send_ping(self, replica: Replica) -> None:
        self._client.counters.canaries += 1
        await self._send_request(replica, PING)

    async def _refresh_metadata(self, replica: Replica) -> None:
        replica.metadata = await fetch_metadata(replica.endpoint, self._settings) or replica.metadata

    async def verify_replica(self, replica: Replica) -> None:
        """Raises ProviderError unless `replica` can accept requests."""
        await self._refresh_metadata(replica)  # It may have restarted with other flags.
        if self._client.capabilities.grammar and await has_unbounded_grammar_cache(replica.endpoint, self._settings):
            self._disable_grammars(replica, _UNBOUNDED_CACHE)
        if self.shapes is None or replica.verified:
            return
        started_at = time.monotonic()
        await self._probe_enforcement(replica, self.shapes)
        replica.verified, replica.probed_at = True, started_at

    async def _probe_enforcement(self, replica: Replica, shapes: Sequence[JsonShape] = ()) -> None:
        """Raises ProviderError unless `replica` enforces the constraints in use and accepts `shapes`."""
        await self._probe_schemas(replica, shapes)
        if self._client.capabilities.grammar and not await self._probe_grammar(replica):
            self._disable_grammars(replica, _NO_GRAMMARS)

    def _disable_grammars(self, replica: Replica, reason: str) -> None:
        """Fall back to JSON at start-up. Raises ProviderError once grammars are in use."""
        if self.grammars_in_use:
            raise ProviderError(ErrorCause.NOT_ENFORCING, "grammars", detail=reason)
        log.warning(reason, model=self._settings.model, replica=replica.endpoint.name)
        self._client.capabilities = replace(self._client.capabilities, grammar=False)

    async def check_replica(self, replica: Replica, shapes: Sequence[JsonShape]) -> ReplicaReport:
        notes = [
            f'{shape.name} falls to method "{mode.kind}": {mode.fallback_reason}'
            for shape in shapes
            if (mode := self._client.output_modes.select_mode(shape)).fallback_reason
        ]
        problem = None
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT):
                await self.send_ping(replica)
            await self._refresh_metadata(replica)
            await self._probe_schemas(replica, shapes)
            if self._client.capabilities.grammar and not await self._probe_grammar(replica):
                notes.append(_NO_GRAMMARS)
            if await has_unbounded_grammar_cache(replica.endpoint, self._settings):
                notes.append(_UNBOUNDED_CACHE)
        except TimeoutError:
            problem = f"no response in {_CHECK_TIMEOUT} s"
        except ProviderError as error:
            problem = self.describe_error(error)
        reported_tokens = replica.metadata.context_tokens if replica.metadata else None
        context_tokens = self._client.capabilities.context_tokens or reported_tokens
        return ReplicaReport(replica.endpoint.name, problem, tuple(notes), context_tokens)

    def describe_error(self, error: ProviderError) -> str:
        """Only for errors of pings and probes, whose `detail` cannot quote a document."""
        hint = ERROR_HINTS.get(error.cause)
        return f"{error}; {hint}" if hint else self._client.describe_error(error)

    async def verify_reply(self, replica: Replica, request: Request, reply: Reply, balancer: LoadBalancer) -> None:
        """Probe `replica` if `reply` violates its constraint. If the probe fails, eject it and raise ProviderError."""
        if self.shapes is None or self._satisfies_constraint(request, reply):
            return
        received_at = time.monotonic()
        replica.unverified_reply_count += 1
        try:
            async with replica.probe_lock:
                # Concurrent violations share one probe, provided that it started after their replies arrived.
                if replica.verified and replica.probed_at < received_at:
                    await self._reprobe_replica(replica, balancer)
        finally:
            replica.unverified_reply_count -= 1
        if not replica.verified or replica.probed_at < received_at:
            raise ProviderError(ErrorCause.NOT_ENFORCING, "reply discarded")

    async def _reprobe_replica(self, replica: Replica, balancer: LoadBalancer) -> None:
        for attempt in range(1, _MAX_PROBE_ATTEMPTS + 1):
            started_at = time.monotonic()
            try:
                await self._probe_enforcement(replica)
            except ProviderError as error:
                # A transient error is no evidence against the reply, which has been paid for.
                if error.cause in TRANSIENT_ERRORS and attempt < _MAX_PROBE_ATTEMPTS:
                    await asyncio.sleep(error.retry_after)
                    continue
                replica.verified = False
                balancer.eject_replica(replica, error)
            else:
                replica.probed_at = started_at
            return

    def _satisfies_constraint(self, request: Request, reply: Reply) -> bool:
        shape = request.constraint
        if reply.stop is StopReason.REFUSED or shape is None:
            return True
        if not isinstance(shape, JsonShape):  # The client reports a Choice mismatch as FAILED.
            matches = request.matches_grammar
            return reply.stop is StopReason.DONE and (not matches or matches(reply.text))
        is_valid = self._client.output_modes.select_mode(shape).is_valid
        try:
            return is_valid is None or is_valid(orjson.loads(reply.text))
        except ValueError:
            return False

    async def _probe_schemas(self, replica: Replica, shapes: Sequence[JsonShape]) -> None:
        """Servers ignore unknown fields, so require a random code that only the constraint can produce."""
        method, methods = self._settings.output_method, self._settings.profile.methods
        if method in ("constrained", "tool"):
            code = _CONSTANT_CODE if self._settings.profile.compiles_slowly else _generate_code()
            properties = {"code": {"type": "string", "enum": [code]}}
            schema = {"type": "object", "properties": properties, "required": ["code"]}
            hint = f'check the provider, or set method = "{methods[methods.index(method) + 1]}"'
            description = f'method "{method}" ({hint})'
            reply = await self._send_probe(replica, JsonShape("probe", schema), _PROBE_MAX_TOKENS, description)
            if not _contains_code(reply, code):
                if reply.stop is StopReason.LENGTH and not reply.text.strip():
                    hint = "the reply was empty at max_tokens; if the model thinks first, set reasoning_tokens"
                detail = f'the server does not enforce method "{method}": {hint}'
                raise ProviderError(ErrorCause.NOT_ENFORCING, detail=detail)
        for shape in shapes:
            await self._send_probe(replica, shape, 1, f"the schema {shape.name}")

    async def _probe_grammar(self, replica: Replica) -> bool:
        code = _generate_code()
        try:
            reply = await self._send_probe(replica, Grammar(f'root ::= "{code}"'), _PROBE_MAX_TOKENS, "grammars")
        except ProviderError as error:
            if error.cause is not ErrorCause.REQUEST_REFUSED:
                raise
            return False
        return reply.stop is StopReason.DONE and reply.text == code

    async def _send_probe(self, replica: Replica, constraint: Constraint, max_tokens: int, description: str) -> Reply:
        try:
            return await self._send_request(replica, Request(_PROMPT, constraint, max_tokens, logprobs=1))
        except ProviderError as error:
            if error.cause is not ErrorCause.REQUEST_REFUSED:
                raise
            raise ProviderError(error.cause, detail=f"the server refuses {description}: {error.detail}") from None

    async def _send_request(self, replica: Replica, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                return await self._client.send_request(replica.endpoint, request)
        except TimeoutError:
            raise ProviderError(ErrorCause.TIMEOUT, "timeout_seconds") from None
        except ContextOverflowError:
            raise ProviderError(ErrorCause.REQUEST_REFUSED, detail="a minimal prompt overflows the context") from None


def _generate_code() -> str:
    return "k" + secrets.token_hex(3)


def _contains_code(reply: Reply, code: str) -> bool:
    # A weak model may emit endless whitespace after the value, even under enforcement.
    return "".join(reply.text.split()).removesuffix("}") == f'{{"code":"{code}"'
