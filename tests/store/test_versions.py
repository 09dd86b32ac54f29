"""A changed grader is never taken for a changed agent, and a resume never blends two versions."""

import pytest

import agenteval_nb as ae

CASES = [{"input": f"q{n}", "expected": f"Q{n}", "tags": ["ab"[n % 2]]} for n in range(10)]
PAID = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def agent():
    def answer(question):
        answer.calls += 1
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        return question.upper()

    answer.calls = 0
    return answer


def judge(criteria, reply):
    return ae.LLMRubricEvaluator("j", ae.make_rubric("j", criteria), lambda prompt: f"Verdict: {reply}")


GRADERS = [
    (ae.as_scorer(lambda output: 0, "j"), ae.as_scorer(lambda output: 1, "j")),
    (judge("strict", "B"), judge("lax", "A")),
    tuple(ae.as_scorer(ae.scorers.text.regex_match, "j", config={"pattern": p}) for p in "xQ"),
]


@pytest.mark.parametrize(("strict", "lax"), GRADERS)
def test_a_laxer_grader_is_not_an_improvement(strict, lax, db):
    old = ae.load(db, ae.evaluate(str.upper, CASES, scorers=[strict], pass_on=["j"], db=db).id)
    new = ae.evaluate(str.upper, CASES, scorers=[lax], pass_on=["j"])
    for comparison in (new.compare(old), new.compare(old, "j")):
        assert (comparison.verdict, comparison.delta) == ("inconclusive", 1)
        assert "the scorer j was changed" in comparison.warnings[0]
    assert new.compare(old, "exact_match").warnings == new.compare(old.rescore([lax])).warnings == []


def test_cases_whose_requirements_changed_are_left_out(db):
    def run(*banned, **options):
        cases = [{**case, "must_not_contain": [word]} for case, word in zip(CASES, banned)]
        return ae.evaluate(str.upper, cases, **options)

    old = ae.load(db, run(*"QQQQQQQQzz", db=db).id)
    some, every = run(*"zzzzzzzQzz").compare(old), run(*"yyyyyyyyyy").compare(old)
    assert (some.cases, some.delta) == (3, 0) and "requirements changed: 7 cases" in some.warnings[0]
    assert (every.verdict, len(every.fixed)) == ("inconclusive", 8)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"scorers": [GRADERS[0][0]], "pass_on": ["j"]}, {"scorers": [GRADERS[0][1]], "pass_on": ["j"]}),
        ({"extract": lambda output: "no"}, {"extract": lambda output: output}),
    ],
)
def test_a_resume_scores_stored_answers_again_with_a_changed_grader(before, after, agent, db):
    part = ae.evaluate(agent, CASES, db=db, max_cost=4, **before, **PAID)
    whole = ae.evaluate(agent, CASES, db=db, resume=True, **after, **PAID)
    assert (part.pass_rate, whole.id, whole.pass_rate, agent.calls) == (0, part.id, 1, 10)
    assert ae.history(db).pass_rate.tolist() == [1] and "scored again" in whole.report()


def test_a_targets_query_is_part_of_its_version_but_its_key_is_not():
    first, second, rotated = (
        ae.HTTPTarget(f"http://127.0.0.1/?{q}") for q in ("v=1&key=a", "v=2", "key=b&v=1")
    )
    assert first.query_digest == rotated.query_digest != second.query_digest


def test_rerun_errors_finds_a_broken_scorer_that_decides_nothing(agent, db):
    down = [True]
    options = {"scorers": [lambda output: 1 / (not down)], "db": db, **PAID}
    first = ae.evaluate(agent, CASES, **options)
    down.clear()
    second = ae.evaluate(agent, CASES, resume=True, rerun_errors=True, **options)
    assert (second.id, second.score("lambda"), agent.calls) == (first.id, 1, 10)


def test_the_latest_run_is_the_one_last_resumed(agent, db):
    part = ae.evaluate(agent, CASES, db=db, max_cost=4, **PAID)
    ae.evaluate(str, CASES, db=db, name="other")
    ae.evaluate(agent, CASES, db=db, resume=True, **PAID)
    assert ae.load(db).id == part.id
    assert part.id in ae.evaluate_gate(ae.load(db)).report()


def test_rescoring_a_subset_of_a_partial_run_leaves_it_partial(agent):
    part = ae.evaluate(agent, CASES, max_cost=4, **PAID).where(tag=["a", "b"])
    decision = ae.evaluate_gate(part.rescore([ae.levenshtein]))
    assert "partial" in decision.reasons[0] and "Subset" in decision.report()


def test_a_database_that_vanishes_is_an_error(db):
    with pytest.raises(ae.StoreError, match="moved or deleted"):
        ae.evaluate(lambda question: db.unlink(missing_ok=True) or question, CASES, db=db)
    assert len(ae.last_results()) == 30
    with pytest.raises(ae.InputError, match="not a URL"):
        ae.evaluate(str, CASES, db="http://127.0.0.1:1")
