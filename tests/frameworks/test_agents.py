"""Frameworks' agent objects with environments, histories and structured answers. CI has the first three."""

import dataclasses
import gc
import json
import operator
import re
from typing import Annotated, TypedDict

import pydantic
import pytest
from frameworks import examples, shop

import agenteval_nb as ae

FIND = {"input": "Find order 100", "expected": "shelf-100"}
EARLIER = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Find order 100"},
    {"role": "assistant", "content": "shelf-100"},
    {"role": "user", "content": shop.RECALL},
]


def run(agent, cases, **options):
    trials = ae.evaluate(agent, cases, **{"attempts": 1, "concurrency": 4, "db": None, **options}).trials
    assert [trial.error for trial in trials if trial.error] == []
    return trials


def made(name, url, **options):
    needs = {"llama_index": "llama_index.llms.openai", "dspy_react": "dspy", "strands": "strands"}
    needs |= dict.fromkeys(["smolagents_tools", "smolagents_code"], "smolagents")
    if name in needs:
        pytest.importorskip(needs[name])
    return getattr(examples, name)(url, **options)


@dataclasses.dataclass
class Till:
    refunded: list = dataclasses.field(default_factory=list)


def with_till(name, url):
    """Return an agent whose tool finds the trial's environment where its framework keeps such things."""
    if name == "openai_agents":
        from agents import RunContextWrapper

        def refund(context: RunContextWrapper[Till], order: str) -> str:
            context.context.refunded.append(order)
            return shop.refund(order)

        return made(name, url, tools=[refund])
    if name == "pydantic_ai":
        from pydantic_ai import RunContext

        def refund(context: RunContext[Till], order: str) -> str:
            context.deps.refunded.append(order)
            return shop.refund(order)

        return made(name, url, tools=[refund], deps_type=Till)
    if name == "langgraph":
        from langgraph.prebuilt import ToolRuntime

        def refund(order: str, runtime: ToolRuntime[Till]) -> str:
            """Refund an order."""
            runtime.context.refunded.append(order)
            return shop.refund(order)

        return made(name, url, tools=[refund], context_schema=Till)
    strands = pytest.importorskip("strands")

    @strands.tool(context=True)
    def refund(order: str, tool_context: strands.ToolContext) -> str:
        """Refund an order."""
        tool_context.invocation_state["env"].refunded.append(order)
        return shop.refund(order)

    return made(name, url, tools=[refund])


@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai", "langgraph", "strands"])
def test_tools_and_scorers_share_the_trials_environment(name, provider):
    closed = []

    def till(case):
        yield (own := Till())
        closed.append(own.refunded)

    def refunded(case, env):
        return env.refunded == case.metadata["orders"]

    cases = [{"input": "Refund order 100", "metadata": {"orders": ["100"]}}]
    cases += [{"turns": ["Refund order 101", "Refund order 102"], "metadata": {"orders": ["101", "102"]}}]
    trials = run(with_till(name, provider.url), cases, environment=till, scorers=[refunded], attempts=2)
    assert [trial.score("refunded").value for trial in trials] == [1] * 4
    assert sorted(closed) == [["100"]] * 2 + [["101", "102"]] * 2
    assert [span.arguments for span in trials[-1].tool_calls] == [{"order": "101"}, {"order": "102"}]


def test_an_agent_that_needs_deps_is_refused_without_an_environment(provider):
    with pytest.raises(ae.InputError, match=r"environment=lambda case: Till"):
        run(with_till("pydantic_ai", provider.url), [FIND])
    assert not provider.bill


@pytest.mark.parametrize(
    "name",
    ["openai_agents", "pydantic_ai", "langgraph", "llama_index", "dspy_react", "smolagents_tools", "strands"],
)
def test_an_input_may_be_a_conversation_so_far(name, provider):
    (trial,) = run(made(name, provider.url), [{"input": EARLIER}])
    assert (trial.output, trial.tool_calls) == ("I remember shelf-100", [])
    assert "Be brief." in json.dumps(provider.requests[0])


def test_a_history_does_not_displace_the_system_prompt(provider):
    run(made("pydantic_ai", provider.url, system_prompt="You are a clerk."), [{"input": EARLIER[1:]}])
    assert provider.requests[0]["messages"][0] == {"role": "system", "content": "You are a clerk."}


def test_a_structured_answer_is_graded_by_field_and_is_no_tool_call(provider):
    class Located(pydantic.BaseModel):
        answer: str

    agent = made("pydantic_ai", provider.url, output_type=Located)
    (trial,) = run(agent, [{**FIND, "expected": {"answer": "shelf-100"}}])
    assert trial.passed and trial.output == Located(answer="shelf-100")
    assert [span.name for span in trial.tool_calls] == ["lookup"]


