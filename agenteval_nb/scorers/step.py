"""One step in scoring a trial."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ..model.calls import wait_for
from ..model.errors import error_line, error_report
from ..model.score import BUILTIN_EVALUATOR, STANDS_FOR, Score
from ..model.trial import Trial
from ..model.version import __version__

Scores = tuple[Score, ...]
Resolve = Callable[[Awaitable[Any]], Any]


class Step:
    """Gives a trial some of its scores. The engine runs a panel's steps in order.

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

    def broke(self, trial: Trial, error: BaseException) -> Scores:
        """Return what stands for the scores when `score` raised or hung."""
        return (broken_score(self.name, error),)


def broken_score(name: str, error: BaseException, required: bool = True) -> Score:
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
