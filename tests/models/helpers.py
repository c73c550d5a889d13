"""Helpers for the model tests."""

import asyncio
import time
from contextlib import asynccontextmanager

from strictstream.models.call import JsonShape, Message, Request
from strictstream.models.pool import ModelPool
from strictstream.models.providers.profiles import PROFILES
from strictstream.models.settings import ModelSettings

# The providers that need a region and cloud credentials are in test_cloud_providers.py.
API_KEY_PROVIDERS = {name for name, profile in PROFILES.items() if profile.auth == "api_key"}
SHAPE = JsonShape(
    "made-up receipt",
    {
        "type": "object",
        "properties": {"total": {"type": "string"}, "paid": {"type": "boolean"}},
        "required": ["total"],
    },
)


def build_request(text="Total 4.20", constraint=SHAPE, max_tokens=100, **options):
    return Request((Message("system", "Answer in JSON."), Message("user", text)), constraint, max_tokens, **options)


@asynccontextmanager
async def start_pool(*servers, outage_timeout=None, redis=None, **settings):
    """Yield a started pool whose replicas are `servers`."""
    entry = servers[0].build_entry(urls=[server.url for server in servers]) | settings
    async with ModelPool(ModelSettings(**entry), outage_timeout=outage_timeout, redis=redis) as model:
        await model.start([SHAPE])
        yield model


def send_requests(model, count, text="Total {}"):
    return asyncio.gather(*(model.complete_request(build_request(text.format(number))) for number in range(count)))


async def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
