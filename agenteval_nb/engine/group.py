"""Runs that share one budget and one number of trials at once. A run on its own is a group of one."""

import math
import threading
from dataclasses import dataclass, field

from ..tracing.pricing import CostMeter
from .concurrency import CEILING, START, AutoConcurrency, Reading

_FILES_KEPT_FREE, _FILES_PER_TRIAL = 64, 2
_COST_MARGIN = 50  # a mean of n trials may have missed a rare, costly kind, so it is raised by this over n


@dataclass(eq=False)
class Member:
    """A run, as its group sees it.

    Attributes:
        spent_before: The dollars that an earlier part of the run spent.
        settled: How many of the trials that it started first have all finished.
    """

    meter: CostMeter
    spent_before: float = 0.0
    reading: Reading = field(default=Reading(0, 0, 0, 0, 0, 0))
    settled: int = 0
    ended: bool = False


class RunGroup:
    """Give one of these to several jobs, and their `max_cost` and `concurrency` are for all of them together.

    Each run has at least one trial in flight.
    """

    def __init__(self) -> None:
        self.auto = AutoConcurrency(min(CEILING, _most_for_open_files()))
        self.spent_earlier = 0.0  # by runs that belong with these, but have ended
        self._members: list[Member] = []
        self._lock = threading.Lock()

    def join(self, meter: CostMeter) -> Member:
        """Add a run that is about to start."""
        member = Member(meter, meter.spent)
        self._members.append(member)
        return member

    @property
    def spent(self) -> float:
        """The dollars that all the runs have spent."""
        return self.spent_earlier + sum(member.meter.spent for member in self._members)

    def _live(self) -> list[Member]:
        return [member for member in self._members if not member.ended]

    def observe(self, now: float) -> None:
        """Show the runs' latest readings to the controller."""
        with self._lock:
            self.auto.fewest = len(self._live())
            self.auto.observe(now, Reading(*map(sum, zip(*(member.reading for member in self._members)))))

    def share(self, member: Member, trials: int) -> int:
        """Return a run's part of so many trials at once."""
        live = self._live()
        return max(1, (trials + live.index(member)) // len(live)) if member in live else 1

    def affordable(self, member: Member, budget: float, finished: int) -> float:
        """Return how many trials a run may have in flight, so that their expected cost is within the budget.

        Cheap trials finish first, so nothing is assumed until the first ones started have finished, and
        what unfinished trials have spent counts toward the mean.
        """
        fewest = self.share(member, START)
        if member.settled < START:
            return fewest
        mean = (member.meter.spent - member.spent_before) / finished * (1 + _COST_MARGIN / member.settled)
        left = (budget - self.spent) / max(1, len(self._live()))
        return max(fewest, left // mean) if mean > 0 else math.inf


def _most_for_open_files() -> int:
    try:
        import resource
    except ImportError:  # Windows has no such limit on sockets
        return CEILING
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if allowed == resource.RLIM_INFINITY:
        return CEILING
    return max(START, (allowed - _FILES_KEPT_FREE) // _FILES_PER_TRIAL)
