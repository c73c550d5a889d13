"""Constrained decoding with a user-supplied choice, regex or grammar."""

from collections.abc import Sequence
from dataclasses import replace

from strictstream.core.errors import SettingsError
from strictstream.extraction.budget import ModelSession
from strictstream.extraction.json_parser import parse_reply
from strictstream.extraction.settings import ConstraintSettings, ExtractionSettings
from strictstream.extraction.strategies.json import build_json_messages
from strictstream.models.call import Choice, Constraint, Grammar, Message, Regex, Request
from strictstream.schema import Schema
from strictstream.task.types import Prediction, Task
from strictstream.text.decoding import decode_text


def load_constraint(settings: ConstraintSettings, schema: Schema) -> Constraint:
    where = f"extraction.constraints.{schema.name}"
    if settings.grammar:
        try:
            return Grammar(decode_text(settings.grammar.read_bytes()))
        except OSError as error:
            raise SettingsError(f"{where}: cannot read {settings.grammar}: {error.strerror}") from None
    if len(schema.root.fields) != 1:
        raise SettingsError(f"{where}: a choice or a regex gives one value, so the schema must have one field")
    return Choice(settings.choice) if settings.choice else Regex(settings.regex or "")


class CustomConstraintStrategy:
    def __init__(self, settings: ExtractionSettings, schemas: Sequence[Schema]) -> None:
        by_name = {schema.name: schema for schema in schemas}
        if unknown := settings.constraints.keys() - by_name.keys():
            raise SettingsError(f"extraction.constraints names {min(unknown)}, which is not a configured schema")
        self._constraints = {name: load_constraint(one, by_name[name]) for name, one in settings.constraints.items()}

    async def extract_fields(self, task: Task, session: ModelSession) -> Prediction | None:
        if (constraint := self._constraints.get(task.schema.name)) is None:
            return None
        fields = task.full_schema.root.fields
        messages = build_json_messages(replace(task, schema=task.full_schema))
        if len(fields) == 1 and not isinstance(constraint, Grammar):
            text = f"{messages[-1].text}\n\n---\nGive only the value of {fields[0].name}, without JSON."
            messages = (*messages[:-1], Message("user", text))
        reply = await session.send_request(Request(messages, constraint, task.max_tokens, prefix=task.schema.name))
        if len(fields) == 1 and not (isinstance(constraint, Grammar) and reply.text.lstrip().startswith("{")):
            return Prediction({fields[0].name: reply.text.strip()})
        return Prediction(parse_reply(reply.text))
