"""Rescoring changes the scores that it is asked to, and neither calls the agent nor alters the old run."""

import pickle

import pytest

import agenteval_nb as ae

CASES = [
    {"input": "The answer is 4", "expected": "4"},
    {"input": "5", "expected": "5"},
    {"input": "crash", "expected": "6"},
    {"input": "The answer is 7, sorry", "expected": "7", "must_not_contain": ["sorry"]},
    {"input": "", "expected": "8"},
]
NUMBER = r"is (\d+)"


def statuses(results):
    return [trial.status for trial in results.trials]


def agent(question):
    agent.calls += 1
    return 1 / 0 if question == "crash" else question


@pytest.fixture(params=["memory", "database", "file"])
def old(request, tmp_path):
    agent.calls, db = 0, tmp_path / "runs.db"
    results = ae.evaluate(agent, CASES, attempts=1, scorers=[ae.as_scorer(lambda output: 0, "style")], db=db)
    if request.param != "memory":
        results = ae.load(db if request.param == "database" else results.save(tmp_path / "run.json"))
    before = [results.to_arrow("scores"), statuses(results), [trial.answer for trial in results.trials]]
    yield results
    assert agent.calls == len(CASES)
    assert before[1:] == [statuses(results), [trial.answer for trial in results.trials]]
    assert ae.load(db, results.id).to_arrow("scores").equals(before[0])
    assert [s.value for s in results.scores] == before[0]["value"].to_pylist()


def test_with_nothing_new_it_is_the_same(old):
    new = old.rescore()
    assert new.to_arrow().equals(old.to_arrow()) and new.to_arrow("scores").equals(old.to_arrow("scores"))
    assert (
        new.id != old.id == new.experiment.rescored_from and new.experiment.version == old.experiment.version
    )


def test_scorers_are_added_or_replaced_by_name(old):
    new = old.rescore([ae.contains, ae.as_scorer(lambda output: 1, "style")])
    assert (new.score("contains"), new.score("style"), new.pass_rate) == (0.6, 0.6, old.pass_rate)
    assert "style_2" not in new.metrics().index


@pytest.mark.parametrize(
    "options",
    [{"extract": NUMBER}, {"scorers": [ae.contains], "pass_on": "contains"}, {"pass_on": {"style": 0}}],
)
def test_it_decides_as_a_fresh_run_would(old, options):
    new, calls = old.rescore(**options), agent.calls
    scorers = [ae.as_scorer(lambda output: 0, "style"), *options.get("scorers", [])]
    fresh = ae.evaluate(agent, CASES, attempts=1, **options | {"scorers": scorers})
    agent.calls = calls
    columns = ["status", "passed", "answer", "failure_type"]
    assert new.to_arrow().select(columns).equals(fresh.to_arrow().select(columns))
    assert new.experiment.deciders == fresh.experiment.deciders
    assert statuses(new.rescore(extract=None, pass_on=None)) == statuses(old)


def test_it_is_saved_beside_the_old_run_with_its_labels(tmp_path):
    db = tmp_path / "runs.db"
    old = ae.evaluate(str, CASES, db=db)
    old.label(1, True)
    new = ae.load(db).rescore([ae.contains], name="again")
    old.rescore(db=None)
    old.where(status="passed").rescore()
    assert ae.history(db)[["id", "name"]].values.tolist() == [[old.id, old.name], [new.id, "again"]]
    assert ae.load(db).to_arrow().equals(new.to_arrow()) and len(ae.load(db).labels) == 1


def test_a_partial_run_stays_partial():
    def paid(question):
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        return question

    part = ae.evaluate(paid, CASES, model="m", price=(1, 0), max_cost=2, concurrency=1)
    new = part.rescore([ae.contains])
    assert (new.status, new.counts["not_run"], new.cost) == ("interrupted", 13, 2)


def test_judges_are_priced_and_held_to_a_budget():
    def judge(output):
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        return 1

    old = ae.evaluate(str, CASES[:2], model="m", price=(1, 0))
    assert old.rescore([judge]).summary.spend.judge == 6
    new = old.rescore([judge], max_cost=2, concurrency=1)
    assert (new.status, new.summary.spend.judge) == ("interrupted", 2)


