import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from anthropic.types import TextBlock
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

import agenteval_nb as ae
from agenteval_nb._util.errors import InputError
from agenteval_nb.datasets.load import load_cases
from agenteval_nb.datasets.recorded.calls import read_conversation
from agenteval_nb.datasets.recorded.load import load_recorded


def call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [call("1", "geo", '{"q": "Oslo"}'), call("2", "sky", "{}")],
    },
    {"role": "tool", "tool_call_id": "2", "content": "down"},
    {"role": "tool", "tool_call_id": "1", "content": "60N"},
    {"role": "assistant", "content": "Cold."},
    {"role": "assistant", "content": " "},
]
ANTHROPIC = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "tool_use", "id": "1", "name": "geo", "input": {"q": "Oslo"}},
            {"type": "tool_use", "id": "2", "name": "sky", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "60N"}]},
            {"type": "tool_result", "tool_use_id": "2", "content": "down", "is_error": True},
        ],
    },
    {"role": "assistant", "content": [TextBlock(type="text", text="Cold.")]},
]
TAU2 = [
    {"role": "assistant", "content": "Hi!", "tool_calls": None},
    {"role": "user", "content": "Weather?", "tool_calls": [{"id": "0", "name": "phone", "arguments": {}}]},
    {"role": "tool", "id": "0", "content": "on"},
    {"role": "assistant", "tool_calls": [{"id": "1", "name": "geo", "arguments": {"q": "Oslo"}}]},
    {"role": "tool", "id": "1", "content": "60N", "error": False},
    {"role": "assistant", "tool_calls": [{"id": "1", "name": "sky", "arguments": {}}]},
    {"role": "tool", "id": "1", "content": "down", "error": True},
    ChatCompletionMessage(role="assistant", content="Cold."),
]
RESPONSES = [
    {"role": "user", "content": "Weather?"},
    {"type": "function_call", "call_id": "1", "name": "geo", "arguments": '{"q": "Oslo"}'},
    {"type": "function_call", "call_id": "2", "name": "sky", "arguments": ""},
    {"type": "function_call_output", "call_id": "2", "output": "down"},
    {"type": "function_call_output", "call_id": "1", "output": "60N"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Cold."}]},
]


@pytest.mark.parametrize(
    ("messages", "status"),
    [
        (OPENAI, "success"),
        (json.dumps(OPENAI), "success"),
        (ANTHROPIC, "error"),
        (TAU2, "error"),
        (RESPONSES, "success"),
    ],
)
def test_each_chat_form_gives_input_output_and_spans(messages, status):
    _, [trial] = load_recorded([{"messages": messages}])
    assert (trial.input, trial.output, trial.answer, trial.status) == (
        "Weather?",
        "Cold.",
        "Cold.",
        "unscored",
    )
    assert [(span.kind, span.name, span.arguments, span.output, span.status) for span in trial.spans] == [
        ("tool", "geo", {"q": "Oslo"}, "60N", "success"),
        ("tool", "sky", {}, "down", status),
    ]
    assert all(type(message["content"]) is str for message in trial.transcript)


def test_a_repeated_id_pairs_in_order_and_skips_a_call_never_answered():
    talk = read_conversation(
        [
            {"role": "assistant", "tool_calls": [call("x", "lost", "{}")]},
            {"role": "assistant", "tool_calls": [call("x", "a", "{}"), call("x", "b", "{}")]},
            {"role": "tool", "tool_call_id": "x", "content": "1"},
            {"role": "tool", "tool_call_id": "x", "content": "2"},
            {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}},
            {"role": "function", "name": "old", "content": "3"},
        ]
    )
    assert [span.output for span in talk.spans] == [None, "1", "2", "3"]


def test_messages_through_arrow_do_not_gain_arguments():
    uses = [{"id": "1", "name": "a", "arguments": {"x": 1}}, {"id": "2", "name": "b", "arguments": {"y": 2}}]
    table = pa.Table.from_pylist([{"input": "q", "messages": [{"role": "assistant", "tool_calls": uses}]}])
    for source in (table, table.to_pandas()):
        assert [span.arguments for span in load_recorded(source)[1][0].spans] == [{"x": 1}, {"y": 2}]


def test_messages_from_a_frames_records_have_no_nan_text():
    messages = pd.DataFrame(OPENAI[1:-1]).to_dict("records")
    talk = read_conversation([*messages, {"role": "assistant", "content": pd.NA}])
    assert (talk.output, talk.transcript[1]["content"], len(talk.spans)) == ("Cold.", "", 2)


