"""What everything that is displayed has in common, and the other formats in which a run is saved."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from .._util.errors import InputError, suggestion
from .._util.files import write_file
from ..tables.tables import Tables
from ..views import exports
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

    def _document(self) -> Document:
        raise NotImplementedError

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
        """Write the report in the format that the file's extension names, and return the path."""
        suffix = Path(path).suffix.lower()
        if _FORMAT_OF_SUFFIX.get(suffix) not in self._formats():
            raise InputError(f"{path}: {suffix} is not a format that can be saved. Use {self._suffixes()}.")
        return write_file(path, self.report(_FORMAT_OF_SUFFIX[suffix]))

    def _suffixes(self) -> str:
        return ".html, .md or .txt"

    def _repr_html_(self) -> str:
        return render_html(self._document())

    def __repr__(self) -> str:
        return self.report().rstrip()


def run_file(tables: Tables, path: Path) -> str | bytes | None:
    """Return the content that a path's extension asks for, or None if it asks for the static report."""
    match path.suffix.lower():
        case ".csv":
            return exports.csv_bytes(tables)
        case ".parquet":
            return exports.parquet_bytes(tables)
        case ".json":
            from ..store.json_file import dump_run

            return dump_run(tables.record)
        case ".html" | ".htm":
            from ..views.explorer.page import run_page

            return run_page(tables)
        case ".ipynb":
            from ..store.json_file import dump_run
            from ..views.notebook import analysis_notebook

            beside = write_file(path.with_suffix(".run.json"), dump_run(tables.record))
            return analysis_notebook(tables, beside.name)
    return None
