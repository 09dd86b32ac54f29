"""Breakdowns, subsets, failure groups, alignment and calibration."""

import contextlib
import getpass

import duckdb
import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agenteval_nb as ae

CASE = st.tuples(
    st.lists(st.sampled_from("abc"), max_size=2),
    st.sampled_from([1, 2, None]),
    st.lists(st.booleans(), min_size=1, max_size=3),
)


@given(st.lists(CASE, min_size=1, max_size=8))
def test_breakdowns_equal_a_group_by_of_case_means(cases):
    rows = [
        {
            "id": i,
            "attempt": n,
            "input": "q",
            "expected": "True",
            "output": str(ok),
            "tags": tags,
            "level": level or 0,
        }
        for i, (tags, level, passes) in enumerate(cases)
        for n, ok in enumerate(passes)
    ]
    results = ae.evaluate_recorded(rows)
    frame = results.to_pandas().explode("tags").rename(columns={"tags": "tag"}).astype({"passed": float})
    for by in (["tag"], ["level"], ["attempt"], ["tag", "attempt"], ["level", "tag", "attempt"]):
        wanted = (
            frame.drop_duplicates(["trial_id", *by])
            .groupby([*by, "case_id"])["passed"]
            .mean()
            .groupby(by)
            .mean()
        )
        found = results.breakdown(by)["pass_rate"].to_dict()
        assert {k: v for k, v in found.items() if "untagged" not in str(k)} == pytest.approx(wanted.to_dict())


@pytest.fixture(scope="module")
def results():
    rows = [
        {
            "input": i,
            "expected": i,
            "output": i * (i % 3 > 0),
            "category": "ab"[i % 2],
            "size": i / 2,
            "status": "x",
        }
        for i in range(1, 13)
    ]
    return ae.evaluate_recorded(rows)


def test_subsets_are_marked(results):
    assert len(results.where(tag="a")) == 6
    assert results.where(lambda frame: frame["size"] > 4, status="failed").to_pandas()["input"].tolist() == [
        "9",
        "12",
    ]
    assert len(results.where(~results.to_pandas()["passed"]).cases) == 4
    assert "Subset of the run: tag a (6 of 12 trials)" in repr(results.where(tag="a"))
    nothing = results.where([False] * 12)
    assert (nothing.pass_rate, bool(nothing), len(nothing.breakdown()), len(nothing.metrics())) == (
        None,
        False,
        0,
        0,
    )
    assert "no trial" in nothing.report()
    assert nothing.summary.trials == len(nothing.slices()) == len(nothing.failure_groups()) == 0
    for wrong in ({"tag": "c"}, {"status": "fail"}, {"mask": [True]}, {"mask": range(12)}):
        with pytest.raises(ValueError, match=r"has no|A mask needs"):
            results.where(**wrong)


def test_results_are_a_dataframe(results):
    assert polars.DataFrame(results)["passed"].sum() == 8
    assert duckdb.sql("select sum(size) from results where passed").fetchall() == [(24,)]
    frame = results.to_pandas()
    assert (frame["size"].dtype, frame["metadata_status"][0], frame["tags"][0]) == (float, "x", ["b"])
    assert results.failures().to_pandas()["case_id"].tolist() == [3, 6, 9, 12]
    assert results.to_records()[0]["cost_usd"] is None
    assert results.to_pandas("cases")["passed"].sum() == results.summary.passed_cases == 8


def test_a_tool_of_easy_cases_shows_its_effect_within_a_case():
    search = ae.traced(lambda: None, "search")

    class Agent:
        def run(self, case, attempt, tracer):
            easy = case.input < 30
            uses = attempt <= (3 if easy else 1)
            if uses:
                search()
            return "yes" if (easy and attempt != 1) or (attempt == 4 and case.input % 2) else "no"

    row = (
        ae.evaluate(Agent(), [{"input": i, "expected": "yes"} for i in range(40)], attempts=4)
        .breakdown("tool")
        .loc["search"]
    )
    assert row["pass_rate"] == 0.5
    assert row["within_case_delta"] == pytest.approx((30 * -1 / 3 + 5 * -1 / 3) / 40)
    assert row["within_case_high"] < 0


