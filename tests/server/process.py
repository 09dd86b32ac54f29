"""The real `agenteval-nb serve`, as a process on loopback."""

import http.client
import os
import subprocess
import sys
from urllib.parse import urlsplit

PROGRAM = [sys.executable, "-c", "from agenteval_nb.cli.main import main; main()"]
TOKEN = "c0rrect+horse/battery=staple"


class Server:
    def __init__(self, folder, *options, token=TOKEN):
        self.db, self.log = folder / "served.db", folder / "server.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*PROGRAM, "serve", "--db", self.db, "--port", "0", *options],
                env={**os.environ, "AGENTEVAL_TOKEN": token},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.printed = self.process.stdout.readline() + self.process.stdout.readline()
        assert self.printed, self.log.read_text()
        self.link = next(word for word in self.printed.split() if word.startswith("http"))
        self.url, self.port = self.link.partition("/?")[0].rstrip("/"), urlsplit(self.link).port

    def ask(self, path, body=None, token=TOKEN, **headers):
        """Return the reply to a GET, or to a POST if there is a body. Its `text` has been read."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            reply.text = reply.read().decode(errors="replace")
            return reply
        finally:
            connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.communicate(timeout=90)
