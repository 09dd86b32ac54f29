"""Token counts and stated costs, however a source spells them."""

from __future__ import annotations

import contextlib
from typing import Any

from ..model.span import Span

Json = dict[str, Any]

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


def billed_apart(usage: Json) -> dict[str, int]:
    """Return the parts of a `usage` object that have prices of their own, by the price table's names."""
    return {
        name: count
        for name, group, key in _OWN_PRICES
        if type(counts := usage.get(group)) is dict and counts.get(key) and (count := count_of(counts[key]))
    }
