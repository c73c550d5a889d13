"""Turns raw documents into typed, checked events. See docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strictstream.api import Client, Event, extract, verify, verify_async
    from strictstream.core.errors import SettingsError, StrictstreamError, Unavailable
    from strictstream.core.outcome import Evidence, Failed, Problem, Reason, Usage
    from strictstream.local_verify import Verification
    from strictstream.settings import Settings, load_settings

__all__ = [
    "Client",
    "Event",
    "Evidence",
    "Failed",
    "Problem",
    "Reason",
    "Settings",
    "SettingsError",
    "StrictstreamError",
    "Unavailable",
    "Usage",
    "Verification",
    "extract",
    "load_settings",
    "verify",
    "verify_async",
]

_MODULES = ("core.outcome", "core.errors", "settings", "api")

if not TYPE_CHECKING:
    # Import lazily, so that the CLI and the parser subprocesses start quickly.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'strictstream' has no attribute {name!r}")
        modules = (import_module(f"strictstream.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
