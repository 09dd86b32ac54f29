"""Pass rates and metrics: overall, by group, and over repeated attempts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from ..tables.tables import Tables
from .groups import Grouping, grouping
from .intervals import NO_ESTIMATE, Estimate, Sample, group_means, picked
from .measure import Measure, measure, passing, scorer_measures


class MetricSummary(NamedTuple):
    """One scorer's results, in trials.

    Attributes:
        scored: Those in the mean.
        errors: Those on which the scorer raised.
        skipped: Those to which it did not apply.
    """

    name: str
    measure: Measure
    scored: int
    errors: int
    skipped: int
    decides: bool


def metrics(tables: Tables) -> list[MetricSummary]:
    """Return each scorer's measure, with every finished trial accounted for."""
    scores, finished = tables.scores, int(tables.case_trials.sum())
    deciding = set(np.flatnonzero(np.bincount(scores.metric[scores.required])).tolist())
    broken = np.unique(scores.trial[scores.broken] * len(scores.metrics) + scores.metric[scores.broken])
    errors = np.bincount(broken % max(len(scores.metrics), 1), minlength=len(scores.metrics))
    found = []
    for code, (name, measured) in enumerate(zip(scores.metrics, scorer_measures(tables))):
        scored = int((~np.isnan(measured.values)).sum())
        skipped = finished - scored - len(measured.crashed)
        found.append(MetricSummary(name, measured, scored, int(errors[code]), skipped, code in deciding))
    return found


def metrics_frame(tables: Tables) -> pd.DataFrame:
    """Return `metrics` as a frame indexed by scorer."""
    rows = []
    for name, measured, scored, errors, skipped, _ in metrics(tables):
        mean, low, high, _ = measured.estimate or NO_ESTIMATE
        rows.append((name, mean, low, high, scored, errors, skipped, len(measured.crashed)))
    columns = ["scorer", "mean", "ci_low", "ci_high", "scored", "errors", "skipped", "crashed"]
    return pd.DataFrame(rows, columns=columns).set_index("scorer")


@dataclass
class Breakdown:
    """For each group that has a finished trial: its label, and a value in each column."""

    names: list[str]
    labels: list[Any]
    columns: dict[str, np.ndarray]

    def frame(self) -> pd.DataFrame:
        """Return it as a frame indexed by the labels."""
        if len(self.names) == 1:
            return pd.DataFrame(self.columns, index=pd.Index(self.labels, name=self.names[0]))
        return pd.DataFrame(self.columns, index=pd.MultiIndex.from_tuples(self.labels, names=self.names))


def breakdown(
    tables: Tables, by: str | Sequence[str] = "tag", with_scores: bool = True, metric: str | None = None
) -> Breakdown:
    """Return each group's size, its pass rate or `mean` with the interval, and each scorer's mean."""
    groups, measured = grouping(tables, by), measure(tables, metric)
    size, found = len(groups.labels), measured.by_group(groups)
    trials = tables.case_trials[groups.case] if groups.member is None else np.bincount(groups.member)
    columns = {
        "cases": np.bincount(groups.group, None, size),
        "trials": np.bincount(groups.group, trials, size).astype(np.int64),
        "pass_rate" if measured.name is None else "mean": found.mean,
        "ci_low": found.low,
        "ci_high": found.high,
    }

    def means(values: np.ndarray, case_means: np.ndarray) -> np.ndarray:
        return group_means(groups.group, groups.member_means(values, case_means), size)[0]

    if len(measured.crashed):
        columns["crashed"] = groups.count(measured.crashed, tables)
    if measured.name is not None:
        columns["pass_rate"] = means(tables.passed, tables.case_passed)
    if groups.names == ["tool"]:
        columns |= _within_case(measured, groups)
    for name, values in tables.scores.columns.items() if with_scores else ():
        columns[f"score_{name}" if name in columns else name] = means(values, tables.case_scores[name])
    if measured.name is not None:
        columns.setdefault(measured.name, found.mean)
    shown = np.flatnonzero(columns["cases"])
    return Breakdown(
        groups.names, [groups.labels[at] for at in shown], {k: v[shown] for k, v in columns.items()}
    )


