"""Running the example notebooks. `python tests/views/example_notebooks.py` stores fresh outputs in them."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NAMES = ["quick_start", "why_it_fails", "compare_versions", "check_a_judge"]
WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path, folder):
    """Return a notebook after running it in `folder`."""
    notebook = nbformat.read(path, 4)
    where = {"metadata": {"path": str(folder)}}
    return NotebookClient(notebook, timeout=180, record_timing=False, resources=where).execute()


def static(notebook):
    """Drop the widgets, which need a kernel, and the outputs that were emptied."""
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                output
                for output in cell.outputs
                if WIDGET not in output.get("data", {}) and output.get("data") != {"text/plain": ""}
            ]
    return notebook


if __name__ == "__main__":
    for name in NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(static(executed(FOLDER / f"{name}.ipynb", scratch)), FOLDER / f"{name}.ipynb")
