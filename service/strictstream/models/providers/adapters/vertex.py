"""Gemini and Claude on Vertex AI, which take their vendors' bodies at other paths."""

from typing import ClassVar

from strictstream.models.call import Request
from strictstream.models.providers.adapters.anthropic import API_VERSION, AnthropicAdapter
from strictstream.models.providers.adapters.base import Json
from strictstream.models.providers.adapters.gemini import GeminiAdapter
from strictstream.models.providers.output_modes import OutputMode
from strictstream.models.settings import ModelSettings


class VertexGeminiAdapter(GeminiAdapter):
    @property
    def path(self) -> str:
        return f"{_build_publisher_path(self.settings, 'google')}/{super().path}"


class VertexAnthropicAdapter(AnthropicAdapter):
    headers: ClassVar = {}

    @property
    def path(self) -> str:
        method = "streamRawPredict" if self.settings.stream else "rawPredict"
        return f"{_build_publisher_path(self.settings, 'anthropic')}/models/{{model}}:{method}"

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        body = super().build_body(request, mode, max_tokens, logprobs)
        del body["model"]
        return body | {"anthropic_version": API_VERSION}


def _build_publisher_path(settings: ModelSettings, publisher: str) -> str:
    return f"projects/{settings.project}/locations/{settings.region}/publishers/{publisher}"
