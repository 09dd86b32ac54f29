"""LangChain's and LangGraph's model and tool calls, as steps of the running trial.

A run attaches the callback by itself. It needs to be passed only with `capture=False`.
"""

from ..tracing.langchain import AgentEvalCallback

__all__ = ["AgentEvalCallback"]
