"""What reports say about classes, causes of failure and differences, and how they show it."""

import json
from xml.etree import ElementTree

import httpx
import nbformat
import numpy as np
import pandas as pd
import pytest

import agenteval_nb as ae


def recorded(pairs, **options):
    rows = [
        {"input": n, "expected": expected, "output": output} for n, (expected, output) in enumerate(pairs)
    ]
    return ae.evaluate_recorded(rows, **options)


def flat(results):
    return " ".join(results.report().split())


def test_a_classifier_that_always_answers_one_class_is_shown_unasked():
    results = recorded([("ham", "ham")] * 95 + [("spam", "ham")] * 5)
    assert "Macro-F1 is 0.49 over 2 classes. Never answered rightly: spam." in flat(results)
    assert results.confusion().to_dict("index") == {
        "ham": {"ham": 95, "spam": 0},
        "spam": {"ham": 5, "spam": 0},
    }
    assert results.classification().loc["ham"].tolist() == pytest.approx([0.95, 1, 190 / 195, 95])
    assert results.score("macro_f1") == results.summary.macro_f1 == pytest.approx(95 / 195)
    results.check(min_scores={"macro_f1": 0.48}, min_macro_f1=0.48)
    for limits in ({"min_scores": {"macro_f1": 0.8}}, {"min_macro_f1": 0.8}):
        with pytest.raises(AssertionError, match=r"0\.4872, but must be ≥ 0\.8"):
            results.check(**limits)
    assert [list(row) for row in results.plot.confusion().data[0].text] == [["95", ""], ["5", ""]]
    with pytest.raises(ae.InputError, match="whole run"):
        results.compare(results, metric="macro_f1")


def test_the_matrix_accounts_for_every_trial():
    answers = ["**Spam**", "HAM.", None, "maybe", "spam", *(f"essay {n}" for n in range(4))]
    results = recorded(zip(["spam", "spam", "spam", "Ham", "ham"], answers))
    assert results.confusion().to_dict("split") == {
        "index": ["Ham", "spam"],
        "columns": ["Ham", "spam", "maybe", "(no answer)"],
        "data": [[0, 1, 1, 0], [1, 1, 0, 1]],
    }
    assert recorded(("ham", answer) for answer in answers).confusion().loc["ham"].tolist() == [1, 7, 1]
    assert recorded([(10, "2"), (2, 2.0), (10, 10)]).confusion().values.tolist() == [[1, 0], [1, 1]]


def test_options_are_classes_by_their_letter():
    outputs = ["The answer is (A).", "Quito", "Answer: B", "No idea"]
    rows = [
        {"input": n, "choices": ["Lima", "Quito"], "expected": ["Lima", 1, "A", "B"][n], "output": output}
        for n, output in enumerate(outputs)
    ]
    confusion = ae.evaluate_recorded(rows).confusion()
    assert confusion.to_dict("list") == {"A": [1, 0], "B": [1, 1], "(no answer)": [0, 1]}


def test_free_text_has_no_classes():
    assert "Macro-F1" not in recorded((f"a{n}", "a1") for n in range(50)).report()
    assert "Macro-F1" not in recorded((f"a{n % 2}", f"An essay on {n}") for n in range(50)).report()
    with pytest.raises(ae.InputError, match="lists or dicts"):
        recorded([({"a": 1}, "x")]).confusion()


def test_references_inside_longer_answers_get_a_hint_and_still_fail():
    results = recorded((f"city{n}", f"The capital is city{n}.") for n in range(10))
    assert results.pass_rate == 0
    assert "In 10 failed trials, the reference is inside a longer answer" in flat(results)
    assert "longer answer" not in flat(recorded((n, f"It is {n}0.") for n in range(1, 10)))


def test_retrieval_failures_are_told_from_wrong_answers():
    rows = [
        {
            "input": n,
            "expected": "a",
            "output": "ab"[n > 0],
            "relevant_docs": ["d"],
            "retrieved_docs": ["dx"[n > 2]],
        }
        for n in range(6)
    ]
    results = ae.evaluate_recorded(rows, scorers=[ae.retrieval()])
    assert "3 not retrieved; 2 retrieved, but answered wrongly" in flat(results)


