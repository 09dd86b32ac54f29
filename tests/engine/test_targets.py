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
        self.wfile.write(body.encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mode, server = request["input"], self.server
        server.seen[mode] += 1
        trace = {"spans": [{"tool_name": "search"}], "estimated_cost_usd": 0.25}
        if mode == "trickle":
            self.reply(200, "", Content_Length=999)
            with contextlib.suppress(OSError):
                for _ in range(60):
                    time.sleep(0.05)
                    self.wfile.write(b" ")
        elif mode == "limited" and server.seen[mode] == 1:
            self.reply(429, "slow down", Retry_After="0.3")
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
