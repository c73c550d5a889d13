"""The result of the label check for each value, which the verifier and the scorer consume."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from strictstream.core.outcome import Problem
from strictstream.text.types import Span


class Status(StrEnum):
    CONFIRMED = "confirmed"  # By its label, the layout or arithmetic, or because the document has no other candidate.
    CONTRADICTED = "contradicted"  # Also reported as a repairable problem.
    UNDECIDED = "undecided"


@dataclass(frozen=True, slots=True)
class Candidate:
    """A printed value of a field's type."""

    value: Any  # In event form: a date as an ISO string, and a number as a decimal string.
    span: Span
    label: str = ""  # As printed; empty if it has none.


@dataclass(frozen=True, slots=True)
class Verdict:
    """The status of one value or null. Generated, ungrounded and implied values, enums and booleans have none."""

    status: Status
    label: str = ""  # Printed beside the value's evidence.
    rivals: tuple[Candidate, ...] = ()  # Other values, most plausible first. With none, the question is open.


class DisputableProblem(Problem):
    """A contradiction that a heuristic found. It stands unless the verifier chooses the predicted value."""

    __slots__ = ()


CONFIRMED = Verdict(Status.CONFIRMED)