def test_eval_and_suites_keep_their_own_rules():
    rows = [{"input": "Paris!", "expected": "Paris"}]
    old = ae.Eval("e", rows, str, [ae.contains], print_results=False)
    assert (old.pass_rate, old.rescore([ae.equals]).pass_rate) == (1, 0)
    similar = [{"name": "levenshtein_similarity", "threshold": 0.5}]
    cases = [
        {"id": 1, "input": "q", "expected": "Paris", "evaluators": similar},
        {"id": 2, "input": "q", "expected": "Rome"},
        {"id": 3, "input": "q", "expected": "Bern"},
    ]
    samples = [{"case_id": 1, "output": "Paris!"}, {"case_id": 2, "output": "It is Rome"}]
    old = ae.evaluate_suite({"name": "s", "cases": cases}, samples)
    assert statuses(old.rescore([ae.contains])) == statuses(old) == ["passed", "failed", "error"]
    assert statuses(old.rescore(extract=r"(\S+)$")) == ["passed", "passed", "error"]


def test_an_option_about_the_agent_is_refused(old):
    with pytest.raises(ae.OptionError, match="does not apply"):
        old.rescore(attempts=2)


def test_corrected_cases_are_graded_as_a_fresh_run_would(old):
    cases = ae.load_cases(CASES).update(1, expected="The answer is 4").update(2, must_not_contain=["5"])
    cases = cases.update(3, tags=["hard"]).drop([4]).add([{"input": "new", "expected": "new"}])
    old.label(2, True)
    old.label(4, True)
    new = old.rescore(cases=cases)
    assert [(t.id, t.status) for t in new.trials] == [
        (1, "passed"),
        (2, "failed"),
        (3, "error"),
        (5, "failed"),
    ]
    assert (new.status, new.trial(1).expected, new.trial(3).case.tags) == (
        "completed",
        "The answer is 4",
        ["hard"],
    )
    assert "2 changed, 1 dropped, 1 left out" in new.report() and new.labels.trial_id.tolist() == [2]
    assert new.experiment.dataset_version != old.experiment.dataset_version
    assert ae.load(new.save("new.json")).to_arrow().equals(new.to_arrow())


@pytest.mark.parametrize("edit", [{"input": "6"}, {"input": "6", "expected": "6"}, {"turns": ["a", "5"]}])
def test_a_changed_question_is_refused(old, edit):
    with pytest.raises(ae.InputError, match="Case 2 has another"):
        old.rescore(cases=[CASES[0], CASES[1] | edit, *CASES[2:]])


def test_a_judge_is_paid_only_for_the_changed_cases():
    judged, cases = [], [{"id": n, "input": n, "expected": "a"} for n in "abc"]

    def judge(output, expected):
        judged.append(output)
        return output == expected

    first = ae.evaluate(str, cases, attempts=1, scorers=[judge], pass_on="judge")
    fixed = ae.load_cases(cases).update("b", expected="b")
    assert statuses(first.rescore(cases=fixed)) == ["passed", "passed", "failed"] and judged[3:] == ["b"]
    assert first.rescore([ae.contains], cases=fixed).score("contains") == 2 / 3 and judged[4:] == ["b"]
    loaded = ae.load(first.save("run.json"))
    with pytest.raises(ae.InputError, match="judge decides"):
        loaded.rescore(cases=fixed)
    assert statuses(loaded.rescore([judge], cases=fixed)) == ["passed", "passed", "failed"]
    assert "no score from judge" in loaded.rescore(cases=fixed, pass_on="exact_match").report()


def test_a_redacted_answer_is_regraded_only_from_its_original():
    cases = [{"id": 1, "input": "who?", "expected": "nobody"}]
    first = ae.evaluate(lambda q: "ann@example.com", cases, attempts=1, redact=True)
    fixed = ae.load_cases(cases).update(1, expected="ann@example.com")
    again = first.rescore(cases=fixed)
    assert again.pass_rate == 1 and "ann@" not in again.save("new.json").read_text()
    with pytest.raises(ae.InputError, match="placeholder"):
        ae.load(first.save("run.json")).rescore(cases=fixed)


def test_scores_from_before_a_new_extract_are_not_compared_with_fresh_ones():
    cases, options = [{"input": f"it is {n}", "expected": str(n)} for n in range(9)], {"pass_on": "equals"}
    old = ae.evaluate(str, cases, scorers=[ae.equals], **options)
    new = ae.evaluate(str, cases, scorers=[ae.equals], extract=NUMBER, **options)
    assert new.compare(old.rescore(extract=NUMBER)).verdict != "better"
    assert new.compare(old.rescore([ae.equals], extract=NUMBER)).warnings == []


def test_results_can_be_pickled_whatever_their_scorers():
    results = ae.evaluate(str, CASES, scorers={"mine": lambda output: True})
    assert pickle.loads(pickle.dumps(results)).rescore().pass_rate == results.pass_rate
