"""Rankings against trec_eval, where they are found, and the judge of faithfulness."""

import json
import re
from collections import defaultdict

import pytest

import agenteval_nb as ae
from agenteval_nb.scorers.builtin.retrieval import relevant_found
from agenteval_nb.scorers.judges.faithfulness import claims_of

each = pytest.mark.parametrize
CASE = {"input": "q", "relevant_docs": ["b", "z"]}


@each(
    ("qrels", "published", "min_grade"),
    [("qrels.test", "out.test.aq", 1), ("qrels.rel_level", "out.test.aql", 2)],
)
def test_the_figures_of_trec_eval(data, qrels, published, min_grade):
    def table(name):
        return [line.split() for line in (data / "trec" / name).read_text().splitlines()]

    grades, found = defaultdict(dict), defaultdict(list)
    for topic, _, document, grade in table(qrels):
        grades[topic][document] = int(grade)
    for topic, _, document, *_ in sorted(
        table("results.test"), key=lambda r: (float(r[4]), r[2]), reverse=True
    ):
        found[topic].append(document)
    rows = [
        {"input": t, "output": "", "relevant_docs": grades[t], "retrieved_docs": found[t]} for t in grades
    ]
    results = ae.evaluate_recorded(rows, scorers=[ae.retrieval(k=(5, 10, 100), min_grade=min_grade)])
    names = {"map": "map", "recip_rank": "mrr"}
    for theirs, ours in (("P", "precision"), ("recall", "recall"), ("ndcg_cut", "ndcg")):
        names |= {f"{theirs}_{k}": f"{ours}@{k}" for k in (5, 10, 100)}
    trials = {trial.input: trial for trial in results.trials}
    figures = [(names[name], topic, value) for name, topic, value in table(published) if name in names]
    assert len(figures) == 44
    for name, topic, value in figures:
        assert f"{results.score(name) if topic == 'all' else trials[topic].score(name).value:.4f}" == value


def searching(*results, name="find"):
    def agent(question):
        for result in results:
            ae.traced(name)(lambda: result)()  # noqa: B023
        return "An answer."

    return agent


def trial_of(agent, case=CASE, **settings):
    return ae.evaluate(agent, [case], attempts=1, scorers=[ae.retrieval(k=2, **settings)]).trials[0]


@each(
    "agent",
    [
        searching(["a", "b"]),
        searching(["a", "a"], ["b", "a"]),
        searching([{"doc_id": "a", "id": "b"}, {"doc_id": "b"}]),
        searching({"results": [{"id": "a"}, {"id": "b"}]}),
        searching({"hits": {"hits": [{"_id": "a"}, {"_id": "b"}]}}),
        searching({"ids": [["a", "b"]], "documents": [["one", "two"]]}),
        searching([("a", 0.9), ("b", 0.8)]),
        searching([{"id": f"uuid-{n}", "metadata": {"source": name}} for n, name in enumerate("ab")]),
        searching(str([{"id": "a"}, {"id": "b"}])),
        lambda question: ["a", "b"],
        lambda question: {"answer": "So.", "retrieved_docs": ["a", "b"]},
    ],
)
def test_a_ranking_is_found_in_the_usual_places(agent):
    trial = trial_of(agent)
    names = ("mrr", "map", "recall@2", "precision@2", "retrieval_recall")
    assert [trial.score(name).value for name in names] == [0.5, 0.25, 0.5, 0.5, 0.5]
    assert relevant_found(trial) is True


@each("id", ["ref", "meta.ref", lambda document: document["meta"]["ref"]])
def test_an_unusual_id_is_asked_for_and_then_used(id):
    agent = searching([{"id": 7, "meta": {"ref": "b"}}])
    assert "Pass id='ref'" in trial_of(agent).score("mrr").error
    trial = trial_of(agent, id=id)
    assert (trial.score("mrr").value, trial.score("retrieval_recall").value) == (1, 0.5)


def test_a_ranking_that_cannot_be_found_is_an_error_with_the_remedy():
    def two_tools(question):
        searching(["x"], name="orders")(question)
        return searching(["b"])(question)

    assert "Say which is the ranking with tool=" in trial_of(two_tools).score("mrr").error
    assert trial_of(two_tools, tool="find").score("mrr").value == 1
    assert "no call of fnid" in trial_of(two_tools, tool="fnid").score("mrr").error
    assert "have no ids" in trial_of(searching(["A passage of more than a few words."])).score("mrr").error
    untraced = trial_of(str)
    assert all("ae.retrieval(tool=" in untraced.score(name).error for name in ("map", "retrieval_recall"))
    assert relevant_found(untraced) is None


