"""Requirements, evaluators and gates."""

import asyncio
from xml.etree import ElementTree

import pytest

import agenteval_nb as ae
from agenteval_nb import TestCase, TestSuite


def calls(*steps):
    steps = [(step, {}) if isinstance(step, str) else step for step in steps]
    return {"spans": [{"tool_name": name, "attributes": {"tool_args": args}} for name, args in steps]}


def graded(output="", trace=None, registry=None, **fields):
    suite = TestSuite(name="s", version="1", cases=[TestCase(id="c", **fields)])
    return ae.evaluate_suite(
        suite, [{"case_id": "c", "output": output, "trace": trace or {}}], registry
    ).cases[0]


def report(*traces, **fields):
    suite = TestSuite(
        name="s", cases=[TestCase(id=i, expected_output="a", **fields) for i in range(len(traces))]
    )
    samples = [
        {"case_id": i, "output": "a", "trace": trace} for i, trace in enumerate(traces) if trace is not None
    ]
    return ae.evaluate_suite(suite, samples)


def test_misspelt_fields_name_the_one_meant():
    with pytest.raises(ValueError, match="forbidden_tools"):
        TestCase(id="c", forbiden_tools=["x"])
    with pytest.raises(ValueError, match="max_total_cost_usd"):
        ae.GateConfig(max_total_cost=1)
    with pytest.raises(ValueError, match="levenshtein_similarity"):
        graded(evaluators=[{"name": "levenstein_similarity"}])


def test_samples_must_belong_to_the_suite_once():
    suite, sample = TestSuite(name="s", cases=[{"id": "c"}]), {"case_id": "c", "output": ""}
    with pytest.raises(ValueError, match="two samples"):
        ae.evaluate_suite(suite, [sample, sample])
    with pytest.raises(ValueError, match="suite lacks"):
        ae.evaluate_suite(suite, [{**sample, "case_id": "d"}])


def test_a_missing_sample_fails_every_floor_and_has_no_latency():
    results = report({"total_latency_ms": 2000}, None, forbidden_tools=["delete"])
    assert (results.summary.average_latency_ms, results.pass_rate) == (2000, 0.5)
    decision = ae.evaluate_gate(
        results, ae.GateConfig(min_pass_rate=0, min_metric_pass_rate={"forbidden_tool": 1.0})
    )
    assert not decision.passed
    assert decision.observed["metric_pass_rate:forbidden_tool"] == 0.5
    assert "✗ missed" in decision._repr_html_()
    junit = ElementTree.fromstring(results.report("junit"))
    assert (junit.get("tests"), junit.get("errors"), junit.get("failures")) == ("2", "1", "0")
    assert ElementTree.fromstring(decision.report("junit")).get("failures") == "1"


@pytest.mark.parametrize(
    ("costs", "cap", "passes"),
    [((float("nan"), 99), 1, False), ((0.1, 0.2), 0.3, True), ((None, 0), 1, False)],
)
def test_cost_caps(costs, cap, passes):
    results = report(*({"estimated_cost_usd": cost} for cost in costs))
    assert ae.evaluate_gate(results, ae.GateConfig(max_total_cost_usd=cap)).passed is passes


def test_limits_on_unknowns_fail_and_say_why():
    assert "unknown" in graded(max_latency_ms=10).scores[0].explanation
    results = report({}, {"total_latency_ms": 1})
    for limits in (
        {"max_cost": 1},
        {"max_average_latency_ms": 5},
        {"min_scores": {"nope": 0}},
        {"max_timed_out_cases": 0},
    ):
        with pytest.raises(AssertionError, match="is unknown: "):
            results.check(**limits)
    assert results.check() is results


def test_check_distrusts_forbidden_tools_that_nothing_could_see():
    cases = [{"input": "a", "expected": "a", "forbidden_tools": ["delete"]}]
    with pytest.raises(AssertionError, match="tool use could not be seen"):
        ae.evaluate(str, cases).check(min_pass_rate=1)
    assert ae.evaluate(ae.traced(str, "echo"), cases).check(min_pass_rate=1)


def test_check_lists_every_shortfall_and_the_first_failures():
    results = ae.evaluate(str, [{"input": "Bergen", "expected": "Oslo"}])
    with pytest.raises(AssertionError, match=r"(?s)pass rate is 0.*failures is 3.*Oslo.*Bergen"):
        results.check(min_pass_rate=0.5, max_failures=2)
    assert results.check(max_failures=3) is results


