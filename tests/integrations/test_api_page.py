"""The `evaluate` API, as code written for the agenteval library uses it, with only the import changed."""

import asyncio
import inspect
import json
from pathlib import Path

import pytest
from integrations.graphs import chat_model
from integrations.provider import user
from opentelemetry.sdk.trace import TracerProvider

import agenteval_nb as agenteval
from agenteval_nb import (
    Case,
    EvaluationCase,
    Results,
    ToolArgumentError,
    aevaluate,
    as_scorer,
    evaluate,
    llm_call,
    tool,
    wrap_anthropic,
    wrap_openai,
)
from agenteval_nb.integrations.langchain import AgentEvalCallback

ROWS = [
    {"input": "2 + 2", "expected_output": "4", "expected_tools": ["calculator"], "category": "sums"},
    {"input": "3 + 4", "expected_output": "7", "expected_tools": ["calculator"], "category": "more"},
]


def calculator(expression):
    if "+" not in expression:
        raise ToolArgumentError("only sums")
    return sum(map(int, expression.split("+")))


async def answer(question):
    with llm_call(model=None) as call:
        call.tokens(1000, 100)
    return str(await tool("calculator", calculator, question))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, ROWS)))


def test_evaluate_with_every_argument_at_its_default():
    results = evaluate(
        answer, "cases.jsonl", model="gpt-4o-mini", price=None, attempts=3, scorers=(), name="python-run",
        db=None, concurrency=4, timeout=120.0, max_cost=None, sample=None,
        redact=False, progress=False, config=None,
    )  # fmt: skip
    assert isinstance(results, Results)
    assert (results.pass_rate, results.score("tool_selection")) == (1, 1)
    assert results.cost == pytest.approx(6 * (1000 * 0.15 + 100 * 0.6) / 1e6)


def test_the_other_arguments():
    config = {"prompt": "Be right.", "temperature": 0}
    results = evaluate(answer, ROWS, model="m", price=(1, 2), db="a.db", sample=1, redact=True, config=config)
    assert (len(results.trials), results.cost) == (3, pytest.approx(3 * 1200e-6))
    assert agenteval.load("a.db").experiment.config == config
    capped = evaluate(answer, ROWS, model="m", price=(1, 2), max_cost=0.002, concurrency=1)
    assert capped.cost == pytest.approx(2 * 1200e-6)


def test_the_forms_of_agents_and_cases():
    class Agent:
        def run(self, case, attempt, tracer):
            with tracer.span("llm", "m") as span:
                span.input_tokens, span.output_tokens = attempt, 1
            return case.expected_output

    cases = [
        Case(input="2 + 2", expected_output="4"),
        EvaluationCase(id=9, input="3 + 4", expected_output="7"),
    ]
    for agent in (calculator, lambda case: calculator(case.input), Agent()):
        assert evaluate(agent, cases, model="m").pass_rate == 1
    assert [len(evaluate(str, name, model="m", sample=5).cases) for name in ("hard", "arithmetic-50")] == [
        5,
        5,
    ]
    assert evaluate(str, [{"input": "hi"}], model="m").pass_rate is None


def test_inside_a_running_loop():
    async def cell():
        return evaluate(answer, ROWS, model="m"), await aevaluate(answer, ROWS, model="m")

    assert [results.pass_rate for results in asyncio.run(cell())] == [1, 1]


def test_results():
    baseline, results = (
        evaluate(lambda question: "4", ROWS, model="m"),
        evaluate(answer, ROWS, model="gpt-4o-mini"),
    )
    assert json.loads(json.dumps(results.summary))
    for fmt, suffix in (
        ("text", "txt"),
        ("json", "json"),
        ("markdown", "md"),
        ("html", "html"),
        ("csv", "csv"),
    ):
        results.save(f"report.{suffix}")
        assert "tool_selection" in results.report(fmt=fmt)
        assert "tool_selection" in Path(f"report.{suffix}").read_text(encoding="utf-8")
    failure = baseline.failures()[0]
    assert (failure["question"], failure["expected"], failure["answer"]) == ("3 + 4", "7", "4")
    assert (
        [row["exact_match"] for row in results.to_records()]
        == list(results.to_pandas().exact_match)
        == [1] * 6
    )
    assert results.compare(baseline).delta == 0.5
    assert (results.experiment.model, len(results.trials), len(results.cases)) == ("gpt-4o-mini", 6, 2)
    assert len(results.scores) >= 12
    assert "100%" in results._repr_html_()


