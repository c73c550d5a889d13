"""Settings, addresses, certificates and proxies."""

import ssl
import subprocess

import httpx
import pytest
from pydantic import ValidationError

from strictstream.core.errors import SettingsError, Unavailable
from strictstream.models.pool import ModelPool
from strictstream.models.providers.auth import ApiKeyAuth
from strictstream.models.settings import ModelSettings
from tests.models.helpers import build_request, start_pool
from tests.support.scripted import ScriptedError, ScriptedServer

pytestmark = pytest.mark.usefixtures("short_delays")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"provider": "azure"}, "urls is required"),
        ({"provider": "anthropic", "method": "json"}, "it has constrained, tool, text"),
        ({"urls": ["127.0.0.1:8000"]}, "must be a URL such as"),
        ({"urls": ["http://127.0.0.1:port"]}, "[Pp]ort"),
        ({"urls": ["http://me:hunter2@127.0.0.1"]}, "must not hold a password"),
        ({"max_usd_per_day": 5}, "needs prices"),
        ({"provider": "ollama", "backend": "guidance"}, "only for vllm and sglang"),
    ],
)
def test_invalid_entry_reports_the_cause(entry, message):
    with pytest.raises(ValidationError, match=message) as raised:
        ModelSettings(**{"provider": "vllm", "model": "m"} | entry)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("urls", "expected"), [([], "Bearer secret"), (["http://127.0.0.1:1"], None)])
async def test_default_key_is_sent_only_to_the_default_url(monkeypatch, urls, expected):
    monkeypatch.setenv("OPENAI_API_KEY", "secret\n")
    request = httpx.Request("POST", "http://127.0.0.1:1")
    await ApiKeyAuth(ModelSettings(provider="openai", model="m", urls=urls)).sign_request(request)
    assert request.headers.get("authorization") == expected


async def test_configured_header_overrides_the_key(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "secret")
    with ScriptedServer() as server:
        async with start_pool(server, api_key_env="MODEL_KEY", headers={"Authorization": "Basic abc"}) as model:
            await model.complete_request(build_request())
    assert server.calls[0].headers["authorization"] == "Basic abc"


async def test_auth_signs_every_attempt_with_its_body(monkeypatch):
    class CountingAuth:
        secrets, count = (), 0

        async def sign_request(self, request):
            self.count += 1
            request.headers["x-signature"] = f"{self.count}:{len(request.content)}"

    monkeypatch.setattr("strictstream.models.client.create_auth", lambda settings: CountingAuth())
    responses = iter([ScriptedError("429"), "{}"])
    with ScriptedServer(lambda call: next(responses)) as server:
        async with start_pool(server, probe=False) as model:
            await model.complete_request(build_request())
    size = server.calls[0].size
    assert [call.headers["x-signature"] for call in server.calls] == [f"1:{size}", f"2:{size}"]


@pytest.mark.parametrize(
    ("variable", "message"), [("NO_SUCH_KEY", "NO_SUCH_KEY$"), ("sk-pasted", "api_key_env names$")]
)
def test_missing_key_error_names_the_variable_but_not_a_pasted_key(variable, message):
    with pytest.raises(SettingsError, match=message):
        ApiKeyAuth(ModelSettings(provider="openai", model="m", api_key_env=variable))


@pytest.mark.parametrize(
    ("provider", "given", "called"),
    [
        ("vllm", "", "/v1/chat/completions"),
        ("vllm", "/v1/", "/v1/chat/completions"),
        ("vllm", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai-compatible", "/api/v3", "/api/v3/chat/completions"),
        ("ollama", "/v1", "/api/chat"),
        ("ollama", "/api", "/api/chat"),
        ("azure", "/", "/openai/v1/chat/completions"),
        ("azure", "/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
    ],
)
async def test_url_variants_resolve_to_the_api_path(provider, given, called):
    with ScriptedServer(provider=provider) as server:
        async with start_pool(server, urls=[f"http://127.0.0.1:{server.port}{given}"]) as model:
            await model.complete_request(build_request())
    assert server.calls[0].path == called


async def test_http_proxy_is_used_unless_no_proxy_matches(monkeypatch):
    with ScriptedServer(reply="proxy") as proxy, ScriptedServer(host="127.0.0.2", reply="direct") as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        for exempt, route in (("elsewhere.test", "proxy"), ("127.0.0.2", "direct")):
            monkeypatch.setenv("no_proxy", exempt)
            async with start_pool(server) as model:
                assert (await model.complete_request(build_request())).text == route


async def test_private_ca_is_trusted_only_when_configured(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=models.test"
    names = ["-addext", "subjectAltName=DNS:models.test", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)  # noqa: ASYNC221
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "*")

    async def resolve_host(host):
        return ["127.0.0.1"]

    async def send_request(**settings):
        entry = server.build_entry(urls=[f"https://models.test:{server.port}"], discover=True, **settings)
        async with ModelPool(ModelSettings(**entry), outage_timeout=0.1, resolver=resolve_host) as model:
            return (await model.complete_request(build_request())).text

    with ScriptedServer(ssl=context) as server:
        with pytest.raises(Unavailable, match="Certificate"):
            await send_request()
        assert await send_request(ca_file=certificate) == "{}"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert await send_request() == "{}"