def test_stopped_replies_have_a_count_and_a_group():
    def provider(request):
        reason = json.loads(request.content)["messages"][0]["content"]
        choice = {"index": 0, "message": {"role": "assistant", "content": "It is"}, "finish_reason": reason}
        return httpx.Response(200, json={"object": "chat.completion", "model": "m", "choices": [choice]})

    def agent(reason):
        with httpx.Client(transport=httpx.MockTransport(provider)) as client:
            body = {"model": "m", "messages": [{"role": "user", "content": reason}]}
            reply = client.post("http://127.0.0.1/v1/chat/completions", json=body).json()
        return reply["choices"][0]["message"]["content"]

    reasons = ["length", "length", "content_filter", "stop"]
    results = ae.evaluate(
        agent, [{"input": reason, "expected": "4"} for reason in reasons], attempts=1, db=None
    )
    assert "In 2 failed trials, the reply was cut off at the token limit." in flat(results)
    assert results.failure_groups()["description"].tolist()[:2] == [
        "the reply was cut off at the token limit",
        "the reply was blocked by a content filter",
    ]


def test_a_verdict_does_not_rest_on_a_providers_refusals():
    def limited(n):
        request = httpx.Request("POST", "http://127.0.0.1/v1/chat/completions")
        return httpx.Response(429, request=request).raise_for_status() if n < 10 else "a"

    cases = [{"input": n, "expected": "a"} for n in range(20)]
    old, new = (ae.evaluate(agent, cases, attempts=1, patience=0) for agent in (lambda n: "a", limited))
    assert "10 failures followed a provider's refusal" in flat(new)
    for comparison in (new.compare(old), old.compare(new)):
        assert comparison.verdict == "inconclusive" and "provider's refusal" in comparison.warnings[0]


def test_failure_groups_have_their_own_descriptions():
    outputs = [form.format(n) for form in ("{}", "${}", "{}%", "-{}") for n in range(1, 9)]
    groups = recorded(("x", output) for output in outputs).failure_groups()
    assert groups[["description", "size"]].values.tolist() == [["exact_match: a wrong number", 32]]


def test_reliability_has_intervals_and_a_line():
    answers = iter("aaabbb" * 10 + "aab" * 20)
    results = ae.evaluate(
        lambda n: next(answers), [{"input": n, "expected": "a"} for n in range(40)], attempts=3, concurrency=1
    )
    assert "(pass@3) in 75% of cases (60-86%), and all do (pass^3) in 25% (14-40%)" in flat(results)
    assert results.reliability().loc[1, ["pass_at_k_low", "pass_at_k_high"]].tolist() == pytest.approx(
        results.interval
    )


def test_one_pass_in_200_is_not_zero():
    assert "0.5% passed (95% interval 0.1-2.8%)" in recorded((n, 0) for n in range(200)).report()


