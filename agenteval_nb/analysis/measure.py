"""One thing that is measured of a run: passing, a scorer's value, or what its trials used.

Reports, breakdowns, comparisons, leaderboards, gates and figures all take a `Measure`, so that its scale,
its crashes and the run's clusters are treated alike everywhere.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._util.errors import InputError, suggestion
from ..model.score import BUILTIN_EVALUATOR, ZERO_TO_ONE, Metric
from ..model.trial import UNANSWERED
from ..tables.tables import Tables
from .classes import MACRO_F1
from .groups import Grouping
from .intervals import Estimate, Estimates, Sample, known, picked
from .sequential import anytime_estimates

USAGE = {
    name: Metric(name, (0.0, None), "lower", {"cost_usd": "USD", "latency_ms": "ms"}.get(name))
    for name in ("cost_usd", "latency_ms", "tokens", "input_tokens", "output_tokens", "tool_calls")
}


class Measure:
    """A value for each trial, on one scale.

    Attributes:
        name: The metric's name, or None for passing.
        scale: Its range, direction and unit.
        values: For each trial its value, or NaN if it has none.
        crashed: The positions of the trials that gave no value because the agent or the scorer failed.
            On a scale with a worst value there are none, since they take that value.
        unknown: Why the values are not the whole of what was used, if they are not.
    """

    def __init__(
        self,
        tables: Tables,
        name: str | None,
        values: np.ndarray,
        scale: Metric = ZERO_TO_ONE,
        crashed: np.ndarray | None = None,
        unknown: str | None = None,
    ) -> None:
        self.tables, self.name, self.values, self.scale, self.unknown = tables, name, values, scale, unknown
        self.crashed = np.zeros(0, np.int64) if crashed is None else crashed

    @property
    def sign(self) -> int:
        """1 if higher is better, and otherwise -1."""
        return 1 if self.scale.better == "higher" else -1

    @property
    def width(self) -> float | None:
        """The distance from the worst value to the best, unless an end is open."""
        low, high = self.scale.range
        return None if low is None or high is None else high - low

    @cached_property
    def is_rate(self) -> bool:
        """Whether every value is a yes or a no, as opposed to a grade."""
        if self.name is None:
            return True
        return self.scale.range == (0, 1) and not ((self.values > 0) & (self.values < 1)).any()

    @cached_property
    def case_means(self) -> np.ndarray:
        """For each case, the mean over its attempts."""
        tables = self.tables
        if self.name is None:
            return tables.case_passed
        shared = self.values is tables.scores.columns.get(self.name)
        return tables.case_scores[self.name] if shared else tables.case_means(self.values)

    @cached_property
    def mean(self) -> float | None:
        """The mean over cases, or None if no case has a value."""
        return known(Sample(self.case_means).mean[0])

    @cached_property
    def estimate(self) -> Estimate | None:
        """The same with its interval."""
        return self.estimates(self.case_means, self.tables.clusters).at(0)

    def by_group(self, groups: Grouping) -> Estimates:
        """Return the mean and its interval for each of `groups.labels`."""
        values = groups.member_means(self.values, self.case_means)
        return self.estimates(
            values, picked(self.tables.clusters, groups.case), groups.group, len(groups.labels)
        )

    def changes(self, differences: Sample, is_rate: bool) -> Estimates:
        """Return the mean and interval of paired differences in it. `is_rate` is of both sides."""
        if is_rate:
            return differences.rate_changes()
        values = self.case_means[~np.isnan(self.case_means)]
        spread = float(values.std()) if len(values) and values.min() < values.max() else 0.0
        return differences.changes(self.width, spread or self.width or abs(self.mean or 0.0))

    def has_scale_of(self, other: Measure) -> bool:
        """Whether its values can be set against another measure's."""
        return dataclasses.replace(self.scale, name=other.scale.name) == other.scale

    def estimates(
        self,
        values: np.ndarray,
        clusters: np.ndarray | None,
        group: np.ndarray | None = None,
        groups: int = 1,
    ) -> Estimates:
        """Return the mean and interval of some cases' values, in one group or in several."""
        low, high = self.scale.range
        if self.tables.stopped and low is not None and high is not None:
            return anytime_estimates(
                values, clusters, self.tables.largest_cluster, (low, high), group, groups
            )
        sample = Sample(values, clusters, group, groups)
        return sample.rates() if self.is_rate else sample.means(self.scale.range)


