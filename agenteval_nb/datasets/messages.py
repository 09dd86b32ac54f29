"""Recorded chat messages, in OpenAI's, Anthropic's or tau2-bench's form, as a transcript and tool spans."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from .._util.values import quote, to_text
from ..model.span import Span
from .cells import decode
from .formats.table import without_nan

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_CALL = re.compile(r"(?i)(?:tool|function)[-_]?(?:use|call|invocation)")
_EXPLANATION = 1_000


class Conversation:
    """What a list of chat messages records.

    Attributes:
        transcript: The messages in OpenAI's form, each with text as its `content`.
        spans: The agent's tool calls, each with its result.

    Raises:
        ValueError: If `messages` is not a list of chat messages, or such a list as JSON.
    """

    __slots__ = ("_by_id", "_turn", "spans", "transcript")

    def __init__(self, messages: Any) -> None:
        self.transcript: list[dict[str, Any]] = []
        self.spans: list[Span] = []
        self._turn: deque[Span] = deque()
        self._by_id: dict[str, deque[Span]] = {}
        if isinstance(messages, str):
            messages = decode(messages)
        for number, message in enumerate(_listed(messages, "messages"), 1):
            try:
                self._add(_fields(message))
            except ValueError as error:
                raise ValueError(f"message {number}: {error}") from error

    @property
    def input(self) -> str | None:
        """The first text from the user."""
        return _first_text(self.transcript, "user")

    @property
    def output(self) -> str | None:
        """The last text from the assistant that is not blank."""
        return _first_text(reversed(self.transcript), "assistant")

    def _add(self, message: Mapping[str, Any]) -> None:
        kind, role = message.get("type"), message.get("role")
        if role is None and kind in ("function_call", "function_call_output", "reasoning"):  # Responses API
            if kind == "function_call":
                self._say("assistant", "", [{**message, "id": message.get("call_id")}], new_turn=False)
            elif kind == "function_call_output":
                self._answer(message.get("call_id"), message.get("output"), False)
            return
        role = role or (kind if kind in ("human", "ai", "system", "tool") else None)
        if not isinstance(role, str):
            raise ValueError(f"it has no role: {quote(message, 80)}.")
        role, content = _ROLES.get(role.lower(), role.lower()), message.get("content")
        if "content" not in message and "parts" in message:
            raise ValueError("it has parts instead of content, and is not in OpenAI's or Anthropic's form.")
        if role == "tool":
            failed = message.get("error") or message.get("is_error") or message.get("status") == "error"
            self._answer(message.get("tool_call_id") or message.get("id"), content, bool(failed))
            return
        calls = [_fields(call) for call in _listed(message.get("tool_calls"), "tool_calls")]
        if message.get("function_call"):
            calls.append(_fields(message["function_call"]))
        blocks = _blocks(content)
        if not calls:
            calls = [block for block in blocks if block.get("type") in _TOOL_USES]
        if not calls and (foreign := next(filter(_is_foreign_call, blocks), None)):
            raise ValueError(f"a tool call is not in OpenAI's or Anthropic's form: {quote(foreign, 80)}.")
        results = [block for block in blocks if str(block.get("type")).endswith("tool_result")]
        text = _text(blocks) or message.get("refusal") or ""
        if role == "assistant":
            self._say(role, text, calls)
        for block in results:
            self._answer(block.get("tool_use_id"), block.get("content"), bool(block.get("is_error")))
        if role != "assistant" and (text or calls or not results):
            self._say(role, text, calls)

    def _say(self, role: str, text: str, calls: list[Mapping[str, Any]], new_turn: bool = True) -> None:
        entry: dict[str, Any] = {"role": role, "content": to_text(text)}
        self.transcript.append(entry)
        if not calls:
            return
        if new_turn:
            self._turn = deque()
        entry["tool_calls"] = []
        waiting: dict[str, deque[Span]] = {}
        for call in calls:
            span, id = _span(call), call.get("id")
            function = {"name": span.name, "arguments": span.input}
            entry["tool_calls"].append({"id": id, "type": "function", "function": function})
            self._turn.append(span)
            waiting.setdefault(str(id), deque()).append(span)
            if role == "assistant" and call.get("requestor") != "user":  # a simulated user can have tools
                self.spans.append(span)
        self._by_id.update(waiting)  # ids repeat, and a result belongs to the latest turn that used its id

    def _answer(self, id: Any, content: Any, failed: bool) -> None:
        text = _result(content)
        entry = {"role": "tool", "tool_call_id": id, "content": text}
        self.transcript.append(entry)
        waiting = self._by_id.get(str(id), self._turn)
        while waiting and waiting[0].output is not None:
            waiting.popleft()
        if waiting:
            span = waiting.popleft()
            span.output, entry["name"] = text, span.name
            if failed:
                span.status, span.error_type, span.error_message = "error", "tool_error", text[:_EXPLANATION]


def _is_foreign_call(block: Mapping[str, Any]) -> bool:
    """Dropping such a call would let a forbidden one pass."""
    names = [block.get("type"), *(key for key, value in block.items() if isinstance(value, Mapping))]
    return any(type(name) is str and _CALL.fullmatch(name) for name in names)


def _first_text(messages: Any, role: str) -> str | None:
    return next((m["content"] for m in messages if m["role"] == role and m["content"].strip()), None)


def _listed(value: Any, what: str) -> list[Any] | tuple[Any, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | None):
        raise ValueError(f"{what} must be a list, but found {quote(value, 60)}.")
    return value or ()


def _fields(value: Any) -> Mapping[str, Any]:
    """Return a mapping or an SDK's object as a dict, with None for the NaN that a frame leaves."""
    if type(value) is dict or isinstance(value, Mapping):
        return dict(zip(value, without_nan(list(value.values()))))
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    raise ValueError(f"expected an object with named fields, but found {quote(value, 60)}.")


def _blocks(content: Any) -> list[Mapping[str, Any]]:
    content = content.tolist() if hasattr(content, "tolist") else content
    if not isinstance(content, list | tuple):
        return [] if content is None else [{"text": content}]
    return [{"text": block} if isinstance(block, str) else _fields(block) for block in content]


def _text(blocks: list[Mapping[str, Any]]) -> str:
    texts = [block.get("refusal") or block.get("text") for block in blocks]
    return "\n".join(to_text(text) for text in texts if text is not None)


def _result(content: Any) -> str:
    """Return a tool's result as text: that of its text blocks, or else JSON."""
    if (
        isinstance(content, list)
        and content
        and all(isinstance(b, dict) and b.get("type") == "text" for b in content)
    ):
        return _text(content)
    return "" if content is None else to_text(content)


def _span(call: Mapping[str, Any]) -> Span:
    function = _fields(call.get("function") or call.get("custom") or call)
    name = function.get("name")
    if not name or not isinstance(name, str):
        raise ValueError(f"a tool call has no name: {quote(call, 80)}.")
    given = (function.get(key) for key in ("arguments", "input", "args"))
    arguments = next((value for value in given if value is not None), None)
    return Span("tool", name, input=None if arguments is None else to_text(arguments) or "{}")
