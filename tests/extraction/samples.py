"""Synthetic schemas and documents, and helpers for the grammar tests."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from strictstream.extraction.grammar.parser import build_data, parse_grammar_reply
from strictstream.schema import load_schema
from strictstream.task.index import DocumentIndex
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validators import Currency, Derived


class Party(BaseModel):
    name: str
    address: str | None


class Line(BaseModel):
    quantity: int | None
    description: str
    amount: Decimal
    serials: list[str]


class Everything(BaseModel):
    number: str
    issued: date
    seller: Party
    buyer: Party | None
    lines: list[Line]
    weights: list[list[float]]
    state: Literal["paid", "open", 'on "hold" | null']
    urgent: bool
    currency: Currency
    sent: datetime | None
    summary: Derived[str]
    count: Derived[int]
    total: Decimal


EVERYTHING = load_schema(Everything)
RECEIPT = load_schema("receipt")


def build_receipt_text(total="12.40", cash="20.00", change="7.60", day="14"):
    return (
        "QUAYSIDE STORES (4471-K)\n9 Wharf Lane,\nPortwick PW2 7QD\nTel: 0123 496 0111\n"
        f"Date: {day} March 2025\nPrinted 20 April 2025\n"
        f"Groceries {total}\nTO PAY {total}\nCASH {cash}\nCHANGE {change}"
    )


def build_receipt_labels(total="12.40", day="14"):
    address = "9 Wharf Lane, Portwick PW2 7QD"
    return {"company": "QUAYSIDE STORES", "date": f"2025-03-{day}", "address": address, "total": total}


def build_index(text, locale=None):
    return DocumentIndex(EntityIndex(Text(text), locale))


def build_single_field_schema(**json_schema):
    return load_schema({"type": "object", "properties": {"value": json_schema}, "required": ["value"]})


def parse_data(reply, schema, source):
    entries, lengths = parse_grammar_reply(reply, schema.root, source)
    return build_data(schema.root, "", {entry.pointer: entry.option.value for entry in entries}, lengths)