def test_support_agent():
    evaluate(answer, "cases.jsonl", model="gpt-4o-mini", attempts=3).check(
        min_pass_rate=0.9, min_scores={"tool_selection": 1.0}, max_cost=0.50)  # fmt: skip
    with pytest.raises(AssertionError, match=r"(?s)0\.9.*3 \+ 4"):
        evaluate(lambda question: "4", "cases.jsonl", model="m").check(min_pass_rate=0.9, max_failures=0)


def test_tracing():
    def limited(question):
        with llm_call(model=None) as call:
            call.failed_because("rate_limit")
            raise RuntimeError("slow down")

    assert asyncio.run(answer("1 + 1")) == "2"
    assert evaluate(limited, ROWS, model="m").trials[0].spans[0].error_type == "rate_limit"
    trial = evaluate(answer, [{"input": "2 * 2"}], model="m").trials[0]
    assert (trial.output, trial.failure_type, trial.attempt, trial.case_id) == (None, "tool_error", 1, 1)
    assert [(s.kind, s.name, s.status, s.error_type) for s in trial.spans] == [
        ("llm", "m", "success", None),
        ("tool", "calculator", "error", "ToolArgumentError"),
    ]


def test_wrappers_the_callback_and_opentelemetry(provider):
    gpt, claude = (
        wrap_openai(provider.openai(), cache=None),
        wrap_anthropic(provider.anthropic(), cache="c.db"),
    )
    tracer_provider = TracerProvider()
    agenteval.integrations.otel.instrument(tracer_provider=tracer_provider)

    def agent(question):
        gpt.chat.completions.create(model="a", messages=user(question))
        claude.messages.create(model="b", messages=user(question), max_tokens=9)
        chat_model(provider.url, "c").invoke(question, config={"callbacks": [AgentEvalCallback()]})
        tracer_provider.get_tracer("t").start_span("d", attributes={"openinference.span.kind": "TOOL"}).end()

    assert [span.name for span in evaluate(agent, ROWS[:1], model="m", attempts=1).trials[0].spans] == list(
        "abcd"
    )


def test_scorers():
    def concise(case, trial):
        return len(trial.output or "") < 200, "under 200 characters"

    results = evaluate(
        answer, ROWS, model="m", scorers=[concise, as_scorer(lambda case, trial: 0.5, name="half")]
    )
    assert (results.score("concise"), results.score("half")) == (1, 0.5)
    assert results.trials[0].score("concise").explanation == "under 200 characters"


def test_simulated_users(provider):
    provider.script = ["And then?", "DONE"]
    simulator = agenteval.simulate.UserSimulator(
        "m", provider="openai", client=None, base_url=f"{provider.url}/v1", api_key_env=None
    )
    cases = [{"input": "Hi", "simulated_user": "Curious."}]
    results = evaluate(lambda messages: len(messages), cases, model="m", attempts=1, user_simulator=simulator)
    assert results.trials[0].output == 3


def test_production():
    monitor = agenteval.monitor.Monitor(
        db="production.db", model="gpt-4o-mini", sample_rate=1.0, price=None, redact=False, name="production"
    )

    @monitor.watch
    async def served(question):
        return await answer(question)

    assert asyncio.run(served("1 + 2")) == "3"
    monitor.flush()
    assert agenteval.load("production.db").cost == pytest.approx(210e-6)
    assert inspect.signature(agenteval.monitor.Monitor).parameters["sample_rate"].default == 0.1
