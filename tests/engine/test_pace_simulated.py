"""The controllers of pace, concurrency and overload, on a simulated clock."""

import dataclasses
import datetime
import random

import pytest
from benchmarks.limits import SCENARIOS, Scenario
from engine.simulated_provider import simulate

from agenteval_nb.engine.admission import RunAdmission
from agenteval_nb.engine.capacity import Throughputs
from agenteval_nb.engine.concurrency import CEILING, START, AutoConcurrency, CpuLimit, Reading
from agenteval_nb.engine.job import Job
from agenteval_nb.engine.overload import OverloadCheck, chance_of
from agenteval_nb.model.caseset import CaseSet
from agenteval_nb.scorers.pipeline import Pipeline, Scoring
from agenteval_nb.tracing.pacing.holds import Holds
from agenteval_nb.tracing.pacing.pace import MAX_TRIES, Pace, PacedRequest, RateCap, rank_of
from agenteval_nb.tracing.pacing.replies import Quota, Refusal, quotas_in, refusal_in

LIMITED = Refusal("rate_limit")
OTHERS = {
    "tokens, unstated": dataclasses.replace(SCENARIOS["tokens"], headers=False, retry_after=False),
    "window, no Retry-After": dataclasses.replace(SCENARIOS["window"], retry_after=False),
    "window, stated": dataclasses.replace(SCENARIOS["window"], retry_after=False, headers=True),
    "three windows": Scenario(170, 2, per_minute=60),
    "fifty a second": Scenario(1500, 1, rate=50),
    "eight slots": Scenario(400, 0.5, slots=8),
}
SIMULATED = {name: each for name, each in (SCENARIOS | OTHERS).items() if not each.tool_fails}


@pytest.mark.parametrize("name", SIMULATED)
def test_a_run_keeps_close_to_what_the_provider_allows(name):
    scenario = SIMULATED[name]
    runs = [simulate(scenario, seed) for seed in range(3)]
    for run in runs:
        assert (run.answered, run.given_back) == (scenario.requests, 0)
        assert run.refused <= run.answered / 4
        assert run.seconds <= (28 if name == "roomy" else 1.2 * scenario.ideal)
    assert sorted(run.median_latency for run in runs)[1] <= 1.5 * scenario.idle_latency


@pytest.mark.parametrize("slots, cases, fewest", [(0, 1000, 400), (16, 500, 16), (4, 200, 4)])
def test_calls_of_very_different_lengths_do_not_keep_a_run_small(slots, cases, fewest):
    scenario = Scenario(cases, 1 if slots else 4, slots=slots)
    for seed in range(10):
        run = simulate(scenario, seed, spread=0.7)
        assert run.most_at_once >= fewest and run.seconds < (1.5 * scenario.ideal if slots else 80)


def test_a_server_with_one_slot_nearly_always_ends_up_with_one_trial():
    assert sum(simulate(SCENARIOS["one-slot"], seed).median_latency < 0.45 for seed in range(30)) >= 28


def test_the_rate_is_not_measured_across_an_outage():
    assert max(simulate(SCENARIOS["outage"], seed).seconds for seed in range(40)) < 35


@pytest.mark.parametrize("served", [1, 4, 30])
def test_the_fit_finds_the_trials_served_at_once_and_the_length_of_a_step(served):
    seen = Throughputs()
    for trials in (1, 4, 16, 64):
        seen.add(trials, 40, 40 * min(trials, served) / 2)
    fit = seen.capacity()
    assert fit.is_reached and (fit.served, fit.step) == pytest.approx((served, 2), rel=0.1)


@pytest.mark.parametrize("cpu_seconds_a_trial, most", [(0.001, 500), (0.02, 25), (0.5, START)])
def test_trials_are_kept_to_half_of_a_core(cpu_seconds_a_trial, most):
    limit = CpuLimit(0, 0)
    limit.observe(1, 1, START)  # a second of imports
    caps = [limit.observe(1 + n / 50, 1 + 2 * cpu_seconds_a_trial * n / 50, 2) for n in range(1, 500)]
    assert caps[0] == START and caps[-1] == pytest.approx(most, rel=0.01)


def test_stated_limits_are_kept_with_fewer_refusals():
    stated, unstated = (simulate(each).refused for each in (SCENARIOS["tokens"], OTHERS["tokens, unstated"]))
    assert stated < unstated / 3


