import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stack import cache


def test_cache_root_follows_xdg_unless_overridden(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("STACK_CACHE", raising=False)
    assert cache.get_root() == tmp_path / "strictstream"
    monkeypatch.setenv("STACK_CACHE", str(tmp_path / "other"))
    assert cache.get_root() == tmp_path / "other"


def test_concurrent_installs_build_once(empty_cache, monkeypatch):
    other_is_waiting = threading.Event()
    monkeypatch.setattr(cache, "print_status", lambda message: other_is_waiting.set())
    builds = []

    def build_tool(directory):
        assert other_is_waiting.wait(60)
        builds.append(directory)
        (directory / "tool").write_text("whole")

    def install_tool(_):
        return (cache.ensure_built("programs/tool", build_tool) / "tool").read_text()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(install_tool, range(2))) == ["whole", "whole"]
    assert builds == [empty_cache / "programs" / "tool"]


def test_interrupted_install_restarts_from_empty_directory(empty_cache):
    def fail_build(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.ensure_built("tool", fail_build)
    directory = cache.ensure_built("tool", lambda directory: (directory / "whole").touch())
    assert (directory / "whole").exists()
    assert not (directory / "half").exists()
