"""Map the columns of a printed table to the fields of a list item, by title, arithmetic and position."""

from collections.abc import Sequence
from itertools import product

from strictstream.review.form import NUMERIC
from strictstream.schema.fields import Field, Kind
from strictstream.task.domain import Domain, FieldRole, split_name
from strictstream.text.table_cells import CellType
from strictstream.text.table_factors import Rows, find_factors

_SAMPLE_ROWS = 12
# Scores of the evidence for one (field, column) pair. They add up.
_ARITHMETIC_SCORE = 12.0  # Outweighs a title: "Amount" can head the quantities.
_TITLE_SCORE = 8.0
_CHOICE_SCORE = 5.0
_ROLE_SCORE = 3.0
_POSITION_SCORE = 1.0


def map_columns(fields: Sequence[Field], rows: Rows, titles: Sequence[str], domain: Domain) -> dict[Field, int]:
    """Return each field's column index; omit a field without one. `titles` is empty if there is no header."""
    rows = rows[:_SAMPLE_ROWS]
    types = [cell.type for cell in rows[0]]
    roles = {field: _classify_role(domain.infer_role(field.name)) for field in fields}
    title_roles = [_classify_role(domain.infer_role(title)) for title in titles]
    numbers = [index for index, type in enumerate(types) if type == "number"]
    factors = find_factors(rows, title_roles)
    scores: dict[tuple[Field, int], float] = {}
    for field, (index, type) in product(fields, enumerate(types)):
        score = _TITLE_SCORE * _compute_name_similarity(field.name, titles[index]) if titles else 0
        if field.kind is Kind.CHOICE:
            score += _CHOICE_SCORE * all(find_choice(field, row[index].text) is not None for row in rows)
        elif type == "percent" and field.kind in NUMERIC:
            is_deduction = roles[field] == "deduction" and factors.get("deduction") == index
            score = _ARITHMETIC_SCORE if is_deduction else score * (roles[field] is None)
        elif field.kind is not Kind.TEXT and type != _get_cell_type(field):
            continue
        elif field.kind in NUMERIC and (role := roles[field]):
            score += _ARITHMETIC_SCORE * (factors.get(role) == index)
            score += _ROLE_SCORE * bool(titles and title_roles[index] == role)
            score += _POSITION_SCORE * (role == "amount" and index == numbers[-1])
        elif field.kind is Kind.TEXT and type != "text" and roles[field] != "identifier":
            score = score if score == _TITLE_SCORE else 0
        scores[field, index] = score
    mapping: dict[Field, int] = {}
    for (field, index), score in sorted(scores.items(), key=lambda pair: (-pair[1], -pair[0][1])):
        if score and field not in mapping and index not in mapping.values():
            mapping[field] = index
    # A discount or a tax is mapped on evidence only: an unexplained column may be either, or neither.
    remaining = [field for field in fields if field not in mapping and roles[field] not in ("deduction", "extra")]
    free = [index for index in range(len(types)) if index not in mapping.values() and not _is_row_number(rows, index)]
    types = ["number" if type == "percent" and not any(map(roles.get, remaining)) else type for type in types]
    for type in set(types):
        typed_fields = [field for field in remaining if _get_cell_type(field) == type]
        mapping |= _map_by_position(typed_fields, [index for index in free if types[index] == type], rows, roles)
    return mapping


def find_choice(field: Field, text: str) -> object | None:
    return next((each for each in field.choices if str(each).replace("_", " ").casefold() == text.casefold()), None)


def _get_cell_type(field: Field) -> CellType | None:
    if field.kind in NUMERIC:
        return "number"
    return "date" if field.kind is Kind.DATE else "text" if field.kind is Kind.TEXT else None


def _classify_role(role: FieldRole) -> str | None:
    flags = {"deduction": role.deduction, "extra": role.extra, "quantity": role.quantity, "amount": role.line_total}
    flags |= {"price": role.money, "identifier": role.identifier or role.label in ("sku", "code")}
    return next((name for name, is_set in flags.items() if is_set), None)


def _compute_name_similarity(name: str, title: str) -> float:
    """Return the share of matching words, or 0 if neither's words are a subset of the other's."""
    shorter, longer = sorted((split_name(name), split_name(title)), key=len)

    def matches_word(one: str, other: str) -> bool:
        return one == other or (min(len(one), len(other)) > 3 and (one.startswith(other) or other.startswith(one)))

    if not shorter or not all(any(matches_word(word, other) for other in longer) for word in shorter):
        return 0
    return 1 if len(shorter) == len(longer) else len(shorter) / len(longer) / 2


def _is_row_number(rows: Rows, index: int) -> bool:
    numbers = [number for row in rows for number in row[index].numbers]
    return index == 0 and len(numbers) > 2 and numbers == [numbers[0] + step for step in range(len(rows))]


def _map_by_position(
    fields: list[Field], columns: list[int], rows: Rows, roles: dict[Field, str | None]
) -> dict[Field, int]:
    """The column with the most letters goes to the main text field; the rest map in order."""
    mapping = {}
    if columns and (prose := [field for field in fields if field.kind is Kind.TEXT and not roles[field]]):
        main = min(prose, key=lambda field: ("desc" not in field.name.lower(), not field.required or field.nullable))
        mapping[main] = max(columns, key=lambda index: sum(char.isalpha() for row in rows for char in row[index].text))
        fields, columns = [each for each in fields if each is not main], [i for i in columns if i != mapping[main]]
    if len(fields) != len(columns):
        integral = [index for index in columns if all("." not in "".join(row[index].candidates) for row in rows)]
        if integral and (quantity := next((each for each in fields if roles[each] == "quantity"), None)):
            mapping[quantity] = integral[-1]  # An earlier integer is a row or article number.
        columns = [index for index in columns if index not in mapping.values()]
        fields = [each for each in fields if each.required and not each.nullable and each not in mapping]
    return mapping | dict(zip(fields, columns, strict=False))
