"""Which adapter calls which agent object."""

from __future__ import annotations

from .._util.errors import InputError
from .adapter import Adapter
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

register_all()


def adapter_for(agent: object) -> type[Adapter] | None:
    """Return the adapter for a framework's agent object, or None if it is not one.

    Raises:
        InputError: If it is one that only a function of the user's can call.
    """
    for name in class_names(agent.__class__):
        if name in _CALLED_BY_HAND:
            raise InputError(
                f"A {type(agent).__name__} keeps state, so each trial needs a new one. "
                f"Pass a function as the agent: lambda question: {_CALLED_BY_HAND[name]}"
            )
        # A package of the user's own is often named `agents`, too.
        if name in ADAPTERS and (name != "agents.AgentBase" or hasattr(agent, "tool_use_behavior")):
            return ADAPTERS[name]
    return None
