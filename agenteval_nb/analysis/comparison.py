"""Whether one run is better than another, on the cases that they share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.errors import InputError, suggestion
from ..model.experiment import Experiment
from ..scorers.builtin.requirements import REQUIREMENT_METRICS
from ..tables.columns import runs_from
from ..tables.tables import Tables
from .breakdown import Breakdown
from .groups import Grouping, grouping
from .intervals import Z, paired_interval
from .pairing import Normalise, pair_cases
from .significance import holm, sign_flip_p, verdict_of

if TYPE_CHECKING:
    import pandas as pd

_Z_POWER = 0.8416212335729143  # 80% power
_MAX_DEFAULT_GROUPS = 50


class Change(NamedTuple):
    """A value's mean in both runs, over the paired cases that have it in both, and the change's interval."""

    baseline: float
    new: float
    delta: float
    low: float
    high: float
    cases: int


def change_of(new: np.ndarray, old: np.ndarray) -> Change | None:
    """Return the change between two runs' values for the same cases. The interval is for values in 0..1."""
    both = ~np.isnan(new + old)
    new, old = new[both], old[both]
    if not len(new):
        return None
    differences = new - old
    low, high = paired_interval(differences.sum(), (differences**2).sum(), len(new))
    return Change(
        float(old.mean()), float(new.mean()), float(differences.mean()), float(low), float(high), len(new)
    )


