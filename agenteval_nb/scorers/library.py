"""What the scorers of `text` and `trajectory` have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..model.errors import InputError, suggestion
from ..model.score import Score
from ..model.suite import EvaluationContext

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
        config = context.config
        return Score(
            measure.__name__,
            float(value),
            bool(value >= config.threshold),
            explanation,
            required=config.required,
            evaluator_type="builtin",
            metadata=details[0] if details else {},
        )

    LIBRARY[measure.__name__] = scorer
    return scorer


def reference_scorer(measure: Measure) -> LibraryScorer:
    """Like `library_scorer`, for one that compares the answer with a reference."""
    scorer = library_scorer(measure)
    scorer.uses_reference = True  # type: ignore[attr-defined]
    return scorer


def check_settings(scorer: Any, config: dict[str, Any]) -> None:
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
