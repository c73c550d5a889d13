"""How many labelled values the passages chosen for a 4,096-token context hold.

python -m benchmarks.passages DATA_FOLDER

Tokens are counted by the local llama.cpp server. A value counts where grounding finds it in the whole document,
and is held where grounding also finds it in the passages. Lists are read page by page, so they see all of the text.
"""

import asyncio
import sys
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from stack import shared
from strictstream.core.datasets import read_cases
from strictstream.extraction.chunking.planner import plan_chunks
from strictstream.extraction.chunking.retrieval import choose_passages
from strictstream.models.pool import ModelPool
from strictstream.models.settings import ModelSettings
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validators import Currency


class CreditAgreement(BaseModel):
    """A credit agreement."""

    borrower: str = Field(description="The borrower's name")
    administrative_agent: str = Field(description="The administrative agent's name")
    lenders: list[str] = Field(description="The lenders' names")
    agreement_date: date = Field(description="The date that the agreement is dated as of")
    maturity_date: date = Field(description="The maturity date or termination date")
    amount: Decimal = Field(description="The aggregate amount of the commitments")
    currency: Currency
    governing_law: str = Field(description="The state whose laws govern the agreement")


async def measure(model, schema, cases):
    singles = tuple(field for field in schema.root.fields if not field.item)
    contained, held = Counter(), Counter()
    for case in read_cases(cases):
        mentions = EntityIndex(Text(case.text))
        labels = {field.name: case.expected.get(field.name) for field in singles}
        _, room = await plan_chunks(Task(schema, mentions, schema, max_tokens=2048), model)
        shown = (
            mentions.index_excerpt(choose_passages(case.text, singles, room.passage_size).text) if room else mentions
        )
        in_document = Alignment(schema.root, labels, mentions, GENERIC, {}).spans.keys()
        contained.update(in_document)
        held.update(in_document & Alignment(schema.root, labels, shown, GENERIC, {}).spans.keys())
    by_field = ", ".join(f"{path[1:]} {held[path]}/{count}" for path, count in contained.items())
    share = held.total() / contained.total()
    print(f"{cases.parent.name}: {held.total()} of {contained.total()} values ({share:.1%}); {by_field}")


async def main(data):
    entry = ModelSettings(provider="llamacpp", model="local", urls=[shared.ensure_llama().url], context_tokens=4096)
    async with ModelPool(entry) as model:
        await measure(model, load_schema("nda"), data / "nda/cases.jsonl")
        await measure(model, load_schema(CreditAgreement), data / "credit_agreements/cases.jsonl")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
