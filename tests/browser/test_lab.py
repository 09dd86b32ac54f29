"""The explorer and the live view in a real JupyterLab."""

import getpass
import json

import nbformat
import pytest
from playwright.sync_api import expect
from views.sample_runs import KEY, MARKUP

pytestmark = pytest.mark.xdist_group("browser")

IMPORTS = "import agenteval_nb as ae, ipywidgets, threading, time\nfrom views.sample_runs import *"


@pytest.fixture(scope="module")
def notebook(lab_server):
    lab_server.open("shared.ipynb")
    lab_server.run(f"{IMPORTS}\nresults = shop()")
    yield lab_server
    lab_server.close()


@pytest.fixture
def lab(notebook):
    notebook.clear()
    notebook.tab.errors.clear()
    yield notebook
    assert notebook.tab.outside == notebook.tab.errors == []


def explore(lab, code="results.explore()"):
    explorer = lab.run(f"explorer = {code}\nexplorer").locator(".ae")
    expect(explorer).to_be_visible()
    return explorer


def test_failures_are_searched_filtered_and_read_back_in_the_next_cell(lab):
    explorer = explore(lab)
    rows, pane = explorer.get_by_role("listbox").get_by_role("option"), explorer.locator(".ae-pane")
    expect(lab.page.locator(".agenteval")).to_be_hidden()
    expect(explorer).to_contain_text("1–50 of 51 trials")
    explorer.get_by_label("Next page").click()
    expect(rows).to_have_count(1)
    expect(pane).to_contain_text("Case 60")
    expect(pane.locator("mark")).to_have_text(["shipped", "lost"])
    pane.get_by_text("more passed").click()
    expect(pane.locator(".ae-score", has_text="tool_execution")).to_contain_text("1.00")

    explorer.get_by_label("Tag").select_option(label="status")
    expect(rows).to_have_count(6)
    explorer.get_by_label("Sort").select_option(label="Slowest first")
    expect(rows.first).to_contain_text("order 51?")
    assert lab.printed("explorer.selection.case_id.tolist()") == "[51, 41, 31, 21, 11, 1]"

    explorer.get_by_label("Search").fill("DEPOT-31-")  # only in a tool's result
    expect(rows).to_have_count(1)
    pane.locator(".ae-step").last.click()
    expect(pane.locator(".ae-step").last).to_contain_text('"depot": "depot-31-x"')
    assert lab.printed("explorer.search, explorer.selection.case_id.tolist()") == "DEPOT-31- [31]"


def test_a_crash_shows_its_traceback_and_a_timeline_of_steps_with_tokens_and_cost(lab):
    lab.run("""
        def crashing(question):
            with ae.llm_call("gpt-4o-mini") as call:
                call.tokens(1_000_000, 0)
            ae.traced(lambda city: time.sleep(0.01) or "sunny", "weather")(city="Oslo")
            raise KeyError("forecast")
    """)
    explorer = explore(lab, 'ae.evaluate(crashing, [{"input": "q"}], attempts=1, progress=False).explore()')
    expect(explorer.locator(".ae-section", has_text="Traceback").first).to_contain_text("in crashing")
    model, tool = explorer.locator(".ae-step").all()
    for step in (model, tool):
        step.locator("summary").click()
    expect(model.locator(".ae-inside")).to_contain_text("tokens: 1,000,000 in, 0 out · cost: $0.15")
    expect(tool.locator(".ae-text")).to_have_text(['{ "city": "Oslo" }', "sunny"])
    first, second = (step.locator(".ae-track > span").bounding_box() for step in (model, tool))
    assert first["x"] < second["x"]


def test_an_explorer_works_inside_a_box_and_follows_the_theme(lab):
    explorer = explore(lab, "ipywidgets.VBox([ipywidgets.Label('Ours'), results.explore()])")
    explorer.locator(".ae-row").nth(1).click()
    expect(explorer.locator(".ae-pane")).to_contain_text("Case 4")
    expect(explorer).to_have_css("background-color", "rgb(255, 255, 255)")
    lab.theme("Dark")
    expect(explorer).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(explorer).to_have_css("color", "rgb(255, 255, 255)")
    lab.theme("Light")


