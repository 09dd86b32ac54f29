"""Grading what models really write: reasoning, typography, Markdown and fenced JSON."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb.scorers.builtin.matching import holds_reference
from agenteval_nb.scorers.free_text import after_reasoning

each = pytest.mark.parametrize


def trial_of(output, expected=None, options=None, **fields):
    case = {"input": "q", "expected": expected, **fields}
    return ae.evaluate(lambda question: output, [case], attempts=1, **(options or {})).trials[0]


def passes(output, expected=None, extract=None, **fields):
    return trial_of(output, expected, {"extract": extract}, **fields).passed


@each(
    "output",
    [
        "<think>It is 4.</think>5",
        " <THINKING>\n4\n</THINKING>\n\n5",
        "4, or not</think>\n5",
        "4?</think>5",
        "[THINK]4[/THINK]5",
        "<think>a</think><think>b</think>5",
        "<think>I should close with ``` and <think></think>5",
        "<|channel|>analysis<|message|>4<|end|><|start|>assistant<|channel|>final<|message|>5<|return|>",
    ],
)
def test_what_follows_the_reasoning_is_graded_and_the_output_is_kept(output):
    trial = trial_of(output, 5)
    assert (trial.status, trial.answer, trial.output) == ("passed", "5", output)
    assert not passes(output, 4)


@each(
    "text",
    [
        "Close it with `</think>`.",
        "Models write <think> and </think> around it.",
        "The tag </think> ends it.",
        "```xml\n<think>a</think>\n```",
        '{"text": "<think>a</think>b"}',
        "a < b [1]",
    ],
)
def test_a_tag_that_is_only_mentioned_stays(text):
    assert after_reasoning(text) == text


def test_reasoning_alone_is_no_answer():
    for options in ({}, {"extract": r"Answer: (.*)"}):
        trial = trial_of("<think>Answer: 4\nNo wait", "4", options)
        assert (trial.status, trial.failure_type) == ("failed", "no_answer")
    assert not passes("<think>Answer: 4</think>It is 5.", "4", r"Answer: (.*)")


def test_only_forbidden_phrases_and_suites_look_at_the_reasoning():
    output = '<think>Offer a refund?</think>{"ok": false}'
    assert not passes(output, expected_contains=["refund"])
    assert not passes(output, must_not_contain=["refund"])
    assert passes(output, {"ok": False}, required_output_fields=["ok"], output_json_schema={"type": "object"})
    scorers = {"own": lambda output: "refund" not in output, "whole": lambda trial: "refund" in trial.output}
    assert [score.value for score in trial_of(output, options={"scorers": scorers}).scores] == [1, 1]
    suite = {"name": "s", "cases": [{"id": 1, "expected_contains": ["refund"]}]}
    assert ae.evaluate_suite(suite, [{"case_id": 1, "output": output}])


def test_a_reference_with_reasoning_tags_asks_for_them():
    assert passes("<think>a</think>b", "<think>a</think>b")
    assert not passes("<think>c</think>b", "<think>a</think>b")


def test_a_stored_run_is_rescored_without_its_reasoning(tmp_path):
    ae.evaluate(lambda q: "<think>4</think>5", [{"input": 1, "expected": 5}], db=tmp_path / "runs.db")
    scorer = ae.as_scorer(lambda output: output == "5", "five")
    again = ae.load(tmp_path / "runs.db").rescore([ae.equals, scorer])
    assert again.score("equals") == again.score("five") == 1


@each(
    ("output", "expected"),
    [
        ("−5", -5),
        ("東京。", "東京"),
        ("４２", "42"),
        ("don’t", "don't"),
        ("don't", "don’t"),
        ("New\u202fYork", "New York"),
        ("\ufeffLima\u200b", "Lima"),
        ("1990–1995", "1990-1995"),
        ("a\r\nb", "a\nb"),
        ("**Lima**.", "Lima"),
        ("**Lima.**", "Lima"),
        ("“Lima”", "Lima"),
        ("**`ls`**", "ls"),
        ("```sql\r\nSELECT 1\r\n```", "select 1"),
        (r"$\boxed{42}$", 42),
        ("1e-07", 1e-07),
        ("2.5E3", "2,500"),
        ('```JSON\r\n{"a": 1}\r\n```', {"a": 1}),
        ('```json {"a": 1} ```', {"a": 1}),
        ('Here it is:\n```json\n{"a": 1}\n```\nAnything else?', {"a": 1}),
        ('Sure: {"a": 1}', {"a": 1}),
        ('{"b":2,"a":1}', '{"a": 1, "b": 2}'),
        ("[1,2]", "[1, 2]"),
        ({"a": {"b": 1}, "extra": 2}, {"a": {"b": 1}}),
    ],
)
def test_the_same_answer_in_other_dress(output, expected):
    assert passes(output, expected)


@each(
    ("output", "expected"),
    [
        ("10²", "102"),
        ("1½", "11/2"),
        ("–5", "5"),
        ("__init__", "init"),
        ("Lima", "**Lima**"),
        ("2*3*4", "234"),
        ("2**3**4", "234"),
        ('"a" or "b"', 'a" or "b'),
        ("1e-07", 2e-07),
        ('```json\n{"a": 1}\n```\nor\n```json\n{"a": 2}\n```', {"a": 1}),
        ('{"a": 1, "b": 2}', '{"a": 1}'),
        ("1", "[1, 2]"),
        ({"refunds": {"7": 500}}, {"refunds": {}}),
        ({"items": [{"id": 1, "free": True}]}, {"items": [{"id": 1}]}),
    ],
)
def test_a_different_answer_still_fails(output, expected):
    assert passes(output, expected) is False


@each("line", ["Answer: **B**", "**Answer: B**", "**Answer:** B", "Answer: `B`", 'Answer: "B".'])
def test_an_extracted_answer_loses_its_decoration(line):
    assert passes(f"Answer: A, at first.\n{line}", "B", r"Answer: (.*)")


def test_a_pattern_may_look_for_the_asterisks():
    assert passes("It is **B**, I think.", "B", r"\*\*(.*?)\*\*")


@each(
    ("output", "phrase"),
    [
        ("I can’t help.", "I can't"),
        ("I can't help.", "I can’t"),
        ("As\xa0an\nAI, no.", "as an AI"),
        ("I **cannot** help.", "I cannot"),
        ("pass\u200bword", "password"),
        (unicodedata.normalize("NFD", "Un café."), "café"),
        ({"reply": 'Say "no"\nnow'}, 'say "no"'),
        ("One — two", "—"),
    ],
)
def test_a_phrase_is_found_in_any_typography(output, phrase):
    assert not passes(output, must_not_contain=[phrase])
    assert passes(output, expected_contains=[phrase])


def test_a_forbidden_mark_is_sought_as_it_is():
    assert passes('A well-known "word" here', must_not_contain=["—", "“", "\n", "**"])


def test_the_ready_made_scorers_read_typography_too():
    assert ae.contains("It’s here", "It's") and not ae.contains("it’s here", "It's")
    assert ae.icontains("IT’S here", "it's")
    assert ae.numeric_close("1,234.5", "1,234") and ae.numeric_close("**−5**", -5)
    assert not ae.numeric_close("1,5", 15)


@given(st.text("ab*`\"'$<>/think{}[] \n’é\u200b", max_size=30))
def test_any_text_matches_itself_and_nothing_raises(text):
    assert ae.exact_match(text, text) in (True, None)
    assert ae.exact_match(text, "zz") is False
    assert len(after_reasoning(text)) <= len(text)


def test_nested_fields_are_scored_by_path():
    expected = {"name": "Ada", "address": {"city": "Oslo", "zip": "0150"}}
    output = {"name": "Ada", "address": {"city": "Oslo", "zip": "150"}}
    trial = trial_of(output, expected, {"pass_on": ["exact_match:address.city"]})
    assert trial.passed
    assert {score.name.partition(":")[2]: score.value for score in trial.scores} == {
        "": 0,
        "name": 1,
        "address": 0,
        "address.city": 1,
        "address.zip": 0,
    }
    assert trial.scores[0].explanation == "address.zip: expected '0150', got '150'"


@each(
    ("result", "answer", "value"),
    [
        ({"text": 'She said "go"\nto Zürich'}, 'said "go"\nto Zürich', 1),
        (["It can't be done"], "It can’t be done.", 1),
        ({"total": 1200.5}, "It is **1,200.50**", 1),
        ('{"note": "caf\\u00e9 \\u2013"}', "2013", 0),
        ({"text": "Oslo"}, "Bergen", 0),
    ],
)
def test_tool_faithfulness_reads_a_result_as_it_reads(result, answer, value):
    def agent(question):
        ae.traced("look_up")(lambda: result)()
        return answer

    assert ae.evaluate(agent, [{"input": "q"}], attempts=1).score("tool_faithfulness") == value


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("Order 1005 was delivered 34 days ago.", 1),
        ("Order 1005 was delivered 43 days ago.", 0),
        ("Order 1005 has reached you.", None),
        ("Your parcel has been delivered.", None),
        ("1005", 0),
        ("lost", 0),
    ],
)
def test_tool_faithfulness_lets_a_sentence_repeat_the_question_and_reword_a_result(answer, value):
    def agent(question):
        ae.traced(lambda: {"status": "delivered", "days": 34}, "get_order")()
        return answer

    [trial] = ae.evaluate(agent, [{"input": "Where is order 1005?"}], attempts=1).trials
    assert {score.name: score.value for score in trial.scores}.get("tool_faithfulness") == value


def test_a_reference_inside_a_longer_answer():
    assert holds_reference("The capital is **Lima**.", ["Cusco", "lima"])
    assert holds_reference("It is 42.", 42)
    assert not any(holds_reference(text, 42) for text in ("42", "It is 142", "It is 42.5", "It is -42"))
    assert not holds_reference("It is a B.", "A")
