"""The settings: one TOML file, overridden by secret files and then by environment variables."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from strictstream.core.errors import SettingsError
from strictstream.core.settings_model import SettingsModel, settings_directory
from strictstream.documents.settings import DocumentSettings
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.settings import ModelSettings
from strictstream.registry.settings import RegistrySettings
from strictstream.review.settings import ReviewSettings
from strictstream.routing.settings import RoutingSettings
from strictstream.settings.messages import format_error
from strictstream.settings.sources import read_overrides, read_toml
from strictstream.stream.settings import KafkaSettings, RedisSettings, WorkerSettings
from strictstream.telemetry.settings import ServerSettings, TelemetrySettings
from strictstream.verification.settings import VerificationSettings


class Settings(SettingsModel):
    extraction: ExtractionSettings
    models: tuple[ModelSettings, ...] = Field(min_length=1)
    verification: VerificationSettings = VerificationSettings()
    routing: RoutingSettings = RoutingSettings()
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    worker: WorkerSettings = WorkerSettings()
    documents: DocumentSettings = DocumentSettings()
    review: ReviewSettings = ReviewSettings()
    registry: RegistrySettings = RegistrySettings()
    server: ServerSettings = ServerSettings()
    telemetry: TelemetrySettings = TelemetrySettings()

    _directory: Path = PrivateAttr(default_factory=lambda: settings_directory.get())

    @model_validator(mode="after")
    def _require_configured_verifier(self) -> Self:
        names = [entry.model for entry in self.models]
        if self.verification.model not in (None, *names):
            raise ValueError(f"verification.model {self.verification.model!r} is not in [[models]]: {', '.join(names)}")
        return self

    @property
    def directory(self) -> Path:
        """The directory of the settings file, which is the base of its relative paths."""
        return self._directory


def load_settings(path: str | Path = "strictstream.toml", *, schema: str | None = None) -> Settings:
    """Load and validate `path` with its overrides. `schema` is the default for `extraction.schema`."""
    path = Path(path)
    values = read_toml(path)
    if overrides := read_overrides(os.environ):
        from strictstream.settings.overrides import apply_overrides  # pydantic-settings is slow to import.

        apply_overrides(values, overrides)
    if schema and isinstance(extraction := values.setdefault("extraction", {}), dict):
        extraction.setdefault("schema", schema)
    try:
        with settings_directory.set(path.absolute().parent):
            return Settings.model_validate(values)
    except ValidationError as error:
        raise SettingsError("\n".join(f"{path}: {format_error(Settings, item)}" for item in error.errors())) from None
