"""The entry points, in a real ipykernel."""

import pytest

SETUP = """
import asyncio, threading, time
import agenteval_nb as ae
cases = [{"input": str(i), "expected": str(i)} for i in range(8)]
async def echo(question): return question
"""


@pytest.fixture
def cell(kernel):
    kernel.run(SETUP)
    return kernel.run


@pytest.mark.parametrize(
    "call",
    [
        "ae.Eval('e', cases, echo, [ae.equals])",
        "ae.evaluate(echo, cases)",
        "await ae.aevaluate(echo, cases)",
        "await ae.aevaluate(str, cases)",
        "ae.start(echo, cases).wait()",
        "await ae.start(str, cases)",
        "ae.evaluate_recorded([{**case, 'output': case['input']} for case in cases])",
    ],
)
def test_each_entry_point_displays_a_report(kernel, cell, call):
    assert cell(call) == ""
    assert any("Decided by" in html and "100%" in html for html in kernel.shown())


def test_an_async_client_made_in_a_cell_works_run_after_run(cell):
    cell("""
        import http.server, openai
        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            def log_message(self, *args): pass
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Length", "2")
                self.end_headers()
                self.wfile.write(b"{}")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        client = openai.AsyncOpenAI(base_url=url, api_key="x", max_retries=0)
        async def agent(question):
            await client.models.retrieve("m")
            return question
    """)
    assert [cell("print(ae.evaluate(agent, cases).pass_rate)") for _ in range(3)] == ["1.0"] * 3


@pytest.mark.parametrize(
    ("call", "error"), [("ae.evaluate", "KeyboardInterrupt"), ("await ae.aevaluate", "CancelledError")]
)
def test_an_interrupt_returns_control_and_keeps_finished_trials(kernel, cell, call, error):
    interrupted = []

    def interrupt_once_stuck(message):
        if "3/8 trials" in str(message["content"]) and not interrupted:
            interrupted.append(True)
            kernel.manager.interrupt_kernel()

    code = f"{call}(lambda q: q if int(q) < 3 else time.sleep(600), cases, attempts=1)"
    cell(code, interrupt_once_stuck, raises=error)
    assert "Partial run: 3 of 8 trials" in kernel.shown()[-1]
    ((line,),) = [
        message["content"]["traceback"] for message in kernel.messages if message["msg_type"] == "error"
    ]
    assert line.startswith("Interrupted with 3 of 8 trials finished. last_results() has them")
    assert cell("print(ae.last_results().counts['passed'], ae.evaluate(echo, cases).pass_rate)") == "3 1.0"


def test_start_leaves_the_kernel_free(cell):
    cell("gate = threading.Event(); run = ae.start(lambda q: gate.wait() and q, cases)")
    assert cell("print(run.done, run.results.status)") == "False running"
    assert cell("gate.set(); print(run.wait().pass_rate)") == "1.0"


def test_progress_shows_spend_and_what_is_left(kernel, cell):
    cell("""
        def agent(question):
            with ae.llm_call() as call:
                time.sleep(0.2)
                call.tokens(1_000_000, 0)
            return question
        _ = ae.evaluate(agent, cases, attempts=1, concurrency=1, price=(1, 1))
    """)
    lines = kernel.shown("text/plain")
    assert any(
        "100% passed so far" in line and "about $8.00 in all" in line and "left" in line for line in lines
    )
    assert "8/8 trials" in lines[-1]


LONG_KERNEL = """
import concurrent.futures, gc, sys, psutil
judge = ae.LLMRubricEvaluator("j", ae.make_rubric("j", "right"), lambda prompt: "Verdict: A")
many, pool = [{**case, "id": n} for n, case in enumerate(cases * 5)], concurrent.futures.ThreadPoolExecutor(1)
ways = [
    lambda: ae.evaluate(ae.traced(str), many, db="long.db"),
    lambda: ae.evaluate(echo, cases, scorers=[judge], attempts=1).rescore([ae.levenshtein]),
    lambda: ae.start(lambda question: 1 / 0, many, db="long.db", redact=True, attempts=1).wait(),
    lambda: ae.evaluate(str, many, executor=pool),
    lambda: ae.load("long.db").compare(ae.Eval("e", many, str, [ae.equals])),
]

def held_after(runs):
    for number in range(runs):
        display(ways[number % len(ways)]())
    time.sleep(0.3)
    gc.collect()
    return threading.active_count(), psutil.Process().num_fds(), sys.getallocatedblocks()

before = held_after(50)
after, deadline = held_after(200), time.monotonic() + 30
while after[1] > before[1] and time.monotonic() < deadline:  # ipykernel closes dead threads' pipes every 10 s
    after = held_after(0)
print(*(now - then for now, then in zip(after, before)))
"""


def test_200_runs_leave_no_threads_files_or_memory_behind(cell):
    threads, files, blocks = map(int, cell(LONG_KERNEL).split())
    assert (threads <= 1, files <= 0, blocks < 10_000) == (True, True, True), (threads, files, blocks)
