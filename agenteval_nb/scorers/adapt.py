"""The one adapter between users' scorers, in any form, and the pipeline."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from .._util.async_calls import signature_of
from .._util.values import quote
from ..model.case import EvaluatorConfig
from ..model.configs import RetryPolicy
from ..model.experiment import Style
from ..model.score import BUILTIN_EVALUATOR, ZERO_TO_ONE, Metric, Score
from ..model.trial import Trial
from .arguments import Form, NamedScorer, context_form, form_of, output_of
from .builtin.choices import choice_match, choice_score
from .builtin.maths import math_match, math_score, require_math_verify
from .builtin.retrieval import Retrieval
from .builtin.simple import SHORTFALLS
from .evaluators import LIBRARY, Evaluator
from .judges.judge import Judge, LLMJudgeEvaluator
from .judges.material import Material
from .pass_rule import PassRule
from .protocol import (
    Scorer,
    Scores,
    TrialContext,
    apply_threshold,
    error_score,
    lacks_answer,
    read_scores,
    unanswered_score,
)

_SHARED_VERDICTS = 1024
# What a run calls in place of these scorers, to get the reasons too.
_EXPLAINED: dict[object, Callable[..., Score]] = {choice_match: choice_score, math_match: math_score}


class Names:
    """Keeps the names of different scorers' scores apart.

    Attributes:
        owners: For each name that is taken, the name of the scorer that gives it.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.owners: dict[str, str] = dict.fromkeys(reserved, BUILTIN_EVALUATOR)

    def claim(self, name: str, owner: str | None = None) -> str:
        """Return `name`, with a number after it if another scorer has it. A new scorer has no `owner` yet."""
        candidate, number = name, 1
        while candidate in self.owners and self.owners[candidate] != owner:
            number += 1
            candidate = f"{name}_{number}"
        self.owners[candidate] = owner or candidate
        return candidate


class UserScorer(Scorer):
    """Calls a user's scorer, and reads what it returns.

    Args:
        mark: Names a score, and marks it as passed and as deciding.
        shortfall: How one of our own scorers explains a failure.

    Attributes:
        may_decide: Whether one of its results may hold a name that `pass_on` is waiting for.
        score_names: The scores that it is known to give.
    """

    def __init__(
        self,
        name: str,
        form: Form,
        mark: Callable[[Score], Score],
        scale: Metric = ZERO_TO_ONE,
        shortfall: str | None = None,
    ) -> None:
        self.name, self.form, self.scale = name, form, scale
        self.quick, self.may_decide = shortfall is not None, False
        self.score_names: tuple[str, ...] = (name,)
        self._mark, self._shortfall = mark, shortfall
        self._shared: dict[float, Scores] = {}

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        form, failed = self.form, trial.failure_type is not None
        if failed and not form.sees_failures and lacks_answer(trial, form.uses_reference):
            return self.unanswered(trial)
        result = form.call(trial, context)
        kind = type(result)
        if kind is bool or kind is float or kind is int:
            return self._shared.get(result) or self._plain(result, trial)
        if not form.is_ours:
            result = context.resolve(result) if inspect.isawaitable(result) else result
            result = read_scores(result, self.name, self.scale)
        scores = tuple(map(self._mark, result))
        if failed and all(score.skipped for score in scores):
            worst = self.unanswered(trial)
            if self.may_decide or any(score.required for score in worst):
                return worst  # skipping a crash must not lift it out of the pass rate
        return scores

    def _plain(self, value: float, trial: Trial) -> Scores:
        """Score a bare number, which is what most scorers return. Equal numbers share their score."""
        score = self._mark(Score(self.name, float(value), scale=self.scale))
        if self._shortfall and not score.passed:
            score.explanation = self._shortfall.format(
                output=quote(trial.answer), expected=quote(trial.expected)
            )
        elif len(self._shared) < _SHARED_VERDICTS:
            self._shared[value] = (score,)
        return (score,)

    def unanswered(self, trial: Trial) -> Scores:
        return tuple(self._mark(unanswered_score(n, trial, scale=self.scale)) for n in self.score_names)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        if self.form.timed_out is not None and isinstance(error, TimeoutError):
            return (self._mark(self.form.timed_out()),)
        return tuple(self._mark(error_score(n, error, scale=self.scale)) for n in self.score_names)

    def name_on(self, trial: Trial) -> str | None:
        return None if self.quick else self.name


def form_for(named: NamedScorer, style: Style, extracts: bool) -> Form:
    """Return how to call one of the scorers that a run was given."""
    if isinstance(named.scorer, Judge):
        return _evaluator_form(named.scorer, EvaluatorConfig(name=named.name, config=named.config), style)
    if type(named.scorer) is Retrieval:
        return dataclasses.replace(form_of(named, style, extracts), is_ours=True)
    if named.scorer is math_match:
        require_math_verify()
    explained = _EXPLAINED.get(named.scorer) if inspect.isfunction(named.scorer) else None
    return form_of(named if explained is None else NamedScorer(explained, named.name), style, extracts)


