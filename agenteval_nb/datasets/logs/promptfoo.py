"""promptfoo's results, as `promptfoo eval --output` writes them."""

import re
from collections import Counter
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ..._util.errors import InputError
from ..._util.validation import validate
from ..._util.values import decoded, to_text
from ...model.case import Case
from ...model.message_reader import read_calls, read_messages, read_reply
from ...model.messages import Message, is_chat, last_text, pair_tool_calls
from ...model.span import Span
from ...tracing.providers.protocol import stop_cause
from ...tracing.usage import include_reasoning
from ..fields import json_key
from ..recorded.calls import priced
from .log import Amount, Attempt, Count, Log, Part, Scores, is_score

DECIDING = "success"
_ERROR = 2  # as a failureReason. A failed assertion is 1, and has an `error` text too.
_PROVIDER = re.compile(r"^\w+:(?!//)(?:chat:|completion:|messages:|responses:)?")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class _Part(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class _Details(_Part):
    reasoning: Count | None = None


class _Tokens(_Part):
    prompt: Count | None = None
    completion: Count | None = None
    total: Count = 0
    completion_details: _Details = Field(default_factory=_Details)


class _Response(_Part):
    output: object = None
    error: object = None
    cached: bool = False
    token_usage: _Tokens | None = None
    finish_reason: str | None = None


class _Assertion(_Part):
    type: str = "assertion"
    metric: str | None = None
    value: Any = None


class _Grading(_Part):
    score: Any = None
    reason: object = ""
    assertion: _Assertion | None = None
    component_results: list[_Grading] = Field(default_factory=list)


class _Test(_Part):
    description: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    assertions: list[_Assertion] = Field(default_factory=list, alias="assert")


class _Named(_Part):
    id: str = ""
    label: str = ""
    raw: object = None


class _Result(_Part):
    success: bool
    provider: _Named
    prompt: _Named = Field(default_factory=_Named)
    vars: dict[str, Any] = Field(default_factory=dict)
    test_case: _Test = Field(default_factory=_Test)
    test_idx: int = 0
    prompt_idx: int = 0
    response: _Response = Field(default_factory=_Response)
    grading_result: _Grading | None = None
    score: Any = None
    named_scores: dict[str, Any] = Field(default_factory=dict)
    error: object = None
    failure_reason: int | None = None
    latency_ms: Amount | None = None
    cost: Amount | None = None


def promptfoo_results(document: object) -> list[Any] | None:
    """Return the results in a JSON document, or None if it is not promptfoo's."""
    for _ in range(2):
        document = document.get("results") if isinstance(document, dict) else document
    first = document[0] if isinstance(document, list) and document else None
    is_result = isinstance(first, dict) and first.keys() >= {"success", "provider", "prompt"}
    return document if is_result and isinstance(document, list) else None


def read_promptfoo(document: object, name: str, stem: str) -> Log:
    """Read results. Each test is a case, and each provider and prompt makes an attempt at it."""
    listed = enumerate(promptfoo_results(document) or (), 1)
    results = [(number, validate(data, _Result, f"{name}, result {number}")) for number, data in listed]
    attempts = []
    for number, result in sorted(results, key=lambda pair: (pair[1].test_idx, pair[1].prompt_idx)):
        try:
            attempts.append(_attempt(result))
        except ValueError as error:
            raise InputError(f"{name}, result {number}: {error}") from error
    title, date = _text_at(document, "config", "description"), _text_at(document, "results", "timestamp")
    log = Log(name=title or stem, attempts=attempts, created_at=date, deciding=DECIDING)
    for column in ("model", "prompt"):
        values = {attempt.case.metadata[column] for attempt in attempts}
        if len(values) > 1:
            log.notes.append(
                f"The log has {len(values):,} {column}s, as attempts at each case. Rank them with "
                f"breakdown({column!r}), or pick one with where(lambda t: t[{column!r}] == ...)."
            )
        elif column == "model":
            (log.model,) = values
    return log


def _text_at(document: object, *keys: str) -> str | None:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, str) else None


