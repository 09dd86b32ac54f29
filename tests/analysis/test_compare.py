import random

import numpy as np
import pytest
from benchmarks.simulations import recorded

import agenteval_nb as ae


def answers(passes, ids=False, **options):
    rows = [
        {"input": f"q{i}", "expected": "yes", "output": "yes" if ok else "no"} for i, ok in enumerate(passes)
    ]
    return ae.evaluate_recorded([{**row, "id": i} for i, row in enumerate(rows)] if ids else rows, **options)


OLD, NEW = [0] * 9 + [1] + [1] * 60 + [0] * 30, [1] * 9 + [0] + [1] * 60 + [0] * 30


def test_nine_fixed_and_one_broken():
    old, new = answers(OLD, config={"t": 0}), answers(NEW, config={"t": 1})
    comparison = new.compare(old)
    assert comparison
    assert round(comparison.p_value, 3) == 0.021
    assert "Better: +8 points (+1 to +14), 9 fixed, 1 broken" in str(comparison)
    assert comparison.broken[["input", "baseline_output", "output"]].values.tolist() == [["q9", "yes", "no"]]
    assert comparison.flaky.empty
    assert comparison.config_changes == {"t": (0, 1)}
    assert comparison.metrics().loc["exact_match", "delta"] == pytest.approx(0.08)
    assert comparison.check(max_drop=0) is comparison
    assert "**Better:**" in comparison.report("markdown")
    with pytest.raises(AssertionError, match="is worse"):
        old.compare(new).check()


def test_equal_runs_cannot_rule_out_a_small_drop():
    comparison = answers(OLD).compare(answers(OLD)).check(max_drop=0.05)
    assert (comparison.verdict, comparison.p_value, bool(comparison)) == ("inconclusive", 1, False)
    with pytest.raises(AssertionError, match="may have fallen"):
        comparison.check(max_drop=0.01)


def test_a_noisy_agent_run_twice_is_flaky():
    chance = random.Random(3)
    cases = [{"input": i, "expected": "yes"} for i in range(40)]
    first, second = (
        ae.evaluate(lambda q: chance.choice(["yes", "no"]), cases, attempts=6, concurrency=1) for _ in "12"
    )
    comparison = second.compare(first)
    assert comparison.verdict == "inconclusive"
    assert (len(comparison.flaky), len(comparison.fixed), len(comparison.broken)) == (40, 0, 0)
    assert (comparison.flaky["output"] != comparison.flaky["baseline_output"]).all()


def test_cases_without_ids_pair_by_content():
    rows = [
        {"input": f"q{i % 8}", "expected": "yes", "output": "yes" if i < 5 else "no", "n": i}
        for i in range(10)
    ]
    changed = [{"input": "new", "expected": "yes", "output": "no", "n": -1}, *rows[::-1]]
    changed[4] = {**changed[4], "expected": "no"}
    comparison = ae.evaluate_recorded(changed).compare(ae.evaluate_recorded(rows))
    assert (comparison.cases, len(comparison.fixed), len(comparison.broken)) == (9, 0, 0)
    assert comparison.warnings == [
        "Left out, because the reference changed: 1 case.",
        "Left out, because they are only in this run: 1 case.",
    ]


def test_cases_with_ids_pair_by_id():
    reworded = [{"id": str(i), "input": "other", "expected": "yes", "output": "yes"} for i in (2, 0, 1)]
    comparison = ae.evaluate_recorded(reworded).compare(answers([1, 0, 1], ids=True))
    assert comparison.fixed["case_id"].tolist() == ["1"]
    assert "input changed under the same id: 3 cases" in comparison.warnings[0]
    with pytest.raises(ValueError, match="share no case"):
        ae.evaluate_recorded(reworded).compare(answers([1, 0, 1]))


def test_unfair_comparisons_have_no_verdict():
    old = answers(OLD)
    only_failures = ae.evaluate(lambda q: "yes", [case for case in old.cases if not case.passed])
    partial = ae.evaluate(lambda q: "yes", old.cases, max_cost=1, concurrency=1)
    lenient = answers(OLD, scorers=[ae.as_scorer(lambda output: True, "any")], pass_on=["any"])
    for new, reason in [
        (only_failures, "only cases that failed"),
        (partial, "partial"),
        (lenient, "deciding scorers differ"),
    ]:
        comparison = new.compare(old)
        assert comparison.verdict == "inconclusive"
        assert reason in comparison.warnings[0]
        assert len(comparison.fixed)
        with pytest.raises(AssertionError, match="cannot be compared"):
            comparison.check()
    assert answers([1] * 100).compare(old.where(status="failed")).verdict == "inconclusive"
    assert answers([1] * 100).compare(answers([0] * 100)).verdict == "better"


def test_a_metric_can_be_compared():
    def graded(offset):
        rows = [{"input": i, "quality": 0.3 + offset + i / 1000} for i in range(100)]
        return ae.evaluate_recorded(rows, score_columns=["quality"])

    comparison = graded(0.2).compare(graded(0), metric="quality")
    assert (comparison.verdict, round(comparison.delta, 9)) == ("better", 0.2)
    with pytest.raises(ValueError, match="Did you mean 'quality'"):
        graded(0).compare(graded(0), metric="qualty")


def test_cases_needed_gives_about_four_chances_in_five():
    chance = np.random.default_rng(0)

    def comparison(cases):
        kind = chance.choice(3, (cases, 1), p=[0.15, 0.05, 0.8])
        return recorded(kind != 1).compare(recorded(kind != 0))

    needed = comparison(5000).cases_needed(0.1)
    assert 0.7 <= np.mean([bool(comparison(needed)) for _ in range(100)]) <= 0.92


def test_leaderboard():
    runs = [answers(passes, model=name) for name, passes in {"a": OLD, "b": NEW, "c": [1] * 100}.items()]
    board = ae.leaderboard(runs)
    frame = board.to_pandas()
    assert list(frame.index) == list(frame["model"]) == ["c", "b", "a"]
    assert frame["vs_a"].tolist()[:2] == ["better", "better"]
    assert "c is better than every other run" in str(board)
    crowded = ae.leaderboard({"a": runs[0], "b": runs[1], "a again": runs[0]}).to_pandas()
    assert crowded.loc["b", "vs_a"] == "inconclusive"


def test_a_change_of_concurrency_is_shown_beside_latency():
    def run(**options):
        return ae.evaluate(str, [{"input": "a", "expected": "a"}], **options)

    report = run().compare(run(concurrency=2)).report()
    assert "2 → auto, which can affect latency" in report and "no recorded change" not in report
    assert "Concurrency" not in run().compare(run()).report()
