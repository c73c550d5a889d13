"""Business keys: normalized field values that identify duplicate documents across spelling differences."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from strictstream.core.errors import SettingsError
from strictstream.core.json_pointer import resolve_pointer
from strictstream.schema.names import LEGAL_FORMS, is_same_name, split_words, strip_legal_forms
from strictstream.schema.nodes import BUSINESS_KEY, KEY_QUALIFIER, Node, list_branches, walk_nodes

# A separator between digits is significant: 1-23 and 12-3 are different invoices.
_SEPARATORS = re.compile(r"(?<=\d)( +)(?=\d)| +")
_FIELD_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDENTIFIER_WORDS = {"number", "num", "no", "nr", "id", "ref", "reference", "code", "iban", "sku", "email", "url"}
_NAME_WORDS = {"name", "seller", "vendor", "supplier", "merchant", "company", "issuer", "payee", "buyer", "customer"}
# A longer value is not treated as a name. It is compared exactly, and only its hash is stored.
_MAX_WORDS = 32
_MAX_CHARACTERS = 500
_MAX_SEARCHED_CHARACTERS = 4000  # At each end of a document.
_MAX_MENTIONS = 5
_MAX_OMITTED_WORDS = 5


class KeyParts(NamedTuple):
    """A business key, split by how each part is compared."""

    identifiers: list[str]  # Equal in every spelling.
    prefixes: list[str]  # For each identifier, the words before its first digit, such as "invoice no".
    names: list[str]


def is_same_key(first: KeyParts, second: KeyParts) -> bool:
    return (
        first.identifiers == second.identifiers
        and len(first.names) == len(second.names)
        and all(map(_is_same_prefix, first.prefixes, second.prefixes, strict=True))
        and all(map(is_same_name, first.names, second.names, strict=True))
    )


def _is_same_prefix(first: str, second: str) -> bool:
    short, long = sorted((first.split(), second.split()), key=lambda words: len("".join(words)))
    return any("".join(long[index:]) == "".join(short) for index in range(len(long) + 1))


class KeyDefinition:
    def __init__(self, root: Node) -> None:
        marked = {pointer: node for pointer, node in walk_nodes(root) if node.get(BUSINESS_KEY) and pointer[:1] != "("}
        for pointer, node in marked.items():
            if "/*" in pointer or any(branch.get("type") in ("object", "array") for branch in list_branches(node)):
                raise SettingsError(f"a business key must consist of scalars outside lists: {pointer or '/'}")
        # Sorted, so that reordering fields does not change stored keys.
        self._parts = sorted((pointer, any(map(_is_number, list_branches(node)))) for pointer, node in marked.items())
        self._qualifier_defaults = {
            pointer: node.get("default") for pointer, node in marked.items() if node[BUSINESS_KEY] == KEY_QUALIFIER
        }
        if marked and len(self._qualifier_defaults) == len(marked):
            raise SettingsError(f"the key qualifier {min(marked)} needs another field marked as a business key")
        self._text_pointers = {
            pointer
            for pointer, node in marked.items()
            if pointer not in self._qualifier_defaults and all(map(_is_free_text, list_branches(node)))
        }

    def __bool__(self) -> bool:
        return bool(self._parts)

    def compute_key(self, data: Any) -> str | None:
        parts = []
        for pointer, is_number in self._select_parts(data):
            value = resolve_pointer(data, pointer)
            if value is None:
                return None
            parts.append(f"{Decimal(str(value)).normalize():f}" if is_number else _fold_text(str(value)))
        return "|".join(parts) if parts and all(parts) else None

    def split_key(self, data: Any) -> KeyParts | None:
        """None if the data has no key, or if its key has no identifier to index the names by."""
        if (key := self.compute_key(data)) is None:
            return None
        texts = self._get_words(data)
        name_pointers = self._select_name_pointers(texts)
        parts = KeyParts([], [], [])
        for (pointer, _), folded in zip(self._select_parts(data), key.split("|"), strict=True):
            if pointer in name_pointers:
                parts.names.append(" ".join(texts[pointer]))
            elif pointer in texts and (digit := re.search(r"\d", text := " ".join(texts[pointer]))):
                parts.prefixes.append(text[: digit.start()].strip())
                parts.identifiers.append(_fold_text(text[digit.start() :]))
            else:
                parts.prefixes.append("")
                parts.identifiers.append(folded)
        return parts if parts.identifiers else None

    def list_spellings(self, data: Any, text: str = "") -> list[str]:
        """The key, and those that differ in one name: by its legal form, its last words, or how `text` prints it."""
        folded = (self.compute_key(data) or "").split("|")
        texts = self._get_words(data)
        name_pointers = self._select_name_pointers(texts)
        spellings = ["|".join(folded)]
        for index, (pointer, _) in enumerate(self._select_parts(data)):
            if pointer in name_pointers:
                words = texts[pointer]
                stem = _fold_text(" ".join(strip_legal_forms(words)))
                names = [stem, *(_fold_text(" ".join(words[:end])) for end in range(1, len(words)))]
                names += map(_fold_text, _find_printed_names(words, text))
                names += [stem + form for form in LEGAL_FORMS]
                names += [form + stem for form in LEGAL_FORMS if not form.isascii()]
                spellings += ["|".join([*folded[:index], name, *folded[index + 1 :]]) for name in names]
        return list(dict.fromkeys(spellings))

    def _select_parts(self, data: Any) -> list[tuple[str, bool]]:
        """Omit each qualifier that is null or has its default value."""
        defaults = self._qualifier_defaults
        return [
            (pointer, is_number)
            for pointer, is_number in self._parts
            if pointer not in defaults or resolve_pointer(data, pointer) not in (None, defaults[pointer])
        ]

    def _select_name_pointers(self, texts: dict[str, list[str]]) -> set[str]:
        return _select_names(texts, has_other_parts=len(texts) + len(self._qualifier_defaults) < len(self._parts))

    def _get_words(self, data: Any) -> dict[str, list[str]]:
        texts = {pointer: split_words(str(resolve_pointer(data, pointer))) for pointer in sorted(self._text_pointers)}
        return {
            pointer: words
            for pointer, words in texts.items()
            if len(words) <= _MAX_WORDS and sum(map(len, words)) <= _MAX_CHARACTERS
        }


def _find_printed_names(words: list[str], text: str) -> Iterator[str]:
    """Yield each run of words in `text` that is another spelling of the name `words`."""
    name, anchor = " ".join(words), strip_legal_forms(words)[0] if words else ""
    printed = split_words(
        text[:_MAX_SEARCHED_CHARACTERS] + " " + text[_MAX_SEARCHED_CHARACTERS:][-_MAX_SEARCHED_CHARACTERS:]
    )
    for index in islice((index for index, word in enumerate(printed) if word == anchor), _MAX_MENTIONS):
        for start in range(max(0, index - _MAX_OMITTED_WORDS), index + 1):
            for end in range(index + 1, index + len(words) + _MAX_OMITTED_WORDS + 1):
                if is_same_name(name, run := " ".join(printed[start:end])):
                    yield run


def _select_names(texts: dict[str, list[str]], *, has_other_parts: bool) -> set[str]:
    """The pointers of the texts that are names, judged by the field's name or else by the digits in the value."""
    names, digit_shares = set(), {}
    for pointer, words in texts.items():
        last_word = "".join(_FIELD_WORDS.findall(pointer)[-1:]).lower()
        text = "".join(words)
        digit_count = sum(map(str.isdigit, text))
        if last_word in _NAME_WORDS:
            names.add(pointer)
        elif last_word in _IDENTIFIER_WORDS or (digit_count >= 3 and digit_count * 3 >= len(text)):
            has_other_parts = True
        else:
            digit_shares[pointer] = digit_count / len(text)
    if not has_other_parts and digit_shares:
        del digit_shares[max(digit_shares, key=digit_shares.__getitem__)]
    return names | digit_shares.keys()


def _is_free_text(node: Node) -> bool:
    return node.get("type") in ("string", "null") and not node.keys() & {"format", "enum", "const"}


def _is_number(node: Node) -> bool:
    return node.get("format") == "decimal" or node.get("type") == "number"


def _fold_text(text: str) -> str:
    return _SEPARATORS.sub(lambda match: "-" if match[1] else "", " ".join(split_words(text)))
