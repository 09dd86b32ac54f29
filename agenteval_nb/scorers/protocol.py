"""What every scorer is to the pipeline, and what users' scorers may return."""

import abc
import dataclasses
import numbers
from collections.abc import Awaitable, Mapping
from decimal import Decimal
from typing import Any, Protocol

from .._util.async_calls import wait_for
from .._util.errors import error_line, error_report
from .._util.values import detach, quote, to_text
from .._util.version import __version__
from ..model.score import BUILTIN_EVALUATOR, STANDS_FOR, ZERO_TO_ONE, Metric, Score
from ..model.trial import Trial

Scores = tuple[Score, ...]


class TrialContext(Protocol):
    """What a scorer may need of the trial's run."""

    @property
    def env(self) -> Any:
        """What `environment=` gave the trial."""

    def resolve(self, awaitable: Awaitable[Any]) -> Any:
        """Wait for an awaitable, on the run's event loop."""


class OutsideRun:
    """The context of a trial that is scored outside the engine."""

    env = None
    resolve = staticmethod(wait_for)


class Scorer(abc.ABC):
    """Gives a trial some of its scores. Functions, evaluators, judges and built-in checks all become one.

    Attributes:
        quick: Whether it is our own code and returns promptly, so that it needs no deadline or thread.
        longest: The seconds it may take, if it keeps deadlines of its own. Otherwise the run's timeout.
    """

    name = ""
    quick = True
    longest: float | None = None

    @abc.abstractmethod
    def score(self, trial: Trial, context: TrialContext) -> Scores:
        """Return the scores."""

    def unanswered(self, trial: Trial) -> Scores:
        """Return the scores of a trial without an answer, calling none of the user's code."""
        return self.score(trial, OutsideRun())

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        """Return what stands for the scores when `score` raised or hung."""
        return (error_score(self.name, error),)

    def name_on(self, trial: Trial) -> str | None:
        """Return the name under which its scores of a trial can be found again, if they can."""
        return None


def lacks_answer(trial: Trial, uses_reference: bool) -> bool:
    """Whether a failed trial leaves a scorer of its output nothing to look at."""
    return trial.failure_type is not None and (uses_reference or trial.failure_type != "no_answer")


def apply_threshold(score: Score, threshold: float | None, required: bool) -> Score:
    """Mark a score as deciding or not, and as passed or not. Without a threshold it keeps its own verdict."""
    passed = score.passed if threshold is None else score.scale.meets(score.value, threshold)
    score.passed = passed and not (score.skipped or score.stands_for) and score.error is None
    score.required = required and not score.skipped
    return score


def _stand_in(name: str, explanation: str, scale: Metric) -> Score:
    details = {STANDS_FOR: [name]}
    return Score(name, scale.worst or 0.0, False, explanation, evaluator=name, metadata=details, scale=scale)


def error_score(name: str, error: BaseException, required: bool = True, scale: Metric = ZERO_TO_ONE) -> Score:
    """Return the worst score, for a scorer that raised or hung."""
    score = _stand_in(name, error_line(error), scale)
    score.required, score.error = required, error_report(error)
    return score


def unanswered_score(name: str, trial: Trial, evaluator: str = "", scale: Metric = ZERO_TO_ONE) -> Score:
    """Return the worst score, for a scorer that had no answer to look at."""
    score = _stand_in(name, f"no answer to score ({trial.failure_type})", scale)
    score.evaluator = evaluator or name
    return score


def builtin_score(name: str, value: float, explanation: str = "", metric: str = "") -> Score:
    """Return the score of one of the checks that need no scorer."""
    score = Score(name, float(value), ZERO_TO_ONE.meets(value), explanation, metric)
    score.evaluator, score.evaluator_version = BUILTIN_EVALUATOR, __version__
    return score


def read_scores(result: Any, name: str, scale: Metric = ZERO_TO_ONE) -> list[Score]:
    """Read a bool, a number, `(value, reason)`, None, a `Score`, a list of scores, or a dict.

    A dict with `score` is one score, with an optional `name`, `reason` and `passed`. Any other holds
    one per key.

    Raises:
        TypeError: If it is none of those.
        ValueError: If a value is NaN, or outside the scale's range.
    """
    if result is None:
        return [Score.skip(name, "does not apply")]
    if isinstance(result, Score):
        details = detach(result.metadata) if result.metadata else {}  # the scorer may use its dict again
        value, verdict = float(result.value), bool(result.passed)
        if result.scale is not ZERO_TO_ONE or result.skipped:
            scale = result.scale
        elif scale is not ZERO_TO_ONE and verdict == ZERO_TO_ONE.meets(value):
            verdict = scale.meets(value)
        return [dataclasses.replace(result, value=value, passed=verdict, metadata=details, scale=scale)]
    if isinstance(result, Mapping):
        if "score" not in result:
            return [
                score for key, value in result.items() for score in read_scores(value, to_text(key), scale)
            ]
        reason = result.get("reason") or result.get("explanation") or ""
        scores = read_scores((result["score"], reason), to_text(result.get("name") or name), scale)
        passed = result.get("passed")
        if passed not in (None, True, False):
            raise TypeError(f"{name} returned passed={quote(passed, 60)}, which is not a bool.")
        return scores if passed is None else [dataclasses.replace(s, passed=bool(passed)) for s in scores]
    if isinstance(result, list | tuple):
        if all(isinstance(item, Score) for item in result):
            return [score for item in result for score in read_scores(item, name, scale)]
        if len(result) == 2 and (result[1] is None or isinstance(result[1], str)):
            reason = result[1] or ""
            return [
                dataclasses.replace(score, explanation=reason)
                for score in read_scores(result[0], name, scale)
            ]
    if isinstance(result, numbers.Real | Decimal) or getattr(result, "shape", None) == ():
        return [Score(name, float(result), scale=scale)]
    raise TypeError(
        f"{name} returned {quote(result, 60)}. A scorer returns a bool, a number from 0 to 1, "
        "(value, reason), a Score, a dict or None."
    )
