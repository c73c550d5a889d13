"""Unique synthetic invoices of about 2 kB, and a scripted model that returns their values."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from strictstream.domains.commerce.domain import COMMERCE
from strictstream.extraction.grammar.serializer import serialize_values
from strictstream.schema import load_schema
from strictstream.task.index import DocumentIndex
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.grounding.alignment import Alignment
from tests.support.scripted import Call, ScriptedReply, ScriptedServer

SIZE = 2000
NUMBER = re.compile(r"INV-(\d{7})")
TOKEN = re.compile(r" ?[A-Za-z]{1,6}|\d|\.\.\.|\s|.")  # Approximates a BPE tokenizer.

STEMS = ("Fern", "Oak", "Quay", "Marl", "Birch", "Wren", "Alder", "Stone", "Hazel", "Thorn", "Moss", "Lark")
ENDINGS = ("hill", "by", "side", "wick", "ford", "field", "gate", "mere", "croft", "worth")
TRADES = ("Tools", "Joinery", "Print", "Catering", "Electrical", "Packaging", "Textiles", "Freight")
QUALITIES = ("Steel", "Brass", "Recycled", "Heavy duty", "Compact", "Painted", "Waterproof", "Folding")
PRODUCTS = ("hinges", "brackets", "shelving", "cable reel", "work lamp", "pallet wrap", "door handles", "storage box")
DATES = ("%d %B %Y", "%Y-%m-%d", "%b %d, %Y", "%d-%b-%Y")
NOTES = (
    "Goods remain our property until they have been paid for in full.",
    "Please quote the number above with your payment, so that we can match it.",
    "Report any damage or shortage in writing within {small} days of delivery.",
    "Questions? Call our accounts team on 0113 496 {code}, Monday to Friday, 9:00 to 17:30.",
    "Bank: {place} Savings, sort code 20-{small}-71, account 4410{code}.",
    "Registered in England and Wales, company number 0712{code}.",
    "Delivered to the loading bay at {place} Works under delivery note DN{code}.",
    "Returns need our agreement beforehand and must come in their original packaging.",
    "We may charge interest on late payments at the rate that the law allows.",
    "Our conditions of sale apply to this order; a copy is available on request.",
    "Our {place} depot is closed on public holidays, and orders then leave a day later.",
    "This document was produced electronically and is valid without a signature.",
    "Thank you for your custom. We look forward to working with you again.",
    "Pallets and crates are on loan, and our driver will collect them on the next visit.",
    "Made-to-measure articles cannot be returned unless they are faulty.",
    "Tell us promptly if your address or your contact person changes.",
    "We never announce new bank details by email; if in doubt, telephone us first.",
    "All articles carry the maker's warranty for {small} months from the day of delivery.",
    "We keep your details only to fulfil your orders and to meet our legal duties.",
    "Safety data sheets and fitting instructions can be had from the {place} office.",
    "Part deliveries are billed as they leave, and the rest follows without further notice.",
    "Colours and finishes may differ slightly from those shown in our catalogue.",
)


def pick_town(rng: random.Random) -> str:
    return rng.choice(STEMS) + rng.choice(ENDINGS)


def generate_address(rng: random.Random) -> str:
    return f"{rng.randint(1, 180)} {pick_town(rng)} Road, {pick_town(rng)} LS{rng.randint(1, 29)} 4AB"


def generate_rows(
    rng: random.Random, *, max_rows: int, min_quantity: int, max_cents: int
) -> list[tuple[str, int, Decimal]]:
    """Each row's name, quantity and price."""
    return [
        (
            f"{rng.choice(QUALITIES)} {thing}",
            rng.randint(min_quantity, 24),
            Decimal(rng.randint(150, max_cents)).scaleb(-2),
        )
        for thing in rng.sample(PRODUCTS, rng.randint(2, max_rows))
    ]


