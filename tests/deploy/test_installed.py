"""The product as users get it: installed outside the checkout, with the newest libraries and none of our tools."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from strictstream.schema import list_shipped_schemas
from tests.docs.tutorial import run_tutorial
from tests.review.stack import ReviewStack, build_invoice
from tests.support.pipeline import run_cli
from tests.support.samples import build_pdf
from tests.support.topics import wait_until

pytestmark = pytest.mark.optional

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path, monkeypatch):
    """Install the package, and point `sys.executable` at its environment."""

    def run_uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=tmp_path, check=True)

    python, source = tmp_path / "venv/bin/python", f"strictstream @ git+{ROOT.as_uri()}"
    options = ["--only-binary", ":all:", "--compile-bytecode"]
    run_uv("venv", "venv", "--python", sys.executable)
    if request.param == "wheel":
        run_uv("build", ROOT, "--out-dir", "dist")  # Builds the wheel from the sdist, which tests both.
        [source] = tmp_path.glob("dist/*.whl")
    else:
        options += ["--no-binary", "strictstream"]
    run_uv("pip", "install", "--python", python, *options, source)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    module_path = subprocess.check_output(
        [python, "-c", "import strictstream; print(strictstream.__file__)"], text=True
    )
    assert module_path.startswith(str(tmp_path))


def test_installed_package_publishes_event_and_correction(installed, tmp_path, kafka, redis_url):
    extraction = {"schema": "invoice", "schemas": list_shipped_schemas()}
    with ReviewStack(tmp_path, kafka, redis_url, extraction=extraction) as stack:
        stack.start_worker()
        assert stack.send_valid(1, build_pdf(build_invoice(1).replace("\t", "    ")))["evidence"]["/total"]["page"] == 1
        dead_letter = stack.send_invalid(2, seller="Harbor Lights Ltd")

        with httpx.Client(base_url=stack.start_app(), trust_env=False) as web:
            assert "doc-2" in web.get("/").text
            assert "Harbor Lights Ltd" in web.get(f"/letters/{dead_letter.letter}").text
            assert web.get("/static/editor.js").is_success

        assert run_cli("dlq", "resolve", "doc-2", "--set", "seller=Harbour Lamps Ltd").returncode == 0
        assert wait_until(lambda: stack.list_events("doc-2"))[0]["data"]["seller"] == "Harbour Lamps Ltd"
        assert json.loads(run_cli("reconcile", "--json").stdout)["ok"]
        assert run_cli("check").returncode == 0


def test_installed_package_runs_the_tutorial(installed, tmp_path, kafka, redis_url):
    run_tutorial(tmp_path, kafka, redis_url)
