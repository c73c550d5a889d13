"""Schema loading, value validation, and translation to provider dialects."""

from strictstream.schema.loader import list_shipped_schemas, load_schema
from strictstream.schema.schema import Schema

__all__ = ["Schema", "list_shipped_schemas", "load_schema"]
