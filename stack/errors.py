"""Errors that the user can fix."""

from pathlib import Path


class StackError(Exception):
    """Shown as a message, without a traceback."""


class MissingProgramError(StackError):
    """A program that is not on PATH and that conda-forge does not have."""


def format_log_tail(log: Path) -> str:
    return "\n".join([f"The end of {log}:", *log.read_text(errors="replace").splitlines()[-20:]])
