"""Time analysis and display on a large run, beside a hand-written pandas group-by.

python tests/benchmarks/scale.py [TRIALS]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from harness import best, print_table, seconds

import agenteval_nb as ae

WRONG = ["I don't know", "Sorry, I cannot answer that", "{}", "The answer is {} or so", "error {}"]


def large_run(trials, seed=0):
    """Return a live run of 4 attempts a case, with 50 tags, of which a fifth of the trials fail."""
    count = trials // 4
    cases = [
        {"input": f"question {i}", "expected": f"answer {i}", "category": f"tag {i % 50}"}
        for i in range(count)
    ]
    draws = iter(np.random.default_rng(seed).integers(0, 25, trials, dtype=np.uint8).tobytes())

    def agent(question):
        draw = next(draws)
        return WRONG[draw].format(question[9:]) if draw < 5 else f"answer {question[9:]}"

    return ae.evaluate(agent, cases, attempts=4, progress=False, db=None)


def baseline(trials):
    """Time the case means by tag of a plain frame."""
    case = np.arange(trials) // 4
    frame = pd.DataFrame(
        {"case": case, "tag": [f"tag {i}" for i in range(50)] * (trials // 50), "passed": case % 5 > 0}
    )
    frame["tag"] = frame["tag"].to_numpy()[case % 50]
    return best(lambda: frame.groupby(["tag", "case"])["passed"].mean().groupby("tag").agg(["mean", "size"]))


def once(work):
    """Time a first call, which has nothing cached by an earlier one."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def new_analyses(trials):
    """Time metrics, clusters and classes. Each run's own arrays are read first, as its display would."""

    def run(seed):
        count, chance = trials // 4, np.random.default_rng(seed)
        cases = [
            {"input": i, "expected": "abcd"[i % 4], "category": f"tag {i % 50}", "doc": i // 10}
            for i in range(count)
        ]
        draws = iter(chance.integers(0, 100, trials, dtype=np.uint8).tobytes())

        def agent(i):
            return "abcd"[(i + (next(draws) < 20)) % 4]

        grade = ae.metric(lambda output: 2 * "abcd".index(output) + 1, name="grade", range=(1, 10))
        results = ae.evaluate(
            agent, cases, attempts=4, scorers=[grade], clustered_by="doc", progress=False, db=None
        )
        results.metrics()
        return results

    new, old = run(0), run(1)
    timed = {
        "breakdown(metric=), clustered": lambda: new.breakdown(metric="grade"),
        "breakdown(metric='latency_ms'), clustered": lambda: new.breakdown(metric="latency_ms"),
        "compare(metric=), clustered": lambda: new.compare(old, metric="grade"),
        "confusion()": new.confusion,
        "reliability(), clustered": new.reliability,
    }
    return [(name, once(work), "3×") for name, work in timed.items()]


def rows(trials):
    small = large_run(400)
    for warm in (
        small._repr_html_,
        small.to_pandas,
        small.slices,
        small.failure_groups,
        small.compare(small).report,
    ):
        warm()
    began = time.perf_counter()
    new = large_run(trials)
    yield "the run itself", seconds(time.perf_counter() - began), "", ""
    timed = [("breakdown()", once(new.breakdown), "1×"), ("display", once(new._repr_html_), "3×")]
    timed.append(("to_pandas()", once(new.to_pandas), "3×"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    old = large_run(trials, seed=1)
    timed.append(("compare()", once(lambda: new.compare(old)), "3×"))
    timed.append(("compare(), displayed", once(lambda: new.compare(old)._repr_html_()), ""))
    old = new = None
    tenth = large_run(trials // 10)
    timed += [
        (f"{name}() on a tenth", once(getattr(tenth, name)), "20×") for name in ("slices", "failure_groups")
    ]
    timed += new_analyses(trials)
    base = baseline(trials)
    yield "the pandas baseline", seconds(base), "", ""
    yield from ((name, seconds(taken), f"{taken / base:.2f}×", target) for name, taken, target in timed)
    yield "peak memory of the process, with one run and its frame", f"{peak:,.0f} MiB", "", "1 GiB"


def main(trials=1_000_000):
    print_table([f"{trials:,} trials", "time", "to the baseline", "at most"], rows(trials))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
