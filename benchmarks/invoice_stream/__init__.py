"""A seeded, synthetic stream of text and PDF invoices from recurring senders, with the true values of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from random import Random
from typing import Any

from benchmarks.invoice_stream.invoices import build_expected_values, generate_invoice, generate_sender
from benchmarks.invoice_stream.languages import LANGUAGES
from benchmarks.invoice_stream.layouts import change_layout, generate_layout
from benchmarks.invoice_stream.pages import build_pages
from benchmarks.invoice_stream.rendering import render_pages

_FIRST_DATE, _DAY_COUNT = date(2025, 3, 1), 450
_LAYOUT_CHANGE_INTERVAL = 4  # The second largest sender changes its layout, and every fourth after it.


@dataclass(frozen=True)
class LabelledDocument:
    content: str | bytes  # Text, or a PDF.
    expected: dict[str, Any]


def generate_stream(
    seed: int,
    document_count: int = 5000,
    sender_count: int = 50,
    locales: Sequence[str] = tuple(LANGUAGES),
    *,
    is_short: bool = False,
) -> list[LabelledDocument]:
    """A sender's share is proportional to 1 / rank. `is_short` gives text of at most 3 rows, in fixed layouts."""
    rng, seller_names = Random(seed), set()
    languages = rng.sample([LANGUAGES[locale] for locale in locales], len(locales))
    senders, layouts, changes = [], [], {}
    for index in range(sender_count):
        language = languages[index % len(languages)]
        senders.append(generate_sender(rng, language, seller_names))
        layout = generate_layout(rng, language)
        layouts.append(replace(layout, medium="tabs", has_rules=False) if is_short else layout)
        if index % _LAYOUT_CHANGE_INTERVAL == 1 and not is_short:
            changes[index] = rng.uniform(0.35, 0.65), change_layout(rng, layout)
    weights, documents = [1 / rank for rank in range(1, sender_count + 1)], []
    for position, index in enumerate(rng.choices(range(sender_count), weights, k=document_count)):
        progress = position / document_count
        layout = changes[index][1] if index in changes and progress >= changes[index][0] else layouts[index]
        issue_date = _FIRST_DATE + timedelta(int(progress * _DAY_COUNT) + rng.randint(0, 3))
        invoice = generate_invoice(rng, senders[index], layout, issue_date, max_rows=3 if is_short else 15)
        content = render_pages(build_pages(invoice, layout), layout)
        documents.append(LabelledDocument(content, build_expected_values(invoice, layout)))
    return documents
