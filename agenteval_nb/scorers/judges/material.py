"""What a judge can be shown of one answer, whether it comes from a run or from an `EvaluationContext`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._util.async_calls import name_of, parameters_of
from ..._util.values import detach
from ...model.case import EvaluatorConfig
from ...model.suite import EvaluationContext, sample_of
from ...model.trial import Trial
from ..arguments import OTHER_NAMES
from ..builtin.documents import NotFound, Source, texts_of
from ..builtin.matching import as_text, is_blank

_GIVEN = {"context": "context", "ctx": "context"} | {
    name: value
    for value in ("case", "input", "output", "expected", "metadata")
    for name in (value, *OTHER_NAMES[value])
}


@dataclass(slots=True)
class Material:
    """An answer with its case.

    Attributes:
        context: Builds what evaluators are given, which most judges do not need.
        retrieved: Finds the texts that were retrieved, or raises `NotFound`.
        value: A trial's output as the agent gave it, which may not be text.
    """

    input: Any
    output: str
    expected: Any
    metadata: Mapping[str, Any]
    config: EvaluatorConfig
    context: Callable[[], EvaluationContext]
    retrieved: Callable[[Source], list[str]]
    value: object = None

    @classmethod
    def of_trial(cls, trial: Trial, output: object, config: EvaluatorConfig) -> Material:
        """Take it from a trial, whose output or answer is `output`."""

        def context() -> EvaluationContext:
            return EvaluationContext(case=trial.case, sample=sample_of(trial, output), config=config)

        shown = trial.input, as_text(output), trial.expected, trial.metadata
        return cls(*shown, config, context, lambda source: source.texts(trial), output)

    @classmethod
    def of_context(cls, context: EvaluationContext) -> Material:
        """Take it from what an evaluator is given."""
        case = context.case
        shown = case.input, context.sample.output, case.expected_output, case.metadata
        return cls(*shown, context.config, lambda: context, lambda _: texts_of(case.retrieved_docs))

    def documents(self, source: Source) -> object:
        """Return what was retrieved, laid out for a prompt, or else the `context` of the case's metadata."""
        try:
            texts = self.retrieved(source)
        except NotFound:
            if source.tool is not None or is_blank(self.metadata.get("context")):
                raise
            return self.metadata["context"]
        return "\n\n".join(f"[{nth}] {text}" for nth, text in enumerate(texts, 1)) or "Nothing was retrieved."

    def filled(self, value: object) -> Any:
        """Return a setting's value. A function is called, with what its parameters name."""
        if not callable(value) or isinstance(value, type):
            return value
        required = [p for p in parameters_of(value) if p.default is p.empty]
        named = [p for p in required if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        given = {p.name: self._given(p.name, name_of(value)) for p in named}
        by_position = [given.pop(p.name) for p in named if p.kind is not p.KEYWORD_ONLY]
        return value(*by_position, **given)

    def _given(self, parameter: str, function: str) -> Any:
        name = _GIVEN.get(parameter)
        if name is None:
            raise ValueError(
                f"The function {function} in extra has a parameter {parameter!r} that nothing fills. "
                f"Name its parameters from: {', '.join(dict.fromkeys(_GIVEN.values()))}."
            )
        if name in ("context", "case"):
            return self.context() if name == "context" else self.context().case
        return detach(getattr(self, name))
