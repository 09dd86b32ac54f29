"""The options of a run. Each is declared once, with its type, its default and its explanation.

Type checkers, the checks at run time and `help` all read these declarations.
"""

import annotationlib
import concurrent.futures
import functools
import inspect
import os
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, cast

from pydantic import ConfigDict, Field, InstanceOf, TypeAdapter, ValidationError

from ._util.errors import OptionError, suggestion
from .engine.conversation import Simulator
from .engine.environment import MakeEnvironment
from .engine.targets import TraceAdapter
from .model.configs import RetryPolicy
from .model.experiment import Experiment
from .scorers.arguments import UserScorerLike, as_scorer
from .scorers.builtin.reference import Extract
from .scorers.evaluators import EvaluatorRegistry

MAX_CONCURRENCY = 10_000
MAX_TRIALS = 20_000_000

Count = Annotated[int, Field(ge=1)]
Price = Sequence[float] | Mapping[str, Sequence[float]]
Names = Annotated[list[str] | tuple[str, ...] | Mapping[str, float | None], Field(min_length=1)]


class Option(NamedTuple):
    """An option's default, the words for a value that it takes, and what it does.

    Without those words, its value is checked where it is used.
    """

    default: object
    wanted: str | None
    explanation: str


class FinishedRun(typing.Protocol):
    """The `Results` of a run."""

    @property
    def experiment(self) -> Experiment:
        """How the run was set up."""


class FinishedSweep(typing.Protocol):
    """The `Leaderboard` of a sweep."""

    @property
    def runs(self) -> Mapping[str, FinishedRun]:
        """Its variants."""


class DaskClient(typing.Protocol):
    """A `distributed.Client`."""

    def get_executor(self) -> concurrent.futures.Executor:
        """Return it as an executor."""


class _Name(TypedDict, total=False):
    name: Annotated[str | None, Option(None, "text", "The run's name, in reports and in the database.")]


class _Scorers(TypedDict, total=False):
    scorers: Annotated[
        UserScorerLike | Iterable[UserScorerLike] | Mapping[str, UserScorerLike] | None,
        Option((), None, "Scorers in any form. They are reported, and decide only if `pass_on` names them."),
    ]


class _Registry(TypedDict, total=False):
    registry: Annotated[
        EvaluatorRegistry | None,
        Option(None, "an EvaluatorRegistry", "Holds the evaluators that cases name."),
    ]


class _Columns(TypedDict, total=False):
    columns: Annotated[
        Mapping[str, Any] | None, Option(None, None, "Which column holds which field, as in `load_cases`.")
    ]


class _Deciding(TypedDict, total=False):
    extract: Annotated[
        Extract | None,
        Option(
            None,
            "a pattern or a function",
            "Takes the answer out of the output, for the scorers that use the reference.",
        ),
    ]
    pass_on: Annotated[
        Annotated[str, Field(min_length=1)] | Names | None,
        Option(
            None,
            "a list of scorers' names, or a dict of names to thresholds",
            "The scorers that decide in place of `exact_match`.",
        ),
    ]


