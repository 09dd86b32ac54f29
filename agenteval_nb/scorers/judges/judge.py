"""Models as scorers: with deadlines, retries, repeated samples and a cost of their own."""

from __future__ import annotations

import asyncio
import copy
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field

from ..._util.async_calls import call_async, is_async, wait_for
from ..._util.errors import InputError, error_line
from ..._util.validation import Validated
from ...model.configs import MAX_RETRY_AFTER, RetryPolicy
from ...model.score import Score
from ...model.span import Span
from ...model.suite import CostSource, EvaluationContext
from ...model.trial import cost_of
from ...tracing.admission import Admission
from ...tracing.scope import CURRENT, acting_as
from ..evaluators import reference_of
from ..protocol import apply_threshold, read_scores
from .rubrics import RubricTemplate

DEFAULT_TIMEOUT = 120.0
Question = str | EvaluationContext


class JudgeResponse(Validated):
    """A judge's reply, with what it used. A `complete_fn` may return this in place of text."""

    text: str
    input_tokens: int | None = Field(default=None, ge=0)
    output_tokens: int | None = Field(default=None, ge=0)
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cost_source: CostSource | None = None
    model: str | None = None
    provider: str | None = None

    def __init__(self, text: str, **usage: Any) -> None:
        super().__init__(**{"text": text, **usage})


@dataclass
class _Sample:
    """One opinion of a judge, and the calls it took. Without a `score` it is unavailable."""

    score: Score | None = None
    reply: str | None = None
    calls: list[Span] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    attempts: int = 0


class Judge:
    """What the two kinds of judge share. A subclass says what to ask and how to read the reply."""

    evaluator_type = ""

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        version: str | None,
        retry: RetryPolicy | int | None,
        samples: int,
        timeout: float | None,
    ) -> None:
        if samples < 1 or not callable(function):
            raise InputError(f"Judge {name!r} needs a function to call, and samples of at least 1.")
        self.name, self.version, self.samples, self.timeout = name, version, samples, timeout
        self.retry = RetryPolicy.of(retry) or RetryPolicy()
        self.function = function
        self._admission_outside_runs = Admission()

    def _question(self, context: EvaluationContext) -> Question:
        raise NotImplementedError

    def _usage(self, reply: Any) -> JudgeResponse:
        raise NotImplementedError

    def _read(self, reply: Any) -> Score:
        raise NotImplementedError

    def within(self, timeout: float | None) -> Self:
        """Return this judge, with a run's timeout for each call unless it has its own."""
        judge = copy.copy(self)
        judge.timeout = self.timeout or timeout
        return judge

    @property
    def longest(self) -> float:
        """The most seconds that one score can take."""
        wait = max(MAX_RETRY_AFTER, self.retry.max_backoff_seconds)
        return self.retry.max_attempts * ((self.timeout or DEFAULT_TIMEOUT) + wait) + 1

    def evaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the judge's score of one answer."""
        return wait_for(self.aevaluate(context))

    async def aevaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the judge's score of one answer. Its samples are taken at the same time."""
        question, began = self._question(context), time.perf_counter()
        samples = await asyncio.gather(*(self._sample(question) for _ in range(self.samples)))
        score = _combine(self.name, samples)
        score.metadata.update(_usage_of(samples), judge_latency_ms=(time.perf_counter() - began) * 1000)
        score.evaluator, score.evaluator_version = self.name, self.version
        score.evaluator_type = self.evaluator_type
        return [apply_threshold(score, context.config.threshold, context.config.required)]

    async def _sample(self, question: Question) -> _Sample:
        sample, limit, scope = _Sample(), self.timeout or DEFAULT_TIMEOUT, CURRENT.get()
        admission = (scope and scope.admission) or self._admission_outside_runs
        retry_at: float | None = 0.0
        while retry_at is not None and await admission.admit(retry_at):
            sample.attempts += 1
            try:
                async with asyncio.timeout(limit) as deadline:
                    sample.score = self._read(await self._ask(question, sample))
                break
            except (Exception, SystemExit) as raised:
                error = TimeoutError(f"no reply within {limit:g} s") if deadline.expired() else raised
            sample.errors.append(error_line(error))
            still_running = deadline.expired() and not is_async(self.function)
            retry_at = None if still_running else admission.retry_at(self.retry, error, sample.attempts)
        return sample

    async def _ask(self, question: Question, sample: _Sample) -> Any:
        """Make one call. If nothing traced it, record it from what the reply says of itself."""
        began = time.perf_counter_ns()
        with acting_as("judge") as spans:
            try:
                reply = await call_async(self.function, question)
                usage = self._usage(reply)
                sample.reply = usage.text
                if not any(span.kind == "llm" for span in spans):
                    _record(usage, question, began, spans)
                return reply
            finally:
                sample.calls += [span for span in spans if span.kind == "llm"]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def _record(usage: JudgeResponse, question: Question, began: int, spans: list[Span]) -> None:
    scope, name = CURRENT.get(), usage.model or "judge"
    span = Span("llm", name) if scope is None else scope.open("llm", name)
    span.start, span.input, span.output = began, question if isinstance(question, str) else None, usage.text
    span.input_tokens, span.output_tokens, span.cost_usd = (
        usage.input_tokens,
        usage.output_tokens,
        usage.cost_usd,
    )
    span.attributes = {"cost_source": usage.cost_source, "provider": usage.provider}
    if scope is None:
        spans.append(span)
    else:
        scope.close(span)


