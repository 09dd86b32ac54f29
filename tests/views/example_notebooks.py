"""The example notebooks. `python tests/views/example_notebooks.py [NAME ...]` remakes their outputs."""

import base64
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NAMES = ["quick_start", "why_it_fails", "compare_versions", "check_a_judge", "tool_agent"]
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


def picture_of(explorer):
    """Return a screenshot of an explorer as an output, since a widget needs a kernel."""
    explorer.page.wait_for_timeout(2000)
    explorer.page.mouse.move(0, 0)
    data = {"image/png": base64.b64encode(explorer.screenshot()).decode(), "text/plain": "<Explorer>"}
    return nbformat.v4.new_output("display_data", data)


def add_picture(output, page):
    """Put a PNG beside a figure's JSON, for GitHub and for an untrusted notebook."""
    figure = output.data[PLOTLY]
    opaque = {**figure, "layout": {**figure["layout"], "paper_bgcolor": "white"}}
    options = {"format": "png", "width": 760, "height": figure["layout"]["height"]}
    url = page.evaluate("([figure, options]) => Plotly.toImage(figure, options)", [opaque, options])
    output.data = {PLOTLY: figure, "image/png": url.partition(",")[2], "text/plain": "<Figure>"}


def remake(name, lab, page):
    """Run a notebook in JupyterLab, and store outputs that need no kernel."""
    path = FOLDER / f"{name}.ipynb"
    notebook = nbformat.read(path, 4)
    cells, pictures = [cell for cell in notebook.cells if cell.cell_type == "code"], {}
    lab.open(path.name)
    for number, cell in enumerate(cells):
        shown = lab.run(cell.source)
        if ".explore(" in cell.source:
            pictures[number] = [picture_of(shown.locator(".ae"))]
    lab.close()
    ran = nbformat.read(lab.folder / path.name, 4).cells[-len(cells) :]
    for number, (cell, fresh) in enumerate(zip(cells, ran)):
        cell.execution_count, cell.outputs = number + 1, []
        for output in pictures.get(number, fresh.outputs):
            data = output.get("data", {})
            if PLOTLY in data:
                add_picture(output, page)
            if WIDGET not in data and data != {"text/plain": ""}:
                cell.outputs.append(output)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from browser.conftest import launched, started_lab
    from plotly.offline import get_plotlyjs

    with launched() as chromium, started_lab(chromium) as lab:
        lab.page.set_viewport_size({"width": 1200, "height": 1300})
        page = chromium.new_page()
        page.add_script_tag(content=get_plotlyjs())
        for name in sys.argv[1:] or NAMES:
            remake(name, lab, page)
