"""Seeded simulations of the statistics, through the public calls. They print the figures in the docs.

python tests/benchmarks/simulations.py
"""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import agenteval_nb as ae


def recorded(passes, **columns):
    """Return the results of a cases × attempts array of passes."""
    cases, attempts = passes.shape
    frame = pd.DataFrame({"id": np.arange(cases), "input": np.arange(cases), "expected": "yes", **columns})
    frame = frame.loc[frame.index.repeat(attempts)]
    outputs = np.where(passes.ravel(), "yes", "no")
    return ae.evaluate_recorded(frame.assign(attempt=np.tile(np.arange(attempts), cases), output=outputs))


def difficulties(chance, cases, rate):
    """Return each case's chance of passing. Most are nearly always right or wrong, as with real agents."""
    return chance.beta(rate, 1 - rate, (cases, 1))


def interval_coverage(cases, rate, attempts, runs):
    chance, covered = np.random.default_rng([cases, int(rate * 100), attempts]), 0
    for _ in range(runs):
        low, high = recorded(chance.random((cases, attempts)) < difficulties(chance, cases, rate)).interval
        covered += low <= rate <= high
    return covered / runs


def compared(cases, rate, attempts, runs, gain=0.0):
    """Return how often there is a verdict, and how often the interval holds the true change."""
    chance, verdicts, covered = np.random.default_rng([cases, int(rate * 100), attempts]), 0, 0
    for _ in range(runs):
        odds = difficulties(chance, cases, rate)
        old, new = (recorded(chance.random((cases, attempts)) < p) for p in (odds, odds + gain * (1 - odds)))
        comparison = new.compare(old)
        verdicts += comparison.verdict != "inconclusive"
        covered += comparison.interval[0] <= gain * (1 - rate) <= comparison.interval[1]
    return verdicts / runs, covered / runs


def slices_found(cases, drop, runs):
    """Return how often any slice is reported, and how often tag t0, with 40 cases `drop` lower, is."""
    chance, anything, planted = np.random.default_rng([cases, int(drop * 100)]), 0, 0
    for _ in range(runs):
        tags = np.where(np.arange(cases) < 40, 0, chance.integers(1, 8, cases))
        columns = {"category": [f"t{tag}" for tag in tags], "size": chance.random(cases)}
        columns |= {
            "lang": chance.choice(["en", "de", "fr"], cases),
            "input": ["q" * n for n in chance.integers(1, 99, cases)],
        }
        found = (
            recorded((chance.random(cases) < 0.8 - drop * (tags == 0))[:, None], **columns)
            .slices()["slice"]
            .tolist()
        )
        anything, planted = anything + bool(found), planted + ("tag = t0" in found)
    return anything / runs, planted / runs


def judged_nq(data):
    """Return NQ-open's answers, scored by GPT-4's verdicts, with people's verdicts in the column `human`."""

    def verdicts(name, column):
        frame = pd.read_csv(data / f"nq-open/NQ301_{name}.tsv", sep="\t", dtype=str, keep_default_na=False)
        frame = frame.drop_duplicates(["id", "Model answer"]).set_index(["id", "Model answer"])
        return frame.loc[frame["Acceptable?"] != "", "Acceptable?"].rename(column)

    both = pd.concat([verdicts("human", "human"), verdicts("gpt-4", "judge")], axis=1, join="inner")
    rows = both.rename_axis(["question", "output"]).reset_index()
    return ae.evaluate_recorded(rows, score_columns=["judge"], pass_on=["judge"])


def label_coverage(results, judge, column, draws):
    """Return how often the interval from 100 random labels holds the rate of all the labels."""
    truth = results.to_pandas().set_index("trial_id")[column].str.lower() == "yes"
    intervals = [
        results.calibrate(judge, truth.sample(100, random_state=seed).to_dict()).interval
        for seed in range(draws)
    ]
    return sum(low <= truth.mean() <= high for low, high in intervals) / draws


def main(runs=1000):
    grid = list(itertools.product([10, 30, 100, 500], [0.5, 0.8, 0.9, 0.98], [1, 5]))
    coverage = [interval_coverage(*cell, runs) for cell in grid]
    print(f"pass-rate interval: mean coverage {np.mean(coverage):.3f}, least {min(coverage):.3f}", flush=True)
    false = [compared(*cell, runs // 2)[0] for cell in grid]
    print(
        f"identical agents: a verdict in {np.mean(false):.3f} of runs, at most {max(false):.3f}", flush=True
    )
    coverage = [compared(*cell, runs // 2, gain=0.3)[1] for cell in grid]
    print(
        f"interval of a change: mean coverage {np.mean(coverage):.3f}, least {min(coverage):.3f}", flush=True
    )
    print(f"slices in pure noise: reported in {slices_found(200, 0, runs)[0]:.3f}")
    print(f"a planted slice: found in {slices_found(400, 0.4, runs)[1]:.3f}")
    judged = judged_nq(Path(__file__).resolve().parents[3] / "shared/data")
    print(f"100 labels on NQ: the interval covers in {label_coverage(judged, 'judge', 'human', runs):.3f}")


if __name__ == "__main__":
    main()
