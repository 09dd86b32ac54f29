"""Times an agent that is always right against loopback providers that are slow, limited or down for a while.

    python tests/benchmarks/provider.py [SCENARIO ...] [--inspect PYTHON] [--at-once N] [--tools sync async]

Every tool has its default settings, and each run its own process and server. `--inspect` is the interpreter
of an environment that has inspect-ai and openai. Runs mostly wait, so a quiet machine can take a few at once.
"""

import argparse
import asyncio
import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request

from harness import print_table
from limits import SCENARIOS, Limits

HERE = os.path.abspath(__file__)
MODEL = "gpt-4o-mini"


async def serve(scenario):
    from aiohttp import web

    limits, counts, began = Limits(scenario), {"answered": 0, "refused": 0}, []
    slots, lengths = asyncio.Semaphore(scenario.slots or 10**6), scenario.lengths()

    async def chat(request):
        body = await request.json()
        began.append(time.monotonic())
        prompt = body["messages"][0]["content"]
        status, headers = limits.answer(began[-1] - began[0], len(prompt) // 4)
        if status != 200:
            counts["refused"] += 1
            error = {"message": "Try again later.", "code": "rate_limit_exceeded" if status == 429 else None}
            return web.json_response({"error": error}, status=status, headers=headers)
        async with slots:
            await asyncio.sleep(next(lengths))
        counts["answered"] += 1
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "yes"}}
        usage = {
            "prompt_tokens": len(prompt) // 4,
            "completion_tokens": 1,
            "total_tokens": len(prompt) // 4 + 1,
        }
        reply = {"id": "c", "object": "chat.completion", "created": 0, "model": MODEL}
        return web.json_response({**reply, "choices": [choice], "usage": usage}, headers=headers)

    async def report(_):
        return web.json_response(counts)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/counts", report)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


def questions(scenario):
    return [f"question {n} ".ljust(4 * scenario.tokens_of(n), "?") for n in range(scenario.cases)]


class Tool:
    """The agent's own tool, which serves only so many at once."""

    def __init__(self, scenario):
        self.scenario = scenario
        self._slots = threading.Semaphore(scenario.tool_slots)
        self._async_slots = asyncio.Semaphore(scenario.tool_slots)

    def use(self):
        if not self.scenario.tool_slots:
            return
        if not self._slots.acquire(blocking=not self.scenario.tool_fails):
            raise RuntimeError("The tool is busy.")
        time.sleep(self.scenario.tool_seconds)
        self._slots.release()

    async def use_async(self):
        if not self.scenario.tool_slots:
            return
        if self.scenario.tool_fails and self._async_slots.locked():
            raise RuntimeError("The tool is busy.")
        async with self._async_slots:
            await asyncio.sleep(self.scenario.tool_seconds)


