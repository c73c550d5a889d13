import pytest

from strictstream import SettingsError, load_settings

MINIMAL = '[extraction]\nschema = "invoice"\n\n[[models]]\nprovider = "vllm"\nmodel = "org/name"\n'


@pytest.fixture
def load(tmp_path):
    def load_text(text=MINIMAL, encoding="utf-8"):
        (tmp_path / "strictstream.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "strictstream.toml")

    return load_text


def test_minimal_file_uses_defaults(load):
    settings = load()
    assert (settings.kafka.input_topic, settings.server.listen) == ("documents", "127.0.0.1:9464")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_endings_are_equivalent(load, encoding, line_end):
    assert load(MINIMAL.replace("\n", line_end), encoding) == load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + '[kafka]\ngruop = "x"', "unknown key kafka.gruop; did you mean group?"),
        (MINIMAL + "[kafak]", "unknown key kafak; did you mean kafka?"),
        (MINIMAL + 'url = "http://127.0.0.1:1"', r"unknown key models\[0\].url; did you mean urls?"),
        (MINIMAL + 'locale = "en_GB"', r"it belongs under \[extraction\]"),
        (MINIMAL + "[models.prices]\ninput = 1\noutput = 1\nouput = 2", "did you mean output?"),
        (MINIMAL + 'urls = "http://127.0.0.1:1"', "should be a list"),
        (MINIMAL.replace("[[models]]", "[models]"), "two pairs of brackets"),
        (MINIMAL.replace(" = ", "\u00a0= ", 1), "a no-break space"),
        (MINIMAL.replace('"', "\u201d", 2), "a curly quotation mark"),
        (MINIMAL.replace("schema", "locale = 'xx_YY'\nschema"), "is no locale"),
        ("", r"extraction.schema is required\n.*\[\[models\]\] entry is required"),
        ("[extraction\n", "not valid TOML.*line 1"),
    ],
)
def test_invalid_file_error_names_the_cause(load, text, message):
    with pytest.raises(SettingsError, match=message):
        load(text)


def test_error_omits_secret_values(load):
    with pytest.raises(SettingsError) as raised:
        load(MINIMAL + 'api_key = "hunter2"\n[redis]\nurl = "reddis://:hunter2@localhost"')
    assert "hunter2" not in str(raised.value)


def test_precedence_is_environment_then_secrets_then_file(load, monkeypatch, tmp_path):
    (secrets := tmp_path / "secrets").mkdir()
    (secrets / "STRICTSTREAM_KAFKA__CLIENT__SASL_PASSWORD").write_text("007\n")
    (secrets / "STRICTSTREAM_KAFKA__GROUP").write_text("from-secret")
    environment = {
        "SECRETS_DIR": str(secrets),
        "KAFKA__GROUP": "2026",
        "MODELS__0__MAX_CONCURRENCY": "7",
        "MODELS__0__URLS": '["http://127.0.0.1:1/v1"]',
        "EXTRACTION__BIND": "false",
        "PORT": "tcp://127.0.0.1:80",
    }
    for name, value in environment.items():
        monkeypatch.setenv(f"STRICTSTREAM_{name}", value)
    settings = load(MINIMAL + '[kafka]\ngroup = "from-file"\n[kafka.client]\n"sasl.password" = "old"')
    assert (settings.kafka.group, settings.extraction.bind) == ("2026", False)
    assert settings.kafka.client["sasl.password"].get_secret_value() == "007"
    model = settings.models[0]
    assert (model.model, model.max_concurrency, model.urls) == ("org/name", 7, ("http://127.0.0.1:1/v1",))


def test_override_is_decoded_by_the_type_of_its_key(load, monkeypatch):
    environment = {
        "EXTRACTION__INSTRUCTIONS": '["text"]',
        "MODELS__0__EXTRA_BODY__OPTIONS": '{"topK": 2}',
        "MODELS__0__HEADERS": '{"X-New": "1"}',
        "MODELS__0__HEADERS__EXTRA": "2",
        "MODELS__1__PROVIDER": "vllm",
        "MODELS__1__MODEL": "7",
    }
    for name, value in environment.items():
        monkeypatch.setenv(f"STRICTSTREAM_{name}", value)
    settings = load(MINIMAL + 'headers = {X-Old = "0"}')
    first, second = settings.models
    assert (settings.extraction.instructions, second.model) == ('["text"]', "7")
    assert (first.extra_body, list(first.headers)) == ({"options": {"topK": 2}}, ["X-New", "extra"])


@pytest.mark.parametrize("name", ["KAFKA__GRUOP", "KAFAK__KAFKA", "MODELS__5__MODEL", "EXTRACTION__SCHEMA__NAME"])
def test_unknown_variable_is_rejected(load, monkeypatch, name):
    monkeypatch.setenv(f"STRICTSTREAM_{name}", "x")
    with pytest.raises(SettingsError, match=f"(?i){name.split('__')[-1]}"):
        load()


def test_paths_are_relative_to_settings_file(load, tmp_path):
    settings = load(MINIMAL.replace("schema", 'examples = "cases.jsonl"\nschema'))
    assert (settings.extraction.examples, settings.directory) == (tmp_path / "cases.jsonl", tmp_path)
