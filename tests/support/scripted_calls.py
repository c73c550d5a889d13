"""A provider-independent view of a request, for scripts."""

import re
from dataclasses import dataclass
from functools import cached_property

_INTERNAL_PROMPTS = {"Say OK.": "ping", "Give any short code.": "probe"}
_CANARY = "This page is blank on purpose."
_VERIFIER_INSTRUCTION = "---\nGive only these fields, as one flat JSON object"
_CONSTANT = re.compile(r"\bk[0-9a-f]{6}\b")


def _get_text(message):
    content = message.get("content", message.get("parts"))
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass
class Call:
    path: str
    head: bytes
    body: dict
    size: int

    @cached_property
    def headers(self):
        lines = (line.split(": ", 1) for line in self.head.decode().split("\r\n")[1:])
        return {name.lower(): value for name, value in lines}

    @cached_property
    def texts(self):
        """The text of each message."""
        return [_get_text(message) for message in self.body.get("messages") or self.body["contents"]]

    @property
    def text(self):
        return "\n".join(self.texts)

    @cached_property
    def kind(self):
        """One of document, verification, ping, probe and canary."""
        last = self.texts[-1]
        if _VERIFIER_INSTRUCTION in last:
            return "verification"
        return "canary" if last.startswith(_CANARY) else _INTERNAL_PROMPTS.get(last, "document")

    @property
    def grammar(self):
        return (
            self.body.get("grammar") or self.body.get("ebnf") or self.body.get("structured_outputs", {}).get("grammar")
        )

    @property
    def schema(self):
        """In the chat format only."""
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def max_tokens(self):
        body = self.body
        return (
            body.get("max_tokens")
            or body.get("max_completion_tokens")
            or body.get("options", {}).get("num_predict")
            or body.get("generationConfig", {}).get("maxOutputTokens")
        )

    @property
    def stream(self):
        return self.body.get("stream") or "stream" in self.path

    @property
    def tool(self):
        if not self.body.get("tools"):
            return None
        tool = self.body["tools"][0]
        return tool.get("function", tool.get("functionDeclarations", [tool])[0])["name"]

    @property
    def constant(self):
        """The code that a probe's constraint requires."""
        found = _CONSTANT.search(str(self.body))
        return found and found[0]
