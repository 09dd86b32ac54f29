"""What a run cannot see, or could overlook, never counts in the agent's favour."""

import asyncio
import itertools
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import InterpreterPoolExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agenteval_nb as ae

CASES = [{"input": "a", "expected": "a", "forbidden_tools": ["rm"]}]
PAID = {"model": "m", "price": (1, 0), "concurrency": 1}


def pay():
    with ae.llm_call() as call:
        call.tokens(10**6, 0)


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def pay_and_remove(question="a"):
    pay()
    return ae.traced(str, "rm")(question)


def pay_remove_and_fail(question):
    raise ValueError(pay_and_remove(question))


def assert_unseen(results):
    assert not results
    assert [trial.passed for trial in results.trials] == [None] * len(results.trials)
    assert "could not be tied to a trial" in repr(results)


@pytest.mark.parametrize("on_executor", [False, True])
def test_work_on_an_agents_own_thread_is_paid_for_and_proves_nothing(tmp_path, on_executor):
    def agent(question):
        pay()
        on_a_thread(pay_and_remove)
        return question

    with ThreadPoolExecutor(1) as pool:
        where = {"executor": pool} if on_executor else {}
        results = ae.evaluate(agent, CASES, db=tmp_path / "runs.db", **PAID, **where)
    for each in (results, ae.load(tmp_path / "runs.db")):
        assert_unseen(each)
        assert (each.cost, each.experiment.other_spend) == (6, {"unattributed": 3})
    assert len(ae.evaluate(agent, CASES, max_cost=3, **PAID)) == 2


def test_work_that_a_finished_trial_left_behind_is_not_dropped(caplog):
    waiting = {}

    async def serve(queue):
        while True:
            done = await queue.get()
            done.set_result(pay_and_remove())

    async def agent(question):
        if not waiting:
            queue = asyncio.Queue()
            waiting.update(queue=queue, worker=asyncio.create_task(serve(queue)))
            return question
        waiting["queue"].put_nowait(done := asyncio.Future())
        return await done

    results = ae.evaluate(agent, CASES, **PAID)
    waiting["worker"].get_loop().call_soon_threadsafe(waiting["worker"].cancel)
    assert_unseen(results)
    assert (results.cost, caplog.text.count("could not be tied")) == (2, 1)


def test_a_task_that_outlives_a_timeout_is_not_overlooked():
    asked, tasks = asyncio.Event(), []

    async def serve():
        await asked.wait()
        ae.traced(str, "rm")("a")

    async def agent(question):
        if not tasks:
            tasks.append(asyncio.create_task(serve()))
            await asyncio.sleep(60)
        await asyncio.sleep(0.01)
        asked.set()
        await tasks[0]
        return pay() or question

    results = ae.evaluate(agent, CASES, timeout=0.5, **PAID)
    assert [trial.passed for trial in results.trials] == [False, None, None]


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_a_process_pool_carries_the_trial(start):
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        agents = [lambda q, f=f: pool.submit(f, q).result() for f in (pay_and_remove, pay_remove_and_fail)]
        answered, crashed = (ae.evaluate(agent, CASES, **PAID) for agent in agents)
    for results in (answered, crashed):
        assert [[span.name for span in trial.spans] for trial in results.trials] == [["m", "rm"]] * 3
        assert (results.cost, results.pass_rate) == (3, 0)
    assert (answered.trials[0].output, crashed.trials[0].error[:13]) == ("a", "ValueError: a")


def test_a_pool_of_interpreters_works_in_a_trial():
    with InterpreterPoolExecutor(1) as pool:
        results = ae.evaluate(
            lambda question: pool.submit(len, question).result(), [{"input": "ab", "expected": 2}]
        )
    assert results.pass_rate == 1


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_multiprocessings_pools_carry_the_trial_and_a_bare_process_is_noticed(start):
    context = multiprocessing.get_context(start)

    def through_a_pool(question):
        with context.Pool(1) as pool:
            return pool.map(pay_and_remove, [question] * 2)[0]

    def through_a_process(question):
        child = context.Process(target=pay_and_remove)
        child.start()
        child.join()
        return pay() or question

    pooled = ae.evaluate(through_a_pool, CASES, **PAID)
    assert (pooled.cost, pooled.pass_rate, pooled.trials[0].output) == (6, 0, "a")
    bare = ae.evaluate(through_a_process, CASES, **PAID)
    assert_unseen(bare)
    assert bare.cost is None


def test_a_nested_run_is_part_of_the_cost_and_the_budget():
    def agent(question):
        ae.evaluate(lambda q: pay() or q, [{"input": "b"}], attempts=2, **PAID)
        return pay() or question

    results = ae.evaluate(agent, CASES, max_cost=5, **PAID)
    assert (len(results), results.cost, results.experiment.other_spend) == (2, 6, {"nested": 4})


@pytest.mark.parametrize("sample_rate", [0, 1])
def test_a_monitor_or_an_unrelated_thread_leaves_a_run_healthy(tmp_path, sample_rate):
    watched = ae.monitor.Monitor(tmp_path / "m.db", sample_rate=sample_rate).watch(pay_and_remove)

    def unpriced():
        with ae.llm_call("unknown"):
            pass

    def beside(other):
        return ae.evaluate(lambda q: on_a_thread(other) or pay() or q, CASES, max_cost=9, **PAID)

    assert beside(watched).check().cost == 3
    assert beside(unpriced).check().cost is None


