"""Token counts and stated costs, however a source spells them."""

import contextlib
from typing import Any

from ..model.span import Span

Json = dict[str, Any]

BILLED = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_PROVIDER_IDS = {"azure": "azure", "az.ai": "azure", "gcp": "google", "x_ai": "x-ai", "together": "together"}
_OWN_PRICES = (
    ("cache_write_1h_tokens", "cache_creation", "ephemeral_1h_input_tokens"),
    ("web_searches", "server_tool_use", "web_search_requests"),
    ("input_audio_tokens", "prompt_tokens_details", "audio_tokens"),
    ("output_audio_tokens", "completion_tokens_details", "audio_tokens"),
)


def count_of(value: object) -> int | None:
    """Return a token count, given as a number or as digits. Anything else is unknown."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        return int(value)
    return int(value) if (type(value) is int or type(value) is float) and 0 <= value < 1e15 else None


def amount_of(value: object) -> float | None:
    """Return an amount of dollars, given as a number or as its text. Anything else is unknown."""
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and type(value) is not bool and 0 <= float(value) < 1e15:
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
    if span.cached_tokens is None:  # DeepSeek's and Moonshot's names
        span.cached_tokens = count_of(usage.get("prompt_cache_hit_tokens", usage.get("cached_tokens")))
    include_reasoning(span, count_of(usage.get("total_tokens")))
    _include_iterations(usage, span)


def include_reasoning(span: Span, total: int | None) -> None:
    """Make reasoning part of the output, where a source counts it beside that or only in the `total`."""
    if span.input_tokens is None or (span.output_tokens is None and total is None):
        return
    visible, reasoning = span.output_tokens or 0, span.reasoning_tokens or 0
    rest = 0 if total is None else total - span.input_tokens - visible
    read, written = span.cached_tokens or 0, span.cache_write_tokens or 0
    if reasoning and (rest >= reasoning or reasoning > visible):
        span.output_tokens = visible + reasoning
    elif rest > 0 and not reasoning and rest not in (read, written, read + written):
        span.output_tokens = visible + rest
        span.reasoning_tokens = rest if visible else None


def _include_iterations(usage: Json, span: Span) -> None:
    """Anthropic leaves a compaction or an advisor out of a call's counts. Each is priced as a call apart."""
    iterations, inner_calls = usage.get("iterations"), []
    for iteration in iterations if type(iterations) is list else ():
        if type(iteration) is dict and iteration.get("type") != "message":
            read_usage(iteration, inner := Span("llm", str(iteration.get("model") or span.name)))
            counts = {field: count for field in BILLED if (count := getattr(inner, field))}
            inner_calls.append({"model": inner.name, **counts})
            for field, count in counts.items():
                setattr(span, field, (getattr(span, field) or 0) + count)
    span.add_attributes(inner_calls=inner_calls or None)


def billed_apart(usage: Json) -> dict[str, int]:
    """Return the parts of a `usage` object that have prices of their own, by the price table's names."""
    return {
        name: count
        for name, group, key in _OWN_PRICES
        if type(counts := usage.get(group)) is dict and counts.get(key) and (count := count_of(counts[key]))
    }


def provider_id(name: str) -> str:
    """Return the price table's name for a provider, given OpenTelemetry's or LangChain's."""
    plain = name.lower().removesuffix(".chat").removesuffix(".responses")
    return next((known for word, known in _PROVIDER_IDS.items() if word in plain), plain)
