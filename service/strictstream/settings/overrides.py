"""Applies variables such as `STRICTSTREAM_MODELS__0__URLS` to the values from the settings file."""

from typing import Any, override

from pydantic_settings import BaseSettings, EnvSettingsSource

from strictstream.core.errors import SettingsError
from strictstream.core.json_codec import JsonDecoder
from strictstream.models.settings import ModelSettings
from strictstream.settings import Settings

_PREFIX = "strictstream_"


class _Variables(BaseSettings, Settings, env_prefix=_PREFIX, env_nested_delimiter="__"):  # type: ignore[misc]
    models: dict[str, ModelSettings]  # type: ignore[assignment]  # pydantic-settings cannot index a list.


class _VariableSource(EnvSettingsSource):
    @override
    def next_field(self, *args: Any, **kwargs: Any) -> Any:
        field: Any = super().next_field(*args, **kwargs)
        return None if field is Any else field  # Decode JSON in untyped tables, such as `extra_body`.

    @override
    def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
        try:
            return JsonDecoder(parse_float=float).decode(value) if value.startswith(("[", "{")) else value
        except ValueError:
            return value  # Validation reports it, with the key.


def apply_overrides(values: dict[str, Any], variables: dict[str, str]) -> None:
    """Apply `variables` to `values` in place. A JSON list or table replaces the file's value."""
    source = _VariableSource(_Variables)
    source.env_vars = dict(sorted(variables.items()))  # A table sorts before its keys.
    # The source ignores unknown tables. Add them, so that validation rejects them.
    tables: dict[str, Any] = {name.removeprefix(_PREFIX).partition("__")[0]: {} for name in variables}
    _merge_table(values, tables | source(), _PREFIX, variables)


def _merge_table(table: Any, overrides: dict[str, Any], prefix: str, variables: dict[str, str]) -> None:
    for key, value in overrides.items():
        try:
            index = int(key) if isinstance(table, list) else key
            if isinstance(table, dict):
                table.setdefault(key, [] if key == "models" else {})
            elif index == len(table):
                table.append({})
            if prefix + key in variables or not isinstance(value, dict):
                table[index] = value
            else:
                _merge_table(table[index], value, f"{prefix}{key}__", variables)
        except AttributeError, LookupError, TypeError, ValueError:
            raise SettingsError(f"{(prefix + key).upper()} does not name a setting") from None