def passing(tables: Tables) -> Measure:
    """Return the measure whose mean is the pass rate."""
    return Measure(tables, None, tables.passed)


def find_measure(tables: Tables, name: str) -> Measure | None:
    """Return a scorer's measure, or one of `USAGE`, or None if the run has none of that name."""
    column = tables.scores.measured(name)
    if column is not None:
        return Measure(tables, name, *column)
    return _usage(tables, name) if name in USAGE else None


def measure(tables: Tables, name: str | None = None) -> Measure:
    """Return the measure of that name. By default, the pass rate, or without one the run's first metric.

    Raises:
        InputError: If the run has no such metric.
    """
    if name is None:
        name = None if has_pass_rate(tables) else next(iter(_own_metrics(tables)), None)
    if name is None or (name == "pass_rate" and name not in tables.scores.metrics):
        return passing(tables)
    found = find_measure(tables, name) if isinstance(name, str) else None
    if name == MACRO_F1 and found is None:
        raise InputError(
            f"{MACRO_F1} is a figure of a whole run, and has no value for a case. "
            "Read it with score(), or hold it to a limit with check()."
        )
    if found is None:
        names = [*tables.scores.metrics, *USAGE]
        raise InputError(
            f"The run {tables.experiment.name} has no metric {name!r}.{suggestion(name, names)} "
            f"It has {', '.join(names[:20])}."
        )
    return found


def scorer_measures(tables: Tables) -> list[Measure]:
    """Return the measure of each scorer."""
    return [measure(tables, name) for name in tables.scores.metrics]


def has_pass_rate(tables: Tables) -> bool:
    """Whether any trial passed or failed."""
    return not np.isnan(tables.case_passed).all()


def common_metric(runs: Sequence[Tables]) -> str | None:
    """Return the metric by which runs are compared when none is named, or None for passing.

    It is the first that they share if one of them has no pass rate, and the first graded one if nothing
    passed in any of them, since 0% against 0% says nothing.
    """
    rated = all(map(has_pass_rate, runs))
    if rated and any(run.counts["passed"] for run in runs):
        return None
    first, *others = map(_own_metrics, runs)
    shared = [name for name in first if all(name in names for names in others)]
    if rated:
        shared = [name for name in shared if not all(measure(run, name).is_rate for run in runs)]
    return next(iter(shared), None)


def _own_metrics(tables: Tables) -> list[str]:
    """Return the metrics that have a value, with the user's before those that need no scorer."""
    scores = tables.scores
    valued = [name for name, values in scores.columns.items() if not np.isnan(values).all()]
    return sorted(valued, key=lambda name: scores.examples[name].evaluator == BUILTIN_EVALUATOR)


def _usage(tables: Tables, name: str) -> Measure:
    """Return what trials used. One that crashed has no value: stopping early is not being cheap or fast."""
    usage, unknown = tables.usage, None
    if name == "cost_usd":
        unknown = usage.unknown_because
        values = usage.cost if unknown else np.nan_to_num(usage.cost)
    elif name == "latency_ms":
        values = tables.latency
    elif name == "tokens":
        values = usage.input_tokens + usage.output_tokens
    else:
        values = getattr(usage, name)
    crashed = tables.has_status(*UNANSWERED)
    values = np.where(crashed | tables.has_status("cancelled"), np.nan, values)
    return Measure(tables, name, values, USAGE[name], np.flatnonzero(crashed), unknown)
