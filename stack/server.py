"""Server processes with their state in a directory, so that later commands can find them."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from stack.errors import StackError, format_log_tail

HOST = "127.0.0.1"
START_TIMEOUT = 180
STOP_TIMEOUT = 30

_allocated_ports: set[int] = set()


def is_port_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def allocate_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        if port not in _allocated_ports and is_port_free(port):
            _allocated_ports.add(port)
            return port


def wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Process:
    """A detached process with its log and its pid file in one directory.

    The process inherits a lock on the pid file and holds it for life. An unlocked file is therefore stale,
    and a pid that the system has since given to another program is never signalled.
    """

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.directory = directory
        self.log = directory / "log"
        self._pid_file = directory / "pid"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """The process id, or None if it is not running."""
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read())
        return None

    def start(self, command: Sequence[str | Path]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._pid_file.open("w") as pid_file, self.log.open("w") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(self._child.pid))

    def require_port(self, port: int) -> None:
        if not is_port_free(port):
            raise StackError(
                f"{self.name} needs port {port}, which another program is using. "
                f"`lsof -i :{port}` names it; stop it and try again."
            )

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        finished = wait_until(lambda: self.pid is None or is_ready(), START_TIMEOUT)
        if finished and self.pid is not None:
            return
        problem = "exited while starting" if finished else f"was not ready within {START_TIMEOUT} s"
        raise StackError(f"{self.name} {problem}. {format_log_tail(self.log)}")

    def stop(self) -> None:
        self._send_signal(signal.SIGTERM)
        self.kill()

    def kill(self) -> None:
        self._send_signal(signal.SIGKILL)
        if self._child is not None:
            self._child.wait()

    def _send_signal(self, signal_number: signal.Signals) -> None:
        if (pid := self.pid) is not None:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal_number)
            wait_until(lambda: self.pid is None, STOP_TIMEOUT)


class Server(ABC):
    """One or more processes. As a context manager it starts them, and leaves neither process nor data behind."""

    processes: list[Process]

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory or Path(tempfile.mkdtemp(prefix="strictstream-stack-"))

    @abstractmethod
    def start(self) -> None:
        """Start the stopped processes, and wait until all are ready."""

    def stop(self) -> None:
        for process in self.processes:
            process.stop()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()

    def restart(self, *, keep_data: bool = True) -> None:
        """Stop cleanly and start again on the same ports. For a crash, call `kill` and then `start`."""
        if keep_data:
            self.stop()
        else:
            self.remove()
        self.start()

    def remove(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
