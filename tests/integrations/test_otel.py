import asyncio
import json
import subprocess
import sys
import threading

import pytest
from integrations.provider import KEY, TOKENS, Say, run_once, tokens, user
from langchain_openai import ChatOpenAI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import NoOpTracerProvider

import agenteval_nb as ae
from agenteval_nb.integrations.langchain import AgentEvalCallback
from agenteval_nb.integrations.otel import instrument

CONFIG = {"callbacks": [AgentEvalCallback()]}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
USED = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20}


def parts(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


SPELLINGS = {
    "GenAI": {
        **CHAT,
        **USED,
        "gen_ai.usage.cache_read.input_tokens": 30,
        "gen_ai.usage.cache_write.input_tokens": 10,
        "gen_ai.usage.reasoning.output_tokens": 5,
        "gen_ai.input.messages": parts("user", "2 + 2?"),
        "gen_ai.output.messages": parts("assistant", "4"),
    },
    "old GenAI": {
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.prompt_tokens": 100,
        "gen_ai.usage.completion_tokens": 20,
        "gen_ai.usage.cache_read_input_tokens": 30,
        "gen_ai.usage.cache_creation.input_tokens": 10,
        "gen_ai.usage.reasoning_tokens": 5,
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "2 + 2?",
        "gen_ai.completion.0.content": "4",
    },
    "OpenInference": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o-mini",
        "llm.token_count.prompt": 100,
        "llm.token_count.completion": 20,
        "llm.token_count.prompt_details.cache_read": 30,
        "llm.token_count.prompt_details.cache_write": 10,
        "llm.token_count.completion_details.reasoning": 5,
        "input.value": json.dumps({"messages": user("2 + 2?")}),
        "output.value": json.dumps({"choices": [{"message": {"role": "assistant", "content": "4"}}]}),
    },
}


@pytest.fixture
def tracers():
    provider = TracerProvider()
    assert instrument(provider) is instrument(provider)
    return provider.get_tracer


@pytest.fixture
def span(tracers):
    return lambda attributes, library="test": tracers(library).start_as_current_span(
        "s", attributes=attributes
    )


@pytest.mark.parametrize("attributes", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_gives_the_same_step(span, attributes):
    def agent(question):
        with span({"http.method": "GET"}), span({}) as call:
            call.set_attributes(attributes)

    (step,) = run_once(agent).spans
    assert (step.kind, step.name, step.output, tokens(step)) == ("llm", "gpt-4o-mini", "4", TOKENS)
    assert json.loads(step.input) == user("2 + 2?")
    assert step.cost_usd > 0


def test_tools_errors_and_order(span):
    class RateLimitError(Exception):
        pass

    outer = {
        "openinference.span.kind": "TOOL",
        "tool.name": "ask",
        "input.value": '{"q": 1}',
        "output.value": 0,
    }
    inner = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.call.result": "4",
    }

    def agent(question):
        with span(outer), span(inner):
            pass
        with span(CHAT):
            raise RateLimitError("slow down")

    trial = run_once(agent)
    assert [(s.name, s.output, s.error_type) for s in trial.spans] == [
        ("ask", "0", None),
        ("add", "4", None),
        ("gpt-4o-mini", None, "rate_limit"),
    ]
    assert (trial.spans[0].arguments, trial.failure_type) == ({"q": 1}, "llm_error")