def test_failure_groups():
    def agent(i):
        ae.traced(str, "think")()
        if i < 10:
            raise TimeoutError(f"request req_{i:04x}a9f3b2 failed after {i * 7} s")
        if i < 13:
            raise KeyError("xyz"[i - 10])
        if i < 20:
            return f"Sorry, I can't help with that{'!' * (i % 3)} request"
        return ["Oslo", "a banana", "quantum flux"][i - 20] if i < 23 else "yes"

    cases = [
        {"input": i, "expected": "yes", "required_tools": ["search"] if i >= 23 else []} for i in range(27)
    ]
    groups = ae.evaluate(agent, cases, attempts=1).failure_groups()
    assert dict(zip(groups["description"], groups["size"])) == {
        "TimeoutError: request <id> failed after # s": 10,
        "exact_match: answers like “Sorry, I can't help with that! request”": 7,
        "required_tool:search: search was never called": 4,
        "KeyError: '…'": 3,
        "exact_match: other wrong answers, each different": 3,
    }
    assert groups["examples"][0] == [1, 2, 3]


def test_a_tool_that_was_not_called_leads_a_failures_group_and_is_pointed_out_in_a_pass():
    def row(output, **fields):
        return {"input": output, "expected": "4", "output": output, "tool_calls": ["think"], **fields}

    rows = [
        *(row(f"Let me see {n}", required_tools=["add"], finish_reason="length") for n in range(3)),
        *(row(guess, expected_tools=["add"]) for guess in ("five", "7", "4")),
        row("No idea", required_tools=["add"], expected_contains=["4"]),
        row("Let me", required_tools=["think"], finish_reason="length"),
    ]
    results = ae.evaluate_recorded(rows)
    groups = results.failure_groups()
    assert dict(zip(groups["description"], groups["size"])) == {
        "no call to add: the reply was cut off at the token limit": 3,
        "no call to add: a wrong answer": 2,
        "required_tool:add: add was never called": 1,
        "the reply was cut off at the token limit": 1,
    }
    assert "1 trial passed without calling the expected tools" in results.report()
    assert "passed without" not in ae.evaluate_recorded(rows, pass_on=["tool_selection"]).report()


def test_alignment():
    @ae.traced
    def refund(order):
        return "done"

    def agent(orders):
        return [refund({"id": order}) for order in orders]

    same, other, shorter = ae.evaluate(
        agent, [{"input": o} for o in ([1, 4], [1, 5], [1])], attempts=1
    ).trials
    found = ae.align(same, other)
    assert (found.step, found.argument, found.values) == (2, "order.id", (4, 5))
    assert "order.id is 4 in one and 5 in the other" in str(found)
    assert (ae.align(same, shorter).step, ae.align(same, shorter).tools) == (2, ("refund", None))
    assert ae.align(same, same).step is None


def test_the_corrected_rate_survives_lopsided_labelling():
    chance = np.random.default_rng(0)
    truth = chance.random(2000) < 0.6
    judge = np.where(truth, chance.random(2000) < 0.95, chance.random(2000) < 0.4)
    results = ae.evaluate_recorded(
        pd.DataFrame({"input": range(2000), "judge": judge}), score_columns=["judge"]
    )

    def calibrated(on_failed):
        chosen = [
            *chance.choice(np.flatnonzero(~judge), on_failed, False),
            *chance.choice(np.flatnonzero(judge), 100 - on_failed, False),
        ]
        return results.calibrate("judge", {int(at) + 1: truth[at] for at in chosen})

    assert np.mean([calibrated(80).corrected_rate for _ in range(200)]) == pytest.approx(
        truth.mean(), abs=0.012
    )
    one_sided = calibrated(100)
    assert (one_sided.corrected_rate, one_sided.interval) == (None, None)
    assert "No corrected pass rate" in str(one_sided)


def test_labels():
    results = ae.evaluate_recorded([{"input": i, "judge": i % 2} for i in range(4)], score_columns=["judge"])
    with pytest.raises(ValueError, match="No trial has both"):
        results.calibrate("judge")
    for trial_id, passed in [(1, True), (1, False), (2, False)]:
        results.label(trial_id, passed, note="why")
    assert results.labels[["trial_id", "passed", "note"]].values.tolist() == [
        [1, False, "why"],
        [2, False, "why"],
    ]
    assert results.calibrate("judge").disagreements["trial_id"].tolist() == [2]
    for wrong in [(9, True), (1, "no")]:
        with pytest.raises(ValueError, match=r"no trial|True or False"):
            results.label(*wrong)


