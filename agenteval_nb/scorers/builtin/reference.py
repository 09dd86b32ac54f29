"""Taking the answer out of an output, and matching it with the reference."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Container
from typing import Any

from ..._util.errors import OptionError, error_report
from ..._util.values import detach, jsonable, quote
from ...model.score import BUILTIN_EVALUATOR
from ...model.trial import Trial
from ..free_text import after_reasoning, without_emphasis
from ..pass_rule import PassRule
from ..protocol import Scorer, Scores, TrialContext, builtin_score, error_score, unanswered_score
from .choices import LETTERS, choice_score, reference_letters
from .matching import as_text, field_verdicts, has_reference, is_blank, matches_reference, structure_of

Extract = str | re.Pattern[str] | Callable[[Any], Any]


class WithoutReasoning(Scorer):
    """Sets `answer` to what follows the output's reasoning. Reasoning alone is no answer."""

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        output = trial.output
        if type(output) is str and ("<" in output or "[" in output or "◁" in output):
            reply = reply_of(trial)
            if reply is not output and trial.answer == output:
                trial.answer = reply or None
                trial.failure_type = trial.failure_type or (None if reply else "no_answer")
        return ()


def reply_of(trial: Trial) -> Any:
    """Return the output without its reasoning, unless the reference shows that such tags are asked for."""
    reply = after_reasoning(trial.output)
    if reply is trial.output or after_reasoning(trial.expected) is trial.expected:
        return reply
    return trial.output


class Extractor(Scorer):
    """Sets `answer` to the last match's first group of a pattern, or to what a function returns.

    Args:
        strict: Whether it is given the output as it is, as in suites.
    """

    def __init__(self, extract: Extract, strict: bool) -> None:
        self._strict = strict
        self.quick = not callable(extract)
        self._take = extract if callable(extract) else _last_match(extract, strict)

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        if trial.failure_type is None:
            answer = self._take(detach(trial.output if self._strict else reply_of(trial)))
            trial.answer = context.resolve(answer) if inspect.isawaitable(answer) else answer
            if is_blank(trial.answer):
                trial.answer, trial.failure_type = None, "no_answer"
        return ()

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        trial.answer, trial.failure_type, trial.error = None, "no_answer", error_report(error)
        return ()


def _last_match(extract: str | re.Pattern[str], strict: bool) -> Callable[[object], str | None]:
    try:
        pattern = re.compile(extract)
    except re.error as error:
        raise OptionError(f"extract={extract!r} is not a regular expression: {error}.") from None

    reads_asterisks = strict or re.search(r"\\\*|\[[^\]]*\*[^\]]*\]", pattern.pattern) is not None

    def take(output: object) -> str | None:
        text = as_text(output)
        found = pattern.findall(text if reads_asterisks else without_emphasis(text))
        return (found[-1][0] if pattern.groups > 1 else found[-1]).strip() if found else None

    return take


class ExactMatch(Scorer):
    """Scores `exact_match` on the cases that have a reference. With `choices`, it reads the option chosen.

    Args:
        rule: Whether it decides.
        strict: Whether to compare trimmed text, as suites do, or by the rules of `evaluate`.
        replaced: The rows of the cases in which an evaluator takes its place.
    """

    name = "exact_match"

    def __init__(self, rule: PassRule, strict: bool, replaced: Container[int]) -> None:
        self._rule = rule
        self._strict = strict
        self._replaced = replaced
        self._match = (rule.mark(builtin_score(self.name, 1, "matches the reference"), rule.by_reference),)
        self._required = self._match[0].required

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        expected, answer = trial.expected, trial.answer
        if trial.row in self._replaced:
            return ()
        if (
            type(expected) is str is type(answer)
            and answer == expected
            and trial.failure_type is None
            and expected.strip()
        ):
            return self._match
        if not has_reference(expected, self._strict):
            return ()
        if trial.failure_type is not None:
            return self._unanswered(trial)
        choices = None if self._strict else trial.cases.get("choices", trial.row)
        if choices and len(choices) <= len(LETTERS) and reference_letters(expected, choices):
            choice = choice_score(answer, expected, choices)
            return self._match if choice.passed else self._miss(choice.explanation)
        if type(expected) is not str and not self._strict and isinstance(fields := jsonable(expected), dict):
            return self._by_field(answer, fields)
        if matches_reference(answer, expected, self._strict):
            return self._match
        return self._miss(f"expected {quote(expected)}, got {quote(answer)}")

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        if trial.expected is None:
            return ()
        return (
            dataclasses.replace(error_score(self.name, error, self._required), evaluator=BUILTIN_EVALUATOR),
        )

    def _unanswered(self, trial: Trial) -> Scores:
        names = [] if self._strict else field_score_names(trial.expected)
        zeros = [unanswered_score(name, trial, evaluator=BUILTIN_EVALUATOR) for name in (self.name, *names)]
        return tuple(self._rule.mark(zero, zero.name == self.name and self._required) for zero in zeros)

    def _miss(self, explanation: str) -> Scores:
        score = builtin_score(self.name, 0, explanation)
        score.required = self._required
        return (score,)

    def _by_field(self, answer: object, expected: dict[str, Any]) -> Scores:
        verdicts = field_verdicts(structure_of(answer), expected)
        scores = [
            self._rule.mark(builtin_score(f"{self.name}:{path}", fault is None, fault or ""))
            for path, fault in verdicts.items()
        ]
        problems = dict.fromkeys(filter(None, verdicts.values()))
        return (*(self._miss("; ".join(problems)) if problems else self._match), *scores)


def field_score_names(expected: object) -> list[str]:
    """Return the names under which the fields of a structured reference are scored."""
    fields = None if type(expected) is str else jsonable(expected)
    paths = field_verdicts(fields, fields) if isinstance(fields, dict) else ()
    return [f"{ExactMatch.name}:{path}" for path in paths]
