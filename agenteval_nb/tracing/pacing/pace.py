"""When each request to one model may be sent. It reads no clock and does no I/O."""

import bisect
import itertools
import math
import operator
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from .rates import LearntRate, RandomRefusals, Send, StatedLimit
from .replies import Quota, Refusal

MAX_TRIES = 8  # of a request that is refused while later ones succeed
_SPACING = 0.005  # between requests that have queued, so that a refusal is back before many follow it
_SENDS_KEPT = 4_000
_OUTAGE = 3  # refusals in a row
_EXACT_PLACES = 32
_PLACE = operator.attrgetter("place")


@dataclass(slots=True)
class RateCap:
    """A user's own limit: the seconds between requests, and when the last was sent."""

    interval: float
    sent_at: float = -math.inf


def rank_of(replies: int, all_started: bool) -> int:
    """Return a request's rank, from the number of replies that its trial has had.

    Trials already begun go first. Once a run has started all its trials, those with most still to do go
    first, since they decide when it ends.
    """
    return 1 + replies if all_started else 0 if replies else 1


@dataclass(slots=True, eq=False)
class PacedRequest:
    """One request, through all its tries.

    Attributes:
        rank: From `rank_of`. Those of a lower rank go first, but after any that were refused.
        overtaken: How many of its tries were refused although later requests succeeded.
        not_before: The end of a wait that is its own, and holds up no other request.
        place: Its rank and number in the queue, while it is there.
    """

    size: int
    rank: int = 1
    cap: RateCap | None = None
    number: int = field(default_factory=itertools.count().__next__)
    tries: int = 0
    overtaken: int = 0
    not_before: float = -math.inf
    place: tuple[int, int] | None = None
    queued: bool = False
    send: Send | None = None
    earlier_send: Send | None = None


