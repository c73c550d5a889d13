"""A schema whose validator passes document values to exceptions, logs and warnings."""

import asyncio
import logging
import threading
import warnings
from typing import Annotated

from pydantic import BaseModel

from strictstream.validators import BusinessKey, Check, Unavailable

_seen = set()


def _raise_error(value):
    raise KeyError(value)


async def _raise_error_async(value):
    _raise_error(value)


async def _check_number(value):
    first, _ = value not in _seen, _seen.add(value)
    match value.split()[0]:
        case "invalid":
            raise ValueError(value)
        case "crash":
            _raise_error(value)
        case "down" if first:
            raise ConnectionError(value)
        case "unavailable" if first:
            raise Unavailable(value)
        case "noisy":
            logging.getLogger("lookup").warning("no supplier %s", value)
            logging.getLogger("lookup").error(f"no supplier {value}", exc_info=KeyError(value))
            warnings.warn(value, stacklevel=1)
            threading.Thread(target=_raise_error, args=(value,)).start()
            asyncio.get_running_loop().call_soon(_raise_error, value)
            asyncio.create_task(_raise_error_async(value))  # noqa: RUF006


class Order(BaseModel):
    number: BusinessKey[Annotated[str, Check(_check_number)]]
    extras: dict[str, int] = {}
