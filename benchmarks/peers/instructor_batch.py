"""Instructor alone: reads a job from stdin, and prints its answers, its tokens and the time that it took."""

import asyncio
import json
import sys
import time

import instructor
from instructor.core import IncompleteOutputException, InstructorRetryException
from openai import AsyncOpenAI
from shapes import SHAPES


async def main(job):
    openai = AsyncOpenAI(base_url=job["url"], api_key="none", timeout=3600)
    client = instructor.from_openai(openai, mode=instructor.Mode[job["mode"]])
    slots, usage = asyncio.Semaphore(job["concurrency"]), []
    client.on("completion:response", lambda reply: usage.append(reply.usage.model_dump()))

    async def ask(messages):
        async with slots:
            try:
                answer = await client.create(response_model=SHAPES[job["schema"]], messages=messages, **job["options"])
            except IncompleteOutputException, InstructorRetryException:
                return None
            return answer.model_dump(mode="json")

    began = time.monotonic()
    answers = await asyncio.gather(*map(ask, job["prompts"]))
    json.dump({"answers": answers, "usage": usage, "seconds": time.monotonic() - began}, sys.stdout)


asyncio.run(main(json.load(sys.stdin)))
