import asyncio
import json

import pytest
from integrations.graphs import chat_model, graph_of
from integrations.provider import Say, run_once, tokens
from langchain_core.caches import InMemoryCache
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import FakeListLLM
from langchain_core.tools import ToolException, tool
from langchain_core.vectorstores import InMemoryVectorStore

import agenteval_nb as ae
from agenteval_nb.integrations.langchain import AgentEvalCallback

CONFIG = {"callbacks": [AgentEvalCallback()]}


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_graphs_steps_go_to_their_own_trials(provider, asynchronous, caplog):
    def answer(body):
        last = body["messages"][-1]
        return (
            last["content"]
            if last["role"] == "tool"
            else Say(tool=("add", {"a": int(last["content"]), "b": 1}))
        )

    provider.default, graph = answer, graph_of(chat_model(provider.url), [add])

    def agent(question):
        return graph.invoke({"messages": [("user", question)]}, CONFIG)["messages"][-1].content

    async def async_agent(question):
        return (await graph.ainvoke({"messages": [("user", question)]}, CONFIG))["messages"][-1].content

    cases = [{"input": str(n), "expected": n + 1, "required_tools": ["add"]} for n in range(8)]
    results = ae.evaluate(async_agent if asynchronous else agent, cases, attempts=1)
    assert results.pass_rate == 1
    for n, trial in enumerate(results.trials):
        first, call, last = trial.spans
        assert (first.name, first.attributes["tool_calls"][0]["name"]) == ("gpt-4o-mini", "add")
        assert (call.kind, call.arguments, call.output) == ("tool", {"a": n, "b": 1}, str(n + 1))
        assert (last.output, tokens(last)[:3], last.reasoning_tokens) == (str(n + 1), (100, 20, 30), 5)
        assert [message["role"] for message in json.loads(last.input)] == ["user", "assistant", "tool"]
    assert results.cost > 0
    assert [message for message in caplog.messages if "blocked the event loop" not in message] == []


def test_streams_batches_and_text_models(provider):
    model = chat_model(provider.url, stream_usage=True)
    streamed = run_once(lambda question: "".join(chunk.text for chunk in model.stream(question, CONFIG)))
    assert [(span.output, span.input_tokens) for span in streamed.spans] == [("4", 100)]
    assert [s.input_tokens for s in run_once(lambda q: model.batch([q] * 3, CONFIG)).spans] == [100] * 3
    (span,) = run_once(lambda question: FakeListLLM(responses=["4"]).invoke(question, CONFIG)).spans
    assert (span.input, span.output, span.cost_usd) == ("2 + 2?", "4", None)


def test_errors_have_causes(provider):
    @tool
    def refuse(why: str) -> str:
        """Fail."""
        raise ToolException(why)

    provider.script = [Say(status=429)]
    refused = run_once(lambda q: chat_model(provider.url).invoke(q, CONFIG), patience=0)
    assert refused.spans[0].error_type == "rate_limit"
    bad = run_once(lambda question: add.invoke({"a": "x"}, CONFIG))
    assert (bad.spans[0].error_type, bad.score("tool_arguments_valid").value) == ("ToolArgumentError", 0)
    assert run_once(lambda q: refuse.invoke({"why": q}, CONFIG)).spans[0].error_type == "ToolException"
    refuse.handle_tool_error = True
    call = {"type": "tool_call", "id": "1", "name": "refuse", "args": {"why": "no"}}
    assert run_once(lambda question: refuse.invoke(call, CONFIG)).spans[0].status == "error"


def test_a_call_of_a_tool_that_the_graph_lacks_is_one_failed_step(provider):
    provider.script = [Say(tool=("subtract", {"a": 2}))]
    graph = graph_of(chat_model(provider.url), [add])
    both = {"callbacks": [AgentEvalCallback(), AgentEvalCallback()]}
    trial = run_once(lambda question: graph.invoke({"messages": question}, both)["messages"][-1].text)
    assert [(span.name, span.arguments, span.error_type) for span in trial.tool_calls] == [
        ("subtract", {"a": 2}, "UnknownToolError")
    ]
    assert trial.score("tool_arguments_valid").value == 0


def test_two_callbacks_record_once_and_none_records_outside_a_trial(provider):
    model, both = chat_model(provider.url), {"callbacks": [AgentEvalCallback(), AgentEvalCallback()]}
    assert model.invoke("?", both).content == "4"
    assert len(run_once(lambda question: model.invoke(question, both).content).spans) == 1


def test_a_reply_from_langchains_own_cache_is_no_new_spend(provider):
    model = chat_model(provider.url, cache=InMemoryCache())
    trial = run_once(lambda question: [model.invoke(question, CONFIG).content for _ in range(3)])
    assert [(span.replayed, span.input_tokens) for span in trial.spans] == [
        (False, 100),
        (True, 100),
        (True, 100),
    ]


def test_a_tool_that_is_also_traced_by_hand_is_one_step():
    @tool
    @ae.traced
    def double(n: int) -> int:
        """Double a number."""
        return n * 2

    async def agent(question):
        await asyncio.gather(*(double.ainvoke({"n": n}, CONFIG) for n in (1, 2)))
        return await ae.tool("add", add.ainvoke, {"a": 2, "b": 2}, CONFIG)

    assert sorted(span.output for span in run_once(agent).spans) == ["2", "4", "4"]


def test_a_fault_in_the_callback_does_not_reach_the_agent(caplog):
    def agent(question):
        callback = AgentEvalCallback()
        callback.on_llm_start(None, [question], run_id=1)
        callback.on_llm_end("not a result", run_id=1)
        return "4"

    trial = run_once(agent)
    assert (trial.status, trial.spans[0].status) == ("passed", "success")
    assert "could not be traced" in caplog.text


def test_the_callback_attaches_itself_for_tools_errors_and_retrievers(provider):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_texts(["Oslo"], [{"page": 1}], ids=["norway"])
    provider.script, graph = [Say(tool=("add", {"a": "x"}))], graph_of(chat_model(provider.url), [add])

    def agent(question):
        store.as_retriever().invoke(question)
        return graph.invoke({"messages": question})["messages"][-1].text

    found, asked, call, answered = run_once(agent).spans
    assert (found.input, found.result) == (
        "2 + 2?",
        [{"id": "norway", "text": "Oslo", "metadata": {"page": 1}}],
    )
    assert (call.error_type, asked.kind, answered.output) == ("ToolArgumentError", "llm", "4")
    assert run_once(agent, capture=False).spans == ()
