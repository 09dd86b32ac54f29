"""Live targets, against a real server on loopback."""

import asyncio
import collections
import contextlib
import http.server
import json
import threading
import time

import pytest

import agenteval_nb as ae
from agenteval_nb.engine import targets

TOKEN = "hunter2hunter2"


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else body.encode())

    def do_CONNECT(self):
        self.server.requests.append((self.path, dict(self.headers), None))
        self.reply(403, "")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mode, server = request["input"], self.server
        server.seen[mode] += 1
        server.requests.append((self.path, dict(self.headers), request))
        trace = {"spans": [{"tool_name": "search"}], "estimated_cost_usd": 0.25}
        if mode == "trickle":
            self.reply(200, "", Content_Length=999)
            with contextlib.suppress(OSError):
                for _ in range(60):
                    time.sleep(0.05)
                    self.wfile.write(b" ")
        elif mode == "limited" and server.seen[mode] == 1:
            self.reply(429, "slow down", Retry_After="0.3")
        elif mode.startswith("charset "):
            _, written, *declared = mode.split()
            kind = "; charset=".join(["application/json", *declared])
            self.reply(200, '{"output": "Málaga"}'.encode(written), Content_Type=kind)
        elif mode == "broken":
            self.reply(500, f"bad credentials {self.headers['X-Secret']}")
        elif mode in ("malformed", "huge", "shapeless"):
            self.reply(200, {"malformed": "{oops", "huge": " " * 5000, "shapeless": "[1]"}[mode])
        elif mode in ("moved", "elsewhere") and self.path != "/new":
            self.reply(307, "", Location="/new" if mode == "moved" else f"{server.elsewhere}/new")
        elif mode != "drop":
            output = self.headers["X-Secret"] if mode == "echo" else "ok"
            self.reply(200, json.dumps({"output": output, "trace": trace}))


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64  # past this, a connection waits a second to be tried again


@contextlib.contextmanager
def serving():
    server = Server(("127.0.0.1", 0), Handler)
    server.seen, server.url = collections.Counter(), f"http://127.0.0.1:{server.server_port}"
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


def suite_of(*modes, **fields):
    return ae.TestSuite(
        name="live", cases=[{"id": m, "input": m, "expected_output": "ok", **fields} for m in modes]
    )


def test_each_case_says_what_happened(monkeypatch, tmp_path):
    monkeypatch.setattr(targets, "MAX_REPLY_BYTES", 4000)
    said = {
        "fine": None,
        "limited": None,
        "moved": None,
        "echo": None,
        "trickle": "TimeoutError: no result within 1 s",
        "drop": "ConnectionError: ServerDisconnectedError",
        "broken": "HTTP 500",
        "malformed": "not JSON",
        "shapeless": 'no "output"',
        "huge": "the reply is over",
        "elsewhere": "was not followed",
    }
    with serving() as server, serving() as other:
        server.elsewhere = other.url
        target = ae.HTTPTarget(
            url=f"{server.url}/?key={TOKEN}", headers={"X-Secret": TOKEN}, timeout_seconds=1
        )
        suite = suite_of(*said, required_tools=["search"])
        report = ae.run_live_suite(suite, target, max_workers=11, retry=ae.RetryPolicy(max_attempts=2))
    cases = {case.id: case for case in report.cases}
    for mode, words in said.items():
        assert (words in cases[mode].target_error) if words else (cases[mode].target_status == "ok"), mode
    assert [case.id for case in report.cases if case.passed] == ["fine", "limited", "moved"]
    assert (cases["limited"].target_attempts, [s.name for s in cases["drop"].scores]) == (2, ["target_call"])
    assert report.summary.live.timed_out_case_ids == ["trickle"]
    assert not other.seen
    shown = [repr(target), str(target.model_dump()["method"]), report.report("json"), report.report("csv")]
    assert TOKEN not in "".join(shown) + report.save(tmp_path / "run.json").read_text()


def test_a_credential_is_known_by_any_part_of_its_headers_name():
    target = ae.HTTPTarget("http://127.0.0.1/?keyword=refunds", headers={"X-Secret-Value": TOKEN})
    assert targets._Client(target, None)._in_answers == [TOKEN]


def test_an_http_target_is_an_agent_on_either_loop():
    with serving() as server:
        target, cases = ae.HTTPTarget(server.url), [{"input": "fine", "expected": "OK"}]
        assert ae.evaluate(target, cases).check().cost == 0.75
        assert asyncio.run(ae.aevaluate(target, cases))
        assert len(ae.evaluate(target, cases, attempts=9, concurrency=1, max_cost=0.5)) == 2
    assert "ConnectionError" in ae.evaluate(target, cases).trials[0].error


