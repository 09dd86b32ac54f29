"""Choosing how many trials to run at once. It reads no clock and does no I/O."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .capacity import Capacity, Throughputs

START = 4
CEILING = 500

_UNPROVEN = 32  # the most that run at once until whole trials have finished
_ROUND = 6  # the fewest steps between two choices
_CALLING, _HELD = 0.1, 0.12  # shares of the trials' time
_SURE = 2.0  # the evidence for a limit, below which more trials are tried
_LAG = 0.45  # the share of a step by which throughput follows the number of trials
_HALF_LIFE = 200  # of what has been seen, in steps. It is longer where many trials are served at once
_CPU_SHARE = 0.5  # of one core. Waits for it grow fast above this, and a busy machine gives little more
_CPU_SECONDS = 0.5  # about how far back its use is averaged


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
    """Totals since the last choice: the steps, those that the fit `expected`, and trial-seconds."""

    seconds: float = 0.0
    steps: float = 0.0
    expected: float = 0.0
    working: float = 0.0
    held: float = 0.0
    calling: float = 0.0
    most_working: int = 0

    def add(self, seconds: float, during: Reading, steps: int) -> None:
        self.seconds += seconds
        self.steps += steps
        self.working += (during.running - during.held) * seconds
        self.held += during.held * seconds
        self.calling += during.calling * seconds
        self.most_working = max(self.most_working, during.running - during.held)

    @property
    def is_held(self) -> bool:
        return self.held > _HELD * (self.held + self.working)


class CpuLimit:
    """How many trials this process has time for. More would wait for the GIL, and count that as latency."""

    def __init__(self, now: float, cpu_seconds: float) -> None:
        self._last = now, cpu_seconds
        self._used = self._trial_seconds = 0.0

    def observe(self, now: float, cpu_seconds: float, running: int) -> float:
        """Take the processor time used so far and the trials in flight, and return the most to run."""
        (then, before), self._last = self._last, (now, cpu_seconds)
        kept = math.exp((then - now) / _CPU_SECONDS)
        self._used = kept * self._used + cpu_seconds - before
        self._trial_seconds = kept * self._trial_seconds + running * (now - then)
        return max(START, _CPU_SHARE * self._trial_seconds / self._used) if self._used else math.inf


class AutoConcurrency:
    """Raises the number of trials for as long as that raises throughput, and then keeps to what is served.

    Attributes:
        limit: How many trials may run at once.
        served: How many are served at once without queueing, as far as is known.
        is_full: Whether more than that are known to queue.
        throughput: The model calls a second at that level.
        fewest: The lowest limit that can be kept.
    """

    def __init__(self, ceiling: int = CEILING) -> None:
        self.ceiling, self.fewest = ceiling, 1
        self.limit = self.served = self._before = self._target = min(START, ceiling)
        self.throughput, self.is_full = 0.0, False
        self._seen, self._round = Throughputs(), _Round()
        self._last: tuple[float, Reading] | None = None
        self._step = self._trials = 0.0
        self._first_step: float | None = None
        self._factor = 4

    def observe(self, now: float, reading: Reading) -> None:
        """Take a reading. They are to come many times a second."""
        then, before = self._last or (now, reading)
        self._last, last = (now, reading), self._round
        self._count(now - then, before, reading.calls - before.calls)
        if last.is_held and reading.held and 0 < reading.unstarted <= self._target / 2:
            # The provider sets the pace, and the last trials to start would otherwise end alone.
            self.limit = min(reading.running + reading.unstarted, self.ceiling)
            return
        is_blocked = reading.held > max(1, self.limit / 10)
        needed = max(_ROUND, self._target / 2) if self._step else self.limit / 2
        is_tried = self.limit >= self._target or is_blocked
        if is_tried and last.steps >= max(1, needed) and last.working and self._seen.steps() > 0:
            self._choose(reading)
        if self._target <= self.limit:
            self.limit = self._target
        elif not is_blocked:  # gradually, so that a rate limit shows before many requests have met it
            share = min(1.0, 4 * self._round.seconds / self._step)
            self.limit = max(self.limit, self._before + math.ceil((self._target - self._before) * share))
        self.limit = max(self.limit, self.fewest)

    def look_away(self) -> None:
        """Count nothing until the next reading, because something else is holding the run back."""
        self._last = None

    def _count(self, seconds: float, during: Reading, steps: int) -> None:
        kept = math.exp(-seconds / (_LAG * self._step)) if self._step else 0.0
        self._trials = kept * self._trials + (1 - kept) * (during.running - during.held)
        self._seen.add(self._trials, seconds, steps)
        last = self._round
        last.add(seconds, during, steps)
        last.expected += min(self._trials, self.served) * seconds / self._step if self._step else 0.0
        if self._first_step is None and last.steps > 0 and last.working:
            self._first_step = last.working / last.most_working

    def _choose(self, reading: Reading) -> None:
        last, self._round = self._round, _Round()
        if last.steps + 3 * math.sqrt(last.expected) < 0.75 * last.expected:
            # Suppose that steps have begun to queue. Fewer trials will show if they are only longer.
            self._seen = Throughputs()
            self._seen.add(1, _ROUND * self._step, _ROUND)
            self._seen.add(last.working / last.seconds, last.seconds, last.steps)
        elif self._step:
            self._seen.age(0.5 ** (last.steps / (_HALF_LIFE + 10 * self.served)))
        else:
            self._seen.add(self._trials, 0.0, 1.0)  # for the steps that are under way
        capacity = self._seen.capacity()
        if capacity.is_reached and self._first_step:
            # The first step met no queue, as if it had run alone. But it was the shortest of several.
            self._seen.add(1, 1.5 * self._first_step, 1)
            self._first_step, self._factor, capacity = 0.0, 2, self._seen.capacity()
        self._step, self.served = capacity.step, round(capacity.served)
        self.throughput = capacity.served / capacity.step
        self.is_full = capacity.is_reached and capacity.evidence >= _SURE
        target = min(self._wanted(capacity, last, reading), _UNPROVEN + 8 * reading.finished, self.ceiling)
        self._before, self._target = self.limit, max(self.fewest, round(target))

    def _wanted(self, capacity: Capacity, last: _Round, reading: Reading) -> float:
        if last.is_held:  # more trials would only wait, and their own deadlines might expire
            self._factor = 2
            return min(self.limit, max(START, 1.2 * last.most_working))
        could_help = last.calling > _CALLING * last.working and reading.running >= 0.75 * self.limit
        served = capacity.served
        if not capacity.is_reached:
            return self._factor * self.limit if could_help else self.limit
        if self._seen.steps(most=1.15 * round(served)) < _ROUND:  # the fit rests on too few
            return served
        # The fit needs steps on both sides. Without any below, it would be no lower than the lowest tried.
        steady = round(1.05 * served - 0.1)  # too few would soon show in the fit, and too many would not
        fewer = min(max(round(0.7 * served), math.ceil(0.6 * steady)), steady - 1)
        if steady == START - 1:  # so small a shortfall is often chance, and trying half as many is slow
            steady, fewer = START, fewer if self._seen.steps(most=1.15 * START) >= 5 * _ROUND else 0
        if fewer and self._seen.steps(most=1.15 * fewer) < min(max(_ROUND, 1.5 * served), 5 * _ROUND):
            return fewer
        if could_help and capacity.evidence < _SURE:
            return 2 * served
        return steady
