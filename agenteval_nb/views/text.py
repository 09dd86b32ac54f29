"""Rendering a document as plain text and as Markdown. Users' text stays text in both."""

import re
import textwrap
from collections.abc import Sequence

from .._util.secrets import mask
from .._util.values import encodable
from .document import (
    MARKS,
    Block,
    Counts,
    Document,
    Examples,
    Facts,
    Headline,
    Paragraph,
    Range,
    Table,
    Title,
)
from .words import tally

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\.|(?<=^\d)\.(?= )")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"})
_WIDTH = 100


def printable(text: str) -> str:
    """Mask secrets, and spell out the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], mask(encodable(text)))


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _text_cells(table: Table) -> tuple[list[str], str, list[list[str]]]:
    """Return a table without the columns that are drawings."""
    kept = [
        at for at, header in enumerate(table.headers) if not any(isinstance(r[at], Range) for r in table.rows)
    ]
    rows = [[str(row[at]) for at in kept] for row in table.rows]
    return [table.headers[at] for at in kept], "".join(table.align[at] for at in kept), rows


def render_text(document: Document) -> str:
    """Return a document as text for a terminal."""
    parts = [
        ("\n" if isinstance(b, Table | Facts | Examples) else "") + "\n".join(_text(b)) for b in document
    ]
    return "\n".join(parts).strip("\n") + "\n"


def _text(block: Block) -> list[str]:
    match block:
        case Title(text, detail):
            return [_one_line(f"{text} · {detail}" if detail else text)]
        case Headline(lead, rest):
            return [_one_line(f"{lead} {rest}")]
        case Paragraph(text, notice):
            return textwrap.wrap(_one_line(f"! {text}" if notice else text), _WIDTH, break_on_hyphens=False)
        case Counts(counts):
            return [tally(counts) or "no trials"]
        case Facts(title, items):
            return [title, *_labelled(items, "  ")]
        case Table():
            headers, align, rows = _text_cells(block)
            lines = [[_one_line(cell) for cell in row] for row in (headers, *rows)]
            widths = [max(map(len, column)) for column in zip(*lines)]
            pad = [str.ljust if side == "l" else str.rjust for side in align]
            grid = [
                "  " + "  ".join(p(c, w) for p, c, w in zip(pad, line, widths)).rstrip() for line in lines
            ]
            return [*filter(None, [_one_line(block.title)]), *grid, *_footer(block.footer)]
    lines_of = [
        [f"  {MARKS[e.status]} {_one_line(e.heading)}", *_labelled([*e.fields, *e.folded], "      ")]
        for e in block.items
    ]
    return [block.title, *(line for lines in lines_of for line in lines), *_footer(block.footer)]


def _footer(footer: str) -> list[str]:
    return textwrap.wrap(_one_line(footer), _WIDTH, initial_indent="  ", subsequent_indent="  ")


def _labelled(items: Sequence[tuple[str, str]], indent: str) -> list[str]:
    width = max((len(_one_line(label)) for label, _ in items), default=0)
    return [
        f"{indent}{'' if at else _one_line(label):<{width}}  {line}".rstrip()
        for label, value in items
        for at, line in enumerate(_lines(value))
    ]


def _lines(text: str) -> list[str]:
    """Return a text's lines with their indentation, as code and tracebacks need."""
    return printable(text.replace("\r\n", "\n")).strip("\n").expandtabs(4).splitlines() or [""]


def _markdown_field(label: str, text: str) -> str:
    lines = _lines(text)
    if len(lines) == 1:
        return f"\n  - {_escaped(label)}: {_escaped(text)}"
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"\n  - {_escaped(label)}:" + "".join(f"\n    {line}" for line in (fence, *lines, fence))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text)).translate(_ENTITIES)


def render_markdown(document: Document) -> str:
    """Return a document as Markdown, fit for a pull request."""
    return "\n\n".join(filter(None, (part for block in document for part in _markdown(block)))) + "\n"


def _markdown(block: Block) -> list[str]:
    match block:
        case Title(text, detail):
            return [f"## {_escaped(text)}", _escaped(detail)]
        case Headline(lead, rest):
            return [f"**{_escaped(lead)}** {_escaped(rest)}".strip()]
        case Paragraph(text, notice):
            return [("> " if notice else "") + _escaped(text)]
        case Counts(counts):
            return [tally(counts)]
        case Facts(title, items):
            return [f"### {title}", "\n".join(f"- {_escaped(k)}: {_escaped(v)}" for k, v in items)]
        case Table():
            headers, align, rows = _text_cells(block)
            cells = [[_escaped(cell) for cell in row] for row in (headers, *rows)]
            cells.insert(1, [":--" if side == "l" else "--:" for side in align])
            grid = "\n".join(f"| {' | '.join(row)} |" for row in cells)
            return [block.title and f"### {_escaped(block.title)}", grid, _escaped(block.footer)]
    bullets = [
        f"- **{_escaped(e.heading)}**" + "".join(_markdown_field(*field) for field in (*e.fields, *e.folded))
        for e in block.items
    ]
    return [f"### {block.title}", "\n".join(bullets), _escaped(block.footer)]
