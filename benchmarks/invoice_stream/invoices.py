"""Senders, and the content of their invoices, independent of how it is laid out."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from random import Random
from typing import Any

from benchmarks.invoice_stream.languages import Language
from benchmarks.invoice_stream.layouts import Layout, choose_alternative

EXTRA_RATES = {"discount": 0.03, "charges": 0.04, "note": 0.03, "earlier_order": 0.03, "credit_note": 0.02}

_NUMBER_PATTERNS = ("INV-{n:05}", "{year}-{n:04}", "{n:06}", "{initial}{n:07}", "{year}/{n:05}", "{initial}-{year}-{n}")
_SIZES = ("M8 x 40", "200 mm", "A4", "XL", "DN25", "36 W", "Type B", "5 m", "2.5 kg", "", "", "")


@dataclass(frozen=True)
class Party:
    name: str
    address: tuple[str, str]
    number: str


@dataclass(frozen=True)
class Row:
    code: str
    description: str
    unit_price: Decimal
    quantity: Decimal = Decimal(1)
    discount_percent: Decimal | None = None

    @property
    def amount(self) -> Decimal:
        return round_cents(self.quantity * self.unit_price * (100 - (self.discount_percent or 0)) / 100)


@dataclass
class Sender:
    party: Party
    buyers: list[Party]
    catalog: list[Row]
    bank_account: str
    number_pattern: str
    counter: int
    payment_days: int
    mean_row_count: float
    issued: list[tuple[str, date]] = field(default_factory=list)


@dataclass(frozen=True)
class Invoice:
    sender: Sender
    buyer: Party
    number: str
    issue_date: date
    due_date: date | None
    delivery_date: date
    order_number: str
    rows: list[Row]
    discount_percent: Decimal | None
    charges: Decimal | None
    tax_percent: Decimal | None
    note: str | None
    earlier_order: tuple[str, date] | None
    credited_invoice: tuple[str, date] | None

    @property
    def document_type(self) -> str:
        return "credit_note" if self.credited_invoice else "invoice"

    @property
    def subtotal(self) -> Decimal:
        return sum(row.amount for row in self.rows)

    @property
    def discount(self) -> Decimal | None:
        return self.discount_percent and round_cents(self.subtotal * self.discount_percent / 100)

    @property
    def net(self) -> Decimal:
        return self.subtotal - (self.discount or 0) + (self.charges or 0)

    @property
    def tax(self) -> Decimal | None:
        return self.tax_percent and round_cents(self.net * self.tax_percent / 100)

    @property
    def total(self) -> Decimal:
        return self.net + (self.tax or 0)


def round_cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


def _generate_party(rng: Random, language: Language, used_names: set[str]) -> Party:
    while True:
        stem = f"{choose_alternative(rng, language.surnames)} {choose_alternative(rng, language.trades)}"
        if stem not in used_names or rng.random() < 0.01:  # Ends even if every name is used.
            break
    used_names.add(stem)
    street = choose_alternative(rng, language.streets).format(rng.randint(1, 180))
    address = street, choose_alternative(rng, language.towns)
    return Party(f"{stem} {choose_alternative(rng, language.legal_forms)}", address, str(rng.randint(10_000, 99_999)))


def generate_sender(rng: Random, language: Language, seller_names: set[str]) -> Sender:
    party = _generate_party(rng, language, seller_names)
    buyer_names = set(seller_names)
    catalog = []
    for _ in range(rng.randint(20, 60)):
        name = f"{choose_alternative(rng, language.products)} {rng.choice(_SIZES)}".strip()
        details = rng.sample(language.details.split("|"), rng.choices((0, 1, 2), (5, 4, 1))[0])
        price = Decimal(round(rng.lognormvariate(7.6, 1.2)) + 20).scaleb(-2)
        catalog.append(Row(f"{name[0]}{rng.randint(1000, 99_999)}", ", ".join((name, *details)), price))
    return Sender(
        party=party,
        buyers=[_generate_party(rng, language, buyer_names) for _ in range(rng.randint(1, 5))],
        catalog=catalog,
        bank_account=" ".join(str(rng.randint(1000, 9999)) for _ in range(4)),
        number_pattern=rng.choice(_NUMBER_PATTERNS),
        counter=rng.randint(100, 9000),
        payment_days=rng.choice((10, 14, 30, 30, 45, 60)),
        mean_row_count=rng.uniform(1.5, 6),
    )


def _generate_rows(rng: Random, sender: Sender, layout: Layout, row_count: int, sign: int) -> list[Row]:
    rows = []
    for product in rng.sample(sender.catalog, row_count):
        quantity = Decimal(rng.choice((1, 1, 1, 2, 2, 3, 4, 5, 6, 10, 12, 20, 25, 50, 100, "1.5", "7.5")))
        has_discount = "line_discount" in layout.columns and rng.random() < 0.3
        discount = Decimal(rng.choice((5, 10, 15))) if has_discount else None
        rows.append(Row(product.code, product.description, product.unit_price, sign * quantity, discount))
    return rows


def generate_invoice(rng: Random, sender: Sender, layout: Layout, issue_date: date, max_rows: int) -> Invoice:
    extras = {name for name, rate in EXTRA_RATES.items() if rng.random() < rate}
    credited = rng.choice(sender.issued[-10:]) if "credit_note" in extras and sender.issued else None
    sender.counter += rng.randint(1, 9)
    number = sender.number_pattern.format(n=sender.counter, year=issue_date.year, initial=sender.party.name[0])
    row_count = min(1 + int(rng.expovariate(1 / sender.mean_row_count)), 2 if credited else max_rows)
    if credited:
        extras -= {"discount", "charges", "earlier_order"}
    else:
        sender.issued.append((number, issue_date))
    has_due_date = layout.due_date_position != "none" and not credited
    earlier_order = f"PO-{rng.randint(10_000, 99_999)}", issue_date - timedelta(rng.randint(10, 60))
    return Invoice(
        sender=sender,
        buyer=rng.choices(sender.buyers, [1 / rank for rank in range(1, len(sender.buyers) + 1)])[0],
        number=number,
        issue_date=issue_date,
        due_date=issue_date + timedelta(sender.payment_days) if has_due_date else None,
        delivery_date=issue_date - timedelta(rng.choice((0, 0, 1, 2, 5))),
        order_number=f"PO-{rng.randint(10_000, 99_999)}",
        rows=_generate_rows(rng, sender, layout, row_count, -1 if credited and layout.has_negative_credits else 1),
        discount_percent=Decimal(rng.choice((2, 3, 5, 10))) if "discount" in extras else None,
        charges=Decimal(rng.choice(("4.90", "8.50", "12.00", "35.00"))) if "charges" in extras else None,
        tax_percent=Decimal(layout.language.tax_rate) if layout.is_taxed else None,
        note=choose_alternative(rng, layout.language.notes) if "note" in extras else None,
        earlier_order=earlier_order if "earlier_order" in extras else None,
        credited_invoice=credited,
    )


def build_expected_values(invoice: Invoice, layout: Layout) -> dict[str, Any]:
    """Return the values in the `invoice` schema, as JSON types. What `layout` does not print is null."""

    def stringify(values: dict[str, Any]) -> dict[str, Any]:
        return {name: str(value) if isinstance(value, Decimal | date) else value for name, value in values.items()}

    has_quantity = "quantity" in layout.columns
    line_items = [
        {
            "description": row.description,
            "quantity": row.quantity if has_quantity else None,
            "unit_price": row.unit_price if has_quantity else None,
            "discount": row.discount_percent,
            "amount": row.amount,
        }
        for row in invoice.rows
    ]
    values = {
        "document_type": invoice.document_type,
        "invoice_number": invoice.number,
        "issue_date": invoice.issue_date,
        "due_date": invoice.due_date,
        "currency": layout.language.currency,
        "seller": invoice.sender.party.name,
        "buyer": invoice.buyer.name,
        "line_items": list(map(stringify, line_items)),
        "discount": invoice.discount,
        "charges": invoice.charges,
        "net": invoice.net if layout.is_taxed else None,
        "tax": invoice.tax,
        "total": invoice.total,
    }
    return stringify(values)
