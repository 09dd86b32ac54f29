"""The real SDKs against a small real model. Its answers are poor, so only plumbing is asserted."""

import contextlib
import json
import re
import urllib.request
from pathlib import Path

import anthropic
import nbformat
import openai
import pytest
from integrations.graphs import chat_model, graph_of
from integrations.provider import user
from langchain_core.tools import tool
from nbclient import NotebookClient

import agenteval_nb as ae
from agenteval_nb.integrations.langchain import AgentEvalCallback

pytestmark = pytest.mark.xdist_group("model")

MODEL = "smollm2"
OPTIONS = {"model": MODEL, "attempts": 1, "price": (1, 2), "concurrency": 1}
CASES = [{"input": "Weather in Paris?", "required_tools": ["get_weather"]}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ABOUT = {"name": "get_weather", "description": "Get the weather in a city."}
GREEDY = {"model": MODEL, "extra_body": {"temperature": 0}}
# A request on a connection that the server is closing is retried, and leaves a step without tokens.
NO_REUSE = {"Connection": "close"}
# So small a model calls a tool only when it has been shown how.
SHOWN = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
EXAMPLE = [*user("Weather in Oslo?"), {"role": "assistant", "content": SHOWN}]


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"It is sunny in {city}."


def counters(url):
    with urllib.request.urlopen(f"{url}/metrics") as response:
        text = response.read().decode()
    names = ("prompt_tokens_total", "tokens_predicted_total")
    return [float(re.search(rf"(?m)^llamacpp:{name} (\S+)", text)[1]) for name in names]


@contextlib.contextmanager
def tokens_equal_the_servers(url):
    """The server counts the prompt tokens that it did not have cached, and the tokens that it made."""
    before, trials = counters(url), []
    yield trials
    assert [trial.error for trial in trials] == [None] * len(trials)
    calls = [span for trial in trials for span in (*trial.spans, *trial.side_spans) if span.kind == "llm"]
    read = sum(span.input_tokens - (span.cached_tokens or 0) for span in calls)
    made = sum(span.output_tokens for span in calls)
    assert [read, made] == [now - then for now, then in zip(counters(url), before)]
    assert min(read, made) > 0


def assert_called_the_tool(trial):
    first, *called, last = trial.spans
    assert (first.kind, last.kind, trial.status) == ("llm", "llm", "passed")
    assert [json.loads(call["arguments"]) for call in first.attributes["tool_calls"]] == [
        span.arguments for span in called
    ]
    assert called[0].output in last.input
    assert last.output == trial.output


def openai_client(url, kind=openai.OpenAI):
    return kind(base_url=f"{url}/v1", api_key="none", default_headers=NO_REUSE)


def anthropic_client(url, kind=anthropic.Anthropic):
    return kind(base_url=url, api_key="none", default_headers=NO_REUSE)


def test_a_tool_calling_agent_on_openais_sdk(local_model, tmp_path):
    client = ae.wrap_openai(openai_client(local_model), cache=tmp_path / "cache.db")
    tools = [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}]

    def agent(question):
        messages = EXAMPLE + user(question)
        reply = client.chat.completions.create(
            messages=messages, tools=tools, tool_choice="required", max_tokens=80, **GREEDY
        )
        messages.append(reply.choices[0].message.model_dump(exclude_none=True))
        for call in reply.choices[0].message.tool_calls:
            result = ae.traced(get_weather)(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        stream = client.chat.completions.create(messages=messages, max_tokens=12, stream=True, **GREEDY)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

    with tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(agent, CASES, **OPTIONS).trials
        replay = ae.evaluate(agent, CASES, **OPTIONS).trials[0]
    assert_called_the_tool(trials[0])
    assert (replay.output, replay.cost_usd) == (trials[0].output, trials[0].cost_usd)


def test_a_tool_calling_agent_on_anthropics_sdk(local_model):
    client = ae.wrap_anthropic(anthropic_client(local_model, anthropic.AsyncAnthropic))
    tools = {"tools": [{**ABOUT, "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}

    async def agent(question):
        async with client.messages.stream(
            messages=EXAMPLE + user(question), max_tokens=80, **tools, **GREEDY
        ) as stream:
            uses = [block for block in (await stream.get_final_message()).content if block.type == "tool_use"]
        results = [
            {
                "type": "tool_result",
                "tool_use_id": use.id,
                "content": await ae.tool(use.name, get_weather, **use.input),
            }
            for use in uses
        ]
        messages = [*user(question), {"role": "assistant", "content": uses}, *user(results)]
        return (await client.messages.create(messages=messages, max_tokens=12, **GREEDY)).content[0].text

    with tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(agent, CASES, **OPTIONS).trials
    assert_called_the_tool(trials[0])


def test_the_responses_api(local_model):
    client = ae.wrap_openai(openai_client(local_model))

    def agent(question):
        whole = client.responses.create(input=question, max_output_tokens=16, **GREEDY).output_text
        events = client.responses.create(input=f"{question}!", max_output_tokens=16, stream=True, **GREEDY)
        return [whole, "".join(event.delta for event in events if event.type == "response.output_text.delta")]

    with tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(agent, [{"input": "Say hello"}], **OPTIONS).trials
    assert [span.output for span in trials[0].spans] == trials[0].output


def test_a_langgraph_agent(local_model):
    graph = graph_of(chat_model(local_model, MODEL, temperature=0, max_tokens=60), [tool(get_weather)])

    def agent(question):
        return graph.invoke({"messages": EXAMPLE + user(question)}, {"callbacks": [AgentEvalCallback()]})[
            "messages"
        ][-1].text

    with tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(agent, CASES, **OPTIONS).trials
    assert_called_the_tool(trials[0])


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_simulated_user_and_a_judge(local_model, provider):
    address = local_model + "/v1" * (provider == "openai")
    client = openai_client(local_model) if provider == "openai" else anthropic_client(local_model)
    ask = ae.complete_with(client, max_tokens=12, **GREEDY)
    simulator = ae.simulate.UserSimulator(provider=provider, base_url=address, max_tokens=12, **GREEDY)
    # A grammar keeps so small a model to the form of a verdict.
    grade = ae.complete_with(
        client, MODEL, extra_body={"grammar": 'root ::= "Verdict: " [AB]'}, max_tokens=12
    )
    cases = [{"input": "Hello", "expected": "Paris", "simulated_user": "You want a holiday.", "max_turns": 2}]
    judge = ae.LLMRubricEvaluator("judge", ae.FACTUALITY, grade)
    with tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(
            lambda messages: ask(messages), cases, user_simulator=simulator, scorers=[judge], **OPTIONS
        ).trials
    (trial,) = trials
    assert [span.role for span in (*trial.spans, *trial.side_spans)] == [
        "agent",
        "agent",
        "simulator",
        "judge",
    ]
    assert trial.transcript[2]["content"] == trial.side_spans[0].output.strip()
    graded = trial.score("judge").metadata
    assert graded["raw_completion"] == trial.side_spans[1].output
    if provider == "openai":  # the server's other API takes no grammar
        assert graded["verdict"] in ("A", "B")
    assert trial.cost_usd == pytest.approx(
        sum(s.input_tokens + 2 * s.output_tokens for s in trial.spans) / 1e6
    )


def test_the_notebook(local_model, tmp_path, monkeypatch):
    settings = {"OPENAI_BASE_URL": f"{local_model}/v1", "OPENAI_API_KEY": "none", "AGENT_MODEL": MODEL}
    for name, value in {**settings, "AGENT_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "tool_agent.ipynb", as_version=4)
    check = """
trials = [*plain.trials, *taught.trials]
assert len(trials) == 6 and not any(trial.error for trial in trials), [trial.error for trial in trials]
assert any(trial.tool_calls for trial in taught.trials)
assert all(trial.spans[0].input_tokens > 0 for trial in trials)
"""
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert (
        sum(
            "text/html" in shown.get("data", {})
            for cell in notebook.cells
            for shown in cell.get("outputs", ())
        )
        >= 4
    )
