"""Keys and auth headers, in the forms that programs print them, reach no report or file."""

import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb._util import secrets

SECRET = "a1B2c3D4" * 3


def everything_of(results, folder):
    for suffix in ("json", "html", "csv", "xml", "md", "txt"):
        results.save(folder / f"run.{suffix}")
    shown = results._repr_html_() + repr(list(results.trials))
    return shown.encode() + b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(
    "value",
    [
        {"text": f"key:\nsk-proj-{SECRET}"},
        {"Authorization": SECRET},
        [(b"x-api-key", SECRET.encode())],
        {"x-api-key": SECRET.encode()},
        [("Authorization", f"Basic {SECRET}")],
        {"x-api-key": [SECRET]},
        {"Cookie": f"theme=dark; session={SECRET}"},
        {"Ocp-Apim-Subscription-Key": SECRET},
        f"GET /v1/models?key={SECRET}",
        f"AWS_SECRET_ACCESS_KEY={SECRET}",
        f"Incorrect key provided: sk_prod_{SECRET}",
        f"redis://:{SECRET}@localhost:6379",
    ],
    ids=range(12),
)
def test_as_an_output_an_argument_and_an_error(value, tmp_path):
    def agent(form):
        ae.traced(lambda headers: None, "fetch")(value)
        if form == "raised":
            raise ValueError(repr(value))
        return value if form == "returned" else json.dumps(value, default=bytes.decode)

    cases = [{"input": form, "expected": "x"} for form in ("raised", "returned", "dumped")]
    results = ae.evaluate(agent, cases, attempts=1, db=tmp_path / "runs.db")
    assert SECRET[:8].encode() not in everything_of(results, tmp_path)


def test_whatever_a_secret_key_or_setting_holds(tmp_path):
    config = {"OPENAI_KEY": SECRET, "db": {"password": "p@ss!"}, "sort_key": "date"}
    results = ae.evaluate(lambda q: {"api_key": "p@ss!"}, [{"input": "q", "expected": "x"}], config=config)
    everything = everything_of(results, tmp_path)
    assert (SECRET.encode() in everything, b"p@ss!" in everything) == (False, False)
    assert results.experiment.config["sort_key"] == "date"


@pytest.mark.parametrize(
    "text", ["pk_customer_orders_2024", "Authorization: required", '["api_key", "organisation"]', "?key=name"]
)
def test_what_only_looks_like_one_is_kept(text):
    assert ae.evaluate(str, [{"input": text}]).to_pandas()["output"][0] == text


def test_personal_numbers_held_as_floats_or_nested(tmp_path):
    frame = pd.DataFrame(
        {"phone": [4155550132, None], "card": [4111111111111111, None], "weight": [2.0, None]}
    )
    frame["input"] = [{"phone": {"home": "4155550132"}}, "4111111111111111.0 or 415-555-0132x12"]
    results = ae.evaluate(json.dumps, frame, redact=True, db=tmp_path / "runs.db")
    everything = everything_of(results, tmp_path)
    assert [number for number in (b"4155550132", b"555-0132", b"41111111") if number in everything] == []
    assert results.to_pandas()["weight"][0] == 2


def test_a_placeholder_is_not_graded_when_read_back(tmp_path):
    rows = [{"input": "q", "expected": "a@example.com", "output": "b@example.com"}]
    results = ae.evaluate_recorded(rows, redact=True)
    with pytest.raises(ae.InputError, match="was masked when the run was saved"):
        ae.evaluate_recorded(results.save(tmp_path / "run.csv"))
    loaded = ae.load(
        ae.evaluate_recorded([{**rows[0], "expected": "b"}], redact=True).save(tmp_path / "run.json")
    )
    assert loaded.rescore(extract=r"(\w+)@").counts["score_error"] == 1


@given(st.from_regex(re.compile(secrets.SECRET_PATTERN, re.ASCII), fullmatch=True))
@settings(max_examples=300)
def test_the_quick_look_before_masking_misses_nothing(text):
    assert secrets.PLACEHOLDER in secrets.mask(text)


def test_a_scorers_name_is_redacted_in_its_version_too(tmp_path):
    scorers = {"asked by ann@example.com": lambda output: 1}
    results = ae.evaluate(str, [{"input": "q"}], scorers=scorers, redact=True, db=tmp_path / "runs.db")
    assert b"ann@example.com" not in everything_of(results, tmp_path)