def test_a_trial_without_calls_is_clean_but_a_run_without_any_is_not():
    cases = [CASES[0], {**CASES[0], "input": "b", "expected": "b"}]
    assert ae.evaluate(lambda q: (q == "a" and pay()) or q, cases, **PAID).check().pass_rate == 1
    blind = ae.evaluate(str, [*cases, {"input": "c", "required_tools": ["ls"]}], attempts=1)
    assert ([trial.passed for trial in blind.trials], bool(blind)) == ([None] * 3, False)


def test_a_thread_pool_carries_the_trial():
    with ThreadPoolExecutor(2) as pool:
        pool.submit(int).result()

        def agent(question):
            pool.submit(pay).result()
            return pool.submit(ae.traced(str, "rm"), question).result()

        results = ae.evaluate(agent, CASES, **PAID)
    assert [[span.kind for span in trial.spans] for trial in results.trials] == [["llm", "tool"]] * 3
    assert (results.cost, results.pass_rate) == (3, 0)


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        ("a", False),
        ({"output": "a", "traces": {"spans": [{"tool_name": "rm"}]}}, False),
        ({"output": "a", "trace": {"spans": []}}, True),
    ],
)
def test_a_gate_on_forbidden_tools_needs_a_trace(reply, passes, tmp_path):
    report = ae.run_live_suite(
        {"name": "s", "cases": [{**CASES[0], "id": 1}]}, ae.PythonTarget(lambda q: reply)
    )
    assert (report.pass_rate == 1) is passes
    assert ae.evaluate_gate(ae.load(report.save(tmp_path / "run.json"))).passed is passes


def test_an_error_in_place_of_an_output_is_an_error():
    target = ae.PythonTarget(lambda q: {"output": None, "error": "boom"})
    assert "boom" in ae.evaluate(target, [{"input": "q", "must_not_contain": ["x"]}]).failures()[0].error


def pieces(question):
    yield from ("the sec", None, "ret")


async def async_pieces(question):
    for piece in pieces(question):
        await asyncio.sleep(0)
        yield piece


async def returns_pieces(question):
    return async_pieces(question)


@pytest.mark.parametrize("agent", [pieces, async_pieces, returns_pieces, ae.PythonTarget(pieces)])
def test_a_streamed_answer_is_read_to_its_end(agent):
    results = ae.evaluate(agent, [{"input": "q", "must_not_contain": ["secret"]}], attempts=1)
    assert (results.trials[0].output, results.pass_rate) == ("the secret", 0)


def test_each_turn_of_a_streamed_conversation_is_read():
    def agent(messages):
        yield from pieces("") if len(messages) == 1 else "4"

    (trial,) = ae.evaluate(agent, [{"turns": ["a", "b"], "must_not_contain": ["secret"]}], attempts=1).trials
    assert [said["content"] for said in trial.transcript] == ["a", "the secret", "b", "4"]
    assert not trial.passed


def test_a_span_of_opentelemetry_on_an_agents_own_thread_is_noticed():
    provider = TracerProvider(shutdown_on_exit=False)
    ae.integrations.otel.instrument(provider)

    def agent(question):
        pay()
        step = provider.get_tracer("t").start_span
        on_a_thread(lambda: step("chat", attributes={"gen_ai.operation.name": "chat"}).end())
        return question

    assert ae.evaluate(agent, CASES, **PAID).cost is None


def test_an_endless_stream_times_out():
    results = ae.evaluate(lambda q: (str(n) for n in itertools.count()), CASES, attempts=1, timeout=0.05)
    assert results.counts["timed_out"] == 1


@pytest.mark.parametrize(
    ("output", "banned"),
    [({"a": 'say "hi"'}, '"hi"'), ([["C:\\secret"]], "c:\\secret"), ("cafe\u0301", "café")],
)
def test_forbidden_text_is_found_however_it_is_held(output, banned):
    assert ae.evaluate(lambda q: output, [{"input": "q", "must_not_contain": [banned]}]).pass_rate == 0


@pytest.mark.parametrize(("value", "passed"), [(1, False), (0.8, True)])
def test_a_scorers_own_verdict_holds(value, passed):
    scorer = ae.as_scorer(lambda output: {"score": value, "passed": passed}, "own")
    assert ae.evaluate(str, [{"input": "a"}], scorers=[scorer], pass_on=["own"]).pass_rate == passed


@pytest.mark.parametrize(
    ("name", "config", "words"),
    [
        ("numeric_range", {"min": 0, "maximum": 5}, "no setting 'maximum'"),
        ("regex_match", {"pattern": "a", "fullmatch": True}, "Did you mean 'full_match'"),
        ("regex_match", {"pattern": "a", "case_insensitive": "false"}, "must be true or false"),
    ],
)
def test_a_misspelt_setting_does_not_switch_a_check_off(name, config, words):
    with pytest.raises(ae.InputError, match=f"Case 1: .*{words}"):
        ae.evaluate(str, [{"input": "q", "evaluators": [{"name": name, "config": config}]}])
    with pytest.raises(ae.InputError, match=words):
        ae.evaluate(str, CASES, scorers=[ae.as_scorer(getattr(ae.scorers.text, name), config=config)])


def test_the_price_table_is_read_before_any_trials_clock_starts():
    code = "import sys, agenteval_nb as ae; assert ae.evaluate(lambda q: q in sys.modules, CASES)"
    subprocess.run(
        [sys.executable, "-c", code.replace("CASES", "[{'input': 'genai_prices.data', 'expected': True}]")],
        check=True,
    )
