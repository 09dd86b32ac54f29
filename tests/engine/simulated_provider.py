"""Providers' limits as small models, and a run against one on a simulated clock."""

import heapq
import itertools
import math
import random
import statistics
from collections import deque
from dataclasses import dataclass, field

from benchmarks.limits import Limits

from agenteval_nb.engine.concurrency import AutoConcurrency, Reading
from agenteval_nb.tracing.pacing.pace import Pace, PacedRequest, rank_of
from agenteval_nb.tracing.pacing.replies import quotas_in, refusal_in


class Slots:
    """Serves so many at once, in the order of arrival. 0 is no limit."""

    def __init__(self, count):
        self._free_at = [0.0] * count

    def take(self, now, seconds):
        if not self._free_at:
            return seconds
        end = max(now, heapq.heappop(self._free_at)) + seconds
        heapq.heappush(self._free_at, end)
        return end - now


@dataclass
class Outcome:
    seconds: float = 0.0
    answered: int = 0
    refused: int = 0
    given_back: int = 0
    most_at_once: int = 0
    latencies: list = field(default_factory=list)
    limits: list = field(default_factory=list)

    @property
    def median_latency(self):
        return statistics.median(self.latencies)


def simulate(scenario, seed=0, round_trip=0.02, spread=None):
    """Run a scenario's trials through a `Pace` and an `AutoConcurrency`.

    `spread` makes the calls' lengths log-normal, with that sigma.
    """
    chance, limits, outcome = random.Random(seed), Limits(scenario), Outcome()
    pace, auto = Pace(), AutoConcurrency()
    server, tool = Slots(scenario.slots), Slots(scenario.tool_slots)
    events, numbers, cases = [], itertools.count(), deque(range(scenario.cases))
    now, running, held, calling, calls, finished = 0.0, 0, 0, 0, 0, 0

    def length():
        if spread is None:
            return scenario.seconds * chance.uniform(0.5, 1.5)
        return scenario.seconds * chance.lognormvariate(-(spread**2) / 2, spread)

    def send(request):
        nonlocal held, calling, calls
        while True:
            held += 1
            while delay := pace.delay(request, now):
                yield min(delay, 0.25) + 0.001
            held, calling = held - 1, calling + 1
            sent_at, (status, headers) = now, limits.answer(now, request.size // 4)
            yield round_trip if status != 200 else server.take(now, length())
            calling -= 1
            if status == 200:
                pace.answered(request, now, quotas_in(headers))
                calls, outcome.answered = calls + 1, outcome.answered + 1
                return now - sent_at
            outcome.refused += 1
            if not pace.refused(request, now, refusal_in(status, headers, b""), quotas_in(headers)):
                outcome.given_back += 1
                return 0.0

    def worker():
        nonlocal running, finished, calls
        while cases and running <= auto.limit:
            case, latency = cases.popleft(), 0.0
            for call in range(scenario.calls):
                latency += yield from send(
                    PacedRequest(4 * scenario.tokens_of(case), rank_of(call, not cases))
                )
            if scenario.tool_seconds:
                latency += (seconds := tool.take(now, scenario.tool_seconds))
                calls -= 1  # a step ends with the work that follows its call
                yield seconds
                calls += 1
            outcome.latencies.append(latency)
            if scenario.judged:
                yield from send(
                    PacedRequest(4 * scenario.tokens_of(case), rank_of(scenario.calls, not cases))
                )
            finished, outcome.seconds = finished + 1, now
        running -= 1

    def watchdog():
        nonlocal running
        while cases or running:
            for _ in range(min(auto.limit - running, len(cases))):
                running += 1
                heapq.heappush(events, (now, next(numbers), worker()))
            outcome.most_at_once = max(outcome.most_at_once, running)
            yield 0.02
            auto.observe(now, Reading(running, held, calling, calls, finished, len(cases)))
            if not outcome.limits or outcome.limits[-1][1] != auto.limit:
                outcome.limits.append((round(now, 1), auto.limit))

    heapq.heappush(events, (0.0, next(numbers), watchdog()))
    while events:
        now, _, process = heapq.heappop(events)
        assert now < 100 * scenario.ideal + 600
        if (delay := next(process, math.inf)) < math.inf:
            heapq.heappush(events, (now + delay, next(numbers), process))
    return outcome
