"""Holding a run to limits: the logic of both `check()` and `evaluate_gate`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._util.errors import InputError, suggestion
from ..model.configs import GateConfig
from ..tables.tables import Tables
from .classes import MACRO_F1, macro_f1
from .groups import grouping
from .measure import find_measure
from .summary import Summary

_ROUNDING = 1e-9
_NO_CLASSES = "the references are not class labels, or were stored with placeholders"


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
    doubts = [doubt for doubt in tables.doubts if doubt.kind != "unscored"]
    found = [Finding(doubt.key, doubt.limit, doubt.observed, doubt.reason) for doubt in doubts]
    found += _unscored(tables, config)
    found += filter(None, _limits(tables, summary, config))
    for at_least, bounds in ((True, config.min_scores), (False, config.max_scores)):
        for name, bound in bounds.items():
            found += _mean(tables, summary, name, bound, at_least, config.max_unscored)
    return found


def _unscored(tables: Tables, config: GateConfig) -> Iterator[Finding]:
    """Hold the cases that the pass rate leaves out to `max_unscored`, if any limit rests on passing."""
    doubt = next((doubt for doubt in tables.doubts if doubt.kind == "unscored"), None)
    if doubt is None or config.max_unscored is None:
        return
    unscored = tables.case_unscored
    on_whole_run = (config.min_pass_rate, config.max_failures, config.max_failed_cases) != (None,) * 3
    if not (on_whole_run or "max_unscored" in config.model_fields_set):
        tags = grouping(tables, "tag")
        gated = np.array([tag in config.min_tag_pass_rate for tag in tags.labels], bool)
        unscored = unscored[np.unique(tags.case[gated[tags.group]])]
    if cases := int(unscored.sum()):
        reason = doubt.reason if cases > config.max_unscored else None
        yield Finding(doubt.key, f"≤ {config.max_unscored}", cases, reason)


def _mean(
    tables: Tables, summary: Summary, name: str, bound: float, at_least: bool, max_unscored: int | None
) -> Iterator[Finding]:
    """Hold a metric's mean to a bound, and the crashes that the mean leaves out to `max_unscored`."""
    key, given = f"score:{name}", "min_scores" if at_least else "max_scores"
    measured = find_measure(tables, name)
    if measured is None:
        observed = macro_f1(tables) if name == MACRO_F1 else None
        unknown = _NO_CLASSES if name == MACRO_F1 else _absent("scorer", name, summary.metrics)
        yield _hold(key, observed, bound, at_least, unknown)
        return
    if at_least and measured.sign < 0:
        raise InputError(f"Lower is better for {name}, so give its limit in max_scores, not in min_scores.")
    if not measured.scale.holds(bound):
        raise InputError(
            f"{given}: the limit for {name} must be {measured.scale.range_words}, but is {bound:g}."
        )
    observed = None if measured.unknown else measured.mean
    yield _hold(key, observed, bound, at_least, measured.unknown or "no case has a value")
    cases = len(np.unique(tables.rows[measured.crashed]))
    if cases and max_unscored is not None:
        reason = (
            f"the mean of {name} leaves out cases that crashed or could not be scored ({cases:,}): "
            "allow them with max_unscored"
        )
        yield Finding(f"crashed:{name}", f"≤ {max_unscored}", cases, reason if cases > max_unscored else None)


def _limits(tables: Tables, summary: Summary, config: GateConfig) -> Iterator[Finding | None]:
    """Yield a finding for each limit on a figure of the summary, or None if that limit is not set."""
    yield _at_least("pass_rate", summary.pass_rate, config.min_pass_rate, "no trial passed or failed")
    unscaled = "there is no score from 0 to 1"
    yield _at_least("average_score", summary.average_score, config.min_average_score, unscaled)
    yield _at_most("failed_cases", summary.failed_cases, config.max_failed_cases)
    yield _at_most("failures", int(tables.failed.sum()), config.max_failures)
    untimed = (np.isnan(tables.latency) & ~tables.has_status("error", "cancelled")).any()
    latency, why = None if untimed else summary.average_latency_ms, "not every answer has a latency"
    yield _at_most("average_latency_ms", latency, config.max_average_latency_ms, why)
    why = tables.usage.unknown_because or ""
    yield _at_most("total_cost_usd", summary.cost, config.max_total_cost_usd, why)
    if config.min_macro_f1 is not None:
        yield _at_least(MACRO_F1, macro_f1(tables), config.min_macro_f1, _NO_CLASSES)
    for kind, floors, present in (
        ("tag", config.min_tag_pass_rate, summary.tags),
        ("metric", config.min_metric_pass_rate, summary.metrics),
    ):
        for name, floor in floors.items():
            rate = present[name].pass_rate if name in present else None
            yield _at_least(f"{kind}_pass_rate:{name}", rate, floor, _absent(kind, name, present))
    judge, live = summary.judge or {}, summary.live or {}
    if judge:
        unavailable = judge["unavailable_scores"]
        yield _at_most("judge_unavailable_scores", unavailable, config.max_judge_unavailable_scores)
    unpriced = "a judge's score has no cost" if judge else "there are no judge scores"
    yield _at_most("judge_total_cost_usd", judge.get("total_cost_usd"), config.max_judge_cost_usd, unpriced)
    unsampled = "no case was judged with samples above 1"
    yield _at_least("min_judge_agreement", judge.get("min_agreement"), config.min_judge_agreement, unsampled)
    recorded = "the run was not live"
    yield _at_most("timed_out_cases", live.get("timed_out_cases"), config.max_timed_out_cases, recorded)
    yield _at_most("target_error_cases", live.get("error_cases"), config.max_target_error_cases, recorded)


def _at_least(key: str, observed: float | None, limit: float | None, unknown: str) -> Finding | None:
    return None if limit is None else _hold(key, observed, limit, True, unknown)


def _at_most(key: str, observed: float | None, limit: float | None, unknown: str = "") -> Finding | None:
    return None if limit is None else _hold(key, observed, limit, False, unknown)


def _absent(kind: str, name: str, present: Summary) -> str:
    if name in present:
        return "it applied to no case"
    return f"the run has no {kind} {name!r}.{suggestion(name, present)}".removesuffix(".")
