"""What a report is made of. Each report is built once, as blocks, and rendered as text, Markdown or HTML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["good", "bad", "warn", "plain"]
TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "inconclusive": "plain"}

# Okabe and Ito's palette, which stays distinct with every common colour blindness, on light and dark.
COLOURS = {
    "good": "#009e73",
    "bad": "#d55e00",
    "warn": "#e69f00",
    "plain": "#3d8fd1",
    "passed": "#009e73",
    "failed": "#d55e00",
    "error": "#cc79a7",
    "timed_out": "#e69f00",
    "score_error": "#56b4e9",
    "unscored": "#999999",
    "judged": "#009e73",
    "cancelled": "#777777",
    "not_run": "#bbbbbb",
}
MARKS = {
    "passed": "✓",
    "failed": "✗",
    "error": "!",
    "timed_out": "◷",
    "score_error": "?",
    "unscored": "–",
    "judged": "✓",
    "cancelled": "⊘",
    "not_run": "○",
}


@dataclass
class Title:
    """A report's name, and a line of detail about it."""

    text: str
    detail: str = ""


@dataclass
class Headline:
    """The main finding: a few large words, and the rest of the sentence."""

    lead: str
    rest: str = ""
    tone: Tone = "plain"


@dataclass
class Paragraph:
    """A sentence or two. With `notice`, something that must not be missed."""

    text: str
    notice: bool = False


@dataclass
class Counts:
    """A bar that accounts for every trial, by status."""

    counts: dict[str, int]


@dataclass
class Range:
    """A table's cell that draws a value with its interval: in 0..1, or in -reach..reach around zero."""

    value: float
    low: float
    high: float
    reach: float | None = None
    tone: Tone = "plain"


@dataclass
class Table:
    """Rows under headers. `align` has `l` or `r` for each column."""

    title: str
    headers: Sequence[str]
    align: str
    rows: Sequence[Sequence[str | Range]]
    footer: str = ""


@dataclass
class Facts:
    """Labelled values."""

    title: str
    items: Sequence[tuple[str, str]]


@dataclass
class Example:
    """One case or trial: a heading, labelled texts, and longer ones that start folded."""

    heading: str
    fields: Sequence[tuple[str, str]]
    status: str = "failed"
    folded: Sequence[tuple[str, str]] = field(default_factory=list)


@dataclass
class Examples:
    """The first few of some cases or trials."""

    title: str
    items: Sequence[Example]
    footer: str = ""


Block = Title | Headline | Paragraph | Counts | Table | Facts | Examples
Document = list[Block]
