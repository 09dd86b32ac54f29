"""Working out how many trials are served at once, from the throughput seen with each number in flight.

A step is a model call with its share of the trial's other work. With `n` trials in flight, of which the
slowest part serves `k` at once, `min(n, k)` steps end in the length of one that meets no queue. Everything
that a run has seen is fitted to this by maximum likelihood, so later steps correct an early, chance estimate.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

_LEVELS_PER_DOUBLING = 4
_STEPS_KEPT = 100  # at one level, or twice its trials if that is more. Newer ones then replace older
_STEPS_TRUSTED = 30  # more at one level add no weight, since the formula is only roughly true
_SPACING = 1.1  # between the values of `k` that are tried
_LEAST_SECONDS = 0.001


class Capacity(NamedTuple):
    """The best fit.

    Attributes:
        served: The trials that are served at once, as far as the run has seen.
        step: The seconds of a step that meets no queue.
        is_reached: Whether more than `served` have been in flight, and brought no more throughput.
        evidence: The log of how much likelier this is than that there is no limit.
    """

    served: float
    step: float
    is_reached: bool
    evidence: float


@dataclass(slots=True)
class _Level:
    """What was seen with about the same number of trials in flight."""

    seconds: float = 0.0
    trial_seconds: float = 0.0
    steps: float = 0.0

    @property
    def trials(self) -> float:
        return self.trial_seconds / self.seconds

    def weigh(self, by: float) -> None:
        self.seconds *= by
        self.trial_seconds *= by
        self.steps *= by


class Throughputs:
    """The steps that ended, and the time spent, with each number of trials in flight."""

    def __init__(self) -> None:
        self._levels: dict[int, _Level] = {}

    def add(self, trials: float, seconds: float, steps: float) -> None:
        """Take a stretch of time. One with next to nothing in flight shows nothing."""
        if trials < 0.5:
            return
        level = self._levels.setdefault(round(_LEVELS_PER_DOUBLING * math.log2(trials)), _Level())
        seconds = max(seconds, _LEAST_SECONDS)
        level.seconds += seconds
        level.trial_seconds += trials * seconds
        level.steps += steps
        if level.steps > (most := max(_STEPS_KEPT, 2 * trials)):
            level.weigh(most / level.steps)

    def age(self, by: float) -> None:
        """Give all that has been seen less weight, since servers and cases change."""
        for level in self._levels.values():
            level.weigh(max(by, min(1.0, _LEAST_SECONDS / level.seconds)))

    def steps(self, most: float = math.inf) -> float:
        """Return how many steps have ended with at most so many trials in flight."""
        return sum(level.steps for level in self._levels.values() if level.trials <= most)

    def capacity(self) -> Capacity:
        """Return the fit, in which some step must have ended. Of equally good ones, it is the largest."""
        weights = [
            (level, _STEPS_TRUSTED / max(_STEPS_TRUSTED, level.steps)) for level in self._levels.values()
        ]
        levels = [(level.trials, by * level.seconds, by * level.steps) for level, by in weights]
        total, most = sum(steps for _, _, steps in levels), max(trials for trials, _, _ in levels)

        def step(served: float) -> float:
            return sum(min(trials, served) * seconds for trials, seconds, _ in levels) / total

        def likelihood(served: float) -> float:
            busy = sum(steps * math.log(min(trials, served)) for trials, _, steps in levels)
            return round(busy - total * math.log(step(served)), 6)

        tried = (most / _SPACING**n for n in range(1 + int(math.log(max(1.0, most), _SPACING))))
        served = max(tried, key=likelihood)
        return Capacity(served, step(served), served < 0.8 * most, likelihood(served) - likelihood(most))
