"""Multiple-choice and mathematical answers in free text, and scorers on scales of their own."""

import json

import pytest

import agenteval_nb as ae
from agenteval_nb.scorers.builtin import maths
from agenteval_nb.scorers.builtin.choices import chosen_letter

each = pytest.mark.parametrize
CITIES = ["Cusco", "Lima", "New Lima", "Quito"]


@each(
    "reply",
    [
        "B",
        "b)",
        "**(B)**",
        "lima.",
        "B. Lima",
        "B) because it is on the coast",
        "A is tempting. The answer is **(B)**.",
        "Answer: A\nOn reflection, the answer is B.",
        "The answer is B. If it were 1500, the answer would be A.",
        "The answer is B, and A is the old capital.",
        "The correct answer is:\nB. Lima\n\nA. Cusco is older.",
        "The answer is Lima.",
        r"So $\boxed{\text{B}}$",
        "I would choose option B.",
        "I think it is B",
        "(A) is wrong. (B) is correct.",
        "The capital of Peru is Lima.",
        "The nearest is:\n\nB. Lima\n\nIt is far from Cusco by road.",
        '{"reason": "not A", "answer": "B"}',
        "<think>The answer is A</think>B",
        "B) Lima is right. A) Cusco is wrong, C) New Lima is a suburb, D) Quito is in Ecuador.",
        "B) Lima is right.\nA) Cusco is inland.\nD) Quito is in Ecuador.",
        "A) Cusco is inland. B) Lima is right. D) Quito is in Ecuador.",
        "**B. Lima**\n\nThe others:\n- A. Cusco is inland.\n- D. Quito is in Ecuador.",
        "B) Lima\nC) New Lima is not a city.\nD) Quito is not in Peru.",
        "B) Lima\n\nC) New Lima is a suburb.\nD) Quito is in Ecuador.",
        "Compare them. A) Cusco, B) Lima, C) New Lima.\nB",
        "It is not in the USA. It is Lima.",
        'I wondered "is it Cusco?" It is Lima.',
    ],
)
def test_the_chosen_option_is_read(reply):
    assert chosen_letter(reply, CITIES) == "B"


@each(
    "reply",
    [
        "",
        "The answer is A or B.",
        "The answer is (B) and (C).",
        "The answer is not B.",
        "It is not Lima.",
        "I don't think it is B.",
        "Either Cusco or Lima.",
        "A city in Peru.",
        "The answer is a city.",
        "The answer is E.",
        "A. Cusco\nB. Lima",
        "A) Cusco, B) Lima",
        "B) Lima\nA) Cusco",
        "A) Cusco is inland. B) Lima is on the coast.",
        "A) Cusco is right.\nB) Lima is right.",
        "A) Cusco is right.\nB) Lima is also right.",
        "A) Cusco is right.\nB) Lima is a city.\nSo these:\nA) Cusco\nB) Lima",
        "B) Lima is not it.\nA) Cusco is inland.",
        "B) Lima is on the coast.\nA) Cusco is inland.\nSo it is A.",
        "I do not know.",
        "<think>The answer is B",
    ],
)
def test_no_option_is_guessed(reply):
    assert chosen_letter(reply, CITIES) is None


def test_the_reference_is_a_letter_an_index_or_a_text():
    for expected in ("B", "(b)", 1, "1", "lima", "B. Lima", ["D", "B"]):
        assert ae.choice_match("The answer is B.", expected, CITIES)
        assert ae.choice_match("It is New Lima.", expected, CITIES) is False
    assert ae.choice_match("The answer is (B).", "B") and ae.choice_match("B", 1)
    assert ae.choice_match("So the answer is Lima.", "Lima")
    assert ae.choice_match("B", "2", ["1", "2", "3"]) and ae.choice_match("C", 2, ["1", "2", "3"])
    assert ae.choice_match(2, 2, ["1", "2", "3"]) and ae.choice_match("1", 1, CITIES)
    assert ae.choice_match("2", 2, ["1", "2", "3"]) is ae.choice_match(0, 1, CITIES) is False
    assert ae.choice_match("B", None) is None
    with pytest.raises(ValueError, match="not the letter, index or text"):
        ae.choice_match("B", "Paris", CITIES)
    with pytest.raises(ValueError, match="no choices"):
        ae.choice_match("B", "Lima")


