import collections
import dataclasses
import itertools
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import agenteval_nb as ae
from agenteval_nb._util.errors import InputError
from agenteval_nb.datasets import sources
from agenteval_nb.datasets.formats import files
from agenteval_nb.datasets.load import load_cases
from agenteval_nb.model.case import Case
from agenteval_nb.model.suite import TestSuite
from agenteval_nb.model.trial import Trial

ROWS = [
    {"id": "a", "input": "2 + 2?", "expected": "4", "tags": ["sums"], "level": 1},
    {"id": "b", "input": "Agent?", "expected": "007", "tags": ["films", "spies"], "level": 2},
]
CASES = [Case(r["input"], r["expected"], {"level": r["level"]}, id=r["id"], tags=r["tags"]) for r in ROWS]
Row = collections.namedtuple("Row", ROWS[0])
Record = dataclasses.make_dataclass("Record", ROWS[0])


async def fetched():
    return ROWS


SOURCES = {
    "dicts": lambda: ROWS,
    "cases": lambda: CASES,
    "mix": lambda: [ROWS[0], CASES[1]],
    "generator": lambda: (row for row in ROWS),
    "function": lambda: lambda: iter(ROWS),
    "async function": lambda: fetched,
    "named tuples": lambda: [Row(**row) for row in ROWS],
    "dataclasses": lambda: [Record(**row) for row in ROWS],
    "dict of columns": lambda: {key: [row[key] for row in ROWS] for key in ROWS[0]},
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas with an index": lambda: pd.DataFrame(ROWS).set_index("id"),
    "pandas through Arrow": lambda: pa.Table.from_pylist(ROWS).to_pandas(),
    "pandas on Arrow": lambda: pa.Table.from_pylist(ROWS).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda: pa.Table.from_pylist(ROWS),
    "polars": lambda: pl.DataFrame(ROWS),
    "duckdb": lambda: duckdb.from_arrow(pa.Table.from_pylist(ROWS)),
    "suite": lambda: TestSuite(name="s", cases=CASES),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_cases(kind):
    cases = load_cases(SOURCES[kind]())
    assert [case.model_dump() for case in cases] == [case.model_dump() for case in CASES]
    assert cases.has_ids
    assert load_cases(cases) is cases


def test_values_keep_their_types_and_nan_is_missing():
    values = [
        4,
        "",
        False,
        0,
        ["a"],
        {"k": 1},
        float("nan"),
        pd.NA,
        pd.NaT,
        np.float32("nan"),
        Decimal("NaN"),
    ]
    cases = load_cases([{"input": 1, "expected": value} for value in values])
    assert [repr(value) for value in cases.expected] == [*map(repr, values[:6]), *["None"] * 5]
    assert cases.ids == list(range(1, 12))
    assert not cases.has_ids


def test_a_frames_gaps_and_narrow_floats():
    frame = pd.DataFrame({"id": [1, None], "input": ["a", "b"], "note": [None, "n"], "max_turns": [None, 3]})
    frame["expected"] = np.array([0.1, np.nan], dtype="float32")
    for source in (frame, pa.Table.from_pandas(frame)):
        first, second = load_cases(source)
        assert (repr(first.id), first.expected, first.metadata, first.max_turns) == ("1", 0.1, {}, None)
        assert (second.id, second.expected, second.metadata, second.max_turns) == (2, None, {"note": "n"}, 3)


def test_struct_columns_do_not_lend_keys_to_other_rows():
    wanted = [{"refund": {"id": 4}}, {"refund": {"reason": "late"}, "mail": {"to": "x"}}]
    table = pa.Table.from_pylist([{"input": "q", "expected_tool_arguments": each} for each in wanted])
    assert [case.expected_tool_arguments for case in load_cases(table)] == wanted


@pytest.mark.parametrize("last", [{"input": "q", "expected": "a"}, {"input": "q"}])
def test_a_key_of_one_late_row_is_seen(last):
    rows = [{"input": "q", "expected": "a"}] * 5000
    assert load_cases([*rows, {**last, "forbidden_tools": ["rm"]}])[-1].forbidden_tools == ["rm"]
    with pytest.raises(InputError, match=r"row 5001.*Did you mean 'forbidden_tools'"):
        load_cases([*rows, {**last, "forbiden_tools": ["rm"]}])


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        ("Forbidden Tool", "forbidden_tools"),
        ("requierd_tool", "required_tools"),
        ("mustNotContains", "must_not_contain"),
        ("must_contain", "expected_contains"),
        ("max_cost", "max_cost_usd"),
        ("expected_tool_args", "expected_tool_arguments"),
        ("expected_ouput", "expected_output"),
        ("evaluator", "evaluators"),
    ],
)
def test_a_near_miss_names_the_field(header, meant):
    rows = [{"input": "q", header: ["x"]}]
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        load_cases(rows)
    assert load_cases(rows, {"metadata": [header]})[0].metadata == {header: ["x"]}


