"""An OpenTelemetry span, as an export or the SDK gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, eq=False)
class ExportedSpan:
    """A span of any kind, before it is read as a step.

    Attributes:
        attributes: By dotted name.
        start: Nanoseconds since 1970, if known.
        error: The message of a span that failed, which may be empty. None if it did not fail.
        events: Each event's name and attributes.
    """

    name: str
    attributes: Mapping[str, Any]
    trace_id: str = ""
    id: str | None = None
    parent_id: str | None = None
    start: int | None = None
    end: int | None = None
    error: str | None = None
    events: Sequence[tuple[str, Mapping[str, Any]]] = field(default_factory=tuple)

    def first(self, *names: str) -> Any:
        """Return the first of these attributes that has a value."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and value != "":
                return value
        return None
