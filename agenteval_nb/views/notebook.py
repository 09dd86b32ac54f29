"""A run as a notebook that already shows its findings, and reruns from the file saved beside it.

Nothing that a user wrote goes into Markdown or code, apart from the file's name as a Python literal.
"""

from collections.abc import Iterator
from typing import NamedTuple

lazy import pandas as pd
lazy from nbformat import v4, writes

from ..analysis.breakdown import breakdown, reliability
from ..analysis.classes import evident_confusion
from ..analysis.failure_groups import failure_groups_frame
from ..analysis.measure import measure
from ..analysis.slices import slices_frame
from ..tables.tables import Tables
from .document import Document, Table
from .html import bundle
from .report import run_report, trials_report
from .words import excerpt

_ROWS, _COLUMNS = 15, 16
_SHOW_TEXT_WHOLE = (
    'pd.set_option("display.max_colwidth", 200)\n'
    'pd.set_option("display.html.use_mathjax", False)  # a dollar sign is not maths\n'
)


class _Step(NamedTuple):
    """A heading with its text, the code under it, and what that code shows."""

    text: str
    code: str
    shown: Document | None = None


def analysis_notebook(tables: Tables, run_file_name: str) -> str:
    """Return the notebook as JSON. Its first cell loads `run_file_name` from the notebook's folder."""
    cells: list[object] = []
    for step in _steps(tables, run_file_name):
        outputs = [v4.new_output("display_data", bundle(step.shown))] if step.shown else []
        cells += [v4.new_markdown_cell(step.text), v4.new_code_cell(step.code, outputs=outputs)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return writes(v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


def _steps(tables: Tables, run_file_name: str) -> Iterator[_Step]:
    yield _Step(
        "# Evaluation findings\n\nThe run is in a file beside this one. The cells call no agent.",
        f"import pandas as pd\n\nimport agenteval_nb as ae\n\n{_SHOW_TEXT_WHOLE}\n"
        f"results = ae.load({run_file_name!r})\nresults",
        run_report(tables),
    )
    tags = breakdown(tables).frame()
    if len(tags):
        lead = measure(tables)
        column, rising = "pass_rate" if lead.name is None else "mean", lead.sign > 0
        yield _Step(
            "## By tag\n\nWeakest first. `ci_low` and `ci_high` are the ends of the 95% interval.",
            f'results.breakdown().sort_values("{column}", ascending={rising}, kind="stable").head({_ROWS})',
            _frame(tags.sort_values(column, ascending=rising, kind="stable").reset_index()),
        )
    if classes := evident_confusion(tables):
        yield _Step(
            "## Classes\n\nRows are the classes expected, and columns those answered.",
            "results.confusion()",
            _frame(classes.frame().reset_index(allow_duplicates=True)),
        )
    if tables.failed.any():
        yield from _failures(tables)
    if tables.experiment.attempts > 1:
        yield _Step(
            "## Reliability\n\nHow often some (`pass_at_k`) and all (`pass_all_k`) of k attempts pass.",
            f"results.reliability().head({_ROWS})",
            _frame(reliability(tables).reset_index()),
        )
    yield _Step(
        "## Look closer\n\nRun the notebook to browse. `explorer.selection` is then the filtered rows.",
        "explorer = results.explore()\nexplorer",
    )


def _failures(tables: Tables) -> Iterator[_Step]:
    slices = slices_frame(tables)
    if len(slices):
        yield _Step(
            "## Where it fails\n\nThese cases fail more than chance explains.",
            f"results.slices().head({_ROWS})",
            _frame(slices),
        )
    yield _Step(
        "## How it fails\n\nFailures that look alike, largest group first. `examples` holds trial ids.",
        f"results.failure_groups().head({_ROWS})",
        _frame(failure_groups_frame(tables)),
    )
    yield _Step("## The failures", "results.failures()", trials_report(tables.failures))


def _frame(frame: pd.DataFrame) -> Document:
    """Return the top of a frame as a table, which unlike pandas' own keeps `$` from being read as maths."""
    top = frame.iloc[:_ROWS, :_COLUMNS]
    align = "".join("r" if kind.kind in "if" else "l" for kind in top.dtypes)
    rows = [
        [f"{value:.3g}" if isinstance(value, float) else excerpt(value, 200) for value in row]
        for row in top.itertuples(index=False)
    ]
    return [Table("", [excerpt(name, 40) for name in top.columns], align, rows)]
