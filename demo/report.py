"""Prints the demo's outcomes, and counts them for its summary."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from strictstream.cli.common import print_line
from strictstream.cli.display import show_heading, show_outcome
from strictstream.stream.records import LedgerEntry


@dataclass
class DemoReport:
    events: Counter[str] = field(default_factory=Counter)  # By `extracted_by`.
    dead_letters: Counter[str] = field(default_factory=Counter)  # By reason.
    duplicate_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    completed_records: Fraction = Fraction(0)  # A record that is split has one outcome for each segment.

    @property
    def outcome_count(self) -> int:
        return self.events.total() + self.dead_letters.total() + self.duplicate_count

    def add_duplicate(self, entry: LedgerEntry) -> None:
        self.completed_records += Fraction(1, entry.segment.count if entry.segment else 1)
        self.duplicate_count += 1
        show_heading("duplicate", "cyan", entry.id, "seen before, so not published")

    def add_outcome(self, outcome: dict[str, Any], shown_fields: tuple[str, ...] | None) -> None:
        """`outcome` is an event or a dead letter's report."""
        self.completed_records += Fraction(1, (outcome.get("segment") or {}).get("count", 1))
        if "reason" in outcome:
            self.dead_letters[outcome["reason"]] += 1
        else:
            self.events[outcome["extracted_by"]] += 1
        self.input_tokens += outcome["usage"]["input_tokens"]
        self.output_tokens += outcome["usage"]["output_tokens"]
        if shown_fields is not None:
            key = "draft" if "reason" in outcome else "data"
            outcome = outcome | {key: {name: (outcome.get(key) or {}).get(name) for name in shown_fields}}
        show_outcome(outcome)

    def print_summary(self, seconds: float) -> None:
        print_line(f"\n{self.outcome_count} outcomes in {seconds:.0f} s", "bold")
        for label, counts, prefix in (("events", self.events, "by "), ("dead letters", self.dead_letters, "")):
            details = ", ".join(f"{count} {prefix}{name}" for name, count in counts.most_common())
            print_line(f"  {label:<14}{counts.total()}{details and f' ({details})'}")
        print_line(f"  {'duplicates':<14}{self.duplicate_count}")
        print_line(f"  {'model tokens':<14}{self.input_tokens:,} input, {self.output_tokens:,} output")
