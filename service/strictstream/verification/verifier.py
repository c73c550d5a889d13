"""Asks a model about the values that the checks leave undecided, in one request per prediction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Problem, Purpose, Reason
from strictstream.extraction.budget import ContextLimitError, ModelSession
from strictstream.extraction.json_parser import parse_reply
from strictstream.models.base import Model
from strictstream.models.call import JsonShape
from strictstream.task.types import Task
from strictstream.text.quantities import QuantityIndex
from strictstream.text.types import Span
from strictstream.validation.labels.verdicts import Status
from strictstream.validation.runner import CheckResult
from strictstream.verification.answers import locate_quote, matches_prediction, read_answer
from strictstream.verification.questions import Question, build_questions
from strictstream.verification.request import build_request
from strictstream.verification.settings import VerificationSettings

_MAX_SHOWN_LENGTH = 80


@dataclass(frozen=True, slots=True)
class Verification:
    chosen: frozenset[str] = frozenset()  # The JSON Pointers at which the verifier gave the predicted value.
    quotes: dict[str, Span] = field(default_factory=dict)  # The accepted quotes for unexplained values.
    problems: tuple[Problem, ...] = ()  # All final: a repair request would only adopt the verifier's choice.


@dataclass(frozen=True, slots=True)
class Verifier:
    mode: str = "rules"
    model: Model | None = None  # None selects the model that made the prediction.

    @classmethod
    def from_settings(cls, settings: VerificationSettings, models: Sequence[Model]) -> Verifier:
        named = (model for model in models if model.name == settings.model and settings.mode != "rules")
        return cls(settings.mode, next(named, None))

    async def verify_values(
        self, task: Task, checked: CheckResult, session: ModelSession, decided: Collection[str] = ()
    ) -> Verification:
        """In mode `auto`, skip the pointers in `decided`. An outage raises; an unusable reply gives problems."""
        if not (questions := build_questions(task, checked, self._select_pointers(checked, decided))):
            return Verification()
        reported = {problem.path for problem in checked.problems}  # Such a problem stands unless it is resolved.
        is_independent = self.model not in (None, session.model)
        session = replace(session, model=self.model or session.model, purpose=Purpose.VERIFICATION)
        try:
            reply = await _send_questions(task, questions, session, is_independent)
            answers = [read_answer(reply, question) for question in questions]
        except DocumentError as error:
            message = f"the verifier {session.model.name} gave no usable reply: {error.message}"
            unverified = (question.pointer for question in questions if question.pointer not in reported)
            return Verification(problems=tuple(Problem(Reason.LOW_CONFIDENCE, message, at, True) for at in unverified))
        chosen, quotes, problems, quantities = set(), {}, [], QuantityIndex(task.mentions)
        for question, answer in zip(questions, answers, strict=True):
            matches = matches_prediction(answer, question, task.mentions)
            if question.needs_quote:
                claim = checked.unexplained[question.pointer]
                if matches and (span := locate_quote(reply, question, claim, task.mentions, quantities)):
                    quotes[question.pointer] = span
            elif matches:
                chosen.add(question.pointer)
            elif question.pointer not in reported:
                shown = "null" if answer is None else f'"{answer[:_MAX_SHOWN_LENGTH]}"'
                message = f"the verifier {session.model.name} chose {shown} instead"
                problems.append(Problem(Reason.LOW_CONFIDENCE, message, question.pointer, final=True))
        return Verification(frozenset(chosen), quotes, tuple(problems))

    def _select_pointers(self, checked: CheckResult, decided: Collection[str]) -> list[str]:
        if self.mode == "rules":
            return []
        undecided = [at for at, verdict in checked.verdicts.items() if verdict.status is Status.UNDECIDED]
        labelled = (
            [*undecided, *checked.verdicts] if self.mode == "always" else [at for at in undecided if at not in decided]
        )
        return list(dict.fromkeys([*(problem.path for problem in checked.problems), *labelled]))


RULES_ONLY = Verifier()


async def _send_questions(
    task: Task, questions: Sequence[Question], session: ModelSession, is_independent: bool
) -> Any:
    """Send the whole document if an extraction request did and it fits; otherwise an excerpt."""
    use_excerpt = session.budget.find_request(task.mentions.text.content) is None
    request = build_request(task, questions, session, is_independent=is_independent, use_excerpt=use_excerpt)
    try:
        reply = await session.send_request(request)
    except ContextLimitError as error:
        if use_excerpt or not error.out_of_context:
            raise
        request = build_request(task, questions, session, is_independent=is_independent, use_excerpt=True)
        reply = await session.send_request(request)
    data = parse_reply(reply.text)
    return session.model.restore_data(request.constraint, data) if isinstance(request.constraint, JsonShape) else data
