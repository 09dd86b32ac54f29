"""Counting a step once, however many sources saw it.

The HTTP hooks, the LangChain callback, several OpenTelemetry instrumentors and `llm_call` can all see one
call. Whichever ends first is kept, which is the one nearest the wire, and the others fill in its gaps.
"""

import itertools
import operator
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from ..model.span import Span, keep_input, kept_input
from .scope import Scope
from .usage import Json

CLIENT = "client"
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")

# The calls that integrations have seen inside the running `llm_call` block.
INSIDE_BLOCK: ContextVar[list[Span] | None] = ContextVar("agenteval_nb.block", default=None)

_LOOK_BACK = 64  # duplicates begin together, so only this many earlier spans are compared
_by_start = operator.attrgetter("start")
_lock = threading.RLock()


def begin_call(scope: Scope | None, kind: str, name: str, source: str) -> tuple[Span, Json]:
    """Open a step that `source` has seen begin. Return it, and its attributes."""
    span = Span(kind, name, start=time.perf_counter_ns()) if scope is None else scope.open(kind, name)
    attributes = span.attributes = {"seen_by": [source]}
    inside = INSIDE_BLOCK.get()
    if inside is not None:
        inside.append(span)
    return span, attributes


def end_call(
    scope: Scope,
    span: Span,
    error: BaseException | None = None,
    prompt: Callable[[], str | None] | None = None,
) -> None:
    """Close a step, or merge it into another source's record of the same step.

    Args:
        prompt: Gives the step's input, which is slow to make and is not needed if the step is merged.
    """
    began, span.end = span.start or 0, span.end or time.perf_counter_ns()
    with _lock:
        nearest = sorted(_neighbours(scope, span), key=lambda other: abs((other.start or 0) - began))
        ranked = [(_likeness(span, other, error), other) for other in nearest]
        likeness, duplicate = max(ranked, key=operator.itemgetter(0), default=(0, span))
        if likeness:
            duplicate.attributes = duplicate.attributes or {}
            duplicate.attributes["seen_by"] = [*_sources(duplicate), *_sources(span)]
            _merge(scope, span, duplicate)
            return
        scope.spans.sort(key=_by_start)
    if prompt is not None:
        span.input = prompt()
    scope.close(span, error)


def end_block(scope: Scope, span: Span, inside: list[Span], error: BaseException | None) -> None:
    """Close an `llm_call` block. If integrations recorded calls inside it, those stand for it."""
    if not inside:
        scope.close(span, error)
        return
    calls = [call for call in inside if call.kind == "llm"]
    answered = [call for call in calls if call.status != "error"]
    if not calls or (not answered and span.input_tokens is not None):
        scope.close(span, error)
        return
    with _lock:
        if len(answered) == 1:
            _fill_in(scope, answered[0], span)
        if answered and (error is not None or span.error_type):  # the block failed after its call
            span.kind, span.input_tokens, span.output_tokens = "step", None, None
            scope.close(span, error)
        else:
            _discard(scope, span)


def is_outer_record(span: Span, spans: list[Span]) -> bool:
    """Whether a running model call is only another source's record of one that was seen on the wire."""
    return (
        span.kind == "llm"
        and CLIENT not in _sources(span)
        and any(_sources(other) == [CLIENT] and (other.start or 0) >= (span.start or 0) for other in spans)
    )


def saw_call_since(scope: Scope, start: int) -> bool:
    """Whether a model call has begun since `start`."""
    return any(span.kind == "llm" and (span.start or 0) >= start for span in reversed(scope.spans))


def _neighbours(scope: Scope, span: Span) -> Iterator[Span]:
    """Yield the other steps of a span's kind that were running at some time when it was."""
    start, end, earlier = span.start or 0, span.end or 0, 0
    held = (scope.spans, scope.trial.spans, scope.trial.side_spans)
    for other in itertools.chain(*map(reversed, held)):
        began = other.start or 0
        earlier += began < start
        if earlier > _LOOK_BACK:
            return
        if other is not span and other.kind == span.kind and began <= end:
            # A replayed span's end is that of the original call, and says nothing about this run.
            reached = began if other.replayed else other.end
            if reached is None or reached >= start:
                yield other


def _sources(span: Span) -> list[str]:
    return (span.attributes or {}).get("seen_by") or ["hand"]


def _likeness(span: Span, other: Span, error: BaseException | None) -> int:
    """Return 0 if two overlapping spans are different steps, and otherwise more for stronger evidence."""
    if _sources(span)[0] in _sources(other) or span.role != other.role:
        return 0
    if span.kind == "tool":
        return (span.name == other.name) * (1 + (span.arguments == other.arguments))
    if span.kind == "step":
        return int(span.input == other.input and "retriever" in (other.attributes or ()))
    if _sources(other) == ["hand"]:
        return 0
    mine, theirs = ((each.attributes or {}).get("response_id") for each in (span, other))
    if mine and theirs:
        return 4 * (mine == theirs)
    counted = span.input_tokens is not None
    if other.status == "running":
        return int(not counted and CLIENT in _sources(other) and _same_model(span, other))
    if counted and other.input_tokens is not None:
        return 3 * ((span.input_tokens, span.output_tokens) == (other.input_tokens, other.output_tokens))
    if not _same_model(span, other) or (counted and other.status == "error"):
        return 0
    return 1 + ((other.status == "error") == bool(error or span.error_type))


def _same_model(span: Span, other: Span) -> bool:
    return span.name in other.name or other.name in span.name


def _merge(scope: Scope, span: Span, duplicate: Span) -> None:
    if duplicate.status != "running":
        _fill_in(scope, duplicate, span)
    _discard(scope, span)


def _fill_in(scope: Scope, kept: Span, other: Span) -> None:
    keep_input(kept, kept_input(kept) or kept_input(other))
    kept.output, notes = kept.output or other.output, kept.attributes or {}
    if other.output and notes.pop("unreadable", False):
        kept.add_attributes(
            **{key: (other.attributes or {}).get(key) for key in ("tool_calls", "stop_cause")}
        )
        scope.take_tool_calls(kept)
    if kept.kind == "llm" and kept.input_tokens is None and other.input_tokens is not None:
        for field in TOKENS:
            setattr(kept, field, getattr(other, field))
        notes.pop("incomplete", None)
        if kept.status != "running" and kept.cost_usd is None:
            scope.meter.charge(scope, kept)


def _discard(scope: Scope, span: Span) -> None:
    span.kind, spans = "step", scope.spans  # whoever else holds it must not take it for a call
    for place in range(len(spans) - 1, -1, -1):
        if spans[place] is span:
            del spans[place]
            return
