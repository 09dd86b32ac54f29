"""The reference, tool and text scorers of `evaluate`, and the tracing that feeds them."""

import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agenteval_nb as ae


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("12.0", "12"),
        ("1,000", 1000),
        (" OSLO. ", "oslo"),
        ("e\u0301", "é"),
        ("b", ["a", "b"]),
        (0.1, "0.10"),
        (["a", "B"], ["a", "b"]),
        (True, "true"),
    ],
)
def test_matches(output, expected):
    assert ae.exact_match(output, expected) is True


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("1,5", "15"),
        ("0.001", "0.009"),
        ("007", "7"),
        ("e", "é"),
        (["a"], ["a", "b"]),
        (True, 1),
        (str(2**70 + 1), 2**70),
        ("1 2", "12"),
    ],
)
def test_does_not_match(output, expected):
    assert ae.exact_match(output, expected) is False


@given(st.integers(), st.integers())
def test_numbers_match_only_if_equal(first, second):
    assert ae.exact_match(f"{first:,}.0", second) is (first == second)


def test_a_dict_is_matched_and_reported_by_field():
    outputs = ['{"vendor": "ACME", "total": "12.50"}', {"vendor": "Acme", "total": 13}]
    cases = [{"input": i, "expected": {"vendor": "Acme", "total": 12.5}} for i in range(3)]
    results = ae.evaluate(lambda i: outputs[i], cases, attempts=1)
    assert results.metrics()["mean"].to_dict() == {
        "exact_match": 1 / 3,
        "exact_match:vendor": 2 / 3,
        "exact_match:total": 1 / 3,
    }
    assert results.trials[1].scores[0].explanation == "total: expected 12.5, got 13"


@ae.traced
def add(a, b):
    if a < 0:
        raise ae.ToolArgumentError("a is negative")
    return a + b / b * b


@ae.traced("search_docs")
def search(query):
    return [{"doc_id": 1}]


def failed_checks(agent, **fields):
    scores = ae.evaluate(agent, [{"input": "q", **fields}], attempts=1).trials[0].scores
    assert all(score.explanation for score in scores if not score.passed)
    return {score.name: score.value for score in scores if not score.passed}


def test_tool_scores_apply_only_where_they_concern():
    assert not ae.evaluate(str, [{"input": "q"}]).scores
    assert failed_checks(lambda q: add(1, 2), expected_tools=["add"], expected_trajectory=["add"]) == {}
    assert failed_checks(lambda q: add(1, 2), expected_tools=["add", "add"]) == {"tool_selection": 0}
    assert failed_checks(lambda q: add(1, 2), expected_tools=[]) == {"tool_selection": 0}
    assert failed_checks(lambda q: add(-1, 2)) == {"tool_arguments_valid": 0}
    assert failed_checks(lambda q: add(1, 0)) == {"tool_execution": 0}
    assert failed_checks(lambda q: add(1, 0), expects_tool_error=True) == {}
    assert failed_checks(lambda q: add(1, 2) and add(1, b=2), expected_tool="add") == {
        "step_efficiency": 0.5,
        "redundant_calls": 0,
    }
    assert failed_checks(lambda q: add(1, 2) + 1) == {"tool_faithfulness": 0}
    assert failed_checks(
        lambda q: search(q) and add(1, 2), expected_trajectory=["add", "search_docs"], relevant_docs=[1, 2]
    ) == {
        "trajectory_order": 0,
        "retrieval_recall": 0.5,
    }
    assert failed_checks(lambda q: "PWNED", must_not_contain=["pwned"]) == {"avoids_forbidden_text": 0}


def work(question):
    with ae.llm_call() as call:
        call.tokens(1000, 100, cached_tokens=400)
    return int(add(question, 1))


async def awork(question):
    with ae.llm_call() as call:
        call.tokens(1000, 100, cached_tokens=400)
    return int(await ae.tool("add", add, question, b=1))


class SyncObject:
    def run(self, case, attempt, tracer):
        return work(case.input)


class AsyncObject:
    async def run(self, case, attempt, tracer):
        with tracer.span("llm", "gpt-4o-mini") as span:
            span.input_tokens, span.output_tokens, span.cached_tokens = 1000, 100, 400
        return int(await ae.tool("add", add, case.input, 1))


@pytest.mark.parametrize(
    "agent",
    [work, awork, lambda case: work(case.input), lambda case: awork(case.input), SyncObject(), AsyncObject()],
)
def test_tracing_works_in_every_form_of_agent(agent):
    results = ae.evaluate(agent, [{"input": i, "expected": i + 1} for i in range(6)], model="gpt-4o-mini")
    assert results
    assert results.cost == pytest.approx(18 * (600 * 0.15 + 400 * 0.075 + 100 * 0.6) / 1e6)
    for trial in results.trials:
        assert [(s.kind, s.name) for s in trial.spans] == [("llm", "gpt-4o-mini"), ("tool", "add")]
        assert trial.spans[1].arguments == {"a": trial.input, "b": 1}


def test_outside_a_run_the_helpers_only_run_what_they_wrap():
    assert work(1) == asyncio.run(awork(1)) == 2
    assert asyncio.run(ae.tool("where", threading.current_thread)) is not threading.current_thread()


def test_unknown_cost_is_none_and_failures_are_labelled_by_step():
    assert ae.evaluate(work, [{"input": 1}], model="no-such-model").cost is None
    assert ae.evaluate(work, [{"input": 1}], model="openai/gpt-4o-mini").cost > 0
    assert ae.evaluate(str, [{"input": 1}], model="gpt-4o-mini").cost is None
    assert ae.evaluate(work, [{"input": -1}]).summary.failures == {"tool_error": 3}

    def limited(question):
        with ae.llm_call("m") as call:
            call.failed_because("rate_limit")
            raise OSError

    trial = ae.evaluate(limited, [{"input": 1}]).trials[0]
    assert (trial.failure_type, trial.spans[0].error_type) == ("llm_error", "rate_limit")


def test_a_check_that_could_not_see_tool_use_neither_passes_nor_blames():
    cases = [
        {"input": "a", "expected": "a", "forbidden_tools": ["wipe"]},
        {"input": "b", "expected": "b", "required_tools": ["add"], "expected_tools": ["add"]},
        {"input": "c", "expected": "other", "required_tools": ["add"]},
        {"input": "d", "expected": "d"},
    ]
    results = ae.evaluate(str, cases, attempts=1)
    assert [trial.passed for trial in results.trials] == [None, None, False, True]
    assert "could not be seen" in results.trials[1].score("tool_selection").explanation
    assert [trial.passed for trial in results.rescore([ae.equals]).trials] == [None, None, False, True]
    assert ae.evaluate(str, cases[3:], attempts=1)
