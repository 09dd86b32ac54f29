"""Time agenteval_nb beside other tools, each run in a process of its own, taking turns.

    python tests/benchmarks/peers.py [--peers FOLDER] [WORKLOAD ...]

FOLDER holds a virtual environment for each other tool, named agentic-evals, braintrust and phoenix.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SHARED, peer_bench, print_table, seconds

# Ours: the shared workload, its size, the other tools that are fastest on it, and the ratio aimed at.
WORKLOADS = {
    "eval": ("sync", 100_000, ["agentic-evals"], 2),
    "evaluate": ("sync", 100_000, ["agentic-evals"], 2),
    "saved": ("sync", 100_000, ["agentic-evals"], 1),
    "async": ("async", 100_000, ["agentic-evals", "braintrust"], 8),
    "io": ("io", 5_000, ["agentic-evals", "braintrust"], 3),
    "fuzzy": ("fuzzy", 2_000, ["phoenix"], 5),
    "recorded": ("recorded", 20_000, ["agentic-evals"], 4),
    "import": ("import", 1, ["agentic-evals"], 1),
}
IDEAL_IO_SECONDS = 0.5
IMPORT = """import time
began = time.perf_counter()
from agenteval_nb import Eval, evaluate
print(time.perf_counter() - began)"""


def prepare(name, count, folder):
    """Build a workload's input, and return the call that is timed."""
    import agenteval_nb as ae

    bench, workload = peer_bench(), WORKLOADS[name][0]
    rows, task = bench.make_rows(workload, count), bench.TASKS.get(workload)
    if name in ("eval", "fuzzy"):
        scorer, threshold = (ae.levenshtein, bench.FUZZY_THRESHOLD) if name == "fuzzy" else (ae.equals, 1)
        return lambda: ae.Eval("bench", rows, task, [scorer], threshold, print_results=False)
    if name != "recorded":
        options = {"saved": {"db": Path(folder) / f"{count}.db"}, "io": {"concurrency": bench.IO_CONCURRENCY}}
        return lambda: ae.evaluate(task, rows, attempts=1, **options.get(name, {}))
    tools = {"required_tools": bench.REQUIRED, "forbidden_tools": bench.FORBIDDEN}
    cases, samples = [], []
    for i, row in enumerate(rows):
        cases.append(
            ae.TestCase(id=str(i), name=str(i), input=row["input"], expected_output=row["expected"], **tools)
        )
        trace = ae.EvalTrace(spans=[ae.EvalSpan(tool_name=tool) for tool in row["tools"]])
        samples.append(ae.EvaluationSample(case_id=str(i), output=row["input"], trace=trace))
    suite = ae.TestSuite(name="bench", version="1", cases=cases)
    return lambda: ae.evaluate_suite(suite, samples)


def time_here(name):
    with tempfile.TemporaryDirectory() as folder:
        prepare(name, 100, folder)().to_arrow()
        call = prepare(name, WORKLOADS[name][1], folder)
        began = time.perf_counter()
        results = call()
        rate, table = results.pass_rate, results.to_arrow()
        taken = time.perf_counter() - began
    assert abs(rate - 0.9) < 1e-9 and len(table) == WORKLOADS[name][1], results
    return taken


def output_of(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(name, folder, repeats):
    workload, count, peers, target = WORKLOADS[name]
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(
            float(
                output_of(
                    sys.executable, *(["-c", IMPORT] if name == "import" else [__file__, "--one", name])
                )
            )
        )
        for peer in peers if folder else ():
            line = output_of(folder / peer / "bin/python", SHARED / "peer_bench.py", peer, workload, count)
            theirs.append((json.loads(line)["seconds"], peer))
    if not theirs:
        return name, seconds(min(ours)), "", "", f"{target}×"
    (other, peer), floor = min(theirs), IDEAL_IO_SECONDS if name == "io" else 0
    return (
        name,
        seconds(min(ours)),
        f"{seconds(other)}, {peer}",
        f"{(other - floor) / (min(ours) - floor):.1f}×",
        f"{target}×",
    )


def main(names=(), folder=None, repeats=3):
    rows = (compare(name, folder, repeats) for name in names or WORKLOADS)
    print_table(["workload", "agenteval_nb", "fastest other", "ratio", "target"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    print(time_here(arguments.one)) if arguments.one else main(
        arguments.names, arguments.peers, arguments.repeats
    )
