"""AWS credentials from botocore's default provider chain, for Bedrock and Amazon MSK."""

from importlib.util import find_spec
from typing import Any

from strictstream.core.errors import SettingsError


def require_botocore(setting: str) -> None:
    if find_spec("botocore") is None:
        raise SettingsError(f"{setting} requires the extra: install strictstream[aws]")


class AwsCredentialSource:
    def __init__(self) -> None:
        self._credentials: Any = None

    def fetch_credentials(self) -> Any:
        """Return a consistent key, secret and session token. This call blocks while botocore renews them."""
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if (credentials := self._credentials or Session().get_credentials()) is None:
            raise NoCredentialsError
        self._credentials = credentials
        return credentials.get_frozen_credentials()
