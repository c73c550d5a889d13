"""Context managers that run server processes."""

import getpass
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from stack.server import Process


def get_status_code(url, **options):
    """Return the HTTP status of `url`, or None on a transport error."""
    try:
        return httpx.get(url, trust_env=False, **options).status_code
    except httpx.TransportError:
        return None


@contextmanager
def run_process(name, command, directory, ready):
    process = Process(name, directory / name)
    try:
        process.start(command)
        process.wait_until(ready)
        yield
    finally:
        process.kill()


def run_sign_in_proxy(nginx, environment, port, app_port, directory):
    """Run docker/sign-in with local ports, and with its files in `directory`."""
    replacements = {
        "/tmp/": f"{directory}/",
        "/etc/sign-in/": f"{directory}/",
        "0.0.0.0:8080": f"127.0.0.1:{port}",
        "8765": str(app_port),
        "daemon off;": f"daemon off; user {getpass.getuser()};",  # As root, nginx would switch to `nobody`.
    }
    for file in (Path(__file__).parents[2] / "docker/sign-in").iterdir():
        (directory / file.name).write_text(
            re.sub("|".join(replacements), lambda it: replacements[it[0]], file.read_text())
        )
    variables = [f"{name}={value}" for name, value in environment.items()]
    command = ["env", *variables, f"PATH={nginx.parent}:{os.environ['PATH']}", "sh", directory / "start.sh"]
    return run_process("nginx", command, directory, lambda: get_status_code(f"http://127.0.0.1:{port}"))


def run_review_app(environment, port, directory):
    variables = [f"{name}={value}" for name, value in environment.items()]
    command = ["env", *variables, sys.executable, "-m", "strictstream", "review", f"--listen=127.0.0.1:{port}"]
    return run_process(
        "review-app", command, directory, lambda: get_status_code(f"http://127.0.0.1:{port}/healthz") == 200
    )
