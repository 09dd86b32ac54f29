"""Keys and auth headers, in the forms that programs print them, reach no report or file."""

import json
import random
import re
import string

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb._util import secrets
from agenteval_nb.tables.columns import occurs, text_column
from agenteval_nb.tables.masked import masked_trials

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
        {"user": "ann", "password": SECRET[:8]},
        {"db": {"adminPassword": SECRET[:8]}},
        f"Server=db;User Id=sa;Password={SECRET[:8]};",
        f"host=db password={SECRET[:8]} dbname=shop",
        f"postgresql://app:{SECRET[:8]}@x@db/shop",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n{SECRET}\n-----END RSA PRIVATE KEY-----",
        f"session eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{SECRET}",
        {"type": "mcp", "authorization": SECRET},
    ],
    ids=range(20),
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


ORDINARY = [
    *(
        '{"password": "must be at least 8 characters"}',
        '{"api_key": "missing"}',
        "the password is SHA-256 hashed",
    ),
    *(
        f'{{"next_page_token": "{SECRET}"}}',
        '{"token": "internationalization"}',
        "token = tokenizer_v2.next_token_id",
    ),
    *("pk_customer_orders_2024", "Authorization: required", '["api_key", "organisation"]', "?key=name"),
    *('api_key = os.environ["K"]', "access_token = response.json()", "api_key=settings.OPENAI_API_KEY"),
    *("sk_customer_dimension_key", "sk-learn-compatible-estimators", '{"prior_authorization": "approved"}'),
    *(
        "def login(user: str, password: str):",
        "connect(user=user, password=password2)",
        "password = hashed_pw1",
    ),
    *(
        "self.password = password",
        "if password == confirm1:",
        'api_key = "YOUR_API_KEY"',
        "api_key: <your key>",
    ),
    *('{"password": {"type": "string"}}', '{"password": "string"}', '{"password": "Password is too short"}'),
    *(
        "Authorization: Bearer {token}",
        "Authorization: Basic authentication is old",
        "Bearer responsibilities",
    ),
    *(
        "postgres://user:${PASSWORD}@db",
        "http://localhost:8000/a@b",
        "PWD=/home/app",
        "Your password is incorrect.",
    ),
    *(
        "export API_KEY=$API_KEY",
        '{"reset_password": "requested"}',
        '{"secret": "apple"}',
        "?key=customer_order_history",
    ),
    *(
        "-----BEGIN PRIVATE KEY----- marks its start",
        'headers = {"api-key": api_key}',
        "The password is case-sensitive",
    ),
]


@pytest.mark.parametrize("text", ORDINARY)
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
    assert secrets.has_hint(text) and occurs(secrets.HINT_PATTERN, text.encode(errors="replace"))
    assert 0 in secrets._possible_starts(text)


def test_a_scorers_name_is_redacted_in_its_version_too(tmp_path):
    scorers = {"asked by ann@example.com": lambda output: 1}
    results = ae.evaluate(str, [{"input": "q"}], scorers=scorers, redact=True, db=tmp_path / "runs.db")
    assert b"ann@example.com" not in everything_of(results, tmp_path)


@pytest.mark.parametrize(
    "frame",
    [
        *(
            "Password={};Server=db",
            "DB_PASSWORD={}",
            "--password={}",
            "/login?user=a&password={}",
            "password = '{}'",
        ),
        *(
            '{{"password": "{}"}}',
            "Driver=x;Uid=sa;Pwd={};",
            "mysql://root:{}@db",
            "curl -s -u admin:{} localhost",
            'login(password="{}")',
        ),
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "swordfish", "Tr0ub4dor!3", "my_secret_password", "$ecrets"])
def test_a_password_is_masked_where_its_place_proves_it(frame, password):
    assert secrets.mask(frame.format(password)) == frame.format("[SECRET]")


def test_generated_keys_are_masked():
    chance = random.Random(0)
    letters = string.ascii_letters + string.digits
    forms = [("sk-proj-", letters + "-_", 100), ("sk-", letters, 48), ("sk-or-v1-", "0123456789abcdef", 64)]
    forms += [
        ("gsk_", letters, 52),
        ("ghp_", letters, 36),
        ("AIza", letters + "-_", 35),
        ("sk_live_", letters, 24),
    ]
    forms += [("AKIA", string.ascii_uppercase + "234567", 16), ("hf_", string.ascii_letters, 34)]
    keys = [
        start + "".join(chance.choices(signs, k=size)) for start, signs, size in forms for _ in range(500)
    ]
    assert [key for key in keys if secrets.mask(f"use {key} now") != "use [SECRET] now"] == []


def test_public_text_survives(data):
    changed = []
    for path in sorted(data.rglob("*")):
        if path.suffix in (".json", ".jsonl", ".csv", ".tsv", ".txt", ".yaml", ".md"):
            lines = path.read_text(errors="replace").splitlines()
            masked = text_column(lines).to_pylist()
            changed += [(path.name, line[:80]) for line, after in zip(lines, masked) if after != line]
    assert changed == []


def test_columns_and_the_reports_count(tmp_path):
    rows = [
        {"input": "a", "authorization": "admin", "password": "hunter2"},
        {"input": "b", "authorization": "guest"},
        {"input": "c"},
    ]
    login = ae.traced(lambda password: "ok", "login")
    results = ae.evaluate(
        lambda q: login(password="hunter2") if q == "c" else q, rows, attempts=1, db=tmp_path / "runs.db"
    )
    for run in (results, ae.load(tmp_path / "runs.db")):
        assert run.to_pandas()["authorization"].tolist()[:2] == ["admin", "guest"]
        assert masked_trials(run._tables) == 2
    assert b"hunter2" not in everything_of(results, tmp_path)


@pytest.mark.parametrize(
    "unit", ["sk-", "password=", "password: a", "eyJ", "://a:", "Bearer ", "api_key='", "\\"]
)
def test_long_repetitive_text_is_searched_to_its_end(unit):
    assert secrets.mask(f"{unit * 20_000} \n sk-{SECRET}").endswith("[SECRET]")


@pytest.mark.parametrize(
    "frame",
    [
        *('{{"token": "{}"}}', '{{"github_token": "{}"}}', "SLACK_BOT_TOKEN={}", "AZURE_OPENAI_KEY={}"),
        *("JWT_SECRET={}", "API key: {}", "<password>{}</password>", "{{'MISTRAL_KEY': '{}'}}"),
    ],
)
def test_a_random_value_is_masked_under_a_weaker_name(frame):
    text = frame.format(SECRET)
    assert secrets.mask(text) == text_column([text])[0].as_py() == frame.format("[SECRET]")
    assert secrets.mask_value({"token": SECRET, "sort_key": SECRET}) == {
        "token": "[SECRET]",
        "sort_key": SECRET,
    }


def test_a_password_is_masked_whole():
    assert secrets.mask(json.dumps({"password": "o'Neil99"})) == '{"password": "[SECRET]"}'
    assert secrets.mask("Server=db;Password=Ab1&Zz99qq;User=sa") == "Server=db;Password=[SECRET];User=sa"
