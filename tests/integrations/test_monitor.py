import asyncio
import datetime
import gc
import inspect
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from integrations.provider import Say, user

import agenteval_nb as ae
from agenteval_nb.monitor import Monitor


@pytest.fixture
def db(tmp_path):
    return tmp_path / "production.db"


@pytest.fixture
def monitor(db):
    return Monitor(db, model="gpt-4o-mini", sample_rate=1)


def saved(monitor):
    monitor.flush()
    return ae.load(monitor.db)


def test_calls_are_saved_with_their_steps_and_open_with_load(monitor, provider):
    ask = ae.complete_with(provider.openai(), "gpt-4o")

    @monitor.watch
    def answer(question, style="plain"):
        """Answer."""
        with ae.llm_call() as call:
            call.tokens(1_000_000, 0)
        return ae.traced(str.upper, "shout")(question) + ask(question)

    assert (answer("hi"), answer(style="x", question="yo"), answer.__doc__) == ("HI4", "YO4", "Answer.")
    results = saved(monitor)
    assert results.experiment.name == f"production {results.trials[0].metadata['called_at'][:10]}"
    assert [(t.input, t.output, t.status) for t in results.trials] == [
        ("hi", "HI4", "unscored"),
        ("yo", "YO4", "unscored"),
    ]
    trial = results.trials[0]
    assert [span.name for span in trial.spans] == ["gpt-4o-mini", "shout", "gpt-4o"]
    assert trial.spans[0].cost_usd == pytest.approx(0.15)
    assert (results.cost > 0.3, trial.latency_ms > 0, results.score("tool_execution")) == (True, True, 1)
    assert (results.pass_rate, monitor.saved, monitor.dropped) == (None, 2, 0)


def test_results_and_errors_pass_through_unchanged(monitor):
    thing, error = object(), KeyError("gone")

    class Service:
        @monitor.watch
        def answer(self, question):
            if question == "fail":
                raise error
            question.append("changed")
            return thing

    assert Service().answer(["a"]) is thing
    with pytest.raises(KeyError) as raised:
        Service().answer("fail")
    assert raised.value is error
    first, second = saved(monitor).trials
    assert (first.input, second.status, second.failure_type) == (["a"], "error", "agent_error")
    assert "KeyError: 'gone'" in second.error


def test_async_calls_keep_their_own_steps(monitor):
    async def answer(n):
        await asyncio.sleep(0.01)
        return await ae.tool("same", lambda n: n, n)

    watched, wrapped = monitor.watch(answer), monitor.watch(lambda n: answer(n))

    async def main():
        return await asyncio.gather(*map(watched, range(5)), wrapped(5))

    assert inspect.iscoroutinefunction(watched)
    assert asyncio.run(main()) == list(range(6))
    steps = {trial.input: [span.output for span in trial.spans] for trial in saved(monitor).trials}
    assert steps == {n: [str(n)] for n in range(6)}


@pytest.mark.parametrize("rate", [0, 1])
def test_generators_stream_as_before_and_are_saved_whole(db, rate):
    monitor, closed, step = Monitor(db, sample_rate=rate), [], ae.traced(str, "step")

    @monitor.watch
    def words(question):
        try:
            yield step((yield "a") or "b")
        finally:
            closed.append(question)

    @monitor.watch
    async def awords(question):
        try:
            yield step((yield "a") or "b")
        finally:
            closed.append(question)

    async def main():
        half = awords("async half")
        assert [await anext(half), await half.asend("sent"), await half.aclose()] == ["a", "sent", None]
        return [piece async for piece in awords("async")]

    half = words("half")
    assert [next(half), step("not the agent's"), half.send("sent")][::2] == ["a", "sent"]
    half.close()
    assert list(words("sync")) == asyncio.run(main()) == ["a", "b"]
    assert closed == ["half", "sync", "async half", "async"]
    monitor.flush()
    assert monitor.saved == 4 * rate
    if rate:
        assert [(t.output, len(t.spans)) for t in ae.load(db).trials] == [("asent", 1), ("ab", 1)] * 2


def test_an_sdks_stream_that_is_returned_is_saved_once_its_caller_has_read_it(monitor, provider):
    provider.script, client = [Say("one two")], ae.wrap_openai(provider.openai())

    @monitor.watch
    def answer(question):
        return client.chat.completions.create(model="gpt-4o-mini", messages=user(question), stream=True)

    stream = answer("hi")
    monitor.watch(str)("later")
    deadline = time.monotonic() + 60
    while not monitor.saved and time.monotonic() < deadline:
        time.sleep(0.05)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "one two"
    later, trial = saved(monitor).trials
    assert (later.input, trial.output, trial.spans[0].status) == ("later", "one two", "success")
    assert trial.latency_ms >= trial.spans[0].duration_ms
    assert trial.cost_usd > 0


