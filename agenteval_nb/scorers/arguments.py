"""The forms that a user's scorer may take, and what each of its parameters is given."""

import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from .._util.async_calls import name_of, parameters_of
from .._util.errors import InputError
from .._util.validation import read_range
from .._util.values import detach
from ..model.case import EvaluatorConfig
from ..model.experiment import Style
from ..model.score import ZERO_TO_ONE, Metric, Score
from ..model.suite import EvaluationContext, sample_of
from ..model.trial import Trial
from .builtin.matching import is_blank
from .builtin.reference import reply_of
from .evaluators import Evaluator, call_of, check_settings, is_evaluator
from .protocol import TrialContext

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
# What a parameter of each name is given, in every entry point. docs/scoring.md has the same table.
OTHER_NAMES = {
    "input": ("question", "prompt", "query", "i", "q"),
    "output": (
        *("prediction", "predicted", "pred", "y_pred", "candidate", "response", "actual", "actual_output"),
        *("completion", "hypothesis", "generated", "result", "reply", "text", "got", "out", "o"),
    ),
    "answer": (),
    "expected": (
        *("expected_output", "expected_answer", "reference", "references", "ref", "target", "label", "gold"),
        *("truth", "ground_truth", "y_true", "want", "exp", "e"),
    ),
    "metadata": (),
    "choices": (),
    "case": ("c",),
    "trial": ("t",),
    "env": (),
}
_MEANINGS = {"": "nothing"} | {
    name: value for value, names in OTHER_NAMES.items() for name in (value, *names)
}

UserScorerLike = Callable[..., Any] | Evaluator
Getter = Callable[[Trial, TrialContext], Any]


@dataclass
class NamedScorer:
    """A scorer with a name and settings of its own, as `as_scorer` returns it."""

    scorer: Any
    name: str
    config: dict[str, Any] = field(default_factory=dict)
    scale: Metric = ZERO_TO_ONE

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.scorer(*args, **kwargs)


def as_scorer(
    scorer: UserScorerLike, name: str | None = None, *, config: dict[str, Any] | None = None
) -> NamedScorer:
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
        return NamedScorer(scorer.scorer, name or scorer.name, config or scorer.config, scorer.scale)
    if not is_evaluator(scorer) and (not callable(scorer) or isinstance(scorer, type)):
        raise InputError(f"A scorer is a function or an evaluator, but got {scorer!r}.")
    own = scorer.name if is_evaluator(scorer) else name_of(scorer)
    return NamedScorer(scorer, name or own.strip("<>"), config or {})


def metric(
    function: UserScorerLike,
    name: str | None = None,
    range: tuple[float | None, float | None] | None = None,
    better: Literal["higher", "lower"] = "higher",
    unit: str | None = None,
) -> NamedScorer:
    """Make a scorer whose values are on a scale of their own, such as a grade from 1 to 10 or a word count.

    Args:
        function: A scorer in any form that returns a number.
        name: The name of its column. By default, the function's own.
        range: The lowest and the highest value. None leaves an end open, or both.
        better: Whether `higher` or `lower` values are better.
        unit: Shown after a value.

    Example:
        >>> metric(lambda output: len(output.split()), "words", (0, None), "lower").scale.best
        0.0
    """
    named = as_scorer(function, name)
    if better not in ("higher", "lower"):
        raise InputError(f"The metric {named.name} needs better='higher' or 'lower', but got {better!r}.")
    if not isinstance(unit, str | None):
        raise InputError(f"The metric {named.name} needs text as its unit, but got {unit!r}.")
    if (ends := read_range(range)) is None:
        raise InputError(
            f"The metric {named.name} needs range=(lowest, highest), with None for an open end, but got "
            f"{range!r}. If lower values are better, say better='lower'."
        )
    named.scale = Metric(named.name, ends, better, unit)
    return named


@dataclass(frozen=True)
class Form:
    """How to call a scorer on a trial.

    Attributes:
        sees_failures: Whether it takes the trial, and so is called when the agent failed too.
        uses_reference: Whether it is given the extracted answer in place of the whole output.
        is_ours: Whether it returns new `Score` objects, which need no reading or copying.
        timed_out: Gives the score of a call that ran out of time, if the scorer has its own.
    """

    call: Getter
    sees_failures: bool = False
    uses_reference: bool = False
    needs_env: bool = False
    is_ours: bool = False
    timed_out: Callable[[], Score] | None = None


