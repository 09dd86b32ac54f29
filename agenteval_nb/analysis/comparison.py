"""Whether one run is better than another, on the cases that they share."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from .._util.errors import InputError
from ..model.experiment import Experiment, Outcome
from ..tables.clusters import joined
from ..tables.columns import runs_from
from ..tables.tables import Tables
from .breakdown import Breakdown
from .comparability import Side, caveats, obstacles
from .groups import Grouping, grouping
from .intervals import Sample, Z, known, picked
from .measure import USAGE, Measure, common_metric, has_pass_rate, measure, passing
from .paired_test import PairedTest
from .pairing import pair_cases, why_none_shared
from .significance import ALPHA, holm, verdict_of

FLIPS = ("fixed", "broken", "flaky")
_Z_POWER = 0.8416212335729143  # 80% power
_MAX_DEFAULT_GROUPS = 50
_ROUNDING = 1e-12


class Change(NamedTuple):
    """A value's mean in both runs, over the paired cases that have it in both, and the change's interval."""

    baseline: float
    new: float
    delta: float
    low: float
    high: float
    cases: int


class Paired:
    """Two runs, case by case.

    Attributes:
        new, old: The run, and its baseline.
        metric: The metric that is compared, or None for passing.
        measure, old_measure: That metric in each run.
        is_rate: Whether it is a yes or a no in both, so that a change is in points.
        new_rows, old_rows: For each pair, its case's row in each run.
        new_means, old_means: For each pair, the mean over its attempts in each run.
        clusters: For each pair, its cluster by both runs' clusters. None if every pair is alone.
        stopped, alpha: Those of `PairedTest`.
        obstacles: Why the runs cannot be compared, which makes any verdict `inconclusive`.
        unscored: In a comparison of pass rates, how many shared cases have an unscored trial.

    Raises:
        InputError: If the runs share no case, or one lacks the metric.
    """

    def __init__(self, new: Tables, old: Tables, metric: str | None = None) -> None:
        self.new, self.old, self._named = new, old, metric is not None
        self.pairs = pairs = pair_cases(new, old)
        self._test = test = PairedTest([new, old])
        self.stopped, self.alpha = test.stopped, test.alpha
        metric = _default_metric(new, old) if metric is None else metric
        self.measure, self.old_measure = (
            passing(r) if metric is None else measure(r, metric) for r in (new, old)
        )
        self.metric, self.is_rate = self.measure.name, self.measure.is_rate and self.old_measure.is_rate
        ours, theirs = self.measure.case_means[pairs.new], self.old_measure.case_means[pairs.old]
        scored = ~np.isnan(ours + theirs)
        self.new_rows, self.old_rows = pairs.new[scored], pairs.old[scored]
        self.new_means, self.old_means = ours[scored], theirs[scored]
        self._all_clusters = joined(picked(new.clusters, pairs.new), picked(old.clusters, pairs.old))
        self.clusters = picked(self._all_clusters, scored)
        change = self.change_in(self.measure, self.old_measure)
        if change is None:
            raise InputError(self._why_no_pairs())
        self.change, self.differences = change, _differences(self.new_means, self.old_means)
        self.p_value = self._test.p_value(self.measure, self.differences, self.clusters)
        self._sides = (
            Side("this run", self.measure, self.new_rows),
            Side("the baseline", self.old_measure, self.old_rows),
        )
        self.obstacles = obstacles(*self._sides, pairs)
        if self._rests_on_provider():
            self.obstacles.append(
                "it depends on trials that failed after a provider's refusal or limit "
                f"({len(new.provider_limited):,} here, {len(old.provider_limited):,} in the baseline): "
                "run those again"
            )
        self.unscored = (
            0 if self.metric else int((new.case_unscored[pairs.new] | old.case_unscored[pairs.old]).sum())
        )
        self.verdict = self.verdict_at(self.p_value, change.low, change.high)
        if self.rests_on_unscored:
            self.verdict = "inconclusive"

    def verdict_at(self, p_value: float, low: float, high: float) -> str:
        """Return the verdict of a p-value and an interval, unless the runs cannot be compared."""
        if self.obstacles:
            return "inconclusive"
        return verdict_of(p_value, low, high, self.measure.sign, self.alpha)

    def outcome(self) -> Outcome:
        """Return what a run stores of its comparison with its baseline."""
        before, after, _, low, high, cases = self.change
        warnings = [text for text in self.warnings if text not in self._stops]
        name = self.old.experiment.name
        name = "the baseline" if name in (self.new.experiment.name, Experiment().name) else name
        return Outcome(
            name, self.metric, self.verdict, cases, before, after, known(low), known(high), warnings
        )

    @cached_property
    def rests_on_unscored(self) -> bool:
        """Whether the verdict would be another if unscored trials counted as failures."""
        return bool(self.unscored) and self._turns_on(lambda run: run.has_status("unscored"), 0.0)

    def _rests_on_provider(self) -> bool:
        """Whether it would be another had the trials that a provider limited passed, or been left out."""
        limited = len(self.new.provider_limited) + len(self.old.provider_limited)
        return bool(limited) and self._turns_on(
            lambda run: run.provider_limited, np.nan if self.metric else 1.0
        )

    def _turns_on(self, trials: Callable[[Tables], np.ndarray], value: float) -> bool:
        """Whether the verdict changes when some trials of both runs are given another value."""
        means = []
        for measured, rows in ((self.measure, self.pairs.new), (self.old_measure, self.pairs.old)):
            values = measured.values.copy()
            values[trials(measured.tables)] = value
            means.append(measured.tables.case_means(values)[rows])
        differences = _differences(*means)
        _, low, high, _ = self._test.changes(self.measure, self.is_rate, differences, self._all_clusters)
        other = self.verdict_at(
            self._test.p_value(self.measure, differences, self._all_clusters), low[0], high[0]
        )
        return other != self.verdict_at(self.p_value, self.change.low, self.change.high)

    def _why_no_pairs(self) -> str:
        if len(self.pairs.new):
            if self.metric is None:
                return "No case has a pass or a fail in both runs. Name a metric that both have with metric=."
            unknown = self.measure.unknown or self.old_measure.unknown
            return f"No case has {self.metric} in both runs{f': {unknown}' if unknown else ''}."
        return why_none_shared(self.new, self.old, self.pairs)

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting the verdict."""
        said = [f"No verdict, because {obstacle}." for obstacle in self.obstacles]
        if self.rests_on_unscored:
            said.append(
                f"No verdict, because it depends on whether unscored cases ({self.unscored:,}) failed."
            )
        by_default = self.metric and not (self._named or self.stopped)
        if by_default and has_pass_rate(self.new) and has_pass_rate(self.old):
            said.append(f"No trial passed in either run, so they are compared by {self.metric}.")
        if self.alpha <= self.p_value < ALPHA and not (self.stopped or self.obstacles):
            said.append(f"The run could have stopped early, so a verdict at its end needs p < {self.alpha}.")
        return [*said, *self._stops, *caveats(*self._sides, self.pairs)]

    @property
    def _stops(self) -> list[str]:
        return [
            f"{name.capitalize()} stopped early, after {np.count_nonzero(measured.tables.case_trials):,} of "
            f"{len(measured.tables.cases):,} cases. The verdict and its interval allow for that."
            for name, measured, _ in self._sides
            if measured.tables.stopped
        ]

    @cached_property
    def newly_crashed(self) -> int:
        """How many more of the shared cases lack a value because of a crash than in the baseline."""
        ours, theirs = (
            int(np.isin(rows, measured.tables.rows[measured.crashed]).sum())
            for measured, rows in ((self.measure, self.pairs.new), (self.old_measure, self.pairs.old))
        )
        return max(0, ours - theirs)

    @cached_property
    def flips(self) -> dict[str, np.ndarray]:
        """The places among the pairs of `fixed`, `broken` and `flaky` cases.

        A case is fixed if every attempt now beats every attempt before, and broken the other way
        round. Any other case whose attempts disagree, in either run, is flaky. For a graded metric
        these are only keys: `flip_words` has what to call them.
        """
        new_low, new_high = (bound[self.new_rows] for bound in _extremes(self.measure))
        old_low, old_high = (bound[self.old_rows] for bound in _extremes(self.old_measure))
        moved = self.differences != 0
        rose, fell = moved & (new_low > old_high), moved & (new_high < old_low)
        fixed, broken = (rose, fell)[:: self.measure.sign]
        flaky = ~fixed & ~broken & ((new_low < new_high) | (old_low < old_high))
        return dict(zip(FLIPS, map(np.flatnonzero, (fixed, broken, flaky))))

    @property
    def flip_words(self) -> dict[str, str]:
        """For each key of `flips`, what such a case is called."""
        return dict(zip(FLIPS, FLIPS if self.is_rate else ("improved", "worsened", "mixed")))

    def telling_trials(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for some pairs, the positions of the two runs' trials that differ most."""
        sign = np.where(self.differences[places] > 0, 1.0, -1.0)
        return (
            _best_trial(self.measure, self.new_rows[places], sign),
            _best_trial(self.old_measure, self.old_rows[places], -sign),
        )

    def flips_frame(self, kind: str) -> pd.DataFrame:
        """Return the cases under a key of `flips`, with both runs' values, outputs, statuses and errors."""
        places = self.flips[kind]
        ours, theirs = self.telling_trials(places)
        frame, before = self.new.frame("trials", ours), self.old.frame("trials", theirs)
        columns = {"baseline": self.old_means[places], "new": self.new_means[places]}
        for name in ("output", "status", "error", "trial_id"):
            columns |= {f"baseline_{name}": before[name], name: frame[name]}
        return frame[["case_id", "input", "expected", "tags"]].assign(**columns)

    def change_in(self, ours: Measure, theirs: Measure) -> Change | None:
        """Return the change in something measured of both runs, or None if no pair has it in both."""
        new, old = ours.case_means[self.pairs.new], theirs.case_means[self.pairs.old]
        both = ~np.isnan(new + old)
        is_rate = ours.is_rate and theirs.is_rate
        found = self._test.changes(ours, is_rate, _differences(new, old), self._all_clusters).at(0)
        return found and Change(float(old[both].mean()), float(new[both].mean()), *found)

    def _changes_in(self, names: Sequence[str]) -> dict[str, Change]:
        both = {name: (measure(self.new, name), measure(self.old, name)) for name in names}
        known = {
            n: (a, b) for n, (a, b) in both.items() if a.has_scale_of(b) and not (a.unknown or b.unknown)
        }
        return {name: change for name, pair in known.items() if (change := self.change_in(*pair))}

    @cached_property
    def metrics(self) -> dict[str, Change]:
        """The change in each scorer that both runs have on the same scale."""
        return self._changes_in([name for name in self.new.scores.metrics if name in self.old.scores.metrics])

    @cached_property
    def usage(self) -> dict[str, Change]:
        """The change in each of `USAGE` that is known, and that is not zero in both runs."""
        changes = self._changes_in(list(USAGE))
        return {name: c for name, c in changes.items() if c.new or c.baseline or name != "tool_calls"}

    @cached_property
    def cost(self) -> Change | None:
        """The change in dollars a trial, crashes included, if both runs' costs are known."""
        runs = (self.new, self.old)
        if any(run.usage.total is None for run in runs):
            return None
        spent = (Measure(run, "cost_usd", np.nan_to_num(run.usage.cost), USAGE["cost_usd"]) for run in runs)
        return self.change_in(*spent)

    @cached_property
    def latency(self) -> Change | None:
        """The change in milliseconds a trial, timeouts included, if both runs have latencies."""
        runs = (self.new, self.old)
        return self.change_in(
            *(Measure(r, "latency_ms", r.finished_latency, USAGE["latency_ms"]) for r in runs)
        )

    @cached_property
    def config_changes(self) -> dict[str, tuple[object, object]]:
        """Each setting that differs, with its value in the baseline and in this run."""
        before, after = settings_of(self.old.experiment), settings_of(self.new.experiment)
        both = {key: (before.get(key), after.get(key)) for key in before | after}
        return {key: (old, new) for key, (old, new) in both.items() if old != new}

    @cached_property
    def default_grouping(self) -> str:
        """`tag`, or if cases have no tags, the first metadata column that sorts them into a few groups."""
        clustered_by = (self.new.experiment.clustered_by, self.old.experiment.clustered_by)
        for name, column in self.new.case_metadata.items() if len(self.new.tags.names) < 2 else ():
            few = 1 < pc.count_distinct(column).as_py() <= min(_MAX_DEFAULT_GROUPS, len(column) // 5)
            text = pa.types.is_large_string(column.type)
            if few and text and name not in clustered_by and name in self.new.metadata_names:
                return self.new.metadata_names[name]
        return "tag"

    def breakdown(self, by: str | Sequence[str] | Grouping | None = None) -> Breakdown:
        """Return the change in each of this run's groups, with `p_value` and `verdict` Holm-corrected."""
        by = self.default_grouping if by is None else by
        groups = by if isinstance(by, Grouping) else grouping(self.new, by)
        place = np.full(len(self.new.cases), -1)
        place[self.new_rows] = np.arange(len(self.new_rows))
        paired = place[groups.case] >= 0
        pair, group, size = place[groups.case[paired]], groups.group[paired], len(groups.labels)
        clusters = picked(self.clusters, pair)
        found = self._test.changes(self.measure, self.is_rate, self.differences[pair], clusters, group, size)
        shown = np.flatnonzero(found.cases)
        parts = np.split(pair[np.argsort(group, kind="stable")], np.cumsum(found.cases)[:-1])
        p_values = holm(np.array([self._p_value_of(parts[at]) for at in shown.tolist()]))
        before, after = (Sample(m[pair], None, group, size).mean for m in (self.old_means, self.new_means))
        names = ("cases", "baseline", "new", "delta", "ci_low", "ci_high")
        columns = {name: c[shown] for name, c in zip(names, (found.cases, before, after, *found[:3]))}
        verdicts = np.array(
            list(map(self.verdict_at, p_values, columns["ci_low"], columns["ci_high"])), object
        )
        labels = [groups.labels[at] for at in shown]
        return Breakdown(groups.names, labels, {**columns, "p_value": p_values, "verdict": verdicts})

    def _p_value_of(self, places: np.ndarray) -> float:
        return self._test.p_value(self.measure, self.differences[places], picked(self.clusters, places))

    def cases_needed(self, delta: float) -> int:
        """Return about how many cases give an 80% chance of a verdict on a true change of `delta`."""
        size, attempts = abs(delta), self.new.experiment.attempts
        if not 0 < size <= (self.measure.width or math.inf):
            example = (
                "the rate, such as 0.05 for five points" if self.is_rate else f"the mean of {self.metric}"
            )
            raise InputError(f"delta is a change in {example}, but is {delta!r}.")
        sample, cases = Sample(self.differences, self.clusters), len(self.differences)
        noise = max(float(np.var(self.differences)), float(np.nan_to_num(sample.variance[0])) * (cases - 1))
        least = math.ceil(6 * cases / sample.independent[0])  # fewer than six clusters never give p < 0.05
        if not self.is_rate:
            return max(least, math.ceil((Z + _Z_POWER) ** 2 * noise / size**2) + 2)
        # The cases' own noise, as seen here, but no less than the change itself would bring.
        squares = max(noise + size**2, size / max(attempts, 1))
        normal = (Z * math.sqrt(squares) + _Z_POWER * math.sqrt(max(squares - size**2, 0))) ** 2 / size**2
        return max(least, math.ceil(normal + 1 / size / attempts))


def _default_metric(new: Tables, old: Tables) -> str | None:
    """Return the metric on which one run stopped against the other, or else the usual one."""
    for run, other in ((new, old), (old, new)):
        outcome = run.experiment.outcome
        if run.stopped and outcome is not None and run.experiment.baseline_id == other.experiment.id:
            return outcome.metric
    return common_metric([new, old])


def settings_of(experiment: Experiment) -> dict[str, object]:
    """Return a run's settings as one flat dict, with the keys of `config` under their own names."""
    settings = experiment.settings()
    config = settings.pop("config")
    del settings["deciders"]
    return settings | {f"config.{key}" if key in settings else key: value for key, value in config.items()}


def _differences(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Subtract, taking what is only the rounding of floats for no change."""
    differences = new - old
    differences[np.abs(differences) <= _ROUNDING * np.abs(old)] = 0.0
    return differences


def _extremes(measured: Measure) -> tuple[np.ndarray, np.ndarray]:
    """Return each case's lowest and highest value."""
    rows = measured.tables.rows
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    low, high = np.full((2, len(measured.tables.cases)), np.nan)
    low[rows[starts]] = np.fmin.reduceat(measured.values, starts)
    high[rows[starts]] = np.fmax.reduceat(measured.values, starts)
    return low, high


def _best_trial(measured: Measure, rows: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """Return the position of each case's highest trial where `sign` is 1, and its lowest where -1."""
    first, last = np.searchsorted(measured.tables.rows, rows), np.searchsorted(measured.tables.rows, rows + 1)
    trials, owner = runs_from(first, last - first), np.repeat(np.arange(len(rows)), last - first)
    order = np.lexsort((-measured.values[trials] * sign[owner], owner))
    return trials[order][np.cumsum(last - first) - (last - first)]
