"""The pass rate and each scorer's mean by group, as the Breakdown view draws them."""

from __future__ import annotations

import numpy as np

from ...analysis.breakdown import breakdown
from ...analysis.groups import Grouping
from ...analysis.intervals import estimate, group_means, wilson
from ...tables.tables import Tables
from ..words import decimal, percent, percent_range, points
from .replies import Breakdown, Cell, MetricCells
from .source import MAX_CHOICES

MAX_SCORERS = 12


def by_group(tables: Tables, groups: Grouping) -> Breakdown:
    """Return each metric, with intervals, for the largest groups."""
    sizes = np.bincount(groups.group, minlength=len(groups.labels))
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_CHOICES, np.count_nonzero(sizes))])
    scorers: list[str | None] = [*[None] * bool(estimate(tables.case_passed)), *tables.case_scores]
    metrics = [_cells(tables, groups, shown, scorer) for scorer in scorers[: MAX_SCORERS + 1]]
    return {
        "labels": [groups.labels[at] for at in shown],
        "metrics": metrics,
        "within": _within_case(tables) if groups.names == ["tool"] and len(shown) < MAX_CHOICES else None,
        "unit": None,
        "more_groups": int(np.count_nonzero(sizes)) - len(shown),
        "more_scorers": len(scorers) - len(metrics),
    }


def _cells(tables: Tables, groups: Grouping, shown: np.ndarray, scorer: str | None) -> MetricCells:
    values = tables.passed if scorer is None else tables.scores.columns[scorer]
    case_means = tables.case_passed if scorer is None else tables.case_scores[scorer]
    mean, cases = group_means(groups.group, groups.member_means(values, case_means), len(groups.labels))
    cells = zip(*(column[shown].tolist() for column in (mean, *wilson(mean, cases), cases)))
    whole_run = estimate(case_means)
    return {
        "scorer": scorer,
        "graded": False,
        "lower_is_better": False,
        "ticks": ["0%", "50%", "100%"] if scorer is None else ["0", "0.5", "1"],
        "overall": whole_run and _cell(scorer is None, *whole_run),
        "cells": [_cell(scorer is None, *cell) for cell in cells],
    }


def _cell(rate: bool, mean: float, low: float, high: float, cases: int) -> Cell | None:
    if not cases:
        return None
    words = (percent(mean), percent_range(low, high)) if rate else (decimal(mean), f"{low:.2f}-{high:.2f}")
    return round(mean, 4), round(low, 4), round(high, 4), cases, *words


def _within_case(tables: Tables) -> list[str] | None:
    """Return each tool's effect within a case, if any case has attempts with and without a tool."""
    columns = breakdown(tables, "tool", with_scores=False).columns
    effects = zip(*(columns[f"within_case_{part}"] for part in ("delta", "low", "high", "cases")))
    said = [f"{points(d)} ({points(low)} to {points(high)})" if n else "–" for d, low, high, n in effects]
    return said if columns["within_case_cases"].any() else None
