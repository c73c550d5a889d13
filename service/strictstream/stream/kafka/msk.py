"""IAM authentication for Amazon MSK: the SASL/OAUTHBEARER token is a presigned URL."""

import time
from base64 import urlsafe_b64encode
from functools import cache, partial
from typing import Any

import structlog

from strictstream.core.aws import AwsCredentialSource, require_botocore

log = structlog.get_logger()

_TOKEN_SECONDS = 900
_RETRY_SECONDS = 10


@cache
def build_iam_properties(region: str) -> dict[str, Any]:
    """The clients of a process share one credential source. Each must be polled, or its token is not renewed."""
    require_botocore("kafka.msk_iam_region")
    callback = partial(_provide_token, region, AwsCredentialSource())
    return {"security.protocol": "SASL_SSL", "sasl.mechanisms": "OAUTHBEARER", "oauth_cb": callback}


def _provide_token(region: str, source: AwsCredentialSource, _config: str | None) -> tuple[str, float]:
    """Return the token and its expiry time."""
    try:
        return generate_token(region, source.fetch_credentials()), time.time() + _TOKEN_SECONDS
    except Exception as error:
        # An exception would be raised from `poll`. An invalid token fails only new connections, until the retry.
        log.warning("aws_credentials_unavailable", error=type(error).__name__)
        return "unavailable", time.time() + _RETRY_SECONDS


def generate_token(region: str, credentials: Any) -> str:
    from botocore.auth import SigV4QueryAuth
    from botocore.awsrequest import AWSRequest

    request = AWSRequest("GET", f"https://kafka.{region}.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
    SigV4QueryAuth(credentials, "kafka-cluster", region, expires=_TOKEN_SECONDS).add_auth(request)
    return urlsafe_b64encode(f"{request.url}&User-Agent=strictstream".encode()).decode().rstrip("=")
