"""The report, the live display and the explorer outside JupyterLab, and the pages in Firefox."""

import importlib.util

import pytest
from playwright.sync_api import expect
from server.process import TOKEN, Server
from views.sample_runs import MARKUP, hard, hostile, shop

import agenteval_nb as ae

from .front_ends import firefox, firefox_paths, marimo_editor, notebook_7

pytestmark = pytest.mark.xdist_group("browser")

SETUP = """
import os, time
import agenteval_nb as ae
from views.sample_runs import shop
cases = [{"input": n, "expected": "no"} for n in range(20)]
def until(file):
    def agent(n):
        while n > 1 and not os.path.exists(file):
            time.sleep(0.05)
        return "<b>$5 to $10</b>"
    return agent
"""
EVALUATE = "ae.evaluate(until('evaluated'), cases, attempts=1, name='blocking')"
START = "run = ae.start(until('started'), cases, attempts=1, name='background')\nrun"
SLOW = 90_000  # ms, for a step that includes importing the package


@pytest.fixture
def installed(unavailable):
    return lambda name: importlib.util.find_spec(name) or unavailable(f"{name} is not installed")


def test_notebook_7(installed, lab_server, chromium):
    installed("notebook")
    with notebook_7(lab_server, chromium, "seven.ipynb") as notebook:
        notebook.run(SETUP)
        output = notebook.run(EVALUATE, wait=False)
        expect(output).to_contain_text("2/20 trials", timeout=SLOW)
        (notebook.folder / "evaluated").touch()
        expect(output).to_contain_text("<b>$5 to $10</b>")

        output = notebook.run(START)
        expect(output).to_contain_text("2/20 trials")
        output.get_by_role("button", name="Stop").click()
        expect(output).to_contain_text("Partial run: 2 of 20 trials finished")

        output = notebook.run("explorer = shop().explore()\nexplorer")
        output.get_by_label("Tag").select_option(label="status")
        expect(output.locator(".ae-row")).to_have_count(6)
        expect(output.locator(".agenteval")).to_be_hidden()
        output.locator(".ae-row").first.click()
        cells = notebook.cells.count()
        notebook.page.keyboard.type("addj")
        expect(output.locator(".ae-pane")).to_contain_text("Case 11")
        assert notebook.cells.count() == cells
        assert notebook.printed("len(explorer.selection)") == "6"

        # A script that fails before it has drawn anything must leave the report.
        output = notebook.run("""
            broken = shop().explore()
            broken._replies = {'[["op","overview"]]': {"error": "no overview"}}
            broken
        """)
        expect(output.locator(".ae-lost")).to_be_attached()
        expect(output.locator(".agenteval")).to_be_visible()


@pytest.mark.parametrize("scripts", ["anywidget", "@jupyter-widgets"])
def test_progress_and_reports_show_where_widgets_cannot_load(installed, lab_server, chromium, scripts):
    """As in an editor that fetches widgets' scripts from a site that it cannot reach."""
    installed("notebook")
    name = scripts.strip("@")
    with notebook_7(lab_server, chromium, f"{name}.ipynb", f"**/extensions/{scripts}/**") as notebook:
        notebook.run(SETUP)
        output = notebook.run(START.replace("started", f"{name}-started"))
        expect(output).to_contain_text("2/20 trials", use_inner_text=True)
        (notebook.folder / f"{name}-started").touch()
        expect(output).to_contain_text("0% passed (95% interval", use_inner_text=True)
        expect(output.locator(".agenteval")).to_have_count(1)

        output = notebook.run("shop().explore()")
        expect(output).to_contain_text("javascript error" if scripts == "anywidget" else "to explore")
        expect(output).to_contain_text("72% passed (95% interval", use_inner_text=True)
        expect(output.locator(".ae")).to_have_count(0)


