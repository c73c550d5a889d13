"""The settings and ACLs in docs/security.md suffice on a broker and a Redis that enforce them."""

import json
import re
import subprocess
import time
import tomllib
from pathlib import Path

import httpx
import pytest
from confluent_kafka import admin

from stack import Kafka, Redis
from strictstream.review.cases import delete_cases
from strictstream.review.reconcile import reconcile_topics
from strictstream.settings import load_settings
from tests.deploy.issuer import Issuer
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.pipeline import run_cli
from tests.support.topics import NO_VIOLATIONS, wait_until
from tests.support.workers import WorkerProcess

PAGE = (Path(__file__).parents[2] / "docs/security.md").read_text()
SECRET = "made-up-secret"
SCRAM, OAUTH = "SCRAM-SHA-512", "OAUTHBEARER"


@pytest.fixture(scope="module")
def issuer():
    with Issuer(SECRET) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def broker(issuer, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    (directory / "pem").write_bytes(subprocess.check_output(["openssl", *request.split()]))
    security, listener = "org.apache.kafka.common.security", "listener.name.secure"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": directory / "pem",
        "sasl.enabled.mechanisms": f"{SCRAM},{OAUTH}",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{security}.oauthbearer.OAuthBearerLoginModule required;",
        f"{listener}.oauthbearer.sasl.server.callback.handler.class": (
            f"{security}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "sasl.oauthbearer.jwks.endpoint.url": issuer.url,
        "sasl.oauthbearer.expected.issuer": issuer.url,
        "sasl.oauthbearer.expected.audience": "kafka",
        "connections.max.reauth.ms": 3_600_000,  # So that a connection ends with its token.
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}")
        with Kafka(listeners={"SECURE": "SASL_SSL"}, properties=properties) as broker:
            broker.certificate = str(directory / "pem")
            yield broker


@pytest.fixture(scope="module")
def restricted_redis():
    rule = re.search("ACL SETUSER (.*)", PAGE)[1].replace("PASSWORD", SECRET)
    with Redis(["--user", "default", "off", "--user", *rule.split()]) as server:
        yield server.url.replace("//", f"//strictstream:{SECRET}@")


@pytest.fixture
def stack(broker, restricted_redis, tmp_path):
    with ReviewStack(tmp_path, broker.bootstrap, restricted_redis, worker={"audit_share": 1}) as stack:
        yield stack


def iter_documented_acls(kafka, role, user):
    rows = re.findall(r"^\| (Topic|Group|TransactionalId) \| `(.+?)`(.*?)\|(.*?)\|(.*?)\|$", PAGE, re.MULTILINE)
    for kind, name, as_prefix, worker, review in rows:
        for operation in re.findall(r"\w+", {"worker": worker, "review": review}[role]):
            yield admin.AclBinding(
                to_upper_snake(kind),
                getattr(kafka, name) if kind == "Topic" else name.replace("GROUP", kafka.group),
                "PREFIXED" if as_prefix.strip() else "LITERAL",
                f"User:{user}",
                "*",
                to_upper_snake(operation),
                "ALLOW",
            )


def to_upper_snake(name):
    return re.sub("(?<=.)(?=[A-Z])", "_", name).upper()


@pytest.fixture
def sign_in(stack, broker, issuer):
    """Return a function that creates a user with a role's ACLs and returns that user's environment."""

    def create_user(role, mechanism, secret=SECRET):
        user, root = f"{stack.kafka.group}-{role}", stack.topics.admin
        for created in root.create_acls(list(iter_documented_acls(stack.kafka, role, user))).values():
            created.result()
        # A broker applies metadata in order, so visible credentials imply visible ACLs.
        hashing = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        password = admin.UserScramCredentialUpsertion(user, hashing, SECRET.encode())
        root.alter_user_scram_credentials([password])[user].result()
        wait_until(lambda: user in root.describe_user_scram_credentials().result())

        [example] = [block for block in re.findall("```toml\n(.*?)```", PAGE, re.DOTALL) if mechanism in block]
        client = tomllib.loads(example)["kafka"]["client"] | {"ssl.ca.location": broker.certificate}
        if mechanism == SCRAM:
            client["sasl.username"], file = user, "SASL_PASSWORD"
        else:
            client |= {"sasl.oauthbearer.client.id": user, "sasl.oauthbearer.token.endpoint.url": issuer.url}
            file = "SASL_OAUTHBEARER_CLIENT_SECRET"
        (secrets := stack.directory / role).mkdir()
        (secrets / f"STRICTSTREAM_KAFKA__CLIENT__{file}").write_text(f"{secret}\n")
        return {
            "STRICTSTREAM_CONFIG": str(stack.config),
            "STRICTSTREAM_SECRETS_DIR": str(secrets),
            "STRICTSTREAM_KAFKA__BOOTSTRAP_SERVERS": broker.get_address("SECURE"),
            "STRICTSTREAM_KAFKA__CLIENT": json.dumps(client),
            "no_proxy": "127.0.0.1",
        }

    return create_user


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize("mechanism", [SCRAM, OAUTH])
def test_worker_needs_only_documented_acls(stack, sign_in, mechanism, protocol):
    options = {
        "STRICTSTREAM_KAFKA__CLIENT__GROUP_PROTOCOL": protocol,
        "STRICTSTREAM_MODELS__0__REQUESTS_PER_MINUTE": "9999",
    }
    with WorkerProcess(stack.config, env=sign_in("worker", mechanism) | options) as worker:
        stack.send_valid(1)
        stack.topics.send_document(build_invoice(1), id="doc-1")
        stack.send_invalid(2, total="9.99")
        stack.topics.send_decision(stack.topics.read_dead_letters()[0], "resolve", data=build_values(2))
        assert stack.wait_for_events("doc-2")[0]["reviewed_by"] == "ada"
        [group] = stack.topics.admin.describe_consumer_groups([stack.kafka.group]).values()
        assert group.result().type.name.lower() == protocol
        assert worker.stop() == 0
    assert stack.topics.count_violations() == NO_VIOLATIONS
    assert not re.search(f"(?i)authoriz|permission|{SECRET}", worker.log)


@pytest.mark.chaos
def test_worker_refreshes_expired_tokens(stack, sign_in, issuer, monkeypatch):
    monkeypatch.setattr(issuer, "lifetime", 15)
    with WorkerProcess(stack.config, env=sign_in("worker", OAUTH)):
        stack.send_valid(1)
        time.sleep(2 * issuer.lifetime)
        stack.send_invalid(2, total="9.99")
        stack.topics.send_decision(stack.topics.read_dead_letters()[0], "resolve", data=build_values(2))
        assert stack.wait_for_events("doc-2")


def test_review_needs_only_documented_acls(stack, sign_in, monkeypatch):
    reviewer = sign_in("review", OAUTH)
    stack.start_worker()
    url = stack.start_app(**reviewer)
    stack.send_valid(1)
    stack.send_invalid(2, total="9.99")
    with httpx.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        wait_until(lambda: "INV-2" in browser.get("/letters/next").text)
        page = wait_until(lambda: (it := browser.get("/audits/next")) and "INV-1" in it.text and it)
        token = {"x-csrf-token": re.search('data-csrf="(.*?)"', page.text)[1]}
        decision = {"schema": "invoice", "action": "discard"}
        assert browser.post(f"{page.url.path}/decide", json=decision, headers=token).json()["decision"]
    wait_until(lambda: any(event.get("retracted") for event in stack.topics.read_events()))
    resolved = run_cli("dlq", "resolve", "doc-2", "--set", "total=1210.00", "--wait", "60", env=reviewer)
    assert resolved.returncode == 0, resolved.stderr
    for arguments in (
        ("correct", "doc-1", "--set", "buyer=Quill", "--wait", "60"),
        ("dlq", "purge", "--settled-before", "0s", "--json"),
    ):
        result = run_cli(*arguments, env=reviewer)
        assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["dead_letters"] == 1
    for name, value in reviewer.items():
        monkeypatch.setenv(name, value)
    kafka = load_settings(stack.config).kafka
    assert delete_cases(kafka, ["doc-1"]) == ["invoice/doc-1"]
    assert reconcile_topics(kafka).ok
    assert stack.list_events("doc-2")[0]["data"]["total"] == "1210.00"
    assert "authoriz" not in (stack.directory / "review.log").read_text().lower()


@pytest.mark.parametrize("mechanism", [SCRAM, OAUTH])
def test_wrong_secret_stops_worker_with_one_line_error(stack, sign_in, mechanism):
    with WorkerProcess(stack.config, env=sign_in("worker", mechanism, "mistyped")) as worker:
        assert worker.process.wait(90) == 2
    [error] = [line for line in worker.log.splitlines() if not line.startswith("{")]
    assert "Kafka refused the connection" in error
    assert "mistyped" not in worker.log
