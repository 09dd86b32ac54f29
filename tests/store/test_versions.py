"""A changed grader is never taken for a changed agent, and a resume never blends two versions."""

import time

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


def longer_than(least):
    return ae.as_scorer(lambda output: len(output) > least, "j")


GRADERS = [
    (ae.as_scorer(lambda output: 0, "j"), ae.as_scorer(lambda output: 1, "j")),
    (longer_than(5), longer_than(1)),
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

    old = ae.load(db, run(*"QQzzzzzzzz", db=db).id)
    one, many = run(*"zQzzzzzzzz").compare(old), run(*"QQQQQQQQzz").compare(old)
    assert (one.cases, one.delta) == (9, 0) and "requirements changed: 1 case" in one.warnings[0]
    assert (many.verdict, len(many.broken)) == ("inconclusive", 6)
    with pytest.raises(AssertionError, match="over a tenth"):
        many.check()


def test_a_docstring_or_a_reordered_list_is_no_change():
    def plain(output):
        return output is not None

    def described(output):
        """Whether there is one."""
        return output is not None

    runs = [
        ae.evaluate(str, [{"input": "q", "must_not_contain": banned}], scorers={"j": scorer}, pass_on=["j"])
        for scorer, banned in ((plain, ["a", "b"]), (described, ["b", "a"]))
    ]
    assert runs[0].compare(runs[1]).warnings == []


def test_a_setting_named_key_is_part_of_the_version():
    runs = [ae.evaluate(str, CASES, config={"prompt_key": f"support_prompt_v{n}"}) for n in (1, 2)]
    assert runs[0].experiment.version != runs[1].experiment.version


def test_what_a_kill_would_leave_counts_only_the_reruns_that_happened(agent, db):
    down, seen = [True], []

    def flaky(question):
        if not down and question == "q2":
            while (stored := ae.load(db)).counts["passed"] < 2:
                time.sleep(0.01)
            seen.append((stored.experiment.reruns, stored.summary.spend.new))
        return agent(question) / 0 if down else agent(question)

    ae.evaluate(flaky, CASES, db=db, version="1", **PAID)
    down.clear()
    whole = ae.evaluate(flaky, CASES, db=db, version="1", resume=True, rerun_errors=True, **PAID)
    assert (*seen, whole.experiment.reruns, whole.summary.spend.new) == ((2, 12), 10, 20)


def test_redacted_answers_are_not_asked_for_again_because_a_grader_changed(db):
    options = {"db": db, "redact": True, "attempts": 1}
    cases, (strict, lax) = [{"input": "a@example.com", "expected": "x"}], GRADERS[0]
    for pass_on, name in ((None, "reported"), (["j"], "deciding")):
        ae.evaluate(str, cases, scorers=[strict], pass_on=pass_on, name=name, **options)
    assert ae.evaluate(str, cases, scorers=[lax], resume="reported", **options).score("j") == 0
    with pytest.raises(ae.InputError, match="cannot be scored again"):
        ae.evaluate(str, cases, scorers=[lax], pass_on=["j"], resume="deciding", **options)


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
