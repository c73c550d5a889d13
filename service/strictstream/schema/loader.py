"""Loads a schema from a shipped name, a file, a module, a Pydantic model or a dict."""

import difflib
import hashlib
import importlib
import json
import re
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_pascal, to_snake

from strictstream.core.errors import SettingsError
from strictstream.core.json_codec import JsonDecoder, NestingError, check_value_depth
from strictstream.schema.pydantic_backend import PydanticBackend
from strictstream.schema.schema import Schema

MAX_FILE_BYTES = 2_000_000
MAX_JSON_DEPTH = 256  # One schema level, such as a nullable object, takes up to four JSON levels.

_WHEEL_DIRECTORY = Path(__file__).with_name("shipped")
SHIPPED_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parents[3] / "schemas"

_import_lock = threading.RLock()  # Prevents other threads from seeing a partially initialized module.


def list_shipped_schemas() -> list[str]:
    return sorted(file.stem for file in SHIPPED_DIRECTORY.glob("*.py"))


def load_schema(source: str | Path | type[BaseModel] | dict[str, Any], directory: Path = Path()) -> Schema:
    """Load a shipped name, `file.py:Model`, `package.module:Model`, `file.json`, a model or a JSON Schema."""
    try:
        if isinstance(source, str | Path):
            return _load_source(str(source).strip(), directory)
        return _load_json_schema(source, None, directory) if isinstance(source, dict) else _load_model(source)
    except (SettingsError, NestingError, RecursionError) as error:
        label = f" {source}" if isinstance(source, str | Path) else f" {getattr(source, '__name__', '')}".rstrip()
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SettingsError(f"Cannot use the schema{label}: {reason}") from None


def _load_source(source: str, directory: Path) -> Schema:
    if source in list_shipped_schemas():
        return _load_model(_import_name(f"{source}.py:{to_pascal(source)}", SHIPPED_DIRECTORY))
    if "://" in source:
        raise SettingsError("a schema URL is never fetched; save the schema as a file")
    if source.lower().endswith(".json"):
        file = directory / Path(source).expanduser()
        return _load_json_schema(_read_json(file), file.name.partition(".")[0], file.parent)
    if source.endswith(".py"):
        return _load_model(_find_single_model(source, directory))
    if ":" in source:
        return _load_model(_import_name(source, directory))
    matches = difflib.get_close_matches(source.lower(), list_shipped_schemas(), 1)
    raise SettingsError(
        (f"did you mean {matches[0]}? " if matches else "")
        + f"Give a shipped name ({', '.join(list_shipped_schemas())}), file.py:Model, package.module:Model or file.json"
    )


def _load_model(model: Any) -> Schema:
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise SettingsError("it is not a Pydantic model")
    return Schema(_sanitize_name(model.__name__), PydanticBackend(model), model)


def _load_json_schema(json_schema: Any, name: str | None, directory: Path) -> Schema:
    from strictstream.schema.json_backend import JsonSchemaBackend

    check_value_depth(json_schema, MAX_JSON_DEPTH)
    backend = JsonSchemaBackend(json_schema, partial(_import_rule_function, directory))
    return Schema(_sanitize_name(name or str(json_schema.get("title", ""))), backend)


def _sanitize_name(text: str) -> str:
    """Return a name that is valid in headers, topic names, metric labels and provider requests."""
    return re.sub(r"[^a-z0-9_-]+", "_", to_snake(text) if text != text.lower() else text).strip("_")[:64] or "document"


def _find_single_model(source: str, directory: Path) -> type[BaseModel]:
    members = _list_definitions(_import_module(source, directory)).values()
    models = [value for value in members if isinstance(value, type) and issubclass(value, BaseModel)]
    if not models:
        raise SettingsError("it defines no Pydantic model")
    if len(models) > 1:
        raise SettingsError(f"specify the model, as in {source}:{models[-1].__name__}")
    return models[0]


def _read_json(file: Path) -> Any:
    from strictstream.text.decoding import decode_text

    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise SettingsError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        return JsonDecoder(max_depth=MAX_JSON_DEPTH, parse_float=float).decode(decode_text(content))
    except json.JSONDecodeError as error:
        raise SettingsError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except ValueError as error:
        raise SettingsError(f"it is not JSON: {error}") from None


def _import_rule_function(directory: Path, name: str) -> Callable[[Any], Any]:
    # Files only: a module name would let a third-party schema call any installed function.
    file = Path(name.rpartition(":")[0])
    if file.suffix != ".py" or file.is_absolute() or ".." in file.parts:
        raise ValueError('"function" must have the form "checks.py:name", in or below the directory of the schema')
    function: Callable[[Any], Any] = _import_name(name, directory)
    if not callable(function):
        raise ValueError(f"{name} is not a function")
    return function


def _import_name(source: str, directory: Path) -> Any:
    location, _, name = source.rpartition(":")
    module = _import_module(location, directory)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        defined = ", ".join(_list_definitions(module)) or "nothing"
        raise SettingsError(f"{location} has no {name!r}; it defines {defined}") from None


def _list_definitions(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__}


def _import_module(location: str, directory: Path) -> ModuleType:
    file = (directory / Path(location).expanduser()).resolve() if location.endswith(".py") else None
    if file and not file.is_file():
        raise SettingsError(f"{file} does not exist")
    # Appended, so that the user's modules never shadow an installed one.
    if (search_path := str(file.parent if file else directory.resolve())) not in sys.path:
        sys.path.append(search_path)
    try:
        with _import_lock:
            return _import_file(file) if file else importlib.import_module(location)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line_suffix = f" at line {lines[-1]}" if lines else ""
        raise SettingsError(f"importing {location} failed{line_suffix}: {type(error).__name__}: {error}") from None


def _import_file(file: Path) -> ModuleType:
    source = file.read_bytes()
    # The name includes a content hash, so that an edited file is reloaded.
    name = f"strictstream_schema_{hashlib.sha256(bytes(file) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