class _Running(TypedDict, total=False):
    concurrency: Annotated[
        Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] | Literal["auto"],
        Option(
            4,
            'a whole number from 1 to 10,000, or "auto"',
            'The most trials at the same time. "auto" finds how many the provider allows.',
        ),
    ]
    timeout: Annotated[
        Annotated[float, Field(gt=0)] | None,
        Option(
            120.0, "a number of seconds above 0, or None", "For each call of the agent, and for each scorer."
        ),
    ]
    max_cost: Annotated[
        Annotated[float, Field(ge=0)] | None,
        Option(
            None,
            "an amount in dollars",
            "No trial starts once this is spent, counting retries, judges and simulated users.",
        ),
    ]
    rate_limit: Annotated[
        Annotated[float, Field(gt=0)] | None,
        Option(
            None,
            "a number of requests a minute",
            "The most model requests a minute, for a key that is shared with production.",
        ),
    ]
    patience: Annotated[
        Annotated[float, Field(ge=0)],
        Option(
            300.0,
            "a number of seconds",
            "How long to wait for a provider that refuses every request. 0 passes refusals to the agent.",
        ),
    ]
    capture: Annotated[
        bool,
        Option(
            True, "True or False", "Record the model calls made inside trials, and the tool calls in them."
        ),
    ]
    cache: Annotated[
        str | InstanceOf[os.PathLike[str]] | None,
        Option(
            None,
            "the path of a file",
            "A file in which model replies are kept, and from which identical requests are replayed.",
        ),
    ]
    clustered_by: Annotated[
        str | None,
        Option(
            None,
            "the name of a column",
            "The column whose groups of cases are the unit in every interval and test.",
        ),
    ]
    price: Annotated[
        Price | None,
        Option(
            None,
            None,
            "`(input, output)` dollars per million tokens for `model`, or a dict of them by model.",
        ),
    ]
    db: Annotated[
        str | InstanceOf[os.PathLike[str]] | None,
        Option(
            "auto",
            "the path of a file, or None",
            "A SQLite file to which each trial is saved as it finishes. By default, a run that calls a model "
            "or takes two seconds is saved to .agenteval/runs.db. None saves nothing.",
        ),
    ]
    redact: Annotated[
        bool | None,
        Option(False, "True or False", "Replace personal data in everything that is shown, saved or pushed."),
    ]
    progress: Annotated[
        bool | None,
        Option(
            None,
            "True, False or None",
            "Whether to show progress. By default it is shown in a notebook or a terminal.",
        ),
    ]


class _NewRun(_Running, total=False):
    model: Annotated[str | None, Option(None, "a model's name", "The model that `llm_call` assumes.")]
    config: Annotated[
        Mapping[Any, Any] | None,
        Option(
            None,
            "a dict",
            "Settings to record with the run, such as the prompt. The agent is not given them.",
        ),
    ]
    sample: Annotated[
        Count | None,
        Option(None, "a whole number from 1", "Run only this many cases, spread over categories."),
    ]
    resume: Annotated[
        bool | str | FinishedRun | FinishedSweep | None,
        Option(
            False,
            None,
            "True to continue the latest unfinished run of the same version, or the run or id to continue.",
        ),
    ]
    rerun_errors: Annotated[
        bool,
        Option(
            False,
            "True or False",
            "On resuming, also repeat the trials whose agent or scorer raised or timed out.",
        ),
    ]


class _Retry(TypedDict, total=False):
    retry: Annotated[
        Annotated[int, Field(ge=0)] | InstanceOf[RetryPolicy] | None,
        Option(
            None, "a number of retries or a RetryPolicy", "How a call that raises or times out is repeated."
        ),
    ]


class _Agent(_Retry, total=False):
    attempts: Annotated[Count, Option(3, "a whole number from 1", "Independent repeats of each case.")]
    version: Annotated[
        str | None,
        Option(
            None,
            "text",
            "States which version of the agent this is, in place of a fingerprint of its code and settings.",
        ),
    ]
    environment: Annotated[
        MakeEnvironment | None,
        Option(
            None,
            "a function of the case",
            "Gives each trial a world of its own, which the agent and scorers get as `env`.",
        ),
    ]
    user_simulator: Annotated[
        Simulator | None,
        Option(None, "a function of (case, messages)", "Plays the user in cases with `simulated_user`."),
    ]
    trace_adapter: Annotated[
        TraceAdapter | None,
        Option(None, "a function of a raw trace", "Converts a target's trace to an `EvalTrace`."),
    ]
    executor: Annotated[
        concurrent.futures.Executor | DaskClient | None,
        Option(None, None, "A Dask client or a `concurrent.futures.Executor` to run the trials on."),
    ]


class _Stopping(TypedDict, total=False):
    stop_early: Annotated[
        bool,
        Option(False, "True or False", "Stop calling an agent once the outcome of its comparison is sure."),
    ]


class _Baseline(TypedDict, total=False):
    baseline: Annotated[
        FinishedRun | None,
        Option(None, None, "An earlier run's results, with which this one is compared as it goes."),
    ]


class RescoreOptions(_Name, _Registry, _Deciding, _Running, total=False):
    """The options of `Results.rescore`."""


