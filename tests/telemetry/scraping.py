"""Reads a running worker's probes, metrics and logs."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

_client = httpx.Client(trust_env=False, timeout=60)


def send_get(address, path, **parameters):
    """Return the response, or None on a transport error."""
    try:
        return _client.get(f"http://{address}{path}", params=parameters)
    except httpx.TransportError:
        return None


def get_status_code(worker, path):
    assert worker.running, worker.log
    response = send_get(worker.address, path)
    return response and response.status_code


def parse_samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def sum_metric(text, metric, **labels):
    """Sum the series of `metric` that have `labels`. At least one must exist."""
    found = [
        sample.value
        for sample in parse_samples(text)
        if sample.name == f"strictstream_{metric}" and labels.items() <= sample.labels.items()
    ]
    assert found, f"no series {metric} {labels}"
    return sum(found)


def scrape_metric(worker, metric, **labels):
    return sum_metric(send_get(worker.address, "/metrics").text, metric, **labels)


def parse_log(log, event=None):
    """Parse every complete line of `log` as JSON, optionally filtered by `event`."""
    return [line for line in map(json.loads, log.split("\n")[:-1]) if event in (None, line["event"])]
