"""Other tools' columns, replies and tool calls: each is used or refused, never dropped."""

import json

import pandas as pd
import pytest
from openai.types.chat import ChatCompletion

import agenteval_nb as ae
from agenteval_nb.datasets.recorded.load import load_recorded
from agenteval_nb.model.case import METRIC_OF_REQUIREMENT
from agenteval_nb.scorers.builtin.requirements import REQUIREMENT_METRICS

each = pytest.mark.parametrize


def csv(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text)
    return tmp_path / "rows.csv"


@each("column", ["ground_truth", "Ground Truth", "gold", "correct_answer", "answerKey", "gt", "reference"])
def test_the_old_answer_is_not_the_reference(column):
    rows = [{"question": "Capital of Peru?", "answer": "Cusco", column: "Lima", "contexts": ["On Peru, a."]}]
    assert ae.evaluate(lambda question: "Lima", rows, attempts=1).pass_rate == 1
    assert ae.load_cases(rows)[0].retrieved_docs is None
    (trial,) = ae.evaluate_recorded(rows).trials
    assert (trial.output, trial.status, trial.retrieved_docs) == ("Cusco", "failed", ["On Peru, a."])


@each(
    "fields, named",
    [
        ({"answer": "old", "contexts": ["c"]}, "'answer' may be an earlier run's"),
        ({"answer": "old", "Best Answer": "a"}, "'Best Answer' looks like the reference"),
        ({"target": "fr", "ground_truth": "Salut"}, "'ground_truth' looks like the reference"),
        ({"label": "spam"}, "'label' looks like the reference"),
        ({"answers": ["a"]}, "'answers' looks like the reference"),
        ({"__expected1": "contains: a"}, "'__expected1' looks like assertions"),
        ({"assert": [{"type": "contains"}]}, "'assert' looks like assertions"),
        ({"endings": ["a", "b"]}, "'endings' looks like choices"),
        ({"tool_calls": [{"name": "search"}]}, "'tool_calls' looks like tool calls"),
    ],
)
def test_a_column_that_would_not_be_used_is_named(fields, named):
    rows = [{"input": "q", **fields}]
    with pytest.raises(ae.InputError, match=named):
        ae.load_cases(rows)
    assert ae.load_cases(rows, columns={"metadata": list(fields)})[0].metadata == fields


@each(
    "fields",
    [
        {"choices": ["1", "x, y", "z"]},
        {"choices": "1 | x, y | z"},
        {"options": [1, "x, y", "z"]},
        {"options": "['1', 'x, y', 'z']"},
        {"choices": {"B": "x, y", "A": "1", "C": "z"}},
        {"choices": {"text": ["1", "x, y", "z"], "label": ["A", "B", "C"]}},
        {"A": 1, "B": "x, y", "C": "z", "answer": "B"},
        {"Option 1": "1", "Option 2": "x, y", "Option 3": "z", "Option 4": None},
    ],
)
def test_choices_are_read_in_their_usual_forms(fields):
    assert ae.load_cases([{"question": "q", **fields}])[0].choices == ["1", "x, y", "z"]


def test_settings_and_variables_are_not_choices():
    assert ae.load_cases([{"input": "q", "options": {"k": 1}, "a": 1, "b": 2, "c": 3}])[0].choices is None


def test_rankings_and_grades_are_read_from_cells(tmp_path):
    path = csv(
        tmp_path,
        "input,attempt,output,relevant_docs,retrieved_docs\n"
        'q,1,a,"{""d1"": 2, ""7"": 0}","d1, 7"\nq,2,a,,"[1] Lima, the capital."\nq,3,a,,[]\n',
    )
    cases, trials = load_recorded(path)
    assert cases[0].relevant_docs == {"d1": 2, "7": 0}
    assert [trial.retrieved_docs for trial in trials] == [["d1", "7"], ["[1] Lima, the capital."], []]
    assert ae.Case("q", relevant_docs={7: 1}).relevant_docs == {"7": 1}
    (tmp_path / "c.yaml").write_text(
        "- {input: q, relevant_docs: {d1: 2}}\n- {input: r, relevant_docs: [1.10, 2]}"
    )
    assert [case.relevant_docs for case in ae.load_cases(tmp_path / "c.yaml")] == [{"d1": 2}, ["1.10", 2]]


