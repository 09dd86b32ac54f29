"""What agents and scorers may do, and how each is counted."""

import asyncio
import functools
import gc
import json
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pydantic
import pytest

import agenteval_nb as ae


def echoes(n, **more):
    return [{"input": str(i), "expected": str(i), **more} for i in range(n)]


def run(agent, cases, **options):
    return ae.evaluate(agent, cases, **{"attempts": 1, **options})


def quiet_eval(data, task, scores, **options):
    return ae.Eval("test", data, task, scores, print_results=False, **options)


def test_crashes_stay_in_the_denominator():
    def agent(question):
        if int(question) < 4:
            raise RuntimeError("boom")
        return question

    results = run(agent, echoes(10))
    assert results.pass_rate == 0.6
    assert results.score("exact_match") == 0.6
    assert results.counts["error"] == 4
    assert "4 errored" in repr(results)
    assert "4 errored" in results._repr_html_()
    error = results.failures()[0].error
    assert error.startswith("RuntimeError: boom")
    assert "in agent" in error
    assert "agenteval_nb" not in error


def test_a_scorer_that_mostly_raises_counts_zero():
    def flaky(input):
        if int(input) >= 2:
            raise KeyError(input)
        return 1.0

    results = run(str, echoes(20), scorers=[flaky])
    assert results.status == "completed"
    assert results.metrics().loc["flaky", ["mean", "errors"]].tolist() == [0.1, 18]
    assert "18 errors" in results.report()
    with pytest.raises(AssertionError, match="flaky"):
        results.check(min_scores={"flaky": 0.9})
    assert run(str, echoes(20), scorers=[flaky], pass_on=["flaky"]).counts["score_error"] == 18


def test_what_a_scorer_may_return():
    returned = [1, float("nan"), 7, None, np.True_, (0.5, "half"), "yes", {"score": 0.25}]
    results = run(str, echoes(8), scorers=[ae.as_scorer(lambda input: returned[int(input)], "odd")])
    scores = [trial.score("odd") for trial in results.trials]
    assert [s.error is not None for s in scores] == [False, True, True, False, False, False, True, False]
    assert [s.skipped for s in scores].index(True) == 3
    assert scores[5].explanation == "half"
    assert results.score("odd") == pytest.approx(2.75 / 7)
    assert results.metrics().loc["odd", "skipped"] == 1


def test_a_broken_scorer_counts_against_each_of_its_keys():
    def both(input):
        return {"precision": 1.0, "recall": 1 / int(input)}

    results = run(str, echoes(2), scorers=[both], pass_on=["precision"])
    assert results.score("precision") == 0.5
    assert results.pass_rate == 0.5


def test_two_lambdas_are_two_columns():
    results = quiet_eval(echoes(1), str, [lambda output: 0, lambda output: 1])
    assert results.metrics()["mean"].tolist() == [0, 1]
    assert results.pass_rate == 0
    assert not results


def test_a_reference_scorer_without_a_reference_is_an_error():
    results = quiet_eval([{"input": "q"}], lambda q: "None of these", [ae.contains])
    assert results.counts["score_error"] == 1
    assert results.pass_rate == 0


def test_numeric_close_on_words_is_zero():
    results = quiet_eval([{"input": "n/a", "expected": 3}], str, [ae.numeric_close])
    assert results.counts["failed"] == 1
    assert "n/a" in results.trials[0].scores[0].explanation


async def aecho(question, suffix=""):
    await asyncio.sleep(0)
    return question + suffix


class Callable:
    async def __call__(self, question):
        return await aecho(question)


@pytest.mark.parametrize("task", [aecho, functools.partial(aecho, suffix=""), Callable(), lambda q: aecho(q)])
def test_every_async_form_is_awaited(task):
    assert quiet_eval(echoes(3), task, [ae.equals])
    assert run(task, echoes(3))
    assert asyncio.run(ae.aevaluate(task, echoes(3)))


