"""Detects a repair that passes the checks by replacing a right value with another printed one."""

from dataclasses import replace
from typing import NamedTuple

from strictstream.core.json_pointer import iter_leaves, mask_indexes, resolve_pointer
from strictstream.core.outcome import Problem
from strictstream.validation.labels.verdicts import Candidate, Status
from strictstream.validation.runner import CheckResult


class Revision(NamedTuple):
    checked: CheckResult  # With each contested value's predecessor as its first rival.
    contested: list[Problem]  # One for each replacement that only the verifier can confirm.
    regressions: list[Problem]  # Non-empty if a confirmed value was replaced by an unconfirmed one.


def compare_revision(before: CheckResult, after: CheckResult) -> Revision:
    """Compare a rejected prediction with its repair. Replacing a value that the document lacks is always valid."""
    verdicts, contested, regressions = dict(after.verdicts), [], []
    # A repair may insert or remove rows, so a value that only moved within its column is not a replacement.
    remaining = {(mask_indexes(pointer), str(value)) for pointer, value in iter_leaves(after.data)}
    for pointer, evidence in before.evidence.items():
        old, new = resolve_pointer(before.data, pointer), resolve_pointer(after.data, pointer)
        verdict, old_verdict = verdicts.get(pointer), before.verdicts.get(pointer)
        if not verdict or verdict.status is not Status.UNDECIDED or (mask_indexes(pointer), str(old)) in remaining:
            continue
        cause = next((problem for problem in before.problems if problem.path == pointer), before.problems[0])
        message = f'{cause.message}; asked again, the model replaced "{old}" with "{new}", which no label confirms'
        problem = Problem(cause.reason, message, pointer, final=True)
        if old_verdict and old_verdict.status is Status.CONFIRMED and "*" not in mask_indexes(pointer):
            regressions.append(problem)
        else:
            contested.append(problem)
            predecessor = Candidate(old, (evidence.start, evidence.end))
            verdicts[pointer] = replace(verdict, rivals=(predecessor, *verdict.rivals))
    return Revision(replace(after, verdicts=verdicts), contested, regressions)
