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

_SLOWED = 1.35  # how much longer than an unqueued step counts as slowing down
_SPARE = 1.15
_UNPROVEN = 32  # the most that run at once until whole trials have finished
_CALLING, _MOSTLY_CALLING, _HELD = 0.1, 0.6, 0.12  # shares of the trials' time


class Reading(NamedTuple):
    """A run at one moment.

    Attributes:
        running: The trials in flight. `held` of them wait for a provider, and `calling` for a model's reply.
        calls, finished: The model calls and the trials that have ended so far.
        unstarted: The trials that have yet to start.
    """

    running: int
    held: int
    calling: int
    calls: int
    finished: int
    unstarted: int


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
        fewest: The lowest limit that can be kept.
    """

    def __init__(self, ceiling: int = CEILING) -> None:
        self.ceiling, self.fewest = ceiling, 1
        self.limit = self.served = self._target = min(START, ceiling)
        self.throughput = 0.0
        self._phase: Literal["start", "steady", "up", "down"] = "start"
        self._round, self._whole = _Round(), _Round()
        self._last: tuple[float, Reading] | None = None
        self._step = self._first_step = math.inf
        self._before = self._floor = self.limit
        self._capacity = 0.0
        self._tried_for: float | None = None
        self._factor, self._rest, self._rounds_to_rest = 4.0, 1, 0
        self._settles_at, self._is_warm = 0.0, False

    def observe(self, now: float, reading: Reading) -> None:
        """Take a reading. They are to come many times a second."""
        self.limit, self._target = max(self.limit, self.fewest), max(self._target, self.fewest)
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
        if self._whole.is_held and reading.held and 0 < reading.unstarted <= self._target / 2:
            # The provider sets the pace, and the last trials to start would otherwise end alone.
            self.limit = min(reading.running + reading.unstarted, self.ceiling)
        elif self._phase == "start":
            self._start(now, reading)
        elif self._phase == "up":
            self._go_up(now, reading)
        elif self._round.calls >= self._calls_in_round():
            (self._go_down if self._phase == "down" else self._hold)(now, reading)

    def look_away(self) -> None:
        """Count nothing until the next reading, because something else is holding the run back."""
        self._last = None

    def _begin(self, phase: Literal["steady", "up", "down"], now: float, target: float) -> None:
        self._phase, self._before = phase, self.limit
        self._target = max(self.fewest, min(round(target), self.ceiling))
        self._round, self._whole = _Round(), _Round()
        self._settles_at = now + self._step if phase == "up" else now
        if phase != "up":
            self.limit = self._target

    def _start(self, now: float, reading: Reading) -> None:
        first = self._whole
        if not self._is_warm:
            self._first_step = min(self._first_step, first.working / first.most_working)
        if first.calls < self.limit * (2 if self._is_warm else 1) - 1:
            return
        if not self._is_warm and first.calling + first.held < _MOSTLY_CALLING * (first.working + first.held):
            # A framework imports and builds much in its first steps. Beside those, anything is a gain.
            self._is_warm, self._whole = True, _Round()
            return
        first.calls += 0 if self._is_warm else 0.3 * reading.running  # for the steps that are under way
        self._step, self.throughput = first.step, first.throughput
        self._try_more(now, reading, first)

    def _try_more(self, now: float, reading: Reading, last: _Round) -> None:
        target = min(self.limit * self._factor, _UNPROVEN + 8 * reading.finished, self.ceiling)
        could_help = last.calling > _CALLING * last.working and reading.running >= 0.75 * self.limit
        if could_help and round(target) > self.limit and not (last.is_held and reading.held):
            self._begin("up", now, target)
        else:
            self._begin("steady", now, self.limit)

    def _calls_in_round(self) -> float:
        if self._phase == "down":
            return max(min(4 * self.limit, 12), 6, self.limit)
        return max(24, 1.5 * self._round.most_working)

    def _go_up(self, now: float, reading: Reading) -> None:
        """Add trials gradually, so that a limit shows before many requests have met it."""
        whole, settled, added = self._whole, self._round, self._target - self._before
        if reading.held <= max(1, self.limit / 10):
            share = min(1.0, 4 * whole.seconds / self._step)
            self.limit = max(self.limit, self._before + math.ceil(added * share))
        needed = self.throughput * math.sqrt(self._target / self._before)
        is_sure = whole.calls >= max(8 if self._factor > 2 else 16, self._target / 2)
        if reading.held > max(2, self.limit / 4) and whole.seconds > self._step / 2:
            self._factor, self.served = 2.0, self.limit
            self._begin("steady", now, self.limit)
        elif is_sure and whole.throughput >= needed and self.limit == self._target:
            # Many of the added trials are still in their first step, so the throughput has yet to peak.
            self.served, self.throughput = self.limit, min(self.limit / self._step, 1.7 * whole.throughput)
            self._try_more(now, reading, whole)
        elif (
            whole.calls >= max(12, 0.4 * self._target)
            and settled.calls >= 4
            and settled.seconds >= self._step
        ):
            if settled.throughput < needed:
                self._no_gain(now, whole, settled)
            elif whole.seconds > 6 * self._step:
                self._begin("steady", now, self.limit)

    def _no_gain(self, now: float, whole: _Round, settled: _Round) -> None:
        """Something seems saturated, and its throughput is known. What is left is the unqueued step."""
        before, tried, is_first = self._before, self._target, self._factor > 2
        self._factor, self._rounds_to_rest, self._rest = 2.0, self._rest, min(self._rest * 4, 20)
        if whole.is_held:
            self._begin("steady", now, before)
            return
        self.throughput = self._capacity = max(whole.throughput, settled.throughput)
        self.served = min(self._enough(), tried)
        if not is_first:
            self._begin("steady", now, max(self.served, min(before, START)))
            return
        self._tried_for = whole.seconds
        if before <= START and self._capacity * self._first_step < 1.5:  # only the first call met no queue
            self._try_fewer(now, 2, tried)
        else:
            self._try_fewer(now, max(START, 0.7 * self.served), tried)

    def _enough(self) -> int:
        return max(1, round(self._capacity * self._step * _SPARE))

    def _hold(self, now: float, reading: Reading) -> None:
        last = self._round
        self.throughput = last.throughput
        if last.is_held:  # more trials would only wait, and their own deadlines might expire
            self._step = last.step
            self._begin("steady", now, min(self.limit, max(START, 1.2 * last.most_working)))
            return
        if self.limit <= self._floor or last.step < self._step:
            self._step = (self._step + last.step) / 2
        if last.step > _SLOWED * self._step and self.limit > self._floor and last.calling:
            self._capacity = last.throughput
            fewer = max(self.limit / 4, last.throughput * self._step, self._floor)
            self._try_fewer(now, min(fewer, self.limit - 1), self.limit)
            return
        self.served, self._rounds_to_rest = max(self.served, self.limit), self._rounds_to_rest - 1
        if self._rounds_to_rest < 0 or last.throughput < 0.75 * self._capacity:
            self._try_more(now, reading, last)
        else:
            self._begin("steady", now, self.limit)

    def _try_fewer(self, now: float, fewer: float, at_most: int) -> None:
        self._begin("down", now, fewer)
        self._before, self._floor = at_most, min(self._floor, self._target)

    def _go_down(self, now: float, reading: Reading) -> None:
        """Fewer trials show how long a step takes without the queue. If no shorter, they all come back."""
        last, tried_for, self._tried_for = self._round, self._tried_for, None
        self._step, before = last.step, self._before
        is_saturated = last.throughput > 0.85 * self._capacity
        self.served = max(
            self.limit, min(self._enough(), round(1.25 * self.limit) if is_saturated else before)
        )
        if tried_for is not None and (self.served > 0.7 * before or tried_for < 1.3 * self._step):
            # The first steps were short by chance, and nothing was saturated.
            self._factor, self._rest, self._capacity, self._floor = 4.0, 1, 0.0, START
            self.limit, self.throughput = self.served, self.served / self._step
            self._begin("up", now, min(4 * self.limit, _UNPROVEN + 8 * reading.finished))
        elif is_saturated and (self.limit == 2 or self.limit > 2 * START):
            self._try_fewer(now, 0.7 * self.limit, self.served)
        else:
            self._begin("steady", now, self.served)
