import asyncio
import subprocess
import sys

import psutil
import pytest

from strictstream.core.errors import DocumentError, Unavailable
from strictstream.core.outcome import Reason
from strictstream.documents.sandbox import ParserTimeoutError, Sandbox
from strictstream.documents.settings import DocumentSettings
from tests.documents.helpers import create_service, read_content, read_document, read_error
from tests.support.samples import INVOICE, build_pdf

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this")


@pytest.fixture
async def sandbox():
    sandbox = Sandbox(DocumentSettings(processes=1, parser_memory_bytes=500_000_000), seconds=0.3)
    yield sandbox
    await sandbox.close()


async def test_crash_fails_only_its_own_job(sandbox):
    crashed, other = await asyncio.gather(sandbox.run("os:abort"), sandbox.run("math:sqrt", 4), return_exceptions=True)
    assert (crashed.reason, other) == (Reason.UNREADABLE, 2)


async def test_cpu_limit_kills_native_code(sandbox):
    with pytest.raises(ParserTimeoutError):
        await sandbox.run("builtins:sum", range(10**15))


@linux_only
async def test_memory_limit_is_enforced(sandbox):
    with pytest.raises(DocumentError, match="parser_memory_bytes"):
        await sandbox.run("builtins:bytearray", 600_000_000)


async def test_externally_killed_process_is_replaced(sandbox):
    first = await sandbox.run("os:getpid")
    psutil.Process(first).kill()
    assert await sandbox.run("os:getpid") != first


async def test_cancelled_job_does_not_leak_response(sandbox):
    first = await sandbox.run("os:getpid")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sandbox.run("time:sleep", 60), 0.05)
    second = await sandbox.run("os:getpid")
    await sandbox.close()
    assert isinstance(second, int)
    assert not psutil.pid_exists(first)
    assert not psutil.pid_exists(second)


async def test_startup_failure_raises_unavailable(sandbox, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.raises(Unavailable):
        await sandbox.run("os:getpid")


async def test_parser_timeout_is_too_large():
    async with create_service(parser_seconds=0.05) as service:
        assert "parser_seconds" in await read_error(service, build_pdf(*[INVOICE * 6] * 200), reason=Reason.TOO_LARGE)


async def test_small_files_do_not_wait_for_large_file():
    async with create_service(processes=1) as service:
        await read_document(service, build_pdf("Warm"))
        long = asyncio.create_task(read_document(service, build_pdf(*[INVOICE * 6] * 200)))
        await asyncio.sleep(0)
        assert await read_content(service, build_pdf("Total 5")) == "Total 5"
        assert not long.done()
        long.cancel()


SCRIPT = """
import asyncio, os
from strictstream.documents.sandbox import Sandbox
from strictstream.documents.settings import DocumentSettings

async def main():
    sandbox = Sandbox(DocumentSettings(), seconds=600)
    child = await sandbox.run("os:getpid")
    asyncio.get_running_loop().call_later(0.05, lambda: print(child, flush=True))
    await sandbox.run("time:sleep", 600)

asyncio.run(main())
"""


@linux_only
def test_script_needs_no_main_guard_and_leaves_no_orphan(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    for _ in range(600):
        if not psutil.wait_procs([child], timeout=0.05)[1] or child.status() == psutil.STATUS_ZOMBIE:
            return
    child.kill()
    pytest.fail("the subprocess outlived its parent")


async def test_subprocess_does_not_inherit_secrets(sandbox, monkeypatch):
    secrets = ("OPENAI_API_KEY", "STRICTSTREAM_REDIS__URL", "AWS_SECRET_ACCESS_KEY", "HTTPS_PROXY", "ANY_OTHER_NAME")
    for name in (*secrets, "TMPDIR"):
        monkeypatch.setenv(name, "/tmp")
    assert [await sandbox.run("os:getenv", name) for name in secrets] == [None] * len(secrets)
    assert await sandbox.run("os:getenv", "TMPDIR") == "/tmp"
