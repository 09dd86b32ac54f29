"""Chat messages and tool calls, in the one form that every source is read into."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._util.values import detach, to_text
from .span import Span

# Messages as users give and get them: plain dicts in OpenAI's form.
Transcript = list[dict[str, Any]]
_ERROR_LENGTH = 1_000


class ToolCall(NamedTuple):
    """A request to run a tool.

    Attributes:
        arguments: As JSON text, or None if none were recorded.
        by_user: Whether a simulated user made it, and not the agent.
    """

    id: str | None
    name: str
    arguments: str | None
    by_user: bool = False


class Message(NamedTuple):
    """What one speaker said, without reasoning. A tool's result has the role `tool`.

    Attributes:
        call_id: In a tool's result, the id of the call that it answers.
        tool: In a tool's result, the tool's name, if the source gives it.
        failed: Whether a tool's result is an error.
        images: The parts that hold an image, as the source gave them.
    """

    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    tool: str | None = None
    failed: bool = False
    images: tuple[Mapping[str, Any], ...] = ()

    def plain(self) -> dict[str, Any]:
        """Return it in OpenAI's form, with any images under `images`."""
        plain: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.role == "tool":
            plain.update(tool_call_id=self.call_id, **({"name": self.tool} if self.tool else {}))
        if self.tool_calls:
            plain["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id, name, arguments, _ in self.tool_calls
            ]
        if self.images:
            plain["images"] = [dict(image) for image in self.images]
        return plain


def is_chat(value: object) -> bool:
    """Whether a value is a list of chat messages."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(m, dict | frozendict) and "role" in m for m in value)
    )


def as_messages(question: object) -> Transcript:
    """Return an input as chat messages: a copy of it if it is already a list of them."""
    if is_chat(question):
        return detach(question)
    return [{"role": "user", "content": question if isinstance(question, str) else to_text(question)}]


def texts_of(messages: Iterable[Message], role: str) -> list[str]:
    """Return what `role` said, leaving out blank messages."""
    return [message.content for message in messages if message.role == role and message.content.strip()]


def last_text(messages: Iterable[Message], role: str) -> str | None:
    """Return the last thing that `role` said."""
    return next(reversed(texts_of(messages, role)), None)


def record_reply(span: Span, messages: Sequence[Message]) -> None:
    """Put a model's reply on its span. A reply that is only tool calls is shown as those calls."""
    calls = [
        {"id": call.id, "name": call.name, "arguments": call.arguments or "{}"}
        for message in messages
        for call in message.tool_calls
    ]
    said = "\n".join([message.content for message in messages if message.content and message.role != "tool"])
    span.output = said or (to_text(calls) if calls else None)
    span.add_attributes(tool_calls=calls or None)


def pair_tool_calls(messages: Iterable[Message]) -> tuple[Transcript, list[Span]]:
    """Return a conversation as a transcript, and the agent's tool calls as spans with their results."""
    transcript, spans = [], []
    latest: deque[Span] = deque()
    by_id: dict[str | None, deque[Span]] = {}
    for message in messages:
        if message.tool_calls:
            latest, waiting = deque(), defaultdict[str | None, deque[Span]](deque)
            for call in message.tool_calls:
                span = Span("tool", call.name, input=call.arguments)
                latest.append(span)
                waiting[call.name if call.id is None else str(call.id)].append(span)
                if message.role == "assistant" and not call.by_user:
                    spans.append(span)
            by_id.update(waiting)  # ids repeat, and a result belongs to the latest turn that used its id
        elif message.role == "tool":
            queue = by_id.get(message.tool if message.call_id is None else str(message.call_id), latest)
            while queue and queue[0].output is not None:
                queue.popleft()
            if queue:
                record_result(queue[0], message)
                message = message._replace(tool=queue[0].name)
        transcript.append(message.plain())
    return transcript, spans


def record_result(span: Span, result: Message) -> None:
    """Put a tool's result on its span."""
    span.output = result.content
    if result.failed:
        span.status, span.error_type = "error", "tool_error"
        span.error_message = result.content[:_ERROR_LENGTH]
