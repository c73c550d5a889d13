"""Replaces the label check with fixed verdicts, so that these tests do not depend on a lexicon."""

from dataclasses import dataclass, replace

import pytest

from strictstream import bootstrap
from strictstream.core.outcome import Problem, Reason
from strictstream.validation.labels.verdicts import Candidate, Status, Verdict
from strictstream.validation.runner import GroundingCheck


@dataclass
class FixedVerdictCheck:
    statuses: dict  # By JSON Pointer, then by printed value. The other values of a pointer are its rivals.

    async def find_problems(self, prediction, context):
        content, problems = context.task.mentions.text.content, []
        for pointer, by_value in self.statuses.items():
            span = context.alignment.spans.get(pointer)
            printed = span and content[slice(*span)]
            if printed not in by_value:
                continue
            starts = {other: content.index(other) for other in by_value if other not in (None, printed)}
            rivals = tuple(Candidate(other, (start, start + len(other))) for other, start in starts.items())
            context.verdicts[pointer] = Verdict(by_value[printed], rivals=rivals)
            if by_value[printed] is Status.CONTRADICTED:
                problems.append(Problem(Reason.VALIDATION, f"{printed} is under another label", pointer))
        return problems


@pytest.fixture
def set_statuses(monkeypatch):
    build_defaults = bootstrap.build_stages

    def set_statuses(statuses):
        checks = [GroundingCheck(), FixedVerdictCheck(statuses)]
        monkeypatch.setattr(bootstrap, "build_stages", lambda *args: replace(build_defaults(*args), checks=checks))

    return set_statuses
