"""Inspect AI's logs, as `.eval` archives or as JSON."""

import datetime
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictInt

from ..._util.errors import InputError
from ..._util.secrets import mask
from ..._util.validation import validate
from ..._util.values import shorten, to_text
from ...model.case import Case
from ...model.message_reader import read_messages, read_reply
from ...model.messages import last_text, pair_tool_calls, record_reply, record_result
from ...model.prompts import PromptPool
from ...model.span import Span, share_prompt
from ...tracing.http.exchange import prompt_text
from ...tracing.providers.protocol import stop_cause
from ...tracing.usage import include_reasoning
from ..recorded.calls import priced, with_missing
from .archive import Archive
from .log import Amount, Attempt, Count, Log, Part, is_score

_VERDICTS = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?", re.ASCII)
_ATTACHMENT = re.compile(r"(?:attachment|tc)://(.+)")
_SCORING = ("scorer", "scorers")
_HEADERS = ("header.json", "_journal/start.json")  # a run that never ended has only the second
_MOST_PLANNED = 10**7

Seconds = Annotated[float, Field(gt=-1e9, lt=1e9)]  # time less waiting, which can come out below 0


class _Usage(Part):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    reasoning_tokens: Count | None = None
    total_cost: Amount | None = None


class _Output(Part):
    model: str | None = None
    choices: list[dict[str, Any]] = Field(default_factory=list)
    completion: str = ""
    usage: _Usage | None = None


class _Error(Part):
    message: str = ""
    traceback: str = ""


class _Event(Part):
    """The fields of all the kinds of event that are read."""

    event: str
    type: object = None
    action: object = None
    id: object = None
    parent_id: str | None = None
    span_id: str | None = None
    timestamp: datetime.datetime | None = None
    completed: datetime.datetime | None = None
    working_time: Seconds = 0
    model: object = None
    cache: object = None
    input: object = None
    input_refs: list[tuple[Count, Count]] = Field(default_factory=list)
    output: object = None
    function: object = None
    arguments: object = None
    result: object = None
    error: object = None
    events: list[_Event] = Field(default_factory=list)


class _Score(Part):
    value: Any = None
    explanation: str = ""


class _Shared(Part):
    """Newer logs keep each message of the prompts once, and events give ranges of them."""

    messages: list[object] = Field(default_factory=list)


class _Sample(Part):
    id: StrictInt | str
    epoch: int = Field(default=1, ge=1, lt=2**31)
    input: str | list[Any]
    target: str | list[str] = ""
    choices: list[str] = Field(default_factory=list)
    messages: list[object] = Field(default_factory=list)
    output: _Output = Field(default_factory=_Output)
    scores: dict[str, _Score] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    events: list[_Event] = Field(default_factory=list)
    events_data: _Shared = Field(default_factory=_Shared)
    model_usage: dict[str, _Usage] = Field(default_factory=dict)
    working_time: Seconds | None = None
    error: _Error | None = None


class _Dataset(Part):
    sample_ids: list[StrictInt | str] = Field(default_factory=list)


class _Config(Part):
    epochs: int = Field(default=1, ge=1)


class _Task(Part):
    task: str
    model: str | None = None
    created: str | None = None
    dataset: _Dataset = Field(default_factory=_Dataset)
    config: _Config = Field(default_factory=_Config)


class _Totals(Part):
    total_samples: Count = 0


class _Header(Part):
    status: str = "started"
    eval: _Task
    results: _Totals = Field(default_factory=_Totals)
    error: _Error | None = None


def is_inspect_log(document: object) -> bool:
    """Whether a JSON document is one of Inspect's logs."""
    return (
        isinstance(document, dict) and isinstance(document.get("eval"), dict) and "task" in document["eval"]
    )


def read_inspect_archive(file: Path, name: str) -> Log:
    """Read an `.eval` file, one sample at a time."""
    archive = Archive(file, name)
    header = next((member for member in _HEADERS if member in archive.members), None)
    if header is None:
        raise InputError(f"{name}: this archive has no header.json, so it is no log of Inspect AI.")
    members = [member for member in archive.members if re.fullmatch(r"samples/.+\.json", member)]
    return _log(archive.read_json(header), ((each, archive.read_json(each)) for each in members), name)


