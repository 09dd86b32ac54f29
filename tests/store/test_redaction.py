"""`redact=True` removes personal data and nothing else, and the run can still be worked with."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb.store.redact.run import redact_record, redact_text

PERSONAL = {
    "[EMAIL]": ["ann@example.com", "o'neil+tag@mail.example.co.uk", "jörg@bücher.example", "a%40example.org"],
    "[CARD]": ["4111111111111111", "4111 1111 1111 1111", "5500-0000-0000-0004", "3782 822463 10005"],
    "[IBAN]": ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000", "be68 5390 0754 7034"],
    "[SSN]": ["123-45-6789"],
    "[IP]": ["192.0.2.17", "2001:db8::1", "fe80::1", "2001:0db8:85a3:0000:0000:8a2e:0370:7334"],
    "[PHONE]": [
        *("+1 415 555 0132", "+14155550132", "(415) 555-0132", "415-555-0132", "415.555.0132"),
        *("+44 (0)20 7946 0958", "020 7946 0958", "06 39 98 12 34", "030/23125000", "1-800-555-0199"),
    ],
}
SAMPLES = [(text, placeholder) for placeholder, texts in PERSONAL.items() for text in texts]
KEPT = [
    *(
        "1234567890123",
        "4111111111111112",
        "4155550132",
        "1700000000000",
        "3.141592653589793",
        "1,234,567.89",
    ),
    *(
        "2024-05-01",
        "01/05/2024",
        "01-05-2024 10:30",
        "01.05.2024 1030",
        "2024-05-01T10:30:00+02:00",
        "10:30:15",
    ),
    *("0.4111111111111111", "+1234.56789", "2+12345678", "1 000 000 000", "978-0-306-40615-7", "007"),
    *("v1.2.3.4", "version 1.2.3.4", "1.2.3.4.5", "300.1.1.1", "x[1::2]", "std::vector", "00:1A:2B:3C:4D:5E"),
    *("123e4567-e89b-12d3-a456-426614174000", "@decorator", "a @ b", "pkg@1.2.3", "GB00WEST12345698765432"),
    *("logo@2x.png", "icon@3x.webp", "200 300 1000", "sizes 256 512 1024", "000-12-3456", "1-223-45-6789-2"),
    *("call on 2024-05-01", "hotel 1234567", '{"a":1,  "b": [2]}', "[1, 2"),
]
ANN, BOB = "ann@example.com", "bob@example.com"
PAID = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1, "redact": True}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


@pytest.mark.parametrize("frame", ["{}", "see {}.", "({}), then", "'a\\n{}'", "x={}&y", "<{}> from 2024"])
def test_personal_data_is_replaced(frame):
    found = {text: redact_text(frame.format(text)) for text, _ in SAMPLES}
    assert found == {text: frame.format(placeholder) for text, placeholder in SAMPLES}


def test_everything_else_is_kept():
    assert [redact_text(text) for text in KEPT] == KEPT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024 4111 1111 1111 1111 123", "2024 [CARD] 123"),
        ("BE68 5390 0754 7034 from me", "[IBAN] from me"),
        ("http://192.0.2.17:8000/a", "http://[IP]:8000/a"),
        ("reach me on 415 555 1234", "reach me on [PHONE]"),
        ('SSN: 123456789, {"ssn": 123456789}', 'SSN: [SSN], {"ssn": [SSN]}'),
        ('{"ssn": 123456789}', '{"ssn": "[SSN]"}'),
        (r'{"a": "{\"phone\": \"4155550132\"}"} ok', r'{"a": "{\"phone\": \"[PHONE]\"}"} ok'),
        ("my phone number is 4155550132", "my phone number is [PHONE]"),
        (f"{ANN},{BOB}", "[EMAIL],[EMAIL]"),
        ('{"card": 4111111111111111, "phone": 4155550132}', '{"card": "[CARD]", "phone": "[PHONE]"}'),
        (json.dumps(["jörg@example.com"]), '["[EMAIL]"]'),
    ],
)
def test_what_stands_around_it_is_kept(text, expected):
    assert redact_text(text) == expected


@given(st.lists(st.sampled_from([text for text, _ in SAMPLES] + KEPT), max_size=5))
def test_redacting_twice_changes_nothing_more(parts):
    once = redact_text("; ".join(parts))
    assert redact_text(once) == once
    assert once == "; ".join(dict(SAMPLES).get(part, part) for part in parts)


@pytest.mark.parametrize("unit", ["a", "a@", "1", "1 ", "4111 ", "a:", "1.", "+1", "AB12", "@a.", "[", "\\n"])
def test_long_repetitive_text_is_no_trap(unit):
    assert redact_text(f"{unit * 10_000} ; {ANN}").endswith("; [EMAIL]")


def test_an_address_is_in_no_byte_that_is_saved_or_shown(tmp_path, db):
    seen = []

    def agent(messages):
        question = messages[-1]["content"]
        ae.traced(lambda to: {to: "sent"}, "send")(to=ANN)
        if "crash" in question:
            raise ValueError(f"no mailbox {ANN}")
        return question

    def judge(output):
        seen.append(output)
        return ae.Score(f"mentions {ANN}", 1.0, explanation=f"wrote to {ANN}", metadata={"to": ANN})

    cases = [
        ae.Case(f"mail {ANN}", f"mail {ANN}", {"owner": ANN, ANN: 1}, id=ANN, tags=[ANN], name=ANN),
        ae.Case(f"crash {ANN}", expected_contains=[ANN], expected_tool_arguments={"send": {"to": ANN}}),
        ae.Case(turns=[ANN, "thanks"]),
        *(ae.Case("x" * length + f" {ANN} and more", "?") for length in range(100, 120)),
    ]
    named = {"name": f"for {ANN}", "config": {"from": ANN}, "attempts": 1}
    results = ae.evaluate(agent, cases, scorers=[judge], db=db, redact=True, **named)
    results.label(1, True, f"asked {ANN}")
    assert results.trials[0].passed and f"mail {ANN}" in seen
    for suffix in (".json", ".html", ".csv", ".xml", ".md"):
        results.save(tmp_path / f"run{suffix}")
    results.rescore([judge])
    for file in tmp_path.iterdir():
        assert b"ann@" not in file.read_bytes() and b" ann\xe2" not in file.read_bytes(), file
    tables = [results.to_records(table) for table in ("trials", "cases", "scores", "spans")]
    assert "ann@" not in repr([results._repr_html_(), results.summary, tables, list(results.cases)])
    assert results.trials[0].tool_calls[0].arguments == {"to": "[EMAIL]"}


def test_a_long_number_and_a_date_are_kept_as_answers(db):
    cases = [{"input": text, "expected": text} for text in ("1234567890123", "2024-05-01", 1234567890123)]
    ae.evaluate(lambda question: question, cases, attempts=1, db=db, redact=True)
    assert [trial.output for trial in ae.load(db).trials] == [case["input"] for case in cases]


@pytest.mark.parametrize("with_ids", [True, False])
def test_redacted_runs_pair_the_same_cases(db, with_ids):
    def cases(people):
        return [
            {"input": f"mail {who}", "expected": "ok", **({"id": who} if with_ids else {})} for who in people
        ]

    def agent(question):
        return "ok" if ANN in question else "no"

    old = ae.evaluate(agent, cases([ANN, BOB]), db=db, redact=True)
    new = ae.evaluate(agent, cases([BOB, ANN]), db=db, redact=True)
    comparison = ae.load(db, new.id).compare(ae.load(db, old.id))
    assert (comparison.cases, len(comparison.fixed), len(comparison.broken)) == (2, 0, 0)
    assert len(set(new.to_pandas().case_id)) == 2
    assert old.compare(ae.evaluate(agent, cases([ANN, BOB]))).cases == 2
    assert redact_record(new._record).cases == new._record.cases


def paid_echo(asked):
    def agent(question):
        asked.append(question)
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        return question

    return agent


def test_a_resumed_run_gives_the_agent_the_originals(db):
    asked, people = [], [f"p{n}@example.com" for n in range(4)]
    cases, agent = [{"id": who, "input": who, "expected": who} for who in people], paid_echo(asked)
    same = {"db": db, "name": ANN, **PAID}
    part = ae.evaluate(agent, cases, max_cost=2, config={"from": ANN}, **same)
    with pytest.raises(ae.InputError, match="a redacted setting differs"):
        ae.evaluate(agent, cases, resume=part, config={"from": BOB}, **same)
    whole = ae.evaluate(agent, cases, resume=True, config={"from": ANN}, **same)
    assert (whole.id, whole.pass_rate, sorted(asked)) == (part.id, 1, people)
    assert b"@example" not in db.read_bytes() and ae.load(db).to_arrow().equals(whole.to_arrow())
    assert whole.rescore([ae.equals]).metrics().errors["equals"] == 2  # those read back from the database


def test_a_stored_placeholder_is_answered_again_rather_than_scored(db):
    asked, judged, down = [], [], [True]

    def judge(output):
        return 1 / 0 if down else judged.append(output) or 1

    agent, cases = paid_echo(asked), [{"input": ANN}, {"input": "plain"}]
    first = ae.evaluate(agent, cases, scorers=[judge], db=db, **PAID)
    down.clear()
    ae.evaluate(agent, cases, scorers=[judge], resume=first, rerun_errors=True, **PAID)
    assert asked == [ANN, "plain", ANN] and sorted(judged) == [ANN, "plain"]


def test_rescoring_sees_the_original_or_refuses_to_grade(db):
    cases = [{"input": ANN, "expected": BOB}, {"input": "plain", "expected": "plain"}]
    results = ae.evaluate(str, cases, attempts=1, db=db, redact=True)
    options = {"scorers": [ae.equals], "pass_on": "equals"}
    here, loaded = results.rescore().rescore(**options), ae.load(db, results.id).rescore().rescore(**options)
    assert [trial.status for trial in here.trials] == ["failed", "passed"]
    assert [trial.status for trial in loaded.trials] == ["score_error", "passed"]
    assert here.trials[0].output == "[EMAIL]" and b"@example" not in db.read_bytes()


def test_a_snapshot_is_redacted():
    go = threading.Event()
    run = ae.start(lambda question: go.wait(30), [{"input": ANN}], redact=True)
    assert run.results.cases[0].input == "[EMAIL]"
    go.set()
    assert run.wait().trials[0].input == "[EMAIL]"


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("user", "u{}@example.com"),
        ("category", "u{}@example.com"),
        ("api_key", "sk-proj-Zq8LmN3vB7xT1aK9cW4e{:02}"),
    ],
)
def test_groups_stay_apart_when_their_names_are_hidden(tmp_path, column, value):
    cases = [{"input": n, "expected": "y", column: value.format(n // 3)} for n in range(60)]
    options = {"attempts": 1, "clustered_by": column}
    plain = ae.evaluate(lambda n: "y", cases, **options)
    good = ae.evaluate(lambda n: "y", cases, redact=True, db=tmp_path / "runs.db", **options)
    bad = ae.evaluate(lambda n: "n", cases, redact=True, **options)
    saved = good.save(tmp_path / "run.json")
    assert value.format(7) not in saved.read_text()
    for kept in (good, ae.load(saved), ae.load(tmp_path / "runs.db"), ae.load(saved).rescore(db=None)):
        assert kept.interval == plain.interval
        assert bad.compare(kept).verdict == "worse"


def test_what_redaction_made_alike_gives_neither_groups_nor_classes():
    cases = [{"input": n, "expected": f"{n % 2}@example.com", "user": f"u{n}@example.com"} for n in range(8)]
    results = ae.evaluate(lambda n: "0@example.com", cases, attempts=1, redact=True)
    with pytest.raises(AssertionError, match="macro_f1"):
        results.check(min_scores={"macro_f1": 0.9}, min_pass_rate=0)
    with pytest.raises(ae.InputError, match="Classes cannot be told apart"):
        results.classification()
    with pytest.raises(ae.InputError, match="groups cannot be told apart"):
        ae.evaluate(str, [{"input": n, "user": "[EMAIL]"} for n in range(8)], clustered_by="user")
