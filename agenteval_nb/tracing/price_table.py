"""Prices from the table that genai-prices bundles."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import time
from decimal import Decimal
from typing import Any, NamedTuple

_PERIOD_SECONDS = 1800  # listed prices change with the date and the time of day, on the half hour


class Offer(NamedTuple):
    """What decides a call's rates. `tier` and `speed` are the provider's `service_tier` and `speed`."""

    model: str
    endpoint: str | None = None
    tier: str | None = None
    speed: str | None = None


class _Rates(NamedTuple):
    """Dollars for a call and for each token. `read` and `written` are on top of `prompt`."""

    call: Decimal
    prompt: Decimal
    reply: Decimal
    read: Decimal
    written: Decimal
    longest_prompt: float


def listed_price(offer: Offer, prompt: int, reply: int, read: int, written: int, apart: Any) -> float | None:
    """Return a call's cost in dollars, or None if the table has none for it.

    Args:
        offer: The model, and where and how it was served.
        prompt: All input tokens, of which `read` came from the provider's cache and `written` went to it.
        reply: All output tokens.
        apart: Counts that have prices of their own, by the table's names.
    """
    rates = _rates(offer, int(time.time() // _PERIOD_SECONDS))
    if rates is None:
        return None
    if apart or not read + written <= prompt <= rates.longest_prompt:
        found = look_up(offer, prompt, reply, read, written, apart)
        return None if found is None else float(found.total_price)
    cached = read * rates.read + written * rates.written
    return float(rates.call + prompt * rates.prompt + reply * rates.reply + cached)


@functools.lru_cache(maxsize=4096)
def _rates(offer: Offer, period: int) -> _Rates | None:
    """A look-up takes a tenth of a local call's time, so the rates below any price tier are kept."""
    from genai_prices.types import TieredPrices

    probes = ((0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1))
    found = list(itertools.takewhile(bool, (look_up(offer, *tokens) for tokens in probes)))
    if len(found) < len(probes):
        return None
    call, prompt, reply, read, written = (each.total_price for each in found)
    tiered = [price for price in vars(found[0].model_price).values() if isinstance(price, TieredPrices)]
    longest = min((tier.start for price in tiered for tier in price.tiers), default=math.inf)
    return _Rates(call, prompt - call, reply - call, read - prompt, written - prompt, longest)


def look_up(offer: Offer, prompt: int, reply: int, read: int, written: int, apart: Any = None) -> Any:
    """Return the table's calculation, or None. Hosts charge differently, so the endpoint's goes first."""
    from genai_prices import Usage, calc_price

    model, endpoint = offer.model, offer.endpoint
    provider, _, bare = model.partition("/")
    lookups: list[tuple[str, dict[str, Any]]] = [(model, {"provider_api_url": endpoint})] if endpoint else []
    lookups.append((bare, {"provider_id": provider}) if bare else (model, {}))
    if model.startswith("text-embedding-"):  # the table does not find their maker by name
        lookups.append((model, {"provider_id": "openai"}))
    context = {key: value for key, value in (("service_tier", offer.tier), ("speed", offer.speed)) if value}
    cached = {"cache_read_tokens": read, "cache_write_tokens": written}
    for name, where in lookups:
        with contextlib.suppress(LookupError, ValueError):
            usage = Usage(input_tokens=prompt, output_tokens=reply, **cached, **(apart or {}))
            return calc_price(usage, name, price_context=context, **where)
    return None
