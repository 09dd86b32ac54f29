"""Tool calls as a model's traffic shows them: a reply asks for one, and a later request holds its result."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .._util.values import decoded
from ..model.message_reader import read_messages
from ..model.messages import Message, record_result
from ..model.span import Span
from ..model.trial import Trial

# What frameworks have a model call only to hand in its answer. A framework's hook may add to them.
NOT_TOOLS = {"final_answer", "final_result"}
_MOST_AWAITED = 64


@dataclass(slots=True, eq=False)
class _Request:
    """A tool call that a model asked for, which ran between `asked_from` and `answered_at` if it ran."""

    id: str | None
    span: Span
    asked_from: int
    answered_at: int | None = None

    def is_answered_by(self, result: Message) -> bool:
        if self.id is None or result.call_id is None:
            return result.tool in (self.span.name, None)
        return str(result.call_id) == self.id

    def could_be(self, step: Span) -> bool:
        began = step.start or 0
        return began >= self.asked_from and (self.answered_at is None or began <= self.answered_at)


class RequestedTools:
    """The tool calls that the models of one agent call have asked for."""

    def __init__(self) -> None:
        self._requests: list[_Request] = []
        self._awaited: list[_Request] = []
        self._lock = threading.Lock()

    def add(self, model_call: Span) -> None:
        """Take the calls that a reply asks for."""
        now, asked = time.perf_counter_ns(), []
        for call in (model_call.attributes or {}).get("tool_calls", ()):
            span = Span("tool", call["name"], input=call["arguments"], start=now, retry=model_call.retry)
            asked.append(
                _Request(None if call["id"] is None else str(call["id"]), span, model_call.start or 0)
            )
        reused = {request.id for request in asked} - {None}
        with self._lock:
            self._requests += asked
            earlier = [request for request in self._awaited[-_MOST_AWAITED:] if request.id not in reused]
            self._awaited = earlier + asked

    def read_prompt(self, prompt: object) -> None:
        """Take the results at the end of a request's messages. Those before were in earlier requests."""
        if self._awaited and isinstance(prompt, list):
            messages: list[Message] = []
            for item in prompt[-2 * len(self._awaited) - 4 :]:
                with contextlib.suppress(ValueError):
                    messages += read_messages([item])
            self.take_results(messages)

    def take_results(self, messages: Sequence[Message]) -> None:
        """Give each awaited call its result. Without ids, only those after the model's last turn count."""
        turn = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=0)
        results = {at: message for at, message in enumerate(messages) if message.role == "tool"}
        with self._lock:
            for request in reversed(self._awaited):
                fitting = (at for at in reversed(results) if request.id is not None or at >= turn)
                found = next((at for at in fitting if request.is_answered_by(results[at])), None)
                if found is not None:
                    record_result(request.span, results.pop(found))
                    request.answered_at = time.perf_counter_ns()
            self._awaited = [request for request in self._awaited if request.answered_at is None]

    def merged_into(self, spans: Sequence[Span], trial: Trial) -> list[Span]:
        """Return `spans` with a step for each requested call that no other source has recorded."""
        with self._lock:
            requests, self._requests, self._awaited = self._requests, [], []
        unclaimed = [span for span in spans if span.kind == "tool"]
        for is_same in (_same_arguments, _same_name, _same_work):
            left = []
            for request in requests:
                found = (
                    at
                    for at, step in enumerate(unclaimed)
                    if request.could_be(step) and is_same(request, step)
                )
                at = next(found, None)
                if at is None or (is_same is _same_work and _is_named_by(trial, request.span.name)):
                    left.append(request)
                else:
                    _fill_in(unclaimed.pop(at), request.span)
            requests = left
        added = [request.span for request in requests if _is_tool(request.span, trial)]
        for span in added:
            span.add_attributes(seen_by=["model"], requested_only=span.output is None or None)
        return sorted([*spans, *added], key=lambda span: span.start or 0) if added else list(spans)


def _same_name(request: _Request, step: Span) -> bool:
    return step.name == request.span.name


def _same_arguments(request: _Request, step: Span) -> bool:
    return _same_name(request, step) and step.arguments == request.span.arguments


def _same_work(request: _Request, step: Span) -> bool:
    """Whether a function was traced under another name than the one that the model knows."""
    asked = request.span
    return asked.output is not None and (step.arguments, step.result) == (
        asked.arguments,
        decoded(asked.output),
    )


def _fill_in(step: Span, asked: Span) -> None:
    from_otel = any(source.startswith("otel") for source in (step.attributes or {}).get("seen_by", ()))
    if from_otel or not step.arguments:  # instrumentors reshape arguments, or leave them out
        step.input = asked.input
    if step.output is None and step.status == "success":
        step.output = asked.output


def _is_tool(asked: Span, trial: Trial) -> bool:
    ends_run = asked.name in NOT_TOOLS and (asked.output is None or asked.name.startswith("final_"))
    return not (ends_run or asked.name.startswith("final_result_")) or _is_named_by(trial, asked.name)


def _is_named_by(trial: Trial, name: str) -> bool:
    """Whether the trial's case requires, expects or forbids a tool."""
    columns = trial.cases.columns
    return any(repr(name) in repr(values[trial.row]) for key, values in columns.items() if "tool" in key)
