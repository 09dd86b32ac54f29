"""Seeded simulations of the statistics, through the public calls. They print the figures in the docs.

python tests/benchmarks/simulations.py [rates] [scales]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import agenteval_nb as ae

DATA = Path(__file__).resolve().parents[3] / "shared/data"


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


def graded(values, scale=(None, None), clustered_by=None, **columns):
    """Return the results of one grade for each case."""
    frame = pd.DataFrame({"input": np.arange(len(values)), "grade": values, **columns})
    return ae.evaluate_recorded(frame, score_columns={"grade": scale}, clustered_by=clustered_by)


def shapes(data):
    """Return, by name, a way to draw grades, their true mean, and their scale."""
    found = {
        "normal": (lambda chance, n: chance.normal(5, 1, n), 5, (None, None)),
        "Beta(8, 2)": (lambda chance, n: chance.beta(8, 2, n), 0.8, (0, 1)),
        "1 to 5": (lambda chance, n: chance.integers(1, 6, n), 3, (1, 5)),
        "lognormal": (lambda chance, n: chance.lognormal(0, 0.5, n), np.exp(0.125), (0, None)),
    }
    scores = pd.read_csv(data / "wmt-mqm/newstest2020_ende.tsv", sep=r"\s+")
    for system, grades in scores.groupby("system")["mqm_avg_score"]:
        pool = grades.to_numpy()
        found[f"MQM {system}"] = (lambda chance, n, pool=pool: chance.choice(pool, n), pool.mean(), (-25, 0))
    return found


def graded_coverage(shape, cases, runs):
    """Return how often a mean's interval covers the truth, and its mean and greatest width over Student's.

    Each run is one group of a breakdown, which gives it the interval that it would have alone.
    """
    draw, mean, scale = shape
    values = draw(np.random.default_rng(cases), (runs, cases))
    rows = graded(values.ravel(), scale, run=np.repeat(np.arange(runs), cases)).breakdown("run")
    widths = (rows.ci_high - rows.ci_low) / (2 * stats.t.ppf(0.975, cases - 1) * stats.sem(values, axis=1))
    return ((rows.ci_low <= mean) & (mean <= rows.ci_high)).mean(), widths.mean(), widths.max()


def graded_verdicts(shape, cases, runs):
    """Return how often two samples of the same grades get a verdict."""
    (draw, _, scale), chance = shape, np.random.default_rng(cases)
    pairs = ([graded(draw(chance, cases), scale) for _ in "12"] for _ in range(runs))
    return np.mean([new.compare(old).verdict != "inconclusive" for new, old in pairs])


def clustered(sizes, kind, runs, clustered_by="doc"):
    """Return how often a run's interval covers, and how often two runs get a verdict.

    Each document has its own luck in each run: a chance of passing from Beta(1.4, 0.6), or a normal shift.
    """
    chance, doc = np.random.default_rng(len(sizes)), np.repeat(np.arange(len(sizes)), sizes)

    def run():
        if kind == "graded":
            values = chance.normal(0, 1, len(sizes))[doc] + chance.normal(0, 1, len(doc))
            return graded(values, clustered_by=clustered_by, doc=doc)
        passes = chance.random(len(doc)) < chance.beta(1.4, 0.6, len(sizes))[doc]
        return graded(passes.astype(int), (0, 1), clustered_by, doc=doc)

    covered = verdicts = 0
    for _ in range(runs):
        old, new = run(), run()
        low, high = old.metrics().loc["grade", ["ci_low", "ci_high"]]
        covered += low <= (0 if kind == "graded" else 0.7) <= high
        verdicts += new.compare(old).verdict != "inconclusive"
    return covered / runs, verdicts / runs


def scales_and_clusters(runs=1000):
    found = shapes(DATA)
    for name, shape in found.items():
        for cases in (50, 100, 500):
            covered, mean, most = graded_coverage(shape, cases, runs * 100 // max(cases, 100))
            print(f"{name}, {cases} cases: covers {covered:.3f}, width {mean:.2f}, at most {most:.2f}")
    for name in ("normal", "lognormal", "MQM Human-B.0"):
        print(f"{name}, 100 cases: a false verdict in {graded_verdicts(found[name], 100, runs // 2):.3f}")
    layouts = {"10 × 10": [10] * 10, "30 of 1 to 30": range(1, 31)}
    for (name, sizes), kind, by in itertools.product(layouts.items(), ("passes", "graded"), (None, "doc")):
        covered, false = clustered(sizes, kind, runs // 2, by)
        print(f"{name}, {kind}, clustered_by={by}: covers {covered:.3f}, a false verdict in {false:.3f}")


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


def rates(runs=1000):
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
    judged = judged_nq(DATA)
    print(f"100 labels on NQ: the interval covers in {label_coverage(judged, 'judge', 'human', runs):.3f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("rates", "scales"):
        {"rates": rates, "scales": scales_and_clusters}[name]()
