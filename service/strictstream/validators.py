"""The public API for schema authors: field annotations, built-in rules and custom checks."""

from strictstream.core.errors import Unavailable
from strictstream.schema.annotations import (
    BusinessKey,
    Currency,
    Derived,
    Extracted,
    Generated,
    Iban,
    KeyQualifier,
    Normalized,
    Unit,
    VatNumber,
    checked_by,
)
from strictstream.schema.rules.arithmetic import AddsUp, QuantityTimesPrice, TaxAtRate
from strictstream.schema.rules.base import Invalid
from strictstream.schema.rules.custom import Check
from strictstream.schema.rules.values import DatesInOrder, PlausibleDate, ValidVatNumber

__all__ = [
    "AddsUp",
    "BusinessKey",
    "Check",
    "Currency",
    "DatesInOrder",
    "Derived",
    "Extracted",
    "Generated",
    "Iban",
    "Invalid",
    "KeyQualifier",
    "Normalized",
    "PlausibleDate",
    "QuantityTimesPrice",
    "TaxAtRate",
    "Unavailable",
    "Unit",
    "ValidVatNumber",
    "VatNumber",
    "checked_by",
]
