"""Running agents on the same cases in the same order, and stopping each once its outcome is sure.

A run against a baseline and a sweep both go through one `Coordinator`. It reads outcomes in the order of the
cases, whatever order they finished in, so where a run stops does not depend on timing.
"""

import bisect
import concurrent.futures
import dataclasses
import itertools
import operator
import time
from collections.abc import Sequence

import numpy as np

from .._util.async_calls import in_thread
from .._util.errors import InputError, error_line
from ..analysis.comparison import Paired
from ..analysis.measure import find_measure, has_pass_rate, measure, passing
from ..analysis.sequential import Evidence
from ..model.caseset import CaseSet
from ..model.experiment import RunRecord
from ..results.comparison import pair
from ..tables.clusters import clusters_of
from ..tables.tables import Tables
from .session import Session

_FEWEST_AHEAD = 8  # no verdict can come from fewer cases
_POLL_SECONDS = 0.01


class Order:
    """Cases in a seeded random order, in which those of a cluster are together.

    Attributes:
        rows: The cases' rows, in that order.
        clusters: Their clusters by row, or None if each is alone.
        numbers: For each place in the order, the number of its cluster, from 0.
        checkpoints: The numbers of cases at which the evidence is read: after each cluster, and later
            after each hundredth more.
    """

    def __init__(self, cases: CaseSet, clustered_by: str | None) -> None:
        self.clusters = clusters_of(cases, clustered_by, False)
        codes = np.arange(len(cases)) if self.clusters is None else self.clusters
        numbers = np.random.RandomState(0).permutation(int(codes.max()) + 1)[codes]  # the same in every NumPy
        self.rows = np.argsort(numbers, kind="stable")
        self.numbers, sizes = numbers[self.rows], np.bincount(numbers)
        self.largest, self._ends = int(sizes.max()), [0, *np.cumsum(sizes).tolist()]
        counts = [0]
        while counts[-1] < len(sizes):
            counts.append(min(len(sizes), counts[-1] + 1 + counts[-1] // 100))
        self.checkpoints = [self._ends[count] for count in counts]

    def round_up(self, cases: int) -> int:
        """Return the first checkpoint from so many cases on, or the last."""
        return self.checkpoints[min(bisect.bisect_left(self.checkpoints, cases), len(self.checkpoints) - 1)]

    def round_down(self, cases: int) -> int:
        """Return the last checkpoint up to so many cases."""
        return self.checkpoints[bisect.bisect_right(self.checkpoints, cases) - 1]

    def ahead_of(self, cases: int, nearness: float) -> int:
        """Return how far a run may go beyond a checkpoint: the less, the nearer it is to stopping."""
        seen = bisect.bisect_left(self._ends, cases)
        more = max(_FEWEST_AHEAD, int(seen * (1 - nearness if 0 < nearness < 1 else 1) / 2))
        return self.round_up(self._ends[min(seen + more, len(self._ends) - 1)])


class Entrant:
    """A run that is compared with others: one that is going, or one that ended earlier.

    Attributes:
        allowed: How many of the cases it may have started, or has, in their order.
        ready: How many of them, from the first, have all their attempts finished.
        is_going: Whether more of its trials may finish, and so are waited for.
        out: Whether it was shown to be worse, and so gets no more cases.
        not_before: The checkpoint before which it is not to stop, since a try found a reason for doubt.
    """

    def __init__(self, run: Session | Tables, order: Order, rows: np.ndarray | None = None) -> None:
        """`rows` has, for each case, its row in a finished run whose cases are others, or -1."""
        self.session, self._order = run if isinstance(run, Session) else None, order
        self._rows = order.rows if rows is None else rows[order.rows]
        self.out, self.not_before, self._finished = False, 0, -1
        self.ready, self.is_going = len(order.rows), isinstance(run, Session)
        if isinstance(run, Session):
            place = np.argsort(order.rows)
            self._starts = place[(run.job.ids_to_run() - 1) // run.job.attempts]
            self.allowed = order.round_up(int(place[run.rows_begun].max(initial=-1)) + 1)
            self.read()
        else:
            self.tables, self.allowed = run, self.ready

    def read(self, again: bool = False) -> None:
        """Take in the trials that have finished. A trial that was run again shows only with `again`."""
        session = self.session
        if session is None or not self.is_going:
            return
        self.is_going = not session.ended.done()
        if again or len(session.state.done) != self._finished:
            self._finished = len(session.state.done)
            self.tables = self._tables(
                RunRecord(session.experiment, session.job.cases, session.state.trials())
            )
            waiting = self.tables.case_trials[self._rows] < session.job.attempts
            self.ready = int(waiting.argmax()) if waiting.any() else len(waiting)

    def stop(self, reason: str, paired: Paired | None = None) -> None:
        """End the run here. `paired` is the comparison that decided it."""
        assert self.session is not None
        self.is_going = False
        self.session.stop_early(reason, paired)

    def _tables(self, record: RunRecord) -> Tables:
        tables = Tables(record)
        tables.clusters = self._order.clusters
        return tables

    def as_if_stopped(self, cases: int) -> Tables:
        """Return the run as it would be, had it stopped after so many cases."""
        if self.session is None:
            return self.tables
        record, kept = self.tables.record, np.isin(self.tables.rows, self._rows[:cases])
        trials = [record.trials[at] for at in np.flatnonzero(kept).tolist()]
        experiment = dataclasses.replace(
            record.experiment, status="stopped", unseen=sorted(self.session.state.unseen)
        )
        return self._tables(RunRecord(experiment, record.cases, trials))

    def values(self, metric: str | None) -> np.ndarray:
        """Return the ready cases' values in order, from 0 for the worst to 1 for the best, and then NaN."""
        measured = passing(self.tables) if metric is None else find_measure(self.tables, metric)
        values = np.full(len(self._rows), np.nan)
        if measured is not None and measured.width and measured.scale.worst is not None:
            means = np.append(measured.case_means, np.nan)[self._rows[: self.ready]]
            values[: self.ready] = np.abs(means - measured.scale.worst) / measured.width
        return values

    @property
    def quota(self) -> int:
        """How many new trials the allowed cases have."""
        return int(np.searchsorted(self._starts, self.allowed))


class Coordinator:
    """Lets runs start trials a little ahead of what all have finished, and stops those that are decided.

    A run whose evidence is enough starts nothing more, and stops if it is still enough with the trials that
    were under way. So its stored trials give the verdict again.

    Args:
        metric: What is compared. By default passing, or without a pass rate the first metric.
        stop_early: Whether to stop runs. Without it they are only kept together.
        baseline: The entrant that the other one is compared with, if this is no sweep.
        at_once: The most trials in flight, if that is fewer than one for each run.
    """

    def __init__(
        self,
        order: Order,
        entrants: Sequence[Entrant],
        metric: str | None,
        stop_early: bool,
        baseline: Entrant | None = None,
        at_once: int | None = None,
    ) -> None:
        self._order, self._entrants, self._metric, self._baseline = order, entrants, metric, baseline
        self._stops, self._at_once = stop_early and len(entrants) > 1, at_once
        self._sessions = {each: each.session for each in entrants if each.session is not None}
        self._compared = metric
        self._evidence, self._seen = Evidence(len(entrants)), 0
        self._values = np.full((len(order.rows), len(entrants)), np.nan)
        for entrant, session in self._sessions.items():
            entrant.allowed = max(entrant.allowed, order.ahead_of(0, 0))
            session.admission.quota = 0
        self._hand_out()

    def start(self) -> None:
        """Follow the runs from a thread, until they have ended."""
        in_thread(self._follow)

    def _follow(self) -> None:
        try:
            while going := [s.ended for s in self._sessions.values() if not s.ended.done()]:
                began = time.perf_counter()
                self._advance()
                self._hand_out()
                concurrent.futures.wait(going, max(_POLL_SECONDS, min(1.0, time.perf_counter() - began)))
        except BaseException as error:
            for session in self._sessions.values():
                session.state.cancel(f"early stopping failed with {error_line(error)}")

    def _hand_out(self) -> None:
        going = {each: s for each, s in self._sessions.items() if each.is_going and not s.ended.done()}
        if self._at_once is None or self._at_once >= len(going):
            for entrant, session in going.items():
                session.admission.quota = entrant.quota
            return
        busy = sum(max(0, s.admission.quota - s.new_trials_finished) for s in going.values())
        waiting = [s.admission for entrant, s in going.items() if s.admission.quota < entrant.quota]
        room = max(0, self._at_once - int(busy))
        for admission in sorted(waiting, key=operator.attrgetter("quota"))[:room]:
            admission.quota += 1

    def _advance(self) -> None:
        """Go through each checkpoint that all the runs have reached."""
        order, has_read = self._order, False
        for entrant in self._entrants:
            if entrant.ready < (upto := order.round_up(self._seen + 1)):
                entrant.read()
            if entrant.is_going and entrant.ready < upto:
                return
        while (upto := order.round_up(self._seen + 1)) < len(order.rows):
            going = [entrant for entrant in self._entrants if entrant.is_going]
            if not going or min(entrant.ready for entrant in going) < upto:
                return
            if self._stops:
                if not has_read:
                    self._read_values()
                self._add(self._seen, upto)
            self._seen, has_read = upto, True
            self._decide(going)

    def _read_values(self) -> None:
        runs = [entrant.tables for entrant in self._entrants]
        self._compared = self._metric
        if self._metric is None and not any(map(has_pass_rate, runs)):
            self._compared = next(filter(None, (measure(run).name for run in runs)), None)
        elif self._metric == "pass_rate":
            self._compared = None
        values, seen = np.column_stack([each.values(self._compared) for each in self._entrants]), self._seen
        changed = not np.array_equal(values[:seen], self._values[:seen], equal_nan=True)
        self._values = values
        if changed:  # a trial was run again
            self._evidence, points = Evidence(len(runs)), self._order.checkpoints
            for start, end in itertools.pairwise(points[: points.index(seen) + 1]):
                self._add(start, end)

    def _add(self, start: int, end: int) -> None:
        self._evidence.add(self._values[start:end], self._order.numbers[start:end], self._order.largest)

    def _decide(self, going: list[Entrant]) -> None:
        """Stop the runs that are decided at this checkpoint, and let the others go further."""
        seen, entrants = self._seen, self._entrants
        against = dict(
            zip(entrants, self._evidence.against().tolist() if self._stops else [0.0] * len(entrants))
        )
        if self._baseline is not None:
            against = dict.fromkeys(entrants, max(against.values()))
        for entrant in sorted(going, key=against.__getitem__, reverse=True):
            if against[entrant] >= 1 and entrant.not_before <= seen == entrant.allowed:
                self._try_to_stop(entrant)
        left = self._left()
        if len(left) == 1 and any(entrant.out for entrant in entrants):
            if left[0].is_going and left[0].allowed == seen:
                left[0].stop("every other variant was dropped")
            return
        going = [entrant for entrant in going if entrant.is_going]
        closing = [e for e in going if against[e] >= 1 and e.not_before <= e.allowed > seen]
        furthest = max((entrant.allowed for entrant in closing), default=0)
        ranked = sorted(left, key=against.__getitem__)
        for entrant in going:
            if entrant not in closing:
                nearness = against[ranked[1] if ranked[1:] and entrant is ranked[0] else entrant]
                ahead = 0 if nearness >= 1 and furthest else self._order.ahead_of(seen, nearness)
                entrant.allowed = max(entrant.allowed, furthest, ahead)

    def _left(self) -> list[Entrant]:
        """Return the runs that are neither dropped nor broken off."""
        return [e for e in self._entrants if not e.out and (e.is_going or e.ready == len(self._order.rows))]

    def _try_to_stop(self, entrant: Entrant) -> None:
        """Stop a run, if comparing it in the ordinary way gives a verdict."""
        session, seen = self._sessions[entrant], self._seen
        rivals = [self._entrants[at] for at in self._evidence.rivals(self._entrants.index(entrant))]
        paired = None
        if not session.admission.may_rerun and len(self._left()) > 1:
            entrant.read(again=True)
            paired = next(filter(None, (self._verdict(entrant, rival) for rival in rivals[:3])), None)
        if paired is None:
            entrant.not_before = seen + seen // 4
        elif self._baseline is not None:
            entrant.stop(f"it is surely {paired.verdict} than its baseline", paired)
        else:
            entrant.out = True
            entrant.stop(f"it is surely worse than {paired.old.experiment.name}", paired)

    def _verdict(self, entrant: Entrant, rival: Entrant) -> Paired | None:
        try:
            new, old = entrant.as_if_stopped(self._seen), rival.as_if_stopped(self._seen)
            paired = pair(new, old, self._compared or "pass_rate")
        except InputError:
            return None
        return paired if paired.verdict in ("worse", "better" if rival is self._baseline else "") else None