def test_everyones_labels_are_kept_and_the_majority_calibrates(tmp_path):
    rows = [{"input": i, "judge": 1} for i in range(4)]
    results = ae.evaluate_recorded(rows, score_columns=["judge"], db=tmp_path / "runs.db")
    elsewhere = ae.load(tmp_path / "runs.db")
    for trial_id, ours, theirs in [(1, True, True), (2, False, False), (3, True, False), (4, True, True)]:
        results.label(trial_id, ours, by="first")
        elsewhere.label(trial_id, theirs, by=" second ")
    people = results.label_agreement()
    assert (people.people, people.shared, people.unsettled) == ({"first": 4, "second": 4}, 4, [3])
    assert (people.agreement, people.kappa) == pytest.approx((0.75, (0.75 - 34 / 64) / (30 / 64)))
    assert people.disagreements[["trial_id", "by"]].values.tolist() == [[3, "first"], [3, "second"]]
    assert results.calibrate("judge").labelled == 3 and "evenly split on 1 trial" in str(people)
    elsewhere.label(3, False)
    assert results.calibrate("judge").disagreements["trial_id"].tolist() == [2, 3]
    assert getpass.getuser() in set(results.labels["by"])
    results.unlabel(3)
    results.unlabel(3, by="second")
    assert elsewhere.labels.query("trial_id == 3")["by"].tolist() == ["first"]
    with pytest.raises(ae.InputError, match=r"no label by 'second'\. It has labels by 'first'"):
        elsewhere.unlabel(3, by="second")


def test_names_that_are_redacted_stay_apart(tmp_path):
    results = ae.evaluate(str, [{"input": "q"}], attempts=1, redact=True, db=tmp_path / "runs.db")
    for by in ("first@example.com", "second@example.com", "first@example.com"):
        results.label(1, True, by=by)
    names = ae.load(tmp_path / "runs.db").labels["by"].tolist()
    assert len(names) == 2 and "example" not in str(names)
    results.unlabel(1, by=names[0])
    assert results.labels["by"].tolist() == names[1:]


def test_a_label_that_cannot_be_written_is_not_kept(tmp_path):
    results = ae.evaluate(str, [{"input": "q"}], attempts=1, db=tmp_path / "runs.db")
    (tmp_path / "runs.db").write_text("no database")
    with pytest.raises(ae.StoreError):
        results.label(1, True)
    assert results.labels.empty


def test_a_judges_outage_is_no_verdict():
    def judge(output):
        if int(output) < 4:
            raise ConnectionError("down")
        return int(output) < 8

    results = ae.evaluate_recorded([{"input": i, "output": str(i)} for i in range(10)], scorers=[judge])
    for threshold in (None, 0.5):
        found = results.calibrate("judge", {i + 1: i < 8 for i in range(10)}, threshold)
        assert (found.labelled, found.agreement, found.errors) == (6, 1, 4)
    assert "no verdict on 4 trials" in str(found)


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        (7, KeyError("gone"), "in one and fails with \"KeyError: 'gone'\" in the other"),
        (KeyError("a"), ValueError("a"), "fails with 'ValueError: a' in the other"),
        ({"stock": 3, "id": 1}, {"id": 1, "stock": 0}, "the result's stock is 3 in one and 0 in the other"),
        ("found", None, "returns 'found' in one"),
        ("x " * 200 + "yes", "x " * 200 + "no", "x yes' in one"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "At call 2"),
    ],
)
def test_attempts_part_at_the_call_whose_result_differs(one, other, words):
    def agent(which):
        def look_up():
            if isinstance(result := (one, other)[which], Exception):
                raise result
            return result

        with contextlib.suppress(Exception):
            ae.traced(look_up)()
        ae.traced(str, f"later_{which}")()

    found = ae.align(*ae.evaluate(agent, [{"input": 0}, {"input": 1}], attempts=1).trials)
    assert (found.step, found.kind) == ((2, "tool") if one == other else (1, "result"))
    assert words in " ".join(str(found).split())
