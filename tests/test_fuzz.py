"""Seeded fuzzing of the parsers of uploads, files, logs, messages, numbers and free text.

FUZZ_ROUNDS=100 runs it 100 times as long.
"""

import copy
import io
import json
import math
import os
import random
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import sample_logs
import yaml

import agenteval_nb as ae
from agenteval_nb.api.loading import describe
from agenteval_nb.datasets.logs.load import read_log
from agenteval_nb.datasets.recorded.load import load_recorded
from agenteval_nb.model.message_reader import find_messages, read_calls, read_messages, read_reply
from agenteval_nb.model.messages import pair_tool_calls
from agenteval_nb.scorers.builtin.choices import chosen_letter
from agenteval_nb.scorers.builtin.matching import number_in
from agenteval_nb.scorers.judges.faithfulness import _verdicts, claims_of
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
CALL = {"name": "find", "arguments": '{"city": "Lima"}'}
CHATS = [
    TALK["messages"],
    [
        {"role": "user", "content": [{"type": "text", "text": "q"}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": CALL}]},
        {"role": "tool", "tool_call_id": "c", "name": "find", "content": "x"},
    ],
    [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"text": "x"}]}],
        },
    ],
    [
        {"role": "model", "parts": [{"text": "a", "thought": True}, {"functionCall": {"name": "find"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"result": 1}}}]},
    ],
    [
        {"type": "reasoning"},
        {"type": "function_call", "call_id": "c", **CALL},
        {"type": "function_call", "call_id": "d", **CALL},
        {"type": "function_call_output", "call_id": "c", "output": "x"},
    ],
    [{"type": "ai", "data": {"content": "a", "additional_kwargs": {"function_call": CALL}}}],
    [{"role": "assistant", "parts": [{"type": "tool-find", "toolCallId": "c", "input": {}, "output": 1}]}],
]
ATTRIBUTES = [
    {"openinference.span.kind": "AGENT", "input.value": "q", "output.value": "a"},
    {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.provider.name": "openai",
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cached_tokens": 1,
        "gen_ai.input.messages": CHATS[1],
        "gen_ai.response.finish_reasons": ["stop"],
        "llm.output_messages.0.message.content": "a",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
        "openai.response.service_tier": "flex",
        "server.address": "example.com",
    },
    {"gen_ai.tool.name": "find", "gen_ai.tool.call.arguments": '{"a": 1}', "output.value": "x"},
    {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.id": "d"},
]
SPANS = [
    {
        "traceId": "a1",
        "spanId": f"b{number}",
        "parentSpanId": "b0" if number else "",
        "name": "step",
        "startTimeUnixNano": 1_760_000_000 * 10**9 + number,
        "endTimeUnixNano": str(1_760_000_001 * 10**9),
        "status": {"code": 2 * (number == 2), "message": "m"},
        "events": [{"name": "exception", "attributes": {"exception.type": "E"}}],
        "attributes": attributes,
    }
    for number, attributes in enumerate(ATTRIBUTES)
]
OTLP = [
    {
        **span,
        "attributes": [{"key": k, "value": {"stringValue": str(v)}} for k, v in span["attributes"].items()],
    }
    for span in SPANS
]
JAEGER = [
    {
        "traceID": "a1",
        "spanID": span["spanId"],
        "references": [{"refType": "CHILD_OF", "spanID": span["parentSpanId"]}],
        "startTime": 1_760_000_000 * 10**6,
        "duration": 5,
        "tags": [{"key": key, "value": value} for key, value in span["attributes"].items()],
    }
    for span in SPANS
]
LANGCHAIN_USAGE = {"input_tokens": 9, "output_tokens": 2, "input_token_details": {"cache_read": 1}}
LANGCHAIN_ROW = {"input": "q", "output": {"type": "ai", "content": "a", "usage_metadata": LANGCHAIN_USAGE}}
RECORDINGS = {
    "spans": (ae.load_traces, SPANS),
    "otlp": (ae.load_traces, {"resourceSpans": [{"scopeSpans": [{"spans": OTLP}]}]}),
    "jaeger": (ae.load_traces, {"data": [{"spans": JAEGER}]}),
    "chats": (ae.evaluate_recorded, [{"input": "q", "messages": chat} for chat in CHATS]),
    "replies": (ae.evaluate_recorded, [LANGCHAIN_ROW]),
    "inspect": (ae.load, sample_logs.inspect_log(TALK, sample_logs.inspect_sample(2), status="error")),
    "promptfoo": (ae.load, sample_logs.promptfoo_log(*map(sample_logs.promptfoo_result, "ab"))),
    "langfuse": (ae.load_traces, sample_logs.langfuse_trace()),
    "rows": (ae.evaluate_recorded, [ROW, ROW]),
}


def mutated(original, chance):
    plain = json.loads(json.dumps(original))
    for _ in range(chance.randint(1, 5)):
        if plain:
            mutate(plain, chance)
    return plain


@pytest.mark.parametrize("kind", RECORDINGS)
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_recording_is_refused_or_wholly_usable(seed, kind, tmp_path):
    chance, (load, original), path = random.Random(seed), RECORDINGS[kind], tmp_path / "log.json"
    used = 0
    while used < 15:
        path.write_text(json.dumps(mutated(original, chance)))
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


@pytest.mark.parametrize("seed", ROUNDS)
def test_changed_messages_are_refused_or_make_a_transcript(seed):
    chance = random.Random(seed)
    for _ in range(2000):
        plain = mutated(chance.choice(CHATS), chance)
        assert all(type(message.content) is str for message in find_messages(plain, "user"))
        for read in (read_messages, read_reply, read_calls):
            try:
                messages = read(plain) or []
            except ValueError:
                continue
            transcript, calls = pair_tool_calls(messages)
            assert len(transcript) == len(messages) and all(type(call.name) is str for call in calls)


CASE = {
    "id": 1,
    "input": "q",
    "expected": "007",
    "category": "c",
    "tags": ["a"],
    "turns": ["q"],
    "choices": ["a", "b"],
    "relevant_docs": {"d": 1},
    "expected_contains": ["x"],
    "required_tool_arguments": {"find": ["city"]},
    "max_cost_usd": 0.5,
    "evaluators": [{"name": "regex_match", "threshold": 0.5, "config": {"pattern": "a"}}],
    "metadata": {"level": 1},
}
ANSWER = {
    "attempt": 1,
    "output": "a",
    "latency_ms": 1.5,
    "error": "n/a",
    "prompt_tokens": 5,
    "tool_calls": "f",
}
SAMPLE = {"case_id": 1, "output": "a", "trace": {"spans": [{"tool_name": "f"}], "total_latency_ms": 1.5}}
CONTENTS = [
    (ae.load_cases, [CASE, {**CASE, "id": 2}]),
    (lambda path: load_recorded(path)[0], [{**CASE, **ANSWER}, {**CASE, **ANSWER, "attempt": 2}]),
    (lambda path: ae.load_suite(path).cases, {"name": "s", "version": 1, "cases": [CASE]}),
    (ae.load_samples, [SAMPLE]),
]
MARKS = [
    b"",
    b"\0",
    b"\xff",
    b"\r",
    b"&a ",
    b"*a",
    b"<<: ",
    b"!!int ",
    *(bytes([c]) for c in b"{}[]\"',:;\n\t-0 <"),
]


def as_frame(rows):
    cells = [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows]
    return pd.DataFrame(cells)


def as_workbook(rows):
    as_frame(rows).replace("\0<b>", "<b>").to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


WRITERS = {
    "json": lambda plain: json.dumps(plain).encode(),
    "yaml": lambda plain: yaml.safe_dump(plain).encode(),
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "csv": lambda rows: as_frame(rows).to_csv(index=False, escapechar="\\").encode(),
    "tsv": lambda rows: as_frame(rows).to_csv(index=False, sep="\t", escapechar="\\").encode(),
    "xlsx": as_workbook,
    "parquet": lambda rows: as_frame(rows).astype(str).to_parquet(),
}


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content) + 1)
        content = content[:at] + chance.choice(MARKS) + content[at + chance.randint(0, 2) :]
    return content


