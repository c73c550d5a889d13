import sys

import pytest

from stack import MissingProgramError, interpreter, programs

find = programs.find_program.__wrapped__  # Bypass functools.cache.


@pytest.fixture
def path(empty_cache, monkeypatch):
    directory = empty_cache / "path"
    directory.mkdir()
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.setattr(programs, "install_package", lambda package, prefix: None)
    return directory


@pytest.mark.parametrize(
    ("name", "script", "used"),
    [
        ("java", "echo openjdk 25.0.3 2026-04-21", True),
        ("java", "echo openjdk 25 2025-09-16", True),
        ("java", "echo openjdk 21.0.7 2025-04-15", False),
        ("mvn", "echo Apache Maven 3.10.3", True),
        ("mvn", "echo Apache Maven 3.8.7", False),
        ("java", "echo Unable to locate a Java Runtime; exit 1", False),
        ("redis-server", "echo Redis server v=7.0.15 sha=00000000:0", True),
        ("redis-server", "echo Redis server v=6.2.14 sha=00000000:0", False),
        ("llama-server", "echo '-cram, --cache-ram N'", True),
        ("llama-server", "echo '-c, --ctx-size N'", False),
    ],
)
def test_program_on_path_requires_minimum_version(path, empty_cache, name, script, used):
    (path / name).write_text(f"#!/bin/sh\n{script}\n")
    (path / name).chmod(0o755)
    assert find(name).is_relative_to(path if used else empty_cache / "programs")


def test_missing_system_program_is_named(path):
    with pytest.raises(MissingProgramError, match="chromium is not on PATH"):
        find("chromium")


@pytest.mark.parametrize(
    ("script", "used"), [("echo Python 3.14.8", True), ("echo 'pyenv: command not found' >&2; exit 127", False)]
)
def test_required_python_is_found_or_installed_when_another_version_runs(path, empty_cache, monkeypatch, script, used):
    for name, body in {"python3": "echo Python 3.15.1", "python3.14": script}.items():
        (path / name).write_text(f"#!/bin/sh\n{body}\n")
        (path / name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(path / "python3"))
    assert interpreter.find_python() == (path if used else empty_cache / "programs/python-3.14/bin") / "python3.14"
