"""Cutting a stream of bytes into server-sent events."""

import re

_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_RETURN = ord("\r")
_USUAL_EVENT = re.compile(rb"(?:event: [\w.]*+\n)?data: (.*+)\n\n")


class EventCutter:
    """Takes chunks as they come, and gives each event once it is whole."""

    def __init__(self) -> None:
        self._held = bytearray()

    def cut(self, chunk: bytes) -> list[bytes]:
        """Return the events that `chunk` completes, byte for byte."""
        if not self._held and _USUAL_EVENT.fullmatch(chunk) and _RETURN not in chunk:
            return [chunk]
        held, events, start = self._held, [], 0
        unsearched = max(0, len(held) - 3)
        held += chunk
        for end in [blank.end() for blank in _BLANK_LINE.finditer(held, unsearched)]:
            events.append(bytes(held[start:end]))
            start = end
        del held[:start]
        return events

    def rest(self) -> list[bytes]:
        """Return what is left when the stream has ended."""
        rest, self._held = bytes(self._held), bytearray()
        return [rest] if rest else []


def data_of(event: bytes) -> bytes:
    """Return an event's data."""
    if usual := _USUAL_EVENT.fullmatch(event):
        return usual[1].strip()
    return b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
