"""The options of a run, defined once for every entry point."""

from __future__ import annotations

import dataclasses
import inspect
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .._util.errors import OptionError, suggestion

if TYPE_CHECKING:
    from ..model.configs import RetryPolicy
    from ..scorers.evaluators import EvaluatorRegistry

F = TypeVar("F", bound=Callable[..., Any])

MAX_CONCURRENCY = 10_000
MAX_TRIALS = 20_000_000


@dataclasses.dataclass(kw_only=True)
class Options:
    """What a run can be told.

    Attributes:
        name: The run's name, in reports and in the database.
        model: The model that `llm_call` assumes.
        price: `(input, output)` dollars per million tokens for `model`, or a dict of them by model.
        config: Settings to record with the run, such as the prompt. The agent is not given them.
        columns: Which column holds which field, as in `load_cases`.
        sample: Run only this many cases, spread over categories.
        attempts: Independent repeats of each case.
        concurrency: Trials at the same time.
        timeout: Seconds for each call of the agent, and for each scorer. None for no limit.
        retry: How many times a call that raises or times out is repeated, or a `RetryPolicy`.
        max_cost: Dollars after which no trial starts, counting retries, judges and simulated users.
        user_simulator: Plays the user in cases with `simulated_user`.
        trace_adapter: Converts a target's trace to an `EvalTrace`.
        executor: A Dask client or a `concurrent.futures.Executor` to run the trials on.
        scorers: Scorers in any form. They are reported, and decide only if `pass_on` names them.
        extract: A pattern or function that takes the answer out of the output, for reference scorers.
        pass_on: The scorers that decide in place of `exact_match`: names, or names with thresholds.
        registry: Where the evaluators that cases name are found. By default, `default_registry()`.
        db: A SQLite file to which each trial is saved as it finishes.
        resume: True to continue the latest unfinished run of the same version, or the run or id to continue.
        rerun_errors: On resuming, also repeat crashed and timed-out trials and broken scores.
        redact: Replace personal data in everything that is shown, saved or pushed.
        progress: Whether to show progress. By default it is shown in a notebook or a terminal.
    """

    name: str | None = None
    model: str | None = None
    price: Sequence[float] | Mapping[str, Sequence[float]] | None = None
    config: Mapping[str, Any] | None = None
    columns: Mapping[str, Any] | None = None
    sample: int | None = None
    attempts: int = 3
    concurrency: int = 4
    timeout: float | None = 120.0
    retry: int | RetryPolicy | None = None
    max_cost: float | None = None
    user_simulator: Callable[..., Any] | None = None
    trace_adapter: Callable[[Any], Any] | None = None
    executor: Any = None
    scorers: Sequence[Any] = ()
    extract: str | re.Pattern[str] | Callable[[Any], Any] | None = None
    pass_on: str | Sequence[str] | Mapping[str, float | None] | None = None
    registry: EvaluatorRegistry | None = None
    db: str | os.PathLike[str] | None = None
    resume: Any = False
    rerun_errors: bool = False
    redact: bool = False
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, (holds, wanted) in _RULES.items():
            if not holds(getattr(self, name)):
                raise OptionError(f"{name} must be {wanted}, but is {getattr(self, name)!r}.")
        if self.scorers is None or not isinstance(self.scorers, Iterable) or isinstance(self.scorers, str):
            self.scorers = [] if self.scorers is None else [self.scorers]
        elif isinstance(self.scorers, Mapping):
            from ..scorers.arguments import as_scorer

            self.scorers = [as_scorer(scorer, name) for name, scorer in self.scorers.items()]
        self.scorers = list(self.scorers)
        self.resumes = not (self.resume is None or self.resume is False)
        if self.rerun_errors and not self.resumes:
            raise OptionError("rerun_errors=True needs resume= to say which run.")

    @property
    def deciding(self) -> dict[str, float | None] | None:
        """`pass_on` as a threshold, or None, for each name."""
        if self.pass_on is None:
            return None
        if isinstance(self.pass_on, Mapping):
            return {name: None if bar is None else float(bar) for name, bar in self.pass_on.items()}
        names = [self.pass_on] if isinstance(self.pass_on, str) else self.pass_on
        return dict.fromkeys(names)

    @property
    def prices(self) -> dict[str, list[float]]:
        """`price` by model. Without a `model`, one pair is for every model."""
        if self.price is None:
            return {}
        by_model = self.price if isinstance(self.price, Mapping) else {self.model or "*": self.price}
        return {model: [float(amount) for amount in pair] for model, pair in by_model.items()}


