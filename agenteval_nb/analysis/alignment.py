"""Where two trials' tool calls part."""

from __future__ import annotations

import difflib
import itertools
from dataclasses import dataclass
from typing import Any

from .._util.values import quote
from ..model.span import Span
from ..model.trial import Trial
from ..scorers.builtin.matching import ABSENT, first_difference


@dataclass
class Divergence:
    """The first place at which two trials' tool calls differ.

    Attributes:
        step: The call's number, from 1. None if the calls are the same throughout.
        tools: The tool that each trial called there, or None for one that had stopped.
        argument: If the tool is the same, the path of the first argument that differs.
        values: That argument's value in each trial.
        description: All of that in a sentence.
        rows: The two trials' calls side by side, with None opposite a call that only one made.
    """

    step: int | None
    tools: tuple[str | None, str | None]
    argument: str | None
    values: tuple[Any, Any] | None
    description: str
    rows: list[tuple[Span | None, Span | None]]


def call_difference(first: Span, second: Span) -> tuple[str, Any, Any] | None:
    """Return the path and both values of the first argument in which two calls differ."""
    if not (first.arguments or second.arguments):  # not recorded, or not as a JSON object
        return (
            None if (first.input or "{}") == (second.input or "{}") else ("input", first.input, second.input)
        )
    found = first_difference(first.arguments, second.arguments, "")
    return found and (found[0].removeprefix("."), found[1], found[2])


def diverge(first: Trial, second: Trial) -> Divergence:
    """Find the first tool call in which two trials differ."""
    ours, theirs = first.tool_calls, second.tool_calls
    for at, (a, b) in enumerate(itertools.zip_longest(ours, theirs)):
        tools = (a.name if a else None, b.name if b else None)
        difference = call_difference(a, b) if tools[0] == tools[1] else None
        if tools[0] == tools[1] and difference is None:
            continue
        rows = [*zip(ours[:at], theirs[:at]), *_side_by_side(ours[at:], theirs[at:])]
        if difference is None:
            did = [f"calls {name}" if name else "has stopped" for name in tools]
            return Divergence(
                at + 1, tools, None, None, f"At call {at + 1}, one {did[0]} and the other {did[1]}.", rows
            )
        path, x, y = difference
        shown = ["left out" if value is ABSENT else quote(value, 80) for value in (x, y)]
        differs = f"{path} is {shown[0]} in one and {shown[1]} in the other"
        words = f"At call {at + 1}, both call {a.name}, but {differs}."
        return Divergence(
            at + 1, tools, path, (None if x is ABSENT else x, None if y is ABSENT else y), words, rows
        )
    words = "Both make the same tool calls, with the same arguments." if ours else "Neither calls a tool."
    return Divergence(None, (None, None), None, None, words, list(zip(ours, theirs)))


def _side_by_side(ours: list[Span], theirs: list[Span]) -> list[tuple[Span | None, Span | None]]:
    matcher = difflib.SequenceMatcher(None, [call.name for call in ours], [call.name for call in theirs])
    return [
        row
        for _, a, b, c, d in matcher.get_opcodes()
        for row in itertools.zip_longest(ours[a:b], theirs[c:d])
    ]
