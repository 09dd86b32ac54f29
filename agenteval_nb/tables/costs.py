"""What a run's trials cost. Unknown is NaN in arrays and None in totals, never 0."""

import math
from collections.abc import Iterable

import numpy as np

from ..model.experiment import RunRecord
from ..model.span import Span
from ..model.trial import Trial, cost_of


class Usage:
    """Each trial's cost, tokens and tool calls, and the run's totals.

    Attributes:
        cost, input_tokens, output_tokens, tool_calls: One value for each trial, of the agent's own steps.
        traced: The positions of the trials that have steps or a cost on record.
        total: The agent's cost, with `other`. None with an unpriced call, or with no cost on record at all.
        lower_bound: The part of `total` that is known.
        other: The `unattributed` and `nested` spend, which no trial has. A subset has none.
        discarded: Spend on trials that were run again. A subset has none.
        unknown_because: Why `total` is None, if it is.
        side: The cost of `judge` and `simulator`, for each of them that made a call.
        replayed: The part of all those costs that was replayed from a cache, and so not spent again.
    """

    def __init__(self, record: RunRecord, unusual: list[Trial]) -> None:
        trials, experiment = record.trials, record.experiment
        self.discarded = 0.0 if experiment.subset else experiment.earlier_spend
        self.other = {} if experiment.subset else experiment.other_spend
        stated = [
            trial for trial in unusual if trial.spans or trial.side_spans or trial.reported_cost is not None
        ]
        self.traced = [
            at
            for at, trial in enumerate(trials if stated else ())
            if trial.spans or trial.reported_cost is not None
        ]
        unknown = np.broadcast_to(np.nan, (3, len(trials)))
        self.cost, self.input_tokens, self.output_tokens = unknown.copy() if self.traced else unknown
        self.tool_calls = np.zeros(len(trials), np.int64)
        self._calls: list[Span] = []
        self._unpriced: Span | None = None
        self._in_part = 0.0  # what is known of the trials whose cost is not
        if self.traced:
            self._read_steps(trials)
        self.unknown_because = self._why_unknown(record)
        known = self.cost[~np.isnan(self.cost)].tolist() if self.traced else []
        self.lower_bound = math.fsum([*known, self._in_part, *self.other.values()])
        self.total = None if self.unknown_because else self.lower_bound
        side = [span for trial in stated for span in trial.side_spans if span.kind == "llm"]
        roles = dict.fromkeys(span.role for span in side)
        self.side = {role: cost_of(span for span in side if span.role == role) for role in roles}
        self.replayed = math.fsum(span.cost_usd or 0.0 for span in (*self._calls, *side) if span.replayed)

    def _read_steps(self, trials: list[Trial]) -> None:
        steps = [trial.spans for trial in trials]  # read once: late spend may replace them meanwhile
        owners = np.repeat(np.arange(len(trials)), list(map(len, steps)))
        kinds = np.array([span.kind for spans in steps for span in spans], object)
        self.tool_calls = np.bincount(owners[kinds == "tool"], minlength=len(trials))
        stated = [at for at in self.traced if trials[at].reported_cost is not None]
        for at in sorted({*owners[kinds == "llm"].tolist(), *stated}):
            self._read_cost(at, trials[at])

    def _read_cost(self, at: int, trial: Trial) -> None:
        if calls := [span for span in trial.spans if span.kind == "llm"]:
            self._calls += calls
            self.input_tokens[at] = _known_sum(span.input_tokens for span in calls)
            self.output_tokens[at] = _known_sum(span.output_tokens for span in calls)
            cost = trial.cost_usd
            if cost is None:
                self._unpriced = next(span for span in calls if span.cost_usd is None)
                self._in_part += math.fsum(span.cost_usd or 0.0 for span in calls)
            else:
                self.cost[at] = cost
        elif trial.reported_cost is not None:
            self.cost[at] = trial.reported_cost

    def _why_unknown(self, record: RunRecord) -> str | None:
        if "llm" in record.experiment.unseen:
            return "a model call outside the run's own trials could not be priced"
        if self._unpriced is not None:
            notes = self._unpriced.attributes or {}
            counted = self._unpriced.input_tokens is not None or self._unpriced.output_tokens is not None
            lacks = "has no price (give price=)" if counted else "has no token counts"
            fault = "was cut off" if notes.get("incomplete") else lacks
            return (
                f"a call to {self._unpriced.name} {'could not be read' if notes.get('unreadable') else fault}"
            )
        missing = int(np.isnan(self.cost).sum())
        if missing == len(self.cost) and not self.other:
            return "no model call was traced and no cost is on record"
        # Where calls are traced as they happen, a trial without any spent nothing.
        watched = record.experiment.live and all(
            record.trials[at].reported_cost is None for at in self.traced
        )
        return (
            f"{missing:,} of {len(self.cost):,} trials have no cost on record"
            if missing and not watched
            else None
        )

    @property
    def spent(self) -> float | None:
        """New spend by agent, judges and simulators, with discarded trials. None if a part is unknown."""
        parts = [self.total, *self.side.values(), self.discarded]
        return None if None in parts else max(0.0, math.fsum(part or 0.0 for part in parts) - self.replayed)


def _known_sum(counts: Iterable[int | None]) -> float:
    known = [count for count in counts if count is not None]
    return sum(known) if known else np.nan
