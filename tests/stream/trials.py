"""Fault injection against real worker processes. tests/stream runs short trials, and tests/chaos long ones."""

import json
import random
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import cycle

from confluent_kafka import KafkaException

from strictstream.stream.kafka.clients import create_admin
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedProcess
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import ORDER_SCHEMA, SHORT_TIMEOUTS, WorkerProcess


def build_order(number):
    return f"Order N{number} @@reply {json.dumps({'number': f'N{number}'})}@@"


class Trial(ExitStack):
    """Sends documents in `rounds` batches, so that each fault occurs while some are in flight."""

    def __init__(
        self,
        bootstrap,
        redis_url,
        directory,
        *,
        documents,
        rounds=1,
        client=SHORT_TIMEOUTS,
        resends=True,
        latency=0.25,
        replicas=1,
    ):
        super().__init__()
        self.topics = self.enter_context(Topics(bootstrap, partitions=4, client=client))
        behavior = {"latency": latency, "spread": "uneven", "reply": {"number": "made up"}}
        self.models = [self.enter_context(ScriptedProcess(**behavior)) for _ in range(replicas)]
        (directory / "order.json").write_text(ORDER_SCHEMA)
        self._config = write_settings(
            directory,
            {
                "kafka": {key: value for key, value in self.topics.table.items() if key != "client"},
                "kafka.client": client,
                "redis": {"url": redis_url},
                "worker": {"id_days": 1, "business_key_days": 1},
                "verification": {"mode": "rules"},
                "extraction": {"schema": "order.json", "min_score": 0},
                "models": [self.models[0].build_entry(urls=[model.url for model in self.models], max_concurrency=64)],
            },
        )
        self.workers = []
        self.trigger = directory / "trigger"
        self._documents, self._rounds, self._resends = documents, rounds, resends
        self._sent = 0
        self._random = random.Random(0)
        self._distinct = 0

    def start_worker(self, *plant):
        self.workers.append(self.enter_context(WorkerProcess(self._config, faults=plant)))
        return self.workers[-1]

    def describe_group(self):
        """The group's description, or None while its coordinator is not ready."""
        name = self.topics.settings.group
        admin = create_admin(self.topics.settings)  # An older client cannot find the group after a broker restart.
        with suppress(KafkaException):
            return admin.describe_consumer_groups([name], request_timeout=10)[name].result()

    def wait_for_members(self, count):
        """Wait until `count` workers each own a partition."""

        def is_balanced():
            time.sleep(0.2)
            members = group.members if (group := self.describe_group()) else []
            return len(members) == count and all(member.assignment.topic_partitions for member in members)

        wait_until(is_balanced)

    def iter_rounds(self):
        return range(self._rounds)

    def trigger_fault(self):
        """Trigger the injected fault in the next transaction with outputs, and wait for it."""
        self.trigger.touch()
        while self.trigger.exists():  # On a slow machine, the batch may already be complete.
            assert self._sent < self._documents + 5000, "the fault was never triggered"
            time.sleep(0.2)
            self._send_documents(8)

    def count_violations(self):
        self.topics.wait_until_done(timeout=200)
        assert len(self.topics.read(self.topics.settings.input_topic)) == self._sent >= self._documents
        return self.topics.count_violations()

    def assert_exactly_once(self):
        assert self.count_violations() == NO_VIOLATIONS
        ids = [event["id"] for event in self.topics.read_events() if event["replays"] == 0]
        assert len(ids) == len(set(ids)) == self._distinct

    def send_batch(self):
        """Send one round's documents, and wait for the first events."""
        size = -(-self._documents // self._rounds)
        published = len(self.topics.poll_records(self.topics.settings.output_topic))
        self._send_documents(size)
        self.topics.wait_for_events(published + size // 6)

    def resend_orders(self, count):
        """Sends `count` earlier orders again, each under its id and with no Kafka key."""
        numbers = self._random.choices(range(self._distinct), k=count)
        self.topics.write(self.topics.build_document(build_order(number), id=f"order-{number}") for number in numbers)
        self._sent += count

    def _send_documents(self, count):
        self.topics.write(self._build_document() for _ in range(count))
        self._sent += count

    def _build_document(self):
        topics, draw = self.topics, self._random.random()
        key = None if self._random.random() < 0.1 else f"customer-{self._random.randrange(40)}"
        if draw < 0.02:
            return topics.build_document(None, key=key)
        if draw < 0.04:
            return topics.build_document("An order that the model gets wrong", key=key)
        if draw < 0.1 and self._resends and self._distinct:
            number = self._random.randrange(self._distinct)
        else:
            number, self._distinct = self._distinct, self._distinct + 1
        return topics.build_document(build_order(number), id=f"order-{number}", key=key)


def kill_in_transaction(trial, *removed, moments=("before-offsets", "before-commit", "after-commit")):
    """Send SIGKILL at each of `moments` in a transaction."""
    trial.start_worker(*removed)
    for number in trial.iter_rounds():
        killed_worker = trial.start_worker(f"kill-{moments[number % len(moments)]}", *removed)
        trial.wait_for_members(2)
        trial.send_batch()
        trial.trigger_fault()
        assert killed_worker.process.wait(60) == -9
        trial.wait_for_members(1)


def kill_at_random(trial):
    trial.start_worker()
    trial.start_worker()
    for number in trial.iter_rounds():
        trial.wait_for_members(2)
        trial.send_batch()
        trial.workers[number].kill()
        trial.wait_for_members(1)
        trial.start_worker()


def freeze_in_transaction(trial, moments=("before-offsets", "before-commit", "after-commit")):
    """Freeze a worker inside a transaction until its session and transaction time out, then resume it."""
    trial.start_worker()
    for number in trial.iter_rounds():
        frozen_worker = trial.start_worker(f"freeze-{moments[number % len(moments)]}")
        trial.wait_for_members(2)
        trial.send_batch()
        trial.trigger_fault()
        trial.wait_for_members(1)
        time.sleep(1)
        frozen_worker.resume()
        trial.wait_for_members(2)
        assert frozen_worker.stop() == 0


def join_and_leave(trial):
    """In each round one worker joins, and the oldest leaves on SIGTERM."""
    trial.start_worker()
    trial.start_worker()
    trial.wait_for_members(2)
    for number in trial.iter_rounds():
        trial.start_worker()
        trial.send_batch()
        assert trial.workers[number].stop() == 0
        trial.wait_for_members(2)


def lose_replies(trial):
    """Leave the commit's status unknown: alternately lose its response, and hang the client before it."""
    for fault, _ in zip(cycle(("lose-reply-after-commit", "hang-before-commit")), trial.iter_rounds()):
        worker = trial.start_worker(fault)
        trial.send_batch()
        trial.trigger_fault()
        trial.topics.wait_until_done()
        assert "transaction_failed" in worker.log
        assert worker.stop() == 0


def restart_dependency(trial, restart_server):
    trial.start_worker()
    trial.start_worker()
    trial.wait_for_members(2)
    for _ in trial.iter_rounds():
        trial.send_batch()
        restart_server()
    trial.topics.wait_until_done(timeout=200)
    assert all(worker.running for worker in trial.workers)


def race_decisions(trial, letters):
    """Send two replays and a correction for each dead letter, and kill the worker while it applies them."""
    topics, draw = trial.topics, random.Random(0)
    topics.write(topics.build_document(f"Order N{number}", id=f"order-{number}") for number in range(letters))
    trial.start_worker("kill-before-offsets")
    topics.wait_until_done()
    waiting = topics.read_open_dead_letters()
    assert len(waiting) == letters
    trial.models[0].configure(reply={"number": "Order"})

    winners = {}
    for part, next_fault in enumerate((["kill-after-commit"], [])):
        decisions = []
        for letter in waiting[part::2]:
            correction = topics.build_decision(letter, "resolve", data={"number": letter.value.decode()})
            racing = [topics.build_decision(letter, "replay"), topics.build_decision(letter, "replay"), correction]
            draw.shuffle(racing)
            winners[letter.text_header("document-id")] = "ada" if racing[0] is correction else None
            decisions += racing
        trial.trigger.touch()
        topics.write(decisions)
        assert trial.workers[-1].process.wait(90) == -9
        trial.start_worker(*next_fault)
        topics.wait_until_done()

    published = Counter((event["id"], event["reviewed_by"]) for event in topics.read_events())
    assert published == Counter(winners.items()), topics.read_reports()[letters:]
    assert Counter(entry.kind for entry in topics.read_ledger()) == {"settled": letters, "ignored": 2 * letters}
    assert topics.read_open_dead_letters() == []
