import contextlib
import csv
import datetime
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenteval_nb._util.errors import InputError
from agenteval_nb.datasets.formats import excel as workbooks
from agenteval_nb.datasets.load import load_cases
from agenteval_nb.datasets.recorded.load import load_recorded
from agenteval_nb.datasets.suites import load_samples, load_suite

CLEAN = 'input,expected,max_cost_usd\n"Hi, you",007,0.5\nSodium?,NA,1.25\n'
ROWS = [
    {"input": "Hi, you", "expected": "007", "max_cost_usd": 0.5},
    {"input": "Sodium?", "expected": "NA", "max_cost_usd": 1.25},
]
LINES = "\n".join(map(json.dumps, ROWS))
SAVED = {
    "clean.csv": CLEAN,
    "BOM.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": "Question;Expected Output;Max cost (USD)\nHi, you;007;0,5\nSodium?;NA;1,25",
    "hint.csv": "sep=|\ninput|expected|max_cost_usd\nHi, you|007|0.5\nSodium?|NA|1.25",
    "tabs.csv": "input\texpected\tmax_cost_usd\nHi, you\t007\t0.5\nSodium?\tNA\t1.25",
    "spaced.csv": 'input, expected, max_cost_usd\n"Hi, you", 007, 0.5\nSodium?, NA, 1.25',
    "title.csv": "Prompt,,\nExported; by hand, today\n\n" + CLEAN + ",,\n\n",
    "padded.csv": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "joined.csv": CLEAN.replace("Sodium", "input,expected,max_cost_usd\nSodium"),
    "clean.jsonl": "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
    "lines.json": LINES,
    "list.jsonl": json.dumps(ROWS, indent=1),
    "held.json": json.dumps({"canary": "x", "authors": [{"name": "n"}], "examples": ROWS}),
    "pandas.json": pd.DataFrame(ROWS).to_json(),
    "suite.json": json.dumps({"name": "s", "cases": ROWS}),
    "clean.yml": "- {input: 'Hi, you', expected: 007, max_cost_usd: 0.50}\n"
    "- {input: 'Sodium?', expected: NA, max_cost_usd: 1.25}",
    "clean.parquet": pd.DataFrame(ROWS, index=[5, 9]).to_parquet(index=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, name):
    path = write(name, SAVED[name])
    cases = load_cases(path)
    assert [case.model_dump() for case in cases] == [case.model_dump() for case in load_cases(ROWS)]
    assert cases.name == str(path)


BAD = [
    ("a.csv", "", "no cases"),
    ("a.csv", "input,expected\n", "no cases"),
    ("a.csv", "input\nq\nCafé".encode("latin-1"), "line 3: this is not UTF-8"),
    ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
    ("a.csv", CLEAN.encode("utf-16-le"), "not UTF-8"),
    ("a.csv", 'input,expected\n"two\nlines",a\nHi, you,b', "line 4: the cell 'b' has no header"),
    ("a.csv", "input,expected,\nHi, you,b", "line 2: the cell 'b' has no header"),
    ("a.csv", 'input,expected\nq,a\n"open,b\nr,c', "line 3: a quoted cell"),
    ("a.tsv", 'input\texpected\n"open\nq\ta', "line 2: a quoted cell"),
    ("a.csv", "input,expected\nq,a\nMade by a tool", "line 3: 'Made by a tool' is one cell"),
    ("a.csv", "input,expected\n,a", "line 2, column 'input'"),
    ("a.csv", "input,input\na,b", "two columns named 'input'"),
    ("a.csv", "Frage;Antwort\na;b", "no input column.*'Frage', 'Antwort'"),
    ("a.csv", "word,meaning\ncat,animal\nquestion,query", "could be the header"),
    ("a.csv", "Prompt,v2\ninput,expected\nq,a", "could be the header"),
    ("a.csv", 'input,max_latency_ms\nq,"1,500"', "line 2, column 'max_latency_ms'.*1500 or 1.5"),
    ("a.csv", "input;max_latency_ms\nq;1.500", "1.5 or 1500"),
    ("a.csv", "id,input\n1,a\n\n1,b", "line 4.*repeated from line 2"),
    ("a.jsonl", '{"input": 1}\n\n{"input": }', "line 3, column 11"),
    ("a.jsonl", '{"input": 1}\n{"input": 1, "input": 2}', "line 2: the key 'input' appears twice"),
    ("a.jsonl", '{"input": 1}\n[1]', "line 2: expected named fields"),
    ("a.jsonl", '{"input": ' + "9" * 5000 + "}", "too many digits"),
    ("a.json", '{"train": [{"input": 1}], "test": [{"input": 2}]}', "both 'train' and 'test'"),
    ("a.json", "3", "expected a list of rows"),
    ("a.yaml", "- input: a\n- input: b\n  max_turns: many", "row 2, column 'max_turns'"),
    ("a.yaml", "name: s\ncases:\n- {id: a, forbiden_tools: [x]}", "Did you mean 'forbidden_tools'"),
    ("a.xlsx", CLEAN, "cannot be read as an .xlsx"),
    ("a.parquet", CLEAN, "cannot be read as Parquet"),
    ("a.xls", CLEAN, "Save it as one of"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_file_is_named_with_place_and_cause(write, name, content, message):
    path = write(name, content)
    with pytest.raises(InputError, match=message) as raised:
        load_cases(path)
    assert str(raised.value).startswith(str(path))


def test_a_missing_file_suggests_its_neighbour(write):
    path = write("cases.csv", CLEAN)
    with pytest.raises(InputError, match=r"no such file. Did you mean 'cases.csv'"):
        load_cases(path.with_name("case.csv"))
    with pytest.raises(InputError, match="a folder"):
        load_cases(path.parent)


def test_other_cells_settle_an_ambiguous_number(write):
    cases = load_cases(write("a.csv", "input;max_latency_ms\na;1.500\nb;2,5\nc;1,250"))
    assert [case.max_latency_ms for case in cases] == [1500, 2.5, 1.25]


def test_ids_are_numbers_only_if_all_are(write):
    assert load_cases(write("a.csv", "id,input\n0,a\n2.0,b")).ids == [0, 2]
    assert load_cases(write("a.csv", "id,input\n007,a\n7,b")).ids == ["007", "7"]


def test_tabs_without_quoting_and_very_long_cells(write):
    assert load_cases(write("a.tsv", 'input\tideal\n"Go" she said\ta')).inputs == ['"Go" she said']
    assert len(load_cases(write("a.csv", "input,ideal\n" + "x" * 500_000 + ",a")).inputs[0]) == 500_000


def test_yaml_rows_keep_text(write):
    text = "- {id: 010, input: 21, ideal: no, version: 1.10, level: 2, day: 2024-02-01, tags: [1.10], name: }"
    case = load_cases(write("a.yaml", text))[0]
    assert (case.id, case.input, case.expected, case.tags) == ("010", 21, "no", ["1.10"])
    assert case.metadata == {"version": "1.10", "level": 2, "day": "2024-02-01"}


def workbook(path, *sheets, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "shown_as", "text"),
    [
        (42.0, "General", "42"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1.125, "0.00", "1.125"),
        (0.07, "0%", "7%"),
        (1, "0%", "100%"),
        (False, "General", "FALSE"),
        (datetime.date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime.time(12, 30), "h:mm", "12:30"),
    ],
)
def test_excel_cells_read_as_text(tmp_path, value, shown_as, text):
    rows = [["My cases"], [], ["Input", "Expected"], ["q", value]]
    path = workbook(
        tmp_path / "a.xlsx", [["Notes"]], rows, change=lambda s: setattr(s["B4"], "number_format", shown_as)
    )
    assert load_cases(path).expected == [text]


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    rows = [["input", "expected"], ["a", "yes"], ["b"], ["c"]]
    path = workbook(tmp_path / "a.xlsx", rows, change=lambda sheet: sheet.merge_cells("B2:B3"))
    assert load_cases(path).expected == ["yes", "yes", None]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[["input", "expected"], ["q", "=1+1"]]], "cell B2: the formula has no saved value"),
        ([[["input", "expected"], ["q", "#REF!"]]], "cell B2: it holds the error #REF!"),
        ([[["input"], ["q"]]] * 2, "'Sheet1' and 'Sheet2' both hold cases"),
    ],
)
def test_a_bad_workbook(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        load_cases(workbook(tmp_path / "a.xlsx", *sheets))


def test_a_workbook_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        load_cases(workbook(tmp_path / "a.xlsx", [["input"], ["q"]]))


CELL = st.text("ab ,;|\t\n\"'7é", min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("input", "expected"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    cases = load_cases(path)
    assert list(zip(cases.inputs, cases.expected)) == rows


@given(st.sampled_from(sorted(SAVED)), st.integers(0, 200), st.text('{}[]",:;\n\t-&*!<0', max_size=3))
def test_a_damaged_file_loads_or_raises_input_error(tmp_path_factory, name, place, damage):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    place %= len(content)
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:place] + damage.encode() + content[place + 1 :])
    for load in (load_cases, load_recorded, load_suite, load_samples):
        with contextlib.suppress(InputError):
            assert load(path) is not None
