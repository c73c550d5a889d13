"""llama.cpp's server."""

import http.client
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from stack import models, programs
from stack.server import HOST, Process, Server, allocate_port

# Four slots share one KV cache, so that a long prompt can use the other slots' free context.
_OPTIONS = ["--parallel", "4", "--ctx-size", "16384", "--kv-unified"]
# Cap the prompt cache (default 8 GB), and disable busy polling on cores that Kafka needs.
_OPTIONS += ["--cache-ram", "512", "--poll", "0"]
# conda-forge's build converts the default F16 KV cache in software, which makes generation four times slower.
_OPTIONS += ["--flash-attn", "on", "--cache-type-k", "q8_0", "--cache-type-v", "q8_0"]


class Llama(Server):
    """`model` is a Hugging Face name or a GGUF file. `args` override the server's options."""

    def __init__(
        self,
        model: str = models.DEFAULT,
        args: Sequence[str] = (),
        *,
        port: int | None = None,
        directory: Path | None = None,
    ) -> None:
        super().__init__(directory)
        self.model = model
        self.port = port or allocate_port()
        self.url = f"http://{HOST}:{self.port}/v1"
        self.processes = [Process("llama.cpp", self.directory)]
        self._args = args

    def start(self) -> None:
        [process] = self.processes
        if process.pid is None:
            process.require_port(self.port)
            model = ["--model", str(models.resolve_gguf(self.model)), "--alias", self.model]
            address = ["--host", HOST, "--port", str(self.port)]
            process.start([programs.find_program("llama-server"), *model, *address, *_OPTIONS, *self._args])
        process.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=5)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
