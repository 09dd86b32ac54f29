import os
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
from integrations.provider import Provider

START_SECONDS = 600


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def local_model(shared, unavailable, tmp_path_factory):
    """The address of a small real model, which speaks OpenAI's API under /v1 and Anthropic's at the root."""
    if shutil.which("micromamba") is None:
        unavailable("micromamba, which installs the local model's server, is absent")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log, url = tmp_path_factory.mktemp("model") / "server.log", f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        command = ["bash", shared / "local-model" / "serve.sh", str(port)]
        # The framework examples set HF_HUB_OFFLINE, but the first start has to download the model.
        settings = {**os.environ, "LLAMA_ARG_ENDPOINT_METRICS": "1", "HF_HUB_OFFLINE": "0"}
        server = subprocess.Popen(command, stdout=output, stderr=output, env=settings)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready(url):
            if server.poll() is not None or time.monotonic() > deadline:
                unavailable(f"the local model did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield url
    finally:
        server.kill()
        server.wait()


def is_ready(url):
    try:
        urllib.request.urlopen(f"{url}/health", timeout=5).close()
    except OSError:
        return False
    return True
