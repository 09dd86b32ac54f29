"""Holding a run to limits: the logic of both `check()` and `evaluate_gate`."""

from __future__ import annotations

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
    for key, observed, limit, at_least, unknown in _limits(tables, summary, config):
        if limit is not None:
            found.append(_hold(key, observed, limit, at_least, unknown))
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


def _limits(
    tables: Tables, summary: Summary, config: GateConfig
) -> Iterator[tuple[str, float | None, float | None, bool, str]]:
    """Yield each limit's key, observed value, bound, whether it is a floor, and why it may be unknown."""
    untimed = int((np.isnan(tables.latency) & ~tables.has_status("error", "cancelled")).sum())
    latency = None if untimed else summary.average_latency_ms
    yield (
        "pass_rate",
        summary.pass_rate,
        config.min_pass_rate,
        True,
        "no trial passed or failed",
    )
    yield (
        "average_score",
        summary.average_score,
        config.min_average_score,
        True,
        "there is no score from 0 to 1",
    )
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
    if config.min_macro_f1 is not None:
        yield MACRO_F1, macro_f1(tables), config.min_macro_f1, True, _NO_CLASSES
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
