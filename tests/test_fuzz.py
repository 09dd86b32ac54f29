"""Seeded fuzzing of the parsers of uploads, logs, rows and verdicts.

FUZZ_ROUNDS=100 runs it 100 times as long.
"""

import copy
import json
import os
import random
from pathlib import Path

import pytest
import sample_logs

import agenteval_nb as ae
from agenteval_nb.api.loading import describe
from agenteval_nb.datasets.logs.load import read_log
from agenteval_nb.scorers.judges.verdicts import read_verdict
from agenteval_nb.store.json_file import parse_run
from agenteval_nb.store.sqlite.database import Database
from agenteval_nb.views.run_list import run_list_page

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "1")))
SAVED = Path(__file__).parent / "store/fixtures/format-1.json"
OF_KIND = {
    str: [
        "",
        " ",
        "passed",
        "cancelled",
        "unscored",
        "llm",
        "tool",
        "judge",
        "tag",
        "x" * 3000,
        "\0<b>",
        "١",
    ],
    int: [0, 1, 2, -1, 7, 10**7, 2**53, 2**63 - 1, -(2**63) + 1],
    float: [0.0, 1.0, 0.5, -1.5, 1e-320, 9e18, 1e308],
    bool: [True, False, None],
    type(None): [1, 0.5, "x", True, {}, {"role": 1, "content": [2]}, [{"content": {}}], ["a", "a"]],
}
ANYTHING = [None, [], {}, [[]], *(value for values in OF_KIND.values() for value in values)]


def places(plain):
    for key in plain if type(plain) is dict else range(len(plain)) if type(plain) is list else ():
        yield plain, key
        yield from places(plain[key])


def mutate(plain, chance):
    holder, key = chance.choice(list(places(plain)))
    move = chance.random()
    if move < 0.1:
        del holder[key]
    elif move < 0.2 and type(holder) is list:
        holder[:] = [holder[key]] * len(holder)
    else:
        choices = OF_KIND.get(type(holder[key]), ANYTHING) if move < 0.9 else ANYTHING
        holder[key] = copy.deepcopy(chance.choice(choices))


def use(record, baseline, folder):
    """Do all that a server, or someone who loads from it, may do with a run."""
    database = Database(folder / "runs.db")
    results = ae.load(database.path, database.insert(record))
    (row,) = map(describe, database.runs())
    assert row["pass_rate"] == pytest.approx(results.pass_rate)
    assert run_list_page([row, row], "", 1) and json.dumps([row, results.summary], allow_nan=False)
    for suffix in ("html", "json", "csv", "xml", "md"):
        results.save(folder / f"run.{suffix}")
    for table in ("cases", "scores", "spans"):
        results.to_pandas(table)
    assert len(results.reliability()) <= len(results) and len(list(results.cases)) <= len(record.cases)
    try:
        results.compare(baseline).save(folder / "comparison.html")
    except ae.InputError as error:
        assert "case" in str(error)
    database.delete(results.id)


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_upload_is_refused_or_wholly_usable(seed, tmp_path):
    chance, baseline, used = random.Random(seed), ae.load(SAVED), 0
    while used < 12:
        plain = json.loads(SAVED.read_bytes())
        for _ in range(chance.randint(1, 6)):
            mutate(plain, chance)
        try:
            record = parse_run(json.dumps(plain).encode(), "upload")
        except ae.InputError:
            continue
        use(record, baseline, tmp_path)
        used += 1


TALK = sample_logs.inspect_sample(1)
ROW = {
    "input": "q",
    "ground_truth": "Lima",
    "output": {
        **TALK["output"],
        "usage": {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}},
    },
    "messages": TALK["messages"],
    "tools_called": [{"name": "find", "input_parameters": {}, "output": "x"}],
    "expected_tools": [{"name": "find"}],
    "choices": {"text": ["a", "b"], "label": ["A", "B"]},
    "relevant_docs": {"d": 1},
    "contexts": ["c"],
    "output_tokens": 2,
}
RECORDINGS = {
    "inspect": (ae.load, sample_logs.inspect_log(TALK, sample_logs.inspect_sample(2), status="error")),
    "promptfoo": (ae.load, sample_logs.promptfoo_log(*map(sample_logs.promptfoo_result, "ab"))),
    "langfuse": (ae.load_traces, sample_logs.langfuse_trace()),
    "rows": (ae.evaluate_recorded, [ROW, ROW]),
}


@pytest.mark.parametrize("kind", RECORDINGS)
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_recording_is_refused_or_wholly_usable(seed, kind, tmp_path):
    chance, (load, original), path = random.Random(seed), RECORDINGS[kind], tmp_path / "log.json"
    used = 0
    while used < 15:
        plain = json.loads(json.dumps(original))
        for _ in range(chance.randint(1, 5)):
            if plain:
                mutate(plain, chance)
        path.write_text(json.dumps(plain))
        try:
            results = load(path)
        except ae.InputError:
            continue
        saved = ae.load(results.save(tmp_path / "run.json"))
        assert results.report() and (len(saved), saved.pass_rate) == (len(results), results.pass_rate)
        used += 1


@pytest.mark.parametrize("zstandard", [False, True])
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_archive_is_refused_or_has_no_changed_sample(seed, zstandard, tmp_path):
    chance, whole = random.Random(seed), sample_logs.inspect_log(TALK)
    path = sample_logs.write_archive(tmp_path / "log.eval", whole, zstandard=zstandard)
    original = path.read_bytes()
    for _ in range(100):
        content = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            content[-chance.randint(1, chance.choice([200, len(content)]))] = chance.randrange(256)
        path.write_bytes(content)
        try:
            log = read_log(path)
        except ae.InputError:
            continue
        found = [(attempt.output, attempt.scores) for attempt in log.attempts]
        assert found == ([] if log.stop_reason else [("Lima", {"match": (1, "why")})])


PIECES = [
    *("Verdict", "verdict", "Answer", "Grade", "is", "The final", "or", "and", "not", "because", "weak"),
    *("A", "B", "a", "AB", "1", "0.5", "10", "N/A", "İ", "ß", "\ud83d", "\0"),
    *(
        ":",
        ": ",
        "=",
        " ",
        " ",
        "\n",
        "\r\n",
        "**",
        "`",
        '"',
        "(",
        ")",
        "[",
        "]",
        ".",
        ",",
        "?",
        "/",
        "-",
        "_",
    ),
]


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_verdict_is_one_that_the_reply_holds_and_a_closing_one_decides(seed):
    chance = random.Random(seed)
    for _ in range(10_000):
        tokens = chance.choice(
            [["A", "B"], ["1", "0.5", "10"], ["N/A", "A"], ["İ", "ß", "B"], ["A-", "A", "A+"]]
        )
        reply = "".join(chance.choices(PIECES, k=chance.randint(0, 14)))
        try:
            assert read_verdict(reply, tokens).casefold() in reply.casefold()
        except ValueError as error:
            assert "none of the verdicts" in str(error)
        closing = chance.choice(tokens)
        assert read_verdict(f"{reply}\nVerdict: {closing}", tokens) == closing, reply