def test_ordinary_names_are_metadata():
    names = """max_tokens max_runs min_turns min_cost_usd avg_latency_ms latency_ms cost_usd evaluator
        evaluation evaluations required_roles required_skills expected_total expected_time expected_2
        unexpected expected_input forbidden_topics tools _id _expectation tag metadata output"""
    metadata = dict.fromkeys(names.split(), "x")
    assert load_cases([{"input": "q", **metadata}])[0].metadata == metadata


def test_answer_is_the_reference_only_without_another():
    assert load_cases([{"Question": "q", "ANSWER": "a"}]).expected == ["a"]
    cases = load_cases([{"input": "q", "target": None, "answer": "a"}])
    assert (cases.expected, cases[0].metadata) == ([None], {"answer": "a"})


def test_rows_may_spell_a_field_differently():
    cases = load_cases([{"input": "a", "ideal": 1}, {"question": "b", "answer": 2}, Case("c", 3)])
    assert (cases.inputs, cases.expected) == (["a", "b", "c"], [1, 2, 3])


def test_columns_settles_two_candidates():
    rows = [{"question": "q", "prompt": "p"}]
    with pytest.raises(InputError, match="both 'question' and 'prompt'"):
        load_cases(rows)
    case = load_cases(rows, {"input": "prompt"})[0]
    assert (case.input, case.metadata) == ("p", {"question": "q"})


def test_columns_takes_lists_paths_functions_and_none():
    row = {"Subject": "s", "body": "b", "gold": {"all": ["x", "y"]}, "id": 5}
    columns = {"input": ["subject", "body"], "expected": "gold.all.-1", "id": None}
    case = load_cases([row], {**columns, "category": lambda row: row["body"].upper()})[0]
    assert (case.id, case.input, case.expected) == (1, {"subject": "s", "body": "b"}, "y")
    assert (case.tags, case.metadata) == (["B"], {"gold": row["gold"], "id": 5})


@pytest.mark.parametrize(
    ("fields", "field", "value"),
    [
        ({"tags": "a, b; c"}, "tags", ["a", "b", "c"]),
        ({"tags": "['a', 'b']", "category": 3}, "tags", ["a", "b", "3"]),
        ({"expected_tools": "[]"}, "expected_tools", []),
        ({"required_tool_order": "a -> b"}, "required_tool_order", ["a", "b"]),
        ({"must_not_contain": "1,000"}, "must_not_contain", ["1,000"]),
        ({"expected_contains": "Paris, France; Seine"}, "expected_contains", ["Paris, France", "Seine"]),
        ({"input": None, "turns": "Hi, you | Bye"}, "input", "Bye"),
        ({"required_tool_arguments": '{"f": ["x"]}'}, "required_tool_arguments", {"f": ["x"]}),
        ({"metadata": {"a": 1}, "b": 2}, "metadata", {"a": 1, "b": 2}),
        ({"expects_tool_error": "Yes"}, "expects_tool_error", True),
        ({"max_cost_usd": "$0,05"}, "max_cost_usd", 0.05),
        ({"id": np.int64(7)}, "id", 7),
    ],
)
def test_fields_as_people_write_them(fields, field, value):
    assert getattr(load_cases([{"input": "q", **fields}])[0], field) == value


def test_evaluators_by_name_or_in_full():
    cells = ["valid_json", '{"name": "valid_json"}', [{"name": "valid_json"}]]
    cases = load_cases([{"input": "q", "evaluators": cell} for cell in cells])
    assert [case.evaluators[0].name for case in cases] == ["valid_json"] * 3


