"""What a list of tool calls shows. Requirements, reported checks and `scorers.trajectory` all ask here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from ..._util.values import decoded, jsonable
from ...model.span import Span


def listed(calls: Sequence[Span]) -> str:
    """Return the first calls' names, for an explanation."""
    return ", ".join(call.name for call in calls[:20]) or "none"


def missing_calls(wanted: Iterable[str], calls: Sequence[Span]) -> list[str]:
    """Return the tools in `wanted` that were not called, or not as often as they are listed."""
    names, missing = [call.name for call in calls], []
    for name in wanted:
        if name in names:
            names.remove(name)
        else:
            missing.append(name)
    return missing


def in_order(wanted: Iterable[str], calls: Sequence[Span]) -> bool:
    """Whether the tools were called in that order, with anything in between."""
    remaining = (call.name for call in calls)
    return all(name in remaining for name in wanted)


def repeats(calls: Sequence[Span]) -> list[Span]:
    """Return the calls that repeat one which had succeeded. The order of arguments does not matter."""
    succeeded, found = set(), []
    for call in calls:
        given = decoded(call.input) if call.input is not None else jsonable(call.attributes or {})
        key = call.name, json.dumps(given, sort_keys=True)
        if key in succeeded:
            found.append(call)
        if call.status == "success":
            succeeded.add(key)
    return found


def expected_tools(many: list[str] | None, one: str | None) -> list[str] | None:
    """Return a case's `expected_tools`, or else its `expected_tool`. An empty list asks for no call."""
    return many if many is not None else [one] if one else None
