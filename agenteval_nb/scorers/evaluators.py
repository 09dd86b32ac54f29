"""Evaluators, which score a context, and the registry in which cases name them."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from ..model.calls import is_async, wait_for
from ..model.errors import InputError, suggestion
from ..model.score import Score
from ..model.suite import EvaluationContext
from ..model.version import __version__
from .library import LIBRARY
from .reading import read_scores


class Evaluator(Protocol):
    """Anything with a name that scores a context. It may also have `version` and an async `aevaluate`."""

    name: str

    def evaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the scores of one answer."""


class CallableEvaluator:
    """An evaluator made of a function, sync or async, from a context to a `Score` or a list of them.

    Each score passes if its value reaches the case's threshold, and is required if the case says so.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[EvaluationContext], Any],
        evaluator_type: str = "custom",
        version: str | None = None,
    ) -> None:
        self.name = name
        self.function = function
        self.evaluator_type = evaluator_type
        self.version = version
        self.uses_reference = getattr(function, "uses_reference", False)
        if is_async(function):
            self.aevaluate = self._aevaluate

    def evaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the scores of one answer."""
        result = self.function(context)
        return self._judged(wait_for(result) if inspect.isawaitable(result) else result, context)

    async def _aevaluate(self, context: EvaluationContext) -> list[Score]:
        return self._judged(await self.function(context), context)

    def _judged(self, result: Any, context: EvaluationContext) -> list[Score]:
        config = context.config
        return [
            dataclasses.replace(
                score,
                evaluator_type=self.evaluator_type,
                passed=not score.skipped and score.error is None and bool(score.value >= config.threshold),
                required=config.required and not score.skipped,
            )
            for score in read_scores(result, self.name)
        ]

    def __repr__(self) -> str:
        return f"CallableEvaluator({self.name!r})"


def call_of(evaluator: Any) -> Callable[[EvaluationContext], list[Score] | Awaitable[list[Score]]]:
    """Return the method by which a run asks an evaluator for scores."""
    return getattr(evaluator, "aevaluate", None) or evaluator.evaluate


class EvaluatorRegistry:
    """The evaluators that cases can ask for by name."""

    def __init__(self, evaluators: Iterable[Evaluator] = ()) -> None:
        self._evaluators: dict[str, Evaluator] = {}
        for evaluator in evaluators:
            self.register(evaluator)

    def register(self, evaluator: Evaluator, replace: bool = False) -> None:
        """Add an evaluator under its name. A name already taken is an error, unless `replace` is set."""
        if not is_evaluator(evaluator):
            raise InputError(
                f"{evaluator!r} is not an evaluator. Wrap a function as CallableEvaluator(name, function)."
            )
        if evaluator.name in self._evaluators and not replace:
            raise InputError(
                f"An evaluator named {evaluator.name!r} is already registered. Pass replace=True."
            )
        self._evaluators[evaluator.name] = evaluator

    def get(self, name: str) -> Evaluator:
        """Return the evaluator of that name."""
        if name not in self._evaluators:
            raise InputError(
                f"No evaluator named {name!r} is registered.{suggestion(name, self._evaluators)}"
            )
        return self._evaluators[name]

    def names(self) -> tuple[str, ...]:
        """Return the registered names, sorted."""
        return tuple(sorted(self._evaluators))

    def __repr__(self) -> str:
        return f"EvaluatorRegistry({', '.join(self.names())})"


def is_evaluator(thing: Any) -> bool:
    """Whether `thing` has an evaluator's name and method."""
    return hasattr(thing, "name") and (hasattr(thing, "evaluate") or hasattr(thing, "aevaluate"))


def default_registry() -> EvaluatorRegistry:
    """Return a new registry that holds the scorers of `scorers.text` and `scorers.trajectory`."""
    return EvaluatorRegistry(
        CallableEvaluator(name, function, "builtin", __version__) for name, function in LIBRARY.items()
    )
