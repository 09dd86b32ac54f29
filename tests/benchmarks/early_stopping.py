"""The calls that early stopping saves on recorded outcomes, and its error rates by seeded simulation.

    python tests/benchmarks/early_stopping.py [ROUNDS]

Everything goes through `evaluate` and `sweep`, and calls are counted in the agent. ROUNDS is the number of
simulated runs in each row, 200 by default.
"""

import asyncio
import itertools
import json
import logging
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import agenteval_nb as ae

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.harness import SHARED, print_table

ONCE = {"attempts": 1, "db": None, "progress": False}


class Replay:
    """An agent that is right on the cases, by number, on which a recording was."""

    def __init__(self, outcomes):
        self.outcomes, self.asked = [bool(outcome) for outcome in outcomes], []

    def __call__(self, question):
        self.asked.append(question)
        return "right" if self.outcomes[int(question)] else "wrong"


def failing_first(outcomes):
    """Return an agent whose failures come at once, and whose passes take a while."""
    replay = Replay(outcomes)

    async def agent(question):
        answer = replay(question)
        await asyncio.sleep(0.01 * (answer == "right"))
        return answer

    return agent


def cases_of(count, shuffle=None):
    """Return numbered cases. Each `shuffle` puts them in another order, and so has others run first."""
    numbers = range(count) if shuffle is None else np.random.default_rng(shuffle).permutation(count)
    return [{"input": str(number), "expected": "right"} for number in numbers]


def gsm8k(data):
    with open(data / "gsm8k" / "example_model_solutions.jsonl") as lines:
        rows = list(map(json.loads, lines))
    systems = [name for name, value in rows[0].items() if isinstance(value, dict)]
    return {name: np.array([row[name]["is_correct"] for row in rows]) for name in systems}


def swe_bench(data):
    """Return each agent's outcomes, best first."""
    with open(data / "swe-bench" / "verified_responses.jsonl") as lines:
        rows = list(map(json.loads, lines))
    tasks = sorted(rows[0]["responses"])
    agents = {row["subject_id"]: np.array([row["responses"][task] for task in tasks]) for row in rows}
    return dict(sorted(agents.items(), key=lambda pair: -pair[1].sum()))


def against_baseline(new, old, shuffle=None):
    """Return the verdict, and the share of the full run's calls that it took."""
    cases, agent = cases_of(len(new), shuffle), Replay(new)
    baseline = ae.evaluate(Replay(old), cases, **ONCE)
    run = ae.evaluate(agent, cases, baseline=baseline, stop_early=True, **ONCE)
    return run.compare(baseline).verdict, len(agent.asked) / len(cases)


def best_of(recorded, shuffle=None):
    """Return a sweep's leaderboard, and the share of the full runs' calls that it took."""
    agents = {name: Replay(outcomes) for name, outcomes in recorded.items()}
    cases = cases_of(len(next(iter(recorded.values()))), shuffle)
    board = ae.sweep(agents, cases, stop_early=True, **ONCE)
    return board, sum(len(agent.asked) for agent in agents.values()) / len(agents) / len(cases)


def drawn(rates, cases, seed):
    """Return agents' outcomes on cases that differ in difficulty, as real ones do."""
    chance = np.random.default_rng(seed)
    shared, own = chance.random(cases), chance.random((len(rates), cases))
    return np.where(chance.random(own.shape) < 0.7, shared, own) < np.array(rates)[:, None]


def verdicts(new_rate, old_rate, cases, rounds, agent=Replay, **options):
    """Return, for each round, the verdict with stopping, that of the full run, and the share of calls."""
    rows, found = cases_of(cases), []
    for seed in range(rounds):
        new, old = drawn([new_rate, old_rate], cases, seed)
        baseline, whole = (ae.evaluate(Replay(outcomes), rows, **ONCE) for outcomes in (old, new))
        run = ae.evaluate(agent(new), rows, baseline=baseline, stop_early=True, **ONCE, **options)
        found.append((run.compare(baseline).verdict, whole.compare(baseline).verdict, len(run) / cases))
    return found


def best_is_lost(variants, cases, rounds):
    """Return, for each round, whether the barely best variant was dropped, and whether it is no contender."""
    found = []
    for seed in range(rounds):
        board, _ = best_of(
            dict(zip(map(str, range(variants)), drawn([0.501] + [0.5] * (variants - 1), cases, seed)))
        )
        found.append((board.runs["0"].experiment.outcome is not None, "0" not in board.contenders))
    return found


def _shares(shares):
    return f"{statistics.mean(shares):.1%}", f"{min(shares):.1%} to {max(shares):.1%}"


def replayed(orders):
    maths, coding = gsm8k(SHARED / "data"), swe_bench(SHARED / "data")
    for (worse, old), (better, new) in itertools.permutations(maths.items(), 2):
        if (gap := 100 * (new.mean() - old.mean())) >= 12.5:
            found = [against_baseline(new, old, order) for order in orders]
            right = sum(verdict == "better" for verdict, _ in found)
            yield (
                f"GSM8K, {better} against {worse} ({gap:.0f} points)",
                *_shares([s for _, s in found]),
                "15%",
                right,
            )
    twelve = dict(list(coding.items())[::11][:12])
    for name, recorded, target, some in (
        ("GSM8K, the best of 4", maths, "12%", orders),
        ("SWE-bench, the best of 12", twelve, "40%", orders),
        ("SWE-bench, the best of 134", coding, "40%", orders[:2]),
    ):
        best, found = (
            max(recorded, key=lambda name: recorded[name].sum()),
            [best_of(recorded, o) for o in some],
        )
        right = sum(best in board.contenders for board, _ in found)
        yield (
            name,
            *_shares([share for _, share in found]),
            target,
            f"{right}" + f" of {len(some)}" * (some != orders),
        )


def simulated(rounds):
    def share(found):
        return f"{np.mean(found):.1%}"

    for name, options in {
        "": {},
        ", failures first at 64 at once": {"agent": failing_first, "concurrency": 64},
    }.items():
        found = verdicts(0.5, 0.5, 300, rounds, **options)
        yield (
            f"A verdict for equal agents, 300 cases{name}",
            *(share([row[at] != "inconclusive" for row in found]) for at in (0, 1)),
        )
    found = verdicts(0.54, 0.5, 1000, rounds)
    yield (
        "A verdict of better for 4 points, 1,000 cases",
        *(share([row[at] == "better" for row in found]) for at in (0, 1)),
    )
    yield "Calls made for those", share([row[2] for row in found]), "100%"
    dropped, lost = zip(*best_is_lost(6, 300, rounds))
    yield "The best of 6 near-equal variants is dropped, 300 cases", share(dropped), ""
    yield "It is dropped, or shown worse at the end", share(lost), ""


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    rounds, began = int(sys.argv[1]) if sys.argv[1:] else 200, time.perf_counter()
    orders = [None, *range(max(1, rounds // 20) - 1)]
    print_table(
        ["Replayed", "Calls, mean", "Range", "Target", f"Right, of {len(orders)} orders"], replayed(orders)
    )
    print_table([f"Simulated {rounds} times", "With stop_early", "Full run"], simulated(rounds))
    print(f"{time.perf_counter() - began:.0f} s")
