"""Reads invoice events as typed objects: python examples/consumer.py [BOOTSTRAP_SERVERS] [TOPIC]"""

import sys
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal

from confluent_kafka import Consumer, KafkaException
from pydantic import BaseModel


class Invoice(BaseModel):
    """Only the fields that this consumer needs, so that new ones do not break it."""

    document_type: str = "invoice"  # Events of version 0.1.0 lack it.
    invoice_number: str
    seller: str
    due_date: date | None = None
    currency: str
    total: Decimal


class InvoiceEvent(BaseModel):
    id: str
    revision: int
    data: Invoice | None = None  # A retraction may have none.
    retracted: bool = False
    context: dict[str, str] = {}


def parse_retraction(headers: Mapping[str, object]) -> InvoiceEvent:
    """The retraction of a document that its record no longer has is a null value with headers."""
    context = {"tenant": headers["ce_tenant"]} if "ce_tenant" in headers else {}
    fields = {"id": headers["ce_subject"], "revision": headers.get("ce_revision", 1), "context": context}
    return InvoiceEvent.model_validate(fields | {"retracted": True})


def consume_invoices(bootstrap_servers: str = "127.0.0.1:9092", topic: str = "events") -> Iterator[InvoiceEvent]:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap_servers,
            "group.id": f"payables-{topic}",
            "isolation.level": "read_committed",  # Without it, events of aborted transactions are read too.
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
        }
    )
    consumer.subscribe([topic])
    try:
        while True:
            if (message := consumer.poll(1.0)) is None:
                continue
            if message.error():
                raise KafkaException(message.error())
            headers = dict(message.headers() or ())
            if headers.get("ce_type") in (b"strictstream.invoice", b"strictstream.invoice.retracted"):
                value = message.value()
                yield InvoiceEvent.model_validate_json(value) if value else parse_retraction(headers)
            # Store the offset after processing. A crash redelivers, which `apply_event` detects.
            consumer.store_offsets(message)
    finally:
        consumer.close()


def format_action(invoice: Invoice) -> str:
    if invoice.document_type == "invoice" and invoice.total > 0:
        return f"pay {invoice.seller} {invoice.total} {invoice.currency} by {invoice.due_date}"
    # Amounts keep their printed sign, and a credit note may print either.
    return f"book a credit of {abs(invoice.total)} {invoice.currency} from {invoice.seller}"


def apply_event(event: InvoiceEvent, latest: dict[tuple[str | None, str], InvoiceEvent]) -> str | None:
    """Return the action for `event`, or None if there is none. In production, `latest` is a database table."""
    key = event.context.get("tenant"), event.id
    stored = latest.get(key)
    if event.revision > 1:  # Its predecessor may be from before tenants were configured.
        stored = stored or latest.get((None, event.id))
    if stored and event.revision <= stored.revision:
        return None
    latest[key] = event
    if event.retracted or event.data is None:
        return "cancel the payment, or reclaim it" if stored and not stored.retracted else None
    if stored and stored.retracted:
        return f"reinstate and, unless it is still paid, {format_action(event.data)}"
    if stored:  # A correction or a backfill.
        return f"update to {event.data.total} {event.data.currency}, with no second payment"
    return format_action(event.data)


if __name__ == "__main__":
    latest_events: dict[tuple[str | None, str], InvoiceEvent] = {}
    for event in consume_invoices(*sys.argv[1:]):
        if action := apply_event(event, latest_events):
            print(f"{event.id}: {action}", flush=True)