@pytest.mark.parametrize("agent", [str, aecho])
def test_every_scorer_form_works(agent):
    async def awaited(output, expected):
        return output == expected

    def everything(**given):
        return given["input"] == given["output"] == given["expected"]

    def from_context(context):
        return ae.Score(name="ctx", value=float(context.sample.output == context.case.input), passed=True)

    scorers = [
        lambda c, t: c.expected == t.output,
        lambda text: text.isdigit(),
        lambda expected, *, output: output == expected,
        awaited,
        everything,
        from_context,
        ae.scorers.text.levenshtein_similarity,
        ae.as_scorer(ae.scorers.text.regex_match, config={"pattern": r"\d"}),
        ae.CallableEvaluator("wrapped", from_context),
    ]
    assert quiet_eval(echoes(3), agent, scorers).metrics()["mean"].tolist() == [1] * 9
    assert run(agent, echoes(3), scorers=scorers).metrics()["mean"].tolist() == [1] * 10


def test_rows_are_in_case_order():
    def agent(question):
        time.sleep((5 - int(question)) * 0.02)
        return question

    assert [t.case_id for t in run(agent, echoes(5), concurrency=5).trials] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("is_async", [False, True])
def test_exits_and_cancellations_are_errors_of_one_trial(is_async):
    def agent(question):
        if question == "0":
            sys.exit(3)
        if question == "1":
            raise asyncio.CancelledError
        return question

    async def async_agent(question):
        return agent(question)

    results = run(async_agent if is_async else agent, echoes(3))
    assert [t.status for t in results.trials] == ["error", "error", "passed"]
    assert run(aecho, echoes(2))


def test_each_attempt_gets_the_original_input():
    cases = [{"input": ["a", "b"], "expected": "b"}]
    for agent in (lambda items: items.pop(), lambda case: case.input.pop()):
        results = ae.evaluate(agent, cases, attempts=3)
        assert results.pass_rate == 1
        assert results.trials[2].input == cases[0]["input"] == ["a", "b"]


class Invoice(pydantic.BaseModel):
    total: int


ODD = ["a", 3, ["x"], {"k": 1}, None, b"\xff", "ok \ud83d", 2**70, Invoice(total=4)]


def test_odd_outputs_work_in_every_table_and_report(tmp_path):
    results = run(lambda question: ODD[int(question)], echoes(9), scorers=[ae.levenshtein])
    texts = ["a", "3", '["x"]', '{"k": 1}', None, "\\xff", "ok \\ud83d", str(2**70), '{"total": 4}']
    assert results.to_arrow()["output"].to_pylist() == texts
    assert [trial.output for trial in results.trials] == ODD
    assert [len(results.to_pandas(table)) for table in ("trials", "cases", "scores", "spans")] == [
        9,
        9,
        18,
        0,
    ]
    for suffix in ("txt", "md", "html", "json", "csv", "parquet", "xml"):
        assert results.save(tmp_path / f"run.{suffix}").stat().st_size
    assert json.loads(results.report("json"))["failures"] == {"empty_output": 1}
    ElementTree.fromstring(results.report("junit"))


def test_markup_stays_text():
    outputs = ["Was $40, now $25 </td><b>", "=1+1", "-5", "\x1b[2Jwiped"]
    results = run(lambda question: outputs[int(question)], echoes(4))
    html = results._repr_html_()
    assert "&lt;/td&gt;&lt;b&gt;" in html
    assert "mathjax_ignore tex2jax_ignore" in html
    assert r"Was \$40, now \$25 &lt;/td&gt;&lt;b&gt;" in results.report("markdown")
    assert '"\'=1+1"' in results.report("csv")
    assert '"-5"' in results.report("csv")
    assert "\x1b" not in results.report() + repr(results.failures()) + results.report("junit")


def test_secrets_are_masked_everywhere_but_scored_as_they_are():
    key = "sk-" + "a1B2" * 8

    def agent(question):
        if question == "0":
            raise PermissionError(f"Authorization: Bearer {key[3:]}")
        return key

    cases = [
        {"input": "0", "expected": "x"},
        {"input": "1", "expected": key},
        {"input": key, "expected": "x"},
    ]
    results = run(agent, cases, config={"api_key": key[3:]})
    assert results.counts["passed"] == 1
    shown = [results.report(fmt) for fmt in ("text", "markdown", "html", "json", "csv", "junit")]
    shown += [str(results.to_records(table)) for table in ("trials", "cases", "scores")]
    assert key[3:] not in "".join([*shown, repr(list(results.trials)), repr(results.trials)])