def test_the_weakest_tags_include_one_at_zero():
    rows = [
        {"input": n, "expected": "a", "output": "ab"[n // 12 % 2], "category": f"t{n % 12}"}
        for n in range(1200)
    ]
    report = flat(
        ae.evaluate_recorded([*rows, {"input": -1, "expected": "a", "output": "b", "category": "rare"}])
    )
    assert "rare 0%" in report and "Of 13 tags: the 4 worst" in report


def test_a_comparison_names_the_column_that_has_every_group():
    rows = [{"input": n, "expected": "a", "output": "a", "topic": f"t{n % 15}"} for n in range(150)]
    comparison = ae.evaluate_recorded(rows).compare(ae.evaluate_recorded(rows))
    assert "breakdown('topic') has them all" in flat(comparison)
    assert len(comparison.breakdown()) == 15


def test_broken_tells_a_crash_from_none():
    cases = [{"input": n, "expected": "a"} for n in range(2)]
    broken = (
        ae.evaluate(lambda n: None if n else 1 / 0, cases).compare(ae.evaluate(lambda n: "a", cases)).broken
    )
    assert broken["status"].tolist() == ["error", "failed"]
    assert broken["error"][0].startswith("ZeroDivisionError")


def test_long_answers_are_shown_where_they_differ():
    right, wrong = ("x " * 500 + word + " y" * 500 for word in ("Lima", "Quito"))
    new = recorded([(right, wrong)])
    for report in (new.report(), new.compare(recorded([(right, right)])).report()):
        assert "x Lima y" in report and "x Quito y" in report


def test_text_reports_keep_the_lines_of_code_and_tracebacks():
    results = recorded([("pass", "def f():\n    return '```'\n")])
    assert "Output    def f():\n                    return '```'" in results.report()
    assert "\n    ````\n    def f():\n        return '```'\n    ````" in results.report("markdown")
    assert "in <lambda>\n" in ae.evaluate(lambda n: 1 / 0, [{"input": 1, "expected": 1}]).report()


def test_a_rerun_notebook_shows_dollars_and_descriptions_as_text(tmp_path, monkeypatch):
    answer = "Somewhere from $0-$50, although I could not say where exactly"
    monkeypatch.chdir(tmp_path)
    cells = nbformat.read(recorded([("a", answer)] * 3).save("found.ipynb"), 4).cells
    names = {}
    with pd.option_context("display.max_colwidth", 50, "display.html.use_mathjax", True):
        exec(cells[1].source, names)
        html = names["results"].failure_groups()._repr_html_()
    assert answer in html and "mathjax_ignore" in html


def test_junit_has_a_time_and_a_timestamp():
    results = recorded([("a", "a")])
    root = ElementTree.fromstring(results.report("junit"))
    assert root[0].get("timestamp") == results.experiment.created_at[:19]
    assert (
        float(root.get("time"))
        == float(root[0].get("time"))
        == round(results.experiment.duration_ms / 1000, 3)
    )


def test_a_redacted_run_does_not_show_its_baselines_text(tmp_path):
    def run(expected, **options):
        rows = [
            {"input": f"Mail u{n}@example.com {n}", "expected": "sent", "output": expected} for n in range(9)
        ]
        return ae.evaluate_recorded(rows, config={"to": f"{expected[0]}@example.com"}, **options)

    plain, redacted = run("boss@example.com"), run("sent", redact=True)
    for comparison in (redacted.compare(plain), plain.compare(redacted)):
        shown = [
            comparison.save(tmp_path / "c.html").read_text(),
            comparison.improved.to_csv(),
            comparison.worsened.to_csv(),
        ]
        assert comparison.cases == 9 and "@example.com" not in "".join([str(comparison), *shown])
    assert "@example.com" not in str(ae.leaderboard({"a": plain, "b": redacted}))


def test_a_comparison_names_what_changed():
    def run(prompt, tolerance):
        def close(output):
            return len(output) < tolerance

        return ae.evaluate(
            lambda n: prompt, [{"input": n} for n in range(9)], scorers=[close], pass_on=["close"]
        )

    assert "Agent changed: prompt" in flat(run("a", 3).compare(run("long", 3)))
    regraded = run("long", 9).compare(run("long", 3))
    assert regraded.verdict == "inconclusive"
    assert "the scorer close was changed between the runs (tolerance)" in regraded.warnings[0]


def test_masked_credentials_are_counted():
    key = "sk-proj-" + "Ab3dEf9hIj" * 5
    assert "credentials in 1 trial are" in recorded([("a", f"use {key}"), ("a", "a")]).report()
    assert "credentials" not in recorded([("a", "a")]).report()


def test_names_of_close_runs_do_not_overprint():
    def run(right):
        rows = [
            {"input": n, "expected": "a", "output": "ab"[n >= right], "cost_usd": 1e-4} for n in range(100)
        ]
        return ae.evaluate_recorded(rows)

    runs = {f"a-provider/a-long-family-v{n}-instruct-preview-2025-06-01": run(n % 2) for n in range(6)}
    labels = ae.leaderboard(runs).plot().layout.annotations
    assert len({label.text for label in labels}) == 6
    assert np.diff(sorted(label.ay for label in labels)).min() > 0.05
    assert min(label.ay for label in labels) > -0.02


def test_an_unnamed_run_is_shown_under_its_agents_name():
    def support_bot(question):
        return "no"

    results = ae.evaluate(support_bot, [{"input": "a", "expected": "yes"}])
    with pytest.raises(AssertionError) as shortfall:
        results.check()
    assert results.name == "python-run"
    for shown in (repr(results), repr(results.cases), repr(ae.evaluate_gate(results)), str(shortfall.value)):
        assert "support_bot" in shown and "python-run" not in shown
