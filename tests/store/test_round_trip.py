"""What is saved comes back the same, and what is malformed is refused with its place."""

import copy
import dataclasses
import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb.api.loading import results_of
from agenteval_nb.store import json_file
from agenteval_nb.store.sqlite import rows

TABLES = ("trials", "cases", "scores", "spans")
FIXTURES = Path(__file__).parent / "fixtures"
KEY = "sk-" + "a1B2" * 6


class Invoice(pydantic.BaseModel):
    total: float


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return value


ODD = [
    *(
        "a",
        3,
        ["x"],
        {"k": 1},
        None,
        b"\xff",
        "ok \ud83d",
        2**70,
        Invoice(total=1.5),
        "nul\0",
        "",
        -0.0,
        1e308,
    ),
    *(float("nan"), float("inf"), {1: {2, 3}}, (1, 2), np.arange(3), np.float32(0.5), 10**5000, nested(300)),
    *(datetime.date(2024, 2, 29), "Was $40 </td><b>", "=1+1", "'); DROP TABLE runs; --", True),
]
texts = st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.sampled_from(ODD[:10]) | texts | st.integers() | st.floats() | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


def run_of(outputs, folder, **options):
    def agent(case):
        output = outputs[case.metadata["place"]]
        with ae.llm_call() as call:
            call.tokens(np.int64(10), 2)
        ae.traced(lambda value: value, "echo")(output)
        if output == 3 if type(output) is int else False:
            raise ValueError("three \udc00")
        return output

    def detailed(case, trial):
        return ae.Score("detailed", np.float64(0.5), np.True_, "why", metadata={"saw": trial.output})

    cases = [
        {"input": [value], "expected": value, "tags": ["t"], "metadata": {"place": at, "odd": value}}
        for at, value in enumerate(outputs)
    ]
    return ae.evaluate(
        agent,
        cases,
        attempts=2,
        scorers=[detailed],
        model="m",
        price=(1, 2),
        db=folder / "runs.db",
        **options,
    )


def assert_same(loaded, saved):
    for table in TABLES:
        assert loaded.to_arrow(table).equals(saved.to_arrow(table)), table
    assert loaded.experiment == saved.experiment
    assert loaded.summary == saved.summary


def assert_round_trips(results, folder):
    assert_same(ae.load(folder / "runs.db"), results)
    assert_same(ae.load(results.save(folder / "run.json")), results)


@pytest.mark.parametrize("options", [{}, {"extract": "(.)"}, {"redact": True}])
def test_odd_values_come_back_in_all_four_tables(tmp_path, options):
    assert_round_trips(run_of(ODD, tmp_path, **options), tmp_path)


@settings(max_examples=30)
@given(st.lists(values, min_size=1, max_size=4))
def test_any_values_come_back_in_all_four_tables(tmp_path_factory, outputs):
    folder = tmp_path_factory.mktemp("run")
    assert_round_trips(run_of(outputs, folder), folder)


def test_every_field_of_a_trial_score_span_and_case_is_stored():
    from agenteval_nb.store.format import trials as stored

    def names(kind):
        return {field.name for field in dataclasses.fields(kind)}

    assert names(ae.Score) == {*stored._SCORE, "scale"}
    assert names(ae.Span) == set(stored._SPAN)
    assert names(ae.Trial) == {*stored._TRIAL, *stored._OWN, *stored._PARTS, "cases"}


def test_every_entry_point_saves(tmp_path):
    db = tmp_path / "runs.db"
    case = ae.Case(
        "q", "a", id="one", max_latency_ms=float("inf"), evaluators=[ae.EvaluatorConfig(name="valid_json")]
    )
    suite = ae.TestSuite(name="suite", cases=[case, ae.Case("r", id="two")])
    trace = {
        "trace_id": "t",
        "estimated_cost_usd": 0.5,
        "spans": [{"tool_name": "s", "attributes": {"a": 1}}],
    }
    recorded = [
        {"id": "a", "attempt": n, "input": f"q{n}", "expected": "x", "output": "x", "n": n} for n in (0, 1)
    ]
    for results in (
        ae.Eval(
            "eval", [{"input": "a", "expected": "A"}], str.upper, [ae.equals], print_results=False, db=db
        ),
        ae.evaluate_suite(suite, [{"case_id": "one", "output": "a", "trace": trace}], db=db),
        ae.run_live_suite(suite, ae.PythonTarget(lambda question: "a"), db=db),
        ae.evaluate_recorded(recorded, db=db),
        ae.start(str, "hard", sample=7, db=db).wait(),
    ):
        loaded = ae.load(db, results.id)
        assert_same(loaded, results)
        assert list(loaded._record.cases) == list(results._record.cases)
        assert loaded._record.cases.has_ids == results._record.cases.has_ids


def test_large_runs_are_split_into_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BATCH_BYTES", 300)
    monkeypatch.setattr(rows, "BATCH_ROWS", 3)
    assert_round_trips(run_of(ODD, tmp_path), tmp_path)


def test_labels_and_subsets_are_kept(tmp_path):
    results = run_of(["a", "b", 3], tmp_path)
    results.label(1, True, "first")
    results.label(1, False, "second thoughts")
    for source in (tmp_path / "runs.db", results.save(tmp_path / "run.json")):
        assert ae.load(source).labels.equals(results.labels)
    part = results.where(status="error")
    assert_same(ae.load(part.save(tmp_path / "part.json")), part)


