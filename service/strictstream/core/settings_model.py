"""The base of every table in the settings file."""

from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

# The base of relative paths, set while a settings file loads.
settings_directory: ContextVar[Path] = ContextVar("settings_folder", default=Path())

SettingsPath = Annotated[Path, AfterValidator(lambda path: settings_directory.get() / path.expanduser())]


class SettingsModel(BaseModel):
    """Attribute docstrings become the descriptions in docs/settings.md."""

    # Inputs stay out of errors because a mistyped setting is often a secret.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, populate_by_name=True)
