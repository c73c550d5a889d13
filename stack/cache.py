"""The cache directory, outside the source tree and shared by all clones."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def get_root() -> Path:
    if override := os.environ.get("STACK_CACHE"):
        return Path(override).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().resolve() / "strictstream"


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive inter-process lock on `directory`."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f"{directory.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print_status(f"Waiting for another process that is preparing {directory.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_built(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, calling `build` on it unless an earlier build completed.

    A marker file records completion, because installed conda packages cannot be relocated.
    """
    directory = get_root() / name
    marker = directory / ".complete"
    with lock_directory(directory):
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            marker.touch()
    return directory
