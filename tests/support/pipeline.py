"""Runs the whole pipeline, or the command line, against scripted model servers."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

from strictstream.bootstrap import open_extractor
from strictstream.local_runner import extract_source
from strictstream.settings import Settings
from tests.support.scripted import ScriptedServer

# With templates, the number of model calls would depend on the earlier documents.
WITHOUT_TEMPLATES = ["einvoice", "model"]


def build_settings(*servers, schema="receipt", entry=None, verification=None, **extraction):
    models = [server.build_entry() | {"model": f"model-{n}"} | (entry or {}) for n, server in enumerate(servers, 1)]
    tables = {
        "extraction": {"schema": schema, "strategies": WITHOUT_TEMPLATES, **extraction},
        "verification": verification or {"mode": "rules"},
        "models": models,
    }
    return Settings.model_validate(tables)


def reply_in_order(*replies):
    """Return a script that gives `replies` in order, and then repeats the last."""
    remaining = list(replies)
    return lambda call: remaining.pop(0) if len(remaining) > 1 else remaining[0]


async def run_extraction(document, *scripts, server=None, **settings):
    """Extract `document` with one model per script. Return the outcome, then each model's calls."""
    with ExitStack() as stack:
        servers = [stack.enter_context(ScriptedServer(script, **server or {})) for script in scripts]
        async with open_extractor(build_settings(*servers, **settings)) as extractor:
            result = await extract_source(extractor, document)
        return result.outcome, *(each.calls for each in servers)


def write_settings(directory, tables):
    """Templates are off unless `tables` sets `extraction.strategies`."""
    lines = []
    if "extraction" in tables:
        tables = tables | {"extraction": {"strategies": WITHOUT_TEMPLATES} | tables["extraction"]}
    for name, table in tables.items():
        for entry in table if isinstance(table, list) else [table]:
            lines.append(f"[[{name}]]" if isinstance(table, list) else f"[{name}]")
            lines += [f"{json.dumps(key)} = {json.dumps(value)}" for key, value in entry.items()]
    path = directory / "strictstream.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


def run_cli(*arguments, cwd=None, env=None):
    command = [sys.executable, "-m", "strictstream", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=200)
