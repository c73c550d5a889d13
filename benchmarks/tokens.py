"""Counts tokens with SmolLM3's tokenizer."""

import json
from functools import cache, lru_cache
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from stack.models import fetch_tokenizer


@cache
def _load_tokenizer() -> CompiledTokenizer:
    return Tokenizer.from_file(str(fetch_tokenizer("HuggingFaceTB/SmolLM3-3B"))).compile()


@lru_cache(maxsize=64)
def _count_text_tokens(text: str) -> int:
    return len(_load_tokenizer().encode(text, add_special_tokens=False).ids)


def count_tokens(value: Any) -> int:
    """A `value` other than a string is counted as compact JSON."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return _count_text_tokens(text)
