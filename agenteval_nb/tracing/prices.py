"""What a model call costs."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.errors import OptionError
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
    served = notes.get("response_model") if type(notes.get("response_model")) is str else None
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
    endpoint = notes.get("endpoint") if type(notes.get("endpoint")) is str else None
    apart = notes["billed_apart"] if type(notes.get("billed_apart")) is dict else {}
    listed = _listed_price(span.name, endpoint, *tokens, **apart)
    return _listed_price(served, endpoint, *tokens, **apart) if listed is None and served else listed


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


@functools.lru_cache(maxsize=4096)
def _listed_price(
    model: str, endpoint: str | None, prompt: int, reply: int, read: int, written: int, /, **apart: int
) -> float | None:
    """Hosts charge differently for one model, so the endpoint's price goes before its maker's."""
    from genai_prices import Usage, calc_price

    provider, _, bare = model.partition("/")
    lookups: list[tuple[str, dict[str, Any]]] = [(model, {"provider_api_url": endpoint})] if endpoint else []
    lookups.append((bare, {"provider_id": provider}) if bare else (model, {}))
    if model.startswith("text-embedding-"):  # the table does not find their maker by name
        lookups.append((model, {"provider_id": "openai"}))
    for name, where in lookups:
        with contextlib.suppress(LookupError, ValueError):
            usage = Usage(
                input_tokens=prompt,
                output_tokens=reply,
                cache_read_tokens=read,
                cache_write_tokens=written,
                **apart,
            )
            return float(calc_price(usage, name, **where).total_price)
    return None
