"""Published figures, reproduced through public calls."""

import json

import pytest
from benchmarks.simulations import judged_nq, label_coverage
from scipy.stats import binomtest

import agenteval_nb as ae

BBH = {
    "boolean_expressions": (221, 232),
    "causal_judgement": (119, 101),
    "date_understanding": (159, 218),
    "multistep_arithmetic_two": (3, 119),
    "navigate": (126, 241),
    "object_counting": (113, 233),
    "sports_understanding": (182, 244),
    "word_sorting": (126, 101),
}


def gsm8k(data, system):
    columns = {
        "expected": lambda row: row["ground_truth"].rpartition("A: ")[2],
        "output": f"{system}.solution",
    }
    path = data / "gsm8k/example_model_solutions.jsonl"
    return ae.evaluate_recorded(path, columns=columns, extract=r"A: (.*)", name=system)


def bbh(data, style):
    rows = [
        {**row, "id": f"{task}-{i}", "category": task}
        for task in BBH
        for i, row in enumerate(json.loads((data / f"bbh/{style}/{task}.json").read_text())["outputs"])
    ]
    return ae.evaluate_recorded(
        rows, name=style, extract=lambda text: text.rpartition("So the answer is ")[2]
    )


def tau_bench(data):
    path = next((data / "tau-bench").glob("*.json"))
    columns = {"attempt": "trial", "messages": "traj"}
    return ae.evaluate_recorded(path, columns=columns, score_columns=["reward"], pass_on=["reward"])


def test_gsm8k(data):
    right = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
    runs = {system: gsm8k(data, system) for system in right}
    assert {system: run.counts["passed"] for system, run in runs.items()} == right
    assert {len(run) for run in runs.values()} == {1319}
    comparison = runs["6b_verification"].compare(runs["175b_finetuning"])
    assert (len(comparison.fixed), len(comparison.broken), comparison.verdict) == (209, 152, "better")
    assert comparison.p_value == pytest.approx(binomtest(209, 209 + 152).pvalue, rel=1e-10)
    board = ae.leaderboard(runs).to_pandas()
    assert list(board.index) == sorted(right, key=right.get, reverse=True)
    assert board.loc["6b_finetuning", "vs_175b_finetuning"] == "worse"


def test_bbh(data):
    direct, cot = bbh(data, "direct"), bbh(data, "cot")
    passed = [run.to_pandas().groupby("category")["passed"].sum() for run in (direct, cot)]
    assert dict(zip(passed[0].index, zip(*passed))) == BBH
    comparison = cot.compare(direct)
    assert comparison.verdict == "better"
    assert list(comparison.breakdown().query("delta < 0").index) == ["causal_judgement", "word_sorting"]
    for shown in (str(comparison), comparison._repr_html_()):
        assert "It fell in word_sorting" in shown
    assert "causal_judgement (-10 points, which may be chance)" in comparison._repr_html_()
    with pytest.raises(AssertionError, match="word_sorting is worse"):
        comparison.check().check(by="tag")
    assert "tag = multistep_arithmetic_two" in direct.slices()["slice"].tolist()


def test_tau_bench(data):
    results = tau_bench(data)
    reliability = results.reliability()
    assert reliability["pass_all_k"].round(3).tolist() == [0.42, 0.273, 0.22, 0.2]
    assert reliability["pass_at_k"].round(4).tolist() == [0.42, 0.5667, 0.66, 0.72]
    assert (results.to_pandas("spans")["kind"] == "tool").sum() == 1164
    assert results.failure_groups()["size"].sum() == 116
    assert results.breakdown("tool")["within_case_cases"].max() > 0


def test_natural_questions(data):
    path = data / "nq-open/NQ_DPR.jsonl"
    results = ae.evaluate_recorded(path, scorers=[ae.squad_match], pass_on=["squad_match"])
    assert (results.counts["passed"], len(results)) == (1477, 3610)


@pytest.fixture(scope="module")
def judged_answers(data):
    return judged_nq(data)


def test_gpt4_against_human_labels(judged_answers):
    found = judged_answers.calibrate("judge", "human")
    assert (round(found.agreement, 4), round(found.kappa, 4)) == (0.8479, 0.6949)
    assert len(found.disagreements) == 137 + 89
    assert found.corrected_rate == pytest.approx((678 + 137) / 1486)
    assert found.true_positive_rate == pytest.approx(678 / (678 + 137))
    assert found.true_negative_rate == pytest.approx(582 / (582 + 89))


def test_a_hundred_labels_cover_the_human_rate(judged_answers):
    assert label_coverage(judged_answers, "judge", "human", draws=300) >= 0.92


@pytest.mark.parametrize(
    ("name", "kappa"),
    {
        "Manual/ChatGPT_Vanilla": -0.1882,
        "Manual/GPT-4_Vanilla": 0.5217,
        "Natural/ChatGPT_Vanilla": 0.6025,
        "Natural/Falcon_CoT": 0.1034,
        "Natural/GPT-4_CoT": 0.8777,
        "Natural/GPT-4_Rating": 0.8325,
        "Natural/GPT-4_Vanilla": 0.8977,
        "Natural/LLaMA2_Vanilla": 0.5732,
    }.items(),
)
def test_llmbar(data, name, kappa):
    rows = [
        {
            "input": row["input"],
            "judge": row["results"][-1]["swap = False"]["winner"] == "1",
            "person": row["label"] == 1,
        }
        for row in json.loads((data / f"llmbar/{name}.result.json").read_text())
    ]
    assert (
        round(ae.evaluate_recorded(rows, score_columns=["judge"]).calibrate("judge", "person").kappa, 4)
        == kappa
    )
