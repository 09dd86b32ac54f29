"""One step in scoring a trial."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from typing import Any

from .._util.async_calls import wait_for
from .._util.errors import error_line, error_report
from .._util.values import quote, to_text
from .._util.version import __version__
from ..model.score import BUILTIN_EVALUATOR, STANDS_FOR, Score
from ..model.trial import Trial

Scores = tuple[Score, ...]
Resolve = Callable[[Awaitable[Any]], Any]


class Scorer:
    """Gives a trial some of its scores. The engine runs a pipeline's steps in order.

    Attributes:
        quick: Whether it is our own code and returns promptly, so that it needs no deadline or thread.
        longest: The seconds it may take, if it keeps deadlines of its own. Otherwise the run's timeout.
    """

    name = ""
    quick = True
    longest: float | None = None

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        """Return the scores. `resolve` waits for an awaitable, on the run's event loop."""
        raise NotImplementedError

    def unanswered(self, trial: Trial) -> Scores:
        """Return the scores of a trial without an answer, calling none of the user's code."""
        return self.score(trial, wait_for)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        """Return what stands for the scores when `score` raised or hung."""
        return (error_score(self.name, error),)


def error_score(name: str, error: BaseException, required: bool = True) -> Score:
    """Return the zero of a scorer that raised or hung."""
    return Score(
        name,
        0.0,
        False,
        error_line(error),
        required=required,
        evaluator=name,
        metadata={STANDS_FOR: [name]},
        error=error_report(error),
    )


def unanswered_score(name: str, trial: Trial, required: bool = True, evaluator: str | None = None) -> Score:
    """Return the zero of a scorer that had no answer to look at."""
    explanation = f"no answer to score ({trial.failure_type})"
    evaluator = evaluator or name
    return Score(
        name, 0.0, False, explanation, "", required, evaluator=evaluator, metadata={STANDS_FOR: [name]}
    )


def builtin_score(name: str, value: float, explanation: str = "", metric: str = "") -> Score:
    """Return the score of one of the checks that need no scorer."""
    return Score(
        name,
        float(value),
        value >= 1,
        explanation,
        metric,
        True,
        False,
        "deterministic",
        BUILTIN_EVALUATOR,
        __version__,
    )


def read_scores(result: Any, name: str) -> list[Score]:
    """Read a bool, a number, `(value, reason)`, None, a `Score`, a list of scores, or a dict.

    A dict with `score` is one score, with an optional `name`, `reason` and `passed`. Any other holds
    one per key.

    Raises:
        TypeError: If it is none of those.
        ValueError: If a value is NaN, or outside 0 to 1.
    """
    if result is None:
        return [Score.skip(name, "does not apply")]
    if isinstance(result, Score):
        return [dataclasses.replace(result, value=float(result.value), passed=bool(result.passed))]
    if isinstance(result, Mapping):
        if "score" not in result:
            return [score for key, value in result.items() for score in read_scores(value, to_text(key))]
        reason = result.get("reason") or result.get("explanation") or ""
        scores = read_scores((result["score"], reason), to_text(result.get("name") or name))
        passed = result.get("passed")
        if passed not in (None, True, False):
            raise TypeError(f"{name} returned passed={quote(passed, 60)}, which is not a bool.")
        return scores if passed is None else [dataclasses.replace(s, passed=bool(passed)) for s in scores]
    if isinstance(result, list | tuple):
        if all(isinstance(item, Score) for item in result):
            return [score for item in result for score in read_scores(item, name)]
        if len(result) == 2 and (result[1] is None or isinstance(result[1], str)):
            reason = result[1] or ""
            return [dataclasses.replace(score, explanation=reason) for score in read_scores(result[0], name)]
    if isinstance(result, numbers.Real | Decimal) or getattr(result, "shape", None) == ():
        return [Score(name, float(result))]
    raise TypeError(
        f"{name} returned {quote(result, 60)}. A scorer returns a bool, a number from 0 to 1, "
        "(value, reason), a Score, a dict or None."
    )