@pytest.mark.parametrize("padding", [0, 10_000])
@pytest.mark.parametrize(
    "value", [KEY, f"line\n{KEY}", f"\x01{KEY}", {"api_key": "a1B2" * 2}, {"myApiKey": "a1B2" * 3}, {KEY: 1}]
)
def test_secrets_are_in_no_stored_byte(tmp_path, value, padding):
    def agent(question):
        return ae.traced(lambda given: given, "echo")(value)

    cases = [{"id": KEY, "input": value, "expected": "x"}, {"id": KEY + "2", "input": "." * padding}]
    scorers = [lambda output: (1, "." * padding)]
    results = ae.evaluate(agent, cases, scorers=scorers, config={"k": value}, db=tmp_path / "runs.db")
    results.save(tmp_path / "run.json")
    for file in tmp_path.iterdir():
        assert b"a1B2" not in file.read_bytes(), file
    assert len(set(ae.load(tmp_path / "runs.db").to_pandas()["case_id"])) == 2


@pytest.fixture(scope="module")
def encoded():
    return json.loads((FIXTURES / "format-1.json").read_bytes())


def parse(plain):
    return json_file.parse_run(json.dumps(plain).encode(), "upload")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 3, "has format 3.*Upgrade"),
        ("format", "other", "not a saved run"),
        ("experiment.id", "../x", "experiment.id must be"),
        ("experiment.planned_trials", 99, "marked completed with 8 of 99"),
        ("experiment.created_at", "yesterday", "created_at must be"),
        ("experiment.attempts", "many", "experiment.attempts"),
        ("cases.tags.0", 5, "cases.tags.0"),
        ("cases.id.1", "sum", "same id"),
        ("cases.input", [], "has 4 values, but input has 0"),
        ("trials.row.0", 4, r"trials.row\[0\] must be from 0 to 3"),
        ("trials.row.0", 3, "not in the order of their cases"),
        ("trials.id.1", 1, "same id"),
        ("trials.status.2", "great", "no status"),
        ("trials.latency_ms.3", "fast", r"trials.latency_ms\[3\] must be a number"),
        ("trials.scores.value.0", 7, "must be between 0 and 1"),
        ("trials.score_count.0", 0, "adds up to"),
        ("trials.score_index.0", -1, "score_index"),
        ("trials.spans.surprise", [], "unknown field, 'surprise'"),
        ("labels.passed.0", "yes", "true or false"),
    ],
)
def test_a_malformed_run_is_refused_with_its_place(encoded, path, value, message):
    plain = holder = copy.deepcopy(encoded)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    with pytest.raises(ae.InputError, match=f"^upload.*{message}"):
        parse(plain)


def places(plain, depth=0):
    keys = plain if type(plain) is dict else range(min(1, len(plain))) if type(plain) is list else ()
    for key in keys:
        yield plain, key
        yield from places(plain[key], depth + 1)


def test_no_single_change_gives_anything_but_a_refusal_or_a_usable_run(encoded):
    plain, refused = copy.deepcopy(encoded), 0
    for holder, key in list(places(plain)):
        original = holder[key]
        for wrong in (None, -1, "x", [[]], {"a": 1}, 10**400):
            holder[key] = wrong
            try:
                results = results_of(parse(plain))
            except ae.InputError:
                refused += 1
                continue
            assert all(results.to_arrow(table) is not None for table in TABLES) and results.summary
        holder[key] = original
    assert refused > 500


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "EOF"),
        (b'{"format": "agenteval-nb", ', "line 1"),
        (b"[" * 100_000, "deeper than 200"),
        (b'{"a": NaN}', "line 1"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"pass_rate": 1}', "only a run's summary"),
    ],
)
def test_what_is_not_a_run_is_refused(data, message):
    with pytest.raises(ae.InputError, match=message):
        json_file.parse_run(data, "file")


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(json_file.MAX_BYTES + 1)
    with pytest.raises(ae.InputError, match="the limit is"):
        ae.load(tmp_path / "huge.json")


def test_a_file_saved_again_by_an_editor_loads(tmp_path, encoded):
    text = json.dumps(encoded, indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "RUN.JSON").write_bytes(text.encode("utf-8-sig"))
    assert (
        ae.load(tmp_path / "RUN.JSON").to_arrow("spans").equals(results_of(parse(encoded)).to_arrow("spans"))
    )


@pytest.mark.parametrize("name", ["format-1.json", "format-1.sqlite"])
def test_files_of_format_1_still_open(tmp_path, name):
    results = ae.load(shutil.copy(FIXTURES / name, tmp_path))
    assert (results.name, results.status, results.pass_rate) == ("format-1", "completed", 0.5)
    assert results.cost == pytest.approx(8 * (100 * 1 + 20 * 2) / 1e6)
    assert [trial.status for trial in results.trials][::2] == ["passed", "failed", "error", "passed"]
    assert [trial.answer for trial in results.trials][::2] == ["4", "Zürich", None, "bye"]
    assert results.trials[0].tool_calls[0].arguments == {"query": "2 + 2?"}
    assert results.trials[6].transcript[0] == {"role": "user", "content": "hello"}
    assert results.cases[1].metadata == {"level": 2}
    assert results.labels["note"].tolist() == ["Bern is right"]
