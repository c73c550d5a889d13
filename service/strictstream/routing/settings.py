"""The `[routing]` table."""

from pydantic import Field

from strictstream.core.settings_model import SettingsModel


class RoutingSettings(SettingsModel):
    """How a record is split into documents, and how each gets its schema."""

    classify: bool = False
    """The first model chooses among the configured schemas for a record that has no `schema` header."""
    split: bool = True
    """One outcome per document in a record. If false, several are a dead letter."""
    max_segments: int = Field(100, ge=2, le=1000)
    """A record with more documents is a `too_large` dead letter."""
    excerpt_characters: int = Field(1200, ge=200)
    """How much of a document the classifier reads."""
    hints: dict[str, str] = {
        "invoice": "A full-page bill that is addressed to a named customer.",
        "receipt": 'A till slip for a purchase paid on the spot, by cash or card. Often titled "tax invoice".',
        "ticket": "Any question, request or complaint from a customer, often one sentence.",
    }
    """By schema name, text that the classifier reads after the schema's description. Extraction prompts omit it."""