def test_a_simulated_user_talks_to_a_frameworks_agent(provider):
    def user(case, messages):
        return shop.RECALL if messages[-1]["content"] == "shelf-100" else None

    case = {"input": "Find order 100", "simulated_user": "Curious.", "expected": "I remember shelf-100"}
    assert run(made("openai_agents", provider.url), [case], user_simulator=user)[0].passed


def test_trials_stay_out_of_a_graphs_checkpointer(provider):
    from langgraph.checkpoint.memory import InMemorySaver

    saver = InMemorySaver()
    cases = [{"turns": [f"Find order {order}", shop.RECALL]} for order in (100, 101)]
    trials = run(made("langgraph", provider.url, checkpointer=saver), cases, attempts=2)
    assert [trial.output for trial in trials] == [
        f"I remember shelf-{order}" for order in (100, 100, 101, 101)
    ]
    assert max(len(request["messages"]) for request in provider.requests) == 5
    assert not saver.storage


def graph_of(state, node, **options):
    from langgraph.graph import START, StateGraph

    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(**options)


def test_graphs_with_states_of_their_own():
    Asked = TypedDict("Asked", {"question": str, "notes": list, "answer": str})  # noqa: UP013
    graph = graph_of(Asked, lambda state: {"notes": ["n"], "answer": state["question"].upper()})
    cases = [
        {"input": "a", "expected": "A"},
        {"input": {"question": "b"}, "expected": "B"},
        {"input": "c", "expected": {"answer": "C", "notes": ["n"]}},
    ]
    assert [trial.passed for trial in run(graph, cases)] == [True] * 3

    Unclear = TypedDict("Unclear", {"topic": str, "joke": str})  # noqa: UP013
    graph = graph_of(Unclear, lambda state: {"joke": state["topic"] + "!"})
    assert run(graph, [{"input": {"topic": "cats"}, "expected": "cats!"}])[0].passed
    with pytest.raises(ae.InputError, match="takes topic, joke"):
        run(graph, [FIND])
    with pytest.raises(ae.InputError, match=r"graph\.compile"):
        run(graph.builder, [FIND])

    Talk = TypedDict("Talk", {"messages": Annotated[list, operator.add]})  # noqa: UP013
    graph = graph_of(
        Talk, lambda s: {"messages": [{"role": "assistant", "content": str(len(s["messages"]))}]}
    )
    assert run(graph, [{"turns": ["a", "b"]}])[0].output == "3"


def test_the_next_turn_answers_a_graphs_interrupt():
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState
    from langgraph.types import interrupt

    def ask(state):
        return {"messages": [("assistant", f"Cancelled {interrupt('Which order?')}")]}

    (trial,) = run(graph_of(MessagesState, ask, checkpointer=InMemorySaver()), [{"turns": ["Cancel", "A17"]}])
    assert [message["content"] for message in trial.transcript[1::2]] == ["Which order?", "Cancelled A17"]


def test_chains_and_chat_models(provider):
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate

    model = examples.chat_model(provider.url)
    plain = ChatPromptTemplate.from_template("Answer: {text}") | model
    assert [run(agent, [{"input": EARLIER}])[0].output for agent in (model, plain, model.with_retry())] == [
        "I remember shelf-100"
    ] * 3
    prompt = ChatPromptTemplate([("placeholder", "{history}"), ("user", "{question}")])
    (trial,) = run(prompt | model | StrOutputParser(), [{"input": EARLIER}])
    assert type(trial.output) is str and provider.requests[-1]["messages"] == EARLIER


def test_a_tool_that_a_graph_calls_by_itself_is_seen():
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState

    graph = graph_of(
        MessagesState, lambda state: {"messages": [("assistant", tool(shop.refund).invoke({"order": "7"}))]}
    )
    (trial,) = run(graph, [{"input": "Hello", "forbidden_tools": ["refund"]}])
    assert [(span.name, span.arguments, span.output) for span in trial.tool_calls] == [
        ("refund", {"order": "7"}, "credit-7")
    ]
    assert trial.passed is False
    assert not run(graph, [{"input": "Hello"}], capture=False)[0].spans


