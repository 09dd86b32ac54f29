"""Users' values as the explorer shows them: masked, cut to size, and with differences marked."""

import contextlib
import json
import re
from collections.abc import Sequence

from rapidfuzz.distance import Indel, Postfix, Prefix

from ..._util.secrets import mask_value
from ..._util.values import jsonable, shorten
from .replies import Segments

TEXT_LIMIT, FULL_TEXT_LIMIT = 8_000, 2_000_000
MAX_ITEMS, FULL_MAX_ITEMS = 200, 10_000
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|\w+|\s+|.", re.DOTALL)
_LONGEST_WORD_DIFF = 20_000
_SHORT = 80
_LEAST_SIMILARITY = 0.7


def whole(value: object) -> str:
    """Return text masked, and any other value as masked and indented JSON."""
    plain = mask_value(jsonable(value))
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, indent=2)


def line(value: object, limit: int = 160) -> str:
    """Return a value on one short line."""
    if value is None:
        return "(none)"
    text = whole(value[: limit + 300] if isinstance(value, str) else value)  # masked first, and then cut
    return " ".join(shorten(text, limit).split()) or "(empty)"


class Cutter:
    """Cuts the middle out of long texts.

    Attributes:
        cut: Whether anything has been left out.
    """

    def __init__(self, limit: int, most: int = MAX_ITEMS) -> None:
        self.limit, self._most, self.cut = limit, most, False

    @classmethod
    def of(cls, full: bool) -> Cutter:
        """Return the cutter for a trial as it opens, or for "Show everything"."""
        return cls(FULL_TEXT_LIMIT, FULL_MAX_ITEMS) if full else cls(TEXT_LIMIT)

    def text(self, value: object) -> str | None:
        """Return a value as masked text of about `limit` characters at most."""
        return None if value is None else self._fit(whole(value), self.limit)

    def json(self, text: str | None) -> str | None:
        """Like `text`, but lay out text that is a JSON object or list."""
        return self.text(self._parsed(text))

    def marked_json(self, left: str | None, right: str | None) -> tuple[Segments | None, Segments | None]:
        """Like `marked`, but lay out texts that are JSON objects or lists."""
        return self.marked(self._parsed(left), self._parsed(right))

    def _parsed(self, text: str | None) -> object:
        if text and text[0] in "{[" and len(text) <= self.limit:
            # Numbers are only laid out if that keeps them as they were written.
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(text, parse_float=_same_float, parse_constant=_same_float)
        return text

    def first[T](self, items: Sequence[T], most: int | None = None) -> Sequence[T]:
        """Return as many items as are shown."""
        self.cut |= len(items) > (most or self._most)
        return items[: most or self._most]

    def _fit(self, text: str, limit: int) -> str:
        if len(text) <= limit + 100:
            return text
        self.cut, head = True, limit * 2 // 3
        return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[head - limit :]}"

    def marked(
        self, left: object, right: object, differ: bool = True
    ) -> tuple[Segments | None, Segments | None]:
        """Return two values as pieces of text, each with whether the other value lacks it."""
        if left is None or right is None or not differ:
            one, other = self.text(left), self.text(right)
            return None if one is None else [(one, False)], None if other is None else [(other, False)]
        one, other = whole(left), whole(right)
        if max(len(one), len(other)) <= min(self.limit, _LONGEST_WORD_DIFF):
            return _by_words(one, other)
        head = Prefix.similarity(one, other)
        tail = Postfix.similarity(one[head:], other[head:])
        return self._by_ends(one, head, tail), self._by_ends(other, head, tail)

    def _by_ends(self, text: str, head: int, tail: int) -> Segments:
        """Mark what lies between a common beginning and end, so that a cut never hides where they part."""
        if not head and not tail:
            return [(self._fit(text, self.limit), False)]
        end = len(text) - tail
        pieces = [(text[:head], False), (text[head:end], True), (text[end:], False)]
        room = self.limit if len(text) <= self.limit else self.limit // 3
        return [(self._fit(piece, room), changed) for piece, changed in pieces if piece]


def _same_float(text: str) -> float:
    if repr(float(text)) != text:
        raise ValueError(text)
    return float(text)


def _by_words(one: str, other: str) -> tuple[Segments, Segments]:
    words, others = _TOKEN.findall(one), _TOKEN.findall(other)
    if max(len(one), len(other)) > _SHORT:
        solid = [[word for word in side if not word.isspace()] for side in (words, others)]
        if Indel.normalized_similarity(*solid) < _LEAST_SIMILARITY:  # scattered marks would say nothing
            return [(one, False)], [(other, False)]
    left: Segments = []
    right: Segments = []
    for change in Indel.opcodes(words, others):
        _extend(left, "".join(words[change.src_start : change.src_end]), change.tag != "equal")
        _extend(right, "".join(others[change.dest_start : change.dest_end]), change.tag != "equal")
    return left, right


def _extend(segments: Segments, text: str, changed: bool) -> None:
    """Add a piece. Changed words with only a space between them become one mark."""
    if not text:
        return
    if changed and len(segments) > 1 and segments[-1] == (" ", False):
        text = segments.pop()[0] + text
    if segments and segments[-1][1] == changed:
        text = segments.pop()[0] + text
    segments.append((text, changed))


def name(text: object) -> str:
    """Return a short name, such as a scorer's or a case's id."""
    return line(text, 80)
