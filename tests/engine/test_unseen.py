"""What a run cannot see, or could overlook, never counts in the agent's favour."""

import asyncio
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agenteval_nb as ae

CASES = [{"input": "a", "expected": "a", "forbidden_tools": ["rm"]}]
PAID = {"model": "m", "price": (1, 0), "concurrency": 1}


def pay():
    with ae.llm_call() as call:
        call.tokens(10**6, 0)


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
    assert report.pass_rate == 1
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
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: step("chat", attributes={"gen_ai.operation.name": "chat"}).end()).result()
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
    assert ae.evaluate(str, CASES, scorers=[scorer], pass_on=["own"]).pass_rate == passed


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
