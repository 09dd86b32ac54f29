"""Timeouts, blocked loops, retries, budgets and interrupts."""

import asyncio
import collections
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import agenteval_nb as ae
from agenteval_nb.engine import lifecycle as runner
from agenteval_nb.engine import watchdog


def echoes(n):
    return [{"input": str(i), "expected": str(i)} for i in range(n)]


def run(agent, cases, **options):
    return ae.evaluate(agent, cases, **{"attempts": 1, **options})


def both_kinds(agent):
    async def async_agent(question):
        await asyncio.sleep(0)
        return agent(question)

    return agent, async_agent


@pytest.fixture
def hang():
    release = threading.Event()
    yield release.wait
    release.set()


def python(code):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=90
    )


def test_hung_calls_time_out_and_the_process_exits():
    done = python("""
        import threading, agenteval_nb as ae
        forever = threading.Event().wait
        def stuck(input): return forever() if input == "b" else True
        r = ae.evaluate(lambda q: forever() if q == "a" else q, [{"input": q, "expected": q} for q in "abc"],
                        attempts=1, timeout=1, scorers=[stuck, ae.equals], pass_on=["stuck"], concurrency=1)
        print([t.status for t in r.trials], r.trials[1].score("equals").value)
    """)
    assert done.stdout.strip() == "['timed_out', 'score_error', 'passed'] 1.0", done.stderr


def test_scorers_of_an_async_agent_time_out_too(hang):
    async def agent(question):
        return question

    async def never(input):
        return await asyncio.Event().wait() if input == "1" else True

    scorers = [ae.as_scorer(lambda input: input != "0" or hang(), "sync"), never]
    results = run(agent, echoes(6), scorers=scorers, pass_on=["sync", "never"], timeout=0.5, concurrency=1)
    assert [t.status for t in results.trials] == ["score_error"] * 2 + ["passed"] * 4


def test_a_timed_out_task_is_cancelled_and_keeps_its_steps():
    cancelled = threading.Event()

    async def agent(question):
        try:
            with ae.llm_call("m"):
                await asyncio.sleep(60)
        finally:
            cancelled.set()

    trial = run(agent, echoes(1), timeout=0.2).trials[0]
    assert (trial.status, trial.failure_type) == ("timed_out", "timeout")
    assert [(span.name, span.status) for span in trial.spans] == [("m", "error")]
    assert cancelled.wait(5)


def test_the_case_that_blocks_the_loop_is_the_one_that_times_out():
    async def agent(question):
        if question == "3":
            time.sleep(2)
        await asyncio.sleep(0.1)
        return question

    results = run(agent, echoes(10), timeout=1, concurrency=10)
    assert [t.case_id for t in results.failures()] == [4]
    assert results.counts["passed"] == 9
    assert all(trial.stalled_ms > 1000 and trial.latency_ms > 1900 for trial in results.trials[:3])
    assert "Case 4 blocked the event loop in agent (test_deadlines.py" in repr(results)
    assert "plain `def`" in results.report()


def test_a_loop_blocked_for_good_is_replaced(hang, monkeypatch):
    monkeypatch.setattr(watchdog, "LOOP_GRACE", 0.3)

    async def agent(question):
        if question == "1":
            hang()
        await asyncio.sleep(0.01)
        return question

    assert run(agent, echoes(8), timeout=0.5).counts["passed"] == 7
    assert run(agent, echoes(2)[1:], timeout=0.3).counts["timed_out"] == 1
    assert run(agent, echoes(1), timeout=0.5)


def test_too_many_abandoned_threads_end_the_run(hang, monkeypatch):
    monkeypatch.setattr(runner, "MAX_ABANDONED_THREADS", 6)
    results = run(lambda question: hang(), echoes(100), timeout=0.05)
    assert results.status == "interrupted"
    assert "still running" in results.experiment.stop_reason
    assert results.counts["not_run"] > 80


def test_a_global_semaphore_works_run_after_run():
    gate = asyncio.Semaphore(1)

    async def agent(question):
        async with gate:
            await asyncio.sleep(0.001)
        return question

    assert run(agent, echoes(8))
    assert run(agent, echoes(8))


def test_runs_nest():
    async def innermost(question):
        return question

    def middle(question):
        return run(innermost, [{"input": question}], timeout=20).trials[0].output

    async def outer(question):
        return run(middle, [{"input": question}], timeout=20).trials[0].output

    results = run(outer, echoes(3), scorers=[lambda output: middle(output) == output], name="outer")
    assert results.metrics()["mean"].tolist() == [1, 1]
    assert ae.last_results() is results


def test_the_loop_survives_an_exit_in_a_stray_task():
    async def quits():
        sys.exit(1)

    async def agent(question):
        task = asyncio.create_task(quits())
        await asyncio.sleep(0.02)
        return question if task.exception() else "?"

    assert run(agent, echoes(3))


def test_retries_keep_their_spend_and_leave_out_their_waits():
    calls = collections.Counter()

    def agent(question):
        calls[question] += 1
        with ae.llm_call() as call:
            call.tokens(1_000_000, 0)
        if calls[question] % 3:
            raise ConnectionError("down")
        return question

    policy = ae.RetryPolicy(max_attempts=3, backoff_seconds=0.4, backoff_multiplier=1)
    for each in both_kinds(agent):
        trial = run(each, echoes(1), retry=policy, timeout=0.6, model="m", price=(1, 1)).trials[0]
        assert (trial.status, trial.retries, trial.cost_usd, trial.error) == ("passed", 2, 3, None)
        assert [span.retry for span in trial.spans] == [0, 1, 2]
        assert trial.latency_ms < 800
    only_timeouts = ae.RetryPolicy(max_attempts=3, retry_on=(TimeoutError,))
    assert run(agent, echoes(1), retry=only_timeouts).trials[0].retries == 0


