"""A background run stays in view, and can be stopped, when its cell is run again or the page is reloaded."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")

SETUP = """
import agenteval_nb as ae, threading
turns, runs = threading.Semaphore(2), []
def agent(question):
    turns.acquire()
    return "from $5 to $10"
cases = [{"input": n, "expected": "x"} for n in range(20)]
"""
START = "runs.append(ae.start(agent, cases, attempts=1, concurrency=1, name=f'run {len(runs)}'))\nruns[-1]"


@pytest.fixture
def lab(lab_server, request):
    lab_server.open(f"{request.node.name}.ipynb")
    lab_server.run(SETUP)
    yield lab_server
    lab_server.close()


def test_a_cell_that_is_run_twice_shows_both_runs(lab):
    output = lab.run(START)
    expect(output).to_contain_text("2/20 trials")
    lab.command("notebook:run-cell")
    expect(output).to_contain_text("Started earlier, and still going when this cell ran")
    stops = output.get_by_role("button", name="Stop", exact=False)
    expect(stops).to_have_count(2)
    stops.last.click()
    expect(stops).to_have_count(1)
    expect(output).to_contain_text("run 0: 2/20 trials")
    stops.click()
    expect(stops).to_have_count(0)
    assert lab.printed("[run.wait().status for run in runs]") == "['interrupted', 'interrupted']"


def test_a_reloaded_page_follows_the_run_to_its_end(lab):
    expect(lab.run(START)).to_contain_text("2/20 trials")
    lab.page.evaluate("async () => { await jupyterapp.shell.currentWidget.context.save() }")
    name = lab.page.evaluate("jupyterapp.shell.currentWidget.context.path")
    lab.connect()
    lab.open(name)
    output = lab.cells.last.locator(".jp-Cell-outputArea").element_handle()
    page = lab.page.locator(".jp-NotebookPanel:visible")
    lab.run("turns.release(3)")
    expect(page).to_contain_text("5/20 trials")
    lab.run("turns.release(50)")
    expect(page).to_contain_text("0% passed (95%")
    assert "running" not in output.inner_text() and "from $5 to $10" in output.inner_text()
