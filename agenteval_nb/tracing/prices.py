"""What a model call costs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ..model.span import Span

ANY_MODEL = "*"
Prices = Mapping[str, Sequence[float]]


def price_call(span: Span, prices: Prices) -> float | None:
    """Return a model call's cost in dollars, or None if its tokens or its model's price are unknown.

    Args:
        span: The call. One that failed without reporting tokens costs nothing.
        prices: Dollars per million input and output tokens, by model. They go before a cost that the
            provider stated, and that before the bundled table.
    """
    notes = span.attributes or {}
    served = notes.get("response_model")
    given = prices.get(span.name) or prices.get(served or ANY_MODEL) or prices.get(ANY_MODEL)
    if given is not None and not any(given):
        return 0.0
    if notes.get("incomplete"):  # the provider bills what it made, but never said how much
        return None
    if span.input_tokens is None and span.output_tokens is None:
        return notes.get("stated_cost", 0.0 if span.status == "error" else None)
    prompt, reply = span.input_tokens or 0, span.output_tokens or 0
    if given is not None:
        return (prompt * given[0] + reply * given[1]) / 1e6
    if "stated_cost" in notes:
        return notes["stated_cost"]
    tokens = (prompt, reply, span.cached_tokens or 0, span.cache_write_tokens or 0)
    listed = _listed_price(span.name, *tokens)
    return _listed_price(served, *tokens) if listed is None and isinstance(served, str) else listed


def is_priced(model: str, prices: Prices) -> bool:
    """Whether calls to `model` can be priced."""
    return price_call(Span("llm", model, input_tokens=1), prices) is not None


@functools.lru_cache(maxsize=4096)
def _listed_price(model: str, prompt: int, reply: int, read: int, written: int) -> float | None:
    from genai_prices import Usage, calc_price

    provider, _, bare = model.partition("/")
    try:
        usage = Usage(
            input_tokens=prompt, output_tokens=reply, cache_read_tokens=read, cache_write_tokens=written
        )
        price = calc_price(usage, bare, provider_id=provider) if bare else calc_price(usage, model)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)
