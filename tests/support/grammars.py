"""Compiles grammars and JSON Schemas in the real xgrammar and llguidance, and walks what they allow.

Both get a vocabulary of the 256 single bytes, so no model or tokenizer is needed. Limits that depend on the size of
the vocabulary need `decode_with_llguidance`, which uses a real tokenizer.

    for engine in ENGINES:
        compiled = engine.gbnf('root ::= "a"+')    # or engine.json_schema({...}); raises Refused
        assert compiled.accepts("aa")
        text = compiled.sample(random.Random(0))   # something that it allows
"""

import json
import sys
from functools import cache
from unittest.mock import MagicMock

import llguidance
import numpy as np
import tvm_ffi  # noqa: F401  Before the stand-ins below, as it looks for a real torch.

from stack.models import fetch_tokenizer

END = 256
_VOCABULARY = [bytes([byte]) for byte in range(256)] + [b"<end>"]
_CLOSERS = b'"]},\n'


def _import_xgrammar():
    """The compiler is native code. Only its GPU helpers need torch and transformers, which take gigabytes."""
    stand_ins = {name: MagicMock() for name in ("torch", "transformers") if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import xgrammar
    finally:
        for name in stand_ins:
            del sys.modules[name]
    return xgrammar


xgrammar = _import_xgrammar()


class Refused(Exception):
    """The engine does not compile this."""


class _Compiled:
    def sample(self, random, wander=200, limit=20_000):
        """A random text that the grammar allows, or None if it does not end within `limit` bytes.

        After `wander` bytes it takes every chance to close what is open.
        """
        matcher, text = self._matcher(), bytearray()
        while len(text) < limit:
            allowed = np.flatnonzero(np.unpackbits(self._mask(matcher), bitorder="little")[: END + 1]).tolist()
            closing = [token for token in allowed if token == END or token in _CLOSERS]
            printable = [token for token in allowed if 32 <= token < 127]
            if closing and random.random() < (0.8 if len(text) > wander else 0.15):
                allowed = closing
            elif printable and random.random() < 0.9:
                allowed = printable
            if not allowed:
                return None
            token = random.choice(allowed)
            if token == END:
                return text.decode(errors="replace")
            assert self._take(matcher, token)
            text.append(token)
        return None

    def accepts(self, text):
        matcher = self._matcher()
        return all(self._take(matcher, token) for token in (*text.encode(), END))


class Xgrammar(_Compiled):
    name = "xgrammar"
    _compiler = xgrammar.GrammarCompiler(
        xgrammar.TokenizerInfo(_VOCABULARY, stop_token_ids=[END]), max_threads=1, cache_enabled=False
    )

    def __init__(self, compile_, source, **options):
        try:
            self._grammar = compile_(source, **options)
        except (RuntimeError, ValueError) as error:
            raise Refused(str(error)) from None

    @classmethod
    def gbnf(cls, grammar):
        return cls(cls._compiler.compile_grammar, grammar)

    @classmethod
    def json_schema(cls, schema):
        return cls(cls._compiler.compile_json_schema, json.dumps(schema))

    def _matcher(self):
        return xgrammar.GrammarMatcher(self._grammar)

    def _take(self, matcher, token):
        return matcher.accept_token(token)

    def _mask(self, matcher):
        mask = np.zeros((1, END // 32 + 1), np.int32)
        matcher.fill_next_token_bitmask(mask)
        return mask.view(np.uint8)


class _Bytes:
    tokens = _VOCABULARY
    eos_token_id = END
    bos_token_id = None
    special_token_ids = (END,)

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


class Llguidance(_Compiled):
    name = "llguidance"
    _tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Bytes()))

    def __init__(self, kind, source):
        try:
            self._start = llguidance.LLMatcher(self._tokenizer, llguidance.grammar_from(kind, source), log_level=0)
        except Exception as error:  # Its GBNF converter raises the base class.
            raise Refused(str(error)) from None
        if self._start.is_error():
            raise Refused(self._start.get_error())

    @classmethod
    def gbnf(cls, grammar):
        """As vLLM does it: converted to Lark first."""
        return cls("gbnf", grammar)

    @classmethod
    def lark(cls, grammar):
        return cls("lark", grammar)

    @classmethod
    def json_schema(cls, schema):
        return cls("json_schema", json.dumps(schema))

    def _matcher(self):
        return self._start.deep_copy()

    def _take(self, matcher, token):
        return matcher.is_accepting() if token == END else matcher.consume_token(token)

    def _mask(self, matcher):
        return np.frombuffer(matcher.compute_bitmask(), np.uint8)


ENGINES = (Xgrammar, Llguidance)


@cache
def load_large_tokenizer():
    """SmolLM3's, which has Llama 3's vocabulary of 128,256 tokens."""
    return llguidance.LLTokenizer(str(fetch_tokenizer("HuggingFaceTB/SmolLM3-3B")))


def decode_with_llguidance(grammar, reply):
    """Compute the mask before each token of `reply`, as vLLM does. Raises Refused on an error or a masked token."""
    tokenizer = load_large_tokenizer()
    matcher = llguidance.LLMatcher(tokenizer, llguidance.grammar_from("gbnf", grammar), log_level=0)
    for index, token in enumerate(tokenizer.tokenize_str(reply)):
        matcher.compute_bitmask()
        if not matcher.consume_token(token):
            raise Refused(f"at token {index}: {matcher.get_error()[:200]}")
    if not matcher.is_accepting():
        raise Refused("the grammar does not allow the reply to end")
