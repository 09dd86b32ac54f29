"""How fast a provider accepts requests: as its headers state it, or as its refusals show it."""

import itertools
import math
from collections.abc import Iterable, Reversible, Sequence
from dataclasses import dataclass

from .replies import Quota

_FIRST_GUESS = 2.0  # requests a second. A guess that is too high costs one refusal, and a low one costs time
_HEADROOM = 1.04
_LONGEST_WAIT = 60.0
_SHARE_OF = 50  # requests


@dataclass(slots=True, eq=False)
class Send:
    """One sending of a request. A refusal comes at once, so it counts as accepted until one does.

    Attributes:
        queued: Whether it had to wait.
        request: The number of its request, or None if later requests have succeeded where it did not.
        limited: Whether it was refused for the rate, so that the provider had nothing left at the time.
    """

    at: float
    size: int
    queued: bool
    request: int | None
    refused: bool = False
    limited: bool = False


class LearntRate:
    """The rate that refusals show. What was accepted between two of them is all that the provider allowed.

    Requests go slightly faster than that, and faster still for as long as none is refused, so a limit that
    has risen is found.

    Args:
        doubted: Whether refusals have seemed to come at random, so that any fall in the rate is suspect.
    """

    def __init__(self, doubted: bool = False) -> None:
        self._rate, self._highest, self._doubted = math.inf, 0.0, doubted
        self._fall, self._sent, self._test_after = 0.7, 0, _SHARE_OF
        self._sent_since, self._is_measured = 0, False

    @property
    def interval(self) -> float:
        """The seconds between requests. 0 while there is no known limit."""
        return 1 / (self._rate * _HEADROOM * 2 ** self._rounds() ** 2)

    def is_doubtful(self) -> bool:
        """Return whether it is time to test if the refusals come at any rate. It says so once for each test.

        That is when the rate has fallen well below one that was allowed, and otherwise ever more rarely.
        """
        if self._rate < self._fall * self._highest:
            self._highest, self._doubted, self._fall = self._rate, False, max(0.4, 0.8 * self._fall)
        elif self._sent < self._test_after or not self._is_measured:
            return False
        self._test_after = 4 * self._sent
        return True

    def _rounds(self) -> float:
        return self._sent_since / (
            max(20.0, 12 * self._rate) if self._is_measured else max(6.0, 2 * self._rate)
        )

    def sent(self) -> None:
        """Count a request. The limit is forgotten once it has been exceeded many times over."""
        self._sent, self._sent_since = self._sent + 1, self._sent_since + 1
        if self._rounds() > 2.2:
            self._rate = math.inf

    def refused(self, refused: Send, sends: Reversible[Send]) -> None:
        """Learn from a request that was refused for the rate."""
        self._sent_since = accepted = queued = 0
        measured, recent = 0.0, _FIRST_GUESS
        for send in reversed(sends):
            seconds = refused.at - send.at
            if send is refused or seconds < 0:
                continue
            if not send.refused:
                accepted, queued = accepted + 1, queued + send.queued
                if seconds <= 1 or accepted <= 10:
                    recent = max(recent, accepted / max(seconds, 1.0))
            elif not send.limited and seconds > 1 and not measured:
                # The provider was down, which says nothing of its rate.
                recent = max(recent, self._rate) if self._rate < math.inf else recent
                break
            elif send.limited and not accepted and self._rate < math.inf:
                return  # nothing has got through since the last one, so there is nothing new
            elif send.limited and accepted and seconds >= 0.5:
                # With few requests waiting, the provider may have allowed more than it was sent.
                measured = accepted / seconds if 2 * queued >= accepted else 0.0
                if accepted >= 6 and seconds >= 1:
                    break
        self._rate, self._is_measured = measured or recent, bool(measured) and accepted >= 6
        self._highest = max(self._highest, self._rate if self._doubted else measured)


class RandomRefusals:
    """Some providers refuse a share of requests at any rate, and slowing down for that never ends.

    So requests go unpaced, for as long as no more of them are refused than were at the slower pace.
    """

    def __init__(self, sends: Sequence[Send]) -> None:
        before = list(itertools.islice(reversed(sends), _SHARE_OF))
        series = sum(send.refused and not earlier.refused for send, earlier in itertools.pairwise(before))
        self._share = max(0.05, series / len(before))
        self._began_with = before[0]
        self.is_established = False

    def explains(self, sends: Sequence[Send]) -> bool:
        """Return whether the latest refusals are within three standard deviations of that share."""
        since = list(itertools.islice(_after(self._began_with, reversed(sends)), _SHARE_OF))
        self.is_established = len(since) == _SHARE_OF
        expected = self._share * len(since)
        return (
            sum(send.refused for send in since) <= expected + 3 * math.sqrt(expected * (1 - self._share)) + 1
        )


class StatedLimit:
    """A limit that headers state, followed between replies as a bucket that refills evenly.

    Providers count tokens in their own ways, so the tokens for each byte of a request are worked out from
    how the stated remainder falls.
    """

    def __init__(self, quota: Quota, send: Send) -> None:
        self._counts_requests = quota.name.endswith("requests")
        self._quota, self._send = quota, send
        self._tokens = self._bytes = 0.0
        self._level, self._at = quota.remaining, send.at

    @property
    def _refill(self) -> float:
        quota = self._quota
        return max(quota.limit / 60, (quota.limit - quota.remaining) / quota.reset if quota.reset else 0.0)

    def _cost(self, requests: int, size: float) -> float:
        if self._counts_requests:
            return requests
        return size * self._tokens / self._bytes if self._bytes else 0.0

    def _level_at(self, now: float) -> float:
        return min(self._quota.limit, self._level + self._refill * (now - self._at))

    def read(self, quota: Quota, send: Send, sends: Reversible[Send]) -> None:
        """Take what the reply to `send` states, unless that of a later request has been read."""
        earlier = self._send
        if send.at < earlier.at:
            return
        since = [each for each in _after(earlier, reversed(sends)) if not each.refused]
        if size := sum(each.size for each in since if each.at <= send.at):
            available = self._quota.remaining + self._refill * (send.at - earlier.at)
            used = min(available, quota.limit) - quota.remaining
            self._tokens, self._bytes = 0.9 * self._tokens + used, 0.9 * self._bytes + size
        self._quota, self._send, self._level, self._at = quota, send, quota.remaining, send.at
        for each in reversed(since):
            if each.at > send.at:
                self.sent(each)

    def sent(self, send: Send) -> None:
        """Count a request."""
        self._level, self._at = self._level_at(send.at) - max(0.0, self._cost(1, send.size)), send.at

    def wait(self, requests: int, size: float, now: float) -> float:
        """Return the seconds until there is room for so many requests, of that size in all."""
        lacking = min(self._cost(requests, size), self._quota.limit) - self._level_at(now)
        return min(lacking / self._refill, self._at + _LONGEST_WAIT - now)


def _after(earlier: Send, newest_first: Iterable[Send]) -> Iterable[Send]:
    for send in newest_first:
        if send is earlier:
            return
        yield send