def test_nested_layers_and_an_agents_total_count_once_but_a_sub_agent_counts(span):
    def agent(question):
        with span({"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 300}):
            with span({**CHAT, **USED}), span({}), span({**CHAT, **USED}):
                pass
            with span({**CHAT, **USED}), span({"openinference.span.kind": "TOOL"}), span({**CHAT, **USED}):
                pass

    assert [step.input_tokens for step in run_once(agent).spans] == [100, 100, None, 100]


def test_a_span_belongs_to_the_trial_and_role_at_its_start(tracers):
    def call():
        ender = threading.Thread(target=tracers("test").start_span("s", attributes={**CHAT, **USED}).end)
        ender.start()
        ender.join()

    call()
    judge = ae.LLMRubricEvaluator("judge", ae.FACTUALITY, lambda prompt: call() or "Verdict: A")
    trial = run_once(lambda question: call() or "4", scorers=[judge])
    assert [step.role for step in (*trial.spans, *trial.side_spans)] == ["agent", "judge"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("cached", [False, True])
def test_a_call_seen_by_a_wrapper_the_callback_and_two_instrumentors_counts_once(
    provider, span, stream, cached, tmp_path
):
    client = ae.wrap_openai(provider.openai(asynchronous=True), cache=tmp_path / "c.db" if cached else None)
    model = ChatOpenAI(
        model="gpt-4o-mini",
        base_url=f"{provider.url}/v1",
        api_key=KEY,
        root_async_client=client,
        async_client=client.chat.completions,
        streaming=stream,
    )
    provider.default = lambda body: Say(delay=0.02)

    async def one(question):
        with ae.llm_call() as by_hand, span(CHAT, "first"), span({**CHAT, **USED}, "second"):
            by_hand.tokens(100, 20)
            return (await model.ainvoke(question, CONFIG)).content

    async def agent(question):
        return [*await asyncio.gather(*map(one, "abc")), await one("d")]

    for again in (False, True):
        trial = run_once(agent)
        assert trial.output == ["4"] * 4
        assert [(tokens(step), step.replayed) for step in trial.spans] == [(TOKENS, cached and again)] * 4
        assert {tuple(sorted(step.attributes["seen_by"])) for step in trial.spans} == {
            ("client", "langchain", "otel:second")
        }


def test_different_calls_at_one_time_from_different_sources_all_count(provider, span):
    provider.default = lambda body: Say(delay=0.05)
    ask = ae.complete_with(provider.openai(asynchronous=True), "gpt-4o-mini")
    unwrapped = ChatOpenAI(model="gpt-4o-mini", base_url=f"{provider.url}/v1", api_key=KEY)

    async def elsewhere():
        with span({**CHAT, "gen_ai.usage.input_tokens": 7}):
            await asyncio.sleep(0.1)

    async def agent(question):
        await asyncio.gather(ask(question), unwrapped.ainvoke(question, CONFIG), elsewhere())

    assert sorted(step.input_tokens for step in run_once(agent).spans) == [7, 100, 100]


def test_llm_call_gives_way_to_the_calls_inside_it(provider):
    ask = ae.complete_with(provider.openai(), "gpt-4o-mini")

    def agent(question):
        with ae.llm_call() as call:
            call.tokens(2 * 100, 2 * 20)
            ask(question), ask(question)
        with ae.llm_call("other") as call:
            call.tokens(1, 1)
        with ae.llm_call():
            return int(ask(question) + "?")

    trial = run_once(agent)
    assert [step.input_tokens for step in trial.spans if step.kind == "llm"] == [100, 100, 1, 100]
    assert [step.error_type for step in trial.spans if step.kind == "step"] == ["ValueError"]


def test_the_global_provider_is_made_and_anthropics_own_spans_count_once(provider):
    program = f"""
import anthropic, agenteval_nb as ae
assert ae.integrations.otel.instrument() is ae.integrations.otel.instrument()
plain = anthropic.Anthropic(base_url="{provider.url}", api_key="k")
for client in (plain, ae.wrap_anthropic(plain)):
    def agent(question):
        request = dict(model="claude-haiku-4-5", max_tokens=9, messages=[dict(role="user", content=question)])
        client.messages.create(**request)
        with client.messages.stream(**request) as stream:
            return stream.get_final_text()
    steps = ae.evaluate(agent, [dict(input="?")], attempts=1, capture=False).trials[0].spans
    print([(step.input_tokens, step.output_tokens, len(step.attributes["seen_by"])) for step in steps])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.splitlines() == [str([(100, 20, sources)] * 2) for sources in (1, 2)], done.stderr


def test_a_provider_without_processors_is_refused():
    with pytest.raises(ae.InputError, match="NoOpTracerProvider takes no span processors"):
        instrument(NoOpTracerProvider())


def test_missing_libraries_give_the_install_command():
    program = """
import sys
sys.modules.update(dict.fromkeys(["langchain_core", "opentelemetry", "openai", "anthropic"]))
import agenteval_nb as ae
ae.wrap_openai, ae.load_traces, ae.monitor.Monitor
simulator = lambda: ae.simulate.UserSimulator("m", base_url="http://127.0.0.1:9")
for use in (lambda: ae.integrations.langchain, lambda: ae.integrations.otel, simulator):
    try:
        use()
    except ae.MissingDependency as error:
        print(str(error).split("pip install ")[1])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ['"agenteval-nb[langchain]"', '"agenteval-nb[otel]"', '"openai"'], (
        done.stderr
    )


def test_retrievals_other_conventions_tools_and_stop_causes():
    provider = TracerProvider(shutdown_on_exit=False)
    ae.integrations.otel.instrument(provider)
    steps = [
        {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Oslo"},
        {"ai.toolCall.name": "rm", "ai.toolCall.args": '{"path": "/"}'},
        {"tool.name": "ls.__call__", "input.value": '{"args": [], "kwargs": {"path": "/"}}'},
        {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["length"]},
        {"openinference.span.kind": "LLM", "output.value": '{"stop_reason": "refusal"}'},
    ]
    start = provider.get_tracer("t").start_span
    found, rm, ls, *calls = run_once(lambda q: [start("s", attributes=step).end() for step in steps]).spans
    assert (found.kind, found.result) == ("step", [{"id": None, "text": "Oslo", "metadata": {}}])
    assert [(call.name, call.arguments) for call in (rm, ls)] == [
        ("rm", {"path": "/"}),
        ("ls", {"path": "/"}),
    ]
    assert [call.attributes["stop_cause"] for call in calls] == ["token_limit", "refused"]
