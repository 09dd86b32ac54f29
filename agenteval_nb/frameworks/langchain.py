"""LangGraph's graphs, and LangChain's agents, chains and chat models."""

import uuid
from importlib import import_module
from typing import Any

from .._util.errors import InputError
from .._util.values import to_text
from ..model.messages import Transcript, as_messages, is_chat
from .adapter import Adapter, Ask, Given, as_one_text, question_name
from .answers import ChainOutput, answer_of, is_a

_STATEFUL = ("langgraph.CompiledStateGraph", "langchain.Chain", "langchain_classic.Chain")
_HISTORY_NAMES = ("chat_history", "history")


class LangChain(Adapter):
    """Any runnable. The environment is a graph's `context`, and `configurable["env"]` in the config."""

    def __init__(self, agent: Any, given: Given) -> None:
        super().__init__(agent, given)
        if is_a(agent, "langgraph.StateGraph"):
            raise InputError("The graph has not been compiled. Pass graph.compile() as the agent.")
        self._returns_state = any(is_a(agent, name) for name in _STATEFUL)
        names = _input_names(agent)
        self._history = next((name for name in _HISTORY_NAMES if name in names), None)
        self._question = "messages" if "messages" in names else None
        if names and given.text and self._question is None:
            asked = [name for name in names if name != self._history]
            self._question = question_name(asked, f"The runnable {agent.get_name()}")

    def start(self, env: Any) -> Ask:
        runnable, options = self.agent, {}
        config = {"configurable": {"thread_id": uuid.uuid4().hex, "env": env}}
        if getattr(runnable, "context_schema", None) is not None and env is not None:
            options["context"] = env
        saver = getattr(runnable, "checkpointer", None)
        if remembers := is_a(saver, "langgraph.BaseCheckpointSaver"):  # trials stay out of the user's store
            own = import_module("langgraph.checkpoint.memory").InMemorySaver(serde=saver.serde)  # type: ignore[union-attr]
            runnable = runnable.copy({"checkpointer": own})
        said: Transcript = []
        state: dict[str, Any] = {}

        async def ask(question: Any) -> Any:
            nonlocal state
            if remembers and state.get("__interrupt__"):
                given = import_module("langgraph.types").Command(resume=question)
            elif isinstance(question, dict | frozendict):
                given = question
            else:
                given = self._input([] if remembers else said, {} if remembers else state, question)
            result = await runnable.ainvoke(given, config, **options)
            if isinstance(result, dict) and self._returns_state:
                state = result
                sent = given if isinstance(given, dict) else {}
                repeated = {key for key in sent.keys() - {"messages"} if state.get(key) is sent[key]}
                result = ChainOutput(state, repeated)
            said.extend(as_messages(question))
            said.append({"role": "assistant", "content": to_text(answer_of(result))})
            return result

        return ask

    def _input(self, said: Transcript, state: dict[str, Any], question: object) -> Any:
        convert = import_module("langchain_core.messages").convert_to_messages
        new = as_messages(question)
        if self._question == "messages":
            return {**state, "messages": convert([*state.get("messages", said), *new])}
        talk = said + new
        whole = as_one_text(talk) if said or is_chat(question) else question
        if self._question is None:
            return convert(talk) if _takes_messages(self.agent) else whole
        if self._history is None:
            return {self._question: whole}
        return {self._question: talk[-1]["content"], self._history: convert(talk[:-1])}


def _takes_messages(runnable: Any) -> bool:
    """Whether a runnable is a chat model, or begins with one."""
    if is_a(runnable, "langchain_core.RunnableSequence"):
        return _takes_messages(runnable.first)
    if is_a(runnable, "langchain_core.RunnableBindingBase"):
        return _takes_messages(runnable.bound)
    return is_a(runnable, "langchain_core.BaseChatModel")


def _input_names(runnable: Any) -> list[str]:
    """Return the keys of the dict that a runnable takes. None, if it takes the question itself."""
    builder = getattr(runnable, "builder", None)
    if is_a(builder, "langgraph.StateGraph"):
        return [name for name in builder.schemas[builder.input_schema] if name != "__root__"]  # type: ignore[union-attr]
    if is_a(runnable, "langchain_core.RunnableBindingBase"):
        return _input_names(runnable.bound)
    try:
        return [name for name in runnable.get_input_schema().model_fields if name != "root"]
    except Exception:  # its input has a type that pydantic cannot describe
        return []
