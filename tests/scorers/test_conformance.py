"""The recorded behaviour of the suite API, row by row."""

import json

import pytest

import agenteval_nb as ae


@pytest.fixture
def rows(shared):
    return lambda name: map(json.loads, (shared / f"conformance/{name}.jsonl").read_text().splitlines())


def value_of(name, args):
    if "." not in name:
        return float(getattr(ae, name)(args["output"], args["expected"]))
    family, name = name.split(".")
    config = {**args.get("config", {}), **({"embed_fn": args["vectors"].get} if "vectors" in args else {})}
    context = ae.EvaluationContext(
        case={"id": "c", "name": "c", **args.get("case", {})},
        sample={"case_id": "c", "output": args["output"], "trace": args.get("trace", {})},
        config={"name": name, "config": config},
    )
    try:
        score = getattr(getattr(ae.scorers, family), name)(context)
    except ValueError:
        return None
    assert score.name == name
    assert score.explanation
    return score.value


def test_scorers(rows):
    table = list(rows("scorers"))
    assert len(table) == 129
    assert [
        row for row in table if value_of(row["scorer"], row["args"]) != pytest.approx(row["value"], abs=1e-9)
    ] == []


def report_of(row):
    samples = [ae.EvaluationSample(**sample) for sample in row["samples"]]
    return ae.evaluate_suite(ae.TestSuite(**row["suite"]), samples, registry=ae.default_registry())


def assert_close(found, wanted, where):
    if isinstance(wanted, dict | list):
        assert len(found) == len(wanted), where
        for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
            assert_close(found[key], wanted[key], f"{where}.{key}")
    else:
        assert found == pytest.approx(wanted, abs=1e-9), where


def test_suites(rows):
    table = list(rows("suites"))
    assert len(table) == 25
    for row in table:
        report, want = report_of(row), row["want"]
        found = {
            "passed": {case.case_id: case.passed for case in report.cases},
            "scores": {
                case.case_id: [
                    {"metric": s.metric, "value": s.value, "passed": s.passed} for s in case.scores
                ]
                for case in report.cases
            },
            "summary": {key: report.summary[key] for key in want["summary"]},
        }
        assert_close(found, want, row["suite"]["name"])


def test_gates(rows):
    table = list(rows("gates"))
    assert len(table) == 22
    assert [
        r for r in table if ae.evaluate_gate(report_of(r), ae.GateConfig(**r["gate"])).passed != r["passed"]
    ] == []