class Paired:
    """Two runs, case by case.

    Attributes:
        new, old: The run, and its baseline.
        metric: The scorer that is compared, or None for passing.
        new_rows, old_rows: For each pair, its case's row in each run.
        new_means, old_means: For each pair, the mean over its attempts in each run.
        obstacles: Why the runs cannot be compared, which makes any verdict `inconclusive`.

    Raises:
        InputError: If the runs share no case, or one lacks the metric.
    """

    def __init__(
        self, new: Tables, old: Tables, metric: str | None = None, normalise: Normalise | None = None
    ) -> None:
        self.new, self.old, self.metric = new, old, metric
        self.pairs = pair_cases(new, old, normalise)
        self.new_values, self.old_values = self._values(new), self._values(old)
        self._all_means = (
            (new.case_passed, old.case_passed)
            if metric is None
            else (new.case_means(self.new_values), old.case_means(self.old_values))
        )
        ours, theirs = self._all_means[0][self.pairs.new], self._all_means[1][self.pairs.old]
        scored = ~np.isnan(ours + theirs)
        self.new_rows, self.old_rows = self.pairs.new[scored], self.pairs.old[scored]
        self.new_means, self.old_means = ours[scored], theirs[scored]
        change = change_of(self.new_means, self.old_means)
        if change is None:
            raise InputError(self._why_no_pairs())
        self.change = change
        self.differences = self.new_means - self.old_means
        self.p_value = sign_flip_p(self.differences)
        self.obstacles = self._obstacles()
        self.verdict = self.verdict_at(self.p_value, change.low, change.high)

    def verdict_at(self, p_value: float, low: float, high: float) -> str:
        """Return the verdict of a p-value and an interval, unless the runs cannot be compared."""
        return "inconclusive" if self.obstacles else verdict_of(p_value, low, high)

    def _values(self, tables: Tables) -> np.ndarray:
        values = tables.passed if self.metric is None else tables.scores.column(self.metric)
        if values is None:
            hint = suggestion(self.metric, tables.scores.metrics)
            raise InputError(f"The run {tables.experiment.name} has no scorer {self.metric!r}.{hint}")
        return values

    def _why_no_pairs(self) -> str:
        if len(self.pairs.new):
            return (
                f"No case has {self.metric or 'a pass or a fail'} in both runs. Name a scorer with metric=."
            )
        if self.pairs.changed_references:
            return "The runs share no case: every case that they have in common has a different reference."
        how = "id" if self.new.cases.has_ids and self.old.cases.has_ids else "input, since not all have an id"
        return (
            f"The runs share no case. Cases are paired by {how}. "
            "To pair cases whose wording differs, give them the same id in both runs."
        )

    def _is_measured_by(self, scorer: str) -> bool:
        return any(
            score.required if self.metric is None else self.metric in (score.metric, score.name)
            for score in self.new.scores.distinct
            if score.evaluator == scorer
        )

    def _obstacles(self) -> list[str]:
        sides = (
            ("this run", self.new, self.new_rows, self._all_means[0], self.old),
            ("the baseline", self.old, self.old_rows, self._all_means[1], self.new),
        )
        found = [
            f"{name} is partial ({run.experiment.status})"
            if doubt.kind == "partial"
            else f"in {name}, {doubt.reason}"
            for name, run, *_ in sides
            for doubt in run.doubts
        ]
        if self.metric is None:
            ours, theirs = _deciding(self.new, self.new_rows), _deciding(self.old, self.old_rows)
            if set(ours) != set(theirs):
                found.append(
                    f"the deciding scorers differ: {', '.join(ours)} here, "
                    f"{', '.join(theirs)} in the baseline"
                )
        found += [
            f"the scorer {name} was changed between the runs: rescore() the baseline with the new one"
            for name in self.new.experiment.changed_scorers(self.old.experiment)
            if self._is_measured_by(name)
        ]
        if self.pairs.requirements_differ:
            found.append("the requirements of over a tenth of the cases were changed between the runs")
        for name, run, rows, _, other in sides:
            all_failed = bool(run.case_failed[rows].all())
            rest_passed = (run.case_passed == 1).any() and (other.case_trials > 0).sum() < (
                run.case_trials > 0
            ).sum()
            subset = run.experiment.subset
            if all_failed and (rest_passed or subset):
                found.append(
                    f"only cases that failed in {name} are compared, and some would pass by luck alone"
                )
            elif "status" in run.experiment.subset_by:
                found.append(f"{name} is a subset that was chosen by status")
        return found

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting the verdict."""
        said = [f"No verdict, because {obstacle}." for obstacle in self.obstacles]
        pairs = self.pairs
        shared = len(pairs.new) + pairs.changed_references + pairs.changed_requirements
        counted = {
            "Left out, because the reference changed": pairs.changed_references,
            "Left out, because the requirements changed": pairs.changed_requirements,
            "Left out, because they are only in this run": int((self.new.case_trials > 0).sum()) - shared,
            "Left out, because they are only in the baseline": int((self.old.case_trials > 0).sum()) - shared,
            "Left out, because they are not scored in both runs": len(pairs.new) - len(self.new_rows),
            "Kept, although the input changed under the same id": pairs.changed_inputs,
        }
        said += [f"{what}: {n:,} case{'s' * (n > 1)}." for what, n in counted.items() if n]
        ours, theirs = self.new.experiment, self.old.experiment
        if ours.attempts != theirs.attempts:
            said.append(f"Attempts differ: {ours.attempts} here, {theirs.attempts} in the baseline.")
        if {ours.style, theirs.style} == {"evaluate", "suite"}:
            said.append("One run is a suite, whose exact_match is stricter than the other's.")
        for name, run in (("this run", self.new), ("the baseline", self.old)):
            if broken := sum(run.counts[status] for status in ("error", "timed_out", "score_error")):
                said.append(f"In {name}, {broken:,} of the failures are crashes, timeouts or scorer errors.")
        return said

    @cached_property
    def flips(self) -> dict[str, np.ndarray]:
        """The places among the pairs of `fixed`, `broken` and `flaky` cases.

        A case is fixed if every attempt now beats every attempt before, and broken the other way
        round. Any other case whose attempts disagree, in either run, is flaky.
        """
        new_low, new_high = (bound[self.new_rows] for bound in _extremes(self.new, self.new_values))
        old_low, old_high = (bound[self.old_rows] for bound in _extremes(self.old, self.old_values))
        fixed, broken = new_low > old_high, new_high < old_low
        flaky = ~fixed & ~broken & ((new_low < new_high) | (old_low < old_high))
        return {
            "fixed": np.flatnonzero(fixed),
            "broken": np.flatnonzero(broken),
            "flaky": np.flatnonzero(flaky),
        }

    def telling_trials(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for some pairs, the positions of the two runs' trials that differ most."""
        sign = np.where(self.differences[places] > 0, 1.0, -1.0)
        return (
            _best_trial(self.new, self.new_values, self.new_rows[places], sign),
            _best_trial(self.old, self.old_values, self.old_rows[places], -sign),
        )

    def flips_frame(self, kind: str) -> pd.DataFrame:
        """Return the `fixed`, `broken` or `flaky` cases, with both runs' values and outputs."""
        places = self.flips[kind]
        ours, theirs = self.telling_trials(places)
        frame, before = self.new.frame("trials", ours), self.old.trials_table.take(theirs)
        return frame[["case_id", "input", "expected", "tags"]].assign(
            baseline=self.old_means[places],
            new=self.new_means[places],
            baseline_output=before["output"].to_pandas(),
            output=frame["output"],
            baseline_trial_id=before["trial_id"].to_numpy(),
            trial_id=frame["trial_id"],
        )

    def _change(self, ours: np.ndarray, theirs: np.ndarray) -> Change | None:
        return change_of(ours[self.pairs.new], theirs[self.pairs.old])

    @cached_property
    def metrics(self) -> dict[str, Change]:
        """The change in each scorer that both runs have."""
        shared = [name for name in self.new.case_scores if name in self.old.case_scores]
        changes = {
            name: self._change(self.new.case_scores[name], self.old.case_scores[name]) for name in shared
        }
        return {name: change for name, change in changes.items() if change is not None}

    @cached_property
    def cost(self) -> Change | None:
        """The change in dollars a trial, if both runs' costs are known."""
        if self.new.usage.total is None or self.old.usage.total is None:
            return None
        return self._change(*(run.case_means(np.nan_to_num(run.usage.cost)) for run in (self.new, self.old)))

    @cached_property
    def latency(self) -> Change | None:
        """The change in milliseconds a trial, if both runs have latencies."""
        return self._change(*(run.case_means(run.finished_latency) for run in (self.new, self.old)))

    @cached_property
    def config_changes(self) -> dict[str, tuple[Any, Any]]:
        """Each setting that differs, with its value in the baseline and in this run."""
        before, after = settings_of(self.old.experiment), settings_of(self.new.experiment)
        return {
            key: (before.get(key), after.get(key))
            for key in before | after
            if before.get(key) != after.get(key)
        }

    @cached_property
    def default_grouping(self) -> str:
        """`tag`, or if cases have no tags, the first metadata column that sorts them into a few groups."""
        for name, column in self.new.case_metadata.items() if len(self.new.tags.names) < 2 else ():
            few = 1 < pc.count_distinct(column).as_py() <= min(_MAX_DEFAULT_GROUPS, len(column) // 5)
            if few and pa.types.is_large_string(column.type) and name in self.new.metadata_names:
                return self.new.metadata_names[name]
        return "tag"

    def breakdown(self, by: str | Sequence[str] | Grouping | None = None) -> Breakdown:
        """Return the change in each of this run's groups, with `p_value` and `verdict` Holm-corrected."""
        by = self.default_grouping if by is None else by
        groups = by if isinstance(by, Grouping) else grouping(self.new, by)
        place = np.full(len(self.new.cases), -1)
        place[self.new_rows] = np.arange(len(self.new_rows))
        paired = place[groups.case] >= 0
        pair, group = place[groups.case[paired]], groups.group[paired]
        sizes = np.bincount(group, minlength=len(groups.labels))
        parts = np.split(pair[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1])
        shown = np.flatnonzero(sizes).tolist()
        changes = np.array(
            [change_of(self.new_means[parts[at]], self.old_means[parts[at]]) for at in shown]
        ).reshape(-1, 6)
        p_values = holm(np.array([sign_flip_p(self.differences[parts[at]]) for at in shown]))
        columns = {
            "cases": sizes[shown],
            **dict(zip(("baseline", "new", "delta", "ci_low", "ci_high"), changes.T)),
        }
        verdicts = np.array(
            list(map(self.verdict_at, p_values, columns["ci_low"], columns["ci_high"])), object
        )
        return Breakdown(
            groups.names,
            [groups.labels[at] for at in shown],
            {**columns, "p_value": p_values, "verdict": verdicts},
        )

    def cases_needed(self, delta: float) -> int:
        """Return about how many cases give an 80% chance of a verdict on a true change of `delta`."""
        size = abs(delta)
        if not 0 < size <= 1:
            raise InputError(
                f"delta is a change in the rate, such as 0.05 for five points, but is {delta!r}."
            )
        # The cases' own noise, as seen here, but no less than the change itself would bring.
        squares = max(float(np.var(self.differences)) + size**2, size / max(self.new.experiment.attempts, 1))
        normal = (Z * math.sqrt(squares) + _Z_POWER * math.sqrt(max(squares - size**2, 0))) ** 2 / size**2
        return max(6, math.ceil(normal + 1 / size / self.new.experiment.attempts))


def settings_of(experiment: Experiment) -> dict[str, Any]:
    """Return a run's settings as one flat dict, with the keys of `config` under their own names."""
    settings = experiment.settings()
    config = settings.pop("config")
    del settings["deciders"]
    return {
        **settings,
        **{f"config.{key}" if key in settings else key: value for key, value in config.items()},
    }


def _deciding(tables: Tables, rows: np.ndarray) -> list[str]:
    """Return a run's deciding scorers, without the requirements that only unpaired cases have."""
    scores, deciders = tables.scores, tables.experiment.deciders
    if len(rows) == len(tables.cases):
        return deciders
    paired = np.bincount(rows, minlength=len(tables.cases))[tables.rows[scores.trial]] > 0
    used = np.bincount(scores.metric[paired & scores.required], minlength=len(scores.metrics))
    unused = {name for name, count in zip(scores.metrics, used) if not count}
    unseen = REQUIREMENT_METRICS.difference(scores.metrics)
    return [name for name in deciders if name not in unused and name not in unseen]


def _extremes(tables: Tables, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each case's lowest and highest value."""
    starts = np.flatnonzero(np.diff(tables.rows, prepend=-1))
    low, high = np.full((2, len(tables.cases)), np.nan)
    low[tables.rows[starts]], high[tables.rows[starts]] = (
        np.fmin.reduceat(values, starts),
        np.fmax.reduceat(values, starts),
    )
    return low, high


def _best_trial(tables: Tables, values: np.ndarray, rows: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """Return the position of each case's highest trial where `sign` is 1, and its lowest where -1."""
    first, last = np.searchsorted(tables.rows, rows), np.searchsorted(tables.rows, rows + 1)
    trials, owner = runs_from(first, last - first), np.repeat(np.arange(len(rows)), last - first)
    order = np.lexsort((-values[trials] * sign[owner], owner))
    return trials[order][np.cumsum(last - first) - (last - first)]
