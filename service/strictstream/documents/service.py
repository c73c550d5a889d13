"""Converts a record's value to text, running each reader inline or in a sandbox."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from importlib.util import find_spec
from typing import Any, Self

from strictstream.core.context import ContextSources, validate_context
from strictstream.core.errors import DocumentError
from strictstream.core.record_identity import RecordIdentity
from strictstream.documents.readers.base import DocumentReader, ReadContext, SandboxRequiredError
from strictstream.documents.readers.text import JSON, TEXT, URI_LIST
from strictstream.documents.references import ReferenceFetcher
from strictstream.documents.registry import READERS, ReaderRegistry, parse_media_type
from strictstream.documents.sandbox import ParserTimeoutError, Sandbox
from strictstream.documents.settings import DocumentSettings
from strictstream.documents.types import Document, Page, WordBox
from strictstream.envelopes.base import (
    REGISTRY_FRAMING,
    EnvelopeDecoder,
    EnvelopePayload,
    FileReference,
    FramedValueDecoder,
)
from strictstream.envelopes.json import JsonEnvelopeDecoder
from strictstream.text.decoding import decode_document
from strictstream.text.embedded_files import EmbeddedFile
from strictstream.text.errors import DocumentLimitError, UnreadableError
from strictstream.text.types import Image, Part, Text

_NO_ENVELOPE = EnvelopePayload(None, None)
_MAX_INLINE_BYTES = 100_000  # Up to this size, parsing text or JSON costs less than a subprocess round trip.
# A job that exceeds any of these moves to the bulk sandbox, so that it does not delay small documents.
_MAX_FAST_BYTES = 1_000_000
_MAX_FAST_PAGES = 10
_MAX_FAST_SECONDS = 1.0
_JOBS = "strictstream.documents.jobs"


class DocumentService:
    """Every method raises DocumentError for an unreadable document, and Unavailable for a transient failure."""

    def __init__(
        self,
        settings: DocumentSettings,
        readers: Sequence[DocumentReader] = READERS,
        *,
        framing: FramedValueDecoder | None = None,
    ) -> None:
        self._settings, self._framing = settings, framing
        self.max_bytes = settings.max_bytes
        self._registry = ReaderRegistry(readers)
        pointers = settings.text_pointer, settings.id_pointer, settings.attachments_pointer
        self.context_sources = ContextSources(settings.context)
        self._envelope: EnvelopeDecoder = JsonEnvelopeDecoder(
            *pointers, settings.max_nesting, self._registry.has_signature, self.context_sources.pointers
        )
        self._references = ReferenceFetcher(settings)
        self._fast = Sandbox(settings, min(_MAX_FAST_SECONDS, settings.parser_seconds))
        self._bulk = Sandbox(settings, settings.parser_seconds, background=True)
        self._scans = Sandbox(settings, settings.parser_seconds, background=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._references.close()
        if self._framing:
            self._framing.close()
        await asyncio.gather(self._fast.close(), self._bulk.close(), self._scans.close())

    async def load_document(
        self, value: bytes, content_type: str | None = None, *, name: str | None = None
    ) -> Document:
        """Decode any envelope, fetch any reference, and compute the hash and id. `name` is the file name."""
        media_type = self._detect_media_type(value, content_type, name)
        if is_framed := bool(REGISTRY_FRAMING.match(value)) and not self._registry.has_signature(value):
            value, media_type = await self._convert_framed_value(value), JSON
        if not ((is_framed or self._settings.has_pointers) and media_type.startswith(self._envelope.media_type)):
            return await self._load_content(value, media_type, _NO_ENVELOPE)
        decode, charset = self._envelope.decode_record, parse_media_type(media_type)[1]
        inline = len(value) <= _MAX_INLINE_BYTES
        payload = decode(value, charset) if inline else await self._run_job(value, decode, value, charset)
        try:
            return await self._load_content(value, media_type, payload)
        except DocumentError as error:
            with suppress(DocumentError):
                validate_context(payload.context or {})
                error.identity = RecordIdentity(payload.document_id, payload.context or {})
            raise

    async def _load_content(self, value: bytes, media_type: str, payload: EnvelopePayload) -> Document:
        content, embedded_id = payload.content, payload.document_id
        attachments = await self._fetch_attachments(payload.attachments) if payload.attachments else ()
        if attachments and content is not None and not content.strip():
            value, media_type = content, TEXT
        elif content is not None:
            value, media_type = content, self._detect_media_type(content, "unknown/unknown; charset=utf-8", None)
        if media_type.startswith(URI_LIST):
            value, name = await self._references.fetch_file(decode_document(value, parse_media_type(media_type)[1]))
            media_type = self._detect_media_type(value, None, name)
            if media_type.startswith(URI_LIST):
                raise UnreadableError("the reference points to another reference")
        if reader := self._registry.find_message_reader(media_type):
            digest, message_id = await self._run_job(value, reader.identify_document, value, self._create_context())
            embedded_id = embedded_id or message_id
        else:
            hashed = sha256(value) if len(value) <= _MAX_FAST_BYTES else await asyncio.to_thread(sha256, value)
            digest = hashed.hexdigest()
        if attachments:
            digest = await asyncio.to_thread(_hash_attachments, digest, attachments)
        return Document(
            value,
            media_type,
            digest,
            embedded_id,
            attachments,
            payload.log_position,
            payload.context or {},
            previous_identity=payload.previous_identity,
        )

    async def read_document(self, document: Document, *, vision: bool = False) -> Text:
        """Without OCR, scanned pages are returned as images if `vision` is set, and are an error otherwise."""
        if document.text:
            return document.text
        if (text := self._read_inline(document)) is None:
            text = await self._resolve_scans(await self._read_in_sandbox(document), vision)
        if document.segment:
            text = text.select_segment(document.segment)
        if not text.images and (not text.content or text.content.isspace()):
            raise UnreadableError("the document is empty: it has no visible text")
        return text

    async def render_page(self, document: Document, attachment: str | None, page: int) -> Image:
        args = document, attachment, page, self._create_context()
        return Image(
            "image/jpeg", await self._run_job(document.content, f"{_JOBS}:render_page", *args), attachment, page
        )

    async def locate_words(self, document: Document, attachment: str | None, page: int) -> list[WordBox]:
        """Return the word boxes on the image from `render_page`. A scan has none."""
        args = document, attachment, page, self._create_context()
        return list(await self._run_job(document.content, f"{_JOBS}:locate_words", *args))

    def get_extension(self, media_type: str) -> str | None:
        """Return the file name extension for `media_type`, if it identifies one."""
        return next(iter(self._registry.find_reader(media_type)[0].extensions), None)

    async def _convert_framed_value(self, value: bytes) -> bytes:
        if self._framing is None:
            raise UnreadableError(
                "the file is binary, and in no supported format: if it is in Schema Registry framing, set registry.url"
            )
        return await self._framing.convert_to_json(value)

    async def _fetch_attachments(self, items: Sequence[EmbeddedFile | FileReference]) -> tuple[EmbeddedFile, ...]:
        if len(items) > self._settings.max_attachments:
            raise self._create_context().build_count_error()
        files, size = [], 0
        for index, item in enumerate(items):
            if isinstance(item, FileReference):
                try:
                    content, name = await self._references.fetch_file(item.url)
                except DocumentError as error:
                    raise DocumentError(
                        error.reason, f"item {index} of documents.attachments_pointer: {error}"
                    ) from None
                item = EmbeddedFile(item.name or name, content, item.content_type)
            files.append(item)
            if (size := size + len(item.content)) > self.max_bytes:
                raise DocumentLimitError(f"the attachments have {size:,} bytes or more", "max_bytes", self.max_bytes)
        return tuple(files)

    def _create_context(self, page_quota: int | None = None) -> ReadContext:
        return ReadContext(self._settings, self._registry, page_quota)

    def _detect_media_type(self, value: bytes, content_type: str | None, name: str | None) -> str:
        if len(value) > self.max_bytes:
            raise DocumentLimitError(f"the document has {len(value):,} bytes", "max_bytes", self.max_bytes)
        if not value or value.isspace():
            raise UnreadableError("the document is empty")
        return self._registry.detect_media_type(value, content_type, name)

    def _read_inline(self, document: Document) -> Text | None:
        """Return None if the document needs the sandbox."""
        reader, charset = self._registry.find_reader(document.media_type)
        if reader.sandboxed or document.attachments or len(document.content) > _MAX_INLINE_BYTES:
            return None
        context = ReadContext(self._settings, self._registry, sandboxed=False)
        try:
            return _join_pages(list(reader.read_pages(document.content, charset, context)))
        except SandboxRequiredError:
            return None

    async def _read_in_sandbox(self, document: Document) -> list[Page]:
        job, pages = f"{_JOBS}:read_pages", None
        if len(document.content) <= _MAX_FAST_BYTES:
            with suppress(ParserTimeoutError):
                pages = await self._fast.run(job, document, self._create_context(_MAX_FAST_PAGES))
        return list(await self._run_in(self._bulk, job, document, self._create_context()) if pages is None else pages)

    async def _resolve_scans(self, pages: list[Page], vision: bool) -> Text:
        if not any(page.scan or page.image_regions for page in pages):
            return _join_pages(pages)
        required_pages = [page for page in pages if not page.optional]
        scans = [page for page in required_pages if page.scan or any(item.is_required for item in page.image_regions)]
        if len(scans) > (limit := self._settings.max_scanned_pages):
            raise DocumentLimitError(f"the document has {len(scans):,} scanned pages", "max_scanned_pages", limit)
        has_ocr = self._settings.ocr and find_spec("rapidocr") and find_spec("onnxruntime")
        if scans and not has_ocr and not vision:
            fix = "install the extra strictstream[ocr]" if self._settings.ocr else "enable documents.ocr"
            raise UnreadableError(f"{_describe_page(scans[0])} is a scan or an image: {fix}, or use a vision model")
        quota = limit - len(scans) if has_ocr or vision else 0
        optional_count = len(pages) - len(required_pages)
        pages, quota = (
            (pages, quota - optional_count) if has_ocr and optional_count <= quota else (required_pages, quota)
        )
        pages, images = await self._read_image_regions(pages, quota, bool(has_ocr))
        if has_ocr:
            return _join_pages(await self._apply_ocr(pages))
        images[:0] = [
            Image("image/jpeg", await self._run_on_scan("encode_jpeg", page), page.attachment, page.number)
            for page in pages
            if page.scan
        ]
        return replace(_join_pages(pages), images=tuple(images))

    async def _read_image_regions(self, pages: list[Page], quota: int, ocr: bool) -> tuple[list[Page], list[Image]]:
        """Append the text of embedded images to their pages, or return the images for a vision model.

        After `quota` pages, an image that is not required is only marked as unread.
        """
        results, images = [], []
        for page in pages:
            regions, texts = page.image_regions, []
            is_required = any(region.is_required for region in regions)
            if regions and not is_required and (quota := quota - 1) < 0:
                texts = [f"[Image at the {region.position} of the page, not read]" for region in regions]
            elif regions and ocr:
                recognized = zip(regions, await self._run_on_scan("recognize_regions", page), strict=True)
                texts = [f"[Image at the {region.position} of the page]\n{text}" for region, text in recognized if text]
            elif regions:
                encoded = await self._run_on_scan("encode_regions", page)
                images += [Image("image/jpeg", jpeg, page.attachment, page.number, not is_required) for jpeg in encoded]
            results.append(replace(page, text="\n".join(filter(None, [page.text, *dict.fromkeys(texts)]))))
        return results, images

    async def _apply_ocr(self, pages: list[Page]) -> list[Page]:
        """Submit one job per page, so that the scans of other documents interleave."""
        pages = [
            replace(page, text=await self._run_on_scan("recognize_text", page)) if page.scan else page for page in pages
        ]
        legible = {page.attachment for page in pages if page.text}
        for page in pages:
            # A blank page in a legible file, or a photograph in an email body, is not an error.
            if page.scan and page.attachment not in legible and not page.inline:
                raise UnreadableError(f"OCR finds no legible text on {_describe_page(page)}")
        return [page for page in pages if page.attachment in legible]

    async def _run_on_scan(self, job_name: str, page: Page) -> Any:
        try:
            args = page.scan or page.source, page.number, self._create_context() if page.scan else page.image_regions
            return await self._run_in(self._scans, f"{_JOBS}:{job_name}", *args)
        except DocumentError as error:
            raise DocumentError(error.reason, f"{_describe_page(page)}: {error}") from None

    async def _run_job(self, content: bytes, job: str | Callable[..., object], *args: object) -> Any:
        """Use the fast sandbox if `content` is small, and the bulk sandbox otherwise or after a timeout."""
        if len(content) <= _MAX_FAST_BYTES:
            with suppress(ParserTimeoutError):
                return await self._fast.run(job, *args)
        return await self._run_in(self._bulk, job, *args)

    async def _run_in(self, sandbox: Sandbox, job: str | Callable[..., object], *args: object) -> Any:
        try:
            return await sandbox.run(job, *args)
        except ParserTimeoutError:
            raise DocumentLimitError("parsing timed out", "parser_seconds", self._settings.parser_seconds) from None


def _hash_attachments(text_digest: str, attachments: Sequence[EmbeddedFile]) -> str:
    return sha256(
        b"".join([text_digest.encode(), *(sha256(file.content).digest() for file in attachments)])
    ).hexdigest()


def _describe_page(page: Page) -> str:
    return f"page {page.number}" + (f" of attachment {page.attachment!r}" if page.attachment else "")


def _join_pages(pages: list[Page]) -> Text:
    if len(pages) == 1 and pages[0].number is None and pages[0].attachment is None and not pages[0].einvoices:
        return Text(pages[0].text)
    texts, parts, start, attachment = [], [], 0, None
    for page in pages:
        heading = f"[Attachment: {page.attachment}]\n" if page.attachment != attachment else ""
        attachment = page.attachment
        parts.append(Part(start, attachment, page.number, page.inline, page.is_message, page.einvoices))
        texts.append(heading + page.text)
        start += len(texts[-1]) + 2
    return Text("\n\n".join(texts), tuple(parts))