@pytest.mark.parametrize("name", ["LangChain", "DSPy"])
def test_the_report_names_a_frameworks_cache(name, provider):
    from langchain_core.caches import InMemoryCache

    if name == "DSPy":
        pytest.importorskip("dspy").configure_cache(enable_disk_cache=False)
        cached, plain = (examples.dspy_react(provider.url, cache) for cache in (True, False))
    else:
        plain = examples.chat_model(provider.url)
        cached = plain.model_copy(update={"cache": InMemoryCache()})
    case = {"input": EARLIER}
    reports = [
        str(ae.evaluate(agent, [case], attempts=2, concurrency=1).report()) for agent in (cached, plain)
    ]
    assert [f"{name}'s cache" in report for report in reports] == [True, False]
    assert len(provider.bill) == 3


@pytest.mark.parametrize("name", ["smolagents_code", "strands"])
def test_an_agent_that_was_used_before_starts_fresh_and_is_left_as_it_was(name, provider, capsys):
    agent = made(name, provider.url)
    getattr(agent, "run", agent)("Find order 999")
    memory = agent.messages if name == "strands" else agent.memory.steps
    before = list(memory)
    provider.bill.clear()
    capsys.readouterr()
    assert all(trial.passed for trial in run(agent, [FIND], attempts=4))
    assert [line.orders for line in provider.bill] == [{"100"}] * 8
    assert memory == before and "shelf-100" not in capsys.readouterr().out


def test_a_copy_of_a_strands_agent_keeps_the_users_hooks_and_connections(provider):
    strands = pytest.importorskip("strands")

    class Tools(strands.tools.ToolProvider):
        consumers = 0

        async def load_tools(self, **_):
            return [strands.tool(shop.lookup)]

        def add_consumer(self, *_, **__):
            self.consumers += 1

        def remove_consumer(self, *_, **__):
            self.consumers -= 1

    tools, seen = Tools(), []
    agent = made("strands", provider.url, tools=[tools])
    agent.add_hook(lambda event: seen.append(event.tool_use["name"]), strands.hooks.BeforeToolCallEvent)
    assert all(trial.passed for trial in run(agent, [FIND], attempts=4))
    gc.collect()
    assert (seen, tools.consumers) == (["lookup"] * 4, 1)


def test_dspy_modules_of_each_shape(provider):
    dspy = pytest.importorskip("dspy")
    model = examples.dspy_react(provider.url).get_lm()

    class Own(dspy.Module):
        def __init__(self):
            self.step = dspy.ChainOfThought("question -> answer")

        def forward(self, text, limit=3):
            return self.step(question=text)

    class Awaited(dspy.Module):
        async def aforward(self, question):
            return await dspy.Predict("question -> answer").acall(question=question)

    class Chat(dspy.Signature):
        question: str = dspy.InputField()
        history: dspy.History = dspy.InputField()
        answer: str = dspy.OutputField()

    with dspy.context(lm=model):
        for module in (Own(), Own().step, Awaited(), dspy.Predict(Chat)):
            (trial,) = run(module, [{"turns": ["Find order 100, which is on shelf-100", shop.RECALL]}])
            assert trial.output == "I remember shelf-100"
            assert [span.input_tokens for span in trial.spans] == [line[1] for line in provider.bill[-2:]]
    assert [message["role"] for message in provider.requests[-1]["messages"][1:]] == [
        "user",
        "assistant",
        "user",
    ]


def test_a_users_class_is_not_taken_for_a_frameworks():
    base = type("AgentBase", (), {"__module__": "agents.base", "__call__": lambda self, question: question})
    assert run(base(), [{"input": "a", "expected": "a"}])[0].passed


def test_the_method_that_runs_an_agent_stands_for_it(provider):
    for method in (made("langgraph", provider.url).invoke, made("pydantic_ai", provider.url).run_sync):
        assert run(method, [{"turns": ["Find order 100", shop.RECALL]}])[0].output == "I remember shelf-100"


def test_a_runnable_gets_an_input_that_is_not_text_as_it_is():
    from langchain_core.runnables import RunnableLambda

    trials = run(RunnableLambda(lambda value: {"twice": value * 2}), [{"input": 3}, {"input": [1]}])
    assert [trial.output for trial in trials] == [{"twice": 6}, {"twice": [1, 1]}]


@pytest.mark.parametrize(("name", "concurrency"), [("smolagents_tools", 4), ("strands", 1)])
def test_the_report_says_when_a_function_shares_an_agent_that_keeps_state(name, concurrency, provider):
    agent = made(name, provider.url)
    reports = [
        str(ae.evaluate(each, [FIND], attempts=4, concurrency=concurrency, db=None).report())
        for each in (agent, lambda question: getattr(agent, "run", agent)(question))
    ]
    assert ["Trials shared one" in report for report in reports] == [False, True]


