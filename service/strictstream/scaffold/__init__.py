"""`init`: writes a settings file, an example schema and a sample document."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template

from strictstream.core.errors import SettingsError
from strictstream.models.providers.profiles import PROFILES

_AUTH_LINES = {
    "api_key": "# The key is read from the provider's default environment variable.",
    "aws": 'region = "us-east-1"',
    "google": 'region = "global"\nproject = "my-project"',
}


def write_scaffold(config: Path, provider: str, model: str | None, url: str | None) -> list[Path]:
    profile = next((profile for name, profile in PROFILES.items() if name == provider), None)
    if profile is None:
        raise SettingsError(f"unknown provider {provider}; choose from {', '.join(PROFILES)}")
    if not model and provider != "llamacpp":  # llama.cpp ignores the model name.
        raise SettingsError(f"name the model that {provider} serves with --model")
    if not (url := url or profile.url):
        raise SettingsError(f"{provider} has no default URL; pass --url")
    hosted = url == profile.url and url.startswith("https:")
    auth_lines = _AUTH_LINES[profile.auth] if hosted or profile.auth != "api_key" else None
    values = {
        "provider": json.dumps(provider),
        "model": json.dumps(model or "local"),
        "server": "\n".join(filter(None, [None if hosted else f"urls = {json.dumps([url])}", auth_lines])),
    }
    texts = {
        config: Template(_read_template("strictstream.toml")).substitute(values),
        config.with_name("delivery.py"): _read_template("delivery.py"),
        config.with_name("delivery.txt"): _read_template("delivery.txt"),
    }
    if existing := [str(path) for path in texts if path.exists()]:
        raise SettingsError(f"nothing was written, because these files exist already: {', '.join(existing)}")
    try:
        config.parent.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SettingsError(f"cannot write {error.filename}: {error.strerror}") from None
    return list(texts)


def _read_template(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
