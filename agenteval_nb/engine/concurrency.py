"""Finding how many trials to run at once. It reads no clock and does no I/O.

A step is a model call with its share of the trial's other work. By Little's law, the trials that keep the
slowest part busy without queueing for it are its throughput times the length of a step that meets no queue.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

START = 4
CEILING = 400

_SLOWED = 1.4  # how much longer than an unqueued step counts as slowing down
_SPARE = 1.15
_UNPROVEN = 32  # the most that run at once until whole trials have finished
_CALLING, _HELD = 0.1, 0.12  # shares of the trials' time


class Reading(NamedTuple):
    """A run at one moment.

    Attributes:
        running: The trials in flight. `held` of them wait for a provider, and `calling` for a model's reply.
        calls, finished: The model calls and the trials that have ended so far.
    """

    running: int
    held: int
    calling: int
    calls: int
    finished: int


@dataclass(slots=True)
class _Round:
    """Totals over a stretch of time. Those of trials are in trial-seconds."""

    seconds: float = 0.0
    calls: float = 0.0
    working: float = 0.0
    held: float = 0.0
    calling: float = 0.0
    most_working: int = 0

    @property
    def throughput(self) -> float:
        return self.calls / self.seconds

    @property
    def step(self) -> float:
        return self.working / self.calls

    @property
    def is_held(self) -> bool:
        return self.held > _HELD * (self.held + self.working)


class AutoConcurrency:
    """Raises the number of trials for as long as that raises throughput, and lowers it when they slow down.

    Attributes:
        limit: How many trials may run at once.
        served: How many are known to be served at once without queueing.
        throughput: The model calls a second at that level.
    """

    def __init__(self, ceiling: int = CEILING) -> None:
        self.ceiling = ceiling
        self.limit = self.served = self._target = min(START, ceiling)
        self.throughput = 0.0
        self._phase: Literal["start", "steady", "up", "down"] = "start"
        self._round, self._whole = _Round(), _Round()
        self._last: tuple[float, Reading] | None = None
        self._step = self._first_step = math.inf
        self._before = self.limit
        self._factor, self._rest, self._rounds_to_rest = 4.0, 1, 0
        self._settles_at = 0.0

    def observe(self, now: float, reading: Reading) -> None:
        """Take a reading. They are to come many times a second."""
        then, before = self._last or (now, reading)
        self._last, working = (now, reading), before.running - before.held
        is_settled = now > self._settles_at and before.running <= self._target
        for totals in (self._whole, self._round) if is_settled else (self._whole,):
            totals.seconds += now - then
            totals.calls += reading.calls - before.calls
            totals.working += working * (now - then)
            totals.held += before.held * (now - then)
            totals.calling += before.calling * (now - then)
            totals.most_working = max(totals.most_working, working)
        if before.running > self._target:
            self._settles_at = now + self._step / 2
        if not (self._whole.calls and self._whole.working):
            return
        if self._phase == "start":
            self._start(now, reading)
        elif self._phase == "up":
            self._go_up(now, reading)
        elif self._round.calls >= max(6 if self._phase == "down" else 16, 1.5 * self._round.most_working):
            (self._go_down if self._phase == "down" else self._hold)(now, reading)

    def _begin(self, phase: Literal["steady", "up", "down"], now: float, target: float) -> None:
        self._phase, self._before = phase, self.limit
        self._target = max(1, min(round(target), self.ceiling))
        self._round, self._whole = _Round(), _Round()
        self._settles_at = now + self._step if phase == "up" else now
        if phase != "up":
            self.limit = self._target

    def _start(self, now: float, reading: Reading) -> None:
        first = self._whole
        self._first_step = min(self._first_step, first.working / first.most_working)
        if first.calls >= self.limit - 1:
            first.calls += 0.3 * reading.running  # for the steps that are under way
            self._step, self.throughput = first.step, first.throughput
            self._try_more(now, reading, first)

    def _try_more(self, now: float, reading: Reading, last: _Round) -> None:
        target = min(self.limit * self._factor, _UNPROVEN + 8 * reading.finished, self.ceiling)
        could_help = last.calling > _CALLING * last.working and reading.running >= self.limit
        if could_help and round(target) > self.limit and not (last.is_held and reading.held):
            self._begin("up", now, target)
        else:
            self._begin("steady", now, self.limit)

    def _go_up(self, now: float, reading: Reading) -> None:
        """Add trials gradually, so that a limit shows before many requests have met it."""
        whole, settled, added = self._whole, self._round, self._target - self._before
        if reading.held > max(2, self.limit / 4) and whole.seconds > self._step / 2:
            self._factor, self.served = 2.0, self.limit
            return self._begin("steady", now, self.limit)
        if reading.held <= max(1, self.limit / 10):
            share = min(1.0, 4 * whole.seconds / self._step)
            self.limit = max(self.limit, self._before + math.ceil(added * share))
        needed = self.throughput * math.sqrt(self._target / self._before)
        enough = max(8 if self._factor > 2 else 16, self._target / 2)
        if whole.calls >= enough and whole.throughput >= needed and self.limit == self._target:
            self.served, self.throughput = self.limit, self.limit / self._step
            self._try_more(now, reading, whole)
        elif whole.calls >= 8 and settled.calls >= 4 and settled.seconds >= self._step:
            if settled.throughput < needed:
                self._no_gain(now, whole, settled)
            elif whole.seconds > 6 * self._step:
                self._begin("steady", now, self.limit)

    def _no_gain(self, now: float, whole: _Round, settled: _Round) -> None:
        self._factor, self._rounds_to_rest, self._rest = 2.0, self._rest, min(self._rest * 3, 27)
        if whole.is_held:
            return self._begin("steady", now, self._before)
        before, self.throughput = self.throughput, settled.throughput
        enough = self.throughput * self._step * _SPARE
        if 0.7 * before < self.throughput < 1.25 * before:
            enough = min(enough, self._before)
        self.served = max(1, min(round(enough), self._target))
        # Only the very first call is sure to have met no queue, and it was much quicker than the others.
        if self._before <= START and self._first_step * 2 < self._step:
            self._first_step = math.inf
            self._begin("down", now, 1)
            self._before = self.served
        else:
            self._begin("steady", now, max(self.served, min(self._before, START)))

    def _hold(self, now: float, reading: Reading) -> None:
        last = self._round
        self.throughput = last.throughput
        if last.is_held:  # more trials would only wait, and their own deadlines might expire
            self._step = last.step
            enough = max(START, 1.2 * last.most_working)
            self._begin("steady", now, min(self.limit, enough))
        elif last.step > _SLOWED * self._step and self.limit > 1 and last.calling > 0:
            fewer = max(self.limit / 4, last.throughput * self._step)
            self._begin("down", now, min(fewer, self.limit - 1))
        else:
            if last.step < self._step or self.limit <= START:
                self._step = (self._step + last.step) / 2
            self.served, self._rounds_to_rest = max(self.served, self.limit), self._rounds_to_rest - 1
            if self._rounds_to_rest < 0:
                self._try_more(now, reading, last)
            else:
                self._begin("steady", now, self.limit)

    def _go_down(self, now: float, reading: Reading) -> None:
        """Fewer trials show how long a step takes without the queue. If no shorter, they all come back."""
        self._step = self._round.step
        enough = self.throughput * self._step * _SPARE
        self.served = max(self.limit, min(round(enough), self._before))
        self._rounds_to_rest = self._rest if self.served < self._before else 0
        self._begin("steady", now, self.served)