def _evaluator_form(evaluator: Evaluator, config: EvaluatorConfig, style: Style) -> Form:
    """A judge is shown the trial itself, which has what was retrieved and needs no context built."""
    if not isinstance(evaluator, Judge) or evaluator.is_overridden:
        return context_form(evaluator, config, style)

    def call(trial: Trial, context: TrialContext) -> Scores:
        output = trial.answer if evaluator.uses_reference else output_of(trial, style)
        return (evaluator.grade(Material.of_trial(trial, output, config), context),)

    return Form(call, uses_reference=evaluator.uses_reference, is_ours=True, timed_out=evaluator.timed_out)


def adapt(named: NamedScorer, form: Form, names: Names, rule: PassRule) -> UserScorer:
    """Return one of the scorers that a run was given, as the pipeline runs it on every trial."""
    scorer, name = named.scorer, names.claim(named.name)
    own_names = (name, getattr(scorer, "name", None) or getattr(scorer, "__name__", None))
    version = getattr(scorer, "version", None)

    def mark(score: Score) -> Score:
        metric = name if score.metric in own_names else names.claim(score.metric, name)
        if score.name == score.metric:
            score.name = metric
        score.metric, score.evaluator = metric, name
        score.evaluator_version = score.evaluator_version or version
        return rule.mark(score)

    shortfall = SHORTFALLS.get(scorer) if inspect.isfunction(scorer) else None
    adapted = UserScorer(name, form, mark, named.scale, shortfall)
    adapted.longest = scorer.longest if isinstance(scorer, Judge) else None
    if scorer is math_match:
        adapted.longest = math.inf  # it has its own deadline, which leaves out the wait for a worker
    adapted.quick |= scorer is choice_match
    if isinstance(scorer, Retrieval):
        adapted.score_names = tuple(names.claim(each, name) for each in scorer.score_names)
    return adapted


def gives_known_names(named: NamedScorer) -> bool:
    """Whether a scorer is declared to give only its `score_names`: ours, or one typed as a number."""
    function = getattr(named.scorer, "function", named.scorer)
    is_ours = isinstance(named.scorer, Judge | Retrieval) and not isinstance(named.scorer, LLMJudgeEvaluator)
    if is_ours or named.scale is not ZERO_TO_ONE:
        return True
    if any(function is ours for ours in (*SHORTFALLS, *_EXPLAINED, *LIBRARY.values())):
        return True
    returned = signature_of(function).return_annotation if hasattr(function, "__code__") else None
    return returned in (bool, int, float, "bool", "int", "float")


def in_run[T](scorer: T, timeout: float | None, retry: RetryPolicy | None) -> T:
    """Return a scorer. A judge gets the run's timeout and retries, unless it has its own."""
    return scorer.in_run(timeout, retry) if isinstance(scorer, Judge) else scorer


class CaseEvaluator(Scorer):
    """Runs the nth of the evaluators that each case names."""

    quick = False

    def __init__(
        self, nth: int, evaluators: Mapping[str, Evaluator], timeout: float | None, style: Style
    ) -> None:
        self._nth, self._style = nth, style
        self._evaluators = evaluators
        judges = [judge.longest for judge in self._evaluators.values() if isinstance(judge, Judge)]
        self.longest = max(*judges, timeout or 0) if judges else None

    def _scorers(self, trial: Trial) -> Iterator[UserScorer]:
        """Yield the case's nth evaluator, if it has that many."""
        for config in (trial.cases.get("evaluators", trial.row) or ())[self._nth : self._nth + 1]:
            evaluator = self._evaluators[config.name]
            mark = functools.partial(_mark_by_case, config, getattr(evaluator, "version", None))
            yield UserScorer(config.name, _evaluator_form(evaluator, config, self._style), mark)

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        return next((scorer.score(trial, context) for scorer in self._scorers(trial)), ())

    def unanswered(self, trial: Trial) -> Scores:
        return next((scorer.unanswered(trial) for scorer in self._scorers(trial)), ())

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        return next((scorer.on_error(trial, error) for scorer in self._scorers(trial)), ())

    def name_on(self, trial: Trial) -> str | None:
        names = [config.name for config in trial.cases.get("evaluators", trial.row) or ()]
        return names[self._nth] if self._nth < len(names) and names.count(names[self._nth]) == 1 else None


def _mark_by_case(config: EvaluatorConfig, version: str | None, score: Score) -> Score:
    score.evaluator, score.evaluator_version = config.name, version
    return apply_threshold(score, None, score.required and config.required)
