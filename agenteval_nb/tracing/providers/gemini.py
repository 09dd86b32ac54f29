"""Google's Gemini API, directly or through Vertex."""

import functools
import re
from typing import ClassVar

from pydantic.alias_generators import to_camel
lazy from genai_prices.data import providers
lazy from genai_prices.types import Provider as PriceTable

from ..._util.values import jsonable
from ...model.span import Span
from ..usage import Json, read_usage
from .protocol import ModelReply, Provider

_OWN_PRICES = ("input_audio_tokens", "cache_audio_read_tokens", "output_audio_tokens", "output_image_tokens")


class Gemini(Provider):
    """`generateContent`, whole or streamed."""

    paths = re.compile(r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):(?:g|streamG)enerateContent$")
    error_words: ClassVar = {
        "API_KEY_INVALID": "authentication",
        "exceeds the maximum number of tokens": "context_length",
    }

    def accepts(self, path: str, body: Json) -> bool:
        return True

    def has_hosted_tools(self, body: Json) -> bool:
        tools = body.get("tools")
        kinds = (
            {key for tool in tools if type(tool) is dict for key in tool} if type(tools) is list else set()
        )
        return bool(kinds - {"functionDeclarations", "function_declarations"})

    def prompt(self, body: Json) -> object:
        contents = body.get("contents") or []
        listed = contents if type(contents) is list else [contents]
        messages = [{"role": "user", **each} if type(each) is dict else each for each in listed]
        system = body.get("systemInstruction") or body.get("system_instruction")
        return [{**system, "role": "system"}, *messages] if type(system) is dict else messages

    def read(self, reply: ModelReply, data: Json) -> None:
        reply.read_header({"id": data.get("responseId"), "model": data.get("modelVersion")})
        if "promptTokenCount" in (data.get("usageMetadata") or ()):
            reply.usage, reply.billed_apart = _usage_of(data["usageMetadata"])
        reply.stop = (data.get("promptFeedback") or {}).get("blockReason") or reply.stop
        for candidate in data.get("candidates") or ():
            if not candidate.get("index"):
                reply.stop = candidate.get("finishReason") or reply.stop
                _read_candidate(reply, candidate)


def _read_candidate(reply: ModelReply, candidate: Json) -> None:
    for part in (candidate.get("content") or {}).get("parts") or ():
        if "functionCall" in part:
            reply.add_part(object(), {"functionCall": part["functionCall"]})
        elif "executableCode" in part:
            reply.add_part(
                object(), {"functionCall": {"name": "code_execution", "args": part["executableCode"]}}
            )
        elif "codeExecutionResult" in part:
            result = {"name": "code_execution", "response": part["codeExecutionResult"]}
            reply.add_part(object(), {"functionResponse": result})
        elif not part.get("thought"):
            reply.add_piece("text", "text", part.get("text"))
    if queries := (candidate.get("groundingMetadata") or {}).get("webSearchQueries"):
        reply.add_part("search", {"functionCall": {"name": "google_search", "args": {"queries": queries}}})


def read_gemini_usage(usage: Json, span: Span) -> None:
    """Give a span the tokens of a recorded `usageMetadata`, as it was sent or as Google's SDK spells it."""
    counts, apart = _usage_of(_as_sent(usage))
    read_usage(counts, span)
    span.add_attributes(billed_apart=apart or None)


def _as_sent(fields: Json) -> Json:
    return {
        to_camel(name): list(map(_as_sent, value)) if type(value) is list else jsonable(value)
        for name, value in fields.items()
        if value is not None
    }


def _usage_of(counts: Json) -> tuple[Json, dict[str, int]]:
    """Thinking and tools' prompts are counted beside the rest, and some media have their own prices."""
    _, usage = _google().extract_usage({"usageMetadata": counts, "modelVersion": "gemini"})
    tokens = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount")},
        "completion_tokens_details": {"reasoning_tokens": counts.get("thoughtsTokenCount")},
    }
    return tokens, {name: count for name in _OWN_PRICES if (count := vars(usage).get(name))}


@functools.cache
def _google() -> PriceTable:
    return next(provider for provider in providers if provider.id == "google")


class GeminiEmbeddings(Gemini):
    """Embeddings, whose replies have no token counts. The trial's cost is then unknown, and not too low."""

    paths = re.compile(r"/models/(?P<model>[^/:]+):(?:embedContent|batchEmbedContents)$")
    reads_replies = False
