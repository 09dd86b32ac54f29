"""The figures kept on a run's row, so that listing runs reads no trials. All of them add up."""

import dataclasses
import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...model.trial import FAILURES, STATUSES, Trial
from ..format.columns import column_of

_VERDICTS = {("passed", passed): 1 for passed in (True, False, None)} | {(s, False): 0 for s in FAILURES}
_STATE = operator.attrgetter("status", "passed")
_State = tuple[str, bool | None]
_STATES = {state: state for state in itertools.product(STATUSES, (True, False, None))}  # shared by all trials


@dataclasses.dataclass
class Totals:
    """Sums over a run's trials.

    Attributes:
        counts: Trials by status.
        rated, rate_sum: The cases in the pass rate, and the sum of their shares of attempts passed.
        timed, latency_sum: The finished trials with a latency, and the sum of those in milliseconds.
        priced, cost_sum: The trials with a known cost, and the sum of those in dollars.
        unpriced: The trials with a model call whose cost is unknown.
        stated: The trials whose cost was stated by a recording or a target.
    """

    cases: int = 0
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    rated: int = 0
    rate_sum: float = 0.0
    timed: int = 0
    latency_sum: float = 0.0
    priced: int = 0
    cost_sum: float = 0.0
    unpriced: int = 0
    stated: int = 0

    @property
    def trials(self) -> int:
        """How many trials there are."""
        return sum(self.counts.values())

    @property
    def finished(self) -> int:
        """How many of them were not cancelled."""
        return self.trials - self.counts.get("cancelled", 0)

    def __add__(self, other: Totals) -> Totals:
        """Return the totals of both. They must have no case in common."""
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "counts"}
        return Totals(counts=dict(Counter(self.counts) + Counter(other.counts)), **sums)

    def figures(self, live: bool, planned: int) -> dict[str, Any]:
        """Return the counts, and the pass rate, cost and mean latency that `Results` would give."""
        complete = self.priced == self.trials or (live and not self.stated)
        return {
            "cases": self.cases,
            "trials": self.trials,
            "pass_rate": min(1.0, max(0.0, round(self.rate_sum, 9) / self.rated)) if self.rated else None,
            "cost_usd": self.cost_sum if self.priced and complete and not self.unpriced else None,
            "latency_ms": self.latency_sum / self.timed if self.timed else None,
            **{status: self.counts.get(status, 0) for status in STATUSES},
            "not_run": max(0, planned - self.trials),
        }


class Tally:
    """Keeps a run's totals as its trials come in.

    A trial may come again, and then replaces itself. This is plain Python, because each NumPy call would
    hand the GIL to the workers and wait to get it back.
    """

    def __init__(self, cases: int) -> None:
        self.totals = Totals(cases)
        self._counts: Counter[str] = Counter()
        self._finished: dict[int, _State] = {}
        self._latencies: dict[int, float | None] = {}
        self._cancelled: set[int] = set()
        self._passes, self._verdicts = [0] * cases, [0] * cases
        self._costs: dict[int, tuple[float | None, bool, bool]] = {}

    def add(self, trials: Sequence[Trial]) -> Totals:
        """Count trials with distinct ids, and return the totals so far."""
        totals, ids = self.totals, column_of(trials, "id")
        for trial in trials:
            if trial.spans or trial.reported_cost is not None or (self._costs and trial.id in self._costs):
                self._add_cost(trial)
        statuses = column_of(trials, "status")
        if "cancelled" in statuses or not self._finished.keys().isdisjoint(ids):
            for trial in trials:
                if trial.status != "cancelled" and trial.id in self._finished:
                    self._take_back(trial)
            self._cancelled.update(t.id for t in trials if t.status == "cancelled")
            trials = [t for t in trials if t.status != "cancelled" and t.id not in self._finished]
            ids, statuses = column_of(trials, "id"), column_of(trials, "status")
        states = list(map(_STATES.__getitem__, map(_STATE, trials)))
        self._finished.update(zip(ids, states))
        if self._cancelled:
            self._cancelled.difference_update(ids)
        self._counts.update(statuses)
        totals.counts = {**self._counts, "cancelled": len(self._cancelled)}
        self._latencies.update(zip(ids, timed := column_of(trials, "latency_ms")))
        latencies = [latency for latency in timed if latency is not None]
        totals.timed += len(latencies)
        totals.latency_sum += float(sum(latencies))
        self._add_verdicts(trials, states)
        return totals

    def _take_back(self, trial: Trial) -> None:
        """Forget a finished trial, whose replacement is about to be added."""
        state, latency = self._finished.pop(trial.id), self._latencies.pop(trial.id)
        totals, row, verdict = self.totals, trial.row, _VERDICTS.get(state)
        self._counts[state[0]] -= 1
        totals.timed -= latency is not None
        totals.latency_sum -= latency or 0.0
        if verdict is not None:
            totals.rate_sum -= self._passes[row] / self._verdicts[row]
            self._passes[row] -= verdict
            self._verdicts[row] -= 1
            totals.rated -= not self._verdicts[row]
            totals.rate_sum += self._passes[row] / (self._verdicts[row] or 1)

    def _add_verdicts(self, trials: Sequence[Trial], states: list[_State]) -> None:
        passes, verdicts, rated, change = self._passes, self._verdicts, 0, 0.0
        for row, verdict in zip(column_of(trials, "row"), map(_VERDICTS.get, states)):
            if verdict is None:
                continue
            before = verdicts[row]
            if before:
                change += (passes[row] + verdict) / (before + 1) - passes[row] / before
            else:
                rated += 1
                change += verdict
            passes[row] += verdict
            verdicts[row] = before + 1
        self.totals.rated += rated
        self.totals.rate_sum += change

    def _add_cost(self, trial: Trial) -> None:
        totals, cost = self.totals, trial.cost_usd
        unpriced = cost is None and any(span.kind == "llm" for span in trial.spans)
        now = (cost, unpriced, trial.reported_cost is not None)
        for sign, (dollars, unknown, stated) in (
            (-1, self._costs.get(trial.id, (None, False, False))),
            (1, now),
        ):
            totals.priced += sign * (dollars is not None)
            totals.cost_sum += sign * float(dollars or 0.0)
            totals.unpriced += sign * unknown
            totals.stated += sign * stated
        self._costs[trial.id] = now
