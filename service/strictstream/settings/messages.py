"""Formats validation errors in the terms of the settings file, with suggestions for unknown keys."""

from difflib import get_close_matches
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails


def format_error(root: type[BaseModel], error: ErrorDetails) -> str:
    location = error["loc"]
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}; {_format_suggestion(list_tables(root), location)}"
    if error["type"] == "missing":
        return f"{ {'extraction': 'extraction.schema', 'models': 'a [[models]] entry'}.get(key, key) } is required"
    if location == ("models",) and error["type"] == "tuple_type":
        return "write [[models]], with two pairs of brackets"
    message = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    return f"{key}: {message}" if key else message


def _format_suggestion(tables: dict[str, type[BaseModel]], location: tuple[int | str, ...]) -> str:
    name = str(location[-1]).lower()
    table = ".".join(step for step in location[:-1] if isinstance(step, str))
    keys = list_keys(tables.get(table) or tables[table.rpartition(".")[0]])
    other_tables = [other for other, model in tables.items() if name in list_keys(model) and other != table]
    if matches := get_close_matches(name, keys, n=1, cutoff=0.8 if other_tables else 0.5):
        return f"did you mean {matches[0]}?"
    return f"it belongs under [{other_tables[0]}]" if other_tables else f"the keys here are {', '.join(keys)}"


def list_keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def list_tables(model: type[BaseModel], name: str = "") -> dict[str, type[BaseModel]]:
    """Return `model` and its nested models by dotted table name."""
    tables = {name: model}
    for key, field in model.model_fields.items():
        for nested in (field.annotation, *get_args(field.annotation)):
            if isinstance(nested, type) and issubclass(nested, BaseModel):
                tables |= list_tables(nested, f"{name}.{field.alias or key}".lstrip("."))
    return tables
