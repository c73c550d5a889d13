"""Finds a program on PATH, or else installs it from conda-forge into the cache."""

import asyncio
import functools
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from stack import cache
from stack.errors import MissingProgramError, StackError


@dataclass(frozen=True)
class Program:
    package: str | None
    """The conda-forge match spec, or None if only the system package manager has the program."""
    min_version: tuple[int, ...] = ()
    """The minimum version of a copy on PATH."""
    version_flag: str = "--version"
    required_option: str = ""
    """An option that a copy on PATH must list in `--help`, for programs without a usable version number."""
    aliases: tuple[str, ...] = ()


PROGRAMS = {
    "java": Program("openjdk 25.*", min_version=(25,)),
    "keytool": Program("openjdk 25.*"),
    "mvn": Program("maven 3.*", min_version=(3, 10)),
    "redis-server": Program("redis-server >=7", min_version=(7,)),
    "valkey-server": Program("valkey-server >=8", min_version=(8,)),
    "llama-server": Program("llama.cpp >=9000 cpu*", required_option="--cache-ram"),
    "ollama": Program("ollama * cpu*"),
    "helm": Program("kubernetes-helm >=3", min_version=(3,), version_flag="version"),
    "prometheus": Program("prometheus >=2.34", min_version=(2, 34)),
    "promtool": Program(None, min_version=(2, 34)),
    "docker-compose": Program("docker-compose >=2", min_version=(2,)),
    "kube-apiserver": Program("kubernetes-server >=1.30", min_version=(1, 30)),
    "etcd": Program("etcd >=3.4", min_version=(3, 4)),
    "nginx": Program("nginx >=1.22", min_version=(1, 22), version_flag="-v"),
    "chromium": Program(None, aliases=("chromium-browser", "google-chrome")),
}


@functools.cache
def find_program(name: str) -> Path:
    """Return the path of a program in `PROGRAMS`, installing it first if need be."""
    if name not in PROGRAMS:
        raise StackError(f"Unknown program {name!r}. Known: {', '.join(PROGRAMS)}.")
    program = PROGRAMS[name]
    for command in (name, *program.aliases):
        if (found := shutil.which(command)) and _is_supported(found, program):
            return Path(found)
    if program.package is None:
        raise MissingProgramError(f"{name} is not on PATH. Install it with your system's package manager.")
    install = functools.partial(install_package, program.package)
    return cache.ensure_built(f"programs/{program.package.split()[0]}", install) / "bin" / name


def _is_supported(path: str, program: Program) -> bool:
    if program.required_option:
        return program.required_option in subprocess.run([path, "--help"], capture_output=True, text=True).stdout
    if not program.min_version:
        return True
    result = subprocess.run([path, program.version_flag], capture_output=True, text=True)
    # The first release of each Java has no dot: "openjdk 21 2023-09-19".
    version = re.search(r"\d+(\.\d+)+|(?<=jdk )\d+|(?<=java )\d+", result.stdout + result.stderr)
    if result.returncode != 0 or version is None:
        return False
    return tuple(map(int, version[0].split("."))) >= program.min_version


def install_package(package: str, prefix: Path) -> None:
    """Install the conda-forge match spec `package` and its dependencies into `prefix`."""
    import rattler

    async def install_packages() -> None:
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        cache.print_status(f"  {len(records)} packages, {sum(record.size or 0 for record in records) >> 20} MB")
        await rattler.install(records, prefix, cache_dir=cache.get_root() / "packages")

    cache.print_status(f"Installing {prefix.name} from conda-forge into {prefix}")
    try:
        # Use a separate thread, because the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, install_packages()).result()
    except Exception as error:  # rattler's errors have no common base
        raise StackError(f"Could not install {package!r} from conda-forge: {error}") from error
