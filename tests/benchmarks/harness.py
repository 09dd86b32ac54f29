"""What the benchmarks share."""

import compileall
import gc
import importlib.util
import sys
import time
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
# An installed package has its bytecode, as the other tools do. A checkout may not.
compileall.compile_dir(Path(__file__).resolve().parents[2] / "agenteval_nb", quiet=1)


def best(work, repeats=3):
    """Return the least seconds that `work()` took, each time from a collected heap."""
    times = []
    for _ in range(repeats):
        gc.collect()
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
        del result
    return min(times)


def peer_bench():
    """Return the module that defines the workloads on which other tools are timed."""
    path = SHARED / "peer_bench.py"
    if not path.exists():
        sys.exit(f"{path} defines the workloads, and is absent.")
    spec = importlib.util.spec_from_file_location("peer_bench", path)
    module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode, before = True, sys.dont_write_bytecode
    spec.loader.exec_module(module)
    sys.dont_write_bytecode = before
    return module


def print_table(headers, rows):
    """Print rows as a Markdown table, each as soon as it is ready."""
    print(f"| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.2f} s"
