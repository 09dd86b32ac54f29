"""Providers that are slow, limited or down for a while, as rules with no clock and no I/O."""

import itertools
import math
import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    cases: int
    seconds: float  # a call takes 0.5 to 1.5 times this
    calls: int = 1  # model calls in a trial, one after another
    rate: float = 0  # requests a second, with a burst of one second's worth
    retry_after: bool = True
    slots: int = 0  # calls served at once, the rest queueing, as on a local model server
    outage: tuple[float, float] = (0, 0)  # every request gets 503 between these seconds
    random_refusals: tuple[int, float] = (0, 0)  # a status, and the share of requests that get it
    halves_at: float = math.inf  # when `rate` falls to half
    token_rate: float = 0  # tokens a second, with a burst of five seconds' worth
    per_minute: int = 0  # requests in each fixed minute
    headers: bool = False  # whether replies state the token or per-minute limit
    judged: bool = False  # whether each trial ends with a judge's call on the same key
    tool_seconds: float = 0  # the agent ends with a tool that takes this long
    tool_slots: int = 0  # and serves so many at once
    tool_fails: bool = False  # raising for the rest, where they would otherwise queue

    def tokens_of(self, case: int) -> int:
        """Return the size of a case's requests. Under a token limit they differ twentyfold."""
        return (100, 200, 2000, 300, 400)[case % 5] if self.token_rate else 25

    def lengths(self):
        """Yield the seconds that the server takes over each call."""
        chance = random.Random(0)
        while True:
            yield self.seconds * chance.uniform(0.5, 1.5)

    @property
    def requests(self) -> int:
        return self.cases * (self.calls + self.judged)

    @property
    def idle_latency(self) -> float:
        return self.seconds * self.calls + self.tool_seconds

    @property
    def ideal(self) -> float:
        """The least time that the limits allow."""
        least = [1.5 * self.seconds * (self.calls + self.judged) + self.tool_seconds]
        if self.rate:
            sending = (self.requests - self.rate) / self.rate
            least.append(sending + max(0.0, sending - self.halves_at) + self.seconds)
        if self.token_rate:
            tokens = sum(map(self.tokens_of, range(self.cases))) * (self.calls + self.judged)
            least.append(tokens / self.token_rate - 5 + self.seconds)
        if self.per_minute:
            least.append((self.requests - 1) // self.per_minute * 60 + 1.5 * self.seconds)
        if self.slots == 1:  # the calls are served end to end
            least.append(sum(itertools.islice(self.lengths(), self.requests)))
        elif self.slots:
            least.append(self.requests * self.seconds / self.slots)
        if self.tool_fails:  # with any more trials than slots, some meet a full tool
            least.append(self.cases * self.idle_latency / self.tool_slots)
        elif self.tool_slots:
            least.append(self.cases * self.tool_seconds / self.tool_slots + self.seconds)
        return max(least) + self.outage[1] - self.outage[0]


SCENARIOS = {
    "roomy": Scenario(1000, 4),
    "limited": Scenario(600, 2, rate=20),
    "tight": Scenario(90, 0.5, rate=3, retry_after=False),
    "agent": Scenario(120, 1, calls=5, rate=20),
    "local": Scenario(200, 0.5, slots=4),
    "outage": Scenario(300, 1, rate=20, outage=(3, 18)),
    "tokens": Scenario(350, 1, token_rate=6000, headers=True),
    "window": Scenario(300, 1, per_minute=200),
    "halving": Scenario(450, 1, rate=20, halves_at=12),
    "one-slot": Scenario(100, 0.3, slots=1),
    "judge": Scenario(225, 1, rate=15, judged=True),
    "tool-queues": Scenario(300, 0.5, tool_seconds=0.5, tool_slots=5),
    "tool-fails": Scenario(150, 0.2, tool_seconds=0.8, tool_slots=5, tool_fails=True),
}


class Limits:
    """Says whether a scenario's provider accepts a request."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self._chance = scenario, random.Random(1)
        self._requests, self._tokens = scenario.rate, 5 * scenario.token_rate
        self._at = self._minute = self._in_minute = 0.0

    def answer(self, now: float, tokens: int) -> tuple[int, dict[str, str]]:
        """Return the status and headers for a request, so many seconds after the first."""
        scenario, passed = self.scenario, now - self._at
        if scenario.outage[0] <= now < scenario.outage[1]:
            return 503, {}
        if self._chance.random() < scenario.random_refusals[1]:
            return scenario.random_refusals[0], {}
        rate = scenario.rate / 2 if now >= scenario.halves_at else scenario.rate
        self._at, self._requests = now, min(max(rate, 1), self._requests + passed * rate)
        self._tokens = min(5 * scenario.token_rate, self._tokens + passed * scenario.token_rate)
        if now // 60 != self._minute:
            self._minute, self._in_minute = now // 60, 0
        wait = 0.0
        if rate and self._requests < 1:
            wait = (1 - self._requests) / rate
        elif scenario.token_rate and self._tokens < tokens:
            wait = (tokens - self._tokens) / scenario.token_rate
        elif scenario.per_minute and self._in_minute >= scenario.per_minute:
            wait = 60 - now % 60
        else:
            self._requests, self._tokens = self._requests - 1, self._tokens - tokens
            self._in_minute += 1
        headers = self._stated(now) if scenario.headers else {}
        if wait and scenario.retry_after:
            headers["retry-after"] = str(math.ceil(wait))
        return 429 if wait else 200, headers

    def _stated(self, now: float) -> dict[str, str]:
        scenario = self.scenario
        if scenario.token_rate:
            unit, limit, left = "tokens", 5 * scenario.token_rate, self._tokens
            reset = (limit - left) / scenario.token_rate
        else:
            unit, limit, reset = "requests", scenario.per_minute, 60 - now % 60
            left = limit - self._in_minute
        stated = {"limit": f"{limit:.0f}", "remaining": f"{left:.0f}", "reset": f"{reset:.3f}s"}
        return {f"x-ratelimit-{name}-{unit}": value for name, value in stated.items()}
