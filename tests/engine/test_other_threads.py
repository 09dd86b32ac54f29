"""An agent's work on other threads: refusals are not its fault, and tools keep their environment."""

import asyncio
import concurrent.futures
import contextlib
import queue
import threading

import anyio.to_thread
import pytest
from integrations.provider import Provider, Say

import agenteval_nb as ae
from agenteval_nb.engine import environment

CASES = [{"input": str(n), "expected": "4"} for n in range(8)]


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
        server.shutdown()


def on_own_thread(provider, fallback=None):
    ask = ae.complete_with(provider.openai(), "gpt-4o-mini")

    def agent(question):
        replies = []

        def work():
            with contextlib.suppress(Exception):
                replies.append(ask(question))

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        return replies[0] if replies or fallback is None else fallback

    return agent


def refusal(seconds, status=429):
    return Say("Slow down.", status=status, headers={"retry-after": str(seconds)})


def test_a_refusal_on_the_agents_own_thread_is_held_and_resent(provider):
    provider.script = [refusal(0.05)] * 6 + ["5"]
    results = ae.evaluate(on_own_thread(provider), CASES, attempts=1)
    assert (results.counts["passed"], results.counts["failed"], len(provider.requests)) == (7, 1, 14)
    assert not any(trial.provider_limited for trial in results.trials)


def test_the_hold_does_not_use_up_the_timeout_nor_count_as_slowness(provider):
    agent = on_own_thread(provider)
    agent("warm up")
    provider.script = [refusal(1.5)]
    (trial,) = ae.evaluate(agent, [{**CASES[0], "max_latency_ms": 1000}], attempts=1, timeout=1).trials
    assert (trial.output, trial.status, trial.provider_limited) == ("4", "failed", True)


@pytest.mark.parametrize(
    ("reply", "options", "fallback"),
    [
        (refusal(9999), {}, None),
        (refusal(1), {"patience": 0}, "Sorry."),
        (refusal(0.1), {"patience": 0.3}, None),
    ],
)
def test_one_that_cannot_be_held_is_counted_apart(provider, reply, options, fallback):
    agent = on_own_thread(provider, fallback)
    before = ae.evaluate(agent, CASES, attempts=1)
    provider.default = lambda body: reply
    after = ae.evaluate(agent, CASES, attempts=1, **options)
    assert after.status == "completed" and all(trial.provider_limited for trial in after.trials)
    assert after.compare(before).verdict != "worse"


def test_other_codes_bad_key_does_not_stop_the_run(provider):
    provider.default = lambda body: Say("Wrong key.", status=401)
    stray = on_own_thread(provider, "4")
    assert ae.evaluate(stray, CASES, attempts=1).counts["passed"] == len(provider.requests) == len(CASES)


def in_pool(tool, world):
    return asyncio.wrap_future(concurrent.futures.ThreadPoolExecutor(1).submit(tool, world))


@pytest.mark.parametrize("ends_by", ["timeout", "own deadline"])
@pytest.mark.parametrize(
    "start", [asyncio.to_thread, in_pool, anyio.to_thread.run_sync, lambda *args: ae.tool("tool", *args)]
)
def test_an_environment_outlives_a_tool_that_is_still_running(start, ends_by):
    events, go_on = queue.Queue(), threading.Event()

    def world(case):
        yield events
        events.put("torn down")

    def tool(env):
        go_on.wait(10 if ends_by == "timeout" else 0.4)
        env.put("tool ended")

    async def agent(question, env):
        await asyncio.wait_for(start(tool, env), None if ends_by == "timeout" else 0.1)

    timeout = 0.2 if ends_by == "timeout" else 20
    results = ae.evaluate(agent, CASES[:1], attempts=1, timeout=timeout, environment=world)
    go_on.set()
    assert [events.get(timeout=10), events.get(timeout=10)] == ["tool ended", "torn down"]
    assert results.experiment.notes == []


def test_work_that_only_the_teardown_ends_does_not_prevent_it(monkeypatch):
    monkeypatch.setattr(environment, "LEFT_BEHIND_SECONDS", 0.05)
    pool, stop = concurrent.futures.ThreadPoolExecutor(2), threading.Event()

    def world(case):
        pool.submit(stop.wait, 30)
        yield
        stop.set()

    def agent(question):
        pool.submit(stop.wait, 30)
        return "4"

    results = ae.evaluate(agent, CASES[:1], attempts=1, timeout=10, environment=world)
    assert stop.is_set() and results.pass_rate == 1


def test_a_refusal_in_a_worker_that_the_first_trial_started_is_held_too(provider):
    ask, requests, workers = ae.complete_with(provider.openai(asynchronous=True), "m"), asyncio.Queue(), []

    async def serve():
        for _ in CASES:
            question, reply = await requests.get()
            reply.set_result((await asyncio.gather(ask(question), return_exceptions=True))[0])

    async def agent(question):
        workers[:] = workers or [asyncio.create_task(serve())]
        requests.put_nowait((question, reply := asyncio.get_running_loop().create_future()))
        return await reply

    provider.script = ["4", "4", refusal(0.05), "4", refusal(0.05)]
    assert ae.evaluate(agent, CASES, attempts=1, concurrency=1).pass_rate == 1