def test_keys_move_through_the_list_and_never_reach_jupyter(lab):
    explorer = explore(lab)
    cells = lab.cells.count()
    explorer.locator(".ae-row").first.click()
    for key in [*"abddxmyz00ii", "Shift+Enter", "j", "ArrowDown", "ArrowDown", "k"]:
        lab.page.keyboard.press(key)
    expect(explorer.locator(".ae-pane")).to_contain_text("attempt 2 · trial 11")
    lab.page.keyboard.press("ArrowRight")
    expect(explorer).to_contain_text("51–51 of 51")
    lab.page.keyboard.press("ArrowUp")
    expect(explorer.locator(".ae-row").last).to_have_attribute("aria-selected", "true")
    expect(explorer.locator(".ae-pane")).to_contain_text("trial 179")
    lab.page.keyboard.type("/add")
    expect(explorer).to_contain_text("Nothing matches")
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.type("add")
    expect(explorer.get_by_label("Search")).to_have_value("add")
    assert lab.cells.count() == cells
    expect(lab.page.locator(".jp-Dialog, .jp-MarkdownCell")).to_have_count(0)


def test_traits_are_set_observed_and_linked(lab):
    explorer = explore(lab)
    output = lab.run("""
        seen = []
        explorer.observe(lambda change: seen.append(change.new), "tag")
        menu = ipywidgets.Dropdown(options=[None, "refund", "status"])
        ipywidgets.link((menu, "value"), (explorer, "tag"))
        menu
    """)
    output.locator("select").select_option(label="refund")
    expect(explorer.locator(".ae-pager")).to_have_text("45 trials")
    explorer.get_by_label("Tag").select_option(label="status")
    expect(output.locator("select")).to_have_value("status")
    assert lab.printed("seen") == "['refund', 'status']"
    lab.run("explorer.trial_id = 62")
    expect(explorer.locator(".ae-pane")).to_contain_text("Case 21")


def test_a_click_in_the_breakdown_filters_the_failures(lab):
    explorer = explore(lab, 'results.explore("breakdown")')
    expect(explorer.locator("tbody tr").first).to_contain_text("refund150%")
    explorer.get_by_label("Group by").select_option(label="region")
    explorer.get_by_role("button", name="north").first.click()
    expect(explorer.locator(".ae-pager")).to_have_text("6 trials")
    assert lab.printed("explorer.view, set(explorer.selection.region)") == "failures {'north'}"

    explorer.get_by_role("tab", name="Breakdown").click()
    explorer.locator(".ae-card", has_text="tag = refund").click()
    expect(explorer.locator(".ae-pager")).to_have_text("45 trials")

    explorer.get_by_role("tab", name="Breakdown").click()
    explorer.locator('tr:has-text("south") button[title^="judge"]').click()
    expect(explorer.get_by_role("button", name="region: south")).to_be_visible()
    frame = "results.to_pandas().query('region == \"south\" and judge == 0')"
    assert lab.printed(f"len(explorer.selection) == len({frame}) > 0") == "True"


def test_a_flaky_case_sets_two_attempts_side_by_side(lab):
    explorer = explore(lab, 'results.explore("flaky")')
    expect(explorer.locator(".ae-row")).to_have_count(6)
    explorer.locator(".ae-row").nth(1).get_by_label("Attempt 3: passed").click()
    expect(explorer.locator(".ae-sides > div")).to_have_text(["✓Attempt 3passed", "✗Attempt 2failed"])
    expect(explorer.locator(".ae-fork")).to_contain_text("order is 11 in one and 12 in the other")
    explorer.locator(".ae-differs summary").first.click()
    expect(explorer.locator(".ae-differs mark")).to_have_text(["11", "12"])


