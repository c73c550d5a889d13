"""Amazon MSK IAM: the token's format, its renewal against a real broker, and Serverless topic creation."""

import json
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from concurrent.futures import Future
from urllib.parse import parse_qsl, urlsplit

import pytest
from confluent_kafka import KafkaError, KafkaException

from stack import Kafka
from strictstream.stream.kafka import msk, topics
from strictstream.stream.kafka.clients import connect_admin, create_producer, send_records
from strictstream.stream.kafka.reader import RecordFetcher
from strictstream.stream.records import Outgoing, Position
from strictstream.stream.settings import KafkaSettings
from tests.support.cloud import AWS_KEY_ID, AWS_TOKEN, set_static_credentials


@pytest.fixture(autouse=True)
def static_credentials(monkeypatch, tmp_path):
    set_static_credentials(monkeypatch, tmp_path)
    msk.build_iam_properties.cache_clear()


def test_token_is_a_presigned_connect_url():
    token, expires_at = msk.build_iam_properties("eu-west-1")["oauth_cb"](None)
    url = urlsplit(urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (url.netloc, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert query["X-Amz-Credential"] == f"{AWS_KEY_ID}/{query['X-Amz-Date'][:8]}/eu-west-1/kafka-cluster/aws4_request"
    assert (query["X-Amz-Security-Token"], query["X-Amz-Expires"], len(query["X-Amz-Signature"])) == (
        AWS_TOKEN,
        "900",
        64,
    )
    assert "=" not in token
    assert expires_at == pytest.approx(time.time() + 900, abs=60)


def test_missing_credentials_are_retried_without_raising(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    callback = msk.build_iam_properties("eu-west-1")["oauth_cb"]
    assert callback(None)[1] < time.time() + 60
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS_KEY_ID)
    assert callback(None)[1] > time.time() + 600


def test_rejected_compaction_lag_is_omitted():
    created = {}

    class ServerlessAdmin:
        def create_topics(self, new_topics, **_):
            futures = {topic.topic: Future() for topic in new_topics}
            for topic in new_topics:
                if "max.compaction.lag.ms" in topic.config:
                    futures[topic.topic].set_exception(KafkaException(KafkaError(KafkaError.INVALID_CONFIG)))
                else:
                    created[topic.topic] = topic.config
                    futures[topic.topic].set_result(None)
            return futures

    settings = KafkaSettings()
    topics._create_topics(ServerlessAdmin(), topics._plan_topics(settings, 1_000_000))
    assert created.keys() == set(topics.list_topic_names(settings))
    assert created[settings.cases_topic]["cleanup.policy"] == "compact"


def test_idle_clients_renew_expired_tokens(monkeypatch):
    """Apache Kafka cannot verify an IAM token, so an unsigned JWT with a short lifetime replaces it."""
    lifetime_seconds = 4

    def generate_jwt(region, credentials):
        claims = {"sub": credentials.access_key, "iat": time.time() - 1, "exp": time.time() + lifetime_seconds}
        return "".join(
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "."
            for part in ({"alg": "none"}, claims)
        )

    monkeypatch.setattr(msk, "generate_token", generate_jwt)
    monkeypatch.setattr(msk, "_TOKEN_SECONDS", lifetime_seconds)
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    properties = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="b";',
        "connections.max.reauth.ms": 3_600_000,  # A connection ends with its token.
    }
    with Kafka(listeners={"IAM": "SASL_PLAINTEXT"}, properties=properties) as broker:
        options = {"msk_iam_region": "eu-west-1", "client": {"security.protocol": "SASL_PLAINTEXT"}}
        settings = KafkaSettings(bootstrap_servers=broker.get_address("IAM"), **options)
        admin = connect_admin(settings, timeout=60)
        admin.call(topics.ensure_topics, settings)
        producer, fetcher = create_producer(settings), RecordFetcher(settings)
        time.sleep(lifetime_seconds + 1)
        assert admin.call(topics.get_cluster_id)
        send_records(producer, [Outgoing(settings.input_topic, None, b"text", [], 0)])
        position = Position(settings.input_topic, 0, 0)
        with fetcher:
            assert fetcher.fetch_records([position])[position].value == b"text"
