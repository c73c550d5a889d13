"""Events for a sample invoice, built as the worker builds them."""

from decimal import Decimal

from strictstream.core.outcome import Attempt, Evidence, Extracted, Usage
from strictstream.stream.records import Review, Source, build_event

INVOICE = {
    "invoice_number": "A-7",
    "issue_date": "2026-03-04",
    "due_date": "2026-04-03",
    "currency": "EUR",
    "seller": "Made-up Ltd",
    "line_items": [{"description": "Bolts", "quantity": "1000", "unit_price": "1.2341", "amount": "1234.10"}],
    "total": "1234.10",
}


async def build_test_event(schema, data=INVOICE, *, id="inv-7", reviewed=False):
    validated = await schema.validate(data)
    assert validated.problems == []
    outcome = Extracted(schema=schema.name, schema_version=schema.version, data=validated.data)
    outcome.evidence = {"/total": Evidence(412, 420, "1,234.10")}
    review = None
    if reviewed:
        outcome.evidence["/seller"] = Evidence(0, 11, "Made-up Ltd", "invoice.pdf", 1)
        outcome.model, outcome.confidence, outcome.field_confidence = "org/name", 0.98, {"/total": 0.99}
        outcome.attempts = [Attempt("org/name", "vllm", "{}", "done", Usage(812, 64, Decimal("0.000123")), 0, 1)]
        review = Review("ada", "2026-03-05T10:00:00Z", ["/total"], False)
    return build_event(id, Source(topic="documents", partition=0, offset=41, sha256="ab" * 32), outcome, review=review)
