"""Time agenteval_nb beside other tools on the same terms: each in a process of its own, taking turns.

    python tests/benchmarks/peers.py [--peers FOLDER] [WORKLOAD ...]

FOLDER holds a virtual environment for each other tool, named agentic-evals, braintrust and phoenix.
Every tool gets the same warm-up of 100 cases, or in a new process none, with its imports on the clock.
"""

import argparse
import contextlib
import gc
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import peer_bench, print_table, seconds

OURS = "agenteval_nb"
# The shared workload, its size, the other tools that are fastest on it, and the ratio aimed at.
WORKLOADS = {
    "eval": ("sync", 100_000, ["agentic-evals"], 2),
    "evaluate": ("sync", 100_000, ["agentic-evals"], 2),
    "new-process": ("sync", 100_000, ["agentic-evals"], 1.3),
    "saved": ("sync", 100_000, ["agentic-evals"], 1),
    "async": ("async", 100_000, ["agentic-evals", "braintrust"], 8),
    "io": ("io", 5_000, ["agentic-evals", "braintrust"], 3),
    "fuzzy": ("fuzzy", 2_000, ["phoenix"], 5),
    "recorded": ("recorded", 20_000, ["agentic-evals"], 4),
    "recorded-arguments": ("recorded", 20_000, ["agentic-evals"], None),
}
IDEAL_IO_SECONDS = 0.5
bench = peer_bench()
live_target = bench.live_target  # agentic-evals imports its target from __main__


def recorded(library, rows, with_arguments):
    """Both libraries take the same suite and samples."""
    tools = {"required_tools": bench.REQUIRED, "forbidden_tools": bench.FORBIDDEN}
    cases, samples = [], []
    for i, row in enumerate(rows):
        fields = {"id": str(i), "name": str(i), "input": row["input"], "expected_output": row["expected"]}
        cases.append(library.TestCase(**fields, **tools))
        details = {"tool_args": {"query": row["input"], "limit": 5}} if with_arguments else {}
        spans = [library.EvalSpan(tool_name=tool, attributes=details) for tool in row["tools"]]
        trace = library.EvalTrace(spans=spans)
        samples.append(library.EvaluationSample(case_id=str(i), output=row["input"], trace=trace))
    suite = library.TestSuite(name="bench", version="1", cases=cases)
    return lambda: library.evaluate_suite(suite, samples)


def ours(name, rows, folder):
    import agenteval_nb as ae

    task = bench.TASKS.get(WORKLOADS[name][0])
    options = {"saved": {"db": Path(folder) / f"{len(rows)}.db"}, "io": {"concurrency": bench.IO_CONCURRENCY}}
    scorer, threshold = (ae.levenshtein, bench.FUZZY_THRESHOLD) if name == "fuzzy" else (ae.equals, 1)
    if task is None:
        return recorded(ae, rows, name.endswith("arguments"))
    if name in ("eval", "fuzzy"):
        return lambda: ae.Eval("bench", rows, task, [scorer], threshold, print_results=False)
    return lambda: ae.evaluate(task, rows, attempts=1, **options.get(name, {}))


def prepare(tool, name, rows, folder):
    """Return the call that is timed. Ours includes reading the pass rate and the trials table."""
    if tool != OURS and name.startswith("recorded"):
        import agentic_evals

        return recorded(agentic_evals, rows, name.endswith("arguments"))
    if tool != OURS:
        return bench.ADAPTERS[tool](WORKLOADS[name][0], rows)[0]
    run = ours(name, rows, folder)

    def run_and_read():
        results = run()
        assert abs(results.pass_rate - 0.9) < 1e-9 and len(results.to_arrow()) == len(rows), results
        return results

    return run_and_read


def time_here(tool, name):
    workload, count = WORKLOADS[name][:2]
    rows = bench.make_rows(workload, count)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        if name == "new-process":
            began = time.perf_counter()
            call = prepare(tool, name, rows, folder)
        else:
            prepare(tool, name, rows[:100], folder)()
            call = prepare(tool, name, rows, folder)
            gc.collect()  # building the inputs may have left a full collection due, which is not the tool's
            began = time.perf_counter()
        result = call()
        taken = time.perf_counter() - began
    del result
    return taken


def compare(name, folder, repeats):
    peers, target = WORKLOADS[name][2:]
    pythons = {OURS: sys.executable, **{peer: folder / peer / "bin/python" for peer in peers if folder}}
    times = {tool: [] for tool in pythons}
    for _ in range(repeats):
        for tool, python in pythons.items():
            command = [python, __file__, "--one", tool, name]
            times[tool].append(float(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
    own, aim = min(times.pop(OURS)), f"{target}×" if target else ""
    if not times:
        return name, seconds(own), "", "", aim
    other, peer = min((min(taken), tool) for tool, taken in times.items())
    floor = IDEAL_IO_SECONDS if name == "io" else 0
    return name, seconds(own), f"{seconds(other)}, {peer}", f"{(other - floor) / (own - floor):.1f}×", aim


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        print(time_here(given.one, given.names[0]))
    else:
        rows = (compare(name, given.peers, given.repeats) for name in given.names or WORKLOADS)
        print_table(["workload", OURS, "fastest other", "ratio", "target"], rows)
