"""The top of a static report, as the explorer's header."""

from __future__ import annotations

from ..document import Document, Headline, Paragraph, Title
from .source import Json


def header(blocks: Document) -> Json:
    """Return a report's title, headline, sentences and notices."""
    title = next(block for block in blocks if isinstance(block, Title))
    headline = next(block for block in blocks if isinstance(block, Headline))
    said = [block for block in blocks if isinstance(block, Paragraph)]
    return {
        "title": title.text,
        "detail": title.detail,
        "lead": headline.lead,
        "rest": headline.rest,
        "tone": headline.tone,
        "lines": [block.text for block in said if not block.notice],
        "notices": [block.text for block in said if block.notice],
    }