def test_finding_nothing_scores_zero_and_an_unjudged_case_is_left_out():
    for trial in (
        trial_of(searching([])),
        trial_of(searching(["x"])),
        trial_of(searching("sunny", name="weather"), tool="find"),
    ):
        assert (trial.score("mrr").value, trial.score("mrr").error, relevant_found(trial)) == (0, None, False)
    cases = [CASE, {"input": "none", "relevant_docs": {"b": 0}}, {"input": "unjudged"}]
    assert ae.evaluate(searching(["b"]), cases, scorers=[ae.retrieval()]).score("mrr") == 0.5


def test_a_crash_counts_against_every_measure_and_a_measure_can_decide():
    def agent(question):
        return searching(["b", "z"])(question) if question == "q" else 1 / 0

    cases = [CASE, {**CASE, "input": "crash"}]
    results = ae.evaluate(agent, cases, scorers=[ae.retrieval()], pass_on={"recall@5": 0.9})
    assert results.pass_rate == results.score("map") == results.score("ndcg@10") == 0.5


def test_mistakes_are_refused_before_any_call():
    with pytest.raises(ae.InputError, match="no case has it"):
        ae.evaluate(pytest.fail, [{"input": "q"}], scorers=[ae.retrieval()])
    with pytest.raises(ae.OptionError, match="recall@3"):
        ae.evaluate(pytest.fail, [CASE], scorers=[ae.retrieval()], pass_on=["recall@3"])
    for settings in ({"k": 0}, {"k": "5"}, {"k": ()}, {"min_grade": 0}, {"tool": len}, {"id": 1}):
        with pytest.raises(ae.InputError):
            ae.retrieval(**settings)


def test_each_recorded_attempt_has_its_own_ranking():
    rows = [
        {**CASE, "id": 1, "attempt": n, "output": "x", "retrieved_docs": [d]} for n, d in ((1, "b"), (2, "x"))
    ]
    results = ae.evaluate_recorded(rows, scorers=[ae.retrieval()])
    assert [trial.score("mrr").value for trial in results.trials] == [1, 0]


def checker(prompt):
    """Stands in for a model: a statement is supported if the documents have it word for word."""
    documents, statements = prompt.partition("Give each")[0].split("Statements:")
    lines = []
    for number, claim in re.findall(r"(?m)^(\d+)\. (.*)", statements):
        verdict = "NO_CLAIM" if "Hello" in claim else "SUPPORTED" if claim in documents else "UNSUPPORTED"
        lines.append(f"{number}. I looked. Verdict: {verdict}")
    return "\n".join(lines)


def faithful(output, complete=checker, documents=("Lima is in Peru.", "It is dry.")):
    rows = [{"input": "q", "output": output, "retrieved_docs": list(documents)}]
    return ae.evaluate_recorded(rows, scorers=[ae.faithfulness(complete)]).trials[0].score("faithfulness")


def test_faithfulness_names_the_unsupported_claims():
    score = faithful("<think>It snows.</think>Hello! Lima is in Peru. It has a metro.")
    assert (score.value, score.metadata["unsupported"]) == (0.5, ["It has a metro."])
    assert score.explanation == "1 of 2 claims are supported; not supported: 'It has a metro.'"
    assert faithful("Hello!").skipped
    assert faithful("It is dry.", documents=[]).value == 0
    assert "only ids" in faithful("It is dry.", documents=["d1", "d2"]).error


@each("result", ["It is dry.", [{"page_content": "It is dry."}], {"weather": "It is dry."}])
def test_faithfulness_reads_a_tools_result(result):
    def agent(question):
        searching(result)(question)
        return json.dumps({"answer": "It is dry. It is cold."})

    results = ae.evaluate(agent, [{"input": "q"}], attempts=1, scorers=[ae.faithfulness(checker)])
    assert results.score("faithfulness") == 0.5


@each(
    ("reply", "value"),
    [
        ("1. SUPPORTED\n2. UNSUPPORTED", 0.5),
        (
            "**Statement 1:** In [1].\nVerdict: **Supported**\n\n**Statement 2:** Not supported",
            0.5,
        ),
        ("1) SUPPORTED - it is there\n2) It is there too. SUPPORTED\n\nBoth are fine.", 1),
        ("1. Verdict: SUPPORTED", None),
        ("1. SUPPORTED\n2. SUPPORTED or UNSUPPORTED", None),
        ("Verdict: SUPPORTED", None),
    ],
)
def test_every_claim_needs_a_clear_verdict(reply, value):
    score = faithful("One thing. Another thing.", lambda prompt: reply)
    assert (None if score.error else score.value) == value


def test_claims_are_sentences_and_list_items():
    text = "Dr. J. Roe paid 3.5 euros, e.g. twice. [1] Why?\n\n1. First item\n- 東京です。大阪です。\n---"
    assert claims_of(text) == [
        "Dr. J. Roe paid 3.5 euros, e.g. twice. [1] Why?",
        "First item",
        "東京です。",
        "大阪です。",
    ]
