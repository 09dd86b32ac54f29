"""The example notebooks, the notebook that `save` writes, and the live view, in a real kernel."""

import re

import nbformat
import pytest
from views import sample_runs
from views.example_notebooks import FOLDER, NAMES, PLOTLY, WIDGET, bytes_added, executed


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("name", NAMES)
def test_an_example_reads_well_without_a_kernel(name):
    stored = (FOLDER / f"{name}.ipynb").read_text(encoding="utf-8")
    assert len(stored) < 500_000 and WIDGET not in stored and "95% interval" in stored
    assert not re.search(r"running ·|· running|/(home|root|tmp|work|Users)/", stored)
    for cell in nbformat.reads(stored, 4).cells:
        shown = [output.get("data", {}) for output in cell.get("outputs", [])]
        assert all("image/png" in data for data in shown if PLOTLY in data)
        if cell.cell_type == "code" and ".explore(" in cell.source:
            assert [sorted(data) for data in shown] == [["image/png", "text/plain"]]


@pytest.mark.parametrize("name", NAMES)
def test_an_example_runs_without_warnings(name, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENT_MODEL", raising=False)
    fresh = outputs(executed(FOLDER / f"{name}.ipynb", tmp_path))
    assert [output.text for output in fresh if output.get("name") == "stderr"] == []
    assert any(WIDGET in output.get("data", {}) for output in fresh)


def test_a_saved_analysis_shows_its_findings_and_reruns_from_the_file_beside_it(tmp_path):
    path = sample_runs.shop().save(tmp_path / 'it\'s "ours".ipynb')
    stored = nbformat.read(path, 4)
    nbformat.validate(stored)
    for notebook in (stored, executed(path, tmp_path)):
        shown = "".join(output.data.get("text/html", "") for output in outputs(notebook))
        for finding in ("72%", "tag = refund", "pass_all_k", "order 4 is lost"):
            assert finding in shown


def test_a_saved_analysis_keeps_users_text_out_of_code_and_markdown(tmp_path):
    path = sample_runs.hostile().save(tmp_path / "analysis.ipynb")
    notebook = nbformat.read(path, 4)
    assert not any("onerror" in cell.source for cell in notebook.cells)
    assert not any("<img" in output.data["text/html"] for output in outputs(notebook))
    assert sample_runs.KEY not in path.read_text()


def test_an_explorer_adds_under_200_kb_even_with_its_state_saved(data, tmp_path):
    runs = ["many_tags()", "long_output()", "crowded()", f"tau_bench(pathlib.Path({str(data)!r}))"]
    shown = [f"{run}.explore()" for run in runs]
    shown += ['many_tags().explore("breakdown")', "crowded().compare(crowded()).explore()"]
    sizes = bytes_added("import pathlib\nfrom views.sample_runs import *", shown, tmp_path)
    assert 50_000 < min(sizes) <= max(sizes) < 200_000, sizes


def test_a_displayed_run_ends_as_its_report_and_leaves_no_button(kernel):
    printed = kernel.run("""
        import threading, agenteval_nb as ae
        from ipywidgets.widgets.widget import _instances
        go = threading.Event()
        run = ae.start(lambda question: go.wait() and "a", [{"input": "q", "expected": "a"}])
        display(run)
        buttons = lambda: sum(type(widget).__name__ == "Button" for widget in _instances.values())
        during = buttons()
        assert any("0/3" in str(getattr(widget, "value", "")) for widget in list(_instances.values()))
        go.set()
        run.wait()
        print(during, buttons())
    """)
    assert printed == "1 0"
    assert "100%" in kernel.shown()[-1] and "Decided by" in kernel.shown()[-1]
    kernel.run("run")
    assert len(kernel.shown()) == 1 and not kernel.shown(WIDGET)


@pytest.mark.parametrize("ending", ["explorer.close()", "pass"])
def test_200_explorers_leave_few_widgets_and_runs_behind(kernel, ending):
    printed = kernel.run(f"""
        import gc, threading, weakref, comm, numpy as np, agenteval_nb as ae
        from ipywidgets.widgets.widget import _instances
        def evaluated():
            return ae.evaluate(str.upper, [{{"input": "a", "expected": "b"}}], attempts=1, progress=False)
        counts = lambda: np.array([len(_instances), len(comm.get_comm_manager().comms)])
        before = counts()
        kept, runs = evaluated().explore(), []
        threads = threading.active_count()
        for _ in range(200):
            results = evaluated()
            runs.append(weakref.ref(results._tables))
            explorer = results.explore()
            display(explorer)
            {ending}
        del results, explorer
        gc.collect(), gc.collect()
        print(sum(run() is not None for run in runs), *(counts() - before))
        assert threading.active_count() < threads + 5
        assert kept.comm is not None and len(kept.selection) == 1
    """)
    runs, widgets, comms = map(int, printed.split())
    assert runs <= (1 if "close" in ending else 8)
    assert max(widgets, comms) <= 2 * 9


ENDED_WIDGETS = 10 * 5  # the last ten displays stay, for a page that was reloaded
ENDINGS = {
    "waited for": "go.set(), run.wait()",
    "left alone": "go.set()",
    "stopped": "[w for w in list(_instances.values()) if type(w) is Button][-1].click(), go.set()",
    "with progress only": "go.set(), run.wait(), ae.evaluate(str.upper, CASES)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_200_live_runs_leave_few_widgets_and_no_thread_or_run_behind(kernel, ending):
    printed = kernel.run(f"""
        import gc, threading, time, comm, agenteval_nb as ae
        from ipywidgets import Button
        from ipywidgets.widgets.widget import _instances
        from agenteval_nb.api.session import Session
        from agenteval_nb.tables.tables import Tables
        CASES = [{{"input": "q", "expected": "a"}}]
        def one():
            go = threading.Event()
            run = ae.start(lambda question: go.wait() and "a", CASES, attempts=1)
            if {"progress" not in ending}:
                display(run)
            {ENDINGS[ending]}
        def counts():
            gc.collect()
            runs = sum(type(thing) in (Session, Tables) for thing in gc.get_objects())
            return len(_instances), len(comm.get_comm_manager().comms), threading.active_count(), runs
        ae.evaluate(str.upper, CASES)
        before = counts()
        for _ in range({40 if ending == "stopped" else 200}):  # each Stop waits for the engine's next look
            one()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            widgets, comms, threads, runs = (now - then for now, then in zip(counts(), before))
            if max(widgets, comms) <= {ENDED_WIDGETS} and max(threads, runs) <= 2:
                break
            time.sleep(0.1)
        print(widgets, comms, threads, runs)
    """)
    widgets, comms, threads, runs = map(int, printed.split())
    assert max(widgets, comms) <= ENDED_WIDGETS and max(threads, runs) <= 2