CALL = {"id": "1", "type": "function", "function": {"name": "wipe", "arguments": '{"all": true}'}}
ARGS = {"all": True}


def said(**fields):
    return {"messages": [{"role": "user", "content": "q"}, {"role": "assistant", **fields}]}


@each(
    "fields",
    [
        {"tools_called": [{"name": "wipe", "input_parameters": ARGS, "output": "ok"}]},
        {"toolsCalled": json.dumps([{"name": "wipe", "inputParameters": ARGS}])},
        {"tool_calls": [CALL], **said(tool_calls=[CALL])},
        {"function_call": CALL["function"]},
        {"output": {"choices": [{"message": {"role": "assistant", "content": "", "tool_calls": [CALL]}}]}},
        said(content=[CALL]),
        said(content={"type": "tool_use", "id": "1", "name": "wipe", "input": ARGS}),
        said(content=[{"id": "1", "name": "wipe", "arguments": json.dumps(ARGS)}]),
        said(content=[{"tool_call": {"tool_name": "wipe", "arguments": ARGS}}]),
        said(content="", additional_kwargs={"tool_calls": [CALL]}),
        said(content="", tool_calls=[CALL], additional_kwargs={"tool_calls": [CALL]}),
        said(content="", tools_called=[{"name": "wipe", "input_parameters": ARGS}]),
        said(content="", function_calls=[CALL["function"]]),
        said(content="", tool_call=CALL),
        said(blocks=[{"block_type": "tool_call", "tool_name": "wipe", "tool_kwargs": ARGS}]),
        said(parts=[{"part_kind": "tool-call", "tool_name": "wipe", "args": ARGS}]),
    ],
)
def test_a_recorded_call_is_read_once_with_its_arguments(fields):
    row = {"input": "q", "output": "Done.", "forbidden_tools": ["wipe"], **fields}
    (trial,) = ae.evaluate_recorded([row]).trials
    assert [(span.name, span.arguments) for span in trial.tool_calls] == [("wipe", ARGS)]
    assert trial.status == "failed"


def test_calls_as_names_counts_and_unread_steps():
    row = {"input": "q", "output": "a"}
    assert [s.name for s in load_recorded([{**row, "tools_used": "find; wipe"}])[1][0].spans] == [
        "find",
        "wipe",
    ]
    assert load_recorded([{**row, "tool_calls": 2}])[1][0].metadata == {"tool_calls": 2}
    with pytest.raises(ae.InputError, match="'intermediate_steps' looks like tool calls"):
        load_recorded([{**row, "intermediate_steps": [[{"tool": "wipe", "tool_input": {}}, "ok"]]}])
    with pytest.raises(ae.InputError, match="row 1, column 'tools_called': a tool call has no name"):
        load_recorded([{**row, "tools_called": [{"what": "wipe"}]}])


CHAT = {
    "id": "c",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Lima"}}],
    "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
}
TEXT = [{"type": "text", "text": "Lima"}]


