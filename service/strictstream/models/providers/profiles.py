"""What each provider supports, as data. A new compatible server needs an entry here and no request code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Provider = Literal[
    "vllm",
    "sglang",
    "llamacpp",
    "ollama",
    "tgi",
    "openai",
    "azure",
    "anthropic",
    "gemini",
    "openai-compatible",
    "bedrock",
    "bedrock-anthropic",
    "vertex",
    "vertex-anthropic",
]
Method = Literal["constrained", "tool", "json", "text"]
JsonPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class MetadataEndpoint:
    """Where a server reports metadata. A `path` with a leading slash is relative to the root, not the API path."""

    path: str
    context_tokens: JsonPath
    slots: JsonPath = ()
    vision: JsonPath = ()


@dataclass(frozen=True, slots=True)
class TokenizerEndpoint:
    path: str
    text_field: str
    tokens: JsonPath


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderProfile:
    adapter: Literal["chat", "anthropic", "gemini", "ollama", "converse", "vertex-gemini", "vertex-anthropic"] = "chat"
    dialect: str  # The JSON Schema dialect that schemas are rewritten to.
    self_hosted: bool = False
    vendor: bool = False
    url: str | None = None  # May contain `{region}`.
    api_path: str = "/v1"  # Added to a URL that has no path.
    auth: Literal["api_key", "aws", "google"] = "api_key"  # A configured key overrides a cloud's credentials.
    signing_service: str | None = None  # The service name in a SigV4 signature.
    key_env: str | None = None
    key_header: str = "authorization"
    methods: tuple[Method, ...] = ("constrained", "tool", "json", "text")  # Strongest first.
    logprobs: bool = False  # Whether to request them by default.
    metadata: MetadataEndpoint | None = None
    tokenizer: TokenizerEndpoint | None = None
    version_paths: tuple[str, ...] = ()  # Where the server reports its `version`; tried in order.
    bounded_grammar_cache_since: tuple[int, ...] = ()  # Older versions keep every compiled grammar in memory.
    stall_seconds: float = 30
    compiles_slowly: bool = False  # A new schema can take minutes, so the probe's schema is constant.
    default_context_tokens: int | None = None  # For a server that takes the context size from each request.
    fixed_body: Mapping[str, Any] = field(default_factory=dict)  # Merged into every request body.

    # Variations on the chat format.
    grammar_field: tuple[str, ...] = ()
    regex_field: tuple[str, ...] = ()
    choice_field: tuple[str, ...] = ()
    max_tokens_field: str = "max_tokens"
    typed_format: bool = False  # `response_format` is {type, value}, for schemas and regexes alike.
    names_forced_tool: bool = True
    serves_gpt: bool = False  # A model named gpt-N is OpenAI's own.
    cache_breakpoints: bool = False  # It takes `prompt_cache_options` for the models that have them.

    @property
    def fallback(self) -> Method:
        """The method for a schema that cannot be rewritten. `tool` has the same restrictions as `constrained`."""
        return "json" if "json" in self.methods else "text"

    def build_url(self, region: str | None) -> str:
        template = _VERTEX_URLS.get(region) if self.auth == "google" else None
        return (template or self.url or "").format(region=region)


_VERTEX_URLS: dict[str | None, str] = {
    "global": "https://aiplatform.googleapis.com",
    **dict.fromkeys(("us", "eu"), "https://aiplatform.{region}.rep.googleapis.com"),
}
_MODEL_LIST = MetadataEndpoint("models", ("data", 0, "max_model_len"))

PROFILES: dict[Provider, ProviderProfile] = {
    "vllm": ProviderProfile(
        dialect="vllm",
        self_hosted=True,
        url="http://127.0.0.1:8000",
        logprobs=True,
        metadata=_MODEL_LIST,
        tokenizer=TokenizerEndpoint("/tokenize", "prompt", ("tokens",)),
        grammar_field=("structured_outputs", "grammar"),
        regex_field=("structured_outputs", "regex"),
        choice_field=("structured_outputs", "choice"),
    ),
    "sglang": ProviderProfile(
        dialect="sglang",
        self_hosted=True,
        url="http://127.0.0.1:30000",
        logprobs=True,
        metadata=_MODEL_LIST,
        tokenizer=TokenizerEndpoint("tokenize", "prompt", ("tokens",)),
        version_paths=("/server_info", "/get_server_info"),
        bounded_grammar_cache_since=(1, 0, 1),
        grammar_field=("ebnf",),
        regex_field=("regex",),
    ),
    "llamacpp": ProviderProfile(
        dialect="llamacpp",
        self_hosted=True,
        url="http://127.0.0.1:8080",
        logprobs=True,
        metadata=MetadataEndpoint(
            "/props", ("default_generation_settings", "n_ctx"), ("total_slots",), ("modalities", "vision")
        ),
        tokenizer=TokenizerEndpoint("/tokenize", "content", ("tokens",)),
        grammar_field=("grammar",),
        names_forced_tool=False,  # It silently treats a named tool_choice as "auto".
    ),
    "ollama": ProviderProfile(
        adapter="ollama",
        dialect="llamacpp",
        self_hosted=True,
        url="http://127.0.0.1:11434",
        methods=("constrained", "json", "text"),
        logprobs=True,
        default_context_tokens=16384,
        fixed_body={"truncate": False, "shift": False},  # Otherwise it silently truncates long prompts.
    ),
    "tgi": ProviderProfile(
        dialect="tgi",
        self_hosted=True,
        methods=("constrained", "tool", "text"),
        logprobs=True,
        metadata=MetadataEndpoint("/info", ("max_total_tokens",)),
        tokenizer=TokenizerEndpoint("/tokenize", "inputs", ()),
        typed_format=True,
    ),
    "openai": ProviderProfile(
        dialect="openai",
        vendor=True,
        url="https://api.openai.com",
        key_env="OPENAI_API_KEY",
        fixed_body={"store": False},
        max_tokens_field="max_completion_tokens",
        serves_gpt=True,
        cache_breakpoints=True,
    ),
    "azure": ProviderProfile(
        dialect="azure",
        vendor=True,
        api_path="/openai/v1",
        key_header="api-key",
        fixed_body={"store": False},
        max_tokens_field="max_completion_tokens",
        serves_gpt=True,
    ),
    "anthropic": ProviderProfile(
        adapter="anthropic",
        dialect="anthropic",
        vendor=True,
        url="https://api.anthropic.com",
        key_env="ANTHROPIC_API_KEY",
        key_header="x-api-key",
        methods=("constrained", "tool", "text"),
        metadata=MetadataEndpoint("models/{model}", ("max_input_tokens",)),
        stall_seconds=90,  # A healthy stream may pause for 30 s.
    ),
    "gemini": ProviderProfile(
        adapter="gemini",
        dialect="gemini",
        vendor=True,
        url="https://generativelanguage.googleapis.com",
        api_path="/v1beta",
        key_env="GEMINI_API_KEY",
        key_header="x-goog-api-key",
        metadata=MetadataEndpoint("models/{model}", ("inputTokenLimit",)),
        fixed_body={"store": False},
    ),
    "bedrock": ProviderProfile(
        adapter="converse",
        dialect="anthropic",
        vendor=True,
        url="https://bedrock-runtime.{region}.amazonaws.com",
        auth="aws",
        signing_service="bedrock",
        key_env="AWS_BEARER_TOKEN_BEDROCK",
        methods=("constrained", "tool", "text"),
        compiles_slowly=True,
    ),
    "bedrock-anthropic": ProviderProfile(
        adapter="anthropic",
        dialect="anthropic",
        vendor=True,
        url="https://bedrock-mantle.{region}.api.aws",
        api_path="/anthropic/v1",
        auth="aws",
        signing_service="bedrock-mantle",
        key_env="AWS_BEARER_TOKEN_BEDROCK",
        methods=("constrained", "tool", "text"),
        stall_seconds=90,
        compiles_slowly=True,
    ),
    "vertex": ProviderProfile(
        adapter="vertex-gemini",
        dialect="gemini",
        vendor=True,
        url="https://{region}-aiplatform.googleapis.com",
        auth="google",
    ),
    "vertex-anthropic": ProviderProfile(
        adapter="vertex-anthropic",
        dialect="anthropic",
        vendor=True,
        url="https://{region}-aiplatform.googleapis.com",
        auth="google",
        methods=("constrained", "tool", "text"),
        stall_seconds=90,
    ),
    # The backend is unknown, so assume the strictest dialect and no optional features.
    "openai-compatible": ProviderProfile(dialect="openai"),
}
