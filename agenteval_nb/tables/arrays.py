"""A run as the arrays that tables and statistics are made from. Each is worked out once, when first read."""

import itertools
import operator
from collections import Counter
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from .._util.secrets import mask
from .._util.values import encodable
from ..model.experiment import RunRecord
from ..model.trial import FAILURES, STATUSES, Trial
from .clusters import clusters_of
from .columns import runs_from
from .costs import Usage
from .scores import ScoreArrays

STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}


class Tags(NamedTuple):
    """The cases' tags.

    Attributes:
        names: The distinct tags, sorted.
        sets: The distinct lists of tags.
        set_of_case: For each case, its place in `sets`.
        case, tag: For each pair of a case and one of its tags, the case's row and the place in `names`.
    """

    names: list[str]
    sets: list[list[str]]
    set_of_case: np.ndarray
    case: np.ndarray
    tag: np.ndarray


class Saved(NamedTuple):
    """The calls of the agent that stopping early saved, and what they would have cost, if that is known."""

    calls: int
    dollars: float | None


class Arrays:
    """Arrays with one value for each trial, or for each case. NaN means missing."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.experiment, self.cases, self.trials = record.experiment, record.cases, record.trials

    @cached_property
    def rows(self) -> np.ndarray:
        """For each trial, the row of its case."""
        return np.array([trial.row for trial in self.trials], np.int64)

    @cached_property
    def trial_ids(self) -> np.ndarray:
        """For each trial, its id."""
        return np.array([trial.id for trial in self.trials], np.int64)

    @cached_property
    def status(self) -> np.ndarray:
        """For each trial, its status's place in `STATUSES`."""
        return np.frombuffer(bytes([STATUS_CODES[trial.status] for trial in self.trials]), np.uint8)

    def has_status(self, *statuses: str) -> np.ndarray:
        """Return, for each trial, whether it has one of the statuses."""
        return np.array([status in statuses for status in STATUSES])[self.status]

    @cached_property
    def failed(self) -> np.ndarray:
        """For each trial, whether it is among `failures()`."""
        return self.has_status(*FAILURES)

    @cached_property
    def failures(self) -> list[Trial]:
        """The trials that are `failed`."""
        return list(map(self.trials.__getitem__, np.flatnonzero(self.failed).tolist()))

    @cached_property
    def unusual(self) -> list[Trial]:
        """The trials with more than an answer and scores, found in one pass."""
        return [
            t
            for t in self.trials
            if t.spans
            or t.side_spans
            or t.reported_cost is not None
            or t.failure_type
            or t.tools_unseen
            or t.waited_ms
            or t.stalled_ms
            or t.provider_limited
        ]

    @cached_property
    def failure_types(self) -> Counter[str]:
        """The number of failures of each `failure_type`."""
        return Counter(t.failure_type for t in self.unusual if t.failure_type and t.status in FAILURES)

    @cached_property
    def provider_limited(self) -> np.ndarray:
        """The positions of the failures that a provider's refusal or limit reached."""
        ids = [trial.id for trial in self.unusual if trial.provider_limited and trial.status in FAILURES]
        return np.searchsorted(self.trial_ids, ids) if ids else np.zeros(0, np.int64)

    @cached_property
    def tools_unseen(self) -> list[Trial]:
        """The trials whose tool use could not be seen."""
        return [trial for trial in self.unusual if trial.tools_unseen]

    @cached_property
    def waited_ms(self) -> np.ndarray:
        """For each trial, how long it waited for providers' limits."""
        return self.lost_time("waited_ms")

    def lost_time(self, field: Literal["waited_ms", "stalled_ms"]) -> np.ndarray:
        """Return, for each trial, the milliseconds that it lost in one way."""
        times = {t.id: getattr(t, field) for t in filter(operator.attrgetter(field), self.unusual)}
        column = np.full(len(self.trials), np.nan)
        if times:
            column[np.searchsorted(self.trial_ids, list(times))] = list(times.values())
        return column

    @cached_property
    def passed(self) -> np.ndarray:
        """For each trial 1 or 0, or NaN if it is outside the pass rate."""
        passed = np.where(self.has_status("passed"), 1.0, np.nan)
        failed = np.flatnonzero(self.failed)
        passed[failed[np.array([trial.passed is False for trial in self.failures], bool)]] = 0.0
        return passed

    @cached_property
    def latency(self) -> np.ndarray:
        """For each trial, its latency in milliseconds."""
        return np.array([trial.latency_ms for trial in self.trials], float)

    @cached_property
    def finished_latency(self) -> np.ndarray:
        """The same without cancelled trials, whose times were cut short."""
        cancelled = self.has_status("cancelled")
        return np.where(cancelled, np.nan, self.latency) if cancelled.any() else self.latency

    @cached_property
    def usage(self) -> Usage:
        """Costs, tokens and tool calls."""
        return Usage(self.record, self.unusual)

    @cached_property
    def scores(self) -> ScoreArrays:
        """The scores."""
        return ScoreArrays(self.trials)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of trials of each status, and of those `not_run`."""
        counts = dict(zip(STATUSES, np.bincount(self.status, minlength=len(STATUSES)).tolist()))
        return {**counts, "not_run": max(0, self.experiment.planned_trials - len(self.trials))}

    @property
    def complete(self) -> bool:
        """Whether every planned trial finished."""
        return self.experiment.status == "completed"

    @property
    def stopped(self) -> bool:
        """Whether it stopped early: it has a random sample of its cases, cut short on what they showed."""
        return self.experiment.status == "stopped"

    @property
    def saved(self) -> Saved | None:
        """What stopping early saved, at the mean cost of its trials with their judges."""
        if not self.stopped or self.experiment.subset or self.experiment.rescored_from or not self.trials:
            return None
        calls, usage = self.counts["not_run"], self.usage
        cost = None if usage.total is None else usage.total + sum(filter(None, usage.side.values()))
        return Saved(calls, None if cost is None else cost * calls / len(self.trials))

    def case_means(self, values: np.ndarray) -> np.ndarray:
        """Average the trials' values within each case. A case without any is NaN."""
        known = ~np.isnan(values)
        rows, values = (self.rows, values) if known.all() else (self.rows[known], values[known])
        with np.errstate(invalid="ignore"):
            return np.bincount(rows, values, len(self.cases)) / np.bincount(rows, None, len(self.cases))

    @cached_property
    def case_passed(self) -> np.ndarray:
        """For each case, the share of its attempts that passed."""
        return self.case_means(self.passed)

    @cached_property
    def case_scores(self) -> dict[str, np.ndarray]:
        """For each metric, each case's mean."""
        return {name: self.case_means(values) for name, values in self.scores.columns.items()}

    @cached_property
    def case_trials(self) -> np.ndarray:
        """For each case, how many of its trials finished."""
        return np.bincount(self.rows[~self.has_status("cancelled")], minlength=len(self.cases))

    @cached_property
    def case_failed(self) -> np.ndarray:
        """For each case, whether any of its trials is a failure."""
        return np.bincount(self.rows[self.failed], minlength=len(self.cases)) > 0

    @cached_property
    def case_unscored(self) -> np.ndarray:
        """For each case, whether it has an unscored trial, apart from those whose tool use was unseen."""
        rows = [
            t.row
            for at in np.flatnonzero(self.has_status("unscored"))
            if not (t := self.trials[at]).tools_unseen
        ]
        return np.bincount(np.array(rows, np.int64), minlength=len(self.cases)) > 0

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """For each case, a number shared by the cases that are not independent of it. None if all are."""
        return clusters_of(self.cases, self.experiment.clustered_by, self.experiment.redacted)

    @cached_property
    def largest_cluster(self) -> int:
        """The most cases that a cluster has, whether or not they were run."""
        return 1 if self.clusters is None else int(np.bincount(self.clusters).max())

    @cached_property
    def tags(self) -> Tags:
        """The cases' tags."""
        column = self.cases.columns.get("tags")
        codes: dict[tuple[str, ...], int] = {}
        if column is None:
            codes[()], set_of_case = 0, np.zeros(len(self.cases), np.int64)
        else:
            set_of_case = np.array(
                [codes.setdefault(tuple(tags or ()), len(codes)) for tags in column], np.int64
            )
        clean = {tag: mask(encodable(tag)) for tag in set(itertools.chain.from_iterable(codes))}
        sets = [list(dict.fromkeys(clean[tag] for tag in tags)) for tags in codes]
        names = sorted(set(clean.values()))
        place = {name: at for at, name in enumerate(names)}
        sizes = np.array([len(tags) for tags in sets], np.int64)
        flat = np.array([place[tag] for tags in sets for tag in tags], np.int64)
        repeats = sizes[set_of_case]
        case = np.repeat(np.arange(len(set_of_case)), repeats)
        tag = flat[runs_from((np.cumsum(sizes) - sizes)[set_of_case], repeats)]
        return Tags(names, sets, set_of_case, case, tag)
