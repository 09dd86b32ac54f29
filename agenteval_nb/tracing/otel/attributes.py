"""An OpenTelemetry span, and the prompt and reply in its attributes or events."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._util.values import decoded
from ...model.message_reader import find_messages
from ...model.messages import Message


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
    events: Sequence[tuple[str, Mapping[str, Any]]] = ()

    def first(self, *names: str) -> Any:
        """Return the first of these attributes that has a value."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and value != "":
                return value
        return None


_INDEXED = re.compile(r"(\d{1,6})\.(?:message\.)?(.+)")
_INDEXED_CALL = re.compile(r"tool_calls\.(\d{1,6})\.(?:tool_call\.)?(?:function\.)?(\w+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def prompt_of(span: ExportedSpan) -> list[Message]:
    """Return the messages that a model was sent."""
    messages = (
        find_messages(span.first("gen_ai.input.messages"), "user")
        or _indexed(span, ("llm.input_messages.", "gen_ai.prompt."), "user")
        or find_messages(span.first("gen_ai.prompt", "gcp.vertex.agent.llm_request", "input.value"), "user")
        or _in_events(span, ("gen_ai.input.messages", "gen_ai.prompt"), "user")
        or [
            message
            for name, details in span.events
            if (named := _MESSAGE_EVENT.fullmatch(name))
            for message in find_messages(
                {"role": named[1], "content": decoded(details.get("content"))}, named[1]
            )
        ]
    )
    return [*find_messages(span.first("gen_ai.system_instructions"), "system"), *messages]


def reply_of(span: ExportedSpan) -> list[Message]:
    """Return the messages that a model sent back."""
    whole = ("gen_ai.completion", "gcp.vertex.agent.llm_response", "output.value", "gen_ai.output")
    return (
        find_messages(span.first("gen_ai.output.messages"), "assistant")
        or _indexed(span, ("llm.output_messages.", "gen_ai.completion."), "assistant")
        or find_messages(span.first(*whole), "assistant")
        or _in_events(span, ("gen_ai.output.messages", "gen_ai.completion", "message"), "assistant")
    )


def _in_events(span: ExportedSpan, names: tuple[str, ...], role: str) -> list[Message]:
    values = (details[name] for _, details in span.events for name in names if name in details)
    return find_messages(next(values, None), role)


def _indexed(span: ExportedSpan, prefixes: tuple[str, ...], role: str) -> list[Message]:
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
    for message in found.values():
        message["tool_calls"] = [call for _, call in sorted(message.pop("calls").items())]
    return find_messages([message for _, message in sorted(found.items())], role)
