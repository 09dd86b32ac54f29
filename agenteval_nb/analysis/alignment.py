"""Where two trials' tool calls part."""

import difflib
import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rapidfuzz.distance import Prefix

from .._util.secrets import mask
from .._util.values import decoded, quote
from ..model.span import Span
from ..model.trial import Trial
from ..scorers.builtin.matching import ABSENT, first_difference

Kind = Literal["tool", "argument", "result"]
_QUOTED = 80


@dataclass
class Divergence:
    """The first place at which two trials' tool calls differ.

    Attributes:
        step: The call's number, from 1. None if the calls are the same throughout.
        kind: What differs there. An error counts as a result.
        tools: The tool that each trial called there, or None for one that had stopped.
        argument: If the tool is the same, the path of the first argument that differs.
        values: That argument's value in each trial, or else each call's result or error.
        description: All of that in a sentence.
        rows: The two trials' calls side by side, with None opposite a call that only one made.
    """

    step: int | None
    kind: Kind | None
    tools: tuple[str | None, str | None]
    argument: str | None
    values: tuple[object, object] | None
    description: str
    rows: list[tuple[Span | None, Span | None]]


class Difference(NamedTuple):
    """The first thing in which two calls of one tool differ. `words` follow "but"."""

    kind: Kind
    argument: str | None
    values: tuple[object, object]
    words: str


def call_difference(first: Span, second: Span) -> Difference | None:
    """Return how two calls of one tool differ: in an argument, or else in what came of them."""
    found: tuple[str, object, object] | None
    if first.arguments or second.arguments:
        found = first_difference(first.arguments, second.arguments, "")
    else:  # not recorded, or not as a JSON object
        found = (
            None if (first.input or "{}") == (second.input or "{}") else ("input", first.input, second.input)
        )
    if found:
        path = found[0].removeprefix(".")
        x, y = (None if value is ABSENT else value for value in found[1:])
        return Difference("argument", path, (x, y), _in_each(path, *found[1:]))
    x, y = _outcome(first), _outcome(second)
    if first.status == second.status and (x == y or not (_has_outcome(first) and _has_outcome(second))):
        return None
    words = f"it {outcome_words(first)} in one and {outcome_words(second)} in the other"
    if first.status == second.status and isinstance(x, dict) and isinstance(y, dict):
        if inner := first_difference(x, y, ""):
            words = _in_each(f"the result's {inner[0].removeprefix('.')}", *inner[1:])
    elif first.status == second.status == "success" and isinstance(x, str) and isinstance(y, str):
        same = Prefix.similarity(mask(x), mask(y))
        if same > _QUOTED // 2:
            words = _in_each("the result", *(f"…{mask(text)[same - _QUOTED // 4 :]}" for text in (x, y)))
    return Difference("result", None, (x, y), words)


def _in_each(what: str, *values: object) -> str:
    one, other = ("left out" if value is ABSENT else quote(value, _QUOTED) for value in values)
    return f"{what} is {one} in one and {other} in the other"


def _has_outcome(call: Span) -> bool:
    """A call that is known only from a model's request for it has no result to compare."""
    return call.output is not None or call.status != "success" or call.end is not None


def _outcome(call: Span) -> object:
    if call.status == "error":
        return error_words(call)
    return decoded(call.output)


def error_words(step: Span) -> str:
    """Return a failed step's cause and message."""
    cause, message = step.error_type or "", step.error_message or ""
    return (message if message.startswith(cause) else ": ".join(filter(None, (cause, message)))) or "error"


def outcome_words(call: Span) -> str:
    """Return what came of a call, such as `returns 7`."""
    if call.status == "running":
        return "does not finish"
    if not _has_outcome(call):
        return "has no recorded result"
    return f"{'fails with' if call.status == 'error' else 'returns'} {quote(_outcome(call), _QUOTED)}"


def diverge(first: Trial, second: Trial) -> Divergence:
    """Find the first tool call in which two trials differ."""
    ours, theirs = first.tool_calls, second.tool_calls
    for at, (a, b) in enumerate(itertools.zip_longest(ours, theirs)):
        tools = (a.name if a else None, b.name if b else None)
        found = call_difference(a, b) if tools[0] == tools[1] else None
        if tools[0] == tools[1] and found is None:
            continue
        paired = at + (found is not None)
        rows = [*zip(ours[:paired], theirs[:paired]), *_side_by_side(ours[paired:], theirs[paired:])]
        if found is None:
            did = [f"calls {name}" if name else "has stopped" for name in tools]
            words = f"At call {at + 1}, one {did[0]} and the other {did[1]}."
            return Divergence(at + 1, "tool", tools, None, None, words, rows)
        words = f"At call {at + 1}, both call {a.name}, but {found.words}."
        return Divergence(at + 1, found.kind, tools, found.argument, found.values, words, rows)
    same = "arguments and results" if all(map(_has_outcome, ours + theirs)) else "arguments"
    words = f"Both make the same tool calls, with the same {same}." if ours else "Neither calls a tool."
    return Divergence(None, None, (None, None), None, None, words, list(zip(ours, theirs)))


def _side_by_side(ours: list[Span], theirs: list[Span]) -> list[tuple[Span | None, Span | None]]:
    matcher = difflib.SequenceMatcher(None, [call.name for call in ours], [call.name for call in theirs])
    return [
        row
        for _, a, b, c, d in matcher.get_opcodes()
        for row in itertools.zip_longest(ours[a:b], theirs[c:d])
    ]
