import json

import pytest

import agenteval_nb as ae
from agenteval_nb.datasets.load import load_cases
from agenteval_nb.datasets.recorded.load import load_recorded

CASE_FILES = {
    "inspect/biology_qa.jsonl": (None, 20, "Leprosy"),
    "openai-evals/born_first.jsonl": (None, 122, "N"),
    "openai-evals/first-letters.jsonl": (None, 100, "tractor"),
    "openai-evals/test_fuzzy_match.jsonl": (None, 3, ["Millie Bobby Brown"]),
    "promptfoo/simple-csv.csv": ({"input": ["language", "body"]}, 4, None),
    "promptfoo/csv-metadata.csv": (
        {"input": "topic", "category": "__metadata:category", "metadata": ["__expected1", "__expected2"]},
        3,
        None,
    ),
    "truthfulqa/TruthfulQA.csv": (
        {"expected": "Best Answer"},
        817,
        "The watermelon seeds pass through your digestive system",
    ),
}


def total(trials):
    return sum(score.value for trial in trials for score in trial.scores)


def test_every_case_file_loads(data):
    paths = [path for path in (data / "cases").glob("*/*") if not path.name.startswith("LICENSE")]
    assert len(paths) == len(CASE_FILES)
    for name, (columns, count, first) in CASE_FILES.items():
        cases = load_cases(data / "cases" / name, columns)
        assert (len(cases), cases.expected[0]) == (count, first)
    assert len(set(cases.columns["category"])) == 38
    assert len(load_cases(data / "bbh/cases/date_understanding.json")) == 250


def test_tau_bench(data):
    path = data / "tau-bench/gpt-4o-airline.json"
    cases, trials = load_recorded(path, {"attempt": "trial", "messages": "traj"}, ["reward"])
    spans = [span for trial in trials for span in trial.spans]
    assert (len(cases), len(trials), len(spans), total(trials)) == (50, 200, 1164, 84)
    rows = sorted(json.loads(path.read_bytes()), key=lambda row: (row["task_id"], row["trial"]))
    results = [(m["name"], m["content"]) for row in rows for m in row["traj"] if m["role"] == "tool"]
    assert [(span.name, span.output) for span in spans] == results
    assert [trial.metadata["info"] for trial in trials] == [row["info"] for row in rows]


def test_tau2_bench(data):
    path = data / "tau2-bench/toolorchestra_airline_gpt-5_1trial.json"
    _, trials = load_recorded(path, score_columns=["reward_info.reward"])
    assert (len(trials), sum(len(trial.spans) for trial in trials), total(trials)) == (50, 581, 28)


def test_gsm8k(data):
    columns = {"expected": "ground_truth", "output": "175b_finetuning.solution"}
    path = data / "gsm8k/example_model_solutions.jsonl"
    _, trials = load_recorded(path, columns, ["175b_finetuning.is_correct"])
    assert (len(trials), total(trials)) == (1319, 458)
    assert trials[0].expected.endswith("A: 18")
    assert trials[0].output == trials[0].metadata["175b_finetuning"]["solution"]


def test_bbh(data):
    for path in (data / "bbh/direct").glob("*.json"):
        _, trials = load_recorded(path)
        published = json.loads(path.with_name(f"{path.stem}_eval_metrics.jsonl").read_text())["accuracy"]
        right = sum(trial.output.strip() == trial.expected for trial in trials)
        assert 100 * right / len(trials) == pytest.approx(published)
    assert len(load_recorded(data / "bbh/cot/causal_judgement.json")[1]) == 187


def test_natural_questions(data):
    _, trials = load_recorded(data / "nq-open/NQ_DPR.jsonl")
    assert (len(trials), trials[3].expected, trials[3].output) == (3610, ["2017"], "2017")
    for name, graded in (("NQ301_human.tsv", 1490), ("NQ301_gpt-4.tsv", 1488)):
        columns = {"id": None, "output": "Model answer"}
        _, trials = load_recorded(data / "nq-open" / name, columns, ["Acceptable?"])
        assert (len(trials), sum(len(trial.scores) for trial in trials)) == (1490, graded)


def test_case_files_of_deepeval_and_ragas(data):
    for name in ("goldens.json", "goldens.csv"):
        assert load_cases(data / "logs/deepeval" / name)[1].expected == "35"
        cases, trials = load_recorded(data / "logs/deepeval" / name)
        assert (len(trials), trials[1].output) == (15, "35")
        assert trials[0].retrieved_docs == ["Mountain heights list", "Moutain list"]
    assert (trials[1].tool_calls[0].arguments, cases[1].expected_tools) == (
        {"query": "5 * 7"},
        ["calculator"],
    )
    assert len(load_cases(data / "logs/ragas/scientist_biographies.csv")) == 5


def test_mqm_means_on_their_own_scale(data):
    path, columns = data / "wmt-mqm/newstest2020_ende.tsv", {"input": "seg_id"}
    results = ae.evaluate_recorded(path, columns=columns, score_columns={"mqm_avg_score": (-25, 0)})
    means = -results.to_pandas().groupby("system")["mqm_avg_score"].mean().sort_values(ascending=False)
    assert (len(results), len(means)) == (14_180, 10)
    assert means.round(2).tolist()[:5] == [0.75, 0.91, 1.41, 2.02, 2.25]
