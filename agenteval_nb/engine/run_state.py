"""A run's finished trials, its spend, and the reasons for which it stops."""

from __future__ import annotations

import logging
import operator
import threading
from collections.abc import Callable, Collection, Iterable

from ..model.trial import Trial
from ..tracing.pricing import CostMeter

_UNSEEN = {
    "llm": "A model was called on a thread that belongs to no trial, so the cost is unknown. ",
    "tool": "A tool was called on a thread that belongs to no trial, so checks of tools cannot be trusted. ",
}
_REMEDY = "Use asyncio.to_thread, or pool.submit(contextvars.copy_context().run, function, ...)."
_log = logging.getLogger("agenteval_nb")


class RunState:
    """What a run has done so far. It is safe to read from any thread.

    Args:
        planned: How many trials the run has when it is complete.
        finished: The trials that an earlier part of the run finished.
        on_trial: Called, on a worker, with each trial as it finishes, and again if late spend is
            added to it. It must return at once.
        on_end: Called once, on the run's own thread, before `ended` is set.

    Attributes:
        done: The finished trials. Others may be adding to them, so take `list(done)` to go through them.
        lost: Dollars that went on running finished trials again, after their worker was lost.
        unseen: The kinds of step, `llm` or `tool`, that were made outside any trial.
        spans_lock: Held while spans move from a call to its trial.
        cancelled: Set when the trials in call are to be given up too.
        abandoned: The threads of calls that timed out and may still be running.
        notes: What the user should know about the run, by topic.
    """

    def __init__(
        self,
        planned: int,
        finished: Iterable[Trial],
        meter: CostMeter,
        on_trial: Callable[[Trial], None],
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self.planned, self.meter = planned, meter
        self._by_id = {trial.id: trial for trial in finished}
        self.done: Collection[Trial] = self._by_id.values()
        self.lost = 0.0
        self.stop_reason: str | None = None
        self.cancelled, self.ended = threading.Event(), threading.Event()
        self.abandoned: list[threading.Thread] = []
        self.notes: dict[str, str] = {}
        self.unseen: frozenset[str] = frozenset()
        self.spans_lock = threading.Lock()
        self._on_trial, self._on_end = on_trial, on_end
        self._open = True

    def report(self, trial: Trial) -> None:
        """Take a finished trial."""
        if self._open:
            self._by_id[trial.id] = trial
            self._on_trial(trial)

    def has(self, trial_id: int) -> bool:
        """Whether a trial of the running job has been reported."""
        return trial_id in self._by_id

    def amend(self, trial: Trial) -> None:
        """Report a trial again, if it was reported before."""
        if self._by_id.get(trial.id) is trial:
            self.report(trial)

    def stop(self, reason: str) -> None:
        """Start no more trials. Those in call finish."""
        self.stop_reason = self.stop_reason or reason

    def cancel(self, reason: str) -> None:
        """Start no more trials, and give up on those in call."""
        self.stop(reason)
        self.cancelled.set()

    def note(self, topic: str, text: str) -> None:
        """Tell the user something, once for each topic."""
        if self.notes.setdefault(topic, text) is text:
            _log.warning(text)

    def note_unattributed(self, kind: str) -> None:
        """Learn of a `llm` or `tool` step that was made outside any trial's context."""
        if kind == "llm":
            self.meter.unpriced = "a model, on a thread that belongs to no trial,"
        self.unseen = self.unseen | {kind}
        self.note(f"unseen {kind}", _UNSEEN[kind] + _REMEDY)

    def trials(self) -> list[Trial]:
        """Return the trials so far, in the order of their ids."""
        return sorted(self.done, key=operator.attrgetter("id"))

    @property
    def complete(self) -> bool:
        """Whether every planned trial has finished."""
        if self.stop_reason is not None and any(t.status == "cancelled" for t in list(self.done)):
            return False
        return len(self.done) == self.planned

    def close(self) -> None:
        """End the run. Whatever is reported later is ignored."""
        self._open = False
        self.done, self._by_id = list(self.done), {}
        try:
            self._on_end()
        finally:
            self._on_end = lambda: None  # it holds its session, and a cycle would keep every trial alive
            self.ended.set()
