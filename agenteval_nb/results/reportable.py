"""What everything that is displayed has in common."""

import os
from collections.abc import Callable
from pathlib import Path

from .._util.errors import InputError, suggestion
from .._util.files import write_file
from ..views.document import Document
from ..views.html import render_html, render_page
from ..views.text import render_markdown, render_text

_FORMAT_OF_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".xml": "junit",
    ".txt": "text",
    ".log": "text",
    "": "text",
}


class Reportable:
    """Prints as text, displays as static HTML, and saves as either or as Markdown, all from one document."""

    _suffixes = ".html, .md or .txt"

    def _document(self) -> Document:
        raise NotImplementedError

    def _page(self) -> str:
        """Return what is saved as `.html`: the report, unless there is an explorer."""
        return self.report("html")

    def _formats(self) -> dict[str, Callable[[], str]]:
        return {
            "text": lambda: render_text(self._document()),
            "markdown": lambda: render_markdown(self._document()),
            "html": lambda: render_page(self._document()),
        }

    def report(self, fmt: str = "text") -> str:
        """Return the report as `text`, `markdown` or `html`; a run's also as `json`, `csv` or `junit`."""
        formats = self._formats()
        if fmt not in formats:
            raise InputError(
                f"There is no format {fmt!r}.{suggestion(fmt, formats)} Use {', '.join(formats)}."
            )
        return formats[fmt]()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the format that the file's extension names, and return the path.

        `.html` has the explorer, where there is one. `.md` is fit for a pull request.
        """
        suffix = Path(path).suffix.lower()
        if (fmt := _FORMAT_OF_SUFFIX.get(suffix, "")) not in self._formats():
            raise InputError(f"{path}: {suffix} is not a format that can be saved. Use {self._suffixes}.")
        return write_file(path, self._page() if fmt == "html" else self.report(fmt))

    def _repr_html_(self) -> str:
        return render_html(self._document())

    def __repr__(self) -> str:
        return self.report().rstrip()
