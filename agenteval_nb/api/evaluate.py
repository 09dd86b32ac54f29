"""The entry points that take cases: `Eval`, `evaluate`, `aevaluate`, `start` and `evaluate_recorded`.

The engine and its libraries load on the first call.
"""

from __future__ import annotations  # or else `Accepts`, in reading a signature, would load the engine

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from .._util.errors import OptionError
from ..options import Accepts, EvalOptions, Options, RecordedOptions, scorers_of
from ..scorers.arguments import UserScorerLike
lazy from ..results.results import Results
lazy from ..views.progress import in_notebook
lazy from .baseline import BaselineSession
lazy from .plans import plan_live, plan_recorded
lazy from .run import Run
lazy from .session import Session

_EVAL = Accepts(EvalOptions, attempts=1, concurrency=1, timeout=None)
_EVALUATE = Accepts(Options, concurrency="auto")
_RECORDED = Accepts(RecordedOptions)


@_EVAL
def Eval(
    name: str,
    data: object,
    task: Callable[..., Any],
    scores: Iterable[UserScorerLike] = (),
    threshold: float = 1.0,
    print_results: bool = True,
    **options: Unpack[EvalOptions],
) -> Results:
    """Run `task` on each row's input, one at a time. A row passes if every score reaches `threshold`.

    Args:
        name: The run's name.
        data: Rows with `input` and `expected`, or anything else that `load_cases` takes.
        task: The function under test, sync or async.
        scores: Scorers in any form. At least one is needed.
        threshold: The lowest score that passes.
        print_results: Whether to print a report outside notebooks.
        **options: As for `evaluate`, but by default with one attempt and no timeout.

    Example:
        >>> from agenteval_nb import equals
        >>> rows = [{"input": "hi", "expected": "HI"}]
        >>> Eval("shout", rows, str.upper, [equals], print_results=False).pass_rate
        1.0
    """
    settings = _EVAL.read(options, name=name, scorers=scores)
    if not scorers_of(settings):
        raise OptionError("Eval needs at least one scorer, such as scores=[equals].")
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, numbers.Real)
        or not 0 <= float(threshold) <= 1
    ):
        raise OptionError(f"threshold must be a number from 0 to 1, but is {threshold!r}.")
    results = Session(plan_live("eval", task, data, settings, threshold=float(threshold))).run()
    if print_results and not in_notebook():
        print(results.report(), end="")
    return results


def _plan(agent: object, cases: object, options: Options) -> Session:
    settings = _EVALUATE.read(options)
    if settings["baseline"] is None and settings["stop_early"]:
        raise OptionError("stop_early=True needs baseline=, the results of the run to compare with.")
    plan = plan_live("evaluate", agent, cases, settings, own_timeout="timeout" in options)
    if settings["baseline"] is None:
        return Session(plan)
    return BaselineSession(plan)


@_EVALUATE
def evaluate(agent: object, cases: object, **options: Unpack[Options]) -> Results:
    """Run an agent on cases, and return the results.

    A case passes if the answer matches its reference and meets its requirements. A crash or a timeout
    is a trial that did not pass. On an interrupt, `last_results()` has the trials that finished.

    Args:
        agent: A function of the question, of `case` or of `messages`, sync or async; an object with
            `run(case, attempt, tracer)`; or a `PythonTarget` or `HTTPTarget`.
        cases: Anything that `load_cases` takes.
        **options: Listed below. By default 3 attempts, with 120 seconds for each.

    Example:
        >>> cases = [{"input": "hi", "expected": "HI"}, {"input": "yo", "expected": "?"}]
        >>> evaluate(str.upper, cases).pass_rate
        0.5
    """
    return _plan(agent, cases, options).run()


@_EVALUATE
async def aevaluate(agent: object, cases: object, **options: Unpack[Options]) -> Results:
    """Like `evaluate`, but async agents and scorers run on the caller's event loop."""
    return await _plan(agent, cases, options).arun()


@_EVALUATE
def start(agent: object, cases: object, **options: Unpack[Options]) -> Run:
    """Like `evaluate`, but return at once a `Run` that goes on in the background."""
    return Run(_plan(agent, cases, options))


@_RECORDED
def evaluate_recorded(
    data: object, *, score_columns: Sequence[str] | Mapping[str, Any] = (), **options: Unpack[RecordedOptions]
) -> Results:
    """Score answers that are already in a frame or a file, by the rules of `evaluate`.

    Args:
        data: Rows with an `output` or with chat `messages`, in any form that `load_cases` takes.
        score_columns: The columns that are scores, or a dict of each to its range, such as `(1, 10)`
            or `(0, 25, "lower")`. They decide if `pass_on` names them.
        **options: As for `evaluate`, apart from those about calling an agent.

    Example:
        >>> evaluate_recorded([{"input": "2 + 2?", "expected": 4, "output": "4.0"}]).pass_rate
        1.0
    """
    return Session(plan_recorded(data, score_columns, _RECORDED.read(options))).run()


def last_results() -> Results | None:
    """Return the latest run of this process, finished or not. None if there has been none."""
    return None if Session.latest is None else Session.latest.results()
