"""A run's spend, as it happens."""

from __future__ import annotations

import threading

from ..model.scope import Scope
from ..model.span import Span
from .prices import Prices, price_call


class Meter:
    """Prices each model call of a run, whoever made it, and keeps the total.

    Attributes:
        model: The model that `llm_call` assumes.
        spent: Dollars so far. Calls replayed from a cache add nothing.
        calls: How many model calls and stated costs it has seen.
        unpriced: The name of a call whose cost could not be worked out, if there was one.
    """

    def __init__(self, model: str | None = None, prices: Prices | None = None) -> None:
        self.model = model
        self.prices = prices or {}
        self.spent = 0.0
        self.calls = 0
        self.unpriced: str | None = None
        self._lock = threading.Lock()

    def charge(self, scope: Scope, span: Span) -> None:
        """Price a finished model call, and count it."""
        if span.cost_usd is None:
            span.cost_usd = price_call(span, self.prices)
        self.count(span)
        scope.charged(span)

    def count(self, span: Span) -> None:
        """Count a model call that has been priced, or could not be."""
        if span.cost_usd is None and not span.replayed:
            self.unpriced = span.name
        self.add(0.0 if span.replayed else span.cost_usd or 0.0)

    def add(self, dollars: float) -> None:
        """Count money spent."""
        with self._lock:
            self.spent += dollars
            self.calls += 1
