"""Anthropic's messages, directly or through Bedrock or Vertex."""

import re
from typing import ClassVar

from ..usage import Json
from .protocol import ModelReply, Provider


class Anthropic(Provider):
    """The Messages API."""

    paths = re.compile(
        r"^(?!.*/threads/).*/messages$"
        r"|/models?/(?P<model>.+)(?:/invoke(?:-with-response-stream)?|:(?:streamR|r)awPredict)$"
    )
    error_words: ClassVar = {"prompt is too long": "context_length"}

    def is_piece(self, event: bytes) -> bool:
        return event.startswith(b"event: content_block_delta\n")

    def read(self, reply: ModelReply, data: Json) -> None:
        kind = data.get("type")
        if kind == "content_block_delta":
            reply.add_piece(data["index"], "text", data["delta"].get("text"))
            reply.add_piece(data["index"], "input", data["delta"].get("partial_json"))
            if "citation" in data["delta"]:
                reply.add_part(data["index"], {"citations": [data["delta"]["citation"]]})
        elif kind == "content_block_start":
            reply.add_part(data["index"], data["content_block"])
        elif kind == "message_start":
            reply.read_header(data["message"])
        elif kind == "message_delta":
            reply.read_header(data)
            reply.stop = data["delta"].get("stop_reason")
        elif kind == "message_stop":
            reply.ended = True
        elif kind in (None, "message"):
            reply.read_header(data)
            reply.whole = [{"role": "assistant", "content": data.get("content")}]
            reply.stop = data.get("stop_reason")