@pytest.mark.parametrize(
    ("source", "columns", "message"),
    [
        ([], None, "no cases"),
        (7, None, "Cannot read cases from int"),
        (["q"], None, "row 1: expected named fields"),
        ([{"text": "q"}], None, "no input column.*'text'"),
        ([{"input": "q"}, {"expected": 1}], None, "row 2.*no input"),
        ([{"input": "q", "id": 1}, {"input": "r", "id": "1"}], None, "row 2.*repeated from row 1"),
        ([{"input": "q", "id": [1]}], None, "an id is text or a number"),
        ([{"input": "q", "max_turns": 0}], None, "row 1, column 'max_turns'.*greater than 0"),
        ([{"input": "q", "tags": "['a' 'b']"}], None, "not valid JSON"),
        ([{"input": "q", "must_not_contain": "a, b"}], None, "one phrase or several"),
        ([{"input": "q", "evaluators": [{"name": "x", "treshold": 1}]}], None, "Did you mean 'threshold'"),
        ([{"input": "q", "metadata": {"a": 1}, "a": 2}], None, "another value"),
        ({"input": [1, 2], "expected": [1]}, None, "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["input", "input"]), None, "two columns named"),
        (pl.Series([1]), None, "cannot be read as a table"),
        ([{"q": "q"}], {"q": "input"}, "Did you mean {'input': 'q'}"),
        ([{"query": "q"}], {"input": "qurey"}, "Did you mean 'query'"),
        ([{"a": {"text": 1}}], {"input": "a.txt"}, "Did you mean 'text'"),
        ([{"a": 1}, {"a": 0}], {"input": lambda row: 1 / row["a"]}, "row 2.*ZeroDivisionError"),
        ([{"a": 1}], {"input": 0}, "must be a header"),
        (CASES, {"input": "x"}, "already cases"),
        ("hrad", None, "Did you mean 'hard'"),
    ],
)
def test_bad_input_names_the_cause(source, columns, message):
    with pytest.raises(InputError, match=message):
        load_cases(source, columns)


def test_endless_or_very_wide_data_is_refused(monkeypatch):
    with pytest.raises(InputError, match="5,000 columns"):
        load_cases([{"input": "q", f"key {number}": 1} for number in range(6000)])
    for module in (files, sources):
        monkeypatch.setattr(module, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        load_cases(itertools.repeat({"input": "q"}))


def test_attempts_at_one_case_are_one_case():
    assert load_cases([{"id": id, "attempt": n, "input": id} for id in "ab" for n in (1, 2)]).ids == [
        "a",
        "b",
    ]


def test_a_runs_table_of_cases_reads_back():
    row = {"case_id": "a", "input": "q", "expected": "x", "trials": 2, "passed": 1, "pass_rate": 0.5}
    case = load_cases(pd.DataFrame([{**row, "forbidden_tool": 1.0}]))[0]
    assert (case.id, case.expected, case.metadata["forbidden_tool"]) == ("a", "x", 1.0)


def test_trials_give_their_cases_once():
    monday, tuesday = load_cases([{"input": "a", "tags": ["t"]}]), load_cases([{"input": "b"}])
    cases = load_cases([Trial(monday, 0, 1), Trial(monday, 0, 2, attempt=2), Trial(tuesday, 0, 1)])
    assert (cases.ids, cases.inputs, cases[0].tags, cases.has_ids) == ([1, 2], ["a", "b"], ["t"], False)


def test_a_subclass_gives_only_the_fields_of_a_case():
    class Outcome(Case):
        passed: bool = False

    for others in ([], [{"input": "r"}]):
        case = load_cases([Outcome("q", passed=True), *others])[0]
        assert (type(case), case.input, case.metadata) == (Case, "q", {})


def test_the_callers_rows_are_not_changed():
    rows = [{"input": "q", "category": "c", "tags": ["t"], "metadata": {"a": 1}, "b": 2}]
    load_cases(rows)
    assert rows == [{"input": "q", "category": "c", "tags": ["t"], "metadata": {"a": 1}, "b": 2}]


@pytest.mark.parametrize("header", ["Expected Answer", "expected_response"])
def test_other_names_for_the_reference_go_before_answer(header):
    (case,) = ae.load_cases([{"question": "2 + 2?", header: "4", "answer": "5"}])
    assert (case.expected, case.metadata) == ("4", {"answer": "5"})


@pytest.mark.parametrize("field", ["forbidden_tools", "must_not_contain"])
@pytest.mark.parametrize(
    "cell",
    ["('rm', 'mv')", "{'rm', 'mv'}", '"rm", "mv"', "“rm”, “mv”", '"rm"; "mv"', "- rm\n- mv", "1. rm\n2. mv"],
)
def test_a_lists_punctuation_is_not_part_of_its_items(field, cell):
    assert getattr(ae.load_cases([{"input": "q", field: cell}])[0], field) == ["rm", "mv"]


def test_a_simulated_user_needs_no_input():
    assert ae.load_cases([{"simulated_user": "wants a refund"}])[0].input in (None, "")


@pytest.mark.parametrize(("cell", "items"), [("('f()', 'x')", ["f()", "x"]), ("()", []), ("set()", [])])
def test_only_an_empty_tuple_or_set_is_an_empty_list(cell, items):
    assert ae.load_cases([{"input": "q", "must_not_contain": cell}])[0].must_not_contain == items
