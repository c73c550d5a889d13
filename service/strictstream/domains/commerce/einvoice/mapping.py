"""Maps an e-invoice's elements to the fields of the shipped invoice."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

from strictstream.domains.commerce.einvoice.accounts import compact_account
from strictstream.domains.commerce.einvoice.bindings import BINDINGS, DOCUMENT_TYPES, Binding
from strictstream.domains.commerce.einvoice.elements import Element
from strictstream.schema.rules.printed import PrintedTerms, RowTerms
from strictstream.text.types import Span

_DECIMAL = re.compile(r"[+-]?(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})")
_DATE = re.compile(r"[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}(?=Z?$|[+-][0-9:]{5}$)")
_REQUIRED_FIELDS = ("invoice_number", "issue_date", "currency", "seller", "total")


@dataclass(slots=True)
class MappedInvoice(PrintedTerms):
    """Also gives the arithmetic rules the terms for which the schema has no field."""

    data: dict[str, Any] = field(default_factory=dict)
    spans: dict[str, Span] = field(default_factory=dict)  # In the XML's outline, by JSON Pointer.
    other_type_code: int | None = None  # Of neither an invoice nor a credit note.
    amount_due: str | None = None
    payee_accounts: list[str] = field(default_factory=list)  # In upper case, without separators.
    payer_accounts: list[str] = field(default_factory=list)
    line_factors: dict[Decimal, set[Decimal]] = field(default_factory=dict)  # By the line's absolute amount.

    def find_row_terms(self, amount: Decimal) -> RowTerms:
        return RowTerms(factors=sorted(self.line_factors.get(amount, ())))


def map_invoice(document: Element) -> MappedInvoice | None:
    """Return None for another syntax, or if a value is missing, malformed or ambiguous."""
    names = "|".join(BINDINGS)
    roots = document.find_all(names) or document.find_all(f"StandardBusinessDocument/{names}")
    # In OIOUBL, TaxExclusiveAmount is the tax.
    if len(roots) != 1 or roots[0].get_text("CustomizationID").startswith("OIOUBL"):
        return None
    try:
        return _Mapper(roots[0], BINDINGS[roots[0].name]).map_fields()
    except ValueError:
        return None


class _Mapper:
    """Its methods raise ValueError for XML that cannot be mapped."""

    def __init__(self, root: Element, binding: Binding) -> None:
        self._root, self._binding, self._invoice = root, binding, MappedInvoice()
        self._currency = root.get_text(binding.currency)

    def map_fields(self) -> MappedInvoice:
        root, binding, invoice, read = self._root, self._binding, self._invoice, self._read_value
        invoice.data = {
            "document_type": self._read_document_type(),
            "invoice_number": read(root, [binding.number], str, "/invoice_number"),
            "issue_date": read(root, [binding.issue_date], _parse_date, "/issue_date"),
            "due_date": read(root, binding.due_date, _parse_date, "/due_date"),
            "currency": read(root, [binding.currency], str, "/currency"),
            "seller": read(root, binding.seller, str, "/seller"),
            "buyer": read(root, binding.buyer, str, "/buyer"),
            "line_items": self._map_lines(),
            "discount": read(root, [binding.discount], _parse_nonzero_amount, "/discount"),
            "charges": read(root, [binding.charges], _parse_nonzero_amount, "/charges"),
            "net": read(root, [binding.net], _parse_amount, "/net"),
            "tax": read(root, [binding.tax], _parse_amount, "/tax"),
            "total": read(root, [binding.total], _parse_amount, "/total"),
        }
        invoice.amount_due = read(root, [binding.amount_due], _parse_amount)
        invoice.payee_accounts, invoice.payer_accounts = (
            [compact_account(element.text) for element in root.find_all(path) if element.text]
            for path in (binding.payee_account, binding.payer_account)
        )
        if not all(invoice.data[name] for name in _REQUIRED_FIELDS):
            raise ValueError("a required field is missing")
        return invoice

    def _read_document_type(self) -> str:
        code = self._read_value(self._root, [self._binding.type_code], str, "/document_type")
        by_root = {"Invoice": "invoice", "CreditNote": "credit_note"}.get(self._root.name)
        document_type = DOCUMENT_TYPES.get(int(code)) if code else by_root
        if code and (document_type is None or (by_root == "credit_note" != document_type)):
            self._invoice.other_type_code = int(code)
            return by_root or "invoice"
        if document_type is None:
            raise ValueError("the type code is missing")
        return document_type

    def _map_lines(self) -> list[dict[str, str | None]]:
        binding, rows = self._binding, list[dict[str, str | None]]()
        for line in self._root.find_all(binding.line):
            if line.get_text("AssociatedDocumentLineDocument/LineStatusReasonCode") in ("GROUP", "INFORMATION"):
                continue  # In the EXTENDED profile, these do not count towards the total.
            if any(line.find_all(path) for path in (binding.amount, binding.unit_price)):  # Otherwise only a note.
                rows.append(self._map_line(line, f"/line_items/{len(rows)}"))
        return rows

    def _map_line(self, line: Element, pointer: str) -> dict[str, str | None]:
        binding, read = self._binding, self._read_value
        description = read(line, binding.description, str, f"{pointer}/description")
        quantity = read(line, [binding.quantity], _parse_quantity, f"{pointer}/quantity")
        price = read(line, [binding.unit_price], _parse_amount, f"{pointer}/unit_price")
        amount = read(line, [binding.amount], _parse_amount, f"{pointer}/amount")
        if description is None or amount is None:
            raise ValueError("a line lacks its name or amount")
        discounts, charges = list[Decimal](), list[Decimal]()
        for adjustment in line.find_all(binding.adjustment):
            is_charge = adjustment.get_text(binding.is_charge) in ("true", "1")
            target = None if is_charge else f"{pointer}/discount"
            if value := read(adjustment, [binding.adjustment_amount], _parse_nonzero_amount, target):
                (charges if is_charge else discounts).append(Decimal(value))
        if len(discounts) > 1:  # No span has their sum.
            self._invoice.spans.pop(f"{pointer}/discount", None)
        if product := Decimal(quantity or 0) * Decimal(price or 0):
            base_quantity = Decimal(read(line, [binding.base_quantity], _parse_nonzero_amount) or 1)
            factor = abs(1 / base_quantity + sum(charges) / product)
            self._invoice.line_factors.setdefault(abs(Decimal(amount)), set()).add(factor)
        elif charges:  # They are the whole amount, which no product with a zero explains.
            price = None
            self._invoice.spans.pop(f"{pointer}/unit_price", None)
        discount = f"{sum(discounts):f}" if discounts else None
        return {
            "description": description,
            "quantity": quantity,
            "unit_price": price,
            "discount": discount,
            "amount": amount,
        }

    def _read_value(
        self, parent: Element, paths: Iterable[str], parse: Callable[[str], str | None], pointer: str | None = None
    ) -> str | None:
        """Return the value at the first of `paths` that has one, and record its span under `pointer`."""
        for path in paths:
            # The tax may be repeated in the accounting currency (BT-111).
            elements = [
                element
                for element in parent.find_all(path)
                if element.text and element.get_text("currencyID") in ("", self._currency)
            ]
            if not elements:
                continue
            value, *others = (parse(element.text) for element in elements)
            if any(other != value for other in others):
                raise ValueError(f"{path} has several values")
            if value and pointer and elements[0].span:
                self._invoice.spans[pointer] = elements[0].span
            return value
        return None


def _parse_date(text: str) -> str:
    if not ((match := _DATE.match(text)) and (len(text) == 8 or "-" in match[0])):
        raise ValueError("not a calendar date")
    return date.fromisoformat(match[0]).isoformat()


def _parse_quantity(text: str) -> str:
    if not _DECIMAL.fullmatch(text):
        raise ValueError("not an xsd:decimal")
    plain = f"{Decimal(text):f}"
    return plain.rstrip("0").removesuffix(".") if "." in plain else plain


def _parse_amount(text: str) -> str:
    """Remove trailing zeros beyond two decimals."""
    integer, _, fraction = _parse_quantity(text).partition(".")
    return f"{integer}.{fraction.ljust(min(len(text.partition('.')[2]), 2), '0')}".removesuffix(".")


def _parse_nonzero_amount(text: str) -> str | None:
    return amount if Decimal(amount := _parse_amount(text)) else None
