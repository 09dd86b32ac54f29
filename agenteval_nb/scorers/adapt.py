"""The one adapter between users' scorers, in any form, and the engine."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable
from typing import Any

from .._util.values import quote
from ..model.case import EvaluatorConfig
from ..model.score import Score
from ..model.trial import Trial
from .arguments import NamedScorer, context_of, form_of
from .builtin.simple import SHORTFALLS
from .evaluators import EvaluatorRegistry, call_of
from .judges.judge import Judge
from .pass_rule import PassRule
from .protocol import Resolve, Scorer, Scores, error_score, read_scores, unanswered_score

_SHARED_VERDICTS = 1024


class Names:
    """Keeps the names of different scorers' scores apart."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._owners: dict[str, object] = dict.fromkeys(reserved, self)

    def is_free(self, name: str) -> bool:
        """Whether no scorer has the name yet."""
        return name not in self._owners

    def claim(self, name: str, owner: object) -> str:
        """Return `name`, with a number after it if another scorer has it."""
        candidate, number = name, 1
        while self._owners.setdefault(candidate, owner) is not owner:
            number += 1
            candidate = f"{name}_{number}"
        return candidate


def lacks_answer(trial: Trial, uses_reference: bool) -> bool:
    """Whether a failed trial leaves a scorer of its output nothing to look at."""
    return trial.failure_type is not None and (uses_reference or trial.failure_type != "no_answer")


def _within(evaluator: Any, timeout: float | None) -> Any:
    return evaluator.within(timeout) if isinstance(evaluator, Judge) else evaluator


class UserScorer(Scorer):
    """Runs one of the scorers given to a run, on every trial."""

    def __init__(
        self,
        named: NamedScorer,
        names: Names,
        deciders: PassRule,
        blank_is_absent: bool,
        timeout: float | None,
    ) -> None:
        scorer = _within(named.scorer, timeout)
        self.name = names.claim(named.name, self)
        self.longest = scorer.longest if isinstance(scorer, Judge) else None
        self._own_name = getattr(scorer, "name", None) or getattr(scorer, "__name__", None)
        self._version = getattr(scorer, "version", None)
        self._names = names
        self._deciders = deciders
        self._form = form_of(dataclasses.replace(named, scorer=scorer), blank_is_absent)
        self._shortfall = SHORTFALLS.get(scorer) if inspect.isfunction(scorer) else None
        self._may_decide = any(
            names.is_free(name) for name in named.written_names() & set(deciders.named or ())
        )
        self._required, threshold = deciders.bar(self.name)
        self._threshold = 1.0 if threshold is None else threshold
        self._shared: dict[float | None, Scores] = {}
        self.quick = self._shortfall is not None

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        form = self._form
        if trial.failure_type is not None:
            return self._score_failure(trial, resolve)
        result = form.call(trial)
        kind = type(result)
        if kind is bool or kind is float or kind is int or result is None:
            return self._shared.get(result) or self._plain(result, trial)
        return self._read(resolve(result) if inspect.isawaitable(result) else result)

    def _plain(self, value: float | None, trial: Trial) -> Scores:
        """Score a bare number, which is what most scorers return. Equal numbers share their score."""
        name, threshold = self.name, self._threshold
        if value is None:
            score = self._read(None)[0]
        else:
            score = Score(name, float(value), value >= threshold, "", name, self._required, evaluator=name)
        if self._shortfall and not (score.passed or score.skipped):
            score.explanation = self._shortfall.format(
                output=quote(trial.answer), expected=quote(trial.expected)
            )
        elif len(self._shared) < _SHARED_VERDICTS:
            self._shared[value] = (score,)
        return (score,)

    def unanswered(self, trial: Trial) -> Scores:
        return (self._deciders.apply(unanswered_score(self.name, trial), self._may_decide),)

    def _score_failure(self, trial: Trial, resolve: Resolve) -> Scores:
        (zero,) = self.unanswered(trial)
        if not self._form.sees_failures and lacks_answer(trial, self._form.uses_reference):
            return (zero,)
        result = self._form.call(trial)
        scores = self._read(resolve(result) if inspect.isawaitable(result) else result)
        # A deciding scorer that skips a crash must not lift that crash out of the pass rate.
        return (zero,) if zero.required and all(score.skipped for score in scores) else scores

    def _read(self, result: Any) -> Scores:
        scores = read_scores(result, self.name)
        for score in scores:
            metric = self.name if score.metric == self._own_name else self._names.claim(score.metric, self)
            if score.name == score.metric:
                score.name = metric
            score.metric, score.evaluator = metric, self.name
            score.evaluator_version = score.evaluator_version or self._version
        return tuple([self._deciders.apply(score) for score in scores])

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        return (self._deciders.apply(error_score(self.name, error), self._may_decide),)


class CaseEvaluator(Scorer):
    """Runs the nth of the evaluators that each case names."""

    quick = False

    def __init__(
        self, nth: int, names: Iterable[str], registry: EvaluatorRegistry, timeout: float | None
    ) -> None:
        self._nth = nth
        self._evaluators = {name: _within(registry.get(name), timeout) for name in names}
        judges = [judge.longest for judge in self._evaluators.values() if isinstance(judge, Judge)]
        self.longest = max(*judges, timeout or 0) if judges else None

    def _config(self, trial: Trial) -> EvaluatorConfig | None:
        configs = trial.cases.columns["evaluators"][trial.row] or ()
        return configs[self._nth] if self._nth < len(configs) else None

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        config = self._config(trial)
        if config is None:
            return ()
        evaluator = self._evaluators[config.name]
        uses_reference = getattr(evaluator, "uses_reference", False)
        if lacks_answer(trial, uses_reference):
            return (unanswered_score(config.name, trial, config.required),)
        result = call_of(evaluator)(context_of(trial, config, uses_reference))
        scores = read_scores(resolve(result) if inspect.isawaitable(result) else result, config.name)
        for score in scores:
            _stamp(score, config, getattr(evaluator, "version", None))
        return tuple(scores)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        config = self._config(trial)
        return () if config is None else (error_score(config.name, error, config.required),)


def _stamp(score: Score, config: EvaluatorConfig, version: str | None) -> None:
    score.evaluator, score.evaluator_version = config.name, version
    score.required = score.required and config.required and not score.skipped
