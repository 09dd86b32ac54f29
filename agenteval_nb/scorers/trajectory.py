"""Scorers of an answer's trace. Each takes an `EvaluationContext` and returns a `Score`."""

from .._util.values import quote
from ..model.span import Span
from ..model.suite import EvaluationContext, spans_of
from .builtin.tool_calls import expected_tools, listed, missing_calls, repeats
from .evaluators import library_scorer

__all__ = ["no_redundant_tool_calls", "tool_call_precision", "tool_call_recall", "trajectory_efficiency"]


def _calls(context: EvaluationContext) -> list[Span]:
    return [span for span in spans_of(context.sample.trace) if span.kind == "tool"]


def _wanted(context: EvaluationContext) -> list[str]:
    case = context.case
    return case.required_tools or expected_tools(case.expected_tools or None, case.expected_tool) or []


@library_scorer
def tool_call_precision(context: EvaluationContext) -> tuple[float, str]:
    """The share of calls that went to `config["allowed_tools"]`, or else to the case's tools."""
    allowed = context.config.config.get("allowed_tools") or _wanted(context)
    if not allowed or isinstance(allowed, str):
        raise ValueError("tool_call_precision needs a list in config['allowed_tools'] or in required_tools.")
    called = [call.name for call in _calls(context)]
    if not called:
        return 0, f"no tool was called; allowed are {quote(allowed)}"
    strays = [name for name in called if name not in allowed]
    explanation = f"{len(strays)} of {len(called)} calls were outside {quote(allowed)}: {quote(strays)}"
    return 1 - len(strays) / len(called), explanation if strays else "every call was allowed"


@library_scorer
def tool_call_recall(context: EvaluationContext) -> tuple[float, str]:
    """The share of the case's `required_tools`, or else its `expected_tools`, that were called."""
    wanted, calls = list(dict.fromkeys(_wanted(context))), _calls(context)
    if not wanted:
        raise ValueError("tool_call_recall needs the case's required_tools.")
    missing = missing_calls(wanted, calls)
    explanation = f"never called {quote(missing)}; calls: {listed(calls)}"
    return 1 - len(missing) / len(wanted), explanation if missing else "every tool was called"


@library_scorer
def no_redundant_tool_calls(context: EvaluationContext) -> tuple[float, str]:
    """One minus the share of calls that repeat an earlier call's tool and arguments."""
    calls = _calls(context)
    found = repeats(calls)
    if not found:
        return 1, "no call was repeated"
    first = f"{found[0].name} with {quote(found[0].arguments)}"
    return 1 - len(found) / len(calls), f"{len(found)} of {len(calls)} calls were repeats, first {first}"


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
