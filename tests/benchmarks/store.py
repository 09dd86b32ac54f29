"""Time saving, loading, listing, redacting and appending, and how soon a finished trial is on disk.

python tests/benchmarks/store.py [TRIALS]
"""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import best, print_table, seconds

# Another process watches the file, so that its clock readings do not wait for this one's GIL.
WATCHER = """
import json, sqlite3, sys, time
db, seen, last = sqlite3.connect(sys.argv[1]), {}, 0
print(flush=True)
while True:
    done = db.execute("SELECT count(*) FROM runs WHERE writer IS NULL").fetchall()[0][0]
    for (last,) in db.execute("SELECT key FROM batches WHERE key > ? ORDER BY key", (last,)).fetchall():
        seen[last] = time.time()
    if done:
        break
    time.sleep(0.002)
print(json.dumps(seen))
"""


def rows(count):
    return [{"input": f"question {i}", "expected": f"question {i}" if i % 10 else "?"} for i in range(count)]


def delays(folder, name, work, count, concurrency):
    """Return the median, 99th percentile and longest time from an answer to its being readable."""
    import agenteval_nb as ae
    from agenteval_nb.store.sqlite.database import Database

    def agent(question):
        work()
        return repr(time.time())

    db = folder / f"{name}.db"
    Database(db).create()
    with subprocess.Popen([sys.executable, "-c", WATCHER, db], stdout=subprocess.PIPE) as watcher:
        watcher.stdout.readline()
        ae.evaluate(agent, [{"input": "q"}] * count, attempts=1, concurrency=concurrency, db=db)
        seen = json.loads(watcher.stdout.read())
    batches = sqlite3.connect(db).execute("SELECT key, body FROM batches WHERE kind = 'trials'").fetchall()
    taken = sorted(seen[str(key)] - float(at) for key, body in batches for at in json.loads(body)["output"])
    return name, *(seconds(taken[int((len(taken) - 1) * share)]) for share in (0.5, 0.99, 1))


def spin():
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        sum(range(1000))


def operations(folder, count):
    import agenteval_nb as ae
    from agenteval_nb.store.sqlite.database import Database

    cases, db, file = rows(count), folder / "runs.db", folder / "run.json"
    ae.evaluate(str, cases[:10], db=folder / "warm.db", redact=True)
    results = ae.evaluate(str, cases, attempts=1, db=db)
    yield "run", seconds(best(lambda: ae.evaluate(str, cases, attempts=1)))
    yield "run with db=", seconds(best(lambda: ae.evaluate(str, cases, attempts=1, db=db)))
    yield "run with redact=True", seconds(best(lambda: ae.evaluate(str, cases, attempts=1, redact=True)))
    yield "load from the database", seconds(best(lambda: ae.load(db)))
    yield "load, then the trials table", seconds(best(lambda: ae.load(db).to_arrow()))
    yield (
        "resume with nothing left",
        seconds(best(lambda: ae.evaluate(str, cases, attempts=1, resume=results))),
    )
    yield "rescore", seconds(best(lambda: results.rescore([ae.contains], db=None)))
    yield "save as JSON", seconds(best(lambda: results.save(file)))
    yield "load from JSON", seconds(best(lambda: ae.load(file)))
    yield "history of 4 such runs", seconds(best(lambda: ae.history(db)))
    growing, few = Database(folder / "growing.db"), ae.evaluate(str, cases[:100], attempts=1)._record

    def append():
        growing.append(few.experiment, few.cases, few.trials)

    yield "append 100 trials to a new run", seconds(best(append, 10))
    for _ in range(count // 100):
        append()
    yield f"append 100 trials to {count:,}", seconds(best(append, 10))


def main(count=100_000):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table([f"{count:,} trials", "time"], operations(folder, count))
        workloads = [
            ("50 ms calls, 100 at once", lambda: time.sleep(0.05), 3_000, 100),
            ("2 ms of Python, 4 at once", spin, 1_000, 4),
            ("instant, 4 at once", lambda: None, count, 4),
        ]
        print_table(
            ["from answer to disk", "median", "99th percentile", "longest"],
            (delays(folder, *workload) for workload in workloads),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
