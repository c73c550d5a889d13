"""JSON Pointers (RFC 6901), which key evidence, problems and scores."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=4096, typed=True)
def join_pointer(pointer: str, key: str | int) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


def split_pointer(pointer: str) -> list[str]:
    steps = pointer.split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps] if "~" in pointer else steps


def resolve_pointer(data: Any, pointer: str) -> Any:
    """Return the value at `pointer`, or None if there is none."""
    for step in split_pointer(pointer):
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and step.isdecimal() and int(step) < len(data):
            data = data[int(step)]
        else:
            return None
    return data


def iter_leaves(data: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (pointer, value) for every scalar in `data`."""
    if not isinstance(data, (dict, list)):
        yield pointer, data
        return
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(value, (dict, list)):
            yield from iter_leaves(value, join_pointer(pointer, key))
        else:
            yield join_pointer(pointer, key), value


def mask_indexes(pointer: str) -> str:
    """Replace list indexes with `*`: `/line_items/3/amount` becomes `/line_items/*/amount`."""
    return "/".join("*" if step.isdecimal() else step for step in pointer.split("/"))