def with_damaged_sheet(workbook, chance):
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), chance) if "sheet1" in name else old.read(name))
    return content.getvalue()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_file_is_refused_or_gives_valid_records(seed, suffix, tmp_path):
    chance, path, used = random.Random(seed), tmp_path / f"cases.{suffix}", 0
    is_document = suffix in ("json", "yaml")
    while used < 20:
        load, original = chance.choice(CONTENTS if is_document else CONTENTS[:2])
        plain = mutated(original, chance)
        if chance.random() < 0.5 and (is_document or all(type(row) is dict for row in plain)):
            path.write_bytes(WRITERS[suffix](plain))
        else:
            damage = with_damaged_sheet if suffix == "xlsx" and chance.random() < 0.5 else damaged
            path.write_bytes(damage(WRITERS[suffix](original), chance))
        try:
            records = list(load(path))
        except ae.InputError as error:
            assert path.name in str(error)
            continue
        assert all(type(record).model_validate(dict(record)) for record in records)
        used += 1


DIGITS = [*"0011559", "000", "234", *".,,. '-+e$%", "\u202f", "e999", "١", "²", "nan", "inf", "_"]


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_number_is_read_with_its_digits_or_not_at_all(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        text = "".join(chance.choices(DIGITS, k=chance.randint(1, 5)))
        try:
            cost = load_recorded([{"input": "q", "output": "a", "cost_usd": text}])[1][0].reported_cost
        except ae.InputError:
            cost = None
        assert cost is None or 0 <= cost < math.inf
        for number in (cost, number_in(text)):
            if number is not None and "e" not in text and len(text) < 13:
                digits = "".join(filter(str.isdecimal, text)).strip("0")
                assert f"{abs(number):.14e}".partition("e")[0].replace(".", "").strip("0") == digits, text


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


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_choice_is_an_option_and_a_closing_one_decides(seed):
    chance, options = random.Random(seed), ["Cusco", "Lima", "1"]
    pieces = [
        *PIECES,
        *options,
        "A) ",
        "B. ",
        "\nC) ",
        ". ",
        " is right",
        "The answer is ",
        "not ",
        r"\boxed{",
        "}",
    ]
    for _ in range(3000):
        reply, closing = "".join(chance.choices(pieces, k=chance.randint(0, 14))), chance.choice("ABC")
        assert chosen_letter(reply, options) in (None, "A", "B", "C")
        assert chosen_letter(f"{reply}\nThe answer is ({closing}).", options) == closing, reply


@pytest.mark.parametrize("seed", ROUNDS)
def test_each_claim_has_a_verdict_that_the_reply_holds_or_the_reply_is_refused(seed):
    chance = random.Random(seed)
    pieces = [*PIECES, "\n1. ", "\n2. ", ". ", "Verdict: ", "SUPPORTED", "UNSUPPORTED", "NO_CLAIM"]
    for _ in range(3000):
        reply, count = "".join(chance.choices(pieces, k=chance.randint(0, 14))), chance.randint(1, 2)
        assert all(word in reply for claim in claims_of(reply) for word in claim.split())
        try:
            verdicts = _verdicts(reply, count)
        except ValueError as error:
            assert "the reply has" in str(error)
        else:
            assert len(verdicts) == count and all(verdict.removeprefix("UN") in reply for verdict in verdicts)
