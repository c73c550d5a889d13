"""Logs go to stderr: JSON for a collector, and readable lines on a terminal.

Exception and library messages may contain document text or secrets, so only their source-code parts are logged:
types, locations and message templates.
"""

import logging
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

log = structlog.get_logger()

_MAX_FRAMES = 20
_PLACEHOLDER = re.compile(r"%[-#+ 0]*\d*(?:\.\d+)?[a-z]")
_LEADING_WORDS = re.compile(r"[A-Za-z ]*")


def configure_logs(level: str, format: str = "auto") -> None:
    """Configure structlog, and route standard-library logs, warnings and uncaught exceptions through it."""
    terminal = sys.stderr.isatty()
    readable = format == "text" or (format == "auto" and terminal)
    timestamper = structlog.processors.TimeStamper(fmt="iso")
    renderers: list[Processor] = [timestamper, _order_keys, structlog.processors.JSONRenderer()]
    if readable:
        timestamper = structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False)
        renderers = [timestamper, _escape_for_terminal, structlog.dev.ConsoleRenderer(colors=terminal, sort_keys=False)]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            _describe_exception,
            *renderers,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    logging.basicConfig(handlers=[_RedactingHandler()], level="INFO" if level == "debug" else "WARNING", force=True)
    warnings.showwarning = _show_warning
    sys.excepthook = lambda _type, error, _traceback: log.critical("uncaught_exception", exc_info=error)
    threading.excepthook = lambda hook_args: log.error("uncaught_exception", exc_info=hook_args.exc_value)
    sys.unraisablehook = lambda hook_args: log.error("uncaught_exception", exc_info=hook_args.exc_value)


def _describe_exception(_logger: object, _method: str, line: EventDict) -> EventDict:
    exc_info = line.pop("exc_info", None)
    error = sys.exception() if exc_info is True else exc_info[1] if isinstance(exc_info, tuple) else exc_info
    if isinstance(error, BaseException):
        line["error"], line["stack"] = type(error).__name__, list(_iter_stack(error, set()))
    return line


def _iter_stack(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Yield frames and exception types in traceback order, causes first."""
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for nested in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if nested is not None and id(nested) not in seen:
            yield from _iter_stack(nested, seen)
    for frame, number in list(traceback.walk_tb(error.__traceback__))[-_MAX_FRAMES:]:
        yield f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
    errno = error.errno if isinstance(error, OSError) else None
    yield type(error).__name__ + (f" (errno {errno})" if isinstance(errno, int) else "")


def _order_keys(_logger: object, _method: str, line: EventDict) -> EventDict:
    return {"timestamp": None, "level": None, "event": None, **line}


def _escape_for_terminal(_logger: object, _method: str, line: EventDict) -> EventDict:
    """Escape control characters: producers control document ids, which could carry terminal escape sequences."""
    stack = line.pop("stack", None)
    line = {key: _escape_value(value) for key, value in line.items()}
    return line | {"exception": "\n".join(f"    {step}" for step in stack)} if stack else line


def _escape_value(value: Any) -> Any:
    return repr(value)[1:-1] if isinstance(value, str) and not value.isprintable() else value


def _show_warning(
    message: object, category: type[Warning], filename: str, lineno: int, file: object = None, line: object = None
) -> None:
    log.warning("python_warning", category=category.__name__, place=f"{filename}:{lineno}")


class _RedactingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        context: dict[str, Any] = {"logger": record.name, "place": f"{record.pathname}:{record.lineno}"}
        if record.name.startswith("opentelemetry."):  # Its integer arguments are HTTP statuses, never document data.
            context["codes"] = [value for value in record.args or () if isinstance(value, int)]
        log.log(level, _redact_message(record), **context, exc_info=record.exc_info)


def _redact_message(record: logging.LogRecord) -> str:
    if not isinstance(record.msg, str):
        return "message_withheld"
    if record.name == "asyncio":  # A fixed prefix precedes the reprs of tasks and their arguments.
        return _LEADING_WORDS.findall(record.msg)[0].strip() or "message_withheld"
    if not any(record.msg in frame.f_code.co_consts for frame, _ in traceback.walk_stack(sys._getframe())):
        return "message_withheld"  # Not a literal in any calling frame, so it may contain interpolated values.
    return _PLACEHOLDER.sub("...", record.msg).strip()
