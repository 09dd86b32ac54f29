"""Asking a model for a score: with deadlines, retries, repeated samples and a cost of its own."""

import asyncio
import copy
import inspect
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from pydantic import Field

from ..._util.async_calls import call_async, is_async, wait_for
from ..._util.errors import InputError, error_line
from ..._util.validation import Validated
from ...model.configs import MAX_RETRY_AFTER, RetryPolicy
from ...model.score import Score
from ...model.span import Span
from ...model.suite import CostSource, EvaluationContext
from ...tracing.admission import Admission
from ...tracing.scope import CURRENT, acting_as
from ..protocol import TrialContext, apply_threshold, read_scores
from .material import Material
from .opinions import Opinion, across_orders, across_samples

DEFAULT_TIMEOUT = 120.0
Question = str | EvaluationContext
_STOP_CAUSES = {
    "token_limit": "the reply was cut off at the token limit; allow the judge more tokens",
    "filtered": "the provider's content filter stopped the reply",
    "refused": "the model refused to grade",
}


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


_NO_USAGE = JudgeResponse("")


def _working_ms() -> float:
    """Read a clock that stands still while the trial's requests are held for a provider's limit."""
    scope = CURRENT.get()
    held = scope.admission.waited(scope) if scope is not None and scope.admission is not None else 0.0
    return (time.perf_counter() - held) * 1000


def _note_error(error: BaseException, opinion: Opinion) -> None:
    opinion.errors.append(error_line(error))
    scope = CURRENT.get()
    if scope is not None and scope.admission is not None:
        scope.admission.saw_error(scope, error)