@pytest.mark.parametrize("status, share", [(429, 0.05), (429, 0.3), (529, 0.1)])
def test_refusals_that_come_at_any_rate_do_not_bring_a_run_to_a_crawl(status, share):
    for seed in range(4):
        run = simulate(Scenario(1000, 2, random_refusals=(status, share)), seed, round_trip=0.1)
        assert run.given_back == 0 and run.most_at_once > 100 and run.seconds < 40 + 200 * share


def test_an_outage_is_waited_out_quietly_when_refusals_are_slow_to_come():
    run = simulate(SCENARIOS["outage"], round_trip=0.25)
    assert run.given_back == 0 and run.refused < 100


def drive(auto, seconds, throughput, calling=1.0, start=0.0, calls=0.0):
    """Feed a controller readings of a run whose throughput is a function of its size."""
    for tick in range(int(seconds * 50)):
        calls += throughput(auto.limit) / 50
        reading = Reading(auto.limit, 0, round(calling * auto.limit), int(calls), int(calls), 10**6)
        auto.observe(start + tick / 50, reading)
    return calls


def test_it_grows_only_while_trials_wait_for_a_model_and_stops_at_its_ceiling():
    idle, busy = AutoConcurrency(), AutoConcurrency(ceiling=90)
    drive(idle, 60, lambda n: n, calling=0)
    drive(busy, 60, lambda n: n)
    assert (idle.limit, busy.limit) == (START, 90)


def test_it_backs_off_when_a_server_loses_capacity_but_not_when_cases_get_longer():
    shrunk, longer = AutoConcurrency(), AutoConcurrency()
    for auto, later in ((shrunk, lambda n: min(n, 20)), (longer, lambda n: n / 3)):
        calls = drive(auto, 30, lambda n: n)
        assert auto.limit == CEILING
        drive(auto, 200, later, start=30, calls=calls)
    assert 20 <= shrunk.served <= 30
    assert longer.limit == CEILING


def sent_at(pace, request, now):
    while delay := pace.delay(request, now):
        now += delay
    return now


def test_retry_after_holds_every_request_and_begun_trials_go_first():
    pace, refused = Pace(), PacedRequest(1)
    pace.delay(refused, 0)
    pace.refused(refused, 0.01, LIMITED._replace(retry_after=7))
    waiting = {
        "new": PacedRequest(1, rank_of(0, False)),
        "begun": PacedRequest(1, rank_of(2, False)),
        "refused": refused,
    }
    order = []
    for now in (1 + tick / 1000 for tick in range(9000)):
        order += [
            (name, now) for name in list(waiting) if not pace.delay(waiting[name], now) and waiting.pop(name)
        ]
    assert [name for name, _ in order] == ["refused", "begun", "new"]
    assert 7 <= order[0][1] < 7.1


def test_a_request_that_never_asks_again_blocks_nobody():
    pace, cap = Pace(), RateCap(1.0)
    assert pace.delay(PacedRequest(1, cap=cap), 0) == 0
    assert pace.delay(PacedRequest(1, cap=cap), 0) == 1
    assert sent_at(pace, PacedRequest(1, cap=cap), 0) == 2


@pytest.mark.parametrize("cause", ["rate_limit", "overloaded"])
def test_only_a_request_that_others_overtake_is_given_back(cause):
    def tries(others_succeed):
        pace, large, now = Pace(), PacedRequest(10**6), 0.0
        while large.tries < 50:
            now = sent_at(pace, large, now) + 0.01
            if not pace.refused(large, now, Refusal(cause)):
                break
            if others_succeed:
                now = sent_at(pace, small := PacedRequest(1), now) + 0.01
                pace.answered(small, now)
        return large.tries

    assert (tries(True), tries(False)) == (MAX_TRIES + 1, 50)


def test_holds_that_overlap_count_once():
    holds = Holds()
    holds.begin(1), holds.begin(2), holds.end(3), holds.end(4)
    holds.begin(3.5)
    assert holds.seconds(6) == 5


def overloaded_run(fails, trials=400):
    """Return how many trials end as failures, and how many were run again."""
    check, waiting, outcomes, again = OverloadCheck(), [(n, False) for n in range(trials)], {}, 0
    while waiting:
        trial, is_rerun = waiting.pop(0)
        at_once = min(check.cap, START if len(outcomes) < START else 64)
        outcomes[trial] = fails(trial, at_once)
        reruns = check.see(trial, at_once, outcomes[trial], is_rerun) + ([] if waiting else check.conclude())
        waiting[:0], again = [(n, True) for n in reruns], again + len(reruns)
    return sum(outcomes.values()), again


@pytest.mark.parametrize("room", [5, 20, 40])
def test_failures_that_come_with_numbers_are_run_again(room):
    chance = random.Random(0)
    failures, again = overloaded_run(lambda _, at_once: chance.random() > room / at_once)
    assert failures == 0 < again < 40


