"""An OpenTelemetry span, and the prompt and reply in its attributes or events."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._util.values import to_text
from ...model.messages import Messages


@dataclass(slots=True, eq=False)
class ExportedSpan:
    """A span of any kind, before it is read as a step.

    Attributes:
        attributes: By dotted name.
        start: Nanoseconds since 1970, if known.
        error: The message of a span that failed, which may be empty. None if it did not fail.
        events: Each event's name and attributes.
    """

    name: str
    attributes: Mapping[str, Any]
    trace_id: str = ""
    id: str | None = None
    parent_id: str | None = None
    start: int | None = None
    end: int | None = None
    error: str | None = None
    events: Sequence[tuple[str, Mapping[str, Any]]] = field(default_factory=tuple)

    def first(self, *names: str) -> Any:
        """Return the first of these attributes that has a value."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and value != "":
                return value
        return None


_INDEXED = re.compile(r"(\d{1,6})\.(?:message\.)?(.+)")
_INDEXED_CALL = re.compile(r"tool_calls\.(\d{1,6})\.(?:tool_call\.)?(?:function\.)?(\w+)")
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system"}
_HOLDERS = ("messages", "contents", "choices", "candidates", "generations", "output", "input", "message")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_MAX_DEPTH = 8


def decoded(value: Any) -> Any:
    """Return the list or object that a text holds as JSON, and any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def prompt_of(span: ExportedSpan) -> Messages:
    """Return the messages that a model was sent."""
    messages = (
        messages_in(span.first("gen_ai.input.messages"), "user")
        or _indexed(span, ("llm.input_messages.", "gen_ai.prompt."), "user")
        or messages_in(span.first("gen_ai.prompt", "gcp.vertex.agent.llm_request", "input.value"), "user")
        or _in_events(span, ("gen_ai.input.messages", "gen_ai.prompt"), "user")
        or [
            message
            for name, details in span.events
            if (named := _MESSAGE_EVENT.fullmatch(name))
            for message in _message({"role": named[1], "content": decoded(details.get("content"))}, "", 0)
        ]
    )
    system = _content(decoded(span.first("gen_ai.system_instructions")))[0]
    return [{"role": "system", "content": system}, *messages] if system else messages


def reply_of(span: ExportedSpan) -> Messages:
    """Return the messages that a model sent back."""
    whole = ("gen_ai.completion", "gcp.vertex.agent.llm_response", "output.value", "gen_ai.output")
    return (
        messages_in(span.first("gen_ai.output.messages"), "assistant")
        or _indexed(span, ("llm.output_messages.", "gen_ai.completion."), "assistant")
        or messages_in(span.first(*whole), "assistant")
        or _in_events(span, ("gen_ai.output.messages", "gen_ai.completion", "message"), "assistant")
    )


def last_text(messages: Messages, role: str) -> str | None:
    """Return the last thing that `role` said."""
    return next(
        (m["content"] for m in reversed(messages) if m["role"] == role and m["content"].strip()), None
    )


def messages_in(value: Any, role: str) -> Messages:
    """Return the messages in a request, a response or a list. Anything else is one message from `role`."""
    data = decoded(value)
    if not data and data != 0:
        return []
    text, calls, _ = _content(data) if isinstance(data, list) else ("", [], False)
    found = _message(data, role, 0) or ([_said(role, text, calls)] if text or calls else [])
    return found or [_said(role, to_text(value), [])]


def _in_events(span: ExportedSpan, names: tuple[str, ...], role: str) -> Messages:
    values = (details[name] for _, details in span.events for name in names if name in details)
    return messages_in(next(values, None), role)


def _said(role: str, text: str, calls: list[dict[str, Any]]) -> dict[str, Any]:
    return {"role": role, "content": text, **({"tool_calls": calls} if calls else {})}


def _message(data: Any, role: str, depth: int) -> Messages:
    if depth > _MAX_DEPTH:
        return []
    if isinstance(data, list | tuple):
        return [message for item in data for message in _message(item, role, depth + 1)]
    if not isinstance(data, Mapping):
        return []
    named = data.get("role") or (data.get("type") if data.get("type") in ("human", "ai") else None)
    if named is None and data.get("type") == "function_call":
        return [_said("assistant", "", [_call(data)])]
    if named is None or not data.keys() & {"content", "parts", "tool_calls"}:
        inner = next((data[key] for key in (*_HOLDERS, "content", "kwargs", "data") if data.get(key)), None)
        return _message(inner, role, depth + 1)
    text, calls, is_result = _content(data.get("parts") or data.get("content"))
    listed = data["tool_calls"] if isinstance(data.get("tool_calls"), list | tuple) else ()
    calls = calls or [_call(call) for call in listed if isinstance(call, Mapping)]
    speaker = str(named).lower()
    return [_said("tool" if is_result else _ROLES.get(speaker, speaker), text, calls)]


def _content(content: Any) -> tuple[str, list[dict[str, Any]], bool]:
    """Return a message's text, the calls that it asks for, and whether it is only tools' results."""
    if not isinstance(content, list | tuple):
        return "" if content is None else to_text(content), [], False
    texts, calls, results = [], [], []
    for part in content:
        if not isinstance(part, Mapping):
            texts.append(to_text(part))
            continue
        kind = part.get("type")
        if (
            kind in ("tool_call", "tool_use")
            or part.keys() & {"toolUse", "tool.name"}
            or part.get("function_call")
        ):
            calls.append(_call(part))
        elif (
            kind in ("tool_call_response", "tool_result")
            or part.get("function_response")
            or "toolResult" in part
        ):
            keys = ("response", "result", "content", "function_response", "toolResult")
            results.append(to_text(next((part[key] for key in keys if key in part), "")))
        elif kind in (None, "text", "input_text", "output_text") and not part.get("thought"):
            said = part.get("text") or (part.get("content") if kind else None)
            texts += [to_text(said)] if said else []
    return "\n".join(texts or results), calls, bool(results and not texts)


def _call(call: Mapping[str, Any]) -> dict[str, Any]:
    held = (call.get(key) for key in ("function", "function_call", "toolUse"))
    inner = next((value for value in held if isinstance(value, Mapping)), call)
    arguments: Any = next(
        (inner[key] for key in ("arguments", "args", "input", "tool.args") if key in inner), {}
    )
    return {
        "id": call.get("call_id") or call.get("id") or inner.get("id"),
        "name": inner.get("name") or inner.get("tool.name"),
        "arguments": to_text(arguments),
    }


def _indexed(span: ExportedSpan, prefixes: tuple[str, ...], role: str) -> Messages:
    """Read messages that are spread over attributes, such as `gen_ai.prompt.0.content`."""
    found: dict[int, dict[str, Any]] = {}
    for name, value in span.attributes.items():
        indexed = _INDEXED.fullmatch(name.split(".", 2)[2]) if name.startswith(prefixes) else None
        if indexed is None:
            continue
        message = found.setdefault(int(indexed[1]), {"role": role, "content": [], "calls": {}})
        if call := _INDEXED_CALL.fullmatch(indexed[2]):
            message["calls"].setdefault(int(call[1]), {})[call[2]] = value
        elif indexed[2] == "role":
            message["role"] = value
        elif indexed[2] == "content" or indexed[2].endswith("message_content.text"):
            blocks = decoded(value)
            is_blocks = isinstance(blocks, list) and all(type(b) is dict and "type" in b for b in blocks)
            message["content"] += blocks if is_blocks and blocks else [value]
    in_order = [
        {**message, "tool_calls": [call for _, call in sorted(message["calls"].items())]}
        for _, message in sorted(found.items())
    ]
    return _message(in_order, role, 0)
