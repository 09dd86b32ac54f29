"""Pass rates and scores: overall, by group, and over repeated attempts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..tables.tables import Tables
from .groups import Grouping, grouping
from .intervals import Estimate, estimate, group_means, paired_interval, wilson

if TYPE_CHECKING:
    import pandas as pd


class MetricSummary(NamedTuple):
    """One scorer's results. `scored` counts trials, `errors` among them; `skipped` counts the others."""

    name: str
    estimate: Estimate | None
    scored: int
    errors: int
    skipped: int
    decides: bool


def metrics(tables: Tables) -> list[MetricSummary]:
    """Return each scorer's mean over cases."""
    scores, finished = tables.scores, int(tables.case_trials.sum())
    deciding = set(np.flatnonzero(np.bincount(scores.metric[scores.required])).tolist())
    broken = np.unique(scores.trial[scores.broken] * len(scores.metrics) + scores.metric[scores.broken])
    errors = np.bincount(broken % max(len(scores.metrics), 1), minlength=len(scores.metrics))
    found = []
    for code, (name, values) in enumerate(scores.columns.items()):
        scored = int((~np.isnan(values)).sum())
        mean = estimate(tables.case_scores[name])
        found.append(
            MetricSummary(name, mean, scored, int(errors[code]), finished - scored, code in deciding)
        )
    return found


def metrics_frame(tables: Tables) -> pd.DataFrame:
    """Return `metrics` as a frame indexed by scorer."""
    import pandas as pd

    rows = [
        (m.name, *(m.estimate or [np.nan] * 3)[:3], m.scored, m.errors, m.skipped) for m in metrics(tables)
    ]
    columns = ["scorer", "mean", "ci_low", "ci_high", "scored", "errors", "skipped"]
    return pd.DataFrame(rows, columns=columns).set_index("scorer")


@dataclass
class Breakdown:
    """For each group that has a finished trial: its label, and a value in each column."""

    names: list[str]
    labels: list[Any]
    columns: dict[str, np.ndarray]

    def frame(self) -> pd.DataFrame:
        """Return it as a frame indexed by the labels."""
        import pandas as pd

        if len(self.names) == 1:
            return pd.DataFrame(self.columns, index=pd.Index(self.labels, name=self.names[0]))
        return pd.DataFrame(self.columns, index=pd.MultiIndex.from_tuples(self.labels, names=self.names))


def breakdown(tables: Tables, by: str | Sequence[str] = "tag", with_scores: bool = True) -> Breakdown:
    """Return each group's cases, trials, pass rate with its interval, and mean of each scorer."""
    groups = grouping(tables, by)
    size = len(groups.labels)
    passed = groups.member_means(tables.passed, tables.case_passed)
    rate, decided = group_means(groups.group, passed, size)
    trials = tables.case_trials[groups.case] if groups.member is None else np.bincount(groups.member)
    columns = {
        "cases": np.bincount(groups.group, None, size),
        "trials": np.bincount(groups.group, trials, size).astype(np.int64),
        "pass_rate": rate,
    }
    columns["ci_low"], columns["ci_high"] = wilson(rate, decided)
    if groups.names == ["tool"]:
        columns |= _within_case(tables, groups, passed)
    for name, values in tables.scores.columns.items() if with_scores else ():
        means = groups.member_means(values, tables.case_scores[name])
        columns[f"score_{name}" if name in columns else name] = group_means(groups.group, means, size)[0]
    shown = np.flatnonzero(columns["cases"])
    return Breakdown(
        groups.names, [groups.labels[at] for at in shown], {k: v[shown] for k, v in columns.items()}
    )


def _within_case(tables: Tables, groups: Grouping, passed: np.ndarray) -> dict[str, np.ndarray]:
    """Compare attempts that called a tool with attempts at the same case that did not.

    The pooled rate mostly tells which cases call the tool. This difference holds the case fixed.
    """
    assert groups.trial is not None and groups.member is not None
    counted = ~np.isnan(tables.passed)
    attempts = np.bincount(tables.rows[counted], minlength=len(tables.cases))[groups.case]
    inside = np.bincount(groups.member, counted[groups.trial], len(groups.case))
    with np.errstate(invalid="ignore", divide="ignore"):
        others = (tables.case_passed[groups.case] * attempts - passed * inside) / (attempts - inside)
    differences = np.where(attempts > inside, passed - others, np.nan)
    delta, cases = group_means(groups.group, differences, len(groups.labels))
    squares = group_means(groups.group, differences**2, len(groups.labels))[0]
    low, high = paired_interval(delta * cases, squares * cases, cases)
    return {
        "within_case_delta": delta,
        "within_case_low": low,
        "within_case_high": high,
        "within_case_cases": cases,
    }


def reliability(tables: Tables) -> pd.DataFrame:
    """Return, for each k, the chance that some and that all of k attempts pass.

    Both are unbiased, and are averaged over the cases that have at least k attempts.
    """
    import pandas as pd

    counted = ~np.isnan(tables.passed)
    attempts = np.bincount(tables.rows[counted])
    passes = np.bincount(tables.rows[counted], tables.passed[counted]).astype(np.int64)
    most = int(attempts.max(initial=0))
    kinds, weights = np.unique(attempts * (most + 1) + passes, return_counts=True)
    total, good = np.divmod(kinds, most + 1)
    none_pass, all_pass, rows = np.ones(len(kinds)), np.ones(len(kinds)), []
    for k in range(1, most + 1):
        left = np.maximum(total - k + 1, 1)
        all_pass = all_pass * np.maximum(good - k + 1, 0) / left
        none_pass = none_pass * np.maximum(total - good - k + 1, 0) / left
        enough = weights * (total >= k)
        rows.append(
            (k, 1 - np.average(none_pass, weights=enough), np.average(all_pass, weights=enough), enough.sum())
        )
    return pd.DataFrame(rows, columns=["k", "pass_at_k", "pass_all_k", "cases"]).set_index("k")


def latency_percentiles(latency: np.ndarray) -> tuple[float | None, float | None]:
    """Return the median and the 95th percentile of the latencies that are known."""
    latency = latency[~np.isnan(latency)]
    if not len(latency):
        return None, None
    median, slow = np.percentile(latency, [50, 95])
    return float(median), float(slow)
