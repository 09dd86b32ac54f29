import contextlib
import os
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def missing(reason):
    """Skip a test that lacks something from outside the project. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def own_working_directory(tmp_path_factory, monkeypatch):
    """Runs are saved under the working directory by default, so no test may share one."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session", autouse=True)
def working_directory_of_wider_fixtures(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture(scope="session")
def unavailable():
    return missing


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        missing("the public data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


class Kernel:
    """A real ipykernel, whose cells are run one at a time."""

    def __init__(self, folder):
        from jupyter_client.manager import start_new_kernel

        self.manager, self.client = start_new_kernel(cwd=str(folder), startup_timeout=120)
        self.messages = []

    def run(self, code, on_message=None, raises=None):
        """Run a cell and return what it printed. `messages` then holds everything that it sent."""
        self.messages = []

        def hear(message):
            self.messages.append(message)
            if on_message:
                on_message(message)

        reply = self.client.execute_interactive(textwrap.dedent(code), output_hook=hear, timeout=120)[
            "content"
        ]
        assert reply.get("ename") == raises, "\n".join(reply.get("traceback", []))
        return "".join(
            m["content"]["text"] for m in self.messages if m["content"].get("name") == "stdout"
        ).strip()

    def shown(self, mime="text/html"):
        """Return each thing of one type that the last cell displayed."""
        bundles = [message["content"].get("data", {}) for message in self.messages]
        return [bundle[mime] for bundle in bundles if mime in bundle]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    started = Kernel(tmp_path_factory.mktemp("kernel"))
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)