def test_only_a_required_evaluator_replaces_a_check():
    similar = {"name": "levenshtein_similarity", "threshold": 0.5}
    assert graded("Osl", expected_output="Oslo", evaluators=[similar]).passed
    assert not graded("Osl", expected_output="Oslo", evaluators=[{**similar, "required": False}]).passed
    assert graded("yes", expected_contains=["yes", "yep"], evaluators=[{"name": "contains_any"}]).passed


def test_json_and_numbers():
    score = graded(
        '{"a": [true]}', evaluators=[{"name": "json_diff", "config": {"reference": '{"a": [1]}'}}]
    ).scores[0]
    assert (score.value, score.explanation) == (0, "$.a[0] is true; expected 1")
    assert not graded("NaN", evaluators=[{"name": "valid_json"}]).passed
    assert graded(
        "0", expected_output="0", evaluators=[{"name": "numeric_diff", "config": {"reference": 0}}]
    ).passed
    assert not graded("[" * 100_000, output_json_schema={}).passed


@pytest.mark.parametrize(
    "schema", [{"type": "nope"}, {"$ref": "#/gone"}, {"$schema": "http://json-schema.org/draft-04/schema"}]
)
def test_an_unusable_schema_is_refused(schema):
    with pytest.raises(ValueError, match="Case c: output_json_schema"):
        graded("1", output_json_schema=schema)


def test_tool_order_and_arguments():
    assert graded(trace=calls("a", "b", "a"), required_tool_order=["a", "b", "a"]).passed
    assert not graded(trace=calls("a", "b"), required_tool_order=["a", "b", "a"]).passed
    assert not graded(trace=calls("b", "a", "b"), required_tool_order=["a", "b"]).passed
    case = graded(trace=calls(("refund", {"id": 5})), expected_tool_arguments={"refund": {"id": 4}})
    assert case.scores[0].explanation == "refund: id is 5; expected 4"


def test_custom_evaluators():
    class Own:
        name, version = "own", "2"

        def evaluate(self, context):
            return [ae.Score(name="own", value=0.2, passed=True, explanation=context.config.config["note"])]

    async def slow(context):
        await asyncio.sleep(0)
        return ae.Score(name="slow", value=0.6, passed=False, explanation="")

    registry = ae.EvaluatorRegistry(
        [Own(), ae.CallableEvaluator("slow", slow), ae.CallableEvaluator("bad", lambda c: 1 / 0)]
    )
    configs = [
        {"name": "own", "config": {"note": "hi"}},
        {"name": "slow", "threshold": 0.5},
        {"name": "bad", "required": False},
    ]
    case = graded(registry=registry, evaluators=configs)
    assert case.passed
    assert [(s.evaluator, s.passed) for s in case.scores] == [("own", True), ("slow", True), ("bad", False)]
    assert (case.scores[0].evaluator_version, case.scores[0].explanation) == ("2", "hi")
    assert graded(registry=registry, evaluators=[{"name": "bad"}]).trials[0].status == "score_error"
    with pytest.raises(ValueError, match="already registered"):
        registry.register(Own())


def test_all_sixteen_scorers_work_in_the_other_ways_in():
    config = {"pattern": "4", "min": 0, "embed_fn": lambda text: [1, 2], "baseline_latency_ms": 60_000}
    families = (ae.scorers.text, ae.scorers.trajectory)
    scorers = [
        ae.as_scorer(getattr(family, name), config=config) for family in families for name in family.__all__
    ]
    assert sorted(scorer.name for scorer in scorers) == list(ae.default_registry().names())
    case = {"input": "4", "expected": "4", "expected_contains": ["4"], "required_tools": ["calc"]}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "calc", "arguments": "{}"}}]}
    for results in (
        ae.evaluate(ae.traced(str, "calc"), [case], scorers=scorers),
        ae.Eval("all", [case], ae.traced(str, "calc"), scorers, print_results=False),
        ae.evaluate_recorded([{**case, "output": "4", "latency_ms": 5, "messages": [call]}], scorers=scorers),
    ):
        assert len(results.metrics()) >= 18
        assert set(results.metrics()["mean"]) == {1}
