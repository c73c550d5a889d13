"""Sample documents, and a scripted model that classifies and extracts them."""

import re

from tests.support.scripted import ScriptedReply

TERMS = "Terms and Conditions\n1. Payment is due within 30 days.\n2. Goods remain ours until they are paid for in full."
NEWSLETTER = "This week in lighting: ten ideas for a brighter hallway, and our spring sale. Click here to unsubscribe."
TICKET = "My new card has still not arrived. Where is it?"


def build_invoice(number, total="120.00", seller="Harbour Lamps Ltd"):
    return (
        f"{seller}\nINVOICE\nInvoice number: {number}\nInvoice date: 2026-03-17\nCurrency: EUR\n"
        f"Description\tAmount\nDesk lamp\t{total}\nTotal\t{total}"
    )


def build_receipt(shop="Corner Bakery", total="4.20", time="08:15"):
    return f"{shop}\n2 Mill Lane\nLeeds\n2026-03-18 {time}\nBread {total}\nTotal {total}\nCash 50.00"


def is_classification(call):
    return call.texts[0].startswith("Classify")


def build_classification(label, logprob=None):
    tokens = [('{"type":"', 0.0, []), (label, logprob, []), ('"}', 0.0, [])] if logprob is not None else []
    return ScriptedReply({"type": label}, tokens=tokens)


def answer_call(call):
    """An invoice whose number starts with BAD gets a wrong total."""
    text = call.texts[-1]
    if is_classification(call):
        labels = {"INVOICE": "invoice", "Mill Lane": "receipt", "my new card": "ticket", "unsubscribe": "advertising"}
        excerpt = text.rpartition("\n---\n")[0].lower()
        found = (label for word, label in labels.items() if word.lower() in excerpt)
        return build_classification(next(found, "none_of_these"))
    text = next((each for each in reversed(call.texts) if "Total" in each and "{" not in each[:2]), text)
    if invoice := re.search(r"(.+)\nINVOICE\nInvoice number: (\S+)", text):
        total = "999.99" if invoice[2].startswith("BAD") else re.search(r"Total\s+(\S+)", text)[1]
        return build_invoice_data(invoice[2], total, invoice[1])
    if receipt := re.search(r"(.+)\n2 Mill Lane", text):
        total = re.search(r"Total\s+(\S+)", text)[1]
        return {"company": receipt[1], "date": "2026-03-18", "address": "2 Mill Lane, Leeds", "total": total}
    return {"intent": "card_arrival"}


def build_invoice_data(number, total="120.00", seller="Harbour Lamps Ltd"):
    return {
        "invoice_number": number,
        "seller": seller,
        "issue_date": "2026-03-17",
        "currency": "EUR",
        "total": total,
        "line_items": [{"description": "Desk lamp", "amount": total}],
    }
