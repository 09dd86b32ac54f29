"""What a provider's reply says, whether it came whole or as a stream of events.

Three forms are read: OpenAI's chat completions (with plain completions and embeddings), OpenAI's
Responses, and Anthropic's messages.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any

from ..._util.values import encodable, to_text
from ...model.span import Span

Json = dict[str, Any]

_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")
_OWN_PRICES = (
    ("cache_write_1h_tokens", "cache_creation", "ephemeral_1h_input_tokens"),
    ("web_searches", "server_tool_use", "web_search_requests"),
    ("input_audio_tokens", "prompt_tokens_details", "audio_tokens"),
    ("output_audio_tokens", "completion_tokens_details", "audio_tokens"),
)


def count_of(value: Any) -> int | None:
    """Return a token count, given as a number or as digits. Anything else is unknown."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def amount_of(value: Any) -> float | None:
    """Return an amount of dollars, given as a number or as its text. Anything else is unknown."""
    with contextlib.suppress(ValueError, OverflowError):
        if type(value) in (int, float, str) and 0 <= float(value) < 1e15:
            return float(value)
    return None


def read_usage(usage: Json, span: Span) -> None:
    """Give a span the tokens of a `usage` object."""
    prompt = count_of(usage.get("prompt_tokens", usage.get("input_tokens")))
    given = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    made = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    span.cached_tokens = count_of(given.get("cached_tokens", usage.get("cache_read_input_tokens")))
    span.cache_write_tokens = count_of(
        given.get("cache_write_tokens", usage.get("cache_creation_input_tokens"))
    )
    if prompt is not None and not given and "prompt_tokens" not in usage:  # Anthropic counts these apart
        prompt += (span.cached_tokens or 0) + (span.cache_write_tokens or 0)
    span.input_tokens = prompt
    span.output_tokens = count_of(usage.get("completion_tokens", usage.get("output_tokens")))
    span.reasoning_tokens = count_of(made.get("reasoning_tokens", made.get("thinking_tokens")))


def _billed_apart(usage: Json) -> dict[str, int]:
    """Return the parts of a `usage` object that have prices of their own, by the price table's names."""
    return {
        name: count
        for name, group, key in _OWN_PRICES
        if type(counts := usage.get(group)) is dict and counts.get(key) and (count := count_of(counts[key]))
    }