def generate_invoice(number: int, sender_count: int | None = None) -> tuple[str, dict[str, Any]]:
    """The text, and its values by schema: `invoice` has two to six line items, and `receipt` four flat fields.

    With `sender_count`, that many letterheads and layouts recur. Otherwise each invoice has its own.
    """
    rng = random.Random(number)
    sender_rng = random.Random(f"sender {number % sender_count}") if sender_count else rng

    seller = f"{pick_town(sender_rng)} {sender_rng.choice(TRADES)} Ltd"
    buyer = f"{pick_town(rng)} {rng.choice(TRADES)} Limited"
    address = generate_address(sender_rng)
    issued = date(2025, 1, 1) + timedelta(rng.randrange(365))
    due, style = issued + timedelta(rng.choice((14, 30, 60))), sender_rng.choice(DATES)
    currency, gap = sender_rng.choice(("GBP", "EUR", "USD")), sender_rng.choice(("\t", "   "))
    rows = generate_rows(rng, max_rows=6, min_quantity=1, max_cents=30000)
    net = sum(quantity * price for _, quantity, price in rows)
    tax = round(net / 5, 2)
    lines = [
        f"{seller}\n{address}\nVAT number GB{sender_rng.randrange(10**8, 10**9)}\n\nINVOICE",
        f"Invoice number: INV-{number:07}\nInvoice date: {issued:{style}}\nDue date: {due:{style}}",
        f"Your order: PO{rng.randrange(10**5)}\n\nBill to:\n{buyer}\n{rng.randint(1, 90)} {pick_town(rng)} Street\n",
        gap.join(("Description", "Qty", "Unit price", "Amount")),
        *(gap.join((name, str(quantity), f"{price:,}", f"{quantity * price:,}")) for name, quantity, price in rows),
        f"\nSubtotal{gap}{net:,}\nVAT 20%{gap}{tax:,}\nTotal due{gap}{currency} {net + tax:,}\n",
    ]
    text = "\n".join(lines)
    for note in sender_rng.sample(NOTES, len(NOTES)):
        if len(text) < SIZE:
            small, code = sender_rng.randint(10, 36), sender_rng.randint(1000, 9999)
            text += "\n" + note.format(small=small, code=code, place=pick_town(sender_rng))
    items = [
        {"description": name, "quantity": str(n), "unit_price": str(price), "discount": None, "amount": str(n * price)}
        for name, n, price in rows
    ]
    head = {"invoice_number": f"INV-{number:07}", "issue_date": str(issued), "due_date": str(due), "currency": currency}
    sums = {"discount": None, "charges": None, "net": str(net), "tax": str(tax), "total": str(net + tax)}
    return text, {
        "invoice": {"document_type": "invoice"} | head | {"seller": seller, "buyer": buyer, "line_items": items} | sums,
        "receipt": {"company": seller, "date": str(issued), "address": address, "total": sums["total"]},
    }


@contextmanager
def serve_model(
    schema: str, provider: str = "openai", *, prepared: int = 0, sender_count: int | None = None, **behaviour: Any
) -> Iterator[ScriptedServer]:
    """Serve a scripted model. As `vllm`, it replies in the grammar format with ten top logprobs per token.

    The first `prepared` replies are precomputed.
    """
    root = load_schema(schema).root
    alternatives = [(stem, -12.0 - rank) for rank, stem in enumerate(STEMS[:9])]

    def build_reply(number: int) -> ScriptedReply:
        text, values = generate_invoice(number, sender_count)
        if provider != "vllm":
            return ScriptedReply(values[schema])
        mentions = EntityIndex(Text(text))
        spans = Alignment(root, values[schema], mentions, COMMERCE, {}).spans
        form = serialize_values(root, values[schema], spans, DocumentIndex(mentions))
        return ScriptedReply(
            form, tokens=[(token, -0.0004, [(token, -0.0004), *alternatives]) for token in TOKEN.findall(form)]
        )

    def handle_call(call: Call) -> ScriptedReply:
        server.all_calls.clear()  # It would otherwise keep a million requests.
        number = int(NUMBER.search(call.text)[1])
        return replies[number] if number < prepared else build_reply(number)

    replies = [build_reply(number) for number in range(prepared)]
    with ScriptedServer(handle_call, provider=provider, **behaviour) as server:
        yield server
