"""The formats of a run that are not its static report."""

from __future__ import annotations

from pathlib import Path

from .._util.files import write_file
from ..tables.tables import Tables
from ..views import exports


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