def form_of(named: NamedScorer, style: Style, extracts: bool) -> Form:
    """Work out what a scorer wants to be given.

    Args:
        named: The scorer.
        style: In `evaluate` an empty reference is none. In a suite an output keeps its reasoning.
        extracts: Whether the run has `extract=`.
    """
    scorer = named.scorer
    check_settings(getattr(scorer, "function", scorer), named.config)
    if is_evaluator(scorer) or _takes_context(scorer):
        return context_form(scorer, EvaluatorConfig(name=named.name, config=named.config), style)
    by_position, by_keyword = _wanted(named)
    wanted = {*by_position, *by_keyword.values()}
    if wanted >= {"output", "answer"} and "expected" not in wanted and not extracts:
        raise InputError(
            f"The scorer {named.name} would get the output twice: answer is what extract= takes from the "
            "output. For the reference, name that parameter expected."
        )
    uses_reference = not wanted.isdisjoint(("expected", "answer"))
    getters = _getters(uses_reference and "answer" not in wanted, style)
    positional = [getters[value] for value in by_position]
    keywords = {name: getters[value] for name, value in by_keyword.items()}

    def call(trial: Trial, context: TrialContext) -> Any:
        values = [get(trial, context) for get in positional]
        return scorer(*values, **{name: get(trial, context) for name, get in keywords.items()})

    def call_with_texts(trial: Trial, context: TrialContext) -> Any:
        """Most scorers compare two texts, which need no copying."""
        answer, expected = trial.answer, trial.expected
        if type(answer) is str is type(expected) and expected.strip():
            return scorer(answer, expected)
        return call(trial, context)

    is_pair = positional == [getters["answer"], getters["expected"]] and not keywords
    return Form(call_with_texts if is_pair else call, "trial" in wanted, uses_reference, "env" in wanted)


def context_form(scorer: Any, config: EvaluatorConfig, style: Style) -> Form:
    """Return how to call an evaluator, or a function of an `EvaluationContext`."""
    evaluate = call_of(scorer) if is_evaluator(scorer) else scorer
    uses_reference = getattr(scorer, "uses_reference", False)

    def call(trial: Trial, _: TrialContext) -> Any:
        sample = sample_of(trial, trial.answer if uses_reference else output_of(trial, style))
        return evaluate(EvaluationContext(case=trial.case, sample=sample, config=config))

    return Form(call, uses_reference=uses_reference)


def output_of(trial: Trial, style: Style) -> Any:
    """Return the output that scorers are shown."""
    return trial.output if trial.answer is trial.output or style == "suite" else reply_of(trial)


def _takes_context(scorer: Callable[..., Any]) -> bool:
    parameters = parameters_of(scorer)
    return bool(parameters) and (
        parameters[0].name in ("context", "ctx") or "EvaluationContext" in str(parameters[0].annotation)
    )


def _wanted(named: NamedScorer) -> tuple[list[str], dict[str, str]]:
    """Return the values to pass by position, and those to pass under each keyword."""
    parameters = parameters_of(named.scorer)
    fixed = [p for p in parameters if p.kind not in _VARIADIC]
    required = [p for p in fixed if p.default is p.empty]
    lone = required[0] if len(required) == 1 and required[0].kind in _POSITIONAL else None
    given: dict[str, str] = {}
    for parameter in fixed:
        if parameter.name == "choices" and parameter not in required and parameter.default is not None:
            continue  # the scorer's own setting
        if parameter.name in OTHER_NAMES:
            given[parameter.name] = parameter.name
        elif parameter is lone:
            given[parameter.name] = "output"
        elif parameter in required:
            given[parameter.name] = _meaning(named, parameter.name, given)
    if lone is not None and lone.name != "output" == given[lone.name]:
        given.pop("output", None)
    leading = list(itertools.takewhile(lambda p: p.name in given and p.kind in _POSITIONAL, fixed))
    by_position = [given.pop(parameter.name) for parameter in leading]
    taken = {*by_position, *given.values()}
    has_other_name = any(p.name not in OTHER_NAMES for p in required)
    if any(p.kind is p.VAR_KEYWORD for p in parameters) and "trial" not in taken and not has_other_name:
        given |= {name: name for name in ("input", "output", "expected") if name not in taken}
    return (by_position, given) if by_position or given else (["output"], {})


def _meaning(named: NamedScorer, name: str, earlier: dict[str, str]) -> str:
    meaning = _MEANINGS.get(name.strip("_"))
    others = [*earlier.values(), *(p.name for p in parameters_of(named.scorer) if p.default is p.empty)]
    if meaning is None or (meaning != "nothing" and meaning in others):
        problem = "that nothing fills" if meaning is None else f"that would be a second {meaning}"
        raise InputError(
            f"The scorer {named.name} has a parameter {name!r} {problem}. "
            f"Name its parameters from: {', '.join(OTHER_NAMES)}; or take one named context."
        )
    return meaning


def _getters(output_is_answer: bool, style: Style) -> dict[str, Getter]:
    """Scorers are given copies, so that one cannot change what the next sees or what is reported."""

    def answer(trial: Trial, _: TrialContext) -> Any:
        return detach(trial.answer)

    def expected(trial: Trial, _: TrialContext) -> Any:
        return None if style == "evaluate" and is_blank(trial.expected) else detach(trial.expected)

    return {
        "input": lambda trial, _: detach(trial.input),
        "output": answer if output_is_answer else lambda trial, _: detach(output_of(trial, style)),
        "answer": answer,
        "expected": expected,
        "metadata": lambda trial, _: detach(trial.metadata),
        "choices": lambda trial, _: detach(trial.cases.get("choices", trial.row)),
        "case": lambda trial, _: trial.case,
        "trial": lambda trial, _: trial,
        "env": lambda _, context: context.env,
        "nothing": lambda *_: None,
    }