def read_inspect_json(document: dict[str, Any], name: str) -> Log:
    """Read a log that was written as JSON."""
    samples = document.get("samples")
    listed = enumerate(samples if isinstance(samples, list) else (), 1)
    return _log(document, ((f"sample {number}", sample) for number, sample in listed), name)


def _log(document: object, samples: Iterable[tuple[str, Any]], name: str) -> Log:
    header, attempts, graded = validate(document, _Header, name), [], set()
    for place, data in samples:
        attachments = data.get("attachments") if isinstance(data, dict) else None
        data = _attached(data, attachments) if isinstance(attachments, dict) and attachments else data
        sample = validate(data, _Sample, f"{name}, {place}")
        try:
            attempts.append(_attempt(sample))
        except ValueError as error:
            raise InputError(f"{name}, {place}: {error}") from error
        graded |= {
            key for key, value, _ in _values(sample) if value != "P" and _number(value) not in (0, 1, None)
        }
    task = header.eval
    places = {str(id): place for place, id in enumerate(task.dataset.sample_ids)}
    attempts.sort(
        key=lambda each: (places.get(str(each.key), len(places)), len(str(each.key)), str(each.key))
    )
    names = list(dict.fromkeys(score for attempt in attempts for score in attempt.scores))
    log = Log(name=task.task, attempts=attempts, model=task.model, created_at=task.created)
    log.deciding = next((score for score in names[:1] if score not in graded), None)
    if header.status != "success":
        cause = f" ({shorten(mask(header.error.message), 200)})" if header.error else ""
        log.stop_reason = f"the log's status is {shorten(header.status, 40)}{cause}"
        log.planned = min(len(places) * task.config.epochs, _MOST_PLANNED)
    elif len(attempts) < header.results.total_samples:
        log.stop_reason = "samples that the log counts are not in it"
        log.planned = min(header.results.total_samples, _MOST_PLANNED)
    if log.deciding and names[1:]:
        log.notes.append(f"A trial passes by the log's first score, {log.deciding}.")
    return log


def _attached(value: object, attachments: dict[str, Any]) -> Any:
    """Put back the long texts that a sample keeps apart."""
    if type(value) is str:
        return attachments.get(link[1], value) if (link := _ATTACHMENT.fullmatch(value)) else value
    if type(value) is dict:
        return {key: _attached(item, attachments) for key, item in value.items()}
    return [_attached(item, attachments) for item in value] if type(value) is list else value


def _values(sample: _Sample) -> Iterator[tuple[str, Any, str]]:
    for scorer, score in sample.scores.items():
        if isinstance(score.value, dict):
            yield from ((f"{scorer}.{key}", value, score.explanation) for key, value in score.value.items())
        else:
            yield scorer, score.value, score.explanation


def _number(value: Any) -> float | None:
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return _VERDICTS.get(value, _VERDICTS.get(value.lower()))
    return float(value) if isinstance(value, str) or is_score(value) else None


def _attempt(sample: _Sample) -> Attempt:
    scores, metadata = {}, dict(sample.metadata)
    for name, value, explanation in _values(sample):
        if (number := _number(value)) is not None:
            scores[name] = (number, explanation)
        elif isinstance(value, str | list):  # a label, which has no mean
            metadata.setdefault(name, value)
    asked = None if isinstance(sample.input, str) else read_messages(sample.input)
    case = Case(
        id=sample.id,
        input=sample.input if asked is None else [message.plain() for message in asked],
        expected_output=sample.target or None,
        choices=sample.choices or None,
        metadata=metadata,
    )
    transcript, calls = pair_tool_calls(read_messages(sample.messages))
    spans, side_spans, judging = _steps(sample)
    reply = read_reply({"choices": sample.output.choices}) or []
    error = sample.error
    return Attempt(
        case=case,
        key=str(sample.id),
        number=sample.epoch,
        output=sample.output.completion or last_text(reply, "assistant") or "",
        error=f"{error.message or 'The sample failed.'}\n{error.traceback}".strip() if error else None,
        cancelled=error is not None and error.message.startswith("CancelledError"),
        scores=scores,
        spans=with_missing(spans, calls) or (),
        side_spans=side_spans,
        transcript=transcript or None,
        latency_ms=None if sample.working_time is None else max(0, sample.working_time - judging) * 1000,
    )


