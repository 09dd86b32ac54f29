"""A run's admission point: how many trials may run at once, and whether another may start."""

from __future__ import annotations

from typing import NamedTuple

from ..tracing.admission import Admission
from .job import Job
from .run_state import RunState

UNTRACED_TRIALS = 10
_LONG_PAUSE = 30


class Load(NamedTuple):
    """What a run is doing at one moment.

    Attributes:
        running: The trials in flight.
        held: Those of them that are waiting for a provider.
        limit_reason: Why the provider is the limit, if it is.
        dollars_a_minute: The recent rate of spend.
    """

    running: int
    held: int = 0
    limit_reason: str | None = None
    dollars_a_minute: float | None = None


class RunAdmission(Admission):
    """Keeps a run to its budget and its concurrency.

    Attributes:
        limit: How many trials may run at once, from 1. Workers are added and retired as it changes.
    """

    def __init__(self, job: Job, state: RunState) -> None:
        super().__init__(job.retry)
        self._job, self._state = job, state
        self.limit = job.concurrency

    def load(self) -> Load:
        """Return what the run is doing now."""
        return Load(self.limit)

    def allows(self, retry: bool = False) -> bool:
        """Return whether a trial, or a retry, may start, stopping the run if its budget says no."""
        if self._job.max_cost is not None and (reason := self._over_budget(self._job.max_cost)):
            self._state.stop(reason)
        return self._state.stop_reason is None

    def _over_budget(self, budget: float) -> str | None:
        job, meter = self._job, self._state.meter
        if meter.spent >= budget - 1e-12:
            return f"the budget of ${budget:g} (max_cost) was spent"
        if meter.unpriced is not None:
            return f"max_cost cannot be kept: a call to {meter.unpriced} had no price or no token counts"
        can_spend = job.agent is not None or not job.pipeline.quick
        if can_spend and not meter.calls and len(self._state.done) - len(job.finished) >= UNTRACED_TRIALS:
            return (
                f"max_cost cannot be kept: {UNTRACED_TRIALS} trials finished without a traced model call "
                "(record it with llm_call)"
            )
        return None

    def pause(self, seconds: float) -> None:
        super().pause(seconds)
        if seconds >= _LONG_PAUSE:
            self._state.note("pause", f"A Retry-After paused all workers for {seconds:g} s.")