def test_labels_are_given_blind_by_keyboard_and_saved_at_once(lab):
    explorer = explore(lab, 'shop(8, db="labels.db").explore("label")')
    pane, tally = explorer.locator(".ae-pane"), explorer.locator(".ae-tally")
    pane.locator(".ae-title").click()
    expect(pane.locator(".ae-mark, .ae-score, mark")).to_have_count(0)
    lab.page.keyboard.type("na bad one")
    lab.page.keyboard.press("Enter")
    for done in range(24):
        lab.page.keyboard.press("f" if "lost" in pane.inner_text() else "p")
        expect(tally.locator(".ae-figure").first).to_have_text(str(done + 1))
    expect(pane).to_contain_text("Nothing left to label")
    expect(tally.locator(".ae-figure").last).to_have_text("71%")  # 17 of 24 say "shipped"
    stored = 'ae.load("labels.db").labels'
    assert lab.printed(f"len({stored}), {stored}.passed.sum(), max({stored}.note)") == "24 17 a bad one"
    explorer.get_by_role("button", name="Back").click()
    expect(explorer).to_contain_text("You labelled this")
    explorer.get_by_label("Note").fill("on second thoughts")
    lab.page.keyboard.press("Enter")
    expect(explorer).to_contain_text("Saved trial")
    assert (
        lab.printed(f"len({stored}), {stored}.passed.sum(), max({stored}.note)") == "24 17 on second thoughts"
    )


def test_a_comparison_shows_changed_cases_and_changes_by_tag(lab):
    explorer = explore(lab, "(comparison := hard(2).compare(hard(1))).explore()")
    expect(explorer.locator(".ae-headline")).to_contain_text("Better")
    expect(explorer.locator(".ae-sides > div")).to_have_text(
        ["✓Before: rules-v1passed", "✗After: rules-v2failed"]
    )
    expect(explorer.locator(".ae-fork")).to_contain_text("get_product")
    explorer.get_by_role("tab", name="Breakdown").click()
    explorer.get_by_role("button", name="tool_error").click()
    explorer.get_by_label("Change").select_option(index=2)
    fixed = "[c for c in comparison.fixed.case_id if c.startswith('tool_error')]"
    assert lab.printed(f"explorer.selection.case_id.tolist() == {fixed}") == "True"
    expect(explorer.locator(".ae-row")).to_have_count(int(lab.printed(f"len({fixed})")))


def test_markup_stays_text_and_closing_brings_the_static_report_back(lab):
    explorer = explore(lab, "hostile().explore()")
    for tab in ("Breakdown", "Label", "Failures"):
        explorer.get_by_role("tab", name=tab).click()
        expect(explorer.get_by_role("tabpanel")).to_contain_text(MARKUP)
        assert KEY not in explorer.inner_html()
    lab.run("explorer.close()")
    expect(lab.page.locator(".agenteval")).to_contain_text(MARKUP)
    expect(lab.page.locator(".agenteval")).to_be_visible()
    expect(lab.page.locator(".jp-OutputArea :is(img, mjx-container, .ae)")).to_have_count(0)
    assert lab.page.evaluate("window.hacked") is None


def test_the_first_page_is_drawn_while_the_kernel_is_busy(lab):
    code = "display(results.explore())\nwhile not os.path.exists('go'): time.sleep(0.05)"
    output = lab.run(f"import os\n{code}", wait=False)
    try:
        expect(output.locator(".ae-pane")).to_contain_text("Case 1")
        output.locator(".ae-row").nth(1).click()
        expect(output).to_contain_text("Waiting for the kernel")
    finally:
        (lab.folder / "go").touch()
    expect(output.locator(".ae-pane")).to_contain_text("Case 4")


def test_a_run_is_live_while_other_cells_run_and_stop_ends_it_as_the_report(lab):
    output = lab.run("""
        turns = threading.Semaphore(2)
        def agent(question):
            turns.acquire()
            return "wrong"
        run = ae.start(agent, [{"input": n, "expected": "x"} for n in range(20)], attempts=1)
        run
    """)
    expect(output).to_contain_text("2/20 trials")
    expect(output.locator(".agenteval:visible")).to_have_count(1)
    lab.run("turns.release(3)")
    expect(output).to_contain_text("5/20 trials")
    expect(output).to_contain_text("First failures")
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("Partial run: 5 of 20 trials finished; interrupted: cancelled")
    expect(output.get_by_role("button")).to_have_count(0)
    assert lab.printed("run.done, run.results.status") == "True interrupted"
    lab.run("turns.release(50)")