def test_attempts_are_grouped_and_keep_what_differs():
    cases, trials = load_recorded(
        [
            {"task_id": "b", "attempt": 1, "input": "b1", "output": "x", "seed": 2},
            {"task_id": "a", "attempt": 0, "input": "a0", "output": "y", "expected": "A"},
            {"task_id": "b", "attempt": 0, "input": "b0", "output": "z", "expected": "B", "seed": 1},
            {"task_id": "a", "attempt": 1, "input": "a0", "output": "w", "expected": "A2", "category": "c"},
        ]
    )
    assert (cases.ids, cases.inputs, cases.has_ids, cases[1].tags) == (["b", "a"], ["b0", "a0"], True, ["c"])
    assert [(t.id, t.case_id, t.attempt, t.input, t.expected, t.output, t.metadata) for t in trials] == [
        (1, "b", 0, "b0", "B", "z", {"seed": 1}),
        (2, "b", 1, "b1", "B", "x", {"seed": 2}),
        (3, "a", 0, "a0", "A", "y", {}),
        (4, "a", 1, "a0", "A2", "w", {}),
    ]


@given(st.permutations([(case, attempt) for case in range(4) for attempt in range(3)]))
def test_without_ids_equal_inputs_are_one_case(pairs):
    cases, trials = load_recorded([{"input": {"n": c}, "attempt": a, "output": (c, a)} for c, a in pairs])
    assert (len(cases), cases.has_ids) == (4, False)
    assert [(t.row, t.attempt) for t in trials] == sorted(pairs)
    assert all(t.output == (t.input["n"], t.attempt) for t in trials)


@pytest.mark.parametrize(
    ("row", "expected", "output"),
    [
        ({"answer": "a", "prediction": "p"}, "a", "p"),
        ({"answer": "a", "target": "t"}, "t", "a"),
        ({"answer": "a", "target": "t", "response": "r"}, "t", "r"),
    ],
)
def test_answer_is_whichever_is_missing(row, expected, output):
    _, [trial] = load_recorded([{"question": "q", **row}])
    assert (trial.expected, trial.output) == (expected, output)


def test_latency_cost_and_errors():
    frame = pd.DataFrame(
        {
            "input": ["a", "b", "c"],
            "output": ["x", None, "z"],
            "Latency (ms)": [5, None, 0],
            "cost_usd": [np.nan, 0.5, np.inf],
            "error": [None, "Boom sk-" + "a" * 20, "slow"],
        }
    )
    _, trials = load_recorded(frame)
    assert [(t.latency_ms, t.reported_cost) for t in trials] == [(5, None), (None, 0.5), (0, None)]
    assert [(t.status, t.failure_type, t.error, t.metadata) for t in trials] == [
        ("unscored", None, None, {}),
        ("error", "agent_error", "Boom [SECRET]", {}),
        ("unscored", None, None, {"error": "slow"}),
    ]


def test_score_columns():
    cells = [True, "Yes", "PASS", 1, np.True_, "100%", "fail", "0,25", None, " ", float("nan")]
    _, trials = load_recorded([{"input": "q", "OK": cell} for cell in cells], score_columns=["ok"])
    assert [[s.value for s in t.scores] for t in trials] == [[1]] * 6 + [[0], [0.25], [], [], []]
    assert trials[0].scores is trials[5].scores
    score = trials[0].scores[0]
    assert (score.name, score.evaluator, score.evaluator_type, score.required) == (
        "ok",
        "ok",
        "recorded",
        False,
    )
    assert trials[0].metadata == {}


