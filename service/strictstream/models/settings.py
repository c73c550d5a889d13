"""One `[[models]]` entry."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, model_validator

from strictstream.core.hashing import hash_value
from strictstream.core.settings_model import SettingsModel, SettingsPath
from strictstream.models.providers.profiles import PROFILES, Method, Provider, ProviderProfile


def _validate_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password:
        raise ValueError("must not hold a password, as URLs are logged; use api_key_env or headers")
    return parts.geturl()


Dollars = Annotated[Decimal, Field(ge=0)]


class Prices(SettingsModel):
    """US dollars for a million tokens."""

    input: Dollars
    """Prompt tokens."""
    output: Dollars
    """Generated tokens, with any reasoning."""
    cached_input: Dollars | None = None
    """Prompt cache reads. Default: `input`."""
    cache_write: Dollars | None = None
    """Prompt cache writes. Default: 1.25 times `input`."""


class ModelSettings(SettingsModel):
    """A model and the servers that run it."""

    provider: Provider
    """The server type."""
    model: str = Field(min_length=1)
    """The model name; on Azure, the deployment name."""
    urls: tuple[Annotated[str, AfterValidator(_validate_url)], ...] = ()
    """One URL per replica. Default: the provider's."""
    region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """Bedrock's AWS region, or Vertex AI's location, such as `global`."""
    project: str | None = Field(default=None, pattern=r"^[a-z0-9.:-]+$")
    """The Google Cloud project id, for Vertex AI."""
    discover: bool = False
    """Each DNS address is a replica, as for a headless Kubernetes Service."""
    api_key_env: str | None = None
    """The API key's environment variable. Default without `urls`: the vendor's."""
    api_key_file: SettingsPath | None = None
    """The API key's file, reread while the key is refused."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Extra HTTP headers, for a gateway."""
    ca_file: SettingsPath | None = None
    """CA certificates. Default: `SSL_CERT_FILE`, or the public CAs."""

    method: Method | None = None
    """Structured output method: `constrained`, `tool`, `json` or `text`. Default: the strongest supported."""
    backend: Literal["xgrammar", "guidance"] | None = None
    """The server's pinned structured output backend, on vLLM or SGLang."""
    probe: bool = True
    """Verify at start-up that each server enforces constraints and accepts each schema."""
    vision: bool | None = None
    """Whether the model reads images. Default: only if the server reports it."""
    logprobs: bool | None = None
    """Request log probabilities. Default: on self-hosted servers."""
    temperature: float | None = Field(default=None, ge=0)
    """Default: 0 on self-hosted servers, otherwise not sent. Anthropic takes none."""
    context_tokens: PositiveInt | None = None
    """The context window. Default: as reported; 16,384 on Ollama."""
    max_output_tokens: PositiveInt = 16384
    """The upper bound on a request's `max_tokens`."""
    reasoning_tokens: NonNegativeInt | None = None
    """Additional output tokens for thinking. Default: 4,096 for hosted vendors, otherwise 0."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Extra request body fields, such as `reasoning_effort` or `chat_template_kwargs`."""

    max_concurrency: PositiveInt = 256
    """The adaptive concurrency limit's maximum, per worker."""
    timeout_seconds: PositiveFloat = 300
    """The request timeout, excluding time in an advancing server queue."""
    stream: bool = False
    """Stream replies, to abort stalls and loops early. Costs far more CPU."""
    stall_seconds: PositiveFloat | None = None
    """A stream's idle timeout after its first output. Default: 30; 90 for Anthropic."""

    requests_per_minute: PositiveFloat | None = None
    """Rate limit, shared by all workers."""
    tokens_per_minute: PositiveFloat | None = None
    """Shared rate limit on input plus output tokens."""
    prices: Prices | None = None
    """Token prices. Without them, `cost_usd` is null."""
    max_usd_per_day: Dollars | None = None
    """Spending cap of all workers per UTC day; it pauses intake."""
    quota_name: str | None = None
    """Entries with equal names share rate limits and spending. Default: provider and model."""

    @property
    def profile(self) -> ProviderProfile:
        return PROFILES[self.provider]

    @property
    def replica_urls(self) -> tuple[str, ...]:
        return self.urls or (self.profile.build_url(self.region),)

    @property
    def output_method(self) -> Method:
        return self.method or self.profile.methods[0]

    @property
    def requests_logprobs(self) -> bool:
        return self.profile.logprobs if self.logprobs is None else self.logprobs

    @property
    def quota_key(self) -> str:
        return self.quota_name or f"{self.provider}:{self.model}"

    @property
    def dialect(self) -> str:
        return self.backend or self.profile.dialect

    @property
    def stall_timeout(self) -> float:
        return self.stall_seconds or self.profile.stall_seconds

    @property
    def may_use_llguidance(self) -> bool:
        return self.provider != "llamacpp" and self.backend != "xgrammar"

    @model_validator(mode="after")
    def _check_provider_support(self) -> Self:
        profile = self.profile
        if not self.urls and not profile.url:
            raise ValueError(f"{self.provider} has no default URL, so urls is required")
        if self.method and self.method not in profile.methods:
            raise ValueError(f"{self.provider} has no method {self.method}; it has {', '.join(profile.methods)}")
        if self.backend and self.provider not in ("vllm", "sglang"):
            raise ValueError("backend is only for vllm and sglang")
        for name, is_required in (("region", profile.auth != "api_key"), ("project", profile.auth == "google")):
            if is_required != (getattr(self, name) is not None):
                raise ValueError(f"{self.provider} {'requires' if is_required else 'takes no'} {name}")
        if self.stream and profile.adapter == "converse":
            raise ValueError("bedrock does not support stream; for Claude, bedrock-anthropic does")
        if self.logprobs and profile.dialect == "anthropic":
            raise ValueError(f"{self.provider} returns no log probabilities")
        overrides_version = "anthropic-version" in map(str.lower, self.headers)
        if self.temperature is not None and profile.adapter.endswith("anthropic") and not overrides_version:
            raise ValueError("anthropic answers any temperature with HTTP 400; remove temperature")
        if self.max_usd_per_day is not None and not self.prices:
            raise ValueError("max_usd_per_day needs prices")
        if self.api_key_env and self.api_key_file:
            raise ValueError("set api_key_env or api_key_file, not both")
        return self


def hash_model_settings(settings: ModelSettings) -> str:
    """Hash the settings that affect replies; the URL, key, prices and limits are excluded."""
    keys = {"provider", "model", "method", "backend", "logprobs", "temperature", "reasoning_tokens", "extra_body"}
    return hash_value(settings.model_dump(include=keys))
