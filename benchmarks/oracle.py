"""A scripted model that answers extraction and verifier requests with a document's labels, and counts the tokens."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.invoice_stream import LabelledDocument
from benchmarks.tokens import count_tokens
from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Usage
from tests.support.scripted import Call, ScriptedServer

Locator = Callable[[str], int]  # Returns the index of the document that a prompt contains.

_IDENTIFIER = re.compile(r"[\w/-]+")


def keep_alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def build_invoice_locator(documents: Sequence[LabelledDocument]) -> Locator:
    """Match on number and seller. A credit note also prints an earlier invoice's number, so the latest match wins."""
    by_number = defaultdict(list)
    for index, document in enumerate(documents):
        by_number[document.expected["invoice_number"]].append((index, document.expected["seller"]))
    return lambda prompt: max(
        index for word in _IDENTIFIER.findall(prompt) for index, seller in by_number.get(word, ()) if seller in prompt
    )


def build_text_locator(documents: Sequence[LabelledDocument]) -> Locator:
    texts = [keep_alphanumeric(document.content) for document in documents]

    def locate_document(prompt: str) -> int:
        prompt = keep_alphanumeric(prompt)
        return max((len(text), index) for index, text in enumerate(texts) if text in prompt)[1]

    return locate_document


def build_verifier_reply(call: Call, values: Any) -> dict[str, Any]:
    pointers = {key: "/" + key.removesuffix(".quote").replace(".", "/") for key in call.schema["properties"]}
    return {key: resolve_pointer(values, pointer) for key, pointer in pointers.items()}


def _omit_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _omit_nulls(member) for key, member in value.items() if member is not None}
    return list(map(_omit_nulls, value)) if isinstance(value, list) else value


class OracleServer(ScriptedServer):
    """`usage` has the tokens of each document that reached the server, by its index.

    Input is the messages with the JSON Schema or the tool definition, which hosted providers bill.
    """

    def __init__(self, documents: Sequence[LabelledDocument], locate: Locator, *, omits_nulls: bool = False) -> None:
        super().__init__(self._answer_call, verifier=self._answer_call)
        self._documents, self._locate, self._omits_nulls = documents, locate, omits_nulls
        self.usage: defaultdict[int, Usage] = defaultdict(Usage)

    def _answer_call(self, call: Call) -> Any:
        self.all_calls.clear()
        index = self._locate(call.text)
        reply = self._documents[index].expected
        if call.kind == "verification":
            reply = build_verifier_reply(call, reply)
        elif self._omits_nulls:
            reply = _omit_nulls(reply)
        parts = [*call.texts, call.schema or call.body.get("tools") or ""]
        self.usage[index] += Usage(sum(map(count_tokens, parts)), count_tokens(reply))
        return reply
