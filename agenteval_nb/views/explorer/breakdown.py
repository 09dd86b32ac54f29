"""Figures by group, as the explorer draws them: a run's metrics and classes, and a comparison's changes."""

from collections.abc import Iterable

import numpy as np

from ...analysis import classes
from ...analysis.breakdown import breakdown
from ...analysis.comparison import Change, Paired
from ...analysis.groups import Grouping
from ...analysis.intervals import Estimate
from ...analysis.measure import Measure, has_pass_rate, measure, passing, scorer_measures
from ...tables.tables import Tables
from ..comparison import metric_wording, reach_of, wording_of
from ..document import TONES
from ..scales import Wording
from ..words import decimal, points
from .replies import Breakdown, Cell, ChangeRow, Changes, Confusion, MetricCells
from .source import MAX_CHOICES
from .texts import name

MAX_SCORERS = 12
_USAGE_SORTS = {"cost_usd": "cost", "latency_ms": "latency"}


def by_group(tables: Tables, groups: Grouping) -> Breakdown:
    """Return each metric, with intervals, for the largest groups. The run's leading metric is first."""
    sizes = np.bincount(groups.group, minlength=len(groups.labels))
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_CHOICES, np.count_nonzero(sizes))])
    lead = measure(tables).name
    scorers = sorted(scorer_measures(tables), key=lambda one: one.name != lead)
    used = [measure(tables, key) for key in _USAGE_SORTS if key not in tables.scores.metrics]
    measures = [
        *[passing(tables)] * has_pass_rate(tables),
        *scorers[:MAX_SCORERS],
        *(one for one in used if one.mean and not one.unknown),
    ]
    clustered_by = tables.experiment.clustered_by
    return {
        "labels": [groups.labels[at] for at in shown],
        "metrics": [_cells(one, groups, shown) for one in measures],
        "within": _within_case(tables) if groups.names == ["tool"] and len(shown) < MAX_CHOICES else None,
        "unit": None if tables.clusters is None else name(clustered_by or "repeated input"),
        "more_groups": int(np.count_nonzero(sizes)) - len(shown),
        "more_scorers": len(scorers[MAX_SCORERS:]),
    }


def _cells(measured: Measure, groups: Grouping, shown: np.ndarray) -> MetricCells:
    words, estimates = Wording(measured), measured.by_group(groups)
    found = [estimates.at(at) for at in shown.tolist()]
    start, end = words.extent(filter(None, [measured.estimate, *found]))
    is_scorer = measured.name in measured.tables.scores.metrics
    sort = f"score:{measured.name}" if is_scorer else _USAGE_SORTS.get(str(measured.name))

    def cell(one: Estimate | None) -> Cell | None:
        if one is None or not one.cases:
            return None
        places = (np.array(one[:3]) - start) / (end - start or 1)
        mean, low, high = np.where(np.isnan(places), (0, 0, 1), places).round(4).tolist()
        return mean, low, high, one.cases, words.value(one.mean), words.span(one.low, one.high)

    return {
        "scorer": measured.name,
        "in_map": is_scorer,
        "sort": None if measured.is_rate else sort,
        "lower_is_better": measured.sign < 0,
        "ticks": [words.value(tick) for tick in (start, (start + end) / 2, end)],
        "overall": cell(measured.estimate),
        "cells": list(map(cell, found)),
    }


def _within_case(tables: Tables) -> list[str] | None:
    """Return each tool's effect within a case, if any case has attempts with and without a tool."""
    columns = breakdown(tables, "tool", with_scores=False).columns
    effects = zip(*(columns[f"within_case_{part}"] for part in ("delta", "low", "high", "cases")))
    said = [f"{points(d)} ({points(low)} to {points(high)})" if n else "–" for d, low, high, n in effects]
    return said if columns["within_case_cases"].any() else None


def by_class(found: classes.Confusion) -> Confusion:
    """Return the confusion matrix, with each class's precision, recall and F1."""
    figures = zip(*(found.figures[key].tolist() for key in ("precision", "recall", "f1")))
    return {
        "expected": found.classes,
        "answered": found.columns,
        "counts": found.counts.tolist(),
        "classes": [(decimal(precision), decimal(recall), decimal(f1)) for precision, recall, f1 in figures],
        "summary": f"Macro-F1 is {decimal(found.macro_f1)}.",
    }


def changes_by_group(paired: Paired, grouping: Grouping | None) -> Changes:
    """Return the change overall, in each scorer, and in the largest groups, with the worst first."""
    words, found, total = wording_of(paired), [], 0
    if grouping is not None:
        groups = paired.breakdown(grouping)
        cases, *values, _, verdicts = groups.columns.values()
        largest, total = np.argsort(-cases, kind="stable")[:MAX_CHOICES], len(cases)
        for at in largest[np.argsort(values[2][largest] * paired.measure.sign, kind="stable")].tolist():
            found.append(
                (groups.labels[at], Change._make([*(one[at] for one in values), cases[at]]), verdicts[at])
            )
    reach = _reach([paired.change, *(change for _, change, _ in found)])
    scorers = [
        (metric_wording(paired, key), change) for key, change in list(paired.metrics.items())[:MAX_CHOICES]
    ]
    usual = _reach(change for own, change in scorers if own.scale.range == (0, 1))
    return {
        "overall": _change_row("All cases", paired.change, words, reach, paired.verdict),
        "groups": [_change_row(label, change, words, reach, verdict) for label, change, verdict in found],
        "more_groups": total - len(found),
        "scorers": [
            _change_row(own.name, change, own, usual if own.scale.range == (0, 1) else _reach([change]))
            for own, change in scorers
        ],
    }


def _reach(changes: Iterable[Change]) -> float:
    """Return how far from zero an axis must go to hold some changes."""
    return reach_of(value for change in changes for value in change[2:5])


def _change_row(label: str, change: Change, words: Wording, reach: float, verdict: str = "") -> ChangeRow:
    before, after, delta, low, high = map(float, change[:5])
    gain, *ends = (np.array([delta, low, high]) / reach * words.sign).tolist()
    return {
        "label": label,
        "cases": int(change.cases),
        "range": [gain if gain == gain else 0, *([-1, 1] if np.isnan(ends).any() else sorted(ends))],
        "words": [words.value(before), words.value(after), words.amount(delta), words.change_span(low, high)],
        "verdict": "" if verdict == "inconclusive" else verdict,
        "tone": TONES.get(verdict, "plain"),
    }
