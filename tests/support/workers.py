"""Real worker processes. Run as a module, this starts one with injected faults."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stack import allocate_port

# So that a dead worker is noticed in seconds.
SHORT_TIMEOUTS = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300, "transaction.timeout.ms": 3000}
# For tests that are not about what is extracted.
ORDER_SCHEMA = (
    '{"title": "order", "type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]}'
)


class WorkerProcess:
    """`strictstream run`, with its output in a file. `_inject_faults` lists the values of `faults`."""

    def __init__(self, config, *, faults=(), env=None, python=sys.executable):
        self.address = f"127.0.0.1:{allocate_port()}"
        self._log = Path(config).with_name(f"worker-{self.address.partition(':')[2]}.log")
        module = ["tests.support.workers", ",".join(faults)] if faults else ["strictstream"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-m", *module, "run", "--config", str(config)],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"STRICTSTREAM_SERVER__LISTEN": self.address} | (env or {}),
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def stop(self, timeout=60):
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log[-6000:])


class _FaultyProducer:
    """Fails in the first transaction with outputs after the file `trigger` appears beside the settings file."""

    def __init__(self, producer, plain, faults):
        self._producer, self._faults = producer, faults
        self._outputs = plain() if "no-transaction" in faults else producer
        self._trigger = Path(sys.argv[-1]).with_name("trigger")
        self._has_outputs = False

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def begin_transaction(self):
        self._has_outputs = False
        self._producer.begin_transaction()

    def produce(self, *arguments, **options):
        self._has_outputs = True
        self._outputs.produce(*arguments, **options)

    def send_offsets_to_transaction(self, *arguments):
        self._outputs.flush(10)
        self._trigger_fault("before-offsets")
        self._producer.send_offsets_to_transaction(*arguments)

    def commit_transaction(self, *arguments):
        self._trigger_fault("before-commit")
        self._producer.commit_transaction(*arguments)
        self._trigger_fault("after-commit")

    def _trigger_fault(self, phase):
        from confluent_kafka import KafkaError, KafkaException

        for fault in ("kill", "freeze", "lose-reply", "hang"):
            if self._has_outputs and f"{fault}-{phase}" in self._faults:
                with suppress(FileNotFoundError):
                    self._trigger.unlink()
                    if fault == "lose-reply":
                        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                    if fault == "hang":
                        threading.Event().wait()
                    os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGSTOP)


def _inject_faults(faults):
    """no-transaction, no-done-map; kill, freeze, hang or lose-reply, with a phase such as -before-commit."""
    from strictstream.stream.kafka import transactions
    from strictstream.stream.kafka.offsets import Checkpoint

    make, encode = transactions.create_producer, Checkpoint.encode
    transactions.create_producer = lambda kafka, *rest: _FaultyProducer(make(kafka, *rest), lambda: make(kafka), faults)
    if any(fault.startswith("hang") for fault in faults):
        transactions._HUNG_SECONDS = 4
    if "no-done-map" in faults:
        Checkpoint.encode = lambda checkpoint: encode(replace(checkpoint, end=checkpoint.offset, open={}))


if __name__ == "__main__":
    from strictstream.cli import main

    _inject_faults(sys.argv.pop(1).split(","))
    main()
