"""Static cloud credentials, with every other source of credentials and all metadata look-ups turned off."""

import os

AWS_KEY_ID, AWS_SECRET, AWS_TOKEN = "AKIDEXAMPLE", "test-secret-access-key", "test-session-token"


def set_static_credentials(monkeypatch, directory):
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCLOUD_", "ANTHROPIC_", "GEMINI_")):
            monkeypatch.delenv(name)
    environment = {
        "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
        "AWS_SESSION_TOKEN": AWS_TOKEN,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"):
        environment[name] = str(directory / "missing")
    environment["GOOGLE_APPLICATION_CREDENTIALS"] = str(directory / "service-account.json")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
