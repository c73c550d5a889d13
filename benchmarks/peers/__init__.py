"""The other tools that we measure against. Each runs in an environment of its own, pinned by its lock file.

A lock is `uv pip compile` of the framework with instructor, openai[aiohttp] and uvloop.
"""

import subprocess
import sys
from hashlib import sha256
from pathlib import Path

from stack import cache

FOLDER = Path(__file__).parent


def build_command(environment: str, script: str) -> list[str]:
    """Installs the environment into the cache folder on first use."""
    lock = FOLDER / f"{environment}.lock"

    def install_environment(directory: Path) -> None:
        cache.print_status(f"Installing the packages in {lock.name} into {directory}")
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, directory], check=True)
        options = ["--compile-bytecode", "--python", directory / "bin/python", "--requirement", lock]
        subprocess.run([*uv, "pip", "install", *options], check=True)

    directory = cache.ensure_built(
        f"peer-{environment}-{sha256(lock.read_bytes()).hexdigest()[:8]}", install_environment
    )
    return [str(directory / "bin/python"), str(FOLDER / f"{script}.py")]
