"""Runs on a real Dask scheduler with two worker processes, and on the standard executors."""

import asyncio
import concurrent.futures
import contextlib
import logging
import multiprocessing
import os
import sys
import threading
import time

import cloudpickle
import pytest
from distributed import Client, LocalCluster

import agenteval_nb as ae

pytestmark = pytest.mark.xdist_group("cluster")
TIMES = {"latency_ms", "stalled_ms", "start", "end", "duration_ms"}


@pytest.fixture(scope="module")
def client():
    import dask

    # On a slow machine a worker may take longer to come back than the 15 s after which Dask drops it.
    patient = {"distributed.deploy.lost-worker-timeout": "10m"}
    with dask.config.set({"distributed.scheduler.allowed-failures": 1, **patient}):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
            Client(cluster) as connected,
        ):
            yield connected


def echoes(n):
    return [{"input": i, "expected": i, "category": "ab"[i % 2]} for i in range(n)]


def make_agent():
    """Nested, so that it travels by value as a function from a cell does."""

    @ae.traced
    def double(number):
        return number * 2

    class Agent:
        def run(self, case, attempt, tracer):
            with ae.llm_call() as call:
                call.tokens(1_000_000, attempt)
            if case.input == 3:
                raise ValueError("three")
            if case.input == 4:
                time.sleep(3)
            return double(case.input) // 2 + (attempt == 2 and case.input % 5 == 0)

    return Agent()


def timeless(results, table):
    return [{k: v for k, v in row.items() if k not in TIMES} for row in results.to_records(table)]


def assert_same_as_local(executor):
    async def even(output):
        return output % 2 == 0

    options = {"attempts": 2, "timeout": 1, "price": (1, 1), "scorers": [even]}
    local, remote = (ae.evaluate(make_agent(), echoes(30), executor=e, **options) for e in (None, executor))
    assert remote.counts == local.counts
    assert (remote.counts["timed_out"], remote.counts["error"], remote.counts["failed"]) == (2, 2, 6)
    for table in ("trials", "cases", "scores", "spans"):
        for ours, theirs in zip(timeless(remote, table), timeless(local, table), strict=True):
            assert ours == theirs


def test_dask_gives_the_tables_of_a_local_run(client):
    assert_same_as_local(client)


def test_an_agent_from_a_cell_can_use_a_lazy_import(client):
    names = {"__name__": "__main__"}
    exec(
        "lazy from tabnanny import format_witnesses\ndef agent(q): return q + format_witnesses([])[:0]", names
    )
    assert ae.evaluate(names["agent"], [{"input": "a", "expected": "a"}], executor=client).pass_rate == 1


UNIMPORTED = """
from dataclasses import dataclass
import agenteval_nb as ae

@dataclass
class Reply:
    text: Unimported

@ae.traced
def tool(q: Unimported, depth: int = 1) -> Unimported:
    return tool(q, 0) if depth else q

class Agent:
    def __call__(self, q: Unimported) -> Reply:
        return Reply(tool(q)).text

def same(output: Unimported, expected: Unimported) -> bool:
    return output == expected
"""


def test_annotations_that_only_a_type_checker_can_read_do_not_keep_code_from_workers(client):
    exec(UNIMPORTED, names := {"__name__": "__main__"})
    options = {"scorers": [names["same"]], "pass_on": "same", "executor": client}
    results = ae.evaluate(names["Agent"](), [{"input": "a", "expected": "a"}], **options)
    assert results.pass_rate == 1 and [span.name for span in results.trials[0].spans] == ["tool", "tool"]


def test_so_do_the_standard_executors():
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        assert_same_as_local(threads)
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert_same_as_local(processes)


def test_attempts_are_distinct_and_concurrency_is_for_the_whole_run(client):
    async def agent(question):
        began = time.time()
        await asyncio.sleep(0.05)
        return began, time.time(), os.getpid()

    outputs = [
        t.output
        for t in ae.evaluate(agent, [{"input": "q"}], attempts=40, concurrency=5, executor=client).trials
    ]
    assert len(set(outputs)) == 40
    assert os.getpid() not in {pid for *_, pid in outputs}
    assert 2 <= max(sum(b <= at < e for b, e, _ in outputs) for at, *_ in outputs) <= 5


def test_a_large_job_and_an_output_that_cannot_be_pickled(client):
    cases = [{"input": "x" * 1000 + str(i)} for i in range(200)]
    results = ae.evaluate(lambda q: threading.Lock() if q.endswith("x7") else (1, 2), cases, executor=client)
    assert (results.status, len(results)) == ("completed", 600)
    assert "lock" in results.trials[21].output
    assert [trial.output for trial in results.trials].count((1, 2)) == 597


@pytest.mark.parametrize("kind", ["dask", "processes"])
def test_a_slow_trial_does_not_hold_back_its_batch(kind, client, tmp_path):
    def agent(question):
        with ae.llm_call() as call:
            call.tokens(1_000_000, 0)
        while question == 60 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return question

    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        options = {"attempts": 1, "concurrency": 8, "price": (1, 0), "db": tmp_path / "runs.db"}
        run = ae.start(agent, echoes(100), executor=client if kind == "dask" else processes, **options)
        try:
            deadline = time.monotonic() + 60
            while len(stored := ae.load(tmp_path / "runs.db")) < 99 and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            (tmp_path / "go").touch()
        assert (len(stored), run.wait().check().cost) == (99, 100)
    assert ae.history(tmp_path / "runs.db")[["trials", "cost_usd"]].values.tolist() == [[100, 100]]
    assert run.results.experiment.earlier_spend == 0


