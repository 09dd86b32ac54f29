"""Disk and memory for long traces, against their distinct text. Each size runs in a process of its own.

python tests/benchmarks/long_traces.py [TRIALS STEPS HISTORY_BYTES]
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

SIZES = [(2_000, 40, 30_000), (20, 400, 300_000), (20_000, 40, 30_000)]


def measure(trials, steps, history_bytes):
    import agenteval_nb as ae

    length = history_bytes // steps // 2
    look_up = ae.traced(lambda seed: random.Random(seed).randbytes(length // 2).hex(), "look_up")

    def agent(question):
        chance, history = random.Random(question), [{"role": "user", "content": question}]
        for _ in range(steps):
            reply = chance.randbytes(length // 2).hex()
            with ae.llm_call("gpt-4o-mini") as call:
                call.tokens(100, 10)
                call.record(history, reply)
            result = look_up(chance.getrandbits(48))
            history += [{"role": "assistant", "content": reply}, {"role": "tool", "content": result}]
        return "done"

    with tempfile.TemporaryDirectory() as folder:
        cases, began = [{"input": str(n), "expected": "done"} for n in range(trials)], time.perf_counter()
        results = ae.evaluate(agent, cases, attempts=1, db=Path(folder) / "runs.db")
        seconds, disk = (
            time.perf_counter() - began,
            sum(file.stat().st_size for file in Path(folder).iterdir()),
        )
    assert results.pass_rate == 1 and len(results.trials[0].spans[-2].input) > 0.9 * history_bytes
    distinct, peak = trials * history_bytes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    size = f"{trials:,} × {steps}, {history_bytes // 1000} kB"
    return (
        size,
        f"{distinct / 1e6:.0f} MB",
        f"{disk / 1e6:.0f} MB, {disk / distinct:.1f}×",
        f"{peak / 1e6:,.0f} MB",
        f"{seconds:.0f} s",
    )


def main():
    commands = ([sys.executable, __file__, *map(str, size)] for size in SIZES)
    rows = (subprocess.check_output(command, text=True).strip().split("|") for command in commands)
    print_table(["trials × steps, final history", "distinct text", "on disk", "peak memory", "time"], rows)


if __name__ == "__main__":
    print("|".join(measure(*map(int, sys.argv[1:])))) if sys.argv[1:] else main()
