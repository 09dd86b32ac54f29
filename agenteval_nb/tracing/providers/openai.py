"""OpenAI's APIs, and every server that is compatible with them."""

import re

from ..._util.values import to_text
from ...model.message_reader import find_messages
from ..usage import Json
from .protocol import ModelReply, Provider

_DELTA, _FINISHED = re.compile(rb'"delta"'), re.compile(rb'"finish_reason"\s*:\s*"')
_ERROR_WORDS = {
    "insufficient_quota": "quota",
    "context_length_exceeded": "context_length",
    "exceed_context_size": "context_length",
}


class OpenAIChat(Provider):
    """Chat completions, plain completions and embeddings."""

    paths = re.compile(r"/(?:completions|embeddings)$")
    error_words = _ERROR_WORDS

    def accepts(self, path: str, body: Json) -> bool:
        return path.endswith("/chat/completions") or "/deployments/" in path or super().accepts(path, body)

    def lacks_usage(self, body: Json) -> bool:
        return bool(body.get("stream")) and "include_usage" not in (body.get("stream_options") or ())

    def is_piece(self, event: bytes) -> bool:
        return _FINISHED.search(event) is None and _DELTA.search(event) is not None

    def read(self, reply: ModelReply, data: Json) -> None:
        reply.read_header(data)
        if type(data.get("data")) is list:  # embeddings
            reply.whole = []
        for choice in data.get("choices") or ():
            if choice.get("index"):
                continue
            reply.stop = choice.get("finish_reason") or reply.stop
            delta = choice.get("delta")
            said = delta or choice.get("message") or {"content": choice.get("text")}
            if said.get("refusal"):
                reply.refused = True
            if delta or not choice.get("message"):
                _read_delta(reply, said)
            else:
                reply.whole = [{**said, "role": "assistant"}]


def _read_delta(reply: ModelReply, delta: Json) -> None:
    said = delta.get("content") or delta.get("refusal") or ""
    reply.add_piece(
        "text", "text", find_messages(said, "assistant")[0].content if type(said) is list else said
    )
    older = [{"index": 0, "function": delta["function_call"]}] if delta.get("function_call") else ()
    for call in delta.get("tool_calls") or older:
        function = call.get("function") or call.get("custom") or {}
        begins = function.get("name") and (call.get("id") or ("index" not in call and object()))
        key = reply.key_of_call(call.get("index"), begins)
        reply.add_part(key, {"type": "tool_call", "id": call.get("id"), "name": function.get("name")})
        reply.add_piece(key, "arguments", to_text(function.get("arguments") or function.get("input") or ""))


class OpenAIResponses(Provider):
    """The Responses API."""

    paths = re.compile(r"/responses(?:/compact)?$")
    error_words = _ERROR_WORDS

    def accepts(self, path: str, body: Json) -> bool:
        return type(body.get("prompt")) is dict or super().accepts(
            path, body
        )  # a stored prompt has its model

    def is_piece(self, event: bytes) -> bool:
        return event.startswith(b"event: response.output_text.delta\n")

    def read(self, reply: ModelReply, data: Json) -> None:
        kind = data.get("type")
        if kind is None:
            self._read_response(reply, data)
        elif kind == "response.output_text.delta":
            reply.add_piece("text", "text", data["delta"])
        elif kind == "response.output_item.done" and data["item"].get("type") != "message":
            reply.add_part(object(), data["item"])
        elif kind == "response.created":
            reply.read_header(data["response"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._read_response(reply, data["response"])
            reply.ended = True
            reply.error = data["response"].get("error") or (kind if kind == "response.failed" else None)

    def _read_response(self, reply: ModelReply, response: Json) -> None:
        reply.read_header(response)
        items = response.get("output") or ()
        reply.whole = [{"role": "assistant", **i} if i.get("type") == "message" else i for i in items] or None
        reply.stop = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
        parts = [
            part for item in items if item.get("type") == "message" for part in item.get("content") or ()
        ]
        reply.refused = any(type(part) is dict and part.get("type") == "refusal" for part in parts)
        reply.pending = reply.stop in ("queued", "in_progress")


class OpenAIMedia(OpenAIChat):
    """Images and audio. Their replies are not read, so the trial's cost is unknown and not too low."""

    paths = re.compile(r"/(?P<model>images/(?:generations|edits|variations)|audio/(?:speech|trans[a-z]+))$")
    reads_replies = False

    def accepts(self, path: str, body: Json) -> bool:
        return True

    def lacks_usage(self, body: Json) -> bool:
        return False
