"""A baseline that release 0.1.0 graded by its own rules gives no free wins.

That release wrote `fixtures/graded-by-0.1.json` by evaluating each entry of `RUNS`.
"""

import json
from pathlib import Path

import pytest

import agenteval_nb as ae


def same(output, expected):
    return output == expected


CASES = [{"input": f"q{n}", "expected": f"Q{n}"} for n in range(8)]
QUOTED = [{**case, "expected_contains": ["don't"], "expected": None} for case in CASES]
RUNS = {
    "plain": ("{}", CASES, {}),
    "bold": ("**{}**", CASES, {}),
    "reasoning": ("<think>Hm.</think>{}", CASES, {}),
    "requirement": ("I don\N{RIGHT SINGLE QUOTATION MARK}t know {}", QUOTED, {}),
    "scorer": ("<think>Hm.</think>{}", CASES, {"scorers": [same], "pass_on": "same"}),
    "extract": ("**Answer:** {}", CASES, {"extract": r"Answer: (\w+)"}),
}


def run(name, form=None):
    usual, cases, options = RUNS[name]
    return ae.evaluate(
        lambda question: (form or usual).format(question.upper()), cases, attempts=1, **options
    )


@pytest.fixture
def baseline(tmp_path):
    runs = json.loads((Path(__file__).parent / "fixtures" / "graded-by-0.1.json").read_bytes())

    def load(name):
        (tmp_path / "old.json").write_text(json.dumps(runs[name]))
        return ae.load(tmp_path / "old.json")

    return load


@pytest.mark.parametrize("name", list(RUNS)[1:])
def test_there_is_no_verdict_until_the_baseline_is_rescored(baseline, name):
    old, new = baseline(name), run(name)
    assert (old.pass_rate, new.pass_rate) == (0, 1)
    for comparison in (new.compare(old), old.compare(new)):
        assert comparison.verdict == "inconclusive"
        assert "graded by another release" in comparison.warnings[0]
    rescored = old.rescore(**RUNS[name][2])
    assert (rescored.pass_rate, old.pass_rate) == (1, 0)
    assert new.compare(rescored).delta == 0
    assert run(name, "Answer: wrong").compare(rescored).verdict == "worse"


@pytest.mark.parametrize("name", ["scorer", "extract"])
def test_rescoring_without_the_users_own_graders_is_not_enough(baseline, name):
    assert run(name).compare(baseline(name).rescore()).verdict == "inconclusive"


def test_the_outputs_need_not_be_equal_for_it_to_show(baseline):
    assert run("bold", "{}").compare(baseline("bold")).verdict == "inconclusive"


def test_a_baseline_that_both_releases_grade_alike_needs_no_rescoring(baseline):
    assert run("plain", "wrong").compare(baseline("plain")).verdict == "worse"


def test_such_a_baseline_is_refused_before_any_call(baseline):
    asked = []
    with pytest.raises(ae.InputError, match="graded by another release"):
        ae.evaluate(lambda question: asked.append(question), CASES, baseline=baseline("bold"))
    assert asked == []
    assert ae.evaluate(str.upper, CASES, baseline=baseline("bold").rescore()).pass_rate == 1
