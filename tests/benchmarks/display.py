"""How long the explorer takes at 100 and 1,000,000 trials, and its saved size.

    python tests/benchmarks/display.py [CASES]

The explorer is timed in JupyterLab with Chromium, from the user's action until the result is in the page.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.harness import print_table, seconds

ATTEMPTS, TAGS, REPEATS = 4, 50, 5
ROWS = "document.querySelector('.ae-rows')?.textContent"
UNTIL_CHANGED = f"""async (act) => {{
    const before = {ROWS}, began = performance.now();
    await eval(act);
    while (!{ROWS} || {ROWS} === before) await new Promise((done) => setTimeout(done, 1));
    await new Promise(requestAnimationFrame);
    return (performance.now() - began) / 1000;
}}"""
FIRE = (
    "{{ const e = document.querySelector('.ae [aria-label=\"{}\"]'); {}; e.dispatchEvent(new Event('{}')) }}"
)
RUN_CELL = """{ const book = jupyterapp.shell.currentWidget.content;
    book.activeCellIndex = book.widgets.length - 1; jupyterapp.commands.execute("notebook:run-cell"); 0 }"""


def run(cases):
    """Return a finished run in which about a quarter of the trials fail."""
    import itertools

    import agenteval_nb as ae

    rows = [{"input": f"What is {n} + 0?", "expected": "ok", "tags": [f"t{n % TAGS}"]} for n in range(cases)]
    answers = itertools.cycle(["ok", "ok", "no", "ok", "ok", "ok", "ok", "wrong", "ok"])
    return ae.evaluate(lambda question: next(answers), rows, attempts=ATTEMPTS, progress=False)


def widget_times(lab, cases):
    def timed(act):
        return lab.page.evaluate(UNTIL_CHANGED, act)

    def median(acts):
        return statistics.median(map(timed, acts))

    def paint():
        lab.clear()
        lab.page.evaluate(
            """() => { const book = jupyterapp.shell.currentWidget.content;
                book.model.sharedModel.addCell({ cell_type: "code", source: "results.explore()" });
                return book.widgets.at(-1).ready; }"""
        )
        return timed(RUN_CELL)

    lab.run(f"results = run({cases})")
    paints = [paint() for _ in range(REPEATS)]
    times = {"first paint, the first time": paints[0], "first paint": statistics.median(paints)}
    timed(FIRE.format("Status", "e.selectedIndex = 1", "change"))
    times["a page"] = median(FIRE.format(f"{way} page", "", "click") for way in ["Next", "Previous"] * 3)
    times["a sort by latency"] = timed(FIRE.format("Sort", "e.selectedIndex = 1", "change"))
    timed(FIRE.format("Sort", "e.selectedIndex = 0", "change"))
    texts = (f"e.value = 'is {n}'" for n in range(1, REPEATS + 1))
    times["a search, with its 120 ms pause"] = median(FIRE.format("Search", t, "input") for t in texts)
    timed(FIRE.format("Search", "e.value = ''", "input"))
    tags = (f"e.selectedIndex = {n}" for n in range(1, REPEATS + 1))
    times["a filter by tag"] = median(FIRE.format("Tag", tag, "change") for tag in tags)
    return times


def widget_rows(cases):
    from browser.conftest import started_lab

    with started_lab() as lab:
        lab.open("display.ipynb")
        lab.run("from benchmarks.display import run\nrun(25).explore()").locator(".ae").wait_for()
        small, large = widget_times(lab, 25), widget_times(lab, cases)
    for name in small:
        allowed = max(2 * small[name], 0.3)
        met = "yes" if large[name] <= allowed else "no"
        yield name, seconds(small[name]), seconds(large[name]), seconds(allowed), met


def size_rows(cases):
    from views.example_notebooks import bytes_added

    runs = {"100 trials": "run(25)", f"{cases * ATTEMPTS:,} trials": f"run({cases})"}
    runs |= {"a 1 MB output": "long_output()", "long text in every field": "crowded()"}
    setup = "from benchmarks.display import run\nfrom views.sample_runs import crowded, long_output"
    with tempfile.TemporaryDirectory() as folder:
        sizes = bytes_added(setup, [f"{code}.explore()" for code in runs.values()], folder)
    return [(name, f"{size / 1000:.0f} kB", "200 kB") for name, size in zip(runs, sizes)]


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 250_000
    trials = f"{size * ATTEMPTS:,} trials"
    print_table(["Explorer", "100 trials", trials, "at most", "met"], widget_rows(size))
    print_table(["An explorer of", "adds to a notebook, with its state", "at most"], size_rows(size))