def ours(url, scenario, is_async):
    import openai

    from agenteval_nb import evaluate

    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=url, api_key="none")
    tool = Tool(scenario)

    def ask(question):
        return client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": question}])

    def agent(question):
        replies = [ask(question) for _ in range(scenario.calls)]
        tool.use()
        return replies[-1].choices[0].message.content

    async def async_agent(question):
        replies = [await ask(question) for _ in range(scenario.calls)]
        await tool.use_async()
        return replies[-1].choices[0].message.content

    def judge(output):
        return ask(output).choices[0].message.content == "yes"

    async def async_judge(output):
        return (await ask(output)).choices[0].message.content == "yes"

    cases = [{"input": question, "expected": "yes"} for question in questions(scenario)]
    grader = async_judge if is_async else judge
    judged = {"scorers": [grader], "pass_on": [grader.__name__]} if scenario.judged else {}

    def run():
        results = evaluate(async_agent if is_async else agent, cases, attempts=1, progress=False, **judged)
        latencies = sorted(trial.latency_ms for trial in results.trials)
        return {"passed": results.pass_rate, "latency": latencies[len(latencies) // 2] / 1000}

    return run


def inspect(url, scenario):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.scorer import Score, accuracy, scorer
    from inspect_ai.solver import generate, solver

    os.environ.update(BENCH_API_KEY="none", BENCH_BASE_URL=url)
    tool = Tool(scenario)

    @solver
    def use_tool():
        async def solve(state, generate):
            await tool.use_async()
            return state

        return solve

    @scorer(metrics=[accuracy()])
    def is_yes():
        async def score(state, target):
            output = await get_model().generate(state.output.completion) if scenario.judged else state.output
            return Score(value=output.completion == "yes")

        return score

    samples = [Sample(input=question, target="yes") for question in questions(scenario)]
    steps = [generate() for _ in range(scenario.calls)] + ([use_tool()] if scenario.tool_slots else [])
    task = Task(dataset=samples, solver=steps, scorer=is_yes())

    def run():
        log = eval(task, model=f"openai-api/bench/{MODEL}", display="none")[0]
        return {
            "passed": log.results.scores[0].metrics["accuracy"].value if log.status == "success" else None
        }

    return run


def time_here(tool, name, url):
    scenario = SCENARIOS[name]
    run = inspect(url, scenario) if tool == "inspect" else ours(url, scenario, tool == "async")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        began = time.perf_counter()
        outcome = run()
        print(json.dumps({**outcome, "seconds": time.perf_counter() - began}))


def measure(python, tool, name):
    with subprocess.Popen([sys.executable, HERE, "--serve", name], stdout=subprocess.PIPE) as server:
        try:
            address = f"http://127.0.0.1:{int(server.stdout.readline())}"
            command = [python, HERE, "--time", tool, name, f"{address}/v1"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{tool} failed on {name}:\n{done.stderr}")
            with urllib.request.urlopen(f"{address}/counts") as counts:
                return {**json.loads(done.stdout.splitlines()[-1]), **json.load(counts)}
        finally:
            server.kill()


def row(name, tool, run, peer):
    """Return a run's figures, each with whether it meets its target."""
    scenario = SCENARIOS[name]
    ideal, refused, slowed = (
        scenario.ideal,
        run["refused"] / run["answered"],
        run["latency"] / scenario.idle_latency,
    )
    is_known, target = peer is not None and peer["passed"] is not None, 1.1 * ideal
    if is_known:
        target = peer["seconds"] / 2 if name == "roomy" else max(target, (ideal + peer["seconds"]) / 2)

    def marked(text, met):
        return f"{text} {'met' if met else '**missed**'}"

    timing = marked(f"{run['seconds']:.1f} s", run["seconds"] <= target)
    return [
        name,
        tool,
        f"{ideal:.1f} s",
        f"{peer['seconds']:.1f} s, {peer['passed']:.0%}" if is_known else "failed" if peer else "not run",
        f"{target:.1f} s" if peer else "",
        timing if peer else f"{run['seconds']:.1f} s",
        marked(f"{run['passed']:.0%}", run["passed"] == 1),
        marked(f"{refused:.0%}", refused <= 0.25),
        marked(f"{slowed:.2f}×", slowed <= 1.5),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*", help=f"by default all of {', '.join(SCENARIOS)}")
    parser.add_argument("--inspect", metavar="PYTHON")
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=["sync", "async"], default=["sync", "async"])
    given = parser.parse_args()
    names = given.scenarios or list(SCENARIOS)
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"unknown scenarios: {', '.join(sorted(unknown))}")
    pythons = ({"inspect": given.inspect} if given.inspect else {}) | dict.fromkeys(
        given.tools, sys.executable
    )
    with concurrent.futures.ThreadPoolExecutor(given.at_once) as pool:
        runs = {
            (n, tool): pool.submit(measure, python, tool, n)
            for n in names
            for tool, python in pythons.items()
        }
        headers = ["Scenario", "Agent", "Ideal", "Inspect", "Target", "Time", "Passed (100%)"]
        print_table(
            [*headers, "Refused (25% of answered)", "Median latency (1.5× idle)"],
            (
                row(name, tool, runs[name, tool].result(), given.inspect and runs[name, "inspect"].result())
                for name in names
                for tool in given.tools
            ),
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        asyncio.run(serve(SCENARIOS[sys.argv[2]]))
    elif sys.argv[1:2] == ["--time"]:
        time_here(*sys.argv[2:])
    else:
        main()
