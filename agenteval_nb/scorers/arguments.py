"""The forms that a scorer may take, and how each is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._util.async_calls import name_of, parameters_of
from .._util.errors import InputError
from .._util.values import detach
from ..model.case import EvaluatorConfig
from ..model.suite import EvaluationContext, sample_of
from ..model.trial import Trial
from .builtin.matching import is_blank
from .evaluators import call_of, check_settings, is_evaluator

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_NAMES = ("input", "output", "expected", "metadata", "case", "trial")


@dataclass
class NamedScorer:
    """A scorer with a name and settings of its own, as `as_scorer` returns it."""

    scorer: Any
    name: str
    config: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.scorer(*args, **kwargs)

    def written_names(self) -> set[str]:
        """Return the texts in its code. A scorer that returns a dict or a `Score` names its scores there."""
        code = getattr(inspect.unwrap(self.scorer), "__code__", None) if callable(self.scorer) else None
        groups = [value if type(value) is tuple else (value,) for value in (code.co_consts if code else ())]
        return {text for group in groups for text in group if type(text) is str}


def as_scorer(scorer: Any, name: str | None = None, *, config: dict[str, Any] | None = None) -> NamedScorer:
    """Give a scorer a name, or give an evaluator its settings.

    Args:
        scorer: A function of `(case, trial)`, of any of `input`, `output` and `expected`, or of a
            `context`; or an evaluator. It may be async.
        name: The name of its column. By default, the scorer's own.
        config: What a scorer of a context finds in `context.config.config`.

    Example:
        >>> as_scorer(lambda case, trial: 0.5, name="half").name
        'half'
    """
    if isinstance(scorer, NamedScorer):
        return NamedScorer(scorer.scorer, name or scorer.name, config or scorer.config)
    if not is_evaluator(scorer) and (not callable(scorer) or isinstance(scorer, type)):
        raise InputError(f"A scorer is a function or an evaluator, but got {scorer!r}.")
    own = scorer.name if is_evaluator(scorer) else name_of(scorer)
    return NamedScorer(scorer, name or own.strip("<>"), config or {})


@dataclass(frozen=True)
class Form:
    """How to call a scorer on a trial.

    Attributes:
        sees_failures: Whether it takes the trial, and so is called when the agent failed too.
        uses_reference: Whether it is given the extracted answer in place of the whole output.
    """

    call: Callable[[Trial], Any]
    sees_failures: bool = False
    uses_reference: bool = False


def form_of(named: NamedScorer, blank_is_absent: bool) -> Form:
    """Work out what a scorer wants to be given.

    Args:
        named: The scorer.
        blank_is_absent: Whether an empty reference means that there is none, as in `evaluate`.
    """
    scorer = named.scorer
    check_settings(getattr(scorer, "function", scorer), named.config)
    if is_evaluator(scorer) or _takes_context(scorer):
        config = EvaluatorConfig(name=named.name, config=named.config)
        evaluate = call_of(scorer) if is_evaluator(scorer) else scorer
        uses_reference = getattr(scorer, "uses_reference", False)
        return Form(lambda trial: evaluate(context_of(trial, config, uses_reference)), False, uses_reference)
    by_position, by_keyword = _wanted(named, blank_is_absent)
    wanted = {*by_position, *by_keyword}
    uses_reference = "expected" in wanted
    getters = _getters(uses_reference, blank_is_absent)
    positional, keywords = (
        [getters[name] for name in by_position],
        {name: getters[name] for name in by_keyword},
    )
    if by_position == ["output", "expected"] and not keywords:
        return Form(_on_texts(scorer, *positional), False, True)
    if len(positional) == 2 and not keywords:
        first, second = positional
        return Form(lambda trial: scorer(first(trial), second(trial)), "trial" in wanted, uses_reference)
    return Form(
        lambda trial: scorer(
            *[get(trial) for get in positional], **{k: get(trial) for k, get in keywords.items()}
        ),
        "trial" in wanted,
        uses_reference,
    )


def _on_texts(scorer: Callable[[Any, Any], Any], *getters: Callable[[Trial], Any]) -> Callable[[Trial], Any]:
    """The commonest form by far: two texts, which need no copying."""

    def call(trial: Trial) -> Any:
        answer, expected = trial.answer, trial.expected
        if type(answer) is str and type(expected) is str and expected.strip():
            return scorer(answer, expected)
        return scorer(getters[0](trial), getters[1](trial))

    return call


def context_of(trial: Trial, config: EvaluatorConfig, uses_reference: bool) -> EvaluationContext:
    """Show a trial to an evaluator."""
    sample = sample_of(trial, trial.answer if uses_reference else trial.output)
    return EvaluationContext(case=trial.case, sample=sample, config=config)


def _takes_context(scorer: Callable[..., Any]) -> bool:
    parameters = parameters_of(scorer)
    return bool(parameters) and (
        parameters[0].name in ("context", "ctx") or "EvaluationContext" in str(parameters[0].annotation)
    )


def _wanted(named: NamedScorer, prefer_trial: bool) -> tuple[list[str], list[str]]:
    """Return what to pass by position, and what by keyword."""
    parameters = parameters_of(named.scorer)
    fixed = [p for p in parameters if p.kind not in _VARIADIC]
    known = [p for p in fixed if p.name in _NAMES]
    unknown = [p for p in fixed if p.name not in _NAMES and p.default is p.empty]
    if not unknown:
        leading = [p.name for p, q in zip(fixed, known) if p is q and p.kind in _POSITIONAL]
        keywords = [p.name for p in known if p.name not in leading]
        if any(p.kind is p.VAR_KEYWORD for p in parameters) and "trial" not in leading + keywords:
            keywords += [name for name in _NAMES[:3] if name not in leading + keywords]
        return (leading, keywords) if leading or keywords else (["output"], [])
    required = [p.name for p in fixed if p.default is p.empty and p.kind in _POSITIONAL]
    if len(required) == 1 and len(unknown) == 1 and unknown[0].kind in _POSITIONAL:
        return ["output"], [p.name for p in known if p.name != "output"]
    if len(required) == 2 and all(p.kind in _POSITIONAL for p in unknown):
        first, second = (name.lstrip("_")[:1] for name in required)
        if first == "c" or required[1] in ("t", "trial", "_trial"):
            return ["case", "trial"], []
        if (
            {"input", "metadata"}.isdisjoint(required)
            and required[0] != "expected"
            and required[1] != "output"
        ):
            by_reference = first in ("o", "a", "p") or second in ("e", "r") or not prefer_trial
            return ["output", "expected"] if by_reference else ["case", "trial"], []
    raise InputError(
        f"The scorer {named.name} has a parameter {unknown[0].name!r} that nothing fills. "
        f"Name its parameters from: {', '.join(_NAMES)}; or take one named context."
    )


def _getters(uses_reference: bool, blank_is_absent: bool) -> dict[str, Callable[[Trial], Any]]:
    """Scorers are given copies, so that one cannot change what the next sees or what is reported."""

    def output(trial: Trial) -> Any:
        value = trial.answer if uses_reference else trial.output
        return value if type(value) is str else detach(value)

    def expected(trial: Trial) -> Any:
        value = trial.expected
        if blank_is_absent and is_blank(value):
            return None
        return value if type(value) is str else detach(value)

    return {
        "input": lambda trial: detach(trial.input),
        "output": output,
        "expected": expected,
        "metadata": lambda trial: detach(trial.metadata),
        "case": lambda trial: trial.case,
        "trial": lambda trial: trial,
    }
