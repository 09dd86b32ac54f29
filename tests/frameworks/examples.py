"""The shop's agent in each framework, as its documentation would have it, with nothing of ours in it."""

import os
from typing import NamedTuple

from frameworks.shop import lookup, refund

# Several frameworks send telemetry or fetch tables unless they are told not to.
os.environ.update(
    AGNO_TELEMETRY="false",
    AWS_EC2_METADATA_DISABLED="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    HAYSTACK_TELEMETRY_ENABLED="False",
    HF_HUB_OFFLINE="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)
MODEL, KEY, TOOLS = "gpt-4o-mini", "none", [lookup, refund]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
BY_NAME = {tool.__name__: tool for tool in TOOLS}


class Example(NamedTuple):
    """`make` takes the provider's address, and returns what is given to `evaluate`."""

    package: str
    make: object
    is_object: bool


EXAMPLES = {}


def example(name, package, is_object=True):
    def add(make):
        EXAMPLES[name] = Example(package, make, is_object)
        return make

    return add


@example("OpenAI Agents SDK", "openai-agents")
def openai_agents(url, tools=TOOLS, **options):
    from agents import Agent, OpenAIResponsesModel, function_tool
    from openai import AsyncOpenAI

    model = OpenAIResponsesModel(MODEL, AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
    return Agent(name="shop", model=model, tools=[function_tool(tool) for tool in tools], **options)


@example("OpenAI Agents SDK, `run_sync`", "openai-agents", False)
def openai_agents_sync(url):
    from agents import Runner

    agent = openai_agents(url)
    return lambda question: Runner.run_sync(agent, question)


@example("pydantic-ai", "pydantic-ai-slim")
def pydantic_ai(url, tools=TOOLS, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
    return Agent(model, tools=tools, **options)


@example("pydantic-ai, `run_sync`", "pydantic-ai-slim", False)
def pydantic_ai_sync(url):
    agent = pydantic_ai(url)
    return lambda question: agent.run_sync(question)


def chat_model(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=MODEL, base_url=f"{url}/v1", api_key=KEY)


@example("LangGraph", "langgraph")
def langgraph(url, tools=TOOLS, context_schema=None, **options):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = chat_model(url).bind_tools(tools)
    graph = StateGraph(MessagesState, context_schema=context_schema)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile(**options)


@example("LangChain, `create_agent`", "langchain")
def langchain(url):
    from langchain.agents import create_agent

    return create_agent(chat_model(url), TOOLS)


@example("LlamaIndex, `FunctionAgent`", "llama-index-core")
def llama_index(url, kind="FunctionAgent"):
    from llama_index.core.agent import workflow
    from llama_index.llms.openai import OpenAI

    return getattr(workflow, kind)(tools=TOOLS, llm=OpenAI(MODEL, api_base=f"{url}/v1", api_key=KEY))


@example("LlamaIndex, `ReActAgent`", "llama-index-core")
def llama_index_react(url):
    return llama_index(url, "ReActAgent")


@example("DSPy, `ReAct`", "dspy")
def dspy_react(url, cache=False):
    import dspy

    agent = dspy.ReAct("question -> answer", tools=TOOLS)
    agent.set_lm(
        dspy.LM(f"openai/{MODEL}", api_base=f"{url}/v1", api_key=KEY, model_type="chat", cache=cache)
    )
    return agent


@example("smolagents, `ToolCallingAgent`", "smolagents")
def smolagents_tools(url, kind="ToolCallingAgent"):
    import smolagents

    model = smolagents.OpenAIModel(MODEL, api_base=f"{url}/v1", api_key=KEY)
    return getattr(smolagents, kind)([smolagents.tool(tool) for tool in TOOLS], model)


@example("smolagents, `CodeAgent`", "smolagents")
def smolagents_code(url):
    return smolagents_tools(url, "CodeAgent")


@example("Strands", "strands-agents")
def strands(url, **options):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client_args={"base_url": f"{url}/v1", "api_key": KEY}, model_id=MODEL)
    return Agent(model, **{"tools": [tool(each) for each in TOOLS], **options})


@example("AutoGen", "autogen-agentchat", False)
def autogen(url):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(model=MODEL, base_url=f"{url}/v1", api_key=KEY)
    return lambda question: AssistantAgent("shop", client, tools=TOOLS, max_tool_iterations=3).run(
        task=question
    )


@example("CrewAI", "crewai", False)
def crewai(url, as_text=False):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def run(question):
        model = LLM(model=f"openai/{MODEL}", base_url=f"{url}/v1", api_key=KEY)
        if as_text:
            object.__setattr__(model, "supports_function_calling", lambda: False)
        tools = [tool(each) for each in TOOLS]
        clerk = Agent(role="clerk", goal="Help.", backstory="Works in a shop.", llm=model, tools=tools)
        task = Task(description=question, expected_output="The tool's result.", agent=clerk)
        return Crew(agents=[clerk], tasks=[task]).kickoff()

    return run


@example("CrewAI, with tool calls as text", "crewai", False)
def crewai_text(url):
    return crewai(url, as_text=True)


def chat_loop(create):
    import json

    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in BY_NAME]

    def run(question):
        messages = [{"role": "user", "content": question}]
        while calls := (reply := create(messages=messages, tools=tools)).choices[0].message.tool_calls:
            messages.append(reply.choices[0].message.model_dump(exclude_none=True))
            for call in calls:
                result = BY_NAME[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply

    return run


@example("LiteLLM", "litellm", False)
def litellm(url):
    from litellm import completion

    return chat_loop(lambda **sent: completion(f"openai/{MODEL}", api_base=f"{url}/v1", api_key=KEY, **sent))


@example("google-genai", "google-genai", False)
def google_genai(url):
    from google.genai import Client

    client = Client(api_key=KEY, http_options={"base_url": url})

    async def run(question):
        return await client.aio.models.generate_content(
            model="gemini-2.5-flash", contents=question, config={"tools": TOOLS}
        )

    return run


@example("OpenAI SDK", "openai", False)
def openai(url):
    from openai import OpenAI

    client = OpenAI(base_url=f"{url}/v1", api_key=KEY)
    return chat_loop(lambda **sent: client.chat.completions.create(model=MODEL, **sent))


@example("Anthropic SDK", "anthropic", False)
def anthropic(url):
    from anthropic import Anthropic, beta_tool

    client, tools = Anthropic(base_url=url, api_key=KEY), [beta_tool(tool) for tool in TOOLS]
    return lambda question: client.beta.messages.tool_runner(
        model="claude-haiku-4-5",
        max_tokens=100,
        tools=tools,
        messages=[{"role": "user", "content": question}],
    ).until_done()


@example("Agno", "agno", False)
def agno(url):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(MODEL, base_url=f"{url}/v1", api_key=KEY), tools=TOOLS, telemetry=False)
    return lambda question: agent.run(question)


@example("Haystack", "haystack-ai", False)
def haystack(url):
    from haystack.components.agents import Agent
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.dataclasses import ChatMessage
    from haystack.tools import create_tool_from_function
    from haystack.utils import Secret

    model = OpenAIChatGenerator(Secret.from_token(KEY), MODEL, api_base_url=f"{url}/v1")
    agent = Agent(chat_generator=model, tools=[create_tool_from_function(tool) for tool in TOOLS])
    return lambda question: agent.run([ChatMessage.from_user(question)])
