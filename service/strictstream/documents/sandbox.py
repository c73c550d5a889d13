"""A subprocess pool that isolates the worker from parser crashes and hangs.

multiprocessing is not used: it re-runs the user's main script, and one dead child breaks its whole pool.
"""

import asyncio
import os
import pickle
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from strictstream.core.errors import Unavailable
from strictstream.documents.settings import DocumentSettings
from strictstream.documents.subprocess_main import LENGTH
from strictstream.text.errors import UnreadableError

# The limit is CPU time, so that load fails no document. This multiple of it in wall-clock time is a hang.
_WALL_CLOCK_FACTOR = 30
# An allowlist, because `api_key_env` may name any variable, and parsers run native code on untrusted files.
_INHERITED_VARIABLES = (
    *("PATH", "HOME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONHOME", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
)


class ParserTimeoutError(Exception):
    """A job exceeded its time limit, and its process was killed."""


class Sandbox:
    """Runs jobs in up to `settings.processes` subprocesses, started on demand, with `seconds` of CPU per job."""

    def __init__(self, settings: DocumentSettings, seconds: float, *, background: bool = False) -> None:
        self._seconds = seconds
        self._arguments = [str(cap) for cap in (seconds, settings.parser_memory_bytes, 10 if background else 0)]
        self._semaphore = asyncio.Semaphore(settings.processes)
        self._jobs = 0  # Jobs that hold the semaphore.
        self._free: asyncio.Queue[Process | Unavailable] = asyncio.Queue()
        self._processes: set[Process] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._supply = 0  # Starting or busy processes, plus the entries of `_free`.
        self._closed = False

    async def run(self, function: str | Callable[..., object], *args: object) -> Any:
        """Call a picklable `function`. Pass it as `module:function` to avoid importing its module in this process."""
        async with self._semaphore:
            self._jobs += 1
            try:
                job = pickle.dumps((function, args))
                # Retry once: the kernel or an operator may have killed the process.
                response = await self._try_job(job) or await self._try_job(job)
            finally:
                self._jobs -= 1
        if response is None:
            raise UnreadableError("the file crashed its parser: it is corrupt, or needs more than parser_memory_bytes")
        result, error = pickle.loads(response)
        if error:
            raise error
        return result

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._starting)
        await asyncio.gather(*(self._stop_process(process) for process in list(self._processes)))

    async def _try_job(self, job: bytes) -> bytes | None:
        """Return the pickled response, or None if the process died."""
        process = await self._acquire_process()
        assert process.stdin
        response = None
        try:
            async with asyncio.timeout(self._seconds * _WALL_CLOCK_FACTOR):
                process.stdin.write(LENGTH.pack(len(job)))
                process.stdin.write(job)
                response = await _read_response(process)
        except asyncio.IncompleteReadError, ConnectionError:
            if await process.wait() == -signal.SIGPROF:
                raise ParserTimeoutError from None
            self._check_open()
        except TimeoutError:
            raise ParserTimeoutError from None
        finally:
            if response is None:
                self._supply -= 1
                self._scale_up(self._jobs - 1)
                await self._stop_process(process)
            else:
                self._free.put_nowait(process)
        return response

    async def _acquire_process(self) -> Process:
        """Wait for an idle or newly started process, whichever is ready first."""
        while True:
            self._check_open()
            self._scale_up(self._jobs)
            process = await self._free.get()
            if isinstance(process, Unavailable):
                self._supply -= 1
                raise process
            if process.returncode is None and process.stdin and not process.stdin.is_closing():
                return process
            self._supply -= 1
            self._processes.discard(process)

    def _scale_up(self, demand: int) -> None:
        while self._supply < demand:
            self._supply += 1
            task = asyncio.create_task(self._start_process())
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)

    async def _start_process(self) -> None:
        try:
            self._check_open()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "strictstream.documents.subprocess_main", *self._arguments),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,  # Parser warnings contain document text.
                env=_build_environment(),
                start_new_session=True,  # SIGINT must reach only the worker, which then drains its documents.
                limit=1 << 40,  # A stream paused at its buffer limit would never report EOF.
            )
            self._processes.add(process)
            await _read_response(process)
        except Unavailable as error:
            self._free.put_nowait(error)
        except OSError as error:
            self._free.put_nowait(Unavailable(f"cannot start a parser subprocess: {error.strerror}"))
        except asyncio.IncompleteReadError:
            self._processes.discard(process)
            self._free.put_nowait(
                Unavailable(f"a parser subprocess exited at startup with status {await process.wait()}")
            )
        else:
            self._free.put_nowait(process)

    async def _stop_process(self, process: Process) -> None:
        self._processes.discard(process)
        with suppress(ProcessLookupError):
            process.kill()
        assert process.stdin
        process.stdin.close()
        await process.wait()

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable("the sandbox is closed")


def _build_environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return inherited | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


async def _read_response(process: Process) -> bytes:
    assert process.stdout
    (length,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
    return await process.stdout.readexactly(length)
