"""What scorers are given, which of them decide, and that they cannot reach each other's results."""

import csv
import gc
import weakref

import pytest

import agenteval_nb as ae

CASES = [{"input": "q", "expected": "a b"}]


def in_every_entry_point(scorer):
    suite = ae.TestSuite(name="s", cases=[ae.Case("q", "a b", id=1)])
    named = ae.as_scorer(scorer, "f")
    runs = [
        ae.Eval("e", CASES, lambda q: "a", [named], print_results=False),
        ae.evaluate(lambda q: "a", CASES, scorers=[named]),
        ae.evaluate_recorded([{**CASES[0], "output": "a"}], scorers=[named]),
        ae.evaluate_suite(suite, [{"case_id": 1, "output": "a"}], scorers=[named]),
    ]
    return {run.score("f") for run in runs}


@pytest.mark.parametrize(
    "scorer",
    [
        lambda candidate, reference: (candidate, reference) == ("a", "a b"),
        lambda y_pred, y_true: (y_pred, y_true) == ("a", "a b"),
        lambda y_true, y_pred: (y_pred, y_true) == ("a", "a b"),
        lambda question, response, *, gold: (question, response, gold) == ("q", "a", "a b"),
        lambda c, t: (c.input, t.output) == ("q", "a"),
        lambda _, trial: trial.output == "a",
        lambda query: query == "a",
        lambda anything, expected=None, limit=3: (anything, expected, limit) == ("a", "a b", 3),
        lambda output, reference=None: reference is None,
        lambda output, **rest: rest == {"input": "q", "expected": "a b"},
    ],
)
def test_parameters_are_filled_by_one_table_of_names(scorer):
    assert in_every_entry_point(scorer) == {1}


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        (lambda cat, dog: 1, "'cat' that nothing fills"),
        (lambda output, prediction: 1, "a second output"),
        (lambda output, answer: output == answer, "name that parameter expected"),
    ],
)
def test_other_parameters_are_refused_before_any_call(scorer, words):
    with pytest.raises(ae.InputError, match=words):
        ae.evaluate(pytest.fail, CASES, scorers=[scorer])


def test_answer_is_what_extract_took():
    def f(output, answer):
        return (output, answer) == ("Answer: 4", "4")

    assert ae.evaluate(lambda q: "Answer: 4", CASES, scorers=[f], extract=r": (.*)").score("f") == 1


def by_key(output):
    return {f"has_{letter}": letter in output for letter in "ab"}


def test_pass_on_takes_names_that_are_worked_out():
    cases = [{"input": text} for text in ("a", "b", "crash")]
    agent = lambda q: q if len(q) == 1 else 1 / 0  # noqa: E731
    results = ae.evaluate(agent, cases, scorers=[by_key, lambda output: 1 / 0], pass_on="has_a", attempts=1)
    assert [(t.status, t.passed) for t in results.trials] == [
        ("passed", True),
        ("failed", False),
        ("error", False),
    ]


def test_a_name_that_never_comes_is_refused_as_early_as_can_be_known():
    cases, calls = [{"input": "a"}] * 50, []

    def agent(question):
        calls.append(question)
        return question

    def typed(output) -> bool:
        return True

    for scorer, made in [(typed, 0), (lambda output: True, 10), (by_key, 50)]:
        calls.clear()
        with pytest.raises(ae.OptionError, match="pass_on names 'has_c'"):
            ae.evaluate(agent, cases, scorers=[scorer], pass_on="has_c", attempts=1, concurrency=1)
        assert len(calls) == made
    assert (len(ae.last_results()), ae.last_results().status) == (50, "interrupted")


def test_both_checks_of_repeats_ignore_the_order_of_arguments():
    f = ae.traced(lambda a, b: 0, "f")
    repeats = ae.scorers.trajectory.no_redundant_tool_calls
    results = ae.evaluate(lambda q: [f(a=1, b=2), f(b=2, a=1)], CASES, scorers=[repeats])
    assert (results.score("redundant_calls"), results.score("no_redundant_tool_calls")) == (0, 0.5)


