"""Stream framing, loops and error bodies."""

import json
import time
from email.utils import formatdate

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictstream.models.call import PING, Message
from strictstream.models.errors import ContextOverflowError, ErrorCause
from strictstream.models.providers.error_mapping import classify_error
from strictstream.models.repetition import is_looping
from strictstream.models.transport import read_events

FRAMES = ["data: {}\n\n", "data:{}\r\n\r\n", ": keep-alive\nevent: delta\nid: 1\ndata: {}\n\n", "{}\n"]


@given(st.lists(st.text()), st.sampled_from(FRAMES), st.lists(st.integers(0, 300)), st.booleans())
async def test_events_round_trip_with_any_text_and_chunking(texts, frame, cuts, last_newline):
    events = [{"text": text} for text in texts]
    body = "".join(frame.replace("{}", json.dumps(event, ensure_ascii=False)) for event in events).encode()
    body = body if last_newline else body.rstrip(b"\r\n")

    async def iter_chunks():
        for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
            yield body[start:end]

    response = httpx.Response(200, content=iter_chunks())
    assert [json.loads(payload) async for payloads in read_events(response) for payload in payloads] == events


ROW = '{"description":"Parking permit","amount":"12.00"},'


def build_prompt(rows):
    return [Message("user", "".join(f"{number} Parking permit 12.00\n" for number in range(rows)))]


@pytest.mark.parametrize("cut", range(0, len(ROW), 7))
def test_repeated_rows_are_a_loop_only_beyond_the_documents_count(cut):
    output = '{"items":[' + ROW * 60 + ROW[:cut]
    assert not is_looping(output, build_prompt(60))
    assert not is_looping(output, [Message("user", build_prompt(60)[0].text.replace("\n", " ").upper())])
    assert is_looping(output, build_prompt(3))


def test_loop_is_detected_despite_one_frequent_word():
    document = "Exhibit 4: Mutual Agreement\n" + "This Agreement binds both parties.\n" * 70
    assert is_looping('{"parties":[' + '"Exhibit 4: Mutual Agreement",' * 60, [Message("user", document)])


def test_column_titles_and_implied_values_do_not_make_real_rows_a_loop():
    document = "Page 1\nDescription Quantity Amount\n" + "Toll 2.50\n" * 60
    row = '{"description":"Toll","quantity":"1","amount":"2.50"},'
    assert not is_looping(row * 60, [Message("user", document)])


@pytest.mark.parametrize("tail", [" " * 300, "\n\t" * 200, "0" * 400, "the " * 100, "é漢" * 200, "," * 300])
def test_repeated_suffix_is_a_loop(tail):
    assert is_looping('{"total":' + tail, build_prompt(3))


@pytest.mark.parametrize("output", ["", "{}", "0" * 40, "".join(f'{{"line":{n},"amount":"1"}},' for n in range(500))])
def test_ordinary_output_is_no_loop(output):
    assert not is_looping(output, build_prompt(3))


def test_copying_a_ruled_line_is_no_loop():
    assert not is_looping("-" * 300, [Message("user", "-" * 400)])


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
            ErrorCause.NO_CREDIT,
        ),
        (429, {"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}, ErrorCause.RATE_LIMITED),
        (400, {"message": "You have reached your specified API usage limits."}, ErrorCause.NO_CREDIT),
        (400, {"details": {"error_code": "organization_on_hold"}}, ErrorCause.NO_CREDIT),
        (400, {"status": "FAILED_PRECONDITION"}, ErrorCause.NO_CREDIT),
        (403, {"code": "unsupported_country_region_territory"}, ErrorCause.UNSUPPORTED_REGION),
        (500, {"message": "Context size has been exceeded."}, ErrorCause.OVERLOADED),
        (500, {"message": "cannot parse: Credit balance 4.20"}, ErrorCause.SERVER_ERROR),
        (200, {"type": "overloaded_error"}, ErrorCause.OVERLOADED),
        (302, {}, ErrorCause.REQUEST_REFUSED),
    ],
)
def test_errors_are_classified_by_body(status, error, cause):
    assert classify_error(status, json.dumps({"error": error}).encode(), {}, PING).cause is cause


def test_oversized_request_is_an_overflow():
    assert isinstance(classify_error(413, b"<html>", {}, PING), ContextOverflowError)
    body = b'{"error": {"message": "Request too large for gpt on tokens"}}'
    assert isinstance(classify_error(429, body, {}, PING), ContextOverflowError)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, b"", 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, b"", 0.25),
        ({"retry-after": "soon"}, b"", 0),
        ({"retry-after": "nan"}, b"", 0),
        ({"retry-after": "1e99"}, b"", 3600),
        ({"retry-after": formatdate(time.time() + 10**6, usegmt=True)}, b"", 3600),
        ({}, b'{"error": {"details": [{"retryDelay": "41.5s"}]}}', 41.5),
    ],
)
def test_retry_after_is_parsed(headers, body, seconds):
    assert classify_error(429, body, headers, PING).retry_after == seconds


@given(st.integers(100, 599), st.binary(), st.text())
def test_any_error_body_is_classified(status, body, header):
    assert isinstance(classify_error(status, body, {"retry-after": header}, PING), Exception)
