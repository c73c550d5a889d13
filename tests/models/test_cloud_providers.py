"""Compares Bedrock and Vertex AI requests with those of the vendors' SDKs, on loopback with static credentials."""

import asyncio
import json
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import anthropic
import botocore.session
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.oauth2.credentials import Credentials as GoogleCredentials
from pydantic import ValidationError

from strictstream.models.call import StopReason
from strictstream.models.client import ModelClient
from strictstream.models.errors import ContextOverflowError, ErrorCause, ProviderError
from strictstream.models.providers import cloud_auth
from strictstream.models.settings import ModelSettings
from tests.models.helpers import start_pool
from tests.models.test_vendor_types import CONVERSATION, check_gemini_request, check_request
from tests.support.cloud import AWS_KEY_ID, AWS_SECRET, AWS_TOKEN, set_static_credentials
from tests.support.scripted import ScriptedServer

REGION = "eu-west-1"
ANSWER = {"total": "4.20", "paid": None}
PROFILE_ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-test-v1:0"
VERTEX = {"region": "europe-west4", "project": "acme", "model": "test@1"}
CLAUDE_ARGUMENTS = {"model": "test@1", "max_tokens": 1, "messages": [{"role": "user", "content": "Say OK."}]}


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict
    body: bytes


class MockServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.url, self.requests, self.status, self.response = f"http://127.0.0.1:{self.server_port}", [], 200, {}


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(
            ReceivedRequest(self.path, headers, self.rfile.read(int(headers["content-length"])))
        )
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.response).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mock(monkeypatch, tmp_path):
    set_static_credentials(monkeypatch, tmp_path)
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def token_server(mock, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "acme", "client_email": "worker@acme.example"}
    account |= {"private_key": key.decode(), "token_uri": f"{mock.url}/token"}
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "billing")
    (tmp_path / "service-account.json").write_text(json.dumps(account))
    mock.response = {"access_token": "first-token", "expires_in": 3600}
    return mock


def assert_valid_signature(path, headers, body, service):
    """Compute the signature again from the request as the server received it."""
    authorization = headers["authorization"]
    names = authorization.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names)
    assert f"Credential={AWS_KEY_ID}/{headers['x-amz-date'][:8]}/{REGION}/{service}/aws4_request" in authorization
    request = AWSRequest("POST", f"http://{headers['host']}{path}", {name: headers[name] for name in names}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(AWS_KEY_ID, AWS_SECRET, AWS_TOKEN), service, REGION)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert authorization.endswith(f"Signature={signature}")


async def send_request(url, **settings):
    client = ModelClient(ModelSettings(urls=[url], **settings), lambda usage: None)
    endpoint = client.create_endpoint(url, None)
    try:
        return await client.send_request(endpoint, CONVERSATION)
    finally:
        await endpoint.aclose()


def send_converse(mock, **settings):
    return send_request(mock.url, provider="bedrock", model=PROFILE_ARN, region=REGION, **settings)


def build_converse_response(block, stop_reason="end_turn"):
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 115, "cacheReadInputTokens": 100}
    output = {"message": {"role": "assistant", "content": [block]}}
    return {"output": output, "stopReason": stop_reason, "usage": usage, "metrics": {"latencyMs": 1}}


@pytest.mark.parametrize("method", ["constrained", "tool", "text"])
async def test_converse_matches_botocore(mock, method):
    tool_use = {"toolUse": {"toolUseId": "a", "name": "answer", "input": ANSWER}}
    mock.response = build_converse_response(tool_use if method == "tool" else {"text": json.dumps(ANSWER)})
    reply = await send_converse(mock, method=method)
    assert (json.loads(reply.text), reply.stop, reply.usage.input_tokens) == (ANSWER, StopReason.DONE, 110)
    [request] = mock.requests
    assert_valid_signature(*request, "bedrock")
    assert (b"paid" in request.body) == (method != "text")

    sdk = botocore.session.Session().create_client("bedrock-runtime", REGION, endpoint_url=mock.url)
    validate_parameters(mock.response, sdk.meta.service_model.operation_model("Converse").output_shape)
    arguments = json.loads(request.body)
    source = arguments["messages"][-1]["content"][0]["image"]["source"]
    source["bytes"] = b64decode(source["bytes"])
    await asyncio.to_thread(sdk.converse, modelId=PROFILE_ARN, **arguments)
    sdk_request = mock.requests[1]
    assert (sdk_request.path.replace("%3A", ":"), json.loads(sdk_request.body)) == (
        request.path,
        json.loads(request.body),
    )
    assert_valid_signature(*sdk_request, "bedrock")


async def test_converse_stop_reasons_and_errors(mock):
    for reason, expected in [
        ("guardrail_intervened", "refused"),
        ("max_tokens", "length"),
        ("malformed_tool_use", "failed"),
    ]:
        mock.response = build_converse_response({"text": "{"}, reason)
        assert (await send_converse(mock)).stop == expected
    mock.status, mock.response = 400, {"message": "Input is too long for requested model."}
    with pytest.raises(ContextOverflowError):
        await send_converse(mock)


