"""The `[verification]` table."""

from typing import Literal

from strictstream.core.settings_model import SettingsModel


class VerificationSettings(SettingsModel):
    """When a model is asked to verify values that the rules cannot decide."""

    mode: Literal["auto", "always", "rules"] = "auto"
    """`auto` asks about undecided values only, `always` about confirmed ones too, and `rules` makes no call."""
    model: str | None = None
    """One of `[[models]]`. Default: the answering model, or the first."""