@pytest.mark.parametrize("kind", [0, 1])
def test_retry_after_pauses_every_worker(kind):
    class Limited(Exception):
        retry_after = 0.5

    starts = []

    def agent(question):
        starts.append(time.monotonic())
        if len(starts) == 1:
            raise Limited
        time.sleep(0.05)
        return question

    assert run(both_kinds(agent)[kind], echoes(6), retry=ae.RetryPolicy(max_attempts=2), concurrency=2)
    assert sum(start < starts[0] + 0.5 for start in starts) <= 2


def test_a_call_that_timed_out_is_not_retried_while_it_lives(hang):
    alive, overlaps = [], []

    def slow_once(question):
        overlaps.append(len(alive))
        alive.append(question)
        time.sleep(0.6 if len(overlaps) == 1 else 0)
        return alive.pop()

    assert run(slow_once, echoes(1), timeout=0.3, retry=ae.RetryPolicy(max_attempts=2))
    assert overlaps == [0, 0]
    stuck = run(lambda question: hang(), echoes(1), timeout=0.1, retry=2).trials[0]
    assert (stuck.status, stuck.retries) == ("timed_out", 0)


def spends(question):
    with ae.llm_call() as call:
        call.tokens(1_000_000, 0)
    return question


def test_late_spend_counts_and_the_late_result_does_not():
    spent = threading.Event()

    def agent(question):
        if question == "0":
            with ae.llm_call() as call:
                time.sleep(0.7)
                call.tokens(1_000_000, 0)
            spent.set()
        else:
            spent.wait()
        return question

    results = run(agent, echoes(2), timeout=0.5, concurrency=1, model="m", price=(2, 0))
    assert (results.trials[0].status, results.trials[0].output, results.cost) == ("timed_out", None, 2)


def test_a_budget_stops_the_run_and_spreads_it_over_tags():
    cases = [{**case, "tags": ["a" if i < 20 else "b"]} for i, case in enumerate(echoes(40))]
    results = ae.evaluate(spends, cases, max_cost=10, model="m", price=(1, 0), concurrency=1)
    assert (results.status, results.cost, results.counts["not_run"]) == ("interrupted", 10, 110)
    assert results.breakdown()["trials"].tolist() == [5, 5]
    assert {trial.attempt for trial in results.trials} == {1}
    assert all("Partial run" in shown for shown in (repr(results), results.report(), results._repr_html_()))
    assert not results
    assert not ae.evaluate_gate(results, ae.GateConfig(min_pass_rate=0)).passed
    with pytest.raises(AssertionError, match="partial"):
        results.check(min_pass_rate=0.5)


def test_a_budget_covers_scorers():
    results = run(
        str, echoes(9), scorers=[lambda output: bool(spends(output))], max_cost=3, price=(1, 0), concurrency=1
    )
    assert (len(results), results.cost, results.summary.spend.judge) == (3, None, 3)


def test_a_budget_stops_when_spend_cannot_be_seen():
    blind = run(str, echoes(50), max_cost=1, concurrency=1)
    assert (len(blind), blind.status) == (10, "interrupted")
    unpriced = run(spends, echoes(50), max_cost=1, concurrency=1)
    assert (len(unpriced), unpriced.cost) == (1, None)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_background_run_can_be_watched_and_cancelled(hang, is_async):
    def agent(question):
        return question if int(question) < 3 else hang()

    async def async_agent(question):
        return question if int(question) < 3 else await asyncio.sleep(60)

    started = ae.start(async_agent if is_async else agent, echoes(10), attempts=1, concurrency=2)
    while len(started.results) < 3:
        time.sleep(0.01)
    with pytest.raises(TimeoutError):
        started.wait(0.3)
    assert (started.done, started.results.status) == (False, "running")
    started.cancel()
    results = started.wait()
    assert {k: v for k, v in results.counts.items() if v} == {"passed": 3, "cancelled": 2, "not_run": 5}
    assert (results.status, results.pass_rate) == ("interrupted", 1)


def test_a_run_can_be_awaited():
    async def main():
        return await ae.start(str, echoes(3))

    assert len(asyncio.run(main())) == 9


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_two_quick_interrupts_keep_the_finished_trials():
    done = python("""
        import os, signal, time, agenteval_nb as ae
        def agent(q):
            if q == 3:
                for pause in (0.01, 600):
                    os.kill(os.getpid(), signal.SIGINT)
                    time.sleep(pause)
            return q
        cases = [{"input": i, "expected": i} for i in range(9)]
        try:
            try: ae.evaluate(agent, cases, attempts=1, concurrency=1)
            finally: time.sleep(0.5)
        except KeyboardInterrupt:
            kept = ae.last_results()
            print(kept.counts["passed"], kept.status, ae.evaluate(str, cases).pass_rate)
    """)
    assert done.stdout.strip() == "3 interrupted 1.0", done.stderr
