"""What a model call costs, and a run's spend as it happens."""

import contextlib
import datetime
import functools
import itertools
import math
import numbers
import threading
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlsplit

lazy from genai_prices import Usage, calc_price
lazy from genai_prices.types import PriceCalculation, TieredPrices

from .._util.errors import OptionError
from .._util.network import is_loopback
from ..model.span import Span
from .scope import Scope
from .usage import BILLED, Json

ANY_MODEL = "*"
OLLAMA_PORT = 11434
_DECIDE_RATES = ("endpoint", "service_tier", "speed", "provider")
_LOCAL_SERVERS = ("ollama", "vllm", "llama.cpp", "llamacpp", "lmstudio", "lm_studio")  # which charge nothing
ESTIMATE = "estimated_cost"  # the attribute of a cut-off call that says what the budget was charged
_CHARACTERS_PER_TOKEN = 4
_MOST_GUESSES = 10  # the estimates that a budget may rest on, with no whole call to go by
_USUAL_REPLY_TOKENS = 1000  # assumed of a cut-off call until one to the same model has finished
Prices = Mapping[str, Sequence[float]]


def price_call(span: Span, prices: Prices, at: float | None = None) -> float | None:
    """Return a model call's cost in dollars, or None if its tokens or its model's price are unknown.

    Args:
        span: The call. One that failed without reporting tokens costs nothing.
        prices: Dollars per million input and output tokens, by model. They go before a cost that the
            provider stated, and that before the bundled table.
        at: When it was made, in seconds since 1970, if not just now.
    """
    notes = span.attributes or {}
    served = _text(notes, "response_model")
    given = prices.get(span.name) or prices.get(served or ANY_MODEL) or prices.get(ANY_MODEL)
    is_local = _text(notes, "provider") in _LOCAL_SERVERS and not span.name.endswith("cloud")
    if is_local if given is None else not any(given):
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
    endpoint, tier, speed, provider = (_text(notes, name) for name in _DECIDE_RATES)
    offer = Offer(span.name, endpoint, tier, speed, provider, int(at // _PERIOD_SECONDS) if at else None)
    inner_calls = notes["inner_calls"] if type(notes.get("inner_calls")) is list else ()
    own = [(getattr(span, field) or 0) - sum(call.get(field, 0) for call in inner_calls) for field in BILLED]
    cost = _listed(offer, served, own, apart)
    for call in inner_calls:
        more = _listed(
            offer._replace(model=call["model"]), served, [call.get(field, 0) for field in BILLED], None
        )
        cost = None if cost is None or more is None else cost + more
    return cost


def _listed(
    offer: Offer, served: str | None, counts: list[int], apart: Mapping[str, int] | None
) -> float | None:
    """Return the price of the model that was asked for or, as for a deployment, of the one that answered."""
    prompt, reply, read, written = counts
    listed = listed_price(offer, prompt, reply, read, written, apart)
    if listed is None and served:
        return listed_price(offer._replace(model=served), prompt, reply, read, written, apart)
    return listed


def _text(notes: Json, name: str) -> str | None:
    value = notes.get(name)
    return value if type(value) is str else None


def prices_of(price: object, model: str | None) -> dict[str, list[float]]:
    """Return a `price=` argument by model. Without a `model`, one pair is for every model."""
    by_model: Mapping[str, Any] = (
        {} if price is None else price if isinstance(price, Mapping) else {model or ANY_MODEL: price}
    )
    for pair in by_model.values():
        amounts = pair if isinstance(pair, list | tuple) else ()
        if len(amounts) != 2 or not all(
            isinstance(a, numbers.Real) and not isinstance(a, bool) and 0 <= float(a) <= 1e9 for a in amounts
        ):
            raise OptionError(
                "price must be (input, output) dollars per million tokens, or a dict of such pairs by "
                f"model, but is {price!r}."
            )
    return {name: [float(amount) for amount in pair] for name, pair in by_model.items()}


def is_priced(model: str, prices: Prices) -> bool:
    """Whether calls to `model` can be priced."""
    return price_call(Span("llm", model, input_tokens=1), prices) is not None


@functools.lru_cache(maxsize=256)
def runs_locally(endpoint: str, model: str | None) -> bool:
    """Whether a chat model runs on this machine. One with a listed price is taken to be behind a proxy."""
    with contextlib.suppress(ValueError):
        url = urlsplit(endpoint)
        if is_loopback(url.hostname or "") and not (
            url.path.endswith("/embeddings") or f"{model}".endswith("cloud")
        ):
            return url.port == OLLAMA_PORT or not is_priced(model or "", {})
    return False


_PERIOD_SECONDS = 1800  # listed prices change with the date and the time of day, on the half hour


class Offer(NamedTuple):
    """What decides a call's rates. `tier` and `speed` are the provider's `service_tier` and `speed`.

    `period` counts half hours since 1970, and is by default the present one.
    """

    model: str
    endpoint: str | None = None
    tier: str | None = None
    speed: str | None = None
    provider: str | None = None
    period: int | None = None


class _Rates(NamedTuple):
    """Dollars for a call and for each token. `read` and `written` are on top of `prompt`."""

    call: Decimal
    prompt: Decimal
    reply: Decimal
    read: Decimal
    written: Decimal
    longest_prompt: float


def listed_price(
    offer: Offer, prompt: int, reply: int, read: int, written: int, apart: Mapping[str, int] | None
) -> float | None:
    """Return a call's cost in dollars, or None if the table has none for it.

    Args:
        offer: The model, and where and how it was served.
        prompt: All input tokens, of which `read` came from the provider's cache and `written` went to it.
        reply: All output tokens.
        apart: Counts that have prices of their own, by the table's names.
    """
    rates = _rates(offer, offer.period or int(time.time() // _PERIOD_SECONDS))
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
    probes = ((0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1))
    found = [
        each for each in itertools.takewhile(bool, (look_up(offer, *tokens) for tokens in probes)) if each
    ]
    if len(found) < len(probes):
        return None
    call, prompt, reply, read, written = (each.total_price for each in found)
    tiered = [price for price in vars(found[0].model_price).values() if isinstance(price, TieredPrices)]
    longest = min((tier.start for price in tiered for tier in price.tiers), default=math.inf)
    return _Rates(call, prompt - call, reply - call, read - prompt, written - prompt, longest)


def look_up(
    offer: Offer, prompt: int, reply: int, read: int, written: int, apart: Mapping[str, int] | None = None
) -> PriceCalculation | None:
    """Return the table's calculation, or None. Hosts charge differently, so the endpoint's goes first."""
    model, endpoint = offer.model, offer.endpoint
    provider, _, bare = model.partition("/")
    lookups: list[tuple[str, Json]] = [(model, {"provider_api_url": endpoint})] if endpoint else []
    lookups += [(model, {"provider_id": offer.provider})] if offer.provider else []
    lookups.append((bare, {"provider_id": provider}) if bare else (model, {}))
    if model.startswith("text-embedding-"):  # the table does not find their maker by name
        lookups.append((model, {"provider_id": "openai"}))
    context = {key: value for key, value in (("service_tier", offer.tier), ("speed", offer.speed)) if value}
    when = (
        offer.period and datetime.datetime.fromtimestamp(offer.period * _PERIOD_SECONDS, datetime.UTC)
    ) or None
    cached = {"cache_read_tokens": read, "cache_write_tokens": written}
    for name, where in lookups:
        with contextlib.suppress(LookupError, ValueError):
            usage = Usage(input_tokens=prompt, output_tokens=reply, **cached, **(apart or {}))
            return calc_price(usage, name, price_context=context, genai_request_timestamp=when, **where)
    return None


class CostMeter:
    """Prices each model call of a run, whoever made it, and keeps the total.

    Attributes:
        model: The model that `llm_call` assumes.
        spent: Dollars so far, with estimates for calls that were cut off. Replayed calls add nothing.
        other: The parts of `spent` that no trial has: `unattributed`, and `nested` for runs inside trials.
        other_unknown: Whether some of that spend could not be worked out.
        calls: How many model calls and stated costs it has seen.
        unpriced: The name of a trial's call whose cost could not even be estimated, if there was one.
        outer: The meter of the run in one of whose trials this run was started.
    """

    def __init__(self, model: str | None = None, prices: Prices | None = None) -> None:
        self.model = model
        self.prices = prices or {}
        self.spent = 0.0
        self.other: dict[str, float] = {}
        self.other_unknown = False
        self.calls = 0
        self.unpriced: str | None = None
        self.outer: CostMeter | None = None
        self._guesses = 0
        self._by_model: dict[str, tuple[float, int]] = {}  # the dollars and number of whole calls
        self._lock = threading.Lock()

    def charge(self, scope: Scope, span: Span) -> None:
        """Price a finished model call, and count it."""
        if span.cost_usd is None:
            span.cost_usd = price_call(span, self.prices)
        self.count(span)
        scope.charged(span)

    def count(self, span: Span) -> None:
        """Count a model call that has been priced, or could not be, in place of any estimate of it."""
        notes = span.attributes or {}
        earlier, cost, estimate = notes.pop(ESTIMATE, 0.0), span.cost_usd, None
        if span.replayed:
            cost = 0.0
        elif cost is None and notes.get("incomplete") and (estimate := self._estimate(span)) is not None:
            notes[ESTIMATE] = estimate
            self._guesses += span.name not in self._by_model and not earlier
            if self._guesses >= _MOST_GUESSES:
                self.unpriced = span.name
        elif cost is None:
            self.unpriced = span.name
        if cost:
            with self._lock:
                dollars, calls = self._by_model.get(span.name, (0.0, 0))
                self._by_model[span.name] = (dollars + cost, calls + 1)
        self._add((cost or estimate or 0.0) - earlier, cost or 0.0, cost is None)

    def _estimate(self, span: Span) -> float | None:
        """Return the mean cost of the model's whole calls, or what this one's text suggests if more."""
        dollars, calls = self._by_model.get(span.name, (0.0, 0))
        prompt = span.input_tokens or len(span.input or "") // _CHARACTERS_PER_TOKEN
        reply = max(len(span.output or "") // _CHARACTERS_PER_TOKEN, 0 if calls else _USUAL_REPLY_TOKENS)
        notes = {key: value for key, value in (span.attributes or {}).items() if key != "incomplete"}
        guess = Span("llm", span.name, input_tokens=prompt, output_tokens=reply, attributes=notes)
        by_size = price_call(guess, self.prices)
        return max(dollars / calls, by_size or 0.0) if calls else by_size

    def add(self, dollars: float) -> None:
        """Count money spent."""
        self._add(dollars, dollars, False)

    def add_batch(self, spent: float, calls: int, other: Mapping[str, float]) -> None:
        """Count what another process has spent on this run since it last reported."""
        with self._lock:
            for part, dollars in other.items():
                self.other[part] = self.other.get(part, 0.0) + dollars
        self._add(spent, spent, False, calls)

    def add_other(self, part: str, charged: float, known: float, unknown: bool) -> None:
        """Count spend that no trial has: what the budget is `charged`, and how much of that is `known`."""
        with self._lock:
            if known:
                self.other[part] = self.other.get(part, 0.0) + known
            self.other_unknown |= unknown
        self._add(charged, known, unknown)

    def _add(self, charged: float, known: float, unknown: bool, calls: int = 1) -> None:
        with self._lock:
            self.spent += charged
            self.calls += calls
        if self.outer is not None:
            self.outer.add_other("nested", charged, known, unknown)