class Pace:
    """The queue for one model at one endpoint. Requests go at once until the provider shows a limit.

    After a refusal all wait, and then one request goes alone. The rest follow if it is not refused.

    Attributes:
        refusing_since: When the provider began to refuse every request. None once one gets through.
        unanswered_since: When the latest unbroken series of refusals began, unless one has succeeded since.
    """

    def __init__(self) -> None:
        self.refusing_since: float | None = None
        self.unanswered_since: float | None = None
        self.last_refusal: Refusal | None = None
        self._queue: list[PacedRequest] = []
        self._numbers = itertools.count()
        self._sends: deque[Send] = deque(maxlen=_SENDS_KEPT)
        self._learnt = LearntRate()
        self._at_random: tuple[RandomRefusals, LearntRate] | None = None  # and the rate to go back to
        self._stated: dict[str, StatedLimit] = {}
        self._probe: Send | None = None
        self._time_to_refuse = 0.0
        self._next_at = self._paused_until = self._sent_at = -math.inf
        self._answered_send_at = self._limit_seen_at = -math.inf

    @property
    def is_down(self) -> bool:
        """Whether its last refusal was for a fault or an overload, and not for the rate."""
        return self.last_refusal is not None and self.last_refusal.cause == "overloaded"

    def delay(self, request: PacedRequest, now: float) -> float:
        """Return the seconds after which to ask again, or 0: the request is then counted as sent."""
        if now < request.not_before:
            return request.not_before - now
        if request.place is None:
            self._join(request, now)
        wait = self._ready_at(request, now) - now
        if wait > 1e-6:
            request.queued = True
            return wait
        self.leave(request)
        send = Send(now, request.size, request.queued, None if request.overtaken else request.number)
        request.earlier_send, request.send, request.tries = request.send, send, request.tries + 1
        self._sends.append(send)
        self._sent_at, self._next_at = now, self._next_at + self._learnt.interval
        self._learnt.sent()
        for limit in self._stated.values():
            limit.sent(send)
        if request.cap is not None:
            request.cap.sent_at = now
        if self.refusing_since is not None:
            self._probe = send
        return 0.0

    def _join(self, request: PacedRequest, now: float) -> None:
        if not self._queue and self.refusing_since is None:
            self._next_at = max(self._next_at, now - 0.5)
        # Every third try goes to the back, since it may be this request that the provider objects to.
        rank = -1 if request.tries % 3 else max(request.rank, 1) if request.tries else request.rank
        request.place = (rank, next(self._numbers))
        bisect.insort(self._queue, request, key=_PLACE)

    def _ready_at(self, request: PacedRequest, now: float) -> float:
        """A request waits for the turns of those ahead, and not for them, so a stuck one blocks nobody."""
        ahead, interval = self._queue.index(request), self._learnt.interval
        spacing = min(max(_SPACING, self._time_to_refuse / 8), interval / 2 or 4 * _SPACING)
        spacing = spacing if request.queued or ahead else 0.0
        earliest = max(self._paused_until, self._sent_at + spacing)
        if self._probe is not None:
            survives_at = self._probe.at + min(
                2 * self._time_to_refuse + (0.25 if self.is_down else 0.05), 2.0
            )
            if now >= survives_at:
                self._probe = self.refusing_since = self.unanswered_since = None
            earliest = max(earliest, survives_at)
        ready = max(earliest + ahead * spacing, self._next_at + ahead * interval if interval else -math.inf)
        if (cap := request.cap) is not None:
            ready = max(ready, max(cap.sent_at, self._sent_at) + (ahead + 1) * cap.interval)
        if self._stated:
            first = self._queue[: min(ahead + 1, _EXACT_PLACES)]
            size = sum(each.size for each in first) * (ahead + 1) / len(first)
            ready = max(ready, *(now + limit.wait(ahead + 1, size, now) for limit in self._stated.values()))
        return ready

    def leave(self, request: PacedRequest) -> None:
        """Take a request out of the queue, if it is there."""
        if request.place is not None:
            self._queue.remove(request)
            request.place = None

    def answered(self, request: PacedRequest, now: float, quotas: Sequence[Quota] = ()) -> None:
        """Learn that a request has succeeded."""
        send = request.send
        assert send is not None
        self.unanswered_since, self._answered_send_at = None, max(self._answered_send_at, send.at)
        if request.earlier_send is not None and request.earlier_send.limited:
            self._limit_seen_at = now
        if send is self._probe:
            self._probe = self.refusing_since = None
        self._read(quotas, send)

    def _read(self, quotas: Sequence[Quota], send: Send) -> None:
        for quota in quotas:
            if quota.name not in self._stated:
                self._stated[quota.name] = StatedLimit(quota, send)
            self._stated[quota.name].read(quota, send, self._sends)

    def refused(
        self, request: PacedRequest, now: float, refusal: Refusal, quotas: Sequence[Quota] = ()
    ) -> bool:
        """Learn that a request was refused. Return whether it is to be sent again."""
        send, earlier = request.send, request.earlier_send
        assert send is not None
        send.refused = request.queued = True
        self._time_to_refuse = max(now - send.at, 0.8 * self._time_to_refuse)
        self._read(quotas, send)
        self.last_refusal = refusal
        older = (each for each in reversed(self._sends) if each.at <= send.at)
        in_a_row = itertools.takewhile(operator.attrgetter("refused"), older)
        self.unanswered_since = min((each.at for each in in_a_row), default=now)
        if send is self._probe:
            self._probe = None
        is_shared = self._others_refused(request)
        is_contended = is_shared or now - self._limit_seen_at < 120
        if earlier is not None and (
            self._answered_send_at > earlier.at or (request.overtaken and not is_contended)
        ):
            request.overtaken += 1
            if request.overtaken == 1 and not is_contended:  # its refusals said nothing of the rate
                self._learnt, self._next_at = LearntRate(), now
        is_the_rate = refusal.cause == "rate_limit" and (is_contended or not request.overtaken)
        if is_the_rate and not self._may_be_random(request, refusal):
            self._slow_down(request, now, refusal, quotas)
        elif refusal.cause != "rate_limit" and (is_shared or not request.overtaken) and self._refuses_all():
            lasted = self._refusing_for(now)
            self._pause(now, refusal.retry_after or min(max(lasted, 0.1), max(1.0, lasted / 12), 10.0))
        else:
            request.not_before = now + (refusal.retry_after or min(0.1 * 2 ** min(request.tries, 6), 3.0))
        return request.overtaken < MAX_TRIES

    def _may_be_random(self, request: PacedRequest, refusal: Refusal) -> bool:
        is_brief = refusal.retry_after <= 2
        if self._at_random is None:
            if is_brief and self.refusing_since is None and self._learnt.is_doubtful():
                self._at_random, self._learnt = (RandomRefusals(self._sends), self._learnt), LearntRate()
            return self._at_random is not None
        test, learnt = self._at_random
        if is_brief and request.tries < 4 and test.explains(self._sends):
            return True
        self._at_random, self._learnt = None, LearntRate(doubted=True) if test.is_established else learnt
        return False

    def _others_refused(self, request: PacedRequest) -> bool:
        """Whether another request, with nothing against it, was refused since one last got through."""
        older = itertools.dropwhile(lambda send: send is not request.send, reversed(self._sends))
        in_a_row = itertools.takewhile(operator.attrgetter("refused"), older)
        return any(send.request not in (None, request.number) for send in in_a_row)

    def _refuses_all(self) -> bool:
        last = list(itertools.islice(reversed(self._sends), _OUTAGE))
        return self.refusing_since is not None or (len(last) == _OUTAGE and all(s.refused for s in last))

    def _refusing_for(self, now: float) -> float:
        if self.refusing_since is None:
            self.refusing_since = now
        return now - self.refusing_since

    def _slow_down(
        self, request: PacedRequest, now: float, refusal: Refusal, quotas: Sequence[Quota]
    ) -> None:
        assert request.send is not None
        request.send.limited = True
        self._learnt.refused(request.send, self._sends)
        lasted = self._refusing_for(now)
        # A large request that smaller ones keep overtaking needs the limit to itself for longer.
        wait = min(max(lasted, self._learnt.interval / 2), 5.0) * 1.5**request.overtaken
        if lasted > 1:  # nothing has come back, so the limit is one that resets all at once
            wait = max(
                [wait, *(quota.reset for quota in quotas if not quota.remaining and quota.reset <= 60)]
            )
        self._pause(now, refusal.retry_after or wait)

    def _pause(self, now: float, seconds: float) -> None:
        """Hold all requests. The provider's allowance grows meanwhile, so most of the time is made up."""
        assert self.refusing_since is not None
        self._paused_until = max(self._paused_until, now + seconds)
        lost = self._paused_until - self.refusing_since - self._learnt.interval
        self._next_at = self._paused_until - 0.6 * max(0.0, min(lost, 1.0) if self.is_down else lost)
