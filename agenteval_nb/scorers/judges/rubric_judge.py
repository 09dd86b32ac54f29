"""The judge that grades by a rubric, and where the rubric's placeholders get their values."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._util.errors import InputError
from ...model.caseset import CaseSet
from ...model.configs import RetryPolicy
from ...model.score import Score
from ..builtin.documents import Source
from ..builtin.matching import is_blank
from .judge import Judge
from .material import Material
from .rubrics import GRADED, RubricTemplate, metadata_key


class LLMRubricEvaluator(Judge):
    """A judge that grades by a rubric. Register it, or put it straight into `scorers=`.

    Args:
        name: The name of its score.
        template: The rubric, such as `FACTUALITY` or what `make_rubric` returns.
        complete_fn: Sends a prompt to a model, sync or async, and returns text or a `JudgeResponse`.
        version: Recorded on each score.
        retry: How a failed call or an unclear reply is repeated, for each sample. By default the run's.
        samples: How many times to ask. The value is the mean, and their agreement is recorded.
        timeout: Seconds for each call. By default the run's timeout, or else 120.
    """

    evaluator_type = "llm_rubric"

    def __init__(
        self,
        name: str,
        template: RubricTemplate,
        complete_fn: Callable[[str], Any],
        version: str | None = None,
        retry: RetryPolicy | int | None = None,
        samples: int = 1,
        timeout: float | None = None,
    ) -> None:
        super().__init__(name, complete_fn, version, retry, samples, timeout)
        if not isinstance(template, RubricTemplate):
            raise InputError(
                f"Judge {name!r} needs a rubric, such as make_rubric gives, but got {template!r}."
            )
        self.template = template
        self.uses_reference = "expected" in template.placeholders
        self._asks_both_orders = template.both_orders
        self._own_placeholders = sorted(template.placeholders - {*GRADED})

    def check_cases(self, cases: CaseSet, config: Mapping[str, Any]) -> None:
        """Refuse a placeholder that neither the setting `extra` nor any case's metadata fills."""
        extra = config.get("extra") or {}
        if callable(extra):
            return
        for name in {*self._own_placeholders} - {*extra, *self.template.optional, "context", "metadata"}:
            if not any(metadata_key(name) in (each or ()) for each in cases.columns.get("metadata", ())):
                raise InputError(self.template.lacks([name]))

    def _questions(self, material: Material) -> list[str]:
        expected = None
        if self.uses_reference:
            reference = material.config.config.get("reference")
            expected = material.expected if reference is None else material.filled(reference)
            if expected is None:
                raise ValueError(f"{self.name} needs config['reference'] or the case's expected_output.")
        extra = self._extra(material) if self._own_placeholders else None
        orders = [(material.output, expected), (expected, material.output)][: 1 + self._asks_both_orders]
        return [
            self.template.prompt(output=first, expected=second, input=material.input, extra=extra)
            for first, second in orders
        ]

    def _extra(self, material: Material) -> dict[str, Any]:
        given, metadata = material.filled(material.config.config.get("extra")) or {}, material.metadata
        extra = {}
        for name in self._own_placeholders:
            if name in given:
                extra[name] = material.filled(given[name])
            elif name == "context":
                extra[name] = material.documents(Source())
            elif name == "metadata":
                extra[name] = metadata
            elif not is_blank(value := metadata.get(metadata_key(name))):
                extra[name] = value
        return extra

    def _read(self, reply: object, material: Material) -> Score:
        text, _ = self._text_and_usage(reply)
        verdict, value = self.template.parse_verdict(text)
        details = {"rubric": self.template.name, "verdict": verdict, "raw_completion": text}
        return Score(self.name, value, explanation=text.strip(), metadata=details)
