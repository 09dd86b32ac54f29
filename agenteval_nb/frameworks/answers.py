"""The answer in a framework's or an SDK's result. Objects are known by their classes' names alone."""

import functools
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any

from .._util.errors import warn_once

_PLAIN = (str, int, float, bool, type(None))
_STATE_ANSWERS = ("answer", "output", "result", "response", "generation")
_DSPY_WORKINGS = ("reasoning", "rationale", "trajectory", "history", "termination_reason", "final_reasoning")


class ChainOutput(dict[str, Any]):
    """The dict that a LangChain chain or a LangGraph graph returned. Its `inputs` only repeat what it got."""

    def __init__(self, state: dict[str, Any], inputs: set[str]) -> None:
        super().__init__(state)
        self.inputs = inputs


def answer_of(value: Any, expected: object = None) -> Any:
    """Return the answer that a result object holds, and any other value as it is.

    A graph's state or DSPy's prediction is given whole, as a dict, if `expected` is a dict of its keys.
    """
    if type(value) in _PLAIN:
        return value
    try:
        if is_a(value, "langgraph.GraphOutput"):
            value = {**value.value, "__interrupt__": value.interrupts} if value.interrupts else value.value
        if isinstance(value, dict):
            if is_a(value.get("last_message"), "haystack.ChatMessage"):
                return value["last_message"].text
            if not _is_state(value):
                return value
            return dict(value) if _has_fields(value, expected) else _of_state(value)
        if is_a(value, "dspy.Prediction") and _has_fields(value, expected):
            return dict(value.items())
        if type(value) is list:
            return _of_list(value) if value else value
        read = _reader(_RESULTS, value)
        return value if read is None else read(value)
    except Exception as error:
        warn_once(f"The answer in a {type(value).__name__} could not be read", error)
        return value


def class_names(value: object) -> tuple[str, ...]:
    """Return `package.Class` for a value's class and each of its bases, nearest first."""
    kind: type = type(value)
    return _names_of(kind)


