"""Pushing to, and pulling from, the real server."""

import gzip
import http.server
import json
import re
import socket
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from click.testing import CliRunner
from server.process import PROGRAM, TOKEN, Server

import agenteval_nb as ae
from agenteval_nb.cli.main import main
from agenteval_nb.store.client import CHALLENGE
from agenteval_nb.store.sqlite.database import Database

TABLES = ("trials", "cases", "scores", "spans")
LIMIT_MB = 12
LARGE = 30_000  # trials enough for the server to take them in, and hand them out, in a process apart


@ae.traced
def shout(text):
    return text.upper() if len(text) % 5 else 1 / 0


def run(cases=12, **options):
    rows = [{"input": f"q{'x' * (n % 7)}{n}", "expected": f"Q{'X' * (n % 6)}{n}"} for n in range(cases)]
    return ae.evaluate(shout, rows, **{"attempts": 1, **options})


def assert_equal(pulled, pushed):
    assert pulled.summary["pass_rate"] == pushed.pass_rate
    for table in TABLES:
        assert pulled.to_arrow(table).equals(pushed.to_arrow(table))


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("AGENTEVAL_TOKEN", raising=False)
    monkeypatch.delenv("AGENTEVAL_SERVER", raising=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--max-upload-mb", str(LIMIT_MB)) as started:
        yield started
    assert "Traceback" not in started.log.read_text()


@pytest.fixture(scope="module")
def large():
    return run(LARGE)


@pytest.fixture
def body(tmp_path):
    return run().save(tmp_path / "run.json").read_bytes()


def stored(server):
    return [each["id"] for each in json.loads(server.ask("/api/runs").text)]


def test_a_run_comes_back_equal_and_is_stored_once(server, monkeypatch):
    results = run(attempts=2, name="nightly \ud83d")
    results.label(3, False, "looked right")
    assert results.push(server.url, TOKEN) == results.push(server.link, TOKEN) == results.id
    assert stored(server).count(results.id) == 1
    pulled = ae.load(server.url, results.id, token=TOKEN)
    assert_equal(pulled, results)
    assert pulled.labels.equals(results.labels)
    monkeypatch.setenv("AGENTEVAL_TOKEN", TOKEN + "\n")
    run().push(server.url)
    assert ae.load(server.url, results.name).id == ae.load(f"{server.url}/runs/{results.id}").id == results.id
    assert ae.load(server.url).id != results.id
    with pytest.raises(ValueError, match="The server's database has no run 'absent'"):
        ae.load(server.url, "absent")


def test_a_large_run_comes_back_equal(server, large, tmp_path):
    assert 2**21 < large.save(tmp_path / "run.json").stat().st_size < LIMIT_MB * 2**20
    assert_equal(ae.load(server.url, large.push(server.url, TOKEN), token=TOKEN), large)


def test_a_subset_does_not_replace_its_run(server):
    results = run(name="whole")
    whole, part = results.push(server.url, TOKEN), results.where(status="passed").push(server.url, TOKEN)
    assert whole != part == ae.load(server.url, part, token=TOKEN).push(server.url, TOKEN)
    assert len(ae.load(server.url, "whole", token=TOKEN)) == 12
    assert "subset" in server.ask(f"/?search={part}").text.partition("<table>")[2]


def test_secrets_and_redacted_text_never_arrive(server):
    key = "sk-" + "a1B2" * 6
    ae.evaluate(str, [{"input": f"ann@example.com {key}", "expected": "x"}], redact=True).push(
        server.url, TOKEN
    )
    held = b"".join(path.read_bytes() for path in server.db.parent.glob("served.db*"))
    assert b"[EMAIL] [SECRET]" in held
    assert b"ann@example.com" not in held and key.encode() not in held


@pytest.mark.parametrize("token", [None, "", "wrong", TOKEN[:-1], TOKEN + "x", "é"])
def test_nothing_is_read_or_written_without_the_token(server, body, token):
    id = run(name="private name").push(server.url, TOKEN)
    before = stored(server)
    pages = ["/", f"/runs/{id}", f"/compare?run={id}&baseline={id}"]
    replies = [
        server.ask(path, token=token) for path in [*pages, "/api/runs", "/api/run", "/api/status", "/x"]
    ]
    replies += [
        server.ask(path, body, token, Content_Type="application/json") for path in [*pages, "/api/runs"]
    ]
    assert {(reply.status, "private name" in reply.text) for reply in replies} == {(401, False)}
    assert stored(server) == before


def test_the_client_says_why_it_was_refused(server):
    with pytest.raises(RuntimeError, match="401: The token is wrong"):
        run().push(server.url, "wrong")
    with pytest.raises(RuntimeError, match="needs its token"):
        ae.load(server.url)
    with pytest.raises(ValueError, match="A token is") as refusal:
        run().push(server.url, "two\r\nlines")
    assert "lines" not in str(refusal.value)
    with pytest.raises(RuntimeError, match=f"over the limit of {LIMIT_MB} MiB"):
        ae.evaluate(lambda q: "x " * 7 * 2**20, [{"input": "q"}], attempts=1).push(server.url, TOKEN)


def test_a_cookie_opens_pages_only(server, body):
    id = run().push(server.url, TOKEN)
    form = {"token": None, "Content_Type": "application/x-www-form-urlencoded"}
    assert "not this server" in server.ask("/", "token=wrong", **form).text
    reply = server.ask(f"/runs/{id}?a=1", "token=c0rrect%2Bhorse%2Fbattery%3Dstaple", **form)
    assert (reply.status, reply.getheader("Location")) == (303, f"./{id}?a=1")
    cookie, _, settings = reply.getheader("Set-Cookie").partition(";")
    assert "HttpOnly" in settings and "horse" not in cookie

    def status(path, body=None, kind="application/json"):
        return server.ask(path, body, None, Cookie=cookie, Content_Type=kind).status

    label = json.dumps({"op": "label", "id": 1, "passed": True})
    assert (
        status(f"/runs/{id}", label, "text/plain") == status("/api/runs", body) == status("/api/run") == 401
    )
    assert ae.load(server.url, id, token=TOKEN).labels.empty
    assert status("/") == status(f"/runs/{id}", label) == 200
    assert ae.load(server.url, id, token=TOKEN).labels["passed"].tolist() == [True]


def test_bad_uploads_are_refused_with_nothing_stored(server, body):
    before, over = stored(server), body + b" " * LIMIT_MB * 2**20
    for upload, encoding, status, words in [
        (b"", "identity", 422, "not a saved run"),
        (body[:-40], "identity", 422, "EOF"),
        (b"[" * 100_000, "identity", 422, "nests deeper than 200"),
        (b"\xff\xfe", "identity", 422, "UTF-8"),
        (body.replace(b'"failed"', b'"great"'), "identity", 422, "trials.status"),
        (body.replace(b'"version":2', b'"version":3'), "identity", 422, "Upgrade"),
        (gzip.compress(body[:-40] + b" " * 2**22), "gzip", 422, "The upload is not a saved run"),
        (gzip.compress(body)[:-4], "gzip", 422, "not whole gzip"),
        (body, "gzip", 422, "not whole gzip"),
        (body, "br", 415, "gzip"),
        (over, "identity", 413, "12 MiB"),
        (iter([over]), "identity", 413, "12 MiB"),
        (gzip.compress(over), "gzip", 413, "12 MiB"),
    ]:
        reply = server.ask("/api/runs", upload, Content_Encoding=encoding)
        assert (reply.status, words in reply.text) == (status, True), reply.text
    begin_upload(server, body).close()
    assert stored(server) == before
    assert server.ask("/api/runs", body).status == 201


def begin_upload(server, body):
    connection = socket.create_connection(("127.0.0.1", server.port))
    head = (
        f"POST /api/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}"
    )
    connection.sendall(f"{head}\r\n\r\n".encode() + body[: len(body) // 2])
    return connection


def test_pages_explain_bad_requests(server):
    id, other = run().push(server.url, TOKEN), ae.evaluate(str, [{"input": "other"}]).push(server.url, TOKEN)
    for path, words in [
        ("/runs/%3Cb%3E", "has no run &#39;&lt;b&gt;&#39;"),
        (f"/compare?run={id}", "choose one run and one baseline"),
        (f"/compare?run={id}&baseline={other}", "share no case"),
    ]:
        reply = server.ask(path)
        assert (reply.status, words in reply.text, str(server.db) in reply.text) == (404, True, False), (
            reply.text
        )
    assert server.ask(f"/runs/{id}", b"[" * 100_000).status == 400
    assert server.ask(f"/runs/{id}", b" " * 2**21).status == 413
    assert "needs an op" in server.ask(f"/runs/{id}", b'{"op": "__init__"}').text
    assert server.ask("/?page=-1&search=%ff").status == 200


def test_a_page_follows_a_run_that_got_further(server, tmp_path):
    whole = json.loads(run().save(tmp_path / "run.json").read_text())
    id = whole["experiment"]["id"]
    early = {**whole, "experiment": {**whole["experiment"], "status": "running"}}
    for upload, partial in [(early, True), (whole, False), (early, False)]:
        server.ask("/api/runs", json.dumps(upload))
        assert ("saved before it finished" in server.ask(f"/runs/{id}").text) is partial


def test_eight_clients_at_once_lose_nothing(server):
    runs = [run(LARGE if n < 2 else 20 + n) for n in range(16)]
    with ThreadPoolExecutor(8) as clients:
        ids = list(clients.map(lambda results: results.push(server.url, TOKEN), [*runs, *runs[2:]]))
    listed = stored(server)
    for id, results in zip(ids, runs):
        assert listed.count(id) == 1
        assert_equal(ae.load(server.url, id, token=TOKEN), results)


def test_a_server_killed_in_mid_push_restarts_clean(tmp_path, large, body):
    kept = run()
    with Server(tmp_path) as first, ThreadPoolExecutor(2) as clients:
        kept.push(first.url, TOKEN)
        blocker = sqlite3.connect(first.db, isolation_level=None)
        blocker.execute("BEGIN IMMEDIATE")  # holds one push just before its write; another is half sent
        held, half = clients.submit(run().push, first.url, TOKEN), begin_upload(first, body)
        assert stored(first) == [kept.id]
        assert first.ask(f"/runs/{kept.id}").status == 200
        first.process.kill()
        with pytest.raises(RuntimeError, match=r"The exchange with .* failed"):
            held.result()
        blocker.close()
        half.close()
    with Server(tmp_path) as second:
        assert stored(second) == [kept.id]
        assert_equal(ae.load(second.url, large.push(second.url, TOKEN), token=TOKEN), large)
    assert sqlite3.connect(second.db).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_without_a_token_one_is_made_and_printed_once(tmp_path):
    with Server(tmp_path, token="") as own:
        token = re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=([0-9a-f]{48})", own.link)[1]
        assert own.ask("/", token="").status == 401
        assert own.ask(f"/?token={token}", token=None).getheader("Location") == "./"
        assert ae.load(own.link, run().push(own.link)).pass_rate == run().pass_rate
        with socket.create_connection(("127.0.0.1", own.port)) as connection:
            connection.sendall(f"GET /?token={token} HTTP/1.1 junk\r\n\r\n".encode())
            assert b"400" in connection.recv(100)
    assert own.process.returncode == 0
    assert "[SECRET]" in own.log.read_text() and token not in own.log.read_text()


def test_a_configured_token_is_not_printed(server):
    assert "horse" not in server.printed + server.log.read_text()


def test_https(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(tmp_path, "--certfile", tmp_path / "server.pem") as secure:
        with pytest.raises(RuntimeError, match="CERTIFICATE_VERIFY_FAILED"):
            run().push(secure.url, TOKEN)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        results = run()
        assert_equal(ae.load(secure.url, results.push(secure.url, TOKEN), token=TOKEN), results)


@pytest.fixture
def stranger():
    """A server that is not ours. It answers with its `replies` in turn, and keeps the headers it was sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            other.heard.append(dict(self.headers))
            status, headers = other.replies.pop(0)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as other:
        other.heard, other.url = [], f"http://127.0.0.1:{other.server_port}"
        threading.Thread(target=other.serve_forever, args=[0.01]).start()
        yield other
        other.shutdown()


def test_a_token_goes_to_no_stranger_proxy_or_redirect(server, stranger, monkeypatch):
    stranger.replies = [(200, {})]
    with pytest.raises(RuntimeError, match="not an agenteval-nb server"):
        ae.load(f"{stranger.url}/run.json", token=TOKEN)
    assert [headers.get("Authorization") for headers in stranger.heard] == [None]
    stranger.replies = [(401, {"WWW-Authenticate": CHALLENGE}), (307, {"Location": f"{stranger.url}/moved"})]
    with pytest.raises(RuntimeError, match="never follows a redirect"):
        run().push(stranger.url, TOKEN)
    monkeypatch.setenv("http_proxy", stranger.url)
    monkeypatch.setenv("no_proxy", "")
    run().push(server.url, TOKEN)
    assert len(stranger.heard) == 3


@pytest.mark.parametrize("host", ["runs.invalid", "192.0.2.1:8765", "localhost.invalid", "127.0.0.1.invalid"])
def test_a_token_does_not_leave_the_machine_over_plain_http(host, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", lambda *given, **named: pytest.fail("it connected"))
    with pytest.raises(RuntimeError, match="over plain HTTP"):
        run().push(f"http://{host}", TOKEN)
    with pytest.raises(RuntimeError, match="over plain HTTP"):
        ae.load(f"http://{host}", token=TOKEN)


def test_the_commands(server, tmp_path):
    results = run(db=tmp_path / "own.db")
    settings = {"AGENTEVAL_SERVER": server.url, "AGENTEVAL_TOKEN": TOKEN}
    pushed = CliRunner().invoke(main, ["push", str(tmp_path / "own.db")], env=settings)
    assert (pushed.exit_code, pushed.stdout) == (0, f"{results.id}\n")
    assert (
        CliRunner().invoke(main, ["push", str(tmp_path / "own.db"), "--token", "x"], env=settings).exit_code
        == 2
    )
    taken = [*PROGRAM, "serve", "--db", tmp_path / "own.db", "--port", str(server.port)]
    second = subprocess.run(taken, capture_output=True, text=True, timeout=60)
    assert (second.returncode, "Cannot listen on 127.0.0.1" in second.stderr) == (2, True)


def test_the_example_in_the_docs(server, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/server.md").read_text()
    monkeypatch.setenv("AGENTEVAL_TOKEN", TOKEN)
    names = {}
    exec(re.search(r"(?s)```py\n(.*?)```", page)[1].replace("http://127.0.0.1:8765", server.url), names)
    assert_equal(names["same"], names["results"])


def test_pushing_again_removes_no_label_and_brings_back_one_removed_on_the_server(server):
    results = run()
    results.label(1, True, by="ann")
    results.label(2, True, by="ann")
    id = results.push(server.url, TOKEN)
    results.unlabel(1, by="ann")
    Database(server.db).unlabel(id, 2, "ann")
    assert ae.load(server.url, id, token=TOKEN).labels["trial_id"].tolist() == [1]
    results.push(server.url, TOKEN)
    assert ae.load(server.url, id, token=TOKEN).labels["trial_id"].tolist() == [1, 2]


def test_a_label_goes_with_the_answer_that_it_was_given_to(server, tmp_path):
    up, cases = tmp_path / "up", [{"input": "a", "expected": "a"}, {"input": "b", "expected": "b"}]

    def agent(question):
        return 1 / 0 if not up.exists() and question == "b" else question

    first = ae.evaluate(agent, cases, attempts=1)
    first.label(1, True)
    first.label(2, False)
    first.push(server.url, TOKEN)
    up.touch()
    for results in (ae.evaluate(agent, cases, attempts=1, resume=first, rerun_errors=True), first):
        pulled = ae.load(server.url, results.push(server.url, TOKEN), token=TOKEN)
        assert (pulled.pass_rate, pulled.labels["trial_id"].tolist()) == (1, [1])