def _combine(name: str, samples: list[_Sample]) -> Score:
    errors = [error for sample in samples for error in sample.errors]
    scores = [sample.score for sample in samples if sample.score is not None]
    if len(scores) < len(samples):
        failed = next(sample for sample in samples if sample.score is None)
        details = {
            "judge_error": failed.errors[-1],
            "judge_errors": errors[-5:],
            "raw_completion": failed.reply,
        }
        explanation = f"judge unavailable: {failed.errors[-1]}"
        metadata = {"judge_status": "unavailable", **details}
        return Score(name, 0.0, False, explanation, metadata=metadata, error=explanation)
    verdicts = [score.metadata.get("verdict", score.value) for score in scores]
    votes = Counter(verdicts)
    verdict, score = min(zip(verdicts, scores), key=lambda pair: (-votes[pair[0]], pair[1].value))
    score.metadata = {**score.metadata, "judge_status": "ok"}
    if len(scores) > 1:
        values = [each.value for each in scores]
        score.value = round(math.fsum(values) / len(values), 15)
        score.metadata.update(
            judge_agreement=round(votes[verdict] / len(scores), 6),
            judge_samples=len(scores),
            judge_verdicts=verdicts,
            judge_sample_values=values,
        )
    return score


def _usage_of(samples: list[_Sample]) -> dict[str, Any]:
    calls = [call for sample in samples for call in sample.calls]
    billed = [call for call in calls if call.status == "success"]
    details = [call.attributes or {} for call in calls]
    cost = cost_of(calls)
    measured = all(detail.get("cost_source") == "measured" for detail in details)

    def total(counts: list[int | None]) -> int | None:
        return None if not counts or None in counts else sum(count or 0 for count in counts)

    return {
        "judge_attempts": sum(sample.attempts for sample in samples),
        "judge_cost_usd": cost,
        "judge_cost_source": None if cost is None else "measured" if measured else "estimated",
        "judge_input_tokens": total([call.input_tokens for call in billed]),
        "judge_output_tokens": total([call.output_tokens for call in billed]),
        "judge_model": next((call.name for call in calls if call.name != "judge"), None),
        "judge_provider": next((detail["provider"] for detail in details if detail.get("provider")), None),
    }


class LLMRubricEvaluator(Judge):
    """A judge that grades by a rubric. Register it, or put it straight into `scorers=`.

    Args:
        name: The name of its score.
        template: The rubric, such as `FACTUALITY` or what `make_rubric` returns.
        complete_fn: Sends a prompt to a model, sync or async, and returns text or a `JudgeResponse`.
        version: Recorded on each score.
        retry: How a failed call or an unclear reply is repeated, for each sample.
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
        self.template = template
        self.uses_reference = "expected" in template.placeholders

    def _question(self, context: EvaluationContext) -> str:
        return self.template.prompt(
            output=context.sample.output,
            expected=reference_of(context) if self.uses_reference else None,
            input=context.case.input,
            extra=context.config.config.get("extra"),
        )

    def _usage(self, reply: Any) -> JudgeResponse:
        if not isinstance(reply, str | JudgeResponse):
            raise TypeError(f"complete_fn returned a {type(reply).__name__}, not text or a JudgeResponse")
        return JudgeResponse(reply) if isinstance(reply, str) else reply

    def _read(self, reply: Any) -> Score:
        text = self._usage(reply).text
        verdict, value = self.template.parse_verdict(text)
        details = {"rubric": self.template.name, "verdict": verdict, "raw_completion": text}
        return Score(self.name, value, explanation=text.strip(), metadata=details)


class LLMJudgeEvaluator(Judge):
    """A judge made of your own function, sync or async, from an `EvaluationContext` to a `Score`.

    The score's metadata may state `judge_cost_usd`, `judge_cost_source`, `judge_input_tokens`,
    `judge_output_tokens`, `judge_model` and `judge_provider`. The other arguments are those of
    `LLMRubricEvaluator`.
    """

    evaluator_type = "llm_judge"

    def __init__(
        self,
        name: str,
        judge: Callable[[EvaluationContext], Any],
        version: str | None = None,
        retry: RetryPolicy | int | None = None,
        samples: int = 1,
        timeout: float | None = None,
    ) -> None:
        super().__init__(name, judge, version, retry, samples, timeout)

    def _question(self, context: EvaluationContext) -> EvaluationContext:
        return context

    def _usage(self, reply: Any) -> JudgeResponse:
        score = self._read(reply)
        stated = {
            name: score.metadata.get(f"judge_{name}") for name in JudgeResponse.model_fields if name != "text"
        }
        return JudgeResponse(score.explanation, **stated)

    def _read(self, reply: Any) -> Score:
        scores = read_scores(reply, self.name)
        if len(scores) != 1:
            raise ValueError(f"a judge returns one score, but {self.name} returned {len(scores)}")
        return scores[0]