def test_marimo(installed, new_page, tmp_path):
    installed("marimo")
    explore = "import marimo\nexplorer = marimo.ui.anywidget(shop().explore())\nexplorer"
    saved = START.replace("attempts=1", "attempts=1, db='runs.db'")
    with marimo_editor(tmp_path, SETUP, EVALUATE, saved, explore, "f'{len(explorer.selection)} rows'") as url:
        page = new_page()
        page.goto(url, timeout=SLOW)
        _, blocking, live, explorer, rows = (page.locator(".marimo-cell").nth(n) for n in range(5))
        expect(blocking.get_by_text("2/20 trials")).to_be_visible(timeout=SLOW)
        (tmp_path / "evaluated").touch()
        expect(blocking).to_contain_text("0% passed (95% interval")

        expect(live.locator(".agenteval")).to_contain_text("2/20 trials")
        expect(rows).to_contain_text("51 rows", timeout=SLOW)
        [first] = ae.history(tmp_path / "runs.db")["id"]
        live.locator(".cm-editor").click()
        page.keyboard.press("Control+Enter")
        explorer.get_by_label("Tag").select_option(label="status")
        expect(rows).to_contain_text("6 rows")
        expect(live.locator(".agenteval")).to_contain_text("2/20 trials")
        live.get_by_role("button", name="Stop", exact=True).click()
        expect(live.locator(".agenteval")).to_contain_text("Partial run: 2 of 20 trials finished")
        expect(live.locator(".agenteval")).to_contain_text("<b>$5 to $10</b>")
        expect(live.get_by_role("button", name="Stop")).to_have_count(0)
        assert "its cell was run again" in repr(ae.load(tmp_path / "runs.db", first))

        # Turning a page removes the row that has the focus. Keys must still go to the explorer.
        explorer.get_by_label("Tag").select_option(index=0)
        expect(explorer.locator(".ae-pager")).to_contain_text("1–50 of 51")
        explorer.get_by_label("Next page").click()
        expect(explorer.locator(".ae-pager")).to_contain_text("51–51 of 51")
        page.keyboard.press("ArrowLeft")
        expect(explorer.locator(".ae-pager")).to_contain_text("1–50 of 51")


def test_firefox(installed, unavailable, tmp_path):
    installed("selenium")
    if not all(firefox_paths()):
        unavailable("Firefox or geckodriver is not on PATH")
    from selenium.webdriver import Keys
    from selenium.webdriver.support.ui import WebDriverWait

    def find(selector, text=""):
        script = """const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find((e) => e.innerText?.includes(text));"""
        wait = WebDriverWait(browser, 60, poll_frequency=0.05)
        return wait.until(lambda _: browser.execute_script(script, selector, text), f"{selector}: {text}")

    old, new = hard(1), hard(2)
    with firefox(dark=True) as browser, Server(tmp_path) as server:
        browser.get(shop().save(tmp_path / "run.html").as_uri())
        find("[aria-label=Search]").send_keys("order 31?")
        find(".ae-pane", "Case 31")
        browser.refresh()
        find(".ae-pane", "Case 31")
        find("[role=tab]", "Breakdown").click()
        find("tbody tr", "refund")
        browser.back()
        find(".ae-pane", "Case 31")
        browser.get(hostile().save(tmp_path / "markup.html").as_uri())
        find(".ae-pane", MARKUP)
        assert browser.execute_script("return window.hacked") is None
        browser.get(new.compare(old).save(tmp_path / "comparison.html").as_uri())
        find(".ae-sides", "Before: rules-v1")

        for results in (old, new):
            results.push(server.url, TOKEN)
        browser.get(server.url)
        find("input[type=password]").send_keys(TOKEN, Keys.ENTER)
        find(f"[name=baseline][value='{old.id}']").click()
        find(f"[name=run][value='{new.id}']").click()
        find("button", "Compare").click()
        find(".ae-headline", "Better")
        browser.get(f"{server.url}/runs/{new.id}")
        find("[role=tab]", "Label").click()
        find("[aria-label='Your name']").send_keys("first", Keys.ENTER)
        find(".ae-labelling .ae-title").click()
        browser.switch_to.active_element.send_keys("p")
        find(".ae-toolbar", "Saved")
        assert ae.load(server.url, new.id, token=TOKEN).labels["passed"].tolist() == [True]
