"""Short hashes of settings and prompts. Calibration and reply files store them, so the format is fixed."""

from hashlib import sha256

import orjson


def hash_value(value: object) -> str:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS, default=str)).hexdigest()[:12]
