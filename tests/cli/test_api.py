import asyncio
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

import strictstream
from tests.support.pipeline import build_settings
from tests.support.scripted import ScriptedServer


class Payment(BaseModel):
    paid_on: date
    amount: Decimal


async def reply_with_amount(call):
    amount = call.texts[1].split()[1]
    await asyncio.sleep(0.05 if amount.startswith("1") else 0)
    return {"paid_on": "2026-03-17", "amount": amount}


@pytest.fixture
def settings():
    with ScriptedServer(reply_with_amount) as server:
        yield build_settings(server)


def test_text_bytes_and_path_give_same_typed_event(settings, tmp_path):
    text = "Paid 20.10 on 17 March 2026"
    (file := tmp_path / "note.txt").write_text(text)
    for document in (text, text.encode(), file):
        event = strictstream.extract(document, Payment, config=settings)
        assert event.data == Payment(paid_on=date(2026, 3, 17), amount=Decimal("20.10"))
        assert event.evidence["/amount"].text == "20.10"


def test_file_name_as_str_is_rejected(settings):
    with pytest.raises(strictstream.SettingsError, match="Path"):
        strictstream.extract("note.pdf", Payment, config=settings)


async def test_extract_all_preserves_order_and_yields_failures(settings):
    documents = [f"Paid {number}.50 on 17 March 2026" for number in range(1, 400)]
    async with strictstream.Client(Payment, config=settings) as client:
        *events, empty = [result async for result in client.extract_all([*documents, b""])]
    assert [int(event.data.amount) for event in events] == list(range(1, 400))
    assert empty.reason is strictstream.Reason.UNREADABLE


def test_exports_resolve_and_cli_import_is_lazy():
    assert all(getattr(strictstream, name) for name in strictstream.__all__)
    probe = "import sys, strictstream.cli; print({'pydantic', 'confluent_kafka', 'httpx', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
