"""The judges of `pairwise`. A trial's output is one run's answer, and its reference is the other's."""

from collections.abc import Callable
from typing import Any

from ..._util.async_calls import is_async, signature_of
from ..._util.errors import InputError
from ..._util.values import detach, quote
from ...model.score import Score
from ..protocol import TrialContext
from .judge import Judge, JudgeResponse
from .material import Material
from .opinions import TIE
from .rubric_judge import LLMRubricEvaluator
from .templates import BATTLE, comparison_rubric

PAIRWISE = "pairwise"  # the name of the score: 1 if the output won, 0.5 for a tie, and 0 if it lost
CHOICES = {"first": 1.0, "tie": TIE, "second": 0.0}
Choose = Callable[[Any, Any, Any], object]
Shown = tuple[Any, Any, Any]

_BY_DEFAULT = {
    (True, False): (0.0, "The new run gave no answer, so it loses."),
    (False, True): (1.0, "The old run gave no answer, so it loses."),
    (True, True): (TIE, "Neither run gave an answer, so it is a tie."),
}


class _OfTwoAnswers(Judge):
    """Is asked only if there are two answers. One that is missing loses."""

    def grade(self, material: Material, context: TrialContext) -> Score:
        settled = _BY_DEFAULT.get((material.value is None, material.expected is None))
        if settled is None:
            return super().grade(material, context)
        return Score(self.name, settled[0], explanation=settled[1])


class ModelPreference(_OfTwoAnswers, LLMRubricEvaluator):
    """Asks a model which answer is better: by `BATTLE`, or by the same prompt with other criteria."""

    def __init__(self, complete: Callable[[str], object], criteria: str | None) -> None:
        if criteria is not None and (not isinstance(criteria, str) or not criteria.strip()):
            raise InputError(f"criteria must be text that says what is better, but is {criteria!r}.")
        if criteria and (taken := [name for name in ("{output}", "{expected}") if name in criteria]):
            raise InputError(
                f"criteria cannot use {taken[0]}, since the judge is shown two answers and no reference. "
                "It can name a key of the cases' metadata in braces."
            )
        task = f"Decide which is better by these criteria, and by nothing else:\n{(criteria or '').strip()}\n"
        super().__init__(PAIRWISE, comparison_rubric(PAIRWISE, task) if criteria else BATTLE, complete)


class FunctionPreference(_OfTwoAnswers):
    """Asks a function of `(input, first, second)`, sync or async, for one of `CHOICES`."""

    evaluator_type = "llm_judge"
    uses_reference = _asks_both_orders = True

    def __init__(self, choose: Choose) -> None:
        try:
            signature_of(choose).bind(None, None, None)
        except TypeError:
            raise InputError(
                f"choose must be a function of (input, first, second), but is {quote(choose, 80)}."
            ) from None
        except ValueError:  # it does not tell its signature
            pass

        def ask(shown: Shown) -> object:
            return choose(*shown)

        async def ask_async(shown: Shown) -> object:
            return await choose(*shown)  # type: ignore[misc]

        super().__init__(PAIRWISE, ask_async if is_async(choose) else ask, None, None, 1, None)

    def _questions(self, material: Material) -> list[Any]:
        orders = (material.value, material.expected), (material.expected, material.value)
        return [tuple(map(detach, (material.input, *order))) for order in orders]

    def _text_and_usage(self, reply: object) -> tuple[str, JudgeResponse]:
        return super()._text_and_usage(reply if isinstance(reply, str | JudgeResponse) else quote(reply, 60))

    def _read(self, reply: object, material: Material) -> Score:
        text, _ = self._text_and_usage(reply)
        choice = text.strip().lower()
        if choice not in CHOICES:
            raise ValueError(
                f'choose must return "first", "second" or "tie", but returned {quote(reply, 60)}'
            )
        return Score(self.name, CHOICES[choice], metadata={"verdict": choice})


def choices_of(score: Score) -> list[str]:
    """Return which of `CHOICES` a judge made in each order. Empty if it was not asked, or failed."""
    names = {value: choice for choice, value in CHOICES.items()}
    verdicts = score.metadata.get("order_verdicts", ()) if score.error is None else ()
    return [each if each in CHOICES else names[BATTLE.verdict_scores[each]] for each in verdicts]