def weakest(measured: Measure, groups: Grouping, most: int) -> list[tuple[object, Estimate]]:
    """Return the labels and estimates of the weakest groups, worst first.

    Among many groups the worst means are mostly those of a case or two. So if not all fit, half of the
    places go to the worst means, and the rest to the groups that are most surely weak.
    """
    found = measured.by_group(groups)
    known = np.flatnonzero(found.cases)
    order = known[np.lexsort((-found.cases[known], found.mean[known] * measured.sign))].tolist()
    at_best = found.high if measured.sign > 0 else -found.low
    rest = np.array(order[most // 2 :], np.int64)
    chosen = {
        *order[: most // 2],
        *rest[np.argsort(at_best[rest], kind="stable")[: most - most // 2]].tolist(),
    }
    return [(groups.labels[at], one) for at in order if at in chosen and (one := found.at(at))]


def _within_case(measured: Measure, groups: Grouping) -> dict[str, np.ndarray]:
    """Compare attempts that called a tool with attempts at the same case that did not.

    The pooled mean mostly tells which cases call the tool. This difference holds the case fixed.
    """
    assert groups.trial is not None and groups.member is not None
    tables, counted = measured.tables, ~np.isnan(measured.values)
    with_tool = groups.member_means(measured.values, measured.case_means)
    attempts = np.bincount(tables.rows[counted], minlength=len(tables.cases))[groups.case]
    inside = np.bincount(groups.member, counted[groups.trial], len(groups.case))
    with np.errstate(invalid="ignore", divide="ignore"):
        without = (measured.case_means[groups.case] * attempts - with_tool * inside) / (attempts - inside)
    clusters = picked(tables.clusters, groups.case)
    differences = np.where(attempts > inside, with_tool - without, np.nan)
    found = measured.changes(
        Sample(differences, clusters, groups.group, len(groups.labels)), measured.is_rate
    )
    return dict(zip((f"within_case_{part}" for part in ("delta", "low", "high", "cases")), found))


class Reliability(NamedTuple):
    """The chance that some, and that all, of k attempts pass."""

    k: int
    some: Estimate
    every: Estimate


def reliability_by_k(tables: Tables, only_last: bool = False) -> list[Reliability]:
    """Return pass@k and pass^k for each k. Both are unbiased, over the cases with at least k attempts."""
    counted = ~np.isnan(tables.passed)
    rows, passed = (
        (tables.rows, tables.passed) if counted.all() else (tables.rows[counted], tables.passed[counted])
    )
    total, good = np.bincount(rows, None, len(tables.cases)), np.bincount(rows, passed, len(tables.cases))
    most, found = int(total.max(initial=0)), []
    none_pass = all_pass = np.ones(len(total))
    for k in range(1, most + 1):
        left = np.where(total >= k, total - k + 1, np.nan)
        all_pass = all_pass * np.maximum(good - k + 1, 0) / left
        none_pass = none_pass * np.maximum(total - good - k + 1, 0) / left
        if k == most or not only_last:
            some, every = (
                passing(tables).estimates(v, tables.clusters).at(0) for v in (1 - none_pass, all_pass)
            )
            assert some and every
            found.append(Reliability(k, some, every))
    return found


def reliability(tables: Tables) -> pd.DataFrame:
    """Return `reliability_by_k` as a frame indexed by k."""
    rows = [(k, *some[:3], *every) for k, some, every in reliability_by_k(tables)]
    columns = [f"{name}{end}" for name in ("pass_at_k", "pass_all_k") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["k", *columns, "cases"]).set_index("k")


def latency_percentiles(latency: np.ndarray) -> tuple[float | None, float | None]:
    """Return the median and the 95th percentile of the latencies that are known."""
    latency = latency[~np.isnan(latency)]
    if not len(latency):
        return None, None
    median, slow = np.percentile(latency, [50, 95])
    return float(median), float(slow)
