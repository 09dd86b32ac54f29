"""Scales, clusters and unscored cases, through reports, comparisons, leaderboards and gates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import agenteval_nb as ae


def graded(values, scale=(0, 1), name="python-run", **columns):
    frame = pd.DataFrame({"input": np.arange(len(values)), "output": "text", "grade": values, **columns})
    return ae.evaluate_recorded(frame, score_columns={"grade": scale}, name=name)


def answered(passes, inputs=None, clustered_by=None, **columns):
    inputs = np.arange(len(passes)) if inputs is None else inputs
    frame = pd.DataFrame(
        {"input": inputs, "expected": "yes", "output": np.where(passes, "yes", "no"), **columns}
    )
    return ae.evaluate_recorded(frame, clustered_by=clustered_by)


def measured(agent, size=40, **scale):
    errors = ae.metric(lambda output: float(output), name="errors", **scale)
    cases = [{"input": n, "tags": ["ab"[n % 2]]} for n in range(size)]
    return ae.evaluate(agent, cases, scorers=[errors], attempts=1)


VALUES = np.random.default_rng(0).uniform(0.5, 0.9, 50)


@pytest.mark.parametrize("old", [VALUES, np.full(50, 0.8)])
def test_a_small_sure_fall_is_worse(old):
    comparison = graded(old - 0.04).compare(graded(old))
    assert (comparison.metric, comparison.verdict) == ("grade", "worse")
    assert -0.05 < comparison.interval[0] < -0.04 < comparison.interval[1] < -0.03
    assert (len(comparison.worsened), len(comparison.broken), len(comparison.fixed)) == (50, 0, 0)
    assert "Worse: -0.040 (-0.046 to -0.034), 0 improved, 50 worsened" in str(comparison)
    assert not any(word in str(comparison).lower() for word in ("fixed", "broken", "points"))
    with pytest.raises(AssertionError, match="is worse"):
        comparison.check()


def test_the_rounding_of_floats_is_no_change():
    comparison = graded(np.full(50, 0.1 + 0.2)).compare(graded(np.full(50, 0.3)))
    assert (comparison.verdict, comparison.p_value, len(comparison.improved)) == ("inconclusive", 1, 0)


@pytest.mark.parametrize("scale", [(0, 1), (-100, 100), (None, None)])
def test_a_graded_interval_is_close_to_students(scale):
    row = graded(VALUES, scale).metrics().loc["grade"]
    low, high = stats.ttest_1samp(VALUES, 0).confidence_interval()
    assert row.ci_low <= low and high <= row.ci_high
    assert row.ci_high - row.ci_low < 1.1 * (high - low)


def test_few_or_equal_grades_never_give_a_narrow_interval():
    assert graded([5] * 10, (1, 5)).metrics().loc["grade", "ci_low"] < 4
    assert graded([3], (1, 5)).metrics().loc["grade", ["ci_low", "ci_high"]].tolist() == [1, 5]
    alone = graded([3], (None, None))
    assert alone.metrics().loc["grade", ["ci_low", "ci_high"]].isna().all()
    assert "nan" not in (alone.report("html") + alone.compare(alone).report("html")).lower()
    with pytest.raises(AssertionError, match="may have fallen"):
        alone.compare(alone).check(max_drop=1)


def test_a_run_without_a_pass_rate_leads_with_its_metric():
    results = graded([2, 4, 6, 8] * 10, (1, 10), category=["low", "low", "high", "high"] * 10)
    assert "5.00 mean grade (95% interval" in results.report() and "mean grade 5.00" in repr(results)
    assert results.breakdown()["mean"].to_dict() == {"high": 7, "low": 3}
    assert results.summary.average_score is None
    results.check(min_scores={"grade": 5})
    with pytest.raises(ae.InputError, match="between 1 and 10"):
        results.check(min_scores={"grade": 0.5})


def test_runs_in_which_nothing_passes_are_compared_by_their_grade():
    def run(value):
        scorer = ae.as_scorer(lambda output: float(output), "quality")
        return ae.evaluate(
            lambda n: value, [{"input": n} for n in range(20)], scorers=[scorer], pass_on=["quality"]
        )

    old, new = run(0.2), run(0.9)
    assert "went from 0.20 to 0.90" in str(new.compare(old))
    assert new.compare(old, metric="pass_rate").delta == 0
    assert "the mean quality is 0.90" in new.report()
    assert list(ae.leaderboard({"old": old, "new": new}).to_pandas().index) == ["new", "old"]


def test_lower_is_better_everywhere():
    old, new = (measured(lambda n, more=more: n % 7 + more, better="lower") for more in (2, 1))
    comparison = new.compare(old)
    assert (comparison.verdict, comparison.delta, len(comparison.improved)) == ("better", -1, 40)
    assert comparison.breakdown()["verdict"].tolist() == ["better", "better"]
    assert ae.leaderboard({"old": old, "new": new}).to_pandas()["vs_old"].to_dict()["new"] == "better"
    assert "new is better than every other run" in str(ae.leaderboard({"old": old, "new": new}))
    comparison.check(max_drop=0, max_broken=0)
    with pytest.raises(AssertionError, match="40 cases worsened"):
        old.compare(new).check(max_broken=0)
    new.check(max_scores={"errors": 4})
    with pytest.raises(AssertionError, match="must be ≤ 4"):
        old.check(max_scores={"errors": 4})
    with pytest.raises(ae.InputError, match="max_scores"):
        new.check(min_scores={"errors": 4})


def crashing(n):
    return 2 if n >= 10 else 1 / 0


def test_a_crash_takes_the_worst_value_of_a_bounded_scale():
    assert measured(crashing, range=(1, 10)).score("errors") == 1.75
    assert measured(crashing, range=(1, 10), better="lower").score("errors") == 4


def test_a_crash_is_counted_beside_an_open_scale(tmp_path):
    results = ae.load(measured(crashing, range=(0, None), better="lower").save(tmp_path / "run.json"))
    assert results.metrics().loc["errors", ["mean", "scored", "crashed", "skipped"]].tolist() == [
        2,
        30,
        10,
        0,
    ]
    assert results.breakdown()["crashed"].tolist() == [5, 5]
    assert results.to_pandas("scores")["value"].isna().sum() == 10
    assert "10 crashed trials left out" in results.report()
    with pytest.raises(AssertionError, match="leaves out cases that crashed"):
        results.check(max_scores={"errors": 3})
    results.check(max_scores={"errors": 3}, max_unscored=10)
    comparison = results.compare(measured(lambda n: 2 if n >= 10 else 9, range=(0, None), better="lower"))
    assert (comparison.delta, comparison.cases) == (0, 30)
    with pytest.raises(AssertionError, match="10 cases that newly crashed"):
        comparison.check()


def test_cost_and_latency_are_metrics():
    costs = np.linspace(1e-5, 2e-5, 30)
    old, new = (answered([True] * 30, cost_usd=costs * times, latency_ms=900 / times) for times in (1, 2))
    assert new.compare(old, metric="cost_usd").verdict == "worse"
    assert "Better: -450 ms" in str(new.compare(old, metric="latency_ms"))
    assert list(ae.leaderboard({"new": new, "old": old}, metric="cost_usd").to_pandas().index) == [
        "old",
        "new",
    ]
    assert new.breakdown("status", metric="latency_ms")["mean"].tolist() == [450]
    unpriced = answered([True] * 30, cost_usd=[None, *costs[1:] / 2])
    assert "cost_usd is unknown in this run" in unpriced.compare(old, metric="cost_usd").warnings[0]
    assert unpriced.score("cost_usd") is None


def test_an_unknown_metric_or_another_scale_is_named():
    run = graded(VALUES)
    for call in (run.breakdown, run.plot.breakdown, lambda metric: ae.leaderboard([run, run], metric)):
        with pytest.raises(ae.InputError, match=r"no metric 'grad'\. Did you mean 'grade'"):
            call(metric="grad")
    tenfold = graded(VALUES * 10, (0, 10))
    assert "range, direction or unit of grade was changed" in tenfold.compare(run).warnings[0]
    with pytest.raises(ae.InputError, match="different ranges"):
        ae.leaderboard([run, tenfold])


def test_repeated_cases_are_one_cluster():
    questions, ids = np.arange(100) % 5, np.arange(100)
    old, new = (answered(questions < right, questions, id=ids) for right in (3, 4))
    assert (new.pass_rate, new.counts["passed"]) == (0.8, 80)
    assert new.interval == pytest.approx(answered(np.arange(5) < 4).interval)
    assert "5 distinct cases, not 100" in new.report()
    comparison = new.compare(old)
    assert (comparison.verdict, comparison.p_value, len(comparison.fixed)) == ("inconclusive", 1, 20)
    assert comparison.interval[0] < 0


@pytest.mark.parametrize(
    ("rows", "clustered"),
    [
        ([{"input": {"a": 1, "b": 2}}, {"input": {"b": 2, "a": 1}}], True),
        ([{"input": "q", "lang": "de"}, {"input": "q", "lang": "en"}], False),
        ([{"input": 1}, {"input": True}], False),
        ([{"id": 1}, {"id": 2}], False),
        ([{"input": "ask [SECRET]"}, {"input": "ask [SECRET]"}], False),
    ],
)
def test_only_cases_known_to_be_equal_are_clustered(rows, clustered):
    results = ae.evaluate_recorded([{**row, "ok": 1} for row in rows], score_columns=["ok"], pass_on=["ok"])
    assert (results.interval[0] < 0.3) == clustered


def test_a_comparison_inherits_either_runs_clusters():
    docs = np.arange(100) // 10
    assert answered(docs < 7, doc=docs).compare(answered(docs < 5, doc=docs)).verdict == "better"
    for ours, theirs in (("doc", None), (None, "doc"), ("doc", "part")):
        columns = {"doc": docs, "part": np.arange(100) // 5}
        comparison = answered(docs < 7, None, ours, **columns).compare(
            answered(docs < 5, None, theirs, **columns)
        )
        assert (comparison.verdict, comparison.p_value) == ("inconclusive", 0.5)
    within = np.arange(100) % 10
    assert (
        answered(within < 7, None, "doc", doc=docs).compare(answered(within < 5, doc=docs)).verdict
        == "better"
    )


def test_three_clusters_that_all_improved_may_be_luck():
    docs = np.arange(60) // 20
    comparison = answered(docs >= 0, None, "doc", doc=docs).compare(answered(docs < 0, doc=docs))
    assert comparison.delta == 1 and comparison.interval[0] < 0


def test_one_bad_cluster_is_not_a_slice():
    docs = np.arange(200) // 20
    columns = {"doc": docs, "category": np.where(docs == 0, "legal", "other")}
    assert len(answered(docs > 0, **columns).slices())
    clustered = answered(docs > 0, None, "doc", **columns)
    assert clustered.slices().empty
    assert clustered.breakdown().loc["legal", "ci_high"] > 0.75


def forgetful(right, attempts=1):
    def correct(output):
        if output == "right":
            return True
        return None

    cases = [{"input": n, "tags": ["early" if n < 5 else "late"]} for n in range(50)]
    return ae.evaluate(right, cases, scorers=[correct], pass_on=["correct"], attempts=attempts, concurrency=1)


def test_unscored_cases_fail_what_rests_on_the_pass_rate():
    results = forgetful(lambda n: "right" if n < 5 else "wrong")
    assert results.pass_rate == 1 and not results
    assert "45 unscored cases left out" in results.report().splitlines()[1]
    assert 'errors="1"' in results.report("junit")
    for limits in ({}, {"min_pass_rate": 0.9}, {"max_failures": 0}, {"max_unscored": 44}):
        with pytest.raises(AssertionError, match="45 of 50 cases are unscored"):
            results.check(**limits)
    assert not ae.evaluate_gate(results, ae.GateConfig(min_pass_rate=0.9))
    assert ae.evaluate_gate(results, ae.GateConfig(min_pass_rate=0.9, max_unscored=45))
    results.check(max_unscored=45).check(max_average_latency_ms=1e6).check(min_tag_pass_rate={"early": 1})


def test_an_unscored_attempt_counts_too():
    answers = iter(["right", "wrong"] * 50)
    results = forgetful(lambda n: next(answers), attempts=2)
    assert (results.pass_rate, bool(results), results.summary.unscored_cases) == (1, False, 50)


def test_a_comparison_does_not_hide_cases_that_became_unscored():
    comparison = forgetful(lambda n: "right" if n < 5 else "wrong").compare(forgetful(lambda n: "right"))
    assert "depends on whether unscored cases (45) failed" in comparison.warnings[0]
    with pytest.raises(AssertionError, match="45 cases with unscored trials"):
        comparison.check()
    comparison.check(max_unscored=45)


def test_max_broken_names_the_cases():
    old = answered([True] * 100)
    old.compare(old).check(max_broken=0)
    comparison = answered(np.arange(100) >= 5).compare(old).check().check(max_broken=5)
    with pytest.raises(AssertionError, match=r"(?s)5 cases broken, but max_broken is 0.*  1: 0 .*  5: 4 "):
        comparison.check(max_broken=0)
    for limits in ({"max_broken": -1}, {"max_broken": 0.5}, {"max_drop": 5}):
        with pytest.raises(ae.InputError, match=next(iter(limits))):
            comparison.check(**limits)


def test_a_leaderboard_without_a_figure_has_no_winner():
    runs = {name: ae.evaluate(str.upper, [{"input": "q"}]) for name in "ab"}
    assert "No ranking" in str(ae.leaderboard(runs)) and "is first" not in str(ae.leaderboard(runs))
    board = ae.leaderboard({"low": graded(VALUES - 0.3), "high": graded(VALUES)})
    assert "high is better than every other run" in str(board)


def test_a_leaderboard_over_different_cases_agrees_with_its_table():
    easy = answered(np.arange(200) >= 15)
    hard = answered(np.arange(-80, 20) >= -40, np.arange(-80, 20))
    board = ae.leaderboard({"easy": easy, "hard": hard})
    assert easy.pass_rate > hard.pass_rate
    assert "hard is better than every other run" in str(board) and "different cases" in str(board)


def test_a_leaderboard_shows_the_cost_of_a_trial():
    def run(attempts):
        rows = [
            {"input": "q", "expected": "a", "output": "a", "cost_usd": 0.5, "id": 1, "attempt": n}
            for n in attempts
        ]
        return ae.evaluate_recorded(rows)

    report = str(ae.leaderboard({"once": run([1]), "thrice": run([1, 2, 3])}))
    assert "cost a trial" in report and report.count("$0.50") == 2


def test_the_ten_mqm_means_and_their_ranking(data):
    scores = pd.read_csv(data / "wmt-mqm/newstest2020_ende.tsv", sep=r"\s+")
    runs = {
        system: ae.evaluate_recorded(
            rows, columns={"id": "seg_id"}, score_columns={"mqm_avg_score": (-25, 0)}
        )
        for system, rows in scores.groupby("system")
    }
    board = ae.leaderboard(runs).to_pandas()
    assert (-board["mean"]).round(2).tolist() == [0.75, 0.91, 1.41, 2.02, 2.25, 2.33, 2.35, 2.45, 2.48, 2.99]
    assert list(board.index[:3]) == ["Human-B.0", "Human-A.0", "Human-P.0"]
    assert board.loc["Human-B.0", "vs_Human-A.0"] == "better"
