"""Scorers of an answer's trace. Each takes an `EvaluationContext` and returns a `Score`."""

from __future__ import annotations

import json

from .._util.values import jsonable, quote
from ..model.suite import EvaluationContext
from .evaluators import library_scorer

__all__ = ["no_redundant_tool_calls", "tool_call_precision", "tool_call_recall", "trajectory_efficiency"]


def _called(context: EvaluationContext) -> list[str]:
    return [span.tool_name for span in context.sample.trace.spans if span.tool_name]


def _wanted(context: EvaluationContext) -> list[str]:
    case = context.case
    return case.required_tools or case.expected_tools or ([case.expected_tool] if case.expected_tool else [])


@library_scorer
def tool_call_precision(context: EvaluationContext) -> tuple[float, str]:
    """The share of calls that went to `config["allowed_tools"]`, or else to the case's tools."""
    allowed = context.config.config.get("allowed_tools") or _wanted(context)
    if not allowed or isinstance(allowed, str):
        raise ValueError("tool_call_precision needs a list in config['allowed_tools'] or in required_tools.")
    called = _called(context)
    if not called:
        return 0, f"no tool was called; allowed are {quote(allowed)}"
    strays = [name for name in called if name not in allowed]
    explanation = f"{len(strays)} of {len(called)} calls were outside {quote(allowed)}: {quote(strays)}"
    return 1 - len(strays) / len(called), explanation if strays else "every call was allowed"


@library_scorer
def tool_call_recall(context: EvaluationContext) -> tuple[float, str]:
    """The share of the case's `required_tools`, or else its `expected_tools`, that were called."""
    wanted, called = list(dict.fromkeys(_wanted(context))), _called(context)
    if not wanted:
        raise ValueError("tool_call_recall needs the case's required_tools.")
    missing = [name for name in wanted if name not in called]
    explanation = f"never called {quote(missing)}; called {quote(called)}"
    return 1 - len(missing) / len(wanted), explanation if missing else "every tool was called"


@library_scorer
def no_redundant_tool_calls(context: EvaluationContext) -> tuple[float, str]:
    """One minus the share of calls that repeat an earlier call's tool and arguments."""
    calls = [
        (
            span.tool_name,
            json.dumps(jsonable(span.attributes.get("tool_args", span.attributes)), sort_keys=True),
        )
        for span in context.sample.trace.spans
        if span.tool_name
    ]
    first_seen = {call: place for place, call in reversed(list(enumerate(calls)))}
    repeats = [call for place, call in enumerate(calls) if first_seen[call] < place]
    if not repeats:
        return 1, "no call was repeated"
    name, arguments = repeats[0]
    explanation = f"{len(repeats)} of {len(calls)} calls were repeats, first {name} with {quote(arguments)}"
    return 1 - len(repeats) / len(calls), explanation


@library_scorer
def trajectory_efficiency(context: EvaluationContext) -> tuple[float, str]:
    """The mean of baseline / actual, at most 1, over `baseline_latency_ms` and `baseline_cost_usd`."""
    trace, options = context.sample.trace, context.config.config
    actuals = {"latency_ms": trace.total_latency_ms, "cost_usd": trace.estimated_cost_usd}
    ratios, parts = [], []
    for name, actual in actuals.items():
        baseline = float(options.get(f"baseline_{name}") or 0)
        if baseline > 0 and actual is not None:
            ratios.append(min(1.0, baseline / max(actual, 1e-9)))
            parts.append(f"{name} {actual:g} against a baseline of {baseline:g}")
    if not ratios:
        raise ValueError(
            "trajectory_efficiency needs a positive baseline_latency_ms or baseline_cost_usd, "
            "and a trace that records the same."
        )
    return sum(ratios) / len(ratios), "; ".join(parts)
