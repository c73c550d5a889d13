"""Print events and dead letters to a terminal."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from strictstream.cli.common import print_line, strip_controls

_MAX_ROWS = 12


def show_heading(label: str, colour: str, id: object, note: str) -> None:
    id, note = strip_controls(id), strip_controls(note)
    print_line(Text.assemble((f"{label:<12}", f"bold {colour}"), (id, "bold"), (f"  {note}", "dim")))


def show_outcome(result: dict[str, Any]) -> None:
    if "reason" in result:
        show_heading("dead letter", "yellow", result["id"], result["reason"])
        lines = [f"{error['path']}: {error['message']}".removeprefix(": ") for error in result["errors"][:5]]
        lines += [f"(draft) {line}" for line in _format_fields(result.get("draft"))]
    else:
        origin = result.get("extracted_by") or "model"  # Events of release 0.1.0 do not have it.
        cost = f"{result['usage']['output_tokens']} output tokens" if result["attempts"] else "no model call"
        show_heading("event", "green", result["id"], f"{result['schema']}, by {origin}, {cost}")
        lines = list(_format_fields(result["data"]))
    for line in lines:
        print_line(f"    {strip_controls(line)}")


def _format_fields(data: Any) -> Iterator[str]:
    given = {name: value for name, value in data.items() if value not in (None, [])} if isinstance(data, dict) else {}
    width = max(map(len, given), default=0)
    for name, value in given.items():
        rows = value if isinstance(value, list) else [value]
        for index, row in enumerate(rows[:_MAX_ROWS]):
            cells = row.values() if isinstance(row, dict) else [row]
            yield f"{'' if index else name:<{width}}  {' | '.join(str(cell) for cell in cells if cell is not None)}"
        if len(rows) > _MAX_ROWS:
            yield f"{'':<{width}}  and {len(rows) - _MAX_ROWS} more"
