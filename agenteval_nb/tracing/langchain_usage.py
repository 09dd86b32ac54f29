"""LangChain's token counts. Recorded replies have them too, so reading them needs no LangChain."""

from ..model.span import Span
from .usage import Json, count_of, include_reasoning

_TIERS = ("flex", "priority")


def read_langchain_usage(usage: Json, span: Span) -> None:
    """Give a span the tokens of a message's `usage_metadata`.

    In a service tier, the details' names begin with the tier's. Cache writes may be split by lifetime.
    """
    given, made = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    tier = next((tier for tier in _TIERS if any(key.startswith(tier) for key in (*given, *made))), None)
    prefix = f"{tier}_" if tier else ""
    span.input_tokens = count_of(usage.get("input_tokens"))
    span.output_tokens = count_of(usage.get("output_tokens"))
    span.cached_tokens = count_of(given.get(f"{prefix}cache_read", given.get("cache_read")))
    span.reasoning_tokens = count_of(made.get(f"{prefix}reasoning", made.get("reasoning")))
    for_an_hour, briefly = (
        count_of(given.get(f"ephemeral_{life}_input_tokens")) or 0 for life in ("1h", "5m")
    )
    span.cache_write_tokens = for_an_hour + briefly or count_of(given.get(f"{prefix}cache_creation"))
    include_reasoning(span, count_of(usage.get("total_tokens")))
    span.add_attributes(
        service_tier=tier, billed_apart={"cache_write_1h_tokens": for_an_hour} if for_an_hour else None
    )