def test_dspys_own_http_client_is_paced_and_cached_like_any_other(tmp_path):
    dspy = pytest.importorskip("dspy")
    from integrations.provider import Provider, Say

    server = Provider()
    server.default = lambda body: Say("<answer>\n4\n</answer>")
    server.script = [Say(status=429, headers={"retry-after": "0"})]
    options = {"api_base": f"{server.url}/v1", "api_key": "none", "cache": False, "num_retries": 0}
    agent, cases = dspy.Predict("question -> answer"), [{"input": "2 + 2?", "expected": "4"}]
    agent.set_lm(dspy.LM(f"openai/{examples.MODEL}", model_type="chat", **options))
    for number, each in enumerate([agent, lambda question: agent.acall(question=question)]):
        paid, replayed = (run(each, cases, cache=tmp_path / f"{number}.db")[0] for _ in range(2))
        assert paid.passed and replayed.passed and replayed.spans[0].replayed and paid.cost_usd > 0
    assert len(server.requests) == 3
    server.default = lambda body: Say("too long", status=400)
    assert "too long" in ae.evaluate(agent, cases, attempts=1, db=None).trials[0].error
    server.shutdown()


@pytest.mark.parametrize("name", ["langgraph", "llama_index", "dspy_react", "smolagents_code", "strands"])
def test_tools_see_a_context_variable_that_the_environment_sets(name, provider):
    def notebook(case):
        shop.LOOKED_UP.set(own := [])
        return own

    def own_order(output, env):
        return [f"shelf-{order}" for order in env] == [output]

    cases = [{"input": f"Find order {100 + at}"} for at in range(4)]
    trials = run(made(name, provider.url), cases, environment=notebook, scorers=[own_order])
    assert [trial.score("own_order").value for trial in trials] == [1] * 4


def test_llama_indexs_workflows_and_query_engines(provider):
    agent = made("llama_index", provider.url)
    from llama_index.core import Document, SummaryIndex
    from llama_index.core.agent.workflow import AgentWorkflow

    talk = [{"turns": ["Find order 100", shop.RECALL]}]
    (trial,) = run(AgentWorkflow([agent]), talk)
    assert (trial.output, [span.name for span in trial.tool_calls]) == ("I remember shelf-100", ["lookup"])
    engine = SummaryIndex.from_documents([Document(text="It is on shelf-100.")]).as_query_engine(agent.llm)
    assert [message["content"] for message in run(engine, talk)[0].transcript[1::2]] == [
        "shelf-100",
        "I remember shelf-100",
    ]


@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai", "langgraph", "strands"])
def test_a_reply_at_the_token_limit_is_named_whether_or_not_the_framework_raises(name, provider, monkeypatch):
    def cut_off(value, *rest):
        stopped = json.dumps(whole(value, *rest)).replace(
            '"finish_reason": "stop"', '"finish_reason": "length"'
        )
        incomplete = '"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output"'
        return json.loads(stopped.replace('"status": "completed", "output"', incomplete))

    whole = shop.with_usage
    monkeypatch.setattr(shop, "with_usage", cut_off)
    cases = [{**FIND, "expected": "shelf-100, in the basement"}]
    results = ae.evaluate(made(name, provider.url), cases, attempts=1, db=None)
    assert results.trials[0].failure_type == "token_limit"
    assert "token limit" in str(results.report())


def test_a_runnable_finds_the_environment_in_its_config():
    from langchain_core.runnables import RunnableLambda

    agent = RunnableLambda(lambda question, config: config["configurable"]["env"].refunded)
    assert run(agent, [FIND], environment=lambda case: Till([case.input]))[0].output == [FIND["input"]]


def test_an_unnamed_pydantic_ai_agent_is_named_after_its_variable(provider):
    _1 = shop_v2 = made("pydantic_ai", provider.url)
    named = examples.pydantic_ai(provider.url, name="shop")
    assert ae.evaluate(shop_v2, [FIND], attempts=1, db=None).experiment.agent == "shop_v2"
    assert ae.evaluate(named, [FIND], attempts=1, db=None).experiment.agent == "shop"


def test_a_comparison_of_two_agents_names_the_setting_that_differs(provider):
    agents = [
        examples.pydantic_ai(provider.url, name=way, instructions=f"Be {way}.") for way in ("kind", "brief")
    ]
    old, new = (ae.evaluate(agent, [FIND], attempts=1, db=None) for agent in agents)
    assert re.search(r"changed: .*instructions", repr(new.compare(old)))
