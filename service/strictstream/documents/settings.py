"""The [documents] table."""

from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from strictstream.core.context import HEADER_PREFIX, TENANT
from strictstream.core.settings_model import SettingsModel

JsonPointer = Annotated[str, Field(pattern=r"^/")]


class DocumentSettings(SettingsModel):
    """How a record's value becomes text, and the limits past which it is `too_large`."""

    text_pointer: JsonPointer | None = None
    """JSON Pointer to an envelope's text, such as `/message/body`. Default: the whole value."""
    id_pointer: JsonPointer | None = None
    """JSON Pointer to an envelope's document id."""
    attachments_pointer: JsonPointer | None = None
    """JSON Pointer to attachments as base64, bytes or URLs. Default: detect base64."""
    context: dict[str, str] = Field(default_factory=dict)
    """[Context](tenants.md) for the prompt, validators and events, by name: `header:NAME` or a JSON Pointer."""
    allowed_references: tuple[str, ...] = ()
    """Directory URLs under which records may reference documents, such as `s3://bucket/inbox/`."""
    storage_options: dict[str, dict[str, Any]] = Field(default={}, repr=False)
    """fsspec's options for each protocol of `allowed_references`, such as `s3.endpoint_url`."""
    ocr: bool = True
    """OCR scans, with the `ocr` extra. If false, they go to a vision model."""
    max_bytes: PositiveInt = 50_000_000
    """Maximum document size, with attachments, and after decompression."""
    max_pages: PositiveInt = 2000
    """Pages per document, attachments included."""
    max_scanned_pages: PositiveInt = 50
    """Scanned pages and images per document."""
    max_attachments: PositiveInt = 100
    """Attachments and archive members per document, at all levels, including email logos."""
    max_nesting: Annotated[int, Field(gt=0, le=200)] = 64
    """Nesting depth of JSON, XML, MIME parts or archives."""
    max_pixels: PositiveInt = 120_000_000
    """Pixels per image."""
    processes: PositiveInt = 2
    """Parser subprocesses per pool: small files, large files and OCR."""
    parser_seconds: PositiveFloat = 120
    """CPU time per parsed file or OCR page."""
    parser_memory_bytes: PositiveInt = 2_000_000_000
    """Memory per parser subprocess. Enforced on Linux."""

    @property
    def has_pointers(self) -> bool:
        has_context_pointer = any(source.startswith("/") for source in self.context.values())
        return bool(self.text_pointer or self.id_pointer or self.attachments_pointer or has_context_pointer)

    @field_validator("context")
    @classmethod
    def _validate_context_sources(cls, sources: dict[str, str]) -> dict[str, str]:
        for name, source in sources.items():
            # A misspelt name would disable tenant isolation without an error.
            if name != TENANT and name.strip().lower() == TENANT:
                raise ValueError(f"write {name!r} as {TENANT!r}")
            is_header = source.startswith(HEADER_PREFIX) and source.removeprefix(HEADER_PREFIX).strip()
            if not (is_header or source.startswith("/")):
                raise ValueError(f"{name} must be header:NAME or a JSON Pointer, such as /{name}")
        return sources

    @field_validator("allowed_references")
    @classmethod
    def _normalize_prefixes(cls, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        for prefix in prefixes:
            scheme, _, path = prefix.partition("://")
            if not (scheme.isalnum() and path.strip("/")) or "::" in prefix:
                raise ValueError(
                    "each must be the URL of a directory, such as s3://bucket/inbox/ or file:///srv/inbox/"
                )
        # Without the trailing slash, s3://inbox would also allow s3://inbox-other.
        return tuple(prefix.rstrip("/") + "/" for prefix in prefixes)
