"""Telling whether trials fail because too many run at once, as when the agent's own tool has a limit.

Failures above the starting concurrency send the run back to it. Only if they stop there, beyond what chance
explains, are those trials run again. An agent that fails at any concurrency keeps its failures.
"""

import math
from collections import deque
from typing import NamedTuple

from .concurrency import START

_RECENT = 64
_FEWEST_FAILURES, _LOWEST_SHARE = 3, 0.08
_SAFE_AFTER = 3  # times as many trials as run at once, without a failure
_CERTAIN, _CERTAIN_AT_END = 0.005, 0.05


class _Ended(NamedTuple):
    at_once: int
    failed: bool


class OverloadCheck[T]:
    """Compares the failures of trials that ran among many with those of trials that ran among few.

    Attributes:
        cap: The most trials that may run at once.
        suspects: Trials that failed among many, and have not been run again.
    """

    def __init__(self) -> None:
        self.cap = math.inf
        self.suspects: list[T] = []
        self._many: deque[_Ended] = deque()
        self._few = self._few_failed = 0
        self._check_after = _FEWEST_FAILURES
        self._check_until: int | None = None
        self._lowest_failing, self._safe, self._in_a_row = math.inf, START, 0
        self._again: int | None = None  # how many are still being run again, once overload is certain

    def see(self, trial: T, at_once: int, failed: bool, is_rerun: bool = False) -> list[T]:
        """Take a finished trial, and the most that ran at once while it did. Return those to run again."""
        if at_once <= START:
            self._few, self._few_failed = self._few + 1, self._few_failed + failed
        else:
            self._many.append(_Ended(at_once, failed))
            if self._check_until is None and len(self._many) > _RECENT:
                self._many.popleft()
            if failed:
                self.suspects.append(trial)
        if self._again is not None:
            return self._keep_below_overload(at_once, failed, is_rerun)
        if self._check_until is not None:
            return self._check(_CERTAIN)
        if failed and len(self.suspects) >= self._check_after and self._is_suspicious():
            self.cap, self._check_until = START, self._few + min(40, round(8 / self._share()))
        return []

    def conclude(self) -> list[T]:
        """Decide on what is known, now that there are no more trials. Return those to run again."""
        return [] if self._check_until is None else self._check(_CERTAIN_AT_END)

    @property
    def is_undecided(self) -> bool:
        """Whether many trials failed among many and none among few, but chance could explain it."""
        return self._check_until is not None and not self._few_failed

    def _share(self) -> float:
        return sum(ended.failed for ended in self._many) / max(1, len(self._many))

    def _is_suspicious(self) -> bool:
        share = self._share()
        enough = share >= _LOWEST_SHARE and share * len(self._many) >= _FEWEST_FAILURES - 0.5
        return enough and share * self._few >= 3 * self._few_failed

    def _check(self, certain: float) -> list[T]:
        assert self._check_until is not None
        failing = [ended.at_once for ended in self._many if ended.failed]
        if chance_of(len(failing), len(self._many), self._few_failed, self._few) < certain:
            self._check_until, self._again, self._lowest_failing = None, 0, min(failing)
            self._safe, self._in_a_row = START, 0
            return self._take_suspects()
        if self._few >= self._check_until or not self._is_suspicious():
            self._dismiss()
        return []

    def _dismiss(self) -> None:
        self.cap, self._check_until, self._again = math.inf, None, None
        self._check_after = 2 * max(len(self.suspects), self._check_after)
        while len(self._many) > _RECENT:
            self._many.popleft()

    def _take_suspects(self) -> list[T]:
        taken, self.suspects = self.suspects, []
        self._again = (self._again or 0) + len(taken)
        return taken

    def _keep_below_overload(self, at_once: int, failed: bool, is_rerun: bool) -> list[T]:
        assert self._again is not None
        self._again = max(0, self._again - is_rerun)
        if failed and is_rerun and at_once <= START:  # so it was these cases, and not their number
            self._many.clear()
            self._dismiss()
            return []
        if failed and at_once > START:
            self._lowest_failing, self._in_a_row = min(self._lowest_failing, at_once), 0
            self._safe = self._safe if self._safe < at_once else max(START, at_once // 2)
        elif at_once == self.cap:
            self._in_a_row += 1
            if self._in_a_row >= _SAFE_AFTER * at_once:
                self._safe, self._in_a_row = max(self._safe, at_once), 0
        taken = self._take_suspects()
        # Each failure is paid for twice, so the limit is approached from below.
        higher = min(math.ceil(1.25 * self._safe), self._lowest_failing - 1)
        self.cap = self._safe if self._again else max(self._safe, higher)
        return taken


def chance_of(failed: int, among: int, other_failed: int, other: int) -> float:
    """Return the chance that so many of all the failures fall in the first group: Fisher's exact test."""
    total = failed + other_failed
    ways = sum(math.comb(among, n) * math.comb(other, total - n) for n in range(failed, total + 1))
    return ways / math.comb(among + other, total)
