"""The examples of the suite API's page, read from the page and run with only the import changed."""

import re
import subprocess
import sys

import pytest

# Each example, by its first and last words on the page.
EXAMPLES = [
    ("from agentic_evals import scorers\n\n# Deterministic", "scorers.text.regex_match"),
    ("from agentic_evals import LLMRubricEvaluator, FACTUALITY", "call LLM\n    )\n)"),
    ("from agentic_evals import LLMRubricEvaluator, make_rubric", "tone, complete_fn=your_model_call))"),
    ("from agentic_evals import scorers\n\nscorer = scorers.trajectory", "trajectory_efficiency"),
    ("from agentic_evals import PythonTarget, run_live_suite", "function\n)"),
    ("from agentic_evals import evaluate_gate", "exit(1)"),
    ("GateConfig(\n    min_pass_rate=0.95,\n    min_tag", "anywhere\n)"),
    ("GateConfig(\n    min_judge_agreement", "answers\n)"),
    ("from agentic_evals import HTTPTarget", "},\n    ),\n)"),
    ("import asyncio", "timed_out_case_ids)"),
]
MODULE = """
def my_agent(input, case=None):
    return {"output": input, "trace": {"estimated_cost_usd": 0.01}}
async def my_async_agent(input, case=None):
    return my_agent(input)
"""
SETUP = """
import http.server, threading
from agenteval_nb import *
class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args): pass
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n{"output": "hi", "trace": {}}')
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
suite = TestSuite(name="s", version="1", cases=[TestCase(id="a", name="a", input="hi", expected_output="hi")])
your_model_call = lambda prompt: "Verdict: A"
assert Eval("quick", [{"input": "a", "expected": "a"}], str, [equals, contains, levenshtein, matches], 1.0)
report = evaluate_suite(suite, [EvaluationSample(case_id="a", output="hi", trace=EvalTrace())], None)
"""


@pytest.fixture
def examples(shared):
    page, found = (shared / "reference/api-suites.txt").read_text(), []
    for first, last in EXAMPLES:
        start = page.index(first)
        code = page[start : page.index(last, start) + len(last)].replace("agentic_evals", "agenteval_nb")
        # The page's port may be another program's here.
        found.append(code.replace('"http://localhost:8000/', 'f"http://127.0.0.1:{server.server_port}/'))
    return [SETUP, *(f"{code}\nassert report" for code in found)]


def test_in_a_script(examples, tmp_path):
    (tmp_path / "my_module.py").write_text(MODULE)
    (tmp_path / "page.py").write_text("\n".join(examples))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.splitlines()[-1]) == (0, "", "[]")


def test_in_a_kernel(examples, kernel):
    kernel.run(
        f"open('my_module.py', 'w').write({MODULE!r}); import importlib; importlib.invalidate_caches()"
    )
    printed = [kernel.run(re.sub(r"asyncio\.run", "await ", code)) for code in examples]
    assert printed[-1] == "[]"