def test_a_reused_metadata_dict_does_not_rewrite_earlier_scores():
    notes = {"seen": []}

    def seen(input):
        notes["seen"].append(input)
        return ae.Score("seen", 1.0, metadata=notes)

    results = ae.evaluate(str, [{"input": 1}, {"input": 2}], attempts=1, concurrency=1, scorers=[seen])
    assert [trial.score("seen").metadata["seen"] for trial in results.trials] == [[1], [1, 2]]


def test_editing_an_old_run_does_not_change_a_later_one():
    suite = ae.TestSuite(name="s", cases=[ae.Case("q", id=1, required_tools=["search"])])
    samples = [{"case_id": 1, "output": "a", "trace": {"spans": [{"tool_name": "search"}]}}]
    old = ae.evaluate_suite(suite, samples).trials[0]
    old.spans[0].name, old.scores[0].passed = "other", False
    assert ae.evaluate_suite(suite, samples).pass_rate == 1


def test_a_score_on_its_own_scale_is_judged_and_stored_on_it(tmp_path):
    errors = ae.Metric("errors", (0, None), "lower")
    assert (errors.meets(2, 3), errors.meets(4, 3), errors.worst) == (True, False, None)
    with pytest.raises(ValueError, match="at least 0"):
        ae.Score("errors", -1, scale=errors)
    scorer = lambda input: ae.Score("errors", input, scale=errors)  # noqa: E731
    results = ae.evaluate(str, [{"input": 0}, {"input": 25}], scorers=[scorer], pass_on="errors", attempts=1)
    loaded = ae.load(results.save(tmp_path / "run.json"))
    assert [(t.passed, t.scores[0].value, t.scores[0].scale) for t in loaded.trials] == [
        (True, 0, errors),
        (False, 25, errors),
    ]


def test_a_tag_that_reads_like_a_status_still_gets_a_verdict():
    cases = [{"input": str(n), "expected": str(n), "tags": ["order status failed"]} for n in range(30)]
    old, new = (ae.evaluate(agent, cases, attempts=1) for agent in (lambda q: q if q < "2" else "?", str))
    assert new.where(tag="order status failed").compare(old).verdict == "better"
    assert "chosen by status" in new.where(status="passed").compare(old).warnings[0]


def test_the_process_is_left_as_it_was(tmp_path):
    class Cycle:
        def __init__(self):
            self.itself = self

    alive, most, thresholds = weakref.WeakSet(), [0], set()

    def agent(question):
        alive.add(Cycle())
        most[0] = max(most[0], len(alive))
        thresholds.add(gc.get_threshold())

    limit = csv.field_size_limit()
    (tmp_path / "cases.csv").write_text("input\n" + "x" * 200_000 + "\nq" * 20_000)
    ae.evaluate(agent, tmp_path / "cases.csv", attempts=1, db=None)
    assert (thresholds, csv.field_size_limit()) == ({gc.get_threshold()}, limit)
    assert most[0] < 10_000


def test_annotations_may_name_what_only_a_type_checker_imports():
    def agent(question: Unimported) -> Unimported:  # noqa: F821
        return question

    def same(output: Unimported, expected: Unimported) -> bool:  # noqa: F821
        return output == expected

    def long(given: EvaluationContext) -> Unimported:  # noqa: F821
        return len(given.sample.output) > 1

    cases = [frozendict(input="ab", expected="ab")]
    results = ae.evaluate(ae.traced(agent), cases, scorers=[same, long], pass_on=["same", "long"])
    assert results.pass_rate == 1


@pytest.mark.parametrize("kind", [dict, frozendict])
def test_frozen_inputs_reach_the_agent_as_dicts_do(kind):
    def output(agent, **case):
        return ae.evaluate(agent, [case], attempts=1).trials[0].output

    chat = [kind(role="user", content="a")]
    assert output(lambda messages: messages[0]["content"], input=chat) == "a"
    assert output(lambda messages: messages[0]["content"], turns=chat) == "a"
    assert output(lambda question: question["x"], input=kind(x="A"), choices=["u", "v"]) == "A"


def test_a_template_string_is_graded_as_it_reads():
    cases = [{"input": "word", "expected": "password 2.0", "must_not_contain": ["password"]}]
    trial = ae.evaluate(lambda question: t"pass{question} {2:.1f}", cases).trials[0]
    assert trial.score("exact_match").passed and not trial.passed
