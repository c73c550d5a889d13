"""Redis or Valkey."""

import socket
from collections.abc import Sequence
from pathlib import Path

from stack import programs
from stack.server import HOST, Process, Server, allocate_port


class Redis(Server):
    """Saves its data on a clean stop and loses it when killed, unless `args` has `--appendonly yes`."""

    def __init__(
        self,
        args: Sequence[str] = (),
        *,
        program: str = "redis-server",
        port: int | None = None,
        directory: Path | None = None,
    ) -> None:
        super().__init__(directory)
        self.port = port or allocate_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.processes = [Process("Redis", self.directory)]
        self._program = program
        self._args = args

    def start(self) -> None:
        [process] = self.processes
        if process.pid is None:
            process.require_port(self.port)
            defaults = ["--bind", HOST, "--port", str(self.port), "--save", "3600 1"]
            process.start([programs.find_program(self._program), *defaults, *self._args])
        process.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False
