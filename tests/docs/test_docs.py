"""The examples in today's docs and in those of release 0.1.0 run, and the docs agree with the code."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from strictstream import load_settings
from strictstream.cli import app
from strictstream.core.datasets import read_cases
from strictstream.schema import load_schema
from strictstream.settings import Settings
from strictstream.settings.messages import list_keys, list_tables
from tests.docs import settings_reference
from tests.support.pipeline import run_cli
from tests.support.scripted import ScriptedServer

ROOT = Path(__file__).parents[2]
RELEASED_DOCS = Path(__file__).with_name("0.1.0")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *sorted(RELEASED_DOCS.iterdir())]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(params=[ROOT / "docs", RELEASED_DOCS], ids=["current", "0.1.0"])
def docs(request):
    return request.param


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_settings_reference_is_current():
    assert settings_reference.PAGE.read_text() == settings_reference.render_reference(), settings_reference.__doc__


def test_python_api_examples_run(tmp_path, docs):
    reply = {"number": "DN-40718", "delivered_on": "2026-03-17", "weight_kg": "182.5"}
    with ScriptedServer(lambda call: reply) as server:
        run_cli("init", "--provider", "openai", "--model", "scripted", "--url", server.url, cwd=tmp_path)
        program = "\n".join(find_code_blocks(docs / "python-api.md", "python"))
        output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.startswith("182.5 182.5 kg\nnumber='DN-40718'")


@pytest.fixture
def schema_examples(tmp_path, docs):
    page = docs / "schemas.md"
    names = "claims.py", "suppliers.py", "claim.json", "bill.json"
    for name, content in zip(names, find_code_blocks(page, "python") + find_code_blocks(page, "json"), strict=True):
        (tmp_path / name).write_text(content)
    return tmp_path


CLAIM = {"summary": "A taxi.", "number": "C-1", "submitted": "2026-03-04", "currency": "EUR", "total": "9.50"}
CLAIM["expenses"] = [{"description": "Taxi", "amount": "9.50"}]
BILL = {"supplier": "Made-up Ltd", "account": "GB82WEST12345698765432"}


@pytest.mark.parametrize(
    ("source", "valid", "change"),
    [
        ("claims.py:Claim", CLAIM, {"total": "19.50"}),
        ("claim.json", CLAIM, {"total": "19.50"}),
        ("suppliers.py:Bill", BILL, {"account": "DE89370400440532013000"}),
        ("bill.json", BILL, {"supplier": "Unknown Ltd"}),
    ],
)
async def test_schema_examples_accept_valid_and_reject_invalid(schema_examples, source, valid, change):
    schema = load_schema(source, schema_examples)
    assert (await schema.validate(valid)).problems == []
    assert [problem.reason for problem in (await schema.validate(valid | change)).problems] == ["validation"]


def test_released_settings_examples_load(tmp_path, monkeypatch):
    required = {
        "[extraction]": 'schema = "ticket"',
        "[[models]]": 'provider = "llamacpp"\nmodel = "local"',
    }
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    for block in find_code_blocks(RELEASED_DOCS / "settings.md", "toml"):
        missing = "".join(f"{table}\n{keys}\n" for table, keys in required.items() if table not in block)
        secret = 'client_secret = "test"\n' if "[review.oidc]\n" in re.sub(" +#.*", "", block) else ""
        secret += 'password = "test"\n' if "[registry]" in block else ""
        (tmp_path / "strictstream.toml").write_text(missing + block + secret)
        assert load_settings(tmp_path / "strictstream.toml").models


def test_example_cases_parse(tmp_path, docs):
    [example] = find_code_blocks(docs / "evaluation.md", "json")
    (tmp_path / "cases.jsonl").write_text(example)
    assert len(list(read_cases(tmp_path / "cases.jsonl"))) == len(example.splitlines())


@each_page
def test_links_resolve_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@each_page
def test_links_resolve_to_headings(page):
    def list_anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
        return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())
    assert [link for link in links if link[1] not in list_anchors(page.parent / (link[0] or page.name))] == []


@each_page
def test_settings_examples_use_real_keys(page):
    tables = list_tables(Settings)

    def iter_unknown_keys(values, table):
        if table == "extraction.constraints":
            values = {key: value for each in values.values() for key, value in each.items()}
        for key, value in values.items():
            inner = f"{table}.{key}".lstrip(".")
            if key not in list_keys(tables[table]):
                yield inner
            elif inner in tables:
                for entry in value if isinstance(value, list) else [value]:
                    yield from iter_unknown_keys(entry, inner)

    assert [
        key for block in find_code_blocks(page, "toml") for key in iter_unknown_keys(tomllib.loads(block), "")
    ] == []


@each_page
def test_command_examples_use_real_commands_and_options(page):
    for line in "\n".join(find_code_blocks(page, "(?:sh|console|bash)")).replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\$ )?(?:\.venv/bin/)?strictstream ([^|>&]*)", line):
            command, arguments = typer.main.get_command(app), shlex.split(found[1], comments=True)
            while arguments and hasattr(command, "commands") and arguments[0][0] != "-":
                command = command.commands[arguments.pop(0)]
            options = {"--help", *(name for each in command.params for name in each.opts + each.secondary_opts)}
            assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= options, line
