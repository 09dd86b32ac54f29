"""Which adapter calls which agent object."""

import inspect

from .._util.errors import InputError
from .adapter import Adapter, Given
from .answers import class_names
from .dspy import DSPy
from .hooks import register_all
from .langchain import LangChain
from .smolagents import Smolagents
from .stateless import LlamaIndexAgent, LlamaIndexQueryEngine, OpenAIAgents, PydanticAI
from .strands import Strands

ADAPTERS: dict[str, type[Adapter]] = {
    "agents.AgentBase": OpenAIAgents,
    "dspy.Module": DSPy,
    "langchain_core.Runnable": LangChain,
    "langgraph.StateGraph": LangChain,
    "llama_index.AgentWorkflow": LlamaIndexAgent,
    "llama_index.BaseQueryEngine": LlamaIndexQueryEngine,
    "llama_index.BaseWorkflowAgent": LlamaIndexAgent,
    "pydantic_ai.AbstractAgent": PydanticAI,
    "smolagents.MultiStepAgent": Smolagents,
    "strands.Agent": Strands,
}
# These keep state that cannot be copied, so each trial has to make its own.
_CALLED_BY_HAND = {
    "autogen_agentchat.ChatAgent": "make_agent().run(task=question)",
    "autogen_agentchat.Team": "make_team().run(task=question)",
    "crewai.BaseAgent": "make_agent().kickoff(question)",
    "crewai.Crew": 'make_crew().kickoff({"question": question})',
}
_RUNNING_METHODS = ("ainvoke", "invoke", "invoke_async", "kickoff", "run", "run_sync")

register_all()


def adapter_for(agent: object, given: Given) -> Adapter | None:
    """Return an adapter of a framework's agent object, or of its method that runs it. None for all else.

    Raises:
        InputError: If the object cannot serve the run, or only a function of the user's can call it.
    """
    if inspect.ismethod(agent) and agent.__name__ in _RUNNING_METHODS:
        agent = agent.__self__
    for name in class_names(agent):
        if name in _CALLED_BY_HAND:
            raise InputError(
                f"{type(agent).__name__} objects keep state, so each trial needs a new one. "
                f"Pass a function as the agent: lambda question: {_CALLED_BY_HAND[name]}"
            )
        # A package of the user's own is often named `agents`, too.
        if name in ADAPTERS and (name != "agents.AgentBase" or hasattr(agent, "tool_use_behavior")):
            return ADAPTERS[name](agent, given)
    return None