def test_figures_are_drawn_with_markup_as_text(lab):
    output = lab.run("hostile('<b>$5 and $10</b>').plot.breakdown()")
    expect(output.locator(".ytick")).to_have_text("<b>$5 and $10</b>")


def test_edits_are_read_back_and_regraded_and_no_file_changes_before_save(lab):
    (lab.folder / "cases.jsonl").write_text(
        before := '{"input": "a", "expected": "B"}\n{"input": "b", "expected": "C"}\n'
    )
    explorer = explore(
        lab, '(run := ae.evaluate(str.upper, "cases.jsonl", attempts=1, progress=False)).explore()'
    )
    explorer.get_by_role("button", name="Correct reference").click()
    explorer.get_by_label("Reference").fill("A")
    explorer.get_by_role("button", name="Keep reference").click()
    expect(explorer.get_by_role("button", name="Reference: A")).to_be_visible()
    explorer.get_by_role("button", name="Add all").click()
    expect(explorer).to_contain_text("Reference: B → A")
    regraded = "run.rescore(cases=explorer.cases, progress=False).pass_rate"
    assert lab.printed(f"[case.expected for case in explorer.collected], {regraded}") == "['A', 'C'] 0.5"
    assert (lab.folder / "cases.jsonl").read_text() == before

    explorer.get_by_role("tab", name="Label").click()
    explorer.locator(".ae-labelling .ae-title").click()
    lab.page.keyboard.press("p")
    expect(explorer.locator(".ae-toolbar")).to_contain_text("pass, in memory only")
    assert lab.printed("run.labels.by.tolist(), len(explorer.selection)") == f"[{getpass.getuser()!r}] 1"


def test_ctrl_s_saves_from_the_explorer_and_a_restart_brings_the_report_back(lab):
    lab.open("restarted.ipynb")
    explorer = explore(lab, "__import__('views.sample_runs').sample_runs.shop(8).explore()")
    explorer.get_by_label("Search").click()
    with lab.page.expect_response(
        lambda reply: reply.request.method == "PUT" and "restarted" in reply.url and "/contents/" in reply.url
    ):
        lab.page.keyboard.press("Control+s")
    assert "explore()" in (lab.folder / "restarted.ipynb").read_text()
    report = lab.cells.last.locator(".agenteval")
    expect(report).to_be_hidden()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(report).to_be_visible()
    expect(explorer).to_be_hidden()
    expect(lab.cells.last.get_by_text("lost its kernel")).to_be_visible()
    lab.close()
    lab.open("shared.ipynb")


def test_a_saved_notebook_shows_the_numbers_trusted_and_untrusted(lab):
    lab.open("saved.ipynb")
    explore(lab, "__import__('views.sample_runs').sample_runs.hostile().explore()")
    lab.close()
    saved = nbformat.read(lab.folder / "saved.ipynb", 4)
    assert len(json.dumps(saved)) < 200_000
    saved.cells[-1].source += " "  # a changed notebook is no longer trusted
    nbformat.write(saved, lab.folder / "untrusted.ipynb")
    for name, trusted in (("saved.ipynb", True), ("untrusted.ipynb", False)):
        lab.open(name)
        assert (
            lab.page.evaluate("jupyterapp.shell.currentWidget.content.widgets.at(-1).model.trusted")
            is trusted
        )
        report = lab.cells.last.locator(".agenteval")
        expect(report).to_be_visible()
        expect(report).to_contain_text("0% passed (95% interval 0-56%)")
        expect(report).to_contain_text(MARKUP)
        bar = report.locator('div[style*="inline-block"]').first
        assert bar.bounding_box()["width"] > 100
        lab.close()
    lab.open("shared.ipynb")
    lab.tab.errors.clear()  # JupyterLab reports that the saved widget's model is gone
