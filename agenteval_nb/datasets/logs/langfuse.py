"""Langfuse's exports of traces and observations, read as OpenTelemetry spans."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, AliasGenerator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ..._util.errors import InputError
from ..._util.validation import validate
from ..._util.values import decoded, to_text
from ...model.message_reader import find_messages
from ...tracing.otel.attributes import ExportedSpan
from .log import Amount, Count, Part, Scores, is_score
from .otel import moment

Json = dict[str, Any]

_KINDS = {"GENERATION": "LLM", **{kind: kind for kind in ("EMBEDDING", "TOOL", "AGENT", "RETRIEVER")}}
_PARTS = {
    "gen_ai.usage.cache_read.input_tokens": re.compile(r"cache_?read|cached"),
    "gen_ai.usage.cache_write.input_tokens": re.compile(r"cache_?(?:write|creation)"),
    "gen_ai.usage.reasoning.output_tokens": re.compile(r"reasoning"),
}
_MESSAGES = ("llm.input_messages.", "llm.output_messages.")


class _Part(Part):
    """The interface and the API write `traceId`, and exports to a bucket `trace_id`."""

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=lambda name: AliasChoices(to_camel(name), name))
    )


class _Usage(_Part):
    input: Count | None = None
    output: Count | None = None


class _Observation(_Part):
    id: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    type: str
    name: str = ""
    start_time: object = None
    end_time: object = None
    level: str = "DEFAULT"
    status_message: str = ""
    model: str | None = None
    provided_model_name: str | None = None
    input: object = None
    output: object = None
    metadata: object = None
    input_usage: Count | None = None
    output_usage: Count | None = None
    usage: _Usage = Field(default_factory=_Usage)
    usage_details: dict[str, Count] = Field(default_factory=dict)
    cost_details: dict[str, Amount] = Field(default_factory=dict)
    total_cost: Amount | None = None
    calculated_total_cost: Amount | None = None


class _Score(_Part):
    name: str
    value: Any = None
    data_type: str = "NUMERIC"
    comment: str = ""


class _Trace(_Part):
    id: str
    name: str = ""
    timestamp: object = None
    input: object = None
    output: object = None
    scores: list[_Score | str] = Field(default_factory=list)  # a list of traces has only their ids


def _is_observation(record: Json) -> bool:
    return "type" in record and not record.keys().isdisjoint(("parentObservationId", "parent_observation_id"))


def _records(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        yield from _records(value["data"]) if isinstance(value.get("data"), list) else [value]


def _trace_in(record: Json) -> Json | None:
    trace = record["trace"] if isinstance(record.get("trace"), dict) else record
    is_trace = "observations" in record or "observations" in trace or "bookmarked" in trace
    return trace if is_trace else None


def is_langfuse(documents: list[Any]) -> bool:
    """Whether a file's documents are Langfuse's traces or observations."""
    first = next(_records(documents), {})
    return _trace_in(first) is not None or _is_observation(first)


def read_langfuse(documents: list[Any], name: str) -> tuple[list[ExportedSpan], dict[str, Scores]]:
    """Return the spans of an export, and each trace's scores.

    Raises:
        InputError: Naming the record that cannot be read.
    """
    traces: dict[str, _Trace] = {}
    observed: dict[str, list[_Observation]] = defaultdict(list)
    for number, record in enumerate(_records(documents), 1):
        place, trace, listed = f"{name}, record {number}", None, [record]
        if (fields := _trace_in(record)) is not None:
            trace = validate(fields, _Trace, place)
            traces[trace.id], listed = trace, record.get("observations") or fields.get("observations") or []
        if not isinstance(listed, list) or any(isinstance(each, str) for each in listed):
            raise InputError(f"{place}: its observations are not in the file. Export the trace with them.")
        for count, data in enumerate(listed, 1):
            observation = validate(data, _Observation, f"{place}, observation {count}" if trace else place)
            if (trace_id := trace.id if trace else observation.trace_id) is None:
                raise InputError(f"{place}: it has no trace id.")
            observed[trace_id].append(observation)
    spans = []
    for trace_id in {**traces, **observed}:
        try:
            spans += _spans(trace_id, traces.get(trace_id), observed[trace_id])
        except ValueError as error:
            raise InputError(f"{name}, trace {trace_id}: {error}") from error
    return spans, {trace_id: _scores(trace) for trace_id, trace in traces.items()}


def _scores(trace: _Trace) -> Scores:
    """Several scores of one name, as from several people, count as their mean."""
    named = defaultdict(list)
    for score in trace.scores:
        if isinstance(score, _Score) and score.data_type in ("NUMERIC", "BOOLEAN") and is_score(score.value):
            named[score.name].append(score)
    return {
        name: (
            statistics.fmean(score.value for score in scores),
            "\n".join(s.comment for s in scores).strip(),
        )
        for name, scores in named.items()
    }


def _spans(trace_id: str, trace: _Trace | None, observations: list[_Observation]) -> list[ExportedSpan]:
    replies = (find_messages(each.output, "assistant") for each in observations if each.type == "GENERATION")
    asked = {call.name for reply in replies for message in reply for call in message.tool_calls}
    spans = [_span(trace_id, observation, asked) for observation in observations]
    ids = {span.id for span in spans}
    roots = [span for span in spans if span.parent_id not in ids]
    is_one_call = len(observations) == 1 and observations[0].type == "GENERATION"
    if trace is None or is_one_call or (spans and trace.input is None and trace.output is None):
        return spans
    whole = ExportedSpan(trace.name, _texts(trace), trace_id, f"trace {trace_id}")
    whole.start = min((span.start for span in spans if span.start), default=moment(trace.timestamp))
    whole.end = max((span.end for span in spans if span.end), default=None)
    whole.error = max(roots, key=lambda span: span.end or 0).error if roots else None
    for span in roots:
        span.parent_id = whole.id
    return [whole, *spans]


def _texts(record: _Trace | _Observation) -> Json:
    sides = {"input.value": record.input, "output.value": record.output}
    return {name: to_text(_unquoted(value)) for name, value in sides.items() if value is not None}


def _unquoted(value: object) -> Any:
    """Some exports write plain text as JSON too."""
    if isinstance(value, str) and value.startswith('"') and isinstance(held := decoded(f"[{value}]"), list):
        return held[0] if len(held) == 1 else value
    return value


def _span(trace_id: str, observation: _Observation, asked: set[str]) -> ExportedSpan:
    """A plain span is a tool call if it is named after a tool that the model asked for."""
    metadata = decoded(observation.metadata)
    source = decoded(metadata.get("attributes")) if isinstance(metadata, dict) else None
    source = source if isinstance(source, dict) else {}
    attributes, kind = _texts(observation), _KINDS.get(observation.type)
    tool = next(
        (name for name in (observation.name, re.split(r"[.: ]", observation.name)[-1]) if name in asked), None
    )
    if kind == "TOOL" or (tool and observation.type == "SPAN"):
        kind, attributes["tool.name"] = "TOOL", tool or source.get("gen_ai.tool.name") or observation.name
    elif kind in ("LLM", "EMBEDDING"):
        attributes |= {key: value for key, value in source.items() if key.startswith(_MESSAGES)}
        attributes |= _usage(observation)
    return ExportedSpan(
        name=observation.name,
        attributes={**attributes, "openinference.span.kind": kind},
        trace_id=trace_id,
        id=observation.id,
        parent_id=observation.parent_observation_id,
        start=moment(observation.start_time),
        end=moment(observation.end_time),
        error=observation.status_message if observation.level == "ERROR" else None,
    )


def _usage(call: _Observation) -> Json:
    """Langfuse adds up the details whose names hold `input`, and those that hold `output`."""
    details = call.usage_details
    cost = call.total_cost or call.calculated_total_cost or call.cost_details.get("total")
    found: Json = {
        "gen_ai.request.model": call.model or call.provided_model_name,
        "llm.cost.total": cost or None,
    }
    counts = [
        total or sum(count for key, count in details.items() if side in key) or older or 0
        for side, total, older in (
            ("input", call.input_usage, call.usage.input),
            ("output", call.output_usage, call.usage.output),
        )
    ]
    if any(counts):  # otherwise they were not recorded
        found["gen_ai.usage.input_tokens"], found["gen_ai.usage.output_tokens"] = counts
    for name, pattern in _PARTS.items():
        found[name] = next((count for key, count in details.items() if pattern.search(key)), None)
    return found