class EvalOptions(_Deciding, _NewRun, _Agent, _Registry, _Columns, total=False):
    """The options of `Eval`."""


class PairwiseOptions(_Name, _NewRun, _Retry, total=False):
    """The options of `pairwise`."""


class SuiteOptions(_Name, _Scorers, _Deciding, _NewRun, total=False):
    """The options of `evaluate_suite`."""


class TraceOptions(SuiteOptions, _Registry, total=False):
    """The options of `load_traces`."""


class RecordedOptions(TraceOptions, _Columns, total=False):
    """The options of `evaluate_recorded`."""


class LiveSuiteOptions(TraceOptions, _Agent, total=False):
    """The options of `run_live_suite`."""


class SweepOptions(RecordedOptions, _Agent, _Stopping, total=False):
    """The options of `sweep`."""


class Options(SweepOptions, _Baseline, total=False):
    """Every option of a run, as a typed dict. `help(evaluate)` explains each."""


_HINTS = typing.get_type_hints(Options, include_extras=True)
_DECLARED: dict[str, Option] = {name: hint.__metadata__[-1] for name, hint in _HINTS.items()}


@functools.cache
def _validator(name: str) -> TypeAdapter[object]:
    return TypeAdapter(_HINTS[name], config=ConfigDict(strict=True, arbitrary_types_allowed=True))


def _checked(name: str, value: Any) -> Any:
    value, wanted = value.item() if getattr(value, "shape", None) == () else value, _DECLARED[name].wanted
    try:
        if wanted is not None:
            _validator(name).validate_python(value)
    except ValidationError, TypeError:
        raise OptionError(f"{name} must be {wanted}, but is {value!r}.") from None
    return value


class Accepts:
    """The options that an entry point takes, and its own defaults. As a decorator, it adds them to `help`."""

    def __init__(self, taken: type, **defaults: object) -> None:
        self._taken = [name for name in _DECLARED if name in taken.__annotations__]
        self._defaults = {name: option.default for name, option in _DECLARED.items()} | defaults

    def read(self, given: Mapping[str, object], **own: object) -> Options:
        """Return every option, checked: those `given`, an entry point's `own` arguments, and defaults."""
        for name in given:
            if name not in self._taken:
                why = (
                    "does not apply here."
                    if name in _DECLARED
                    else f"is unknown.{suggestion(name, self._taken)}"
                )
                raise OptionError(f"The option {name!r} {why} The options are: {', '.join(self._taken)}.")
        options = self._defaults | {name: _checked(name, value) for name, value in {**own, **given}.items()}
        if options["rerun_errors"] and not resumes(cast(Options, options)):
            raise OptionError("rerun_errors=True needs resume= to say which run.")
        options["scorers"] = _listed(options["scorers"])
        return cast(Options, options)

    def __call__[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        keyword = inspect.Parameter.KEYWORD_ONLY
        options = [inspect.Parameter(name, keyword, default=self._defaults[name]) for name in self._taken]
        function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
        explained = "".join(f"\n    {name}: {_DECLARED[name].explanation}" for name in self._taken)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{explained}\n"
        return function


def _listed(scorers: Any) -> list[UserScorerLike]:
    if isinstance(scorers, Mapping):
        return [as_scorer(scorer, name) for name, scorer in scorers.items()]
    if isinstance(scorers, Iterable) and not isinstance(scorers, str):
        return list(scorers)
    return [] if scorers is None else [scorers]


def scorers_of(options: Options) -> list[UserScorerLike]:
    """Return `scorers` as a list."""
    return _listed(options["scorers"])


def thresholds_of(options: Options) -> dict[str, float | None] | None:
    """Return `pass_on` as a threshold, or None, for each name."""
    named = options["pass_on"]
    if isinstance(named, Mapping):
        return {name: None if threshold is None else float(threshold) for name, threshold in named.items()}
    return None if named is None else dict.fromkeys([named] if isinstance(named, str) else named)


def resumes(options: Options) -> bool:
    """Whether `resume` asks for a run to be continued."""
    return options["resume"] is not None and options["resume"] is not False