async def test_bedrock_key_replaces_signature(mock, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key")
    mock.response = build_converse_response({"text": "{}"})
    await send_converse(mock, api_key_env="AWS_BEARER_TOKEN_BEDROCK")
    await send_converse(mock)  # The default variable is not sent to a custom URL.
    assert [request.headers["authorization"].split()[0] for request in mock.requests] == ["Bearer", "AWS4-HMAC-SHA256"]


async def test_missing_credentials_pause_the_model(mock, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(ProviderError, match="NoCredentialsError") as raised:
        await send_converse(mock)
    assert (raised.value.cause, mock.requests) == (ErrorCause.BAD_KEY, [])


async def test_claude_on_bedrock_matches_anthropic_sdk():
    with ScriptedServer(provider="anthropic") as server:
        url = server.url.removesuffix("/v1")
        async with start_pool(server, provider="bedrock-anthropic", region=REGION, urls=[url]) as model:
            await model.complete_request(CONVERSATION)
        sdk = anthropic.AsyncAnthropicBedrockMantle(aws_region=REGION, api_key="static", base_url=f"{url}/anthropic")
        async with sdk:
            await sdk.messages.create(**CLAUDE_ARGUMENTS)
    [call], sdk_call = server.calls, server.all_calls[-1]
    check_request("anthropic", call.body)
    assert (call.path, call.headers["anthropic-version"]) == (sdk_call.path, sdk_call.headers["anthropic-version"])
    body = json.dumps(call.body, separators=(",", ":"), ensure_ascii=False).encode()
    assert_valid_signature(call.path, call.headers, body, "bedrock-mantle")


@pytest.mark.parametrize("stream", [False, True])
async def test_claude_on_vertex_matches_anthropic_sdk(token_server, stream):
    with ScriptedServer(provider="anthropic") as server:
        async with start_pool(server, provider="vertex-anthropic", stream=stream, **VERTEX) as model:
            await model.complete_request(CONVERSATION)
        options = {"region": VERTEX["region"], "project_id": "acme", "access_token": "static", "base_url": server.url}
        async with anthropic.AsyncAnthropicVertex(**options) as sdk:
            await sdk.messages.create(**CLAUDE_ARGUMENTS, stream=stream)
    [call], sdk_call = server.calls, server.all_calls[-1]
    assert (call.path, call.body.pop("anthropic_version")) == (sdk_call.path, sdk_call.body["anthropic_version"])
    assert "model" not in call.body
    check_request("anthropic", call.body | {"model": "test"})
    assert (call.headers["authorization"], call.headers["x-goog-user-project"]) == ("Bearer first-token", "billing")
    assert len(token_server.requests) == 1


async def test_gemini_on_vertex_matches_google_sdk_and_renews_token(token_server, monkeypatch):
    monkeypatch.setattr(cloud_auth, "_SNAPSHOT_SECONDS", 0)
    token_server.response["expires_in"] = 100  # Within the renewal margin.
    with ScriptedServer(provider="gemini") as server:
        async with start_pool(server, provider="vertex", **VERTEX) as model:
            token_server.response["access_token"] = "second-token"
            await model.complete_request(CONVERSATION)
            token_server.status, token_server.response = 400, {"error": "invalid_grant"}
            await model.complete_request(CONVERSATION)  # The token outlives a failed renewal.
        options = {"base_url": server.url.removesuffix("/v1"), "api_version": "v1"}
        sdk = genai.Client(
            vertexai=True,
            project="acme",
            location=VERTEX["region"],
            credentials=GoogleCredentials("static"),
            http_options=options,
        )
        await asyncio.to_thread(sdk.models.generate_content, model=VERTEX["model"], contents="Say OK.")
    assert [call.headers["authorization"] for call in server.calls] == ["Bearer second-token"] * 2
    assert server.calls[0].path == server.all_calls[-1].path
    assert "store" not in server.calls[0].body
    check_gemini_request(server.calls[0].body)


def test_default_urls_match_the_sdks():
    def get_url(provider, **settings):
        return ModelSettings(provider=provider, model="m", **settings).replica_urls[0]

    assert get_url("bedrock", region=REGION) == (
        botocore.session.Session().create_client("bedrock-runtime", REGION).meta.endpoint_url
    )
    mantle_host = anthropic.AnthropicBedrockMantle(aws_region=REGION).base_url.host
    assert get_url("bedrock-anthropic", region=REGION) == f"https://{mantle_host}"
    for region in ("global", "eu", "us", "us-east5"):
        host = anthropic.AnthropicVertex(region=region, project_id="acme", access_token="static").base_url.host
        assert get_url("vertex", region=region, project="acme") == f"https://{host}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"provider": "bedrock"}, "requires region"),
        ({"provider": "vertex", "region": "global"}, "requires project"),
        ({"provider": "openai", "region": "eu"}, "takes no region"),
        ({"provider": "bedrock", "region": REGION, "stream": True}, "does not support stream"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(ValidationError, match=message):
        ModelSettings(model="m", **settings)
