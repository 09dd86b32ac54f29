"""Run every benchmark, each in a process of its own, and print their tables.

    python tests/benchmarks/all.py [--peers FOLDER]

The arguments go to peers.py.
"""

import subprocess
import sys
from pathlib import Path

for name in (
    "peers",
    "scale",
    "early_stopping",
    "display",
    "features",
    "store",
    "tracing",
    "long_traces",
    "remote",
    "sharing",
    "interrupts",
):
    print(f"## {name}.py\n", flush=True)
    arguments = sys.argv[1:] if name == "peers" else []
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)
