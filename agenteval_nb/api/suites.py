"""The entry points that take a suite, and the release gate."""

from collections.abc import Mapping
from typing import Unpack

from .._util.errors import InputError
from ..model.configs import GateConfig
from ..options import Accepts, LiveSuiteOptions, SuiteOptions
from ..results.results import Results
from .plans import SamplesLike, SuiteLike, plan_live, plan_samples, suite_of
from .session import Session
lazy from ..results.gate import GateDecision
lazy from ..scorers.evaluators import EvaluatorRegistry

_OFFLINE = Accepts(SuiteOptions, concurrency=8)
_LIVE = Accepts(LiveSuiteOptions, attempts=1, concurrency=1)


@_OFFLINE
def evaluate_suite(
    suite: SuiteLike,
    samples: SamplesLike,
    registry: EvaluatorRegistry | None = None,
    **options: Unpack[SuiteOptions],
) -> Results:
    """Score recorded samples against a suite. A case passes if it meets all of its requirements.

    Args:
        suite: A `TestSuite`, or the path of one.
        samples: An `EvaluationSample` for each case, or the path of a file of them. A case without one fails.
        registry: The evaluators that cases name. By default, `default_registry()`.
        **options: As for `evaluate`, apart from those about calling an agent.
    """
    return Session(plan_samples(suite, samples, _OFFLINE.read(options, registry=registry))).run()


@_OFFLINE
async def aevaluate_suite(
    suite: SuiteLike,
    samples: SamplesLike,
    registry: EvaluatorRegistry | None = None,
    max_concurrency: int = 8,
    **options: Unpack[SuiteOptions],
) -> Results:
    """Like `evaluate_suite`, but async evaluators run on the caller's event loop."""
    settings = _OFFLINE.read(options, registry=registry, concurrency=max_concurrency)
    return await Session(plan_samples(suite, samples, settings)).arun()


def _plan(suite: SuiteLike, target: object, workers: int, options: LiveSuiteOptions) -> Session:
    settings = _LIVE.read(options, concurrency=workers)
    return Session(plan_live("suite", target, suite_of(suite), settings, own_timeout="timeout" in options))


@_LIVE
def run_live_suite(
    suite: SuiteLike, target: object, *, max_workers: int = 1, **options: Unpack[LiveSuiteOptions]
) -> Results:
    """Call a target on each case of a suite, and score what it answers.

    Args:
        suite: A `TestSuite`, or the path of one.
        target: A `PythonTarget` or an `HTTPTarget`, or any agent that `evaluate` takes.
        max_workers: Calls at the same time.
        **options: As for `evaluate`, such as `registry`, `trace_adapter` and `retry`. By default one attempt.
    """
    return _plan(suite, target, max_workers, options).run()


@_LIVE
async def arun_live_suite(
    suite: SuiteLike, target: object, *, max_concurrency: int = 1, **options: Unpack[LiveSuiteOptions]
) -> Results:
    """Like `run_live_suite`, but async targets and evaluators run on the caller's event loop."""
    return await _plan(suite, target, max_concurrency, options).arun()


def evaluate_gate(report: Results, config: GateConfig | Mapping[str, object] | None = None) -> GateDecision:
    """Decide whether any `Results` meets a gate's limits. A partial run never does.

    Without a `config`, every case must pass and every judge must have given a verdict.
    """
    if not isinstance(report, Results):
        raise InputError(f"evaluate_gate takes the Results of a run, but got a {type(report).__name__}.")
    return report._gate(GateConfig.checked(config or {}, "The gate"))
