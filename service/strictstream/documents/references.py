"""Fetches the document at the URL in a record's value."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from strictstream.core.errors import SettingsError, StrictstreamError, Unavailable
from strictstream.documents.settings import DocumentSettings
from strictstream.text.errors import DocumentLimitError, UnreadableError

_TIMEOUT_SECONDS = 120
_MAX_CONCURRENT_FETCHES = 16
_CHUNK_BYTES = 1 << 20
_PATH_TRAVERSAL = re.compile(r"::|\\|[\x00-\x1f]|/\.\.(?:[/;?#]|$)")
_NOT_ALLOWED = "the record references a URL outside documents.allowed_references"
_HTTP_PROTOCOLS = ("http", "https")


class ReferenceFetcher:
    def __init__(self, settings: DocumentSettings) -> None:
        self._settings = settings
        protocols = {prefix.partition("://")[0] for prefix in settings.allowed_references}
        self._stores = {protocol: self._create_filesystem(protocol) for protocol in protocols}
        # A dedicated pool, so that a hung store blocks only its own documents.
        self._threads = ThreadPoolExecutor(_MAX_CONCURRENT_FETCHES, "references")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def fetch_file(self, uri_list: str) -> tuple[bytes, str]:
        """Return the content and file name at the single URL in `uri_list`."""
        urls = [line.strip() for line in uri_list.splitlines() if line.strip() and not line.startswith("#")]
        if len(urls) != 1:
            raise UnreadableError(f"a reference must have exactly one URL, not {len(urls)}")
        url = urls[0]
        prefix = next((prefix for prefix in self._settings.allowed_references if url.startswith(prefix)), None)
        if prefix is None or any(map(_PATH_TRAVERSAL.search, (url, unquote(url), unquote(unquote(url))))):
            raise UnreadableError(_NOT_ALLOWED)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                content = await asyncio.wrap_future(self._threads.submit(self._read_file, url, prefix))
                return content, url.partition("?")[0].rpartition("/")[2]
        except StrictstreamError:
            raise
        except Exception as error:
            # Each backend raises its own error types, and their messages may contain a signed URL.
            raise Unavailable(f"cannot read from {prefix.rpartition('@')[2]}: {type(error).__name__}") from None

    def _create_filesystem(self, protocol: str) -> Any:
        import fsspec

        options = self._settings.storage_options.get(protocol, {})
        if protocol in _HTTP_PROTOCOLS:
            options = options | {"allow_redirects": False, "block_size": 0}
        try:
            return fsspec.filesystem(protocol, **options)
        except (ImportError, TypeError, ValueError) as error:
            raise SettingsError(f"documents.allowed_references: cannot use {protocol}://: {error}") from None

    def _read_file(self, url: str, prefix: str) -> bytes:
        protocol = prefix.partition("://")[0]
        filesystem = self._stores[protocol]
        if "local" in filesystem.protocol:
            url = _resolve_local_path(filesystem._strip_protocol(url), filesystem._strip_protocol(prefix))
        try:
            # With `size`, fsspec skips its metadata request, which reports every HTTP error as a missing file.
            with filesystem.open(url, "rb", **({"size": -1} if protocol in _HTTP_PROTOCOLS else {})) as file:
                if protocol in _HTTP_PROTOCOLS and file.r.status >= 300:
                    raise UnreadableError("the reference returns a redirect, which is not followed")
                return self._read_bounded(file)
        except FileNotFoundError, IsADirectoryError:
            raise UnreadableError("the referenced file does not exist") from None
        except Exception as error:
            # Other errors, such as rejected credentials or a 5xx status, are outages and are retried.
            if getattr(error, "status", None) in (400, 410, 414) or ("?" in url and getattr(error, "status", 0) == 403):
                raise UnreadableError("the store rejected the URL as malformed or expired") from None
            raise

    def _read_bounded(self, file: Any) -> bytes:
        content = bytearray()
        while max(len(content), getattr(file, "size", 0) or 0) <= self._settings.max_bytes:
            if not (chunk := file.read(_CHUNK_BYTES)):
                return bytes(content)
            content += chunk
        raise DocumentLimitError("the referenced file is too large", "max_bytes", self._settings.max_bytes)


def _resolve_local_path(path: str, directory: str) -> str:
    root = Path(directory).resolve()
    if not root.is_dir():
        raise Unavailable(f"the directory {directory} does not exist")
    real = os.path.realpath(path if os.path.lexists(path) else unquote(path))
    if not Path(real).is_relative_to(root):
        raise UnreadableError(_NOT_ALLOWED)
    if not os.path.isfile(real):  # noqa: PTH113 - pathlib raises for a name that is too long.
        raise UnreadableError("the referenced file does not exist")
    return real
