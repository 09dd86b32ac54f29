"""What a provider must tell: which requests are its own, what a reply says, and what an error means."""

import abc
import re
from collections.abc import Mapping
from typing import ClassVar

from ...model.message_reader import read_messages
from ...model.messages import Message, record_reply
from ...model.span import Span
from ..usage import Json, amount_of, billed_apart, read_usage

_PROMPT_KEYS = frozenset(("messages", "input", "prompt", "contents", "previous_response_id", "conversation"))
_STOP_CAUSES = {
    "token_limit": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "filtered": (
        "content_filter content_filtered guardrail_intervened safety recitation blocklist prohibited_content "
        "spii image_safety image_prohibited_content model_armor jailbreak sensitive"
    ),
    "refused": "refusal",
}
_CAUSE_OF_STOP = {word: cause for cause, words in _STOP_CAUSES.items() for word in words.split()}


def stop_cause(reason: object) -> str | None:
    """Return `token_limit`, `filtered` or `refused` if a provider's reason for stopping means that."""
    return _CAUSE_OF_STOP.get(str(reason).rpartition(".")[2].lower().replace("-", "_"))


class ModelReply:
    """A reply, as a provider puts it together from a whole body or from the events of a stream.

    Attributes:
        whole: Its messages in the provider's own form, once they have come in one piece.
        stop: The reason that the model gave for stopping.
        error: The error that the body or an event reported.
        ended: Whether the event that ends a stream has come.
        billed_apart: Counts that have prices of their own, beyond those that `usage` shows.
        refused: Whether the model declined in a field of its own, whatever `stop` says.
        pending: Whether the provider is still working on it in the background.
    """

    def __init__(self) -> None:
        self.id: str | None = None
        self.model: str | None = None
        self.tier: str | None = None
        self.stop: str | None = None
        self.error: Json | str | None = None
        self.usage: Json = {}
        self.billed_apart: dict[str, int] = {}
        self.whole: list[Json] | None = None
        self.ended = self.pending = self.refused = False
        self._parts: dict[object, Json] = {}
        self._latest_calls: dict[object, object] = {}
        self._pieces: dict[tuple[object, str], list[str]] = {}

    def read_header(self, data: Json) -> None:
        """Take the id, model, service tier and usage that a body or an event has."""
        self.id, self.model = data.get("id") or self.id, data.get("model") or self.model
        self.tier = data.get("service_tier") or self.tier
        if data.get("usage"):
            self.usage.update({key: value for key, value in data["usage"].items() if value is not None})

    def add_part(self, key: object, fields: Json) -> None:
        """Begin a streamed part of the message, or give it the fields that it still lacks."""
        self._parts[key] = {**fields, **{k: v for k, v in self._parts.get(key, {}).items() if v}}

    def key_of_call(self, index: object, call_id: object) -> object:
        """Return the key of a streamed tool call. Some servers give all their calls one index, or none."""
        if call_id or index not in self._latest_calls:
            self._latest_calls[index] = (index, call_id)
        return self._latest_calls[index]

    def add_piece(self, key: object, field: str, piece: str) -> None:
        """Add to the text in one field of a streamed part."""
        if piece:
            self._pieces.setdefault((key, field), []).append(piece)
            if key not in self._parts:
                self._parts[key] = {}

    def messages(self) -> list[Message]:
        """Return what the model has said so far, and the results of the tools that the provider ran."""
        if self.whole is not None:
            return read_messages(self.whole)
        for (key, field), pieces in self._pieces.items():
            self._parts[key][field] = "".join(pieces)
        return read_messages([{"role": "assistant", "content": list(self._parts.values())}])

    @property
    def is_blank(self) -> bool:
        """Whether nothing in the reply was understood."""
        return self.whole is None and not (self._parts or self.usage or self.stop or self.error)

    def write(self, span: Span) -> list[Message]:
        """Put the reply on its span, and return its messages."""
        read_usage(self.usage, span)
        span.add_attributes(
            response_id=self.id,
            response_model=self.model,
            finish_reason=self.stop,
            stop_cause="refused" if self.refused else stop_cause(self.stop),
            service_tier=self.tier or self.usage.get("service_tier"),
            speed=self.usage.get("speed"),
            billed_apart={**billed_apart(self.usage), **self.billed_apart} or None,
            stated_cost=amount_of(self.usage.get("cost")),
        )
        messages = self.messages()
        record_reply(span, messages)
        return messages


class Provider(abc.ABC):
    """One HTTP API for calling models.

    Attributes:
        paths: Found in the path of each of its requests. A group named `model` is the model's name.
        error_words: The cause of an error whose body has these words.
        reads_replies: Whether its replies can be read. If not, a call's cost is unknown.
    """

    paths: ClassVar[re.Pattern[str]]
    error_words: ClassVar[Mapping[str, str]] = {}
    reads_replies = True

    def accepts(self, path: str, body: Json) -> bool:
        """Whether a request to one of `paths` calls a model. Other services have `/messages` too."""
        found = self.paths.search(path)
        names_model = "model" in body or bool(found and found.groupdict().get("model"))
        return names_model and not _PROMPT_KEYS.isdisjoint(body)

    def has_hosted_tools(self, body: Json) -> bool:
        """Whether a request lets the provider run tools itself: its own, or an MCP server's."""
        tools = body.get("tools")
        kinds = (
            {str(tool.get("type")) for tool in tools if type(tool) is dict} if type(tools) is list else set()
        )
        return bool(body.get("mcp_servers") or kinds - {"None", "function", "custom"})

    def model(self, path: str, body: Json) -> str:
        """Return the name of the model that a request asks for."""
        found = self.paths.search(path)
        return str(body.get("model") or (found and found.groupdict().get("model")) or "model")

    def prompt(self, body: Json) -> object:
        """Return a request's messages, with its system prompt first."""
        asked = body.get("messages") or body.get("input") or body.get("prompt")
        system = body.get("system") or body.get("instructions")
        if not system:
            return asked
        messages = asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
        return [{"role": "system", "content": system}, *messages]

    def lacks_usage(self, body: Json) -> bool:
        """Whether the reply to a request would have no token counts unless they are asked for."""
        return False

    def is_piece(self, event: bytes) -> bool:
        """Whether a streamed event plainly does no more than add to the reply, and so can be read later."""
        return False

    @abc.abstractmethod
    def read(self, reply: ModelReply, data: Json) -> None:
        """Add a whole body, or one event of a stream, to a reply."""

    def classify(self, text: str) -> str | None:
        """Return the cause, such as `quota`, that an error's text names. None leaves it to the status."""
        return next((cause for words, cause in self.error_words.items() if words in text), None)