@each(
    "output",
    [
        CHAT,
        json.dumps(CHAT),
        ChatCompletion.model_validate(CHAT),
        {"type": "message", "role": "assistant", "content": TEXT},
        {"object": "response", "output": [{"type": "message", "role": "assistant", "content": TEXT}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Lima"}]}}]},
        {"output": {"message": {"role": "assistant", "content": [{"text": "Lima"}]}}},
        [{"role": "user", "content": "q"}, {"role": "assistant", "content": "Lima"}],
    ],
)
def test_a_whole_reply_gives_its_answer(output):
    assert ae.evaluate_recorded([{"input": "q", "expected": "Lima", "output": output}]).pass_rate == 1


@each("answer", [{"choices": ["a", "b"], "message": "hi"}, {"role": "assistant", "content": "hi"}])
def test_a_structured_answer_stays_whole(answer):
    assert load_recorded([{"input": "q", "expected": answer, "output": answer}])[1][0].output == answer


@each(
    "fields",
    [
        {"output": CHAT},
        {"output": "a", "usage": CHAT["usage"]},
        {"output": "a", "prompt_tokens": "1,000", "completion_tokens": "100"},
        {"output": "a", "input_tokens": 1000.0, "output_tokens": 100},
    ],
)
def test_recorded_token_counts_are_read_and_priced(fields):
    (trial,) = load_recorded(pd.DataFrame([{"input": "q", **fields}]), prices={"*": (1, 10)})[1]
    assert [(span.input_tokens, span.output_tokens) for span in trial.spans] == [(1000, 100)]
    assert trial.cost_usd == pytest.approx(0.002)


def test_half_the_token_counts_give_no_cost():
    rows = [{"input": "q", "output": "a", "output_tokens": 5, "model": "gpt-4o"}]
    assert load_recorded(rows)[1][0].cost_usd is None


def test_a_short_row_is_refused_by_line(tmp_path):
    with pytest.raises(ae.InputError, match="line 3: the line has 2 cells, but the header has 3"):
        ae.load_cases(csv(tmp_path, "input,expected,forbidden_tools\na,b,c\nTidy up,wipe\n"))


@each(
    "text, words",
    [
        ("id,input,output,cost_usd\n1,q,a,0.5\nTotal,,,0.5\n", "row of totals"),
        ("input,output,cost_usd\nq,a,0.5\nAverage,,0.5\n", "row of totals"),
        ("id,input,output\n1,q,a\nchecked on Monday,,\n", "no input or messages"),
    ],
)
def test_a_closing_note_or_total_is_no_case(tmp_path, text, words):
    with pytest.raises(ae.InputError, match=f"line 3: .*{words}"):
        load_recorded(csv(tmp_path, text))
    with pytest.raises(ae.InputError, match="line 3"):
        ae.load_cases(csv(tmp_path, text))


def test_a_question_that_is_the_word_total_is_a_case(tmp_path):
    assert len(ae.load_cases(csv(tmp_path, "input,expected\ncat,chat\ntotal,somme\n"))) == 2


def test_scores_on_their_own_scale():
    rows = [{"input": "q", "grade": "7", "errors": 3}, {"input": "r", "grade": "n/a", "errors": 0}]
    trials = load_recorded(rows, None, {"grade": (1, 10), "errors": (0, None, "lower")})[1]
    assert [[(s.value, s.scale.best, s.passed) for s in trial.scores] for trial in trials] == [
        [(7, 10, False), (3, 0, False)],
        [(0, 0, True)],
    ]
    with pytest.raises(ae.InputError, match="row 1, column 'grade': the score must be between 1 and 5"):
        load_recorded(rows, None, {"grade": (1, 5)})
    with pytest.raises(ae.InputError, match=r"score_columns=\{'grade': \(1, 10\)\}"):
        load_recorded(rows, None, ["grade"])
    for wrong in (10, (5, 1), ("a", "b"), (1, 5, "up"), (float("nan"), 1)):
        with pytest.raises(ae.InputError, match="must be the lowest and the highest"):
            load_recorded(rows, None, {"grade": wrong})


def test_a_recording_without_calls_does_not_pass_a_tool_check():
    row = {"input": "q", "output": "a", "forbidden_tools": ["wipe"]}
    unseen = ae.evaluate_recorded([row])
    assert not unseen and "no messages or tool_calls column" in unseen.report()
    for none_made in ([], "[]", None):
        assert ae.evaluate_recorded([{**row, "tool_calls": none_made}])


@each("suffix", ["csv", "parquet"])
def test_a_trials_table_keeps_the_verdicts_of_requirements(tmp_path, suffix):
    rows = [
        {"input": "a", "expected": "a", "must_not_contain": ["a"]},
        {"input": "b", "expected": "b", "expected_contains": ["z"]},
        {"input": "c", "expected_contains": ["c"]},
        {"input": "d"},
    ]
    run = ae.evaluate(str, rows, attempts=1)
    again = ae.evaluate_recorded(run.save(tmp_path / f"trials.{suffix}"))
    assert [trial.status for trial in again.trials] == ["failed", "failed", "passed", "unscored"]
    assert set(METRIC_OF_REQUIREMENT.values()) == REQUIREMENT_METRICS


@each(
    "response, output, status",
    [
        ({"result": "shelf-100"}, "shelf-100", "success"),
        ({"error": "no stock"}, "no stock", "error"),
        ({"result": 1, "unit": "kg"}, '{"result": 1, "unit": "kg"}', "success"),
    ],
)
def test_geminis_wrapper_is_no_part_of_a_result(response, output, status):
    call = {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]}
    result = {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": response}}]}
    (span,) = load_recorded([{"input": "q", "messages": [call, result]}])[1][0].spans
    assert (span.output, span.status) == (output, status)


def test_a_message_that_is_only_an_image_is_kept():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    (trial,) = load_recorded([{"id": 1, "messages": [{"role": "user", "content": [image]}]}])[1]
    assert trial.transcript == [{"role": "user", "content": "", "images": [image]}]


@each(
    "fields",
    [
        {"output": "Li", "finish_reason": "length"},
        {"output": {"choices": [{"finish_reason": "length", "message": {"content": "Li"}}]}},
        {"output": {"role": "assistant", "content": "Li", "stop_reason": "max_tokens"}},
    ],
)
def test_a_recorded_reply_that_was_cut_off_says_so(fields):
    (trial,) = ae.evaluate_recorded([{"input": "q", "expected": "Lima", **fields}]).trials
    assert (trial.status, trial.failure_type, trial.cost_usd) == ("failed", "token_limit", None)


def test_a_recorded_langchain_reply_is_read_as_a_live_one_is():
    usage = {"input_tokens": 1000, "output_tokens": 5, "input_token_details": {"cache_read": 900}}
    reply = {
        "type": "ai",
        "content": "Li",
        "usage_metadata": usage,
        "response_metadata": {"done_reason": "length"},
    }
    _, (trial,) = load_recorded([{"input": "q", "output": reply}], model="gpt-4o-mini")
    (call,) = trial.spans
    assert (call.input_tokens, call.cached_tokens, call.attributes["stop_cause"]) == (
        1000,
        900,
        "token_limit",
    )
    assert call.cost_usd == pytest.approx((100 * 0.15 + 900 * 0.075 + 5 * 0.6) / 1e6)


def test_a_recorded_gemini_reply_is_priced_in_each_of_its_forms():
    from google.genai.types import GenerateContentResponse

    usage = {
        "promptTokenCount": 1000,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 95,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": 600},
            {"modality": "AUDIO", "tokenCount": 400},
        ],
    }
    candidates = [{"content": {"role": "model", "parts": [{"text": "Lima"}]}}]
    sent = {"candidates": candidates, "usageMetadata": usage, "modelVersion": "gemini-2.0-flash"}
    rows = [{"output": each} for each in (sent, json.dumps(sent), GenerateContentResponse(**sent))]
    rows.append({"output": "Lima", "usageMetadata": usage, "model": "gemini-2.0-flash"})
    for row in rows:
        _, (trial,) = load_recorded([{"input": "q", **row}])
        assert (trial.output, trial.spans[0].output_tokens) == ("Lima", 100)
        assert trial.cost_usd == pytest.approx((600 * 0.1 + 400 * 0.7 + 100 * 0.4) / 1e6)
    with pytest.raises(ae.InputError, match="row 1: the usage"):
        load_recorded([{"input": "q", "output": "a", "usage": {"promptTokenCount": "many"}}])
