"""Each trial's environment is set up once and torn down once, whatever happens."""

import asyncio
import contextlib
import contextvars
import queue
import sqlite3
import threading

import pytest

import agenteval_nb as ae
from agenteval_nb.engine.admission import RunAdmission

CASES = [{"input": str(n), "expected": str(n)} for n in range(4)]
WORLD = contextvars.ContextVar("world")


def forms(log):
    def generator(case):
        WORLD.set(world := [case.input])
        log.append(("up", case.input))
        yield world
        log.append(("down", case.input))

    async def async_generator(case):
        task = asyncio.current_task()
        for world in generator(case):
            yield world
        assert asyncio.current_task() is task

    async def returns_manager(case):
        return contextlib.contextmanager(generator)(case)

    managers = [contextlib.contextmanager(generator), contextlib.asynccontextmanager(async_generator)]
    return [generator, async_generator, returns_manager, *managers]


def agent(question, env):
    assert WORLD.get() is env
    env.append("changed")
    return question


async def async_agent(question, env):
    return agent(question, env)


@pytest.mark.parametrize("called", [agent, async_agent])
@pytest.mark.parametrize("form", range(5))
def test_every_form_gives_each_trial_its_own_world(form, called):
    log = []

    def final_state(input, env):
        return env == [input, "changed"] and ("down", input) not in log

    results = ae.evaluate(called, CASES, environment=forms(log)[form], scorers=[final_state], attempts=1)
    assert (results.pass_rate, results.score("final_state"), results.experiment.notes) == (1, 1, [])
    assert sorted(log) == sorted((event, case["input"]) for case in CASES for event in ("up", "down"))


def test_success_can_be_a_databases_final_state():
    def database(case):
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE TABLE refunds (id)")
            yield db

    def refund(question, env):
        env.execute("INSERT INTO refunds VALUES (?)", [question])
        return "done"

    def refunded(input, env):
        return env.execute("SELECT id FROM refunds").fetchall() == [(input,)]

    results = ae.evaluate(refund, CASES, environment=database, scorers=[refunded], pass_on="refunded")
    assert results.pass_rate == 1
    with pytest.raises(ae.InputError, match="takes env, which exists only while"):
        results.rescore([refunded])


@pytest.mark.parametrize("stop", ["timeout", "cancel"])
def test_an_abandoned_call_keeps_its_environment_until_it_ends(stop):
    began, may_end, events = threading.Event(), threading.Event(), queue.SimpleQueue()

    def environment(case):
        yield 1
        events.put("down")

    def slow(question, env):
        began.set()
        may_end.wait(30)
        events.put("returned")

    run = ae.start(
        slow, CASES[:1], environment=environment, attempts=1, timeout=0.1 if stop == "timeout" else 30
    )
    began.wait(30)
    results = run.wait() if stop == "timeout" else run.cancel()
    assert results.trials[0].status == ("timed_out" if stop == "timeout" else "cancelled")
    assert events.empty()
    may_end.set()
    assert [events.get(timeout=30), events.get(timeout=30)] == ["returned", "down"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_crash_a_retry_and_a_scorers_error_share_one_teardown(is_async):
    log = []

    async def crashes(question, env):
        raise ValueError

    called = crashes if is_async else lambda question, env: 1 / 0
    options = {"retry": ae.RetryPolicy(max_attempts=3), "scorers": [lambda trial: 1 / 0], "attempts": 1}
    results = ae.evaluate(called, CASES[:1], environment=forms(log)[0], **options)
    assert (results.trials[0].retries, log) == (2, [("up", "0"), ("down", "0")])


@pytest.mark.parametrize("called", [lambda q: q, lambda q: asyncio.sleep(0, q)])
def test_a_failed_set_up_is_not_blamed_on_the_agent_and_passes_no_gate(called):
    never = threading.Event()

    def environment(case):
        if case.input == "0":
            raise OSError("no space")
        never.wait(5 if case.input == "1" else 0)

    results = ae.evaluate(called, CASES, environment=environment, attempts=1, timeout=0.5)
    never.set()
    assert [t.failure_type for t in results.trials] == ["environment_error"] * 2 + [None] * 2
    assert (results.pass_rate, bool(results)) == (1, False)
    assert "could not be set up for 2 of 4 trials" in results.report("junit")
    assert "could not be set up" in results.compare(results).warnings[0]
    with pytest.raises(AssertionError, match="OSError: no space"):
        results.check(min_pass_rate=0.5)


@pytest.mark.parametrize("hangs", [False, True])
def test_a_failed_teardown_is_a_note(hangs):
    never = threading.Event()

    def environment(case):
        yield
        never.wait(5) if hangs else 1 / 0

    results = ae.evaluate(str, CASES, environment=environment, attempts=1, timeout=0.5)
    never.set()
    assert results.pass_rate == 1 and "could not be torn down" in results.experiment.notes[0]


@pytest.mark.parametrize("is_async", [False, True])
def test_workers_follow_the_admission_points_limit(is_async):
    from agenteval_nb.tracing.scope import CURRENT

    together = threading.Barrier(6, timeout=20)

    def widening(question):
        admission = CURRENT.get().admission
        assert isinstance(admission, RunAdmission)
        admission.limit = 6
        return together.wait() >= 0

    async def awaited(question):
        return await asyncio.to_thread(widening, question)

    cases = [{"input": n, "expected": True} for n in range(6)]
    assert ae.evaluate(awaited if is_async else widening, cases, attempts=1, concurrency=1).pass_rate == 1
