"""Editing, comparing and saving a set of cases."""

import json

import openpyxl
import pytest

import agenteval_nb as ae

ROWS = [
    {"id": "a", "input": "Bond's number?", "expected": "007", "category": "films", "author": "QA"},
    {
        "id": "b",
        "input": 'Say "é",\nthen =1+1',
        "expected": "no",
        "must_not_contain": ["a, b"],
        "tags": ["x"],
    },
    {"id": "c", "input": "=A1", "choices": ["1", "x; y"], "relevant_docs": {"d1": 2}, "max_cost_usd": 0.5},
]


@pytest.fixture
def cases():
    return ae.load_cases(ROWS)


def test_update_returns_a_new_set_and_diff_names_the_change(cases):
    edited = cases.update("a", expected="7", category="spies").update("b", must_not_contain=None)
    assert (edited[0].expected, edited[0].tags, edited[0].metadata) == ("7", ["spies"], {"author": "QA"})
    assert cases == ae.load_cases(ROWS) and not cases.diff(ROWS)
    changed = edited.diff(cases).changed
    assert changed["a"]["expected_output"] == ("007", "7")
    assert changed["b"] == {"must_not_contain": (["a, b"], None)}


@pytest.mark.parametrize(
    "edit, words",
    [
        (lambda cases: cases.update("z", expected=1), "no case with the id 'z'"),
        (lambda cases: cases.drop(["a", 9]), "no case with the id '9'"),
        (lambda cases: cases.update("a", expcted=1), "expcted"),
        (lambda cases: cases.update("a", max_turns=0), "max_turns"),
        (lambda cases: cases.update("a", id="b"), "the same id"),
        (lambda cases: cases.update("a", input=None), "must have an input"),
    ],
)
def test_a_wrong_edit_is_refused(cases, edit, words):
    with pytest.raises(ae.InputError, match=words):
        edit(cases)


def test_add_leaves_out_duplicates_and_renames_clashes(cases):
    more = cases.add([ROWS[0], {"id": "b", "input": "new"}, {"id": "d", "input": "new"}]).add([]).add(ROWS)
    assert more.ids == ["a", "b", "c", "b-2"] and more.diff(cases).added == ["b-2"]
    assert cases.add([{"input": "Bond's number?", "expected": "7"}]).ids[-1] == 4


def test_adding_trials_does_not_bring_back_a_corrected_reference():
    cases = ae.load_cases([{"input": "a", "expected": "?"}, {"input": "b", "expected": "B"}])
    results = ae.evaluate(str.upper, cases, attempts=2)
    fixed = cases.update(1, expected="A")
    assert fixed.add(results.failures()) == fixed == fixed.add(results.cases)
    assert ae.load_cases([{"input": "z"}]).add(iter(results.trials)).ids == [1, 2, 3]
    assert ae.evaluate(str.upper, fixed, attempts=1).pass_rate == 1


def test_a_dropped_id_is_not_given_again():
    cases = ae.load_cases([{"id": number, "input": str(number)} for number in (1, 2)])
    diff = cases.drop(2).add([{"input": "new"}]).diff(cases)
    assert (diff.added, diff.removed, diff.changed) == ([3], [2], {})


def test_cases_without_ids_are_compared_by_what_they_ask(tmp_path):
    cases = ae.load_cases([{"input": text, "expected": text} for text in "abc"])
    path = cases.drop(1).update(3, expected="C").save(tmp_path / "cases.jsonl")
    diff = ae.load_cases(path).diff(cases)
    assert (diff.added, diff.removed, diff.changed) == ([], [1], {2: {"expected_output": ("c", "C")}})
    assert cases.update(2, input="B").diff(cases).changed == {2: {"input": ("b", "B")}}


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv", "tsv", "xlsx", "parquet"])
def test_saved_cases_read_back_the_same(cases, tmp_path, suffix):
    cases = cases.update("b", metadata={"input": "a field's name"}, evaluators=[{"name": "contains"}])
    assert not ae.load_cases(cases.save(tmp_path / f"cases.{suffix}")).diff(cases)


def test_a_file_that_cannot_hold_the_cases_is_left_alone(cases, tmp_path):
    path = cases.save(tmp_path / "cases.csv")
    before = path.read_bytes()
    assert before.decode("utf-8-sig").startswith("id,input,expected,category,author,")
    with pytest.raises(ae.InputError, match=r"the input of case 'a' would read back .* \.jsonl"):
        cases.update("a", input={"city": "Lima"}).save(path)
    assert path.read_bytes() == before


def test_saving_over_a_suite_keeps_its_name_and_version(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text("name: spies\nversion: 1.10\ncases:\n- {id: a, input: q, metadata: {by: QA}}\n")
    ae.load_cases(path).update("a", expected="007").save(path)
    suite = ae.load_suite(path)
    assert (suite.name, suite.version, suite.cases[0].expected) == ("spies", "1.10", "007")
    held = tmp_path / "held.json"
    held.write_text(json.dumps({"licence": "MIT", "examples": [{"input": "q"}]}))
    ae.load_cases(held).update(1, expected=4).save(held)
    assert json.loads(held.read_text()) == {"licence": "MIT", "examples": [{"input": "q", "expected": 4}]}


def test_saving_does_not_lose_a_workbooks_other_sheets(cases, tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("notes")
    book.save(tmp_path / "cases.xlsx")
    with pytest.raises(ae.InputError, match="several sheets"):
        cases.save(tmp_path / "cases.xlsx")


MASKED = [
    {"input": "Use sk-proj-Zx81Qm27Lk09Pw45Tr63Vb12Nc78Hd34", "expected": "ok"},
    {"input": "Hello", "expected": "help@example.org"},
]


@pytest.mark.parametrize("redact, mark", [(False, "SECRET"), (True, "EMAIL")])
@pytest.mark.parametrize(
    "cases_of",
    [
        lambda run: run.cases,
        lambda run: run.failures(),
        lambda run: [trial.case.model_copy(deep=True) for trial in run.trials],
        lambda run: [*run.cases, {"id": "x", "input": "more"}],
        lambda run: ae.load_cases(run.cases)[:1],
        lambda run: run.to_pandas(),
    ],
)
def test_placeholders_are_not_run(tmp_path, redact, mark, cases_of):
    run = ae.evaluate(str, [MASKED[redact]], attempts=1, redact=redact)
    asked = []
    for source in [ae.load(run.save(tmp_path / "run.json")), *[run] * redact]:
        with pytest.raises(ae.InputError, match=rf"\[{mark}\].*original cases"):
            ae.evaluate(asked.append, cases_of(source))
    assert asked == []


def test_masked_cases_can_be_mended_and_text_like_a_placeholder_runs(tmp_path):
    rows = [MASKED[0], {"input": "[EMAIL]", "expected": "[EMAIL]"}]
    cases = ae.load_cases(ae.load(ae.evaluate(str, rows, attempts=1).save(tmp_path / "run.json")).cases)
    for use in (lambda: cases.save(tmp_path / "c.jsonl"), lambda: ae.load_cases(ROWS).add(cases)):
        with pytest.raises(ae.InputError, match="placeholder"):
            use()
    assert ae.evaluate(str, cases.update(1, input="ok"), attempts=1).pass_rate == 1
    assert ae.evaluate(str, [{"input": "[SECRET]", "expected": "[SECRET]"}], attempts=1).pass_rate == 1