def is_number(value: Any, low: float, high: float = math.inf) -> bool:
    """Whether `value` is a number, not a bool, from `low` to `high`."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and low <= float(value) <= high


def _is_count(value: Any, low: int, high: float = math.inf) -> bool:
    return isinstance(value, numbers.Integral) and is_number(value, low, high)


def _is_price(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and all(is_number(p, 0, 1e9) for p in pair)


def _is_pass_on(value: Any) -> bool:
    if isinstance(value, Mapping) and not all(bar is None or is_number(bar, 0, 1) for bar in value.values()):
        return False
    return (
        isinstance(value, str | list | tuple | Mapping) and bool(value) and all(type(n) is str for n in value)
    )


def _optional(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value is None or holds(value)


def _of_type(kind: Any) -> Callable[[Any], bool]:
    return _optional(lambda value: isinstance(value, kind))


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "name": (_of_type(str), "text"),
    "model": (_of_type(str), "a model's name"),
    "price": (
        _optional(
            lambda value: all(map(_is_price, value.values() if isinstance(value, Mapping) else [value]))
        ),
        "(input, output) dollars per million tokens, or a dict of such pairs by model",
    ),
    "config": (_of_type(Mapping), "a dict"),
    "sample": (_optional(lambda value: _is_count(value, 1)), "a whole number from 1"),
    "attempts": (lambda value: _is_count(value, 1), "a whole number from 1"),
    "concurrency": (
        lambda value: _is_count(value, 1, MAX_CONCURRENCY),
        f"a whole number from 1 to {MAX_CONCURRENCY:,}",
    ),
    "timeout": (_optional(lambda value: is_number(value, 1e-9)), "a number of seconds above 0, or None"),
    "retry": (
        _optional(lambda value: (type(value) is int and value >= 0) or hasattr(value, "wait_after")),
        "a number of retries or a RetryPolicy",
    ),
    "max_cost": (_optional(lambda value: is_number(value, 0)), "an amount in dollars"),
    "user_simulator": (_optional(callable), "a function of (case, messages)"),
    "trace_adapter": (_optional(callable), "a function of a raw trace"),
    "extract": (
        _optional(lambda value: callable(value) or isinstance(value, str | re.Pattern)),
        "a pattern or a function",
    ),
    "pass_on": (
        _optional(_is_pass_on),
        "a list of scorers' names, or a dict of names to thresholds from 0 to 1",
    ),
    "registry": (_optional(lambda value: hasattr(value, "register")), "an EvaluatorRegistry"),
    "db": (_of_type(str | os.PathLike), "the path of a file"),
    "redact": (_of_type(bool), "True or False"),
    "progress": (_of_type(bool), "True, False or None"),
}

ALL = tuple(field.name for field in dataclasses.fields(Options))
FOR_AGENTS = ("attempts", "retry", "user_simulator", "trace_adapter", "executor")


@dataclasses.dataclass(frozen=True)
class Accepts:
    """The options that one entry point takes, and its own defaults."""

    without: Sequence[str] = ()
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def read(self, given: Mapping[str, Any], **own: Any) -> Options:
        """Return checked options."""
        taken = [name for name in ALL if name not in self.without]
        for name in given:
            if name not in taken:
                why = "does not apply here." if name in ALL else f"is unknown.{suggestion(name, taken)}"
                raise OptionError(f"The option {name!r} {why} The options are: {', '.join(taken)}.")
        return Options(**{**self.defaults, **own, **given})

    def __call__(self, function: F) -> F:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        options = [
            inspect.Parameter(
                f.name, inspect.Parameter.KEYWORD_ONLY, default=self.defaults.get(f.name, f.default)
            )
            for f in dataclasses.fields(Options)
            if f.name not in self.without and f.name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
        return function
