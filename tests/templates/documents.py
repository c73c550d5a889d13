"""Invoices of one sender with their true values, and a pipeline whose model knows them."""

from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal

from strictstream.bootstrap import open_extractor
from strictstream.local_runner import extract_source
from tests.support.pipeline import build_settings
from tests.support.scripted import ScriptedServer

STRATEGIES = ["einvoice", "template", "model"]
BUYERS = [
    ("Quayside Marine Ltd", "4 Dock Road", "Hull HU1 2AB"),
    ("Pennine Outdoor Co.", "18 Fell View", "Kendal LA9 4DL"),
    ("Avon Boat Hire", "Lock Cottage", "Bath BA2 4LT"),
    ("Solent Rigging Ltd", "7 Mast Lane", "Cowes PO31 7EJ"),
]
PRODUCTS = ["Mooring rope", "Deck cleat 150 mm", "Fender", "Anchor chain", "Bilge pump"]


def build_invoice(number, *, row_count=None, shipping=None, title="Invoice", extra="", seller="Harbour Supplies Ltd"):
    buyer, street, town = BUYERS[number % len(BUYERS)]
    issued = date(2026, 3, 2) + timedelta(number)
    rows = [
        (
            PRODUCTS[(number + index) % len(PRODUCTS)],
            2 + (number + index) % 7,
            Decimal(1105 + 35 * number + index) / 100,
        )
        for index in range(row_count or 2 + number % 3)
    ]
    net = sum(quantity * price for _, quantity, price in rows) + Decimal(shipping or 0)
    tax = round(net / 5, 2)
    lines = [
        f"{seller}\n12 Wharf Street, Leeds LS1 4AP\n\n{title}\n{extra}",
        f"Invoice number: HS-{4100 + number}\nInvoice date: {issued:%d %b %Y}",
        f"Due date: {issued + timedelta(30):%d %b %Y}\n\nBill to:\n{buyer}\n{street}\n{town}\n",
        "Description\tQty\tUnit price\tAmount",
        *(f"{name}\t{quantity}\t{price:.2f}\t{quantity * price:.2f}" for name, quantity, price in rows),
        *([f"Shipping\t£{shipping}"] if shipping else []),
        f"Net\t£{net:.2f}\nVAT 20%\t£{tax:.2f}\nTotal\t£{net + tax:.2f}\n\nThank you for your order.",
    ]
    items = [
        {
            "description": name,
            "quantity": str(quantity),
            "unit_price": f"{price:.2f}",
            "discount": None,
            "amount": f"{quantity * price:.2f}",
        }
        for name, quantity, price in rows
    ]
    return "\n".join(lines), {
        "document_type": "credit_note" if title == "Credit note" else "invoice",
        "invoice_number": f"HS-{4100 + number}",
        "issue_date": issued.isoformat(),
        "due_date": (issued + timedelta(30)).isoformat(),
        "currency": "GBP",
        "seller": seller,
        "buyer": buyer,
        "line_items": items,
        "discount": None,
        "charges": shipping,
        "net": f"{net:.2f}",
        "tax": f"{tax:.2f}",
        "total": f"{net + tax:.2f}",
    }


class Pipeline:
    def __init__(self):
        self.extractor = self.answer = None

    async def extract(self, text, answer, **context):
        """`answer` is what the model replies, if it is called."""
        self.answer = answer
        return (await extract_source(self.extractor, text, context=context)).outcome

    async def train(self, documents, **context):
        return [(await self.extract(*document, **context)).extracted_by for document in documents]


@asynccontextmanager
async def open_pipeline(schema="invoice", **extraction):
    pipeline = Pipeline()
    extraction = {"strategies": STRATEGIES, "template_sample_share": 0, "min_score": 0, "max_reasks": 0} | extraction
    with ScriptedServer(lambda call: pipeline.answer) as server:
        async with open_extractor(build_settings(server, schema=schema, **extraction)) as pipeline.extractor:
            yield pipeline