def test_rerunning_errors_does_not_pay_a_judge_again(client, tmp_path):
    def judge(output):
        with ae.llm_call() as call:
            call.tokens(1_000_000, 0)
        return 1

    options = {"scorers": [judge, lambda output: 1 / (tmp_path / "up").exists()], "price": (1, 0)}
    first = ae.evaluate(str, echoes(4), executor=client, **options)
    (tmp_path / "up").touch()
    second = ae.evaluate(str, echoes(4), executor=client, resume=first, rerun_errors=True, **options)
    assert (second.score("lambda"), second.summary.spend.judge) == (1, 12)


def test_an_executor_that_has_ended_is_refused(client):
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        closed = Client(client.scheduler.address, set_as_default=False)
        closed.close()
    for executor in (threads, closed):
        with pytest.raises(ValueError, match="The executor cannot be used"):
            ae.evaluate(str, echoes(1), executor=executor)


def test_a_budget_holds_and_the_run_resumes(client, tmp_path):
    options = {"attempts": 1, "price": (1, 0), "db": tmp_path / "runs.db", "executor": client}
    first = ae.evaluate(make_agent(), echoes(60)[5:], max_cost=20, **options)
    assert first.status == "interrupted"
    assert 20 <= first.cost <= 24
    second = ae.evaluate(make_agent(), echoes(60)[5:], resume=True, **options)
    assert (second.id, second.status, second.cost) == (first.id, "completed", 55)


def test_cancelling_keeps_what_finished(client):
    run = ae.start(lambda q: time.sleep(0.05) or q, echoes(5000), attempts=1, executor=client)
    while not len(run.results):
        time.sleep(0.02)
    results = run.cancel()
    assert results.status == "interrupted"
    assert 0 < results.counts["passed"] < 5000


def test_what_cannot_be_sent_is_refused_by_name(client, tmp_path, monkeypatch):
    guard = threading.Lock()

    def agent(question):
        with guard:
            return question

    with pytest.raises(
        ValueError, match=r"The agent agent uses `guard` \(lock\), which cannot be sent.*inside"
    ):
        ae.evaluate(agent, echoes(1), executor=client)
    (tmp_path / "only_here.py").write_text("def agent(question): return question")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("only_here")
    with pytest.raises(ValueError, match=r"only_here.*register_pickle_by_value"):
        ae.evaluate(module.agent, echoes(1), executor=client)
    cloudpickle.register_pickle_by_value(module)
    assert ae.evaluate(module.agent, echoes(1), executor=client)
    cloudpickle.unregister_pickle_by_value(sys.modules.pop("only_here"))


def test_a_worker_killed_mid_run_leaves_each_trial_once(client, tmp_path):
    def agent(question):
        if question == 50 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return question

    results = ae.evaluate(agent, echoes(200), attempts=1, executor=client)
    assert (tmp_path / "killed").exists()
    assert [trial.id for trial in results.check().trials] == list(range(1, 201))


def test_what_a_lost_worker_is_known_to_have_spent_is_shown(client, tmp_path):
    def agent(question):
        while question == 3 and not (tmp_path / "killed").exists():
            if (tmp_path / "seen").exists():
                (tmp_path / "killed").touch()
                os._exit(1)
            time.sleep(0.01)
        with ae.llm_call() as call, (tmp_path / "paid").open("a") as paid:
            call.tokens(1_000_000, paid.write("$") - 1)
        return question

    run = ae.start(agent, echoes(8), attempts=1, concurrency=8, price=(1, 0), executor=client)
    deadline = time.monotonic() + 60
    while len(run.results) < 7 and time.monotonic() < deadline:
        time.sleep(0.02)
    (tmp_path / "seen").touch()
    assert run.wait().check().summary.spend.new == len((tmp_path / "paid").read_text()) > 8


def test_a_case_that_always_kills_its_worker_is_one_error(client):
    run = ae.start(lambda q: os._exit(1) if q == 30 else q, echoes(60), attempts=1, executor=client)
    results = run.wait(180)
    assert [(t.input, t.status, t.failure_type) for t in results.failures()] == [(30, "error", "worker_lost")]
    assert (results.status, results.pass_rate) == ("completed", 59 / 60)


def test_a_cluster_without_workers_is_named_and_left_for_its_owner_to_scale():
    import dask

    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}),
        Client(n_workers=1, threads_per_worker=1, set_as_default=False, **settings) as alone,
    ):
        (first,) = alone.run(os.getpid).values()
        run = ae.start(lambda q: os._exit(1) if os.getpid() == first else q, echoes(4), executor=alone)
        with pytest.raises(TimeoutError):
            while not any("had no workers" in note for note in run.results.experiment.notes):
                with contextlib.suppress(TimeoutError):
                    run.wait(0.2)
                assert not run.done
            run.wait(0.5)
        assert not alone.nthreads()
        alone.cluster.scale(1)
        assert "cluster.scale(n)" in run.wait(120).check().report()
