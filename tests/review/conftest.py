import json
import sys

import pytest
from playwright.sync_api import sync_playwright

from strictstream.cli import main


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def open_page(stack, browser):
    """Open a path in a new browser context. A script error or a CSP violation fails the test."""
    contexts, errors = [], []

    def open_path(path, **options):
        contexts.append(browser.new_context(base_url=stack.url, viewport={"width": 1280, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda output: "Content Security Policy" in output.text and errors.append(output.text))
        page.on(
            "request",
            lambda request: request.url.startswith((stack.url, *stack.other_origins)) or errors.append(request.url),
        )
        page.on("dialog", lambda leaving: leaving.accept())
        page.goto(path)
        return page

    yield open_path
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def command(stack, monkeypatch, capsys):
    """Run commands in this process, because process startup would dominate the test's time."""

    def run(line, *more, code=0):
        monkeypatch.setattr(
            sys, "argv", ["strictstream", *line.split(), *map(str, more), "--config", str(stack.config)]
        )
        with pytest.raises(SystemExit) as stopped:
            main()
        output = capsys.readouterr()
        assert stopped.value.code == code, output
        return [json.loads(row) for row in output.out.splitlines()] if "--json" in line else output.out + output.err

    return run
