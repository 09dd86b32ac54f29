"""Suites, recorded samples and their traces, and the way between those and a `Trial`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from .._util.validation import Validated
from .._util.values import detach, to_text
from .case import Case, EvaluatorConfig
from .caseset import refuse_repeated_ids
from .span import Span
from .trial import Trial

CostSource = Literal["measured", "estimated"]


class TestSuite(Validated):
    """A named, versioned list of cases with distinct ids."""

    __test__: ClassVar[bool] = False

    name: str
    version: str = Field(default="1", coerce_numbers_to_str=True)
    cases: list[Case] = Field(min_length=1)
    description: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _distinct_ids(self) -> Self:
        ids = [place if case.id is None else case.id for place, case in enumerate(self.cases, 1)]
        refuse_repeated_ids(ids, f"suite {self.name!r}")
        return self


class EvalSpan(Validated):
    """A recorded step. With a `tool_name` it is a tool call, with arguments in `attributes["tool_args"]`."""

    tool_name: str | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class EvalTrace(Validated):
    """What was recorded of one answer. A latency or cost that is not given is unknown."""

    trace_id: str = ""
    spans: list[EvalSpan] = Field(default_factory=list)
    total_latency_ms: float | None = None
    estimated_cost_usd: float | None = None
    cost_source: CostSource | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    @field_validator("total_latency_ms", "estimated_cost_usd")
    @classmethod
    def _known_amount(cls, amount: float | None) -> float | None:
        if amount is not None and amount < 0:
            raise ValueError(f"cannot be negative, but is {amount}")
        return amount if amount is not None and amount < float("inf") else None


class EvaluationSample(Validated):
    """The recorded answer to one case of a suite."""

    case_id: int | str
    output: str
    trace: EvalTrace = Field(default_factory=EvalTrace)


class EvaluationContext(Validated):
    """What an evaluator is given: the case, the answer, and its own settings."""

    case: Case
    sample: EvaluationSample
    config: EvaluatorConfig


def spans_of(
    trace: EvalTrace, retry: int = 0, bare: dict[str | None, Span] | None = None
) -> tuple[Span, ...]:
    """Convert a recorded trace's steps to spans. Steps that have only a name share the one in `bare`."""
    if bare is None:
        return tuple([_span_of(step, retry) for step in trace.spans])
    return tuple(
        [
            _span_of(step, retry)
            if step.attributes
            else bare.get(step.tool_name) or bare.setdefault(step.tool_name, _span_of(step, retry))
            for step in trace.spans
        ]
    )


def _span_of(step: EvalSpan, retry: int) -> Span:
    span = Span("tool" if step.tool_name else "step", step.tool_name or "step")
    span.retry = retry
    if step.attributes:
        attributes = step.attributes.copy()
        if attributes.get("tool_args") is not None:
            span.input = to_text(attributes.pop("tool_args"))
        if attributes:
            span.attributes = detach(attributes)
    return span


def attach_trace(trial: Trial, trace: EvalTrace) -> None:
    """Give a trial the latency, cost and identity that a trace states. Its steps are for `spans_of`."""
    if trace.total_latency_ms is not None:
        trial.latency_ms = trace.total_latency_ms
    trial.reported_cost = trace.estimated_cost_usd
    if trace.trace_id or trace.cost_source or trace.metadata:
        trial.trace = {
            "trace_id": trace.trace_id,
            "cost_source": trace.cost_source,
            "metadata": detach(trace.metadata),
        }


def sample_of(trial: Trial, output: object) -> EvaluationSample:
    """Show a trial to an evaluator as a sample, whichever entry point made it."""
    steps = []
    for span in trial.spans:
        if span.retry == trial.retries:
            attributes = dict(span.attributes or {})
            if span.kind == "tool" and span.input is not None:
                attributes["tool_args"] = span.arguments
            steps.append({"tool_name": span.name if span.kind == "tool" else None, "attributes": attributes})
    totals = {"total_latency_ms": trial.latency_ms, "estimated_cost_usd": trial.cost_usd}
    trace = EvalTrace.model_validate({"spans": steps, **totals, **(trial.trace or {})})
    text = output if isinstance(output, str) else "" if output is None else to_text(output)
    return EvaluationSample(case_id=trial.case_id, output=text, trace=trace)