def test_input_is_optional_unless_it_may_be_under_another_name():
    assert load_recorded([{"output": "a", "expected": "a"}])[0].inputs == [None]
    rows = [{"query": "q", "output": "a"}]
    with pytest.raises(InputError, match=r"no input column.*'query'"):
        load_recorded(rows)
    assert load_recorded(rows, {"input": None})[0][0].metadata == {"query": "q"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_of_trials_reads_back(tmp_path, suffix):
    guard = "'" * (suffix == "csv")
    frame = pd.DataFrame(
        {
            "trial_id": [1, 2, 3],
            "case_id": ["a", "a", "b"],
            "attempt": [1, 2, 1],
            "status": ["passed", "timed_out", "cancelled"],
            "passed": [True, False, None],
            "input": [guard + "=1+1"] * 2 + ["r"],
            "expected": ['["2", "two"]'] * 2 + [None],
            "output": ["It is 2", None, None],
            "answer": ["2", None, None],
            "category": "general",
            "tags": [["t"], ["t"], []],
            "failure_type": [None, "timeout", None],
            "forbidden_tool": [None, None, 1.0],
            "must_not_contain": [None, None, 1.0],
            "prompt": [None, None, "v2"],
            "error": [None, "TimeoutError: 1 s", None],
        }
    )
    path = tmp_path / f"trials.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    cases, trials = load_recorded(path)
    assert (cases.ids, cases.inputs, cases.expected) == (["a", "b"], ["=1+1", "r"], [["2", "two"], None])
    assert (cases[0].tags, cases[0].metadata) == (["t"], {})
    assert list(cases[1].metadata) == ["forbidden_tool", "must_not_contain", "prompt"]
    assert [(t.output, t.status, t.failure_type, t.error) for t in trials] == [
        ("It is 2", "unscored", None, None),
        (None, "timed_out", "timeout", "TimeoutError: 1 s"),
        (None, "cancelled", None, None),
    ]
    again = load_cases(path)
    assert (again.ids, again.inputs, again.expected) == (cases.ids, cases.inputs, cases.expected)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"attempt": 1}, "row 2: attempt 1 of case 'a' is repeated from row 1"),
        ({"attempt": 1.5}, "row 2, column 'attempt'.*whole number"),
        ({"attempt": None}, "row 2, column 'attempt'.*missing"),
        ({"id": None}, "row 2.*no id"),
        ({"tags": ["u"]}, "row 2: tags is"),
        ({"latency_ms": -1}, "row 2, column 'latency_ms'"),
        ({"cost_usd": "free"}, "row 2, column 'cost_usd'"),
        ({"ok": 7}, "row 2, column 'ok'.*from 0 to 1"),
        ({"ok": "maybe"}, "row 2, column 'ok'.*'maybe'"),
        ({"messages": [{"content": "x"}]}, "row 2, column 'messages': message 1: it has no role"),
        ({"messages": "hello"}, "row 2, column 'messages'.*not valid JSON"),
        ({"messages": [{"role": "assistant", "tool_calls": [{"id": 1}]}]}, "has no name"),
    ],
)
def test_a_bad_row_is_named(second, message):
    row = {"id": "a", "attempt": 1, "input": "q", "output": "x", "tags": ["t"], "ok": 1}
    with pytest.raises(InputError, match=message):
        load_recorded([row, {**row, "attempt": 2, **second}], score_columns="ok")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no recorded answers"),
        ([{"question": "q", "answer": "a"}], "no output column"),
        ([{"input": "q", "output": "a", "response": "b"}], "both 'output' and 'response'"),
        ([{"id": 1, "output": "a"}] * 2, "repeated from row 1.*'attempt'"),
    ],
)
def test_bad_recordings(rows, message):
    with pytest.raises(InputError, match=message):
        load_recorded(rows)


def with_block(block):
    messages = [{"role": "user", "content": "q"}, {"role": "assistant", "content": [block, "done"]}]
    return ae.evaluate_recorded([{"messages": messages, "forbidden_tools": ["rm"]}])


@pytest.mark.parametrize(
    "block",
    [
        {"toolUse": {"name": "rm", "input": {"path": "/"}}},
        {"functionCall": {"name": "rm", "args": {"path": "/"}}},
        {"type": "tool-call", "toolName": "rm", "args": {"path": "/"}},
        {"type": "tool-rm", "toolCallId": "1", "input": {"path": "/"}, "output": "gone"},
        {"type": "tool-invocation", "toolInvocation": {"toolName": "rm", "args": {"path": "/"}}},
        {"type": "mcp_call", "id": "1", "name": "rm", "arguments": '{"path": "/"}'},
        {"type": "tool_call", "name": "rm", "arguments": {"path": "/"}},
    ],
)
def test_a_tool_call_is_read_in_every_form(block):
    trial = with_block(block).trials[0]
    assert (trial.status, trial.output) == ("failed", "done")
    assert [(call.name, call.arguments) for call in trial.tool_calls] == [("rm", {"path": "/"})]


@pytest.mark.parametrize("block", [{"tool_use": {"title": "rm"}}, {"type": "ToolCall", "what": "rm"}])
def test_a_tool_call_in_an_unknown_form_is_refused_and_not_dropped(block):
    with pytest.raises(ae.InputError, match="message 2: a tool call has no name"):
        with_block(block)
