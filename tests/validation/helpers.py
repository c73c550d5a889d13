"""Infers a field tree from the data, so that a grounding test needs only a document and its values."""

from strictstream.domains.commerce.domain import COMMERCE, find_omissions
from strictstream.schema.fields import Field, Kind
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Part, Text
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.runner import CheckResult

DECIMALS = {"total", "subtotal", "net", "tax", "tax_rate", "discount", "shipping", "quantity", "unit_price", "amount"}
LINE = ("description", "quantity", "unit_price", "amount")


def infer_field(name, value):
    if isinstance(value, dict):
        return Field(name, Kind.OBJECT, fields=tuple(infer_field(*pair) for pair in value.items()))
    if isinstance(value, list) or name == "items":
        return Field(name, Kind.LIST, item=infer_field(name, value[0] if value else dict.fromkeys(LINE)))
    if name in DECIMALS or isinstance(value, int):
        return Field(name, Kind.DECIMAL)
    kind = Kind.DATE if name.endswith("date") else Kind.DATETIME if name.endswith("_at") else Kind.TEXT
    return Field(name, kind, required=True, currency=name == "currency")


def ground_values(root, data, mentions, spans=None, domain=COMMERCE):
    alignment = Alignment(root, data, mentions, domain, spans or {})
    omissions = find_omissions(alignment) if domain is COMMERCE else []
    return CheckResult(data, alignment.build_evidence(), alignment.problems + omissions)


def check_grounding(text, data, locale=None, spans=None):
    text = Text(text) if isinstance(text, str) else text
    return ground_values(infer_field("root", data), data, EntityIndex(text, locale), spans)


def build_rows(*rows):
    return [dict(zip(LINE, row, strict=True)) for row in rows]


def build_pdf_text(*documents):
    """Concatenate `documents` as the pages of one file."""
    content, parts = "", []
    for text in (Text(each) if isinstance(each, str) else each for each in documents):
        starts = [part.start for part in text.parts] or [0]
        parts += [Part(len(content) + start, page=len(parts) + n) for n, start in enumerate(starts, 1)]
        content += f"{text.content}\n\n"
    return Text(content, tuple(parts))


def build_email_text(body, **attachments):
    content, parts = f"{body}\n", [Part(0)]
    for name, text in attachments.items():
        parts.append(Part(len(content), f"{name}.pdf", 1))
        content += f"[Attachment: {name}.pdf]\n{text}\n"
    return Text(content, tuple(parts))
