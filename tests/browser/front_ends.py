"""Notebook 7, marimo and Firefox, each with its update checks and other uses of the network off."""

import contextlib
import copy
import os
import secrets
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from urllib.parse import urljoin

import nbformat

from .conftest import IDLE, Tab

FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.search.update": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # so only a numeric address can be reached
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}
MARIMO_SETTINGS = """
[runtime]
auto_instantiate = true
[display]
theme = "system"
[save]
autosave = "off"
[completion]
copilot = false
[ai]
enabled = false
[language_servers.pylsp]
enabled = false
"""


@contextlib.contextmanager
def notebook_7(lab, chromium, name, blocked=None):
    """Yield a `Lab` whose tab has a new notebook open in Notebook 7, which the same server serves.

    Scripts whose address matches the glob `blocked` fail to load.
    """
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(metadata=kernel), lab.folder / name)
    notebook = copy.copy(lab)
    notebook.tab = Tab(chromium)
    notebook.page = page = notebook.tab.page
    with contextlib.closing(notebook.tab.context):
        if blocked:
            page.route(blocked, lambda route: route.abort())
        page.goto(urljoin(lab.page.url, f"/notebooks/{name}?token={lab.token}"), timeout=120_000)
        page.wait_for_function(IDLE, timeout=120_000)
        yield notebook
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    assert notebook.tab.outside == []


@contextlib.contextmanager
def marimo_editor(folder, *cells):
    """Yield the address of `marimo edit` on a notebook with these cells, which run once it is opened."""
    bodies = (textwrap.indent(textwrap.dedent(cell).strip(), "    ") for cell in cells)
    functions = "".join(f"\n\n@app.cell\ndef _():\n{body}\n    return\n" for body in bodies)
    (folder / "app.py").write_text(f'import marimo\n\napp = marimo.App(width="medium")\n{functions}')
    (folder / ".marimo.toml").write_text(MARIMO_SETTINGS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex(16)
    homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"], str(folder))
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    options = ["--headless", "--skip-update-check", "--no-sandbox", f"--port={port}"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-um", "marimo", "edit", "app.py", *options, f"--token-password={token}"],
            cwd=folder,
            env={**os.environ, **homes, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 120
        while f":{port}" not in (printed := (folder / "log").read_text()) or not _listening(port):
            assert server.poll() is None and time.monotonic() < deadline, printed
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/?access_token={token}"
    finally:
        server.terminate()
        server.wait(60)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def firefox_paths():
    """Return where Firefox and geckodriver are, with None for one that is not on PATH."""
    return shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")


def firefox(dark=False):
    """Return Selenium's driver of a new Firefox. Given both programs, Selenium downloads nothing."""
    from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService

    options = FirefoxOptions()
    options.binary_location, driver = firefox_paths()
    for argument in ("--headless", "--width=1300", "--height=1000"):
        options.add_argument(argument)
    scheme = {"layout.css.prefers-color-scheme.content-override": 0 if dark else 1}
    for name, value in {**FIREFOX_PREFERENCES, **scheme}.items():
        options.set_preference(name, value)
    # The second variable lets the driver switch off the fetching of remote settings.
    environment = {**os.environ, "MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    return Firefox(options, FirefoxService(driver, env=environment))
