"""The servers on the well-known ports, which outlive the command that starts them and serve every clone."""

from pathlib import Path

from stack import cache, models
from stack.kafka import Kafka
from stack.llama import Llama
from stack.redis import Redis
from stack.server import Server


def ensure_kafka() -> Kafka:
    server = _create_kafka()
    _start_server(server)
    return server


def ensure_redis() -> Redis:
    server = _create_redis()
    _start_server(server)
    return server


def ensure_llama(model: str | None = None) -> Llama:
    """Serve `model`, in place of any other. Without one, keep what is running or else start the default."""
    directory = _get_directory("llama")
    model_file = directory / "model"
    with cache.lock_directory(directory):
        running = model_file.read_text() if _create_llama().processes[0].pid is not None else None
        server = _create_llama(model or running or models.DEFAULT)
        if server.model != running:
            if running:
                models.resolve_gguf(server.model)  # Validate the name before stopping the running server.
                server.stop()
            directory.mkdir(exist_ok=True)
            model_file.write_text(server.model)
        server.start()
    return server


def stop_servers(*, delete_data: bool = False) -> list[str]:
    """Stop the shared servers, and return the names of those that were running."""
    stopped = []
    for server in (_create_llama(), _create_redis(), _create_kafka()):
        with cache.lock_directory(server.directory):
            stopped += [process.name for process in server.processes if process.pid is not None]
            if delete_data:
                server.remove()
            else:
                server.stop()
    return stopped


def _create_kafka() -> Kafka:
    return Kafka(port=9092, directory=_get_directory("kafka"))


def _create_redis() -> Redis:
    return Redis(port=6379, directory=_get_directory("redis"))


def _create_llama(model: str = models.DEFAULT) -> Llama:
    return Llama(model, port=8080, directory=_get_directory("llama"))


def _get_directory(name: str) -> Path:
    return cache.get_root() / "run" / name


def _start_server(server: Server) -> None:
    with cache.lock_directory(server.directory):
        server.start()
