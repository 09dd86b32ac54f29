"""Prompts that share their messages.

An agent sends its whole history with every call, so n steps would hold about n² / 2 messages. A trial keeps
each message once, and a prompt is some ranges of them. A message that quotes an earlier step's output keeps
only what stands around that output.
"""

import itertools
import json
import threading
from collections.abc import Iterable
from typing import NamedTuple

SHORTEST_SHARED = 256
_SHORTEST_QUOTED = 48
OUTPUTS_TRIED = 16
_encode = json.JSONEncoder(ensure_ascii=False).encode
_end_of_value = json.JSONDecoder().raw_decode

# A message's text, or the text before an output, the output, and the text after it.
Piece = str | tuple[str, str, str]


def text_of_piece(piece: Piece) -> str:
    """Return a message as it stood in its prompt."""
    return piece if isinstance(piece, str) else piece[0] + _encode(piece[1]) + piece[2]


class SharedPrompt(NamedTuple):
    """A prompt, as ranges of a list of pieces.

    Attributes:
        separator: What stands between the messages of a JSON list. Empty for plain text that was added to.
        ranges: A start and a stop for each range, in one flat tuple.
    """

    pieces: list[Piece]
    separator: str
    ranges: tuple[int, ...]

    def text(self) -> str:
        """Return the whole prompt."""
        chosen = (self.pieces[start:stop] for start, stop in zip(self.ranges[::2], self.ranges[1::2]))
        joined = self.separator.join(map(text_of_piece, itertools.chain.from_iterable(chosen)))
        return f"[{joined}]" if self.separator else joined


class PromptPool:
    """Takes one trial's prompts apart. Only the prompts that it returns need to outlive the trial."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._places: dict[str, int] = {}
        self._latest: tuple[str, SharedPrompt] | None = None
        self._lock = threading.Lock()

    def share(self, text: str, outputs: Iterable[str | None]) -> SharedPrompt:
        """Return a prompt in shared form. `outputs` are those of earlier steps, latest first."""
        recent = [
            each
            for each in itertools.islice(outputs, OUTPUTS_TRIED)
            if each and len(each) >= _SHORTEST_QUOTED
        ]
        with self._lock:
            earlier, (separator, parts) = self._split(text)
            ranges = list(earlier)
            quoted = [(_encode(output), output) for output in recent] if separator else []
            for part in parts:
                place = self._places.setdefault(part, len(self._pieces))
                if place == len(self._pieces):
                    self._pieces.append(_around_output(part, quoted))
                if ranges and ranges[-1] == place:
                    ranges[-1] += 1
                else:
                    ranges += (place, place + 1)
            prompt = SharedPrompt(self._pieces, separator, tuple(ranges))
            self._latest = text, prompt
        return prompt

    def _split(self, text: str) -> tuple[tuple[int, ...], tuple[str, list[str]]]:
        """Return the latest prompt's ranges if `text` only adds to it, and the rest of `text` in parts."""
        before, latest = self._latest or ("", None)
        grows = latest is not None and latest.separator and text.startswith(f"{before[:-1]},")
        if latest and grows and (added := _messages(text, len(before) - 1, latest.separator, True)):
            return latest.ranges, added
        if text.startswith("[{") and (whole := _messages(text, 1, None, False)):
            return (), whole
        if latest is not None and not latest.separator and text.startswith(before):
            return latest.ranges, ("", [text[len(before) :]])
        return (), ("", [text])


def _messages(text: str, at: int, separator: str | None, after_one: bool) -> tuple[str, list[str]] | None:
    """Return the separator and the items of a JSON list from `at` on, if it is laid out evenly."""
    parts: list[str] = []
    while at < len(text) - 1:
        if parts or after_one:
            separator = separator or (", " if text.startswith(", ", at) else ",")
            if not text.startswith(separator, at):
                return None
            at += len(separator)
        try:
            end = _end_of_value(text, at)[1]
        except ValueError, RecursionError:
            return None
        parts.append(text[at:end])
        at = end
    return (separator or ",", parts) if text[at:] == "]" else None


def _around_output(message: str, quoted: list[tuple[str, str]]) -> Piece:
    for as_json, output in quoted:
        before, found, after = message.partition(as_json)
        if found:
            return before, output, after
    return message