@pytest.mark.parametrize("room", [4, 5, 20])
def test_a_limit_above_which_trials_fail_is_approached_from_below(room):
    check, failures = OverloadCheck(), 0
    for trial in range(600):
        at_once = min(check.cap, START if trial < START else 64)
        failures += at_once > room
        for again in check.see(trial, at_once, at_once > room):
            check.see(again, min(check.cap, 64), False, is_rerun=True)
    assert check.cap == room and failures < 10


@pytest.mark.parametrize("share", [0.03, 0.1, 0.3, 0.6])
def test_an_agent_that_fails_at_random_is_seldom_run_again(share):
    chance = random.Random(0)
    runs = [overloaded_run(lambda *_: chance.random() < share) for _ in range(200)]
    assert sum(again > 0 for _, again in runs) <= 10
    assert sum(failures for failures, _ in runs) / (200 * 400) == pytest.approx(share, abs=0.005)


def test_cases_that_always_fail_keep_their_failures():
    assert overloaded_run(lambda trial, _: 100 <= trial < 106)[0] == 6


def test_fishers_test_matches_the_tea_tasting_experiment():
    assert (chance_of(4, 4, 0, 4), chance_of(3, 4, 1, 4)) == pytest.approx((1 / 70, 17 / 70))


def test_rate_limit_headers_are_read_and_nonsense_is_left_out():
    soon = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    openai = {"limit": "150000", "remaining": "149984", "reset": "6m0.5s"}
    anthropic = {"limit": "50", "remaining": "0", "reset": soon}
    first, second = quotas_in(
        {f"x-ratelimit-{name}-tokens": value for name, value in openai.items()}
        | {f"anthropic-ratelimit-requests-{name}": value for name, value in anthropic.items()}
    )
    assert first == Quota("tokens", 150000, 149984, 360.5)
    assert second[1:] == (50, 0, pytest.approx(3600, abs=60))
    for limit, remaining in [("-1", "-1"), ("nan", "1"), ("inf", "1"), ("0", "0"), ("ten", "1"), ("5", "6")]:
        assert quotas_in({"x-ratelimit-limit-tokens": limit, "x-ratelimit-remaining-tokens": remaining}) == []


@pytest.mark.parametrize(
    "status, headers, body, cause, seconds",
    [
        (429, {"retry-after": "2"}, "", "rate_limit", 2),
        (429, {"retry-after": "2", "retry-after-ms": "1500"}, "[", "rate_limit", 1.5),
        (429, {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "null", "rate_limit", 0),
        (503, {"retry-after": "nan"}, "<html>", "overloaded", 0),
        (503, {"retry-after": "-1"}, '{"error": 5}', "overloaded", 0),
        (429, {}, '[{"error": {"details": [{"retryDelay": "31s"}]}}]', "rate_limit", 31),
        (429, {}, '{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}', "quota", 0),
        (429, {}, '{"error": {"message": "Request too large for gpt-4o"}}', "too_large", 0),
        (400, {}, '{"error": {"message": "Your credit balance is too low"}}', "quota", 0),
        (400, {}, '{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}', "bad_key", 0),
    ],
)
def test_refusals_are_read(status, headers, body, cause, seconds):
    refusal = refusal_in(status, headers, body.encode())
    assert (refusal.cause, refusal.retry_after) == (cause, seconds)


@pytest.mark.parametrize("status", [400, 403])
def test_a_complaint_about_the_request_itself_is_no_refusal(status):
    assert refusal_in(status, {}, b'{"error": {"message": "The input was flagged."}}') is None


def test_a_server_with_four_slots_is_not_left_idle_by_a_chance_estimate():
    scenario = SCENARIOS["local"]
    runs = [simulate(scenario, seed) for seed in range(40)]
    assert max(run.seconds for run in runs) < 1.12 * scenario.ideal


@pytest.mark.parametrize("calling", [0, 4])
def test_a_busy_start_is_counted_from_its_first_model_call(calling):
    cases = CaseSet(["a"] * 10)
    job = Job(cases=cases, pipeline=Pipeline(cases, Scoring()), concurrency=START, auto_concurrency=True)
    admission = RunAdmission(job, job.new_state([].append))
    admission.follows_trials, admission._cpu_cap = True, START
    for _ in range(2):
        admission.tick(Reading(running=4, held=0, calling=calling, calls=0, finished=0, unstarted=6))
    assert (admission._group.auto._round.working > 0) == bool(calling)
