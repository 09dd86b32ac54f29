"""Reading an OpenTelemetry span as a step, by the GenAI and OpenInference conventions, old and new."""

import math
import re
from typing import Any

from ..._util.secrets import mask
from ..._util.values import decoded, shorten, to_text
from ...model.messages import record_reply
from ...model.span import Span
from ..http.exchange import prompt_text
from ..providers.protocol import stop_cause
from ..providers.registry import cause_named
from ..record import record_documents
from ..usage import amount_of, count_of, include_reasoning, provider_id
from .attributes import ExportedSpan, prompt_of, reply_of

_MODEL_OPERATIONS = ("chat", "text_completion", "completion", "generate_content", "call_llm", "embeddings")
_TOKENS = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cached_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "gen_ai.usage.details.thoughts_tokens",
        "ai.usage.reasoningTokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
_TOTAL = (
    "gen_ai.usage.total_tokens",
    "llm.token_count.total",
    "llm.usage.total_tokens",
    "ai.usage.totalTokens",
)
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "ai.model.provider", "llm.system")
_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_STOP = (
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "llm.finish_reason",
    "ai.response.finishReason",
)
_OTHER_KINDS = ("mlflow.spanType", "langsmith.span.kind", "langfuse.observation.type")
_CALL_PARTS = {"args", "kwargs", "sanitize_inputs_outputs"}
_STOP_IN_REPLY = re.compile(r'(?<!\\)"(?:finish_reason|finishReason|stop_reason)": ?"([\w.-]+)"')
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_DOCUMENT = re.compile(r"retrieval\.documents\.(\d{1,6})\.document\.(id|content|metadata)")
# The kind of step that each result of `kind_of` makes.
STEP_KINDS = {"llm": "llm", "counts": "llm", "tool": "tool", "retriever": "step"}
_SERVED_MODEL = ("gen_ai.response.model", "llm.response.model_name", "llm.model_name")
_MODEL = ("gen_ai.request.model", "llm.request.model_name", "embedding.model_name", "ai.model.id")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input",
    "tool_arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "mlflow.spanInputs",
    "tool.parameters",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "output.value",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "traceloop.entity.output",
    "tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "mlflow.spanOutputs",
)


def kind_of(span: ExportedSpan) -> str | None:
    """Return `llm`, `tool`, `retriever`, None, or `counts` for tokens that may be the total of others."""
    operation = span.first("gen_ai.operation.name", "llm.request.type")
    kind = str(span.first("openinference.span.kind", "traceloop.span.kind", *_OTHER_KINDS)).strip('"').upper()
    names_tool = operation is None and kind == "NONE" and span.first(*_TOOL_NAME) and not has_tokens(span)
    if operation == "execute_tool" or kind == "TOOL" or names_tool:
        return None if span.first("gen_ai.tool.name") == "(merged tools)" else "tool"  # a summary of others
    if operation in _MODEL_OPERATIONS or kind in ("LLM", "EMBEDDING") or span.name == "call_llm":
        return "llm"
    if kind == "RETRIEVER":
        return "retriever"
    return "counts" if has_tokens(span) else None


def has_tokens(span: ExportedSpan) -> bool:
    """Whether a span says how long a prompt was."""
    return count_of(span.first(*_TOKENS["input_tokens"])) is not None


def name_of_step(span: ExportedSpan, kind: str) -> str:
    """Return the model's or the tool's name."""
    if kind == "tool":
        name = span.first(*_TOOL_NAME) or span.name.removeprefix("execute_tool ")
        return str(name).removesuffix(".__call__")
    if kind == "step":
        return span.name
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
    """Give a step what a span says of it, apart from its times."""
    {"tool": _describe_tool, "llm": _describe_model_call, "step": _describe_retrieval}[step.kind](step, span)
    if span.error is not None:
        kind, step.error_message = failure_of(span)
        step.status, step.error_type = "error", (step.kind == "llm" and cause_named(kind)) or kind


def _describe_tool(step: Span, span: ExportedSpan) -> None:
    events = dict(span.events)
    arguments = span.first(*_ARGUMENTS) or events.get("gen_ai.tool.message", {}).get("content")
    result = span.first(*_RESULT)
    result = events.get("gen_ai.choice", {}).get("message") if result is None else result
    step.input = None if arguments is None else to_text(arguments)
    nested = step.arguments  # as OpenInference records a Python call
    if type(nested.get("kwargs")) is dict and not nested.get("args") and nested.keys() <= _CALL_PARTS:
        step.input = to_text(nested["kwargs"])
    step.output = None if result is None else to_text(result)


def _describe_retrieval(step: Span, span: ExportedSpan) -> None:
    found: dict[int, dict[str, object]] = {}
    for name, value in span.attributes.items():
        if part := _DOCUMENT.fullmatch(name):
            found.setdefault(int(part[1]), {})[part[2]] = value
    documents = [
        (each.get("id"), each.get("content"), decoded(each.get("metadata")))
        for _, each in sorted(found.items())
    ]
    query = span.first("input.value")
    step.input = None if query is None else to_text(query)
    record_documents(step, documents)


def _describe_model_call(step: Span, span: ExportedSpan) -> None:
    for field, names in _TOKENS.items():
        setattr(step, field, count_of(span.first(*names)))
    in_cache = (step.cached_tokens or 0) + (step.cache_write_tokens or 0)
    if step.input_tokens is not None and in_cache > step.input_tokens:  # counted apart, as Anthropic does
        step.input_tokens += in_cache
    include_reasoning(step, count_of(span.first(*_TOTAL)))
    step.input = prompt_text([message.plain() for message in prompt_of(span)] or None)
    record_reply(step, reply_of(span))
    served = span.first(*_SERVED_MODEL)
    step.add_attributes(
        response_id=response_id_of(span),
        response_model=None if served is None else str(served),
        stated_cost=_stated_cost(span),
        provider=_provider(span),
        endpoint=(host := span.first("server.address")) and f"https://{host}",
        service_tier=span.first(*_TIER),
        stop_cause=stop_cause(_stop_reason(span)),
    )


def _provider(span: ExportedSpan) -> str | None:
    named = span.first(*_PROVIDER)
    return None if named is None else provider_id(str(named))


def _stop_reason(span: ExportedSpan) -> object:
    """Return the reason in an attribute of its own, or else the first in the recorded reply."""
    reason = decoded(span.first(*_STOP))
    if reason is None:
        replies = (span.first("gen_ai.output.messages", "output.value"), *(dict(e) for _, e in span.events))
        reason = next(
            (found[1] for reply in replies if (found := _STOP_IN_REPLY.search(to_text(reply)))), None
        )
    return reason[0] if isinstance(reason, list | tuple) and reason else reason


def _stated_cost(span: ExportedSpan) -> float | None:
    total = amount_of(span.first("gen_ai.usage.cost", "llm.cost.total", "operation.cost"))
    parts = [amount_of(span.first(f"gen_ai.usage.{side}_cost")) for side in ("input", "output")]
    return total if total is not None or None in parts else math.fsum(part or 0.0 for part in parts)
