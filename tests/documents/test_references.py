import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import ValidationError

from strictstream.core.errors import SettingsError, Unavailable
from strictstream.core.outcome import Reason
from strictstream.documents.settings import DocumentSettings
from tests.documents.helpers import create_service, read_content, read_error


@pytest.fixture
def inbox(tmp_path):
    for name in ("inbox/a b.txt", "inbox/a.txt", "inbox-other/a.txt", "private.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"This is {name}")
    (tmp_path / "inbox/link.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "inbox/large.txt").write_text("a" * 2000)
    (tmp_path / "inbox/again").write_text((tmp_path / "inbox/a.txt").as_uri())
    return (tmp_path / "inbox").as_uri()


async def test_references_are_rejected_by_default(inbox):
    async with create_service() as service:
        assert "allowed_references" in await read_error(service, f"{inbox}/a.txt")


async def test_fetches_local_files(inbox):
    async with create_service(allowed_references=[inbox], max_bytes=1000, text_pointer="/url") as service:
        assert await read_content(service, f"{inbox}/a%20b.txt\n") == "This is inbox/a b.txt"
        assert await read_content(service, f"# note\r\n{inbox}/a b.txt\r\n", "text/uri-list") == "This is inbox/a b.txt"
        assert await read_content(service, f'{{"url": "{inbox}/a.txt"}}') == "This is inbox/a.txt"
        assert "does not exist" in await read_error(service, f"{inbox}/missing.txt")
        assert "does not exist" in await read_error(service, f"{inbox}/{'a' * 300}")
        assert "another reference" in await read_error(service, f"{inbox}/again")
        assert "one URL" in await read_error(service, f"{inbox}/a.txt\n{inbox}/a.txt", "text/uri-list")
        assert "max_bytes" in await read_error(service, f"{inbox}/large.txt", reason=Reason.TOO_LARGE)


@pytest.mark.parametrize(
    "url",
    ["{}/../private.txt", "{}/%2e%2e/private.txt", "{}-other/a.txt", "{}/link.txt", "{0}/a.txt::{0}/../private.txt"],
)
async def test_path_traversal_is_rejected(inbox, url):
    async with create_service(allowed_references=[inbox]) as service:
        assert "allowed_references" in await read_error(service, url.format(inbox))


async def test_missing_directory_raises_unavailable(inbox):
    async with create_service(allowed_references=[f"{inbox}-gone"]) as service:
        with pytest.raises(Unavailable):
            await service.load_document(f"{inbox}-gone/a.txt".encode())


async def test_fetches_from_http_server():
    requested_paths = []

    async def handle_request(request):
        requested_paths.append(request.path)
        name = request.path.rpartition("/")[2]
        if name.isdigit():
            return web.Response(status=int(name), headers={"Location": "/private/a.txt"}, text="No")
        return web.Response(text="a" * 2000 if name == "large" else "Total 5")

    app = web.Application()
    app.router.add_get("/{path:.*}", handle_request)
    async with TestServer(app) as server:
        inbox = str(server.make_url("/inbox"))
        async with create_service(allowed_references=[inbox], max_bytes=1000) as service:
            assert await read_content(service, f"{inbox}/a.txt") == "Total 5"
            assert "redirect" in await read_error(service, f"{inbox}/302")
            assert "does not exist" in await read_error(service, f"{inbox}/404")
            assert "expired" in await read_error(service, f"{inbox}/403?signature=1")
            assert "max_bytes" in await read_error(service, f"{inbox}/large", reason=Reason.TOO_LARGE)
            for status in (403, 503):
                with pytest.raises(Unavailable):
                    await service.load_document(f"{inbox}/{status}".encode())
            await server.close()
            with pytest.raises(Unavailable):
                await service.load_document(f"{inbox}/a.txt".encode())
    assert "/private/a.txt" not in requested_paths


@pytest.mark.parametrize("prefix", ["/srv/inbox", "s3://", "zip::file:///srv/a.zip"])
def test_prefix_must_be_directory_url(prefix):
    with pytest.raises(ValidationError, match="URL of a directory"):
        DocumentSettings(allowed_references=[prefix])


def test_unknown_protocol_raises_settings_error():
    with pytest.raises(SettingsError, match="nosuch://"):
        create_service(allowed_references=["nosuch://bucket"])