class ModelReply:
    """A reply, put together from its body or from its events.

    Attributes:
        ended: Whether the event that ends a stream has come.
        stop: The reason that the model gave for stopping.
        error: The error that the body or an event reported.
        pending: Whether the provider is still working on it in the background.
    """

    def __init__(self) -> None:
        self.id: str | None = None
        self.model: str | None = None
        self.tier: str | None = None
        self.stop: str | None = None
        self.error: Any = None
        self.usage: Json = {}
        self.ended = self.pending = False
        self._texts: list[str] = []
        self._calls: dict[Any, Json] = {}

    @property
    def text(self) -> str:
        """What the model said so far."""
        return encodable("".join(self._texts))

    @property
    def tool_calls(self) -> list[Json]:
        """The calls that the model asked for, each with `id`, `name` and `arguments` as JSON text."""
        return [
            {"id": call["id"], "name": call["name"], "arguments": "".join(call["parts"]) or call["whole"]}
            for call in self._calls.values()
        ]

    def read(self, data: Json) -> None:
        """Take a whole body, or one event of a stream."""
        kind = data.get("type")
        if kind == "error" or data.get("error"):
            self.error = data.get("error") or data
        if "choices" in data:
            self._header(data)
            self._choices(data["choices"] or [])
        elif kind is None or kind == "message":
            self._whole(data)
        elif kind.startswith("response."):
            self._response_event(kind, data)
        else:
            self._message_event(kind, data)

    def _header(self, data: Json) -> None:
        self.id, self.model = data.get("id") or self.id, data.get("model") or self.model
        self.tier = data.get("service_tier") or self.tier
        if data.get("usage"):
            self.usage.update({key: value for key, value in data["usage"].items() if value is not None})

    def _call(self, key: Any, id: Any, name: Any, whole: Any = None) -> list[str]:
        call = self._calls.setdefault(key, {"id": id, "name": name, "parts": [], "whole": "{}"})
        call["name"] = call["name"] or name
        if whole:
            call["whole"] = to_text(whole)
        return call["parts"]

    def _choices(self, choices: list[Json]) -> None:
        for choice in choices:
            if choice.get("index"):
                continue
            self.stop = choice.get("finish_reason") or self.stop
            said = choice.get("delta") or choice.get("message") or {}
            content = said.get("content") or said.get("refusal") or choice.get("text")
            if isinstance(content, list):
                self._blocks(content)
            elif content:
                self._texts.append(content)
            older = [{"index": 0, "function": said["function_call"]}] if said.get("function_call") else ()
            for call in said.get("tool_calls") or older:
                function = call.get("function") or call.get("custom") or {}
                key = call.get("index", len(self._calls)) if "delta" in choice else len(self._calls)
                arguments = function.get("arguments") or function.get("input") or ""
                self._call(key, call.get("id"), function.get("name")).append(to_text(arguments))

    def _whole(self, data: Json) -> None:
        self._header(data)
        self._texts, self._calls = [], {}
        self._blocks(data.get("content") or data.get("output") or ())
        self.stop = data.get("stop_reason") or data.get("status")
        self.pending = self.stop in ("queued", "in_progress")

    def _blocks(self, blocks: Any) -> None:
        for block in blocks:
            self._block(len(self._calls), block)

    def _block(self, key: Any, block: Json) -> None:
        kind = block.get("type") or ""
        if kind == "message":
            self._blocks(block.get("content") or ())
        elif kind in ("text", "output_text", "refusal"):
            self._texts.append(block.get("text") or block.get("refusal") or "")
        elif kind.endswith(("tool_use", "_call")):
            arguments = block.get("arguments") or block.get("input") or block.get("action")
            self._call(key, block.get("call_id") or block.get("id"), block.get("name") or kind, arguments)

    def _response_event(self, kind: str, data: Json) -> None:
        if kind == "response.output_text.delta":
            self._texts.append(data["delta"])
        elif kind == "response.output_item.done" and data["item"].get("type") != "message":
            self._block(len(self._calls), data["item"])
        elif kind == "response.created":
            self._header(data["response"])
        elif kind in _RESPONSE_ENDS:
            response, self.ended = data["response"], True
            (self._whole if response.get("output") else self._header)(response)
            self.error = response.get("error") or (kind if kind == "response.failed" else None)

    def _message_event(self, kind: str, data: Json) -> None:
        if kind == "content_block_delta":
            delta = data["delta"]
            if "text" in delta:
                self._texts.append(delta["text"])
            elif "partial_json" in delta:
                self._call(data["index"], None, None).append(delta["partial_json"])
        elif kind == "content_block_start":
            self._block(data["index"], data["content_block"])
        elif kind == "message_start":
            self._header(data["message"])
        elif kind == "message_delta":
            self._header(data)
            self.stop = data["delta"].get("stop_reason")
        elif kind == "message_stop":
            self.ended = True

    def write(self, span: Span, attributes: Json) -> None:
        """Put the reply on its span. A reply that is only tool calls is shown as those calls."""
        calls = self.tool_calls
        span.output = self.text or (encodable(json.dumps(calls, ensure_ascii=False)) if calls else None)
        read_usage(self.usage, span)
        details = (
            ("response_id", self.id),
            ("response_model", self.model),
            ("finish_reason", self.stop),
            ("tool_calls", calls or None),
            ("service_tier", self.tier),
            ("speed", self.usage.get("speed")),
            ("billed_apart", _billed_apart(self.usage) or None),
            ("stated_cost", amount_of(self.usage.get("cost"))),
        )
        attributes.update([detail for detail in details if detail[1] is not None])