def test_cases_that_nothing_decides_are_outside_the_rate():
    def agent(question):
        return str(1 // int(question))

    results = run(agent, [{"input": "0"}, {"input": "2", "expected": ""}, {"input": "1", "expected": "1"}])
    assert results.pass_rate == 1
    assert [t.status for t in results.trials] == ["error", "unscored", "passed"]
    assert len(results.failures()) == 1
    assert not results
    assert run(agent, [{"input": "1"}]).pass_rate is None


def test_a_decider_that_skips_a_crash_does_not_hide_it():
    def judge(case, trial):
        return None if trial.output is None else True

    assert run(lambda q: 1 // int(q), echoes(2), scorers=[judge], pass_on=["judge"]).pass_rate == 0.5


def test_pass_on_replaces_exact_match_but_not_requirements():
    cases = [
        {"input": "Osl", "expected": "Oslo"},
        {"input": "Osl", "expected": "Oslo", "must_not_contain": ["s"]},
    ]
    results = run(str, cases, scorers=[ae.levenshtein], pass_on={"levenshtein": 0.7})
    assert [t.status for t in results.trials] == ["passed", "failed"]
    assert results.score("exact_match") == 0
    assert "Decided by levenshtein ≥ 0.7, avoids_forbidden_text" in results.report()


def test_extract():
    cases = [{"input": "A: 3, no, A: 4", "expected": 4}, {"input": "no idea", "expected": 4}]
    for extract in (r"A: (\d+)", lambda text: text.rpartition("A: ")[2] if "A: " in text else None):
        first, second = run(
            str, cases, extract=extract, scorers=[ae.equals, lambda output: "no" in output]
        ).trials
        assert (first.output, first.answer, first.status) == (cases[0]["input"], "4", "passed")
        assert (second.failure_type, second.status) == ("no_answer", "failed")
        assert [score.value for score in second.scores] == [0, 0, 1]


def test_an_empty_output_fails_in_evaluate_but_is_a_value_in_eval():
    assert run(lambda q: " ", echoes(1)).trials[0].failure_type == "empty_output"
    assert quiet_eval([{"input": "", "expected": ""}], str, [ae.equals])


def test_the_case_is_the_unit():
    calls = iter([1, 1, 1, 1, 0, 0])
    results = ae.evaluate(lambda q: q if next(calls) else "?", echoes(2), concurrency=1)
    assert results.pass_rate == pytest.approx(2 / 3)
    assert results.interval == pytest.approx((0.1594, 0.9547), abs=1e-3)
    assert results.reliability()["pass_all_k"].tolist() == pytest.approx([2 / 3, 0.5, 0.5])
    assert run(str, echoes(20)).interval == pytest.approx((0.839, 1.0), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atempts": 2}, "Did you mean 'attempts'"),
        ({"attempts": 0}, "attempts must be"),
        ({"timeout": "1"}, "timeout must be"),
        ({"extract": "("}, "not a regular expression"),
        ({"scorers": [ae.equals], "pass_on": ["eqals"]}, "Did you mean 'equals'"),
        ({"scorers": [lambda a, b, c: 1]}, "nothing fills"),
        ({"scorers": ["equals"]}, "function or an evaluator"),
        ({"model": "no-such-model", "max_cost": 1}, "no known price"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(options, message):
    calls = []
    with pytest.raises(ValueError, match=message):
        ae.evaluate(calls.append, echoes(1), **options)
    assert not calls


def test_nothing_to_run_is_an_error():
    with pytest.raises(ValueError, match="no cases"):
        ae.evaluate(str, [])
    with pytest.raises(ValueError, match="at least one scorer"):
        ae.Eval("x", echoes(1), str, [])
    with pytest.raises(ValueError, match="cannot be called"):
        ae.evaluate(lambda a, b: a, echoes(1))


def test_eval_prints_a_report(capsys):
    ae.Eval("greeting", lambda: echoes(2), str, [ae.equals])
    assert "100% passed" in capsys.readouterr().out


def test_progress_is_throttled_and_ends_with_the_final_state(capsys):
    run(str, echoes(50_000), progress=True)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) < 10
    assert "50,000/50,000 trials · 100% passed · completed" in lines[-1]


def test_an_agent_of_the_case_cannot_hold_a_conversation():
    called = []
    cases = [{"input": "a"}, {"id": "talk", "turns": ["a", "b"], "expected": "b"}]
    with pytest.raises(ae.InputError, match=r"talk is a conversation.*named messages"):
        run(lambda case: called.append(case) or case.input, cases)
    with pytest.raises(ae.InputError, match="talk is a conversation"):
        run(ae.PythonTarget(called.append), cases)
    assert not called


def test_choices_reach_each_form_of_agent_once():
    def said(agent, **case):
        return run(agent, [{"choices": ["Lima", "Oslo"], **case}]).trials[0].output

    shown = "Where?\n\nA. Lima\nB. Oslo"
    assert said(lambda question: question, input="Where?") == shown
    assert (
        said(lambda messages: messages[-1]["content"], input=[{"role": "user", "content": "Where?"}]) == shown
    )
    assert said(lambda messages: [m["content"] for m in messages[::2]], turns=["Hi", "Where?"]) == [
        "Hi",
        shown,
    ]
    assert said(lambda question: question, input="Where? (a) Lima (b) Oslo") == "Where? (a) Lima (b) Oslo"
    assert said(lambda question: question, input="Lima or Oslo?").endswith("B. Oslo")
    assert said(lambda question: question, input={"q": 1}) == {"q": 1, "choices": ["Lima", "Oslo"]}
    assert said(lambda question, choices: [question, choices], input="Where?") == ["Where?", ["Lima", "Oslo"]]
    assert said(lambda question, case: [question, case.choices], input="Where?") == [
        "Where?",
        ["Lima", "Oslo"],
    ]


def stopping(question):
    """An agent whose last model call ends as its input says."""
    cause, said = question
    with ae.llm_call("gpt-4o-mini") as earlier:
        earlier.span.add_attributes(stop_cause="filtered")
    with ae.llm_call("gpt-4o-mini") as last:
        last.span.add_attributes(stop_cause=cause)
    if said == "raise":
        raise RuntimeError("the reply is incomplete")
    return said


def test_a_reply_that_was_cut_off_filtered_or_refused_fails_as_that():
    ends = {
        ("token_limit", "4"): ("passed", None),
        ("token_limit", "It is"): ("failed", "token_limit"),
        ("token_limit", "raise"): ("error", "token_limit"),
        ("filtered", None): ("failed", "filtered"),
        ("refused", "No."): ("failed", "refused"),
        (None, "5"): ("failed", None),
    }
    cases = [{"input": list(end), "expected": "4"} for end in ends]
    results = run(stopping, cases, scorers={"short": lambda output: len(output) < 9}, pass_on="exact_match")
    for each in (results, results.rescore(scorers={"short": lambda output: len(output) < 8})):
        assert [(trial.status, trial.failure_type) for trial in each.trials] == list(ends.values())
        assert each.trials[1].score("short").value == 1
    lenient = results.rescore(extract=lambda output: "4" if output == "It is" else None)
    assert [(trial.status, trial.failure_type) for trial in lenient.trials][1::3] == [
        ("passed", None),
        ("failed", "refused"),
    ]


def test_the_arguments_that_a_monitor_kept_are_passed_again():
    def answer(question, user, lang="en"):
        return f"{question} {user} {lang}"

    kept = [{"user": 1, "lang": "fr", "gone": True}, {"user": 2}]
    cases = [{"input": "q", "metadata": {"arguments": each}} for each in kept]
    assert [trial.output for trial in run(answer, cases).trials] == ["q 1 fr", "q 2 en"]
    assert [trial.output for trial in run(lambda question, **others: others, cases).trials] == kept
    with pytest.raises(ae.InputError, match="user"):
        run(answer, [*cases, {"input": "q"}])


def test_an_output_is_copied_but_the_client_that_it_holds_is_shared():
    import openai

    class Reply:
        def __init__(self, parts):
            self.parts, self.client = parts, client

    client, parts, unraisable = openai.OpenAI(api_key="k"), ["a"], []
    hook, sys.unraisablehook = sys.unraisablehook, unraisable.append
    try:
        output = ae.evaluate(lambda question: Reply(parts), [{"input": "q"}], attempts=1).trials[0].output
        gc.collect()
    finally:
        sys.unraisablehook = hook
    parts.append("b")
    assert (output.parts, output.client, unraisable) == (["a"], client, [])
