"""Running the example notebooks. `python tests/views/example_notebooks.py` stores fresh outputs in them."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NAMES = ["quick_start", "why_it_fails", "compare_versions", "check_a_judge"]
WIDGET = "application/vnd.jupyter.widget-view+json"
PLOTLY = "application/vnd.plotly.v1+json"
STATE = "application/vnd.jupyter.widget-state+json"


def executed(notebook, folder):
    """Return a notebook, or the one at a path, after running it in `folder`."""
    notebook = nbformat.read(notebook, 4) if isinstance(notebook, Path) else notebook
    where = {"metadata": {"path": str(folder)}}
    return NotebookClient(notebook, timeout=180, record_timing=False, resources=where).execute()


def bytes_added(setup, shown, folder):
    """Return what each expression adds to a notebook that is saved with its widgets' state."""
    tests = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    cells = [nbformat.v4.new_code_cell(code) for code in (f"{tests}\n{setup}", *shown)]
    notebook = executed(nbformat.v4.new_notebook(cells=cells), folder)
    models, sizes = notebook.metadata.widgets[STATE].state, []
    for cell in notebook.cells[1:]:
        own = cell.outputs[-1].data[WIDGET].model_id
        layout = models[own].state.layout.removeprefix("IPY_MODEL_")
        state = {STATE: {"state": {own: models[own], layout: models[layout]}}}
        alone = nbformat.v4.new_notebook(cells=[cell], metadata={"widgets": state})
        sizes.append(len(nbformat.writes(alone).encode()))
    return sizes


def static(notebook):
    """Drop the widgets, which need a kernel, the outputs that were emptied, and repeats of a report."""
    seen = set()
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                output
                for output in cell.outputs
                if WIDGET not in output.get("data", {}) and output.get("data") != {"text/plain": ""}
            ]
            for output in cell.outputs:
                html = output.get("data", {}).get("text/html", "")
                if any(earlier in html for earlier in seen):
                    output.data = {"text/plain": "Run this cell to explore."}
                elif html:
                    seen.add(html)
    return notebook


def figures_as_pictures(notebook, page):
    """Store each figure as a PNG, which shows on GitHub and in an untrusted notebook."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if figure := output.get("data", {}).get(PLOTLY):
            options = {"format": "png", "width": 700, "height": figure["layout"]["height"]}
            url = page.evaluate("([figure, options]) => Plotly.toImage(figure, options)", [figure, options])
            output.data = {"image/png": url.partition(",")[2], "text/plain": "<Figure>"}
    return notebook


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from browser.conftest import launched
    from plotly.offline import get_plotlyjs

    notebooks = {}
    for path in (FOLDER / f"{name}.ipynb" for name in NAMES):
        with tempfile.TemporaryDirectory() as scratch:
            notebooks[path] = static(executed(path, scratch))
    with launched() as chromium:
        page = chromium.new_page()
        page.add_script_tag(content=get_plotlyjs())
        for path, notebook in notebooks.items():
            nbformat.write(figures_as_pictures(notebook, page), path)
