"""Holding a run to limits: the logic of both `check()` and `evaluate_gate`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._util.errors import suggestion
from ..model.configs import GateConfig
from ..tables.tables import Tables
from .intervals import estimate
from .summary import Summary

_ROUNDING = 1e-9


class Finding(NamedTuple):
    """One limit and how the run fared. `reason` says what fell short, and is None if the limit held."""

    key: str
    limit: str
    observed: float | None
    reason: str | None


def _hold(key: str, observed: float | None, limit: float, at_least: bool, unknown: str) -> Finding:
    words, bound = key.replace("_", " ", 0 if ":" in key else -1), f"{'≥' if at_least else '≤'} {limit:g}"
    if observed is None:
        return Finding(key, bound, None, f"{words} must be {bound}, but is unknown: {unknown}")
    if (limit - observed if at_least else observed - limit) <= _ROUNDING:
        return Finding(key, bound, observed, None)
    shown = (
        f"{observed:.4g}" if f"{observed:.4g}" != f"{limit:.4g}" and observed < 1e4 else f"{observed:.10g}"
    )
    return Finding(key, bound, observed, f"{words} is {shown}, but must be {bound}")


def findings(tables: Tables, summary: Summary, config: GateConfig) -> list[Finding]:
    """Return a finding for each limit that is set, after any reason for which no limit can be trusted."""
    found = [Finding(doubt.key, doubt.limit, doubt.observed, doubt.reason) for doubt in tables.doubts]
    for key, observed, limit, at_least, unknown in _limits(tables, summary, config):
        if limit is not None:
            found.append(_hold(key, observed, limit, at_least, unknown))
    return found


def _limits(
    tables: Tables, summary: Summary, config: GateConfig
) -> Iterator[tuple[str, float | None, float | None, bool, str]]:
    """Yield each limit's key, observed value, bound, whether it is a floor, and why it may be unknown."""
    untimed = int((np.isnan(tables.latency) & ~tables.has_status("error", "cancelled")).sum())
    latency = None if untimed else summary.average_latency_ms
    yield "pass_rate", summary.pass_rate, config.min_pass_rate, True, "nothing decides any case"
    yield "average_score", summary.average_score, config.min_average_score, True, "nothing was scored"
    yield "failed_cases", summary.failed_cases, config.max_failed_cases, False, ""
    yield "failures", int(tables.failed.sum()), config.max_failures, False, ""
    yield (
        "average_latency_ms",
        latency,
        config.max_average_latency_ms,
        False,
        "not every answer has a latency",
    )
    yield "total_cost_usd", summary.cost, config.max_total_cost_usd, False, tables.usage.unknown_because or ""
    for name, floor in config.min_scores.items():
        values = tables.scores.column(name)
        mean = None if values is None else estimate(tables.case_means(values))
        yield f"score:{name}", mean and mean.mean, floor, True, _absent("scorer", name, summary.metrics)
    for kind, floors, present in (
        ("tag", config.min_tag_pass_rate, summary.tags),
        ("metric", config.min_metric_pass_rate, summary.metrics),
    ):
        for name, floor in floors.items():
            rate = present[name].pass_rate if name in present else None
            yield f"{kind}_pass_rate:{name}", rate, floor, True, _absent(kind, name, present)
    judge, live = summary.judge or {}, summary.live or {}
    if judge:
        yield (
            "judge_unavailable_scores",
            judge["unavailable_scores"],
            config.max_judge_unavailable_scores,
            False,
            "",
        )
    unpriced = "a judge's score has no cost" if judge else "there are no judge scores"
    yield "judge_total_cost_usd", judge.get("total_cost_usd"), config.max_judge_cost_usd, False, unpriced
    unsampled = "no case was judged with samples above 1"
    yield "min_judge_agreement", judge.get("min_agreement"), config.min_judge_agreement, True, unsampled
    yield (
        "timed_out_cases",
        live.get("timed_out_cases"),
        config.max_timed_out_cases,
        False,
        "the run was not live",
    )
    yield (
        "target_error_cases",
        live.get("error_cases"),
        config.max_target_error_cases,
        False,
        "the run was not live",
    )


def _absent(kind: str, name: str, present: Summary) -> str:
    if name in present:
        return "it applied to no case"
    return f"the run has no {kind} {name!r}.{suggestion(name, present)}".removesuffix(".")
