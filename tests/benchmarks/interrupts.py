"""Time how soon a real kernel is free again after an interrupt.

python tests/benchmarks/interrupts.py
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import print_table, seconds

sys.path.append(str(Path(__file__).parents[1]))

from conftest import Kernel

SETUP = """
import asyncio, time, agenteval_nb as ae
cases = [{"input": str(n), "expected": str(n)} for n in range(1000)]
async def waits(question): await asyncio.sleep(600)
ae.evaluate(str, cases)
"""
CELLS = {
    "100 sync calls that hang": "ae.evaluate(lambda q: time.sleep(600), cases, concurrency=100)",
    "100 async calls that hang": "ae.evaluate(waits, cases, concurrency=100)",
    "50 ms calls, with db=": "ae.evaluate(lambda q: time.sleep(0.05) or q, cases, db='runs.db')",
    "a second into 1,000,000 instant trials": "ae.evaluate(str, cases, attempts=1000)",
}


def freed_after(kernel, cell):
    sent = []
    threading.Timer(1, lambda: (sent.append(time.perf_counter()), kernel.manager.interrupt_kernel())).start()
    kernel.run(cell, raises="KeyboardInterrupt")
    return time.perf_counter() - sent[0]


def main():
    with tempfile.TemporaryDirectory() as folder:
        kernel = Kernel(folder)
        try:
            kernel.run(SETUP)
            rows = [
                (name, seconds(max(freed_after(kernel, cell) for _ in range(3))))
                for name, cell in CELLS.items()
            ]
        finally:
            kernel.manager.shutdown_kernel(now=True)
    print_table(["interrupting", "kernel free after, worst of 3"], rows)


if __name__ == "__main__":
    main()
