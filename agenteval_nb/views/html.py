"""Rendering a document as HTML that survives a notebook's sanitiser and follows its theme.

Only literal inline styles are used, text takes the page's own colour, and nothing is fetched or run.
"""

import functools
from pathlib import Path

lazy import jinja2

from .document import COLOURS, MARKS, Document, Range, Title
from .text import printable, render_text
from .words import STATUS_WORDS


@functools.cache
def template(name: str) -> jinja2.Template:
    """Return one of the templates beside this module. What they print is escaped, and secrets are masked."""
    return _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(colours=COLOURS, marks=MARKS, status_words=STATUS_WORDS, widths=_widths)
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def _widths(cell: Range) -> dict[str, float]:
    """Return where a range's bar and its interval begin, and how wide they are, in percent."""

    def place(value: float) -> float:
        return 100 * min(1, max(0, value if cell.reach is None else 0.5 + value / cell.reach / 2))

    start, end = sorted((place(0), place(cell.value)))
    low, high = place(cell.low), place(cell.high)
    return {
        "start": round(start, 1),
        "bar": round(end - start, 1),
        "low": round(low, 1),
        "span": round(high - low, 1),
    }


def render_html(document: Document) -> str:
    """Return a document as a fragment, for a notebook's output or for a page."""
    return template("document.html").render(document=document)


def bundle(document: Document) -> dict[str, str]:
    """Return a document as a notebook's output."""
    return {"text/html": render_html(document), "text/plain": render_text(document)}


def render_page(document: Document) -> str:
    """Return a document as a whole page without scripts."""
    title = next((block.text for block in document if isinstance(block, Title)), "Evaluation")
    return template("page.html").render(title=title, document=document)
