"""Evaluators, which score a context, and the registry in which cases name them."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol, TypeGuard

from .._util.async_calls import is_async, wait_for
from .._util.errors import InputError, suggestion
from .._util.version import __version__
from ..model.score import Score
from ..model.suite import EvaluationContext
from .protocol import apply_threshold, read_scores

Measure = Callable[[EvaluationContext], tuple[float, str] | tuple[float, str, dict[str, Any]]]
LibraryScorer = Callable[[EvaluationContext], Score]

LIBRARY: dict[str, LibraryScorer] = {}
_SWITCHES = ("full_match", "case_insensitive")
_SETTINGS = (
    *("reference", "embed_fn", "pattern", "min", "max", "rel_tol", "abs_tol", "allowed_tools"),
    *("baseline_latency_ms", "baseline_cost_usd", *_SWITCHES),
)


def library_scorer(measure: Measure) -> LibraryScorer:
    """Turn a function that returns a value and its explanation into a registered scorer."""

    @functools.wraps(measure, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def scorer(context: EvaluationContext) -> Score:
        value, explanation, *details = measure(context)
        score = Score(measure.__name__, float(value), explanation=explanation, evaluator_type="builtin")
        score.metadata = details[0] if details else {}
        return apply_threshold(score, context.config.threshold, context.config.required)

    LIBRARY[measure.__name__] = scorer
    return scorer


def reference_scorer(measure: Measure) -> LibraryScorer:
    """Like `library_scorer`, for one that compares the answer with a reference."""
    scorer = library_scorer(measure)
    scorer.uses_reference = True  # type: ignore[attr-defined]
    return scorer


def check_settings(scorer: object, config: dict[str, Any]) -> None:
    """Refuse a setting that none of these scorers has, or that would be misread."""
    name = getattr(scorer, "__name__", "")
    if not config or name not in LIBRARY or LIBRARY[name] is not scorer:
        return
    for key, value in config.items():
        if key not in _SETTINGS:
            hint = suggestion(key, _SETTINGS) or f" The built-in scorers take {', '.join(_SETTINGS)}."
            raise InputError(f"{name} has no setting {key!r}.{hint}")
        if key in _SWITCHES and value not in (True, False, None):
            raise InputError(f"{name}'s {key} must be true or false, but is {value!r}.")


def reference_of(context: EvaluationContext) -> Any:
    """Return the evaluator's own `reference`, or else the case's expected output."""
    reference = context.config.config.get("reference")
    if reference is None:
        reference = context.case.expected_output
    if reference is None:
        raise ValueError(f"{context.config.name} needs config['reference'] or the case's expected_output.")
    return reference


def setting(context: EvaluationContext, key: str) -> Any:
    """Return a setting that the scorer cannot do without."""
    value = context.config.config.get(key)
    if value is None or value == "":
        raise ValueError(
            f"{context.config.name} needs config[{key!r}]. Give it in the case's evaluators, "
            f"or as as_scorer(scorer, config={{{key!r}: ...}})."
        )
    return value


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

    def _judged(self, result: object, context: EvaluationContext) -> list[Score]:
        scores = read_scores(result, self.name)
        for score in scores:
            score.evaluator_type = self.evaluator_type
            apply_threshold(score, context.config.threshold, context.config.required)
        return scores

    def __repr__(self) -> str:
        return f"CallableEvaluator({self.name!r})"


def call_of(evaluator: Evaluator) -> Callable[[EvaluationContext], list[Score] | Awaitable[list[Score]]]:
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


def is_evaluator(thing: object) -> TypeGuard[Evaluator]:
    """Whether `thing` has an evaluator's name and method."""
    return hasattr(thing, "name") and (hasattr(thing, "evaluate") or hasattr(thing, "aevaluate"))


def default_registry() -> EvaluatorRegistry:
    """Return a new registry that holds the scorers of `scorers.text` and `scorers.trajectory`."""
    return EvaluatorRegistry(
        CallableEvaluator(name, function, "builtin", __version__) for name, function in LIBRARY.items()
    )