@functools.lru_cache(maxsize=512)
def _names_of(kind: type) -> tuple[str, ...]:
    return tuple(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def is_a(value: object, name: str) -> bool:
    """Whether a value is an instance of the class `package.Class`."""
    return name in class_names(value)


def _reader(readers: Mapping[str, Callable[[Any], Any]], value: object) -> Callable[[Any], Any] | None:
    return next((readers[name] for name in class_names(value) if name in readers), None)


def _first(*values: Any) -> object:
    return next((value for value in values if value is not None), None)


def _is_state(value: dict[Any, Any]) -> bool:
    messages = value.get("messages")
    last = messages[-1] if isinstance(messages, list) and messages else None
    return type(value) is ChainOutput or is_a(last, "langchain_core.BaseMessage")


def _has_fields(result: Any, expected: Any) -> bool:
    return (
        isinstance(expected, dict | frozendict) and bool(expected) and all(key in result for key in expected)
    )


def _of_state(state: dict[str, Any]) -> object:
    if state.get("__interrupt__"):  # the graph has stopped to ask the user something
        return state["__interrupt__"][0].value
    if state.get("structured_response") is not None:
        return state["structured_response"]
    last: Any = (state.get("messages") or [None])[-1]
    if is_a(last, "langchain_core.BaseMessage") and last.type not in ("human", "system"):
        return _message_text(last)
    if isinstance(last, dict) and last.get("role") == "assistant":
        return last.get("content")
    given = {"messages", *getattr(state, "inputs", ())}
    others = {key: item for key, item in state.items() if key not in given}
    named = [key for key in _STATE_ANSWERS if key in others] or list(others) * (len(others) == 1)
    return answer_of(others[named[0]]) if named else others or None


def _of_list(items: list[Any]) -> object:
    """Join a stream's chunks, or read the last of a list of messages."""
    if is_a(items[-1], "langchain_core.AIMessage") and not is_a(items[-1], "langchain_core.AIMessageChunk"):
        return _message_text(items[-1])
    pieces = []
    for item in items:
        read = _reader(_CHUNKS, item)
        if read is None:
            return items
        pieces.append(read(item) or "")
    return "".join(pieces)


def _message_text(message: Any) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return "".join(b if isinstance(b, str) else b["text"] if b.get("type") == "text" else "" for b in blocks)


def _of_completion(completion: Any) -> object:
    return _of_chat_message(completion.choices[0].message) if completion.choices else None


def _of_chat_message(message: Any) -> object:
    return _first(getattr(message, "parsed", None), message.content, getattr(message, "refusal", None))


def _of_response(response: Any) -> object:
    parts = [part for item in response.output if item.type == "message" for part in item.content]
    refusal = "".join(part.refusal for part in parts if part.type == "refusal")
    return _first(getattr(response, "output_parsed", None), response.output_text or refusal)


def _joined(blocks: Iterable[Any]) -> str:
    return "".join(block.text for block in blocks if block.type == "text")


def _of_anthropic(message: Any) -> object:
    return _first(getattr(message, "parsed_output", None), _joined(message.content))


def _of_prediction(prediction: Any) -> object:
    fields = dict(prediction.items())
    fields = {name: value for name, value in fields.items() if name not in _DSPY_WORKINGS} or fields
    return next(iter(fields.values())) if len(fields) == 1 else fields


def _of_strands(result: Any) -> object:
    return _first(result.structured_output, str(result).removesuffix("\n"))


def _of_crew(output: Any) -> object:
    return _first(output.pydantic, getattr(output, "json_dict", None), output.raw)


def _of_delta(chunk: Any) -> str | None:
    return next((choice.delta.content for choice in chunk.choices if not choice.index), None)


_RESULTS: dict[str, Callable[[Any], Any]] = {
    "agents.RunResultBase": attrgetter("final_output"),
    "agno.RunOutput": attrgetter("content"),
    "agno.TeamRunOutput": attrgetter("content"),
    "anthropic.BetaMessage": _of_anthropic,
    "anthropic.Message": _of_anthropic,
    "autogen_agentchat.Response": attrgetter("chat_message.content"),
    "autogen_agentchat.TaskResult": lambda result: result.messages[-1].content,
    "crewai.CrewOutput": _of_crew,
    "crewai.LiteAgentOutput": _of_crew,
    "crewai.TaskOutput": _of_crew,
    "dspy.Prediction": _of_prediction,
    "google.GenerateContentResponse": lambda reply: _first(getattr(reply, "parsed", None), reply.text),
    "haystack.ChatMessage": attrgetter("text"),
    "langchain_core.BaseMessage": _message_text,
    "langchain_core.TextAccessor": str.__str__,
    "litellm.Message": _of_chat_message,
    "litellm.ModelResponse": _of_completion,
    "litellm.ResponsesAPIResponse": attrgetter("output_text"),
    "llama_index.AgentChatResponse": attrgetter("response"),
    "llama_index.AgentOutput": lambda output: _first(output.structured_response, str(output)),
    "llama_index.ChatResponse": attrgetter("message.content"),
    "llama_index.CompletionResponse": attrgetter("text"),
    "llama_index.PydanticResponse": attrgetter("response"),
    "llama_index.Response": attrgetter("response"),
    "openai.ChatCompletion": _of_completion,
    "openai.ChatCompletionMessage": _of_chat_message,
    "openai.Completion": lambda completion: completion.choices[0].text,
    "openai.Response": _of_response,
    "pydantic_ai.AgentRunResult": attrgetter("output"),
    "smolagents.AgentText": str.__str__,
    "smolagents.RunResult": lambda result: answer_of(result.output),
    "strands.AgentResult": _of_strands,
}
_CHUNKS: dict[str, Callable[[Any], Any]] = {
    "google.GenerateContentResponse": attrgetter("text"),
    "langchain_core.AIMessageChunk": _message_text,
    "litellm.ModelResponseStream": _of_delta,
    "openai.ChatCompletionChunk": _of_delta,
}
