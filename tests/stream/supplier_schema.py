"""A schema whose validators fail in the way that the document's first word selects."""

import asyncio
import os
import sqlite3
import sys
import threading
from contextlib import closing
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from strictstream.validators import Check


def raise_exit_in_pydantic(number):
    if number.startswith("pydanticexit"):
        sys.exit(3)
    return number


def check_sync(number):
    match number.split()[0]:
        case "syncexit":
            sys.exit(3)
        case "hang":
            print("validator is hanging", flush=True)
            threading.Event().wait()
        case "lookup" | "typo" as kind:
            with closing(sqlite3.connect(f"file:{os.environ['SUPPLIER_DATABASE']}?mode=ro", uri=True)) as database:
                database.execute("SELECT 1" if kind == "lookup" else "SELECT name FROM supliers")


async def raise_exit_async():
    sys.exit(3)


async def check_async(number):
    match number.split()[0]:
        case "asyncexit":
            await raise_exit_async()
        case "subtaskexit":
            await asyncio.gather(raise_exit_async())
        case "interrupt":
            raise KeyboardInterrupt


class Bill(BaseModel):
    number: Annotated[str, AfterValidator(raise_exit_in_pydantic), Check(check_sync), Check(check_async)]