def test_latency_is_measured_and_plain_text_is_an_answer():
    def slow(input, case=None):
        time.sleep(0.05)
        return "ok" if case.id == "text" else {"output": "ok", "trace": {"total_latency_ms": 0}}

    report = ae.run_live_suite(suite_of("text", "claims", max_latency_ms=10), ae.PythonTarget(slow))
    assert report.metrics()["mean"].to_dict() == {"exact_match": 1, "latency_threshold": 0}


def test_a_python_target_by_path_with_a_trace_adapter(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class A:\n async def go(input): return {'output': 'ok', 'trace': [input]}"
    )
    target, suite = (
        ae.PythonTarget(callable_path=f"{tmp_path}/mine.py:A.go"),
        suite_of("x", required_tools=["x"]),
    )
    assert ae.run_live_suite(suite, target, trace_adapter=lambda raw: {"spans": [{"tool_name": raw[0]}]})
    assert "trace_adapter" in ae.run_live_suite(suite, target).cases[0].target_error
    with pytest.raises(ValueError, match="cannot be loaded"):
        ae.run_live_suite(suite, ae.PythonTarget("no_such_module:agent"))


def test_a_reply_is_read_in_its_declared_charset():
    right = ["latin-1 ISO-8859-1", "cp1252 windows-1252", "utf-16 utf-16", "utf-16-le", "utf-8-sig utf-8"]
    right += ["utf-8", "utf-8 no-such-charset", "utf-8 hex"]
    cases = [{"input": f"charset {each}", "expected": "Málaga"} for each in [*right, "latin-1"]]
    with serving() as server:
        *read, undeclared = ae.evaluate(ae.HTTPTarget(server.url), cases, attempts=1).trials
    assert [trial.output for trial in read] == ["Málaga"] * len(right)
    assert undeclared.failure_type == "bad_reply" and "charset" in undeclared.error


@pytest.fixture
def proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving() as server:
        yield server


def test_the_proxy_variables_apply(proxy, monkeypatch):
    address = f"someone:{TOKEN}@127.0.0.1:{proxy.server_port}"
    monkeypatch.setenv("HTTP_PROXY", address)
    monkeypatch.setenv("ALL_PROXY", f"http://{address}")
    cases = [{"input": "fine", "expected": "ok"}]

    def run(url):
        target = ae.HTTPTarget(url, headers={"X-Secret": "for the target alone"})
        return ae.evaluate(target, cases, attempts=1).trials[0]

    assert run("http://agent.invalid/ask").passed
    refused = run("https://agent.invalid/ask")
    (path, headers, _), (tunnel, tunnel_headers, _) = proxy.requests
    assert (path, tunnel) == ("http://agent.invalid/ask", "agent.invalid:443")
    assert "Proxy-Authorization" in headers and "X-Secret" not in tunnel_headers
    assert "Forbidden" in refused.error and TOKEN not in refused.error
    with serving() as server:
        assert run(server.url).passed
    assert len(proxy.requests) == 2
    monkeypatch.setenv("NO_PROXY", "other.invalid,agent.invalid")
    assert targets._proxy_for("http://user:word@agent.invalid:81/") is None
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    with pytest.raises(ae.InputError, match="socks5 proxy"):
        run("https://third.invalid")


def test_choices_reach_a_target():
    cases = [{"input": "fine", "choices": ["ok", "not ok"]}]
    with serving() as server:
        ae.evaluate(ae.HTTPTarget(server.url), cases, attempts=1)
    assert server.requests[0][2] == {"input": "fine", "case_id": 1, "choices": ["ok", "not ok"]}
    trial = ae.evaluate(ae.PythonTarget(lambda question: question), cases, attempts=1).trials[0]
    assert trial.output == "fine\n\nA. ok\nB. not ok"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses"])
def test_a_target_at_a_providers_path_is_no_model_call(path):
    with serving() as server:
        target = ae.HTTPTarget(server.url + path)
        cases = [{"input": mode, "expected": "ok"} for mode in ("fine", "limited")]
        fine, limited = ae.evaluate(target, cases, attempts=1).trials
    assert (fine.passed, fine.cost_usd, [span.kind for span in fine.spans]) == (True, 0.25, ["tool"])
    assert (limited.status, limited.spans, server.seen["limited"]) == ("error", (), 1)
