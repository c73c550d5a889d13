"""A layout: the random choices that a sender's billing software makes once, and applies to each invoice."""

import datetime
from dataclasses import dataclass, replace
from decimal import Decimal
from random import Random

from babel.dates import format_date

from benchmarks.invoice_stream.languages import Language

HEADER_STYLES = ("stacked", "buyer_beside_fields", "seller_beside_fields", "parties_in_columns", "labels_above")
_COLUMN_ORDERS = (
    "description quantity unit_price amount",
    "description unit_price quantity amount",
    "quantity description unit_price amount",
    "position description quantity unit unit_price amount",
    "position code description quantity unit_price amount",
    "code description quantity unit_price tax amount",
    "code quantity unit description unit_price amount",
    "description quantity unit_price line_discount amount",
    "description quantity unit_price amount tax",
    "description amount",
)


def choose_alternative(rng: Random, alternatives: str) -> str:
    return rng.choice(alternatives.split("|"))


@dataclass(frozen=True)
class Layout:
    language: Language
    labels: dict[str, str]
    medium: str  # pdf, or text with its cells separated by spaces, tabs or pipes.
    font: str
    header_style: str
    header_fields: tuple[str, ...]
    label_suffix: str
    letterhead_alignment: str
    has_buyer_label: bool
    has_number_in_title: bool
    due_date_position: str  # header, sentence or none.
    columns: tuple[str, ...]
    description_width: int
    rows_per_page: int
    has_carried_sum: bool
    has_rules: bool
    totals_style: str  # right, left or labels_above.
    net_label: str  # The key of the label that the net amount has when nothing is added or deducted.
    is_taxed: bool
    has_negative_credits: bool
    money_pattern: str
    has_currency_in_rows: bool
    separators: str
    date_pattern: str
    closing: str

    def format_number(self, number: Decimal) -> str:
        thousands, decimal = self.separators
        return f"{number:,}".translate({ord(","): thousands.strip("_"), ord("."): decimal})

    def format_money(self, amount: Decimal) -> str:
        return ("-" if amount < 0 else "") + self.money_pattern.format(self.format_number(abs(amount)))

    def format_date(self, date: datetime.date) -> str:
        return format_date(date, self.date_pattern, self.language.locale)


def generate_layout(rng: Random, language: Language) -> Layout:
    due_date_position = rng.choices(("header", "sentence", "none"), (6, 3, 1))[0]
    optional_fields = [name for name in ("customer_number", "order_number", "delivery_date") if rng.random() < 0.45]
    fields = ["issue_date", *optional_fields, *["due_date"] * (due_date_position == "header")]
    rng.shuffle(fields)
    fields.insert(rng.choice((0, 0, 1)), "invoice_number")
    symbol, code = language.symbol, language.currency
    is_english = language.locale.startswith("en")
    money_patterns = [f"{symbol}{{}}"] * 2 if is_english else [f"{{}} {symbol}", f"{symbol} {{}}"]
    columns = tuple(rng.choice(_COLUMN_ORDERS).split())
    return Layout(
        language=language,
        labels={name: choose_alternative(rng, alternatives) for name, alternatives in language.labels.items()},
        medium=rng.choices(("pdf", "spaces", "tabs", "pipes"), (10, 6, 2, 2))[0],
        font=rng.choice(("Helvetica", "Helvetica", "Times-Roman", "Courier")),
        header_style=rng.choice(HEADER_STYLES),
        header_fields=tuple(fields),
        label_suffix=rng.choice((" :" if language.locale == "fr_FR" else ":", ":", "")),
        letterhead_alignment=rng.choice(("left", "left", "center", "right")),
        has_buyer_label=is_english or rng.random() < 0.5,
        has_number_in_title=rng.random() < 0.25,
        due_date_position=due_date_position,
        columns=columns,
        description_width=rng.randint(26, 34) if len(columns) > 4 else rng.randint(30, 48),
        rows_per_page=rng.randint(10, 16),
        has_carried_sum=rng.random() < 0.4,
        has_rules=rng.random() < 0.6,
        totals_style=rng.choices(("right", "left", "labels_above"), (6, 2, 2))[0],
        net_label=rng.choice(("net", "net", "subtotal")),
        is_taxed="tax" in columns or rng.random() < 0.9,
        has_negative_credits=rng.random() < 0.4,
        money_pattern=rng.choice((*money_patterns, f"{code} {{}}", f"{{}} {code}")),
        has_currency_in_rows=rng.random() < 0.3,
        separators=choose_alternative(rng, language.separators),
        date_pattern=choose_alternative(rng, language.date_patterns),
        closing=choose_alternative(rng, language.closings),
    )


def change_layout(rng: Random, layout: Layout) -> Layout:
    """Return a new layout, as after a change of software, or `layout` with its columns and header rearranged."""
    other = generate_layout(rng, layout.language)
    if rng.random() < 0.5 or "quantity" not in layout.columns:
        return other
    swapped = {"quantity": "unit_price", "unit_price": "quantity"}
    columns = tuple(swapped.get(name, name) for name in layout.columns if name != "unit")
    return replace(layout, columns=columns, header_fields=layout.header_fields[::-1], closing=other.closing)
