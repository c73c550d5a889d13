"""A seeded mix of every fault over 100,000 documents. CHAOS_DOCUMENTS and CHAOS_SEED change the run."""

import os
import random
import time
from collections import Counter

import pytest
from confluent_kafka import TopicCollection

from stack import Kafka, Redis
from strictstream.review.reconcile import reconcile_topics
from strictstream.stream.kafka.clients import create_admin, create_producer
from tests.stream.trials import Trial
from tests.support.topics import wait_until

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(3600)]

DOCUMENTS = int(os.environ.get("CHAOS_DOCUMENTS", 100_000))
SEED = int(os.environ.get("CHAOS_SEED", 1))
CLIENT = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500, "transaction.timeout.ms": 5000}


class FaultInjector:
    """Each public method injects one fault, and then restores the component."""

    def __init__(self, trial, kafka, redis, rng):
        self._trial, self._kafka, self._redis, self._rng = trial, kafka, redis, rng

    def kill_worker(self):
        self._pick_worker().kill()
        self._trial.start_worker()

    def replace_worker(self):
        leaving = self._pick_worker()
        self._trial.start_worker()
        assert leaving.stop(120) == 0

    def freeze_worker(self):
        frozen_worker = self._pick_worker()
        frozen_worker.suspend()
        time.sleep(9)
        frozen_worker.resume()

    def kill_leader(self):
        settings = self._trial.topics.settings
        name = self._rng.choice([settings.input_topic, settings.output_topic])
        admin = create_admin(settings)
        self._kill_broker(admin.describe_topics(TopicCollection([name]))[name].result().partitions[0].leader.id)

    def kill_coordinator(self):
        self._kill_broker(wait_until(self._trial.describe_group).coordinator.id)

    def restart_redis(self):
        self._redis.stop()
        time.sleep(2)
        self._redis.start()

    def lose_all_redis_data(self):
        self._redis.restart(keep_data=False)
        self._trial.resend_orders(max(50, DOCUMENTS // 100))

    def move_brokers_to_new_addresses(self):
        self._kafka.restart_on_new_addresses()
        topics = self._trial.topics
        topics.producer = create_producer(topics.settings)  # The test's own producer does not bootstrap again.

    def kill_model_server(self):
        model = self._rng.choice(self._trial.models)
        model.kill()
        time.sleep(3)
        model.start()

    def fail_every_model_server(self):
        fault = self._rng.choice(["503", "429", "reset", "error_in_200"])
        for setting in (fault, None):
            for model in self._trial.models:
                model.configure(fault=setting)
            time.sleep(3 if setting else 0)

    def _pick_worker(self):
        return self._rng.choice([worker for worker in self._trial.workers if worker.running])

    def _kill_broker(self, number):
        self._kafka.processes[number].kill()
        time.sleep(12)  # Long enough for the others to take over.
        self._kafka.start()


def test_every_record_has_exactly_one_outcome(tmp_path):
    rng = random.Random(SEED)
    plan = [name for name in vars(FaultInjector) if not name.startswith("_")] * max(1, DOCUMENTS // 50_000)
    rng.shuffle(plan)
    sizes = {"documents": DOCUMENTS, "rounds": len(plan), "latency": 0.1, "replicas": 2}
    with (
        Kafka(nodes=3, movable=True) as kafka,
        Redis() as redis,
        Trial(kafka.bootstrap, redis.url, tmp_path, client=CLIENT, **sizes) as trial,
    ):
        topics, faults, decided = trial.topics, FaultInjector(trial, kafka, redis, rng), 0
        trial.start_worker()
        trial.start_worker()
        for fault in plan:
            trial.wait_for_members(2)
            trial.send_batch()
            # Two decisions race for every new dead letter while the fault is injected.
            letters = topics.poll_records(topics.settings.dead_letter_topic)[decided:]
            decided += len(letters)
            choices = [("replay", {}), ("discard", {}), ("resolve", {"data": {"number": "order"}})]
            topics.write(
                topics.build_decision(letter, action, **fields)
                for letter in letters
                for action, fields in rng.choices(choices, k=2)
            )
            print(time.strftime("%X"), fault, flush=True)
            getattr(faults, fault)()

        topics.wait_until_done(timeout=1200)
        trial.assert_exactly_once()
        assert any("claims_rebuilt" in worker.log for worker in trial.workers)
        assert sum(worker.running for worker in trial.workers) == 2
        entries = Counter(entry.why or entry.kind for entry in topics.read_ledger())
        assert entries["settled"] == entries["already_decided"] == decided > 0, entries
        found = reconcile_topics(topics.settings)
        print(found)
        assert (found.ok, found.pending, found.unverifiable) == (True, 0, 0)
        assert found.records >= DOCUMENTS