def _attempt(result: _Result) -> Attempt:
    test, response = result.test_case, result.response
    model = result.provider.label or result.provider.id
    prompt = result.prompt.label or to_text(result.prompt.raw)
    # An agent that is run on these cases must not be given the reference.
    variables = {name: value for name, value in result.vars.items() if name != "expected"}
    case = Case(
        name=test.description,
        input=variables or test.description or result.prompt.raw or "",
        expected_output=_reference(result),
        metadata={**test.metadata, "model": model, "prompt": prompt},
    )
    asked, reply = decoded(result.prompt.raw), _reply(response.output)
    transcript, calls = pair_tool_calls(reply or ())
    failed = result.failure_reason == _ERROR or (result.error and result.grading_result is None)
    error = result.error or response.error or "The provider failed."
    if is_chat(asked):
        said = transcript or [Message("assistant", to_text(response.output or "")).plain()]
        transcript = [*(message.plain() for message in read_messages(asked)), *said]
    return Attempt(
        case=case,
        key=json_key([result.vars, test.model_dump(exclude={"metadata"})]),
        input=result.prompt.raw,
        output=response.output if reply is None else last_text(reply, "assistant") or "",
        error=to_text(error) if failed or (response.error and not result.success) else None,
        scores=_scores(result),
        spans=[*_model_calls(result), *calls],
        transcript=transcript if is_chat(asked) else None,
        latency_ms=None if response.cached else result.latency_ms,  # it is then the cache's
        cost_usd=result.cost or None,  # 0 also stands for a price that promptfoo lacks
    )


def _reference(result: _Result) -> Any:
    """Return what an `equals` assertion wants, or else the variable named `expected`."""
    for assertion in result.test_case.assertions:
        if assertion.type == "equals":
            wanted = assertion.value
            if not isinstance(wanted, str):
                return wanted
            wanted = _VARIABLE.sub(lambda name: to_text(result.vars.get(name[1], name[0])), wanted)
            if "{{" not in wanted and not wanted.startswith("file://"):
                return wanted
    return result.vars.get("expected")


def _reply(output: object) -> list[Message] | None:
    """When a model calls tools, the output is its message, or only the calls."""
    first = output[0] if isinstance(output, list) and output else output
    if isinstance(first, dict) and first.get("type") in ("function", "tool_use") and first.keys() - {"type"}:
        return read_calls(output)
    return read_reply(output)


def _scores(result: _Result) -> Scores:
    grading = result.grading_result or _Grading()
    scores = {DECIDING: (float(result.success), to_text(grading.reason)), "score": (result.score, "")}
    seen = Counter(scores.keys())
    for part in grading.component_results:
        if part.assertion is not None and part.assertion.metric is None:
            seen[name := part.assertion.type] += 1
            scores[name if seen[name] == 1 else f"{name} {seen[name]}"] = (part.score, to_text(part.reason))
    scores.update({name: (value, "") for name, value in result.named_scores.items() if name != DECIDING})
    return {name: score for name, score in scores.items() if is_score(score[0])}


def _model_calls(result: _Result) -> list[Span]:
    response, tokens = result.response, result.response.token_usage
    if tokens is None:
        return []
    span = Span("llm", _PROVIDER.sub("", result.provider.id), replayed=response.cached)
    span.input = None if result.prompt.raw is None else to_text(result.prompt.raw)
    span.output = None if response.output is None else to_text(response.output)
    span.input_tokens, span.output_tokens = tokens.prompt, tokens.completion
    span.reasoning_tokens = tokens.completion_details.reasoning
    if span.reasoning_tokens:
        include_reasoning(span, tokens.total)
    span.add_attributes(stop_cause=stop_cause(response.finish_reason), stated_cost=result.cost or None)
    return [priced(span, {})]
