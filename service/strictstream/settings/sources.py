"""Reads the settings file, the secret files and the environment variables."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.text.decoding import decode_text, read_text_file

_PASTED_CHARACTERS = {"\u00a0": "a no-break space", "\u201d": "a curly quotation mark"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_text_file(path)
        return tomllib.loads(text)
    except FileNotFoundError:
        raise SettingsError(f"{path} does not exist; `strictstream init` writes one, and --config names one") from None
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except DocumentError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    except tomllib.TOMLDecodeError as error:
        hints = "".join(f". It contains {name}" for char, name in _PASTED_CHARACTERS.items() if char in text)
        raise SettingsError(f"{path} is not valid TOML: {error}{hints}") from None


def read_overrides(environment: Mapping[str, str]) -> dict[str, str]:
    """Return override values by lower-case variable name. The environment takes precedence over secret files."""
    variables = {}
    if directory := environment.get("STRICTSTREAM_SECRETS_DIR"):
        try:  # Not pydantic-settings' secrets source, which silently skips unreadable files and outside symlinks.
            files = [file for file in Path(directory).iterdir() if _is_override(file.name)]
            variables = {file.name.lower(): decode_text(file.read_bytes()).strip() for file in files}
        except OSError as error:
            raise SettingsError(f"STRICTSTREAM_SECRETS_DIR: cannot read {error.filename}: {error.strerror}") from None
    return variables | {name.lower(): value for name, value in environment.items() if _is_override(name)}


def _is_override(name: str) -> bool:
    # Requiring "__" excludes the variables, such as STRICTSTREAM_PORT, that Kubernetes adds for a Service.
    return name.lower().startswith("strictstream_") and "__" in name