def test_odd_questions_cost_no_sample(monitor):
    odd = [[{"role": "user", "content": None, "tool_calls": 3}], [{"role": None}], None, "\ud83d", b"\xff"]
    list(map(monitor.watch(lambda question: question), odd))
    assert len(saved(monitor).trials) == len(odd)


def test_saved_trials_become_cases(monitor):
    chat = monitor.watch(lambda messages: f"{len(messages)} so far")
    chat([{"role": "system", "content": "Be brief."}, *user("one")])
    chat([*user("one"), {"role": "assistant", "content": "ok"}, *user([{"type": "text", "text": "two"}])])
    results = saved(monitor)
    assert [(trial.input, len(trial.transcript)) for trial in results.trials] == [("one", 3), ("two", 4)]
    again = ae.evaluate(chat, results.cases, attempts=1)
    assert [trial.output for trial in again.trials] == ["1 so far", "3 so far"]
    monitor.flush()
    assert monitor.saved == 2
    scored = results.rescore([ae.as_scorer(lambda output: "2" in output, "two")], pass_on=["two"])
    assert scored.pass_rate == 0.5


def test_a_watched_function_inside_another_is_part_of_it(monitor):
    inner = monitor.watch(ae.traced(str.upper, "shout"))
    monitor.watch(lambda question: inner(question))("hi")
    assert [len(trial.spans) for trial in saved(monitor).trials] == [1]


def test_sampling_follows_the_rate_and_the_seed(tmp_path):
    chosen = []
    for name in "ab":
        monitor = Monitor(tmp_path / f"{name}.db", model="m", seed=7)
        list(map(monitor.watch(str), range(3000)))
        chosen.append([trial.input for trial in saved(monitor).trials])
    assert chosen[0] == chosen[1]
    assert 240 < len(chosen[0]) < 360


def test_one_run_a_day_is_reused_after_a_restart(db, monkeypatch):
    midnight = datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC).timestamp()
    for seconds in ([-1], [-0.5, 1]):
        monitor = Monitor(db, sample_rate=1, name="shop")
        for second in seconds:
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda second=second: midnight + second)
                monitor.watch(str)("hi")
        monitor.flush()
    runs = ae.history(db)
    assert dict(zip(runs.name, runs.trials)) == {"shop 2030-01-01": 2, "shop 2030-01-02": 1}


def test_personal_data_and_secrets_are_not_written(db):
    monitor = Monitor(db, sample_rate=1, redact=True)
    key = "sk-" + "k" * 30
    monitor.watch(ae.traced(lambda messages: f"mail ann@example.com {key}"))(user("I am ann@example.com"))
    assert saved(monitor).trials[0].input == "I am [EMAIL]"
    written = b"".join(file.read_bytes() for file in db.parent.iterdir())
    assert b"ann@" not in written
    assert key.encode() not in written


def test_a_locked_database_never_blocks_and_a_full_queue_counts_its_drops(db):
    monitor = Monitor(db, sample_rate=1, max_queue=10)
    watched = monitor.watch(str)
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        watched("first")
        time.sleep(0.5)
        assert list(map(watched, range(100))) == list(map(str, range(100)))
        assert monitor.saved == 0
    assert len(saved(monitor).trials) == monitor.saved == 101 - monitor.dropped <= 20


def test_a_failed_write_is_counted_and_logged_and_later_ones_work(monitor, db, caplog):
    db.write_text("not a database " * 100)
    assert monitor.watch(str)(1) == "1"
    monitor.flush()
    assert (monitor.dropped, "dropping samples" in caplog.text) == (1, True)
    db.unlink()
    monitor.watch(str)(2)
    assert [trial.input for trial in saved(monitor).trials] == [2]


def test_samples_are_written_unasked_and_the_thread_ends_with_its_monitor(db):
    before = set(threading.enumerate())
    Monitor(db, sample_rate=1).watch(str)("hi")
    (thread,) = set(threading.enumerate()) - before
    gc.collect()
    thread.join(20)
    assert (thread.is_alive(), len(ae.load(db).trials)) == (False, 1)


def test_exit_fork_and_worker_processes_lose_and_repeat_nothing(db):
    program = f"""
import multiprocessing, os, sys, agenteval_nb as ae
monitor = ae.monitor.Monitor({str(db)!r}, model="m", sample_rate=1)
watched = monitor.watch(str)
watched("before")
if os.fork() == 0:
    watched("forked")
    sys.exit()
workers = [multiprocessing.get_context("fork").Process(target=watched, args=(name,)) for name in "abc"]
[worker.start() for worker in workers], [worker.join() for worker in workers]
watched("after")
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, b"")
    assert sorted(t.input for t in ae.load(db).trials) == ["a", "after", "b", "before", "c", "forked"]


@pytest.mark.parametrize(
    "wrong", [{"sample_rate": 10}, {"sample_rate": float("nan")}, {"price": 3}, {"max_queue": 0}]
)
def test_bad_options_are_refused(db, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Monitor(db, model="m", **wrong)
    assert not db.exists()
