"""The sandbox subprocess: runs jobs from standard input until EOF."""

import os
import pickle
import resource
import signal
import struct
import sys
from importlib import import_module
from pkgutil import resolve_name

from strictstream.core.errors import StrictstreamError, Unavailable
from strictstream.text.errors import DocumentLimitError, UnreadableError

LENGTH = struct.Struct("!Q")
_PR_SET_PDEATHSIG = 1


def serve_jobs(seconds: float, max_memory_bytes: int, niceness: int) -> None:
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Keep library output out of the response stream.
    _apply_limits(max_memory_bytes, niceness)
    import_module("strictstream.documents.jobs")  # Preload the native libraries.
    response = b""  # An empty first response signals readiness.
    while True:
        responses.write(LENGTH.pack(len(response)))
        responses.write(response)
        responses.flush()
        if not (header := sys.stdin.buffer.read(LENGTH.size)):
            return
        # An unhandled SIGPROF kills the process even while native code holds the GIL.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        response = pickle.dumps(_run_job(sys.stdin.buffer.read(*LENGTH.unpack(header)), max_memory_bytes))


def _apply_limits(max_memory_bytes: int, niceness: int) -> None:
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would contain the document.
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))


def _run_job(job: bytes, max_memory_bytes: int) -> tuple[object, Exception | None]:
    try:
        function, args = pickle.loads(job)
        return (resolve_name(function) if isinstance(function, str) else function)(*args), None
    except StrictstreamError as error:
        return None, error
    except MemoryError:
        return None, DocumentLimitError("parsing ran out of memory", "parser_memory_bytes", max_memory_bytes)
    except ImportError as error:
        return None, Unavailable(f"a parser is not installed properly: {error}")
    except Exception as error:
        return None, UnreadableError(f"the file is corrupt: its parser failed with {type(error).__name__}")


if __name__ == "__main__":
    serve_jobs(float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