class Judge:
    """What all judges share. A subclass says what to ask and how to read the reply."""

    evaluator_type = ""
    uses_reference = False
    _asks_both_orders = False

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
        self._has_own_retry = retry is not None
        self._on_callers_thread = False
        self._admission_outside_runs = Admission()

    def _questions(self, material: Material) -> Sequence[Question]:
        """Return what to ask: one question, or the same one in both orders."""
        raise NotImplementedError

    def _read(self, reply: object, material: Material) -> Score:
        raise NotImplementedError

    def _text_and_usage(self, reply: object) -> tuple[str, JudgeResponse]:
        if isinstance(reply, JudgeResponse):
            return reply.text, reply
        if isinstance(reply, str):
            return reply, _NO_USAGE
        raise TypeError(f"complete_fn returned a {type(reply).__name__}, not text or a JudgeResponse")

    def in_run(self, timeout: float | None, retry: RetryPolicy | None) -> Self:
        """Return this judge with a run's timeout and retries, unless it has its own."""
        judge = copy.copy(self)
        judge.timeout = self.timeout or timeout
        judge.retry = self.retry if self._has_own_retry or retry is None else retry
        # A lone sync call needs no event loop or second thread: the run's watchdog keeps its deadline.
        is_lone = self.samples == judge.retry.max_attempts == 1 and not self._asks_both_orders
        judge._on_callers_thread = is_lone and not is_async(self.function) and not self.is_overridden
        return judge

    @property
    def is_overridden(self) -> bool:
        """Whether a subclass has its own `aevaluate`, which a run must then call."""
        return type(self).aevaluate is not Judge.aevaluate

    @property
    def longest(self) -> float:
        """The most seconds that one score can take."""
        limit = self.timeout or DEFAULT_TIMEOUT
        if self._on_callers_thread:
            return limit
        return self.retry.max_attempts * (limit + max(MAX_RETRY_AFTER, self.retry.max_backoff_seconds)) + 1

    def evaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the judge's score of one answer."""
        return wait_for(self.aevaluate(context))

    async def aevaluate(self, context: EvaluationContext) -> list[Score]:
        """Return the judge's score of one answer. Its samples are taken at the same time."""
        material = Material.of_context(context)
        return [await self._on_loop(self._questions(material), material)]

    def grade(self, material: Material, context: TrialContext) -> Score:
        """Return the judge's score of a trial, from the thread that scores it."""
        questions = self._questions(material)
        if not self._on_callers_thread:
            return context.resolve(self._on_loop(questions, material))
        opinion, began, clock = Opinion(attempts=1), time.perf_counter_ns(), _working_ms()
        with acting_as("judge") as spans:
            try:
                reply = self.function(questions[0])
                if type(reply) is not str and inspect.isawaitable(reply):
                    reply = context.resolve(reply)
                self._note_reply(reply, questions[0], began, spans, opinion)
                opinion.score = self._read(reply, material)
            except (Exception, SystemExit) as error:
                _note_error(error, opinion)
        opinion.calls += [span for span in spans if span.kind == "llm"]
        return self._score([opinion], material, _working_ms() - clock)

    def timed_out(self) -> Score:
        """Return the score of a call that the run gave up on."""
        opinion = Opinion(attempts=1, errors=[error_line(self._too_late())])
        score = across_samples(self.name, [opinion], (self.timeout or DEFAULT_TIMEOUT) * 1000)
        score.evaluator_type = self.evaluator_type
        return score

    def _too_late(self) -> TimeoutError:
        return TimeoutError(f"no reply within {self.timeout or DEFAULT_TIMEOUT:g} s")

    async def _on_loop(self, questions: Sequence[Question], material: Material) -> Score:
        clock = _working_ms()
        asking = [self._ask(question, material) for _ in range(self.samples) for question in questions]
        opinions = await asyncio.gather(*asking) if len(asking) > 1 else [await asking[0]]
        if self._asks_both_orders:
            opinions = list(map(across_orders, opinions[::2], opinions[1::2]))
        return self._score(opinions, material, _working_ms() - clock)

    def _score(self, opinions: Sequence[Opinion], material: Material, latency_ms: float) -> Score:
        score = across_samples(self.name, opinions, max(0.0, latency_ms))
        score.evaluator, score.evaluator_version = self.name, self.version
        score.evaluator_type = self.evaluator_type
        return apply_threshold(score, material.config.threshold, material.config.required)

    async def _ask(self, question: Question, material: Material) -> Opinion:
        opinion, limit, scope = Opinion(), self.timeout or DEFAULT_TIMEOUT, CURRENT.get()
        admission = (scope and scope.admission) or self._admission_outside_runs
        retry_at: float | None = 0.0
        while retry_at is not None and await admission.admit(retry_at):
            opinion.attempts += 1
            began = time.perf_counter_ns()
            with acting_as("judge") as spans:
                try:
                    async with admission.timeout(scope, limit) as deadline:
                        reply = await call_async(self.function, question)
                    self._note_reply(reply, question, began, spans, opinion)
                    opinion.score = self._read(reply, material)
                    break
                except (Exception, SystemExit) as raised:
                    error = self._too_late() if deadline.expired() else raised
                finally:
                    opinion.calls += [span for span in spans if span.kind == "llm"]
            _note_error(error, opinion)
            still_running = deadline.expired() and not is_async(self.function)
            retry_at = None if still_running else admission.retry_at(self.retry, error, opinion.attempts)
        return opinion

    def _note_reply(
        self, reply: object, question: Question, began: int, spans: list[Span], opinion: Opinion
    ) -> None:
        """Record a call that nothing traced, from what its reply says. Refuse a reply that was stopped."""
        calls = [span for span in spans if span.kind == "llm"]
        cause = (calls[-1].attributes or {}).get("stop_cause") if calls else None
        if cause in _STOP_CAUSES:
            opinion.reply = reply if isinstance(reply, str) else calls[-1].output
            raise ValueError(_STOP_CAUSES[cause])
        opinion.reply, usage = self._text_and_usage(reply)
        if calls:
            return
        scope, name = CURRENT.get(), usage.model or "judge"
        span = Span("llm", name) if scope is None else scope.open("llm", name)
        span.start, span.output = began, opinion.reply
        span.input = question if isinstance(question, str) else None
        span.input_tokens, span.output_tokens = usage.input_tokens, usage.output_tokens
        span.cost_usd = usage.cost_usd
        span.add_attributes(cost_source=usage.cost_source, provider=usage.provider)
        if scope is None:
            spans.append(span)
        else:
            scope.close(span)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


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

    def _questions(self, material: Material) -> list[EvaluationContext]:
        return [material.context()]

    def _text_and_usage(self, reply: object) -> tuple[str, JudgeResponse]:
        score = self._read(reply)
        stated = {
            name: score.metadata.get(f"judge_{name}") for name in JudgeResponse.model_fields if name != "text"
        }
        return score.explanation, JudgeResponse(score.explanation, **stated)

    def _read(self, reply: object, material: Material | None = None) -> Score:
        scores = read_scores(reply, self.name)
        if len(scores) != 1:
            raise ValueError(f"a judge returns one score, but {self.name} returned {len(scores)}")
        return scores[0]
