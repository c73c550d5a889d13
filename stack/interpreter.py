"""Finds or installs the Python version in `.python-version`. Runs on any Python from 3.11, with no packages."""

import importlib.util
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from stack import cache, programs

_ROOT = Path(__file__).parents[1]


def find_python() -> Path:
    """Return the running interpreter or one on PATH if it has the required version, else install conda-forge's."""
    version = (_ROOT / ".python-version").read_text().strip()
    for candidate in (sys.executable, shutil.which(f"python{version}")):
        # A version manager's shim can be on PATH without the interpreter behind it.
        if candidate and _read_version(candidate).startswith(f"Python {version}."):
            return Path(candidate)

    def install_python(prefix: Path) -> None:
        _load_installer()
        programs.install_package(f"python {version}.* *_cp{version.replace('.', '')}", prefix)

    return cache.ensure_built(f"programs/python-{version}", install_python) / "bin" / f"python{version}"


def _read_version(interpreter: str) -> str:
    return subprocess.run([interpreter, "--version"], capture_output=True, text=True).stdout


def _load_installer() -> None:
    """Make py-rattler importable, at the version and hashes in the demo's lock file."""
    if importlib.util.find_spec("rattler"):
        return

    def install_rattler(directory: Path) -> None:
        lock = (_ROOT / "requirements/demo.lock").read_text()
        [requirement] = re.findall(r"^py-rattler==(?:.*\\\n)*.*", lock, re.MULTILINE)
        (directory / "requirements.txt").write_text(requirement)
        venv.create(directory / "venv", with_pip=True, symlinks=True)
        options = ["--quiet", "--no-deps", "--target", "packages", "--requirement", "requirements.txt"]
        subprocess.run(
            [directory / "venv/bin/python", "-m", "pip", "install", *options],
            cwd=directory,
            stdout=sys.stderr,
            check=True,
        )

    directory = cache.ensure_built(f"programs/rattler-{sys.implementation.cache_tag}", install_rattler)
    sys.path.append(str(directory / "packages"))
