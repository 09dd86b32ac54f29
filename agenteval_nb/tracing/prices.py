"""What a model call costs."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.errors import OptionError
from ..model.span import Span
from .price_table import Offer, listed_price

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
    served = _text(notes, "response_model")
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
    apart = notes["billed_apart"] if type(notes.get("billed_apart")) is dict else None
    used = (prompt, reply, span.cached_tokens or 0, span.cache_write_tokens or 0, apart)
    offer = Offer(span.name, _text(notes, "endpoint"), _text(notes, "service_tier"), _text(notes, "speed"))
    listed = listed_price(offer, *used)
    return listed_price(offer._replace(model=served), *used) if listed is None and served else listed


def _text(notes: dict[str, Any], name: str) -> str | None:
    value = notes.get(name)
    return value if type(value) is str else None


def prices_of(price: Any, model: str | None) -> dict[str, list[float]]:
    """Return a `price=` argument by model. Without a `model`, one pair is for every model."""
    by_model = {} if price is None else price if isinstance(price, Mapping) else {model or ANY_MODEL: price}
    for pair in by_model.values():
        amounts = pair if isinstance(pair, list | tuple) else ()
        if len(amounts) != 2 or not all(
            isinstance(a, numbers.Real) and 0 <= float(a) <= 1e9 for a in amounts
        ):
            raise OptionError(
                "price must be (input, output) dollars per million tokens, or a dict of such pairs by "
                f"model, but is {price!r}."
            )
    return {name: [float(amount) for amount in pair] for name, pair in by_model.items()}


def is_priced(model: str, prices: Prices) -> bool:
    """Whether calls to `model` can be priced."""
    return price_call(Span("llm", model, input_tokens=1), prices) is not None
