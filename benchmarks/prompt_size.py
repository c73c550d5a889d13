"""The input tokens of a document's first extraction, counted with SmolLM3's tokenizer, on a hosted provider.

python -m benchmarks.prompt_size SCHEMA FILE

The provider bills the JSON Schema of each request as input. The scripted model declines, so that no retry follows.
"""

import argparse
import asyncio
import json
from pathlib import Path

from strictstream.bootstrap import open_extractor
from strictstream.local_runner import extract_source
from tests.support.grammars import load_large_tokenizer
from tests.support.pipeline import build_settings
from tests.support.scripted import ScriptedServer


def count_tokens(text: str) -> int:
    return len(load_large_tokenizer().tokenize_str(text))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    with ScriptedServer(lambda call: dict.fromkeys(call.schema["properties"])) as server:
        async with open_extractor(build_settings(server, schema=arguments.schema, strategies=["model"])) as extractor:
            document = await extractor.reader.load_document(arguments.file.read_bytes(), name=arguments.file.name)
            document_tokens = count_tokens((await extractor.reader.read_document(document)).content)
            await extract_source(extractor, arguments.file)
    schemas = [count_tokens(json.dumps(call.schema, separators=(",", ":"))) for call in server.calls]
    total = sum(schemas) + sum(count_tokens(call.text) for call in server.calls)
    print(f"Per request: system prompt {count_tokens(server.calls[0].texts[0])}, JSON Schema {schemas[0]}")
    print(f"Document {document_tokens}, requests {len(schemas)}, input {total} ({total / document_tokens:.2f} times)")


if __name__ == "__main__":
    asyncio.run(main())
