import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agenteval_nb._util.errors import InputError
from agenteval_nb._util.validation import Validated
from agenteval_nb.datasets.formats.documents import read_document, read_model
from agenteval_nb.datasets.suites import load_samples, load_suite
from agenteval_nb.model.suite import TestSuite

SUITE = """
name: 2024
version: 1.10
cases:
  - &base
    id: 007
    name: no
    expected_output: 1.10
    tags: [2024-02-01, 12:30, true]
    max_latency_ms: 1_500
    forbidden_tools:
    output_json_schema: {type: object, maxProperties: 3, additionalProperties: false}
    expected_tool_arguments: {refund: {id: 4, amount: 1.50, country: NO, zip: 01234}}
    evaluators:
      - {name: numeric_diff, threshold: 0.50, required: no, config: {rel_tol: 1e-3, reference: 007}}
      - {name: regex_match, config: {pattern: 42, full_match: no}}
  - {<<: *base, id: 2, expected_output: 4}
  - {id: 3, expected_output: null}
"""


def test_yaml_text_stays_text_and_numbers_stay_numbers(write):
    suite = load_suite(write("suite.yaml", SUITE))
    first, second, third = suite.cases
    assert (suite.name, suite.version) == ("2024", "1.10")
    assert (first.id, first.name, first.expected, first.max_latency_ms) == ("007", "no", "1.10", 1500)
    assert (first.tags, first.forbidden_tools) == (["2024-02-01", "12:30", "true"], [])
    assert first.output_json_schema == {"type": "object", "maxProperties": 3, "additionalProperties": False}
    assert first.expected_tool_arguments == {
        "refund": {"id": 4, "amount": 1.5, "country": "NO", "zip": "01234"}
    }
    assert [(each.threshold, each.required, each.config) for each in first.evaluators] == [
        (0.5, False, {"rel_tol": 0.001, "reference": "007"}),
        (1, True, {"pattern": "42", "full_match": False}),
    ]
    assert (second.id, second.expected, second.tags, third.expected) == (2, "4", first.tags, None)


def test_the_conformance_suites_read_from_json_and_yaml(shared, write):
    for line in (shared / "conformance" / "suites.jsonl").read_text().splitlines():
        row = json.loads(line)
        for suffix, dump in (("json", json.dumps), ("yaml", yaml.safe_dump)):
            assert load_suite(write(f"a.{suffix}", dump(row["suite"]))) == TestSuite(**row["suite"])
            samples = load_samples(write(f"b.{suffix}", dump(row["samples"])))
            assert [s.model_dump(exclude_unset=True) for s in samples] == row["samples"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab07 .:-#no\n"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1"), inner, max_size=3),
)


@given(JSON)
def test_what_pyyaml_wrote_comes_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_text(yaml.safe_dump([value]))
    assert read_document(path) == [value]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
BAD = [
    ("a.yaml", BOMB, "aliases repeat more than"),
    ("a.yaml", CHAIN, "nested more than 100"),
    ("a.yaml", "a: &a [*a]", "line 1: the alias"),
    ("a.yaml", "[" * 101 + "]" * 101, "nested more than 100"),
    ("a.yaml", "[" * 100_000, "nest"),
    ("a.yaml", "a: 1\nb: 2\na: 3", "line 3: the key 'a' appears twice"),
    ("a.yaml", "a: 1\n---\nb: 2", "only one"),
    ("a.yaml", "a: !!python/name:os.getcwd", "tag.*not supported"),
    ("a.yaml", "a: 1\nb: c: d", "line 2: this is not valid YAML"),
    ("a.yaml", "a: é\nb: \x07", "line 2: this is not valid YAML"),
    ("a.yaml", "a: {{name}}", "Put quotes"),
    ("a.yaml", " \n", "empty"),
    ("a.json", "[" * 101 + "]" * 101, "nested more than 100"),
    ("a.json", "[" * 100_000, "nested more than 100"),
    ("a.json", '{"a": {"a": "}"},\n"a": 2}', "line 2: the key 'a' appears twice"),
    ("a.json", '{\n"a": 1\n"b": 2}', "line 3, column 1"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_document(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_document(write(name, content))


def test_the_limits_themselves(write):
    for name in ("a.json", "a.yaml"):
        assert read_document(write(name, "[" * 100 + "1" + "]" * 100))
    path = write("large.yaml", "")
    with path.open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(InputError, match="the limit is 50,000,000"):
        read_document(path)


class Limits(Validated):
    floor: float | None = 1
    by_tag: dict[str, float] = {}  # noqa: RUF012


def test_read_model_names_file_and_field(write):
    limits = read_model(write("a.yml", "floor: null\nby_tag: {no: 0.90, 2024: 1}"), Limits)
    assert (limits.floor, limits.by_tag) == (None, {"no": 0.9, "2024": 1})
    for text, message in [("flor: 1", "Did you mean 'floor'"), ("floor: 0,9", "floor: "), ("- 1", "fields")]:
        with pytest.raises(InputError, match=f"a.yml: .*{message}"):
            read_model(write("a.yml", text), Limits)


def test_samples_in_each_form(write):
    sample = {"case_id": "007", "output": "1.10", "trace": {"total_latency_ms": 5}}
    for name, text in [
        ("a.json", json.dumps({"samples": [sample]})),
        ("a.jsonl", f"\n{json.dumps(sample)}\n"),
        ("a.yaml", "- {case_id: 007, output: 1.10, trace: {total_latency_ms: 5}}"),
    ]:
        assert [s.model_dump(exclude_unset=True) for s in load_samples(write(name, text))] == [sample]


def test_a_trace_adapter_and_bad_samples(write):
    path = write("a.yaml", "- {case_id: a, output: x, trace: {seconds: 2}}")
    [sample] = load_samples(path, lambda raw: {"total_latency_ms": raw["seconds"] * 1000})
    assert sample.trace.total_latency_ms == 2000
    with pytest.raises(InputError, match="sample 1: trace_adapter raised KeyError"):
        load_samples(path, lambda raw: raw["ms"])
    with pytest.raises(InputError, match="line 2: output"):
        load_samples(write("a.jsonl", '\n{"case_id": "a"}'))
