"""A real Chromium and a real JupyterLab, shared by the browser tests. No request may leave the machine."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
IDLE = 'window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === "idle"'
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False},
}


class Tab:
    """A browser tab that refuses requests to other machines, and records them and scripts' errors."""

    def __init__(self, chromium, **options):
        self.context = chromium.new_context(**{"viewport": {"width": 1300, "height": 900}, **options})
        self.context.set_default_timeout(30_000)
        self.outside, self.errors = [], []
        self.context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), self._refuse)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()


class Lab:
    """A JupyterLab server with settings of its own, and one tab in which its notebooks are opened."""

    def __init__(self, home, chromium):
        self.folder, self.token = home / "work", secrets.token_hex(16)
        self.folder.mkdir()
        for name, values in SETTINGS.items():
            path = home / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        names = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        names += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
        environment = {**os.environ, **{name: str(home / name) for name in names}}
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        environment.update(JUPYTER_TOKEN=self.token, PYTHONPATH=os.pathsep.join(filter(None, paths)))
        options = [
            *("--no-browser", "--ip=127.0.0.1", "--port=0", "--allow-root"),
            f"--ServerApp.root_dir={self.folder}",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        self.home, self.tab = home, Tab(chromium)
        self.page = self.tab.page
        with (home / "log").open("w") as log:
            command = [sys.executable, "-m", "jupyterlab", *options]
            self.server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def connect(self):
        deadline = time.monotonic() + 120
        while "is running at" not in (log := (self.home / "log").read_text()):
            assert self.server.poll() is None and time.monotonic() < deadline, log
            time.sleep(0.1)
        port = json.loads(next(self.home.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")).read_text())["port"]
        self.page.goto(f"http://127.0.0.1:{port}/lab?token={self.token}&reset", timeout=120_000)
        self.page.wait_for_function("window.jupyterapp", timeout=120_000)
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def command(self, name, **arguments):
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments])

    def open(self, name):
        """Open a notebook of the folder, or a new one, and wait for its kernel."""
        if not (self.folder / name).exists():
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            nbformat.write(nbformat.v4.new_notebook(metadata=kernel), self.folder / name)
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(IDLE, timeout=120_000)

    def close(self):
        """Save the open notebook, end its kernel and close it."""
        self.page.evaluate(
            """async () => {
                const panel = jupyterapp.shell.currentWidget;
                await panel.context.save();
                await panel.sessionContext.shutdown();
                panel.dispose();
            }"""
        )

    @property
    def cells(self):
        panel = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        return self.page.locator(f'[id="{panel}"] .jp-Cell')

    def run(self, code, wait=True):
        """Run code in a new last cell, and return the cell's output area."""
        index = self.page.evaluate(
            """async ([source, wait]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const index = notebook.widgets.length;
                const cell = { cell_type: "code", source, metadata: { trusted: true } };
                notebook.model.sharedModel.addCell(cell);
                await notebook.widgets[index].ready;
                notebook.activeCellIndex = index;
                notebook.deselectAll();
                const running = jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await running;
                return index;
            }""",
            [textwrap.dedent(code).strip(), wait],
        )
        output = self.cells.nth(index).locator(".jp-Cell-outputArea")
        errors = output.locator('[data-mime-type="application/vnd.jupyter.stderr"]').all_inner_texts()
        assert not errors, errors[0]
        return output

    def printed(self, expression):
        """Return what the kernel prints for an expression."""
        return self.run(f"print({expression})").locator("pre").inner_text().strip()

    def clear(self):
        """Remove every cell, and keep the kernel."""
        self.page.evaluate(
            """() => {
                const { sharedModel, cells } = jupyterapp.shell.currentWidget.content.model;
                sharedModel.deleteCellRange(0, cells.length);
            }"""
        )

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f'body[data-jp-theme-name="JupyterLab {name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def stop(self):
        self.tab.context.close()
        self.server.terminate()
        self.server.wait(60)


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextlib.contextmanager
def launched():
    """Yield Chromium, for tests and for scripts."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)
        yield browser
        browser.close()


@contextlib.contextmanager
def started_lab(chromium=None):
    """Yield a `Lab` in a temporary folder."""
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = Lab(home, chromium or stack.enter_context(launched()))
        stack.callback(lab.stop)
        lab.connect()
        yield lab


@pytest.fixture(scope="package")
def chromium(unavailable):
    """Chromium from PATH. It ends with this folder's tests, as Playwright holds the thread's event loop."""
    from playwright.sync_api import expect

    if chromium_path() is None:
        unavailable("Chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with launched() as browser:
        yield browser


@pytest.fixture
def new_page(chromium):
    """A function that opens a page, given options of Playwright's `new_context`."""
    tabs = []

    def opened(**options):
        tabs.append(Tab(chromium, **options))
        return tabs[-1].page

    yield opened
    for tab in tabs:
        tab.context.close()
    assert [problem for tab in tabs for problem in tab.outside + tab.errors] == []


@pytest.fixture
def opened(new_page, tmp_path):
    """A function that saves a run or a comparison as HTML, and opens the file."""

    def opening(shown, width=1300, **options):
        page = new_page(viewport={"width": width, "height": 900}, **options)
        page.goto(shown.save(tmp_path / "report.html").as_uri())
        return page

    return opening


@pytest.fixture(scope="package")
def lab_server(chromium):
    with started_lab(chromium) as lab:
        yield lab
    assert lab.tab.outside == []
