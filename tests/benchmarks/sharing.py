"""Time a reader of the server while it takes in a large push.

python tests/benchmarks/sharing.py [TRIALS]
"""

import gzip
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import print_table, seconds
from scale import large_run

sys.path.append(str(Path(__file__).parents[1]))

from server.process import TOKEN, Server


def main(trials=1_000_000):
    with tempfile.TemporaryDirectory() as name, Server(Path(name)) as server, ThreadPoolExecutor(1) as pusher:
        page = f"/runs/{large_run(400).push(server.url, TOKEN)}"
        body = gzip.compress(large_run(trials).save(Path(name) / "run.json").read_bytes(), 1)

        def read():
            began = time.perf_counter()
            assert server.ask(page).status == 200
            return time.perf_counter() - began

        idle, busy = [read() for _ in range(50)][1:], []
        push = pusher.submit(server.ask, "/api/runs", body, Content_Encoding="gzip")
        while not push.done():
            busy.append(read())
        assert push.result().status == 201
    rows = [("idle", idle), (f"during a push of {trials:,} trials", busy)]
    print_table(
        ["a run's page", "median", "longest"],
        [(when, seconds(statistics.median(times)), seconds(max(times))) for when, times in rows],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