def test_a_case_with_choices_is_graded_by_the_option_chosen():
    cases = [{"input": "Capital?", "choices": CITIES, "expected": expected} for expected in (1, "Lima", "A")]
    results = ae.evaluate(
        lambda question: "I think the answer is B.", cases, attempts=1, scorers=[ae.choice_match]
    )
    assert [trial.passed for trial in results.trials] == [True, True, False]
    score = results.trials[2].score("choice_match")
    assert (score.explanation, score.metadata) == ("expected A; chose B", {"chosen": "B", "expected": "A"})


def test_the_letters_of_mmlu_pro(data):
    rows = [row for path in (data / "mmlu-pro").glob("*_result.json") for row in json.loads(path.read_text())]
    agreed = [ae.choice_match(row["response"], row["pred"], row["options"]) for row in rows if row["pred"]]
    assert (sum(agreed), len(agreed)) == (678, 683)


@pytest.fixture
def math_verify(unavailable):
    try:
        maths.require_math_verify()
    except ae.MissingDependency as error:
        unavailable(str(error))


def test_the_labels_of_qwen_and_inspect(data, math_verify):
    problems = map(json.loads, (data / "maths/qwen/math_cot_100.jsonl").read_text().splitlines())
    labelled = [
        (text, row["gt"], label) for row in problems for text, label in zip(row["response"], row["score"])
    ]
    assert sum(ae.math_match(text, reference) == label for text, reference, label in labelled) == 799
    cases = json.loads((data / "maths/inspect/math_cases.json").read_text())
    assert sum(ae.math_match(c["output"], c["target"]) == (c["expected"] == "C") for c in cases) == 32


@each(
    ("output", "expected", "same"),
    [
        (r"\frac{2}{3}", "2/3", True),
        ("$1,200.00", "$1,200", True),
        ("50 %", "50%", True),
        ("1e-07", 1e-7, True),
        ("x^2+2x+1", "(x+1)^2", True),
        ("The total is **18** dollars.", "9 + 9 = 18\n#### 18", True),
        ("Answer: −5", [4, -5], True),
        (r"<think>\boxed{4}</think>It is 5.", 4, False),
        ("0.0000001", "0.0000002", False),
        ("3.14", r"\pi", False),
        ("The answer is 4 or 5", 5, False),
        ("I don't know", 0, False),
        (None, 3, False),
        ("3", None, None),
    ],
)
def test_equal_values(math_verify, output, expected, same):
    assert ae.math_match(output, expected) is same


def test_an_endless_comparison_is_killed_and_the_run_goes_on(math_verify, monkeypatch):
    monkeypatch.setattr(maths, "DEADLINE", 2.0)
    rows = [{"input": n, "output": text, "expected": 7} for n, text in enumerate(["9^{9^{9^9}}", "14/2"])]
    results = ae.evaluate_recorded(rows, scorers=[ae.math_match], pass_on=["math_match"], concurrency=1)
    assert [trial.status for trial in results.trials] == ["score_error", "passed"]
    assert "within 2 s" in results.trials[0].score("math_match").explanation


def test_a_metric_is_on_its_own_scale():
    words = ae.metric(lambda output: len(output.split()), "words", (0, 3), "lower", "words")
    cases = [{"input": text} for text in ("a", "a b c", "a b c d")]
    results = ae.evaluate(str, cases, attempts=1, scorers=[words], pass_on={"words": 2})
    assert [trial.status for trial in results.trials] == ["passed", "failed", "score_error"]
    assert "between 0 and 3" in results.trials[2].score("words").explanation
    assert results.trials[0].score("words").scale == ae.Metric("words", (0, 3), "lower", "words")
    assert (
        ae.metric(len).scale.range == ae.metric(len, range=(float("-inf"), None)).scale.range == (None, None)
    )


@each("settings", [{"range": (5, 1)}, {"range": 5}, {"range": ("a", "b")}, {"better": "up"}, {"unit": 1}])
def test_a_bad_scale_is_refused(settings):
    with pytest.raises(ae.InputError, match="The metric len needs"):
        ae.metric(len, **settings)


@pytest.mark.parametrize(
    "reply", ["The answer is B. If you meant France, the answer is A.", "The answer is not A. It is B."]
)
def test_a_denied_or_supposed_option_is_not_the_choice(reply):
    assert chosen_letter(reply, ["Paris", "Lima", "Oslo"]) == "B"


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [("So x = 3, not 4.", 3, 4), (r"\boxed{5 \text{ million}}", 5_000_000, 5), (r"\boxed{1e-7}", 1e-7, 1e-8)],
)
def test_a_number_is_read_with_the_words_around_it(math_verify, output, right, wrong):
    assert (ae.math_match(output, right), ae.math_match(output, wrong)) == (True, False)
