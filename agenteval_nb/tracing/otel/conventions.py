"""Reading an OpenTelemetry span as a step, by the GenAI and OpenInference conventions, old and new."""

from __future__ import annotations

import math
from typing import Any

from ..._util.secrets import mask
from ..._util.values import decoded, shorten, to_text
from ...model.messages import record_reply
from ...model.span import Span
from ..http.exchange import prompt_text
from ..providers.registry import cause_named
from ..usage import amount_of, count_of
from .attributes import ExportedSpan, prompt_of, reply_of

_MODEL_OPERATIONS = ("chat", "text_completion", "completion", "generate_content", "call_llm", "embeddings")
_TOKENS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
_SERVED_MODEL = ("gen_ai.response.model", "llm.response.model_name", "llm.model_name")
_MODEL = ("gen_ai.request.model", "llm.request.model_name", "embedding.model_name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input",
    "tool_arguments",
    "tool.parameters",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "output.value",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "traceloop.entity.output",
    "tool_response",
)


def kind_of(span: ExportedSpan) -> str | None:
    """Return `llm`, `tool`, None, or `counts` for a span with tokens that may be the total of others."""
    operation = span.first("gen_ai.operation.name", "llm.request.type")
    kind = str(span.first("openinference.span.kind", "traceloop.span.kind")).upper()
    if operation == "execute_tool" or kind == "TOOL":
        return None if span.first("gen_ai.tool.name") == "(merged tools)" else "tool"  # a summary of others
    if operation in _MODEL_OPERATIONS or kind in ("LLM", "EMBEDDING") or span.name == "call_llm":
        return "llm"
    return "counts" if has_tokens(span) else None


def has_tokens(span: ExportedSpan) -> bool:
    """Whether a span says how long a prompt was."""
    return count_of(span.first(*_TOKENS["input_tokens"])) is not None


def name_of_step(span: ExportedSpan, kind: str) -> str:
    """Return the model's or the tool's name."""
    if kind == "tool":
        return str(span.first("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool "))
    asked = decoded(span.attributes.get("llm.invocation_parameters"))
    asked_model = asked.get("model") if isinstance(asked, dict) else None
    return str(span.first(*_MODEL) or asked_model or span.first(*_SERVED_MODEL) or span.name)


def response_id_of(span: ExportedSpan) -> str | None:
    """Return the id that the provider gave its reply."""
    body = span.first("gen_ai.response.id") or decoded(span.attributes.get("output.value"))
    found = body.get("id") if isinstance(body, dict) else span.first("gen_ai.response.id")
    return found if isinstance(found, str) else None


def failure_of(span: ExportedSpan) -> tuple[str, str | None]:
    """Return the type of a failed span's error, and its message."""
    raised: Any = next((details for name, details in reversed(span.events) if name == "exception"), {})
    kind = str(span.first("error.type") or raised.get("exception.type") or "otel_error").rpartition(".")[2]
    message = span.error or raised.get("exception.message")
    return kind, None if not message else shorten(mask(str(message)), 10_000)


def describe(step: Span, span: ExportedSpan) -> None:
    """Give a step of kind `llm` or `tool` what a span says of it, apart from its times."""
    (_describe_tool if step.kind == "tool" else _describe_model_call)(step, span)
    if span.error is not None:
        kind, step.error_message = failure_of(span)
        step.status, step.error_type = "error", (step.kind == "llm" and cause_named(kind)) or kind


def _describe_tool(step: Span, span: ExportedSpan) -> None:
    events = dict(span.events)
    arguments = span.first(*_ARGUMENTS) or events.get("gen_ai.tool.message", {}).get("content")
    result = span.first(*_RESULT)
    result = events.get("gen_ai.choice", {}).get("message") if result is None else result
    step.input = None if arguments is None else to_text(arguments)
    step.output = None if result is None else to_text(result)


def _describe_model_call(step: Span, span: ExportedSpan) -> None:
    for field, names in _TOKENS.items():
        setattr(step, field, count_of(span.first(*names)))
    in_cache = (step.cached_tokens or 0) + (step.cache_write_tokens or 0)
    if step.input_tokens is not None and in_cache > step.input_tokens:  # counted apart, as Anthropic does
        step.input_tokens += in_cache
    step.input = prompt_text([message.plain() for message in prompt_of(span)] or None)
    record_reply(step, reply_of(span))
    served = span.first(*_SERVED_MODEL)
    step.add_attributes(
        response_id=response_id_of(span),
        response_model=None if served is None else str(served),
        stated_cost=_stated_cost(span),
    )


def _stated_cost(span: ExportedSpan) -> float | None:
    total = amount_of(span.first("gen_ai.usage.cost", "llm.cost.total", "operation.cost"))
    parts = [amount_of(span.first(f"gen_ai.usage.{side}_cost")) for side in ("input", "output")]
    return total if total is not None or None in parts else math.fsum(part or 0.0 for part in parts)