def _flattened(events: list[_Event]) -> Iterator[_Event]:
    for event in events:
        yield event
        yield from _flattened(event.events)


def _steps(sample: _Sample) -> tuple[list[Span], list[Span], float]:
    """Return the agent's calls, those made by scorers, and the seconds that the latter took."""
    own, others, pool = list[Span](), list[Span](), PromptPool()
    scoring, in_scorer_step, judging = set[str](), False, 0.0
    start = next((event.timestamp for event in sample.events if event.timestamp), None)
    for event in _flattened(sample.events):
        if event.event == "span_begin" and (event.type in _SCORING or event.parent_id in scoring):
            scoring.add(str(event.id))
        elif event.event == "step" and event.type in _SCORING:  # as older logs mark it
            in_scorer_step = event.action == "begin"
        elif event.event in ("model", "tool"):
            span = _model_call(event, sample.events_data) if event.event == "model" else _tool_call(event)
            span.start, span.end = _since(start, event.timestamp), _since(start, event.completed)
            by_scorer = in_scorer_step or event.span_id in scoring
            span.role = "judge" if by_scorer else "agent"
            judging += event.working_time * by_scorer
            share_prompt(span, pool, own)
            (others if by_scorer else own).append(span)
    if not any(span.kind == "llm" for span in (*own, *others)):
        own += [_counted(Span("llm", model), usage) for model, usage in sample.model_usage.items()]
    return own, others, judging


def _since(start: datetime.datetime | None, moment: datetime.datetime | None) -> int | None:
    if start is None or moment is None or (start.tzinfo is None) != (moment.tzinfo is None):
        return None
    return min(max(0, round((moment - start).total_seconds() * 1e9)), 2**62)


def _model_call(event: _Event, shared: _Shared) -> Span:
    output = validate(event.output or {}, _Output, "a model's output")
    span = Span("llm", str(event.model), replayed=event.cache == "read")
    listed = itertools.chain.from_iterable(shared.messages[start:end] for start, end in event.input_refs)
    prompt = read_messages(event.input or list(listed))
    span.input = prompt_text([message.plain() for message in prompt] or None)
    record_reply(span, read_reply({"choices": output.choices}) or [])
    stop = output.choices[0].get("stop_reason") if output.choices else None
    span.add_attributes(response_model=output.model, stop_cause=stop_cause(stop))
    if event.error:
        span.status, span.error_type, span.error_message = "error", "model_error", mask(to_text(event.error))
    return span if output.usage is None else _counted(span, output.usage)


def _counted(span: Span, usage: _Usage) -> Span:
    """Some providers and releases count cached and reasoning tokens apart. The total tells which."""
    span.input_tokens, span.output_tokens = usage.input_tokens, usage.output_tokens
    span.cached_tokens = usage.input_tokens_cache_read
    span.cache_write_tokens = usage.input_tokens_cache_write
    span.reasoning_tokens = usage.reasoning_tokens
    apart = usage.total_tokens - usage.input_tokens - usage.output_tokens
    if apart >= (cached := (span.cached_tokens or 0) + (span.cache_write_tokens or 0)):
        span.input_tokens += cached
    if span.reasoning_tokens:
        include_reasoning(span, usage.total_tokens)
    span.add_attributes(stated_cost=usage.total_cost)
    return priced(span, {})


def _tool_call(event: _Event) -> Span:
    if not isinstance(event.function, str):
        raise ValueError("a tool call has no name.")
    span = Span("tool", event.function, input=to_text(event.arguments or {}))
    problem = event.error.get("message") if isinstance(event.error, dict) else event.error
    (result, *_) = read_messages([{"role": "tool", "content": event.result or problem, "error": event.error}])
    record_result(span, result)
    return span
