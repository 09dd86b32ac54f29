import base64
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

import agenteval_nb as ae

# Model calls, tokens in and out, tools in order, and the start of the question.
PUBLISHED = {
    "any-agent/LANGCHAIN_trace.json": (4, 1262, 125, "get_current_time write_file", "Find what year"),
    "any-agent/OPENAI_trace.json": (3, 1020, 76, "get_current_time write_file", "Find what year"),
    "kagent/helm.json": (2, 3776, 130, "helm_list_releases", "list all"),
    "kagent/k8s.json": (1, 2203, 139, "", "list all"),
    "kagent/tempo_export_with_batches.json": (2, 4648, 129, "helm_list_releases", "list all"),
    "strands/adk_live_spans.json": (2, 379, 84, "calculator", "What is 15"),
    "strands/openai_agents_openinference_live_spans.json": (
        5,
        1228,
        194,
        "ask_math_specialist multiply_numbers divide_numbers divide_numbers",
        "What is 42",
    ),
    "strands/pydantic_ai_live_spans.json": (2, 1251, 78, "get_weather", "What's the weather"),
}
EPOCH = 1_760_000_000 * 10**9


@pytest.mark.parametrize(("file", "figures"), PUBLISHED.items(), ids=PUBLISHED)
def test_real_exports(data, file, figures):
    results = ae.load_traces(data / "traces" / file)
    (trial,), row = results.trials, results.to_pandas().iloc[0]
    calls, tools = [span for span in trial.spans if span.kind == "llm"], [s.name for s in trial.tool_calls]
    assert (len(calls), row.input_tokens, row.output_tokens, " ".join(tools)) == figures[:4]
    assert trial.input.startswith(figures[4])
    assert trial.output == calls[-1].output
    assert all(span.input and span.output for span in trial.tool_calls)
    assert (trial.status, results.pass_rate) == ("unscored", None)
    assert results.cost > 0


def test_real_exports_rescore_to_the_published_trajectory_scores(data):
    def trajectory(case, trial):
        return [span.name for span in trial.tool_calls] == ["helm_list_releases"]

    results = ae.load_traces([data / "traces/kagent/helm.json", data / "traces/kagent/k8s.json"])
    scored = results.rescore([trajectory], pass_on=["trajectory"])
    assert {bool(trial.tool_calls): trial.status for trial in scored.trials} == {
        True: "passed",
        False: "failed",
    }
    assert len(scored.explore().selection) >= 1


def span(number, parent=None, trace=1, at=None, **attributes):
    """A span of a plain list. `in_` and `out` are its tokens, and other names have `_` for `.`."""
    short = {
        "in_": "gen_ai.usage.input_tokens",
        "out": "gen_ai.usage.output_tokens",
        "op": "gen_ai.operation.name",
    }
    start, end = at or (number, number + 1)
    return {
        "trace_id": f"{trace:032x}",
        "span_id": f"{number:016x}",
        "parent_span_id": parent and f"{parent:016x}",
        "name": attributes.pop("name", "gpt-4o-mini"),
        "start_time": EPOCH + start * 10**6,
        "end_time": EPOCH + end * 10**6,
        "status": {"code": "ERROR", "message": attributes.pop("error")} if "error" in attributes else {},
        "attributes": {short.get(key, key): value for key, value in attributes.items()},
    }


RUN = [
    span(1, at=(0, 50), name="agent", **{"input.value": "2 + 2?", "output.value": "4"}),
    span(2, 1, op="chat", in_=100, out=20),
    span(3, 1, op="execute_tool", name="add", error="too big", **{"gen_ai.tool.call.arguments": '{"a": 2}'}),
]


def otlp(spans, ids=str):
    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    converted = [
        {
            "traceId": ids(each["trace_id"]),
            "spanId": ids(each["span_id"]),
            "parentSpanId": ids(each["parent_span_id"] or ""),
            "name": each["name"],
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "status": {**each["status"], "code": 2} if each["status"] else {},
            "attributes": [{"key": key, "value": typed(value)} for key, value in each["attributes"].items()],
        }
        for each in spans
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {}, "spans": converted}]}]}


def microseconds(each, start):
    return {start: each["start_time"] // 1000, "duration": (each["end_time"] - each["start_time"]) // 1000}


def tags(each):
    failed = {"otel.status_code": "ERROR", "otel.status_description": "too big"} if each["status"] else {}
    return {**each["attributes"], **failed}


def jaeger(each):
    parents = [{"refType": "CHILD_OF", "spanID": each["parent_span_id"]}] if each["parent_span_id"] else []
    return {
        "traceID": each["trace_id"],
        "spanID": each["span_id"],
        "operationName": each["name"],
        "references": parents,
        "tags": [{"key": key, "value": value} for key, value in tags(each).items()],
        **microseconds(each, "startTime"),
    }


def zipkin(each):
    return {
        "traceId": each["trace_id"],
        "id": each["span_id"],
        "parentId": each["parent_span_id"],
        "name": each["name"],
        "tags": {key: str(value) for key, value in tags(each).items()},
        **microseconds(each, "timestamp"),
    }


FORMS = {
    "list": json.dumps(RUN),
    "list, with a BOM and in reverse": "\ufeff" + json.dumps(RUN[::-1], indent=2).replace("\n", "\r\n"),
    "lines": "\n".join(map(json.dumps, RUN)) + "\n\n",
    "exported twice": json.dumps({"spans": RUN + RUN}),
    "seconds": json.dumps(
        [{**s, "start_time": s["start_time"] / 1e9, "end_time": s["end_time"] / 1e9} for s in RUN]
    ),
    "OTLP": json.dumps(otlp(RUN)),
    "OTLP, a line for each batch": "\n".join(json.dumps(otlp([each])) for each in RUN),
    "Tempo, with base64 ids": json.dumps(
        {"trace": otlp(RUN, lambda id: base64.b64encode(bytes.fromhex(id)).decode())}
    ),
    "Jaeger": json.dumps({"data": [{"traceID": "1", "spans": list(map(jaeger, RUN))}]}),
    "Zipkin": json.dumps([list(map(zipkin, RUN))]),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "traces.json"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return ae.load_traces(path, **options)

    return load


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_trial(load, text):
    (trial,) = load(text).trials
    assert (trial.case_id, trial.input, trial.output, trial.status) == (
        f"{1:032x}",
        "2 + 2?",
        "4",
        "unscored",
    )
    assert trial.latency_ms == pytest.approx(50, abs=0.01)
    call, tool = trial.spans
    assert (call.name, call.input_tokens, call.output_tokens) == ("gpt-4o-mini", 100, 20)
    assert (tool.name, tool.arguments, tool.status, tool.error_message) == (
        "add",
        {"a": 2},
        "error",
        "too big",
    )


def test_what_the_sdks_console_exporter_writes(tmp_path):
    with (tmp_path / "console.json").open("w") as file:
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
        begin = provider.get_tracer("test").start_as_current_span
        for question in ("first", "second"):
            with contextlib.suppress(KeyError), begin("agent"):
                with begin("call", attributes={"gen_ai.usage.input_tokens": 9}) as call:
                    call.add_event("gen_ai.user.message", {"content": json.dumps([{"text": question}])})
                    call.add_event("gen_ai.choice", {"message": json.dumps([{"text": "yes"}])})
                assert {"first": True}[question]
    results = ae.load_traces(tmp_path)
    assert [(t.input, t.output, t.status) for t in results.trials] == [
        ("first", "yes", "unscored"),
        ("second", None, "error"),
    ]
    assert [trial.error.partition(":")[0] for trial in results.failures()] == ["KeyError"]


@pytest.mark.parametrize(
    ("spans", "counted"),
    [
        ([span(1, op="invoke_agent", in_=30), span(2, 1, op="chat", in_=10), span(3, 1, in_=20)], [10, 20]),
        ([span(1, op="invoke_agent", in_=30)], [30]),
        ([span(1, op="chat", in_=10), span(2, 1, op="chat")], [10]),
        ([span(1, op="chat", in_=10), span(2, 1, op="chat", error="429")], [10, None]),
        ([span(1, op="chat"), span(2, 1, op="chat")], [None]),
        ([span(1, op="chat", in_=10), span(2, 1, op="execute_tool"), span(3, 2, op="chat", in_=5)], [10, 5]),
        ([span(n, 9, at=(1, 5), op="chat", in_=10, **{"gen_ai.response.id": "r"}) for n in (1, 2)], [10]),
        ([span(n, 9, op="chat", in_=10, **{"gen_ai.response.id": "r"}) for n in (1, 3)], [10, 10]),
    ],
)
def test_which_spans_are_model_calls(load, spans, counted):
    assert [step.input_tokens for step in load(spans).trials[0].spans if step.kind == "llm"] == counted


def test_a_span_around_several_calls_lends_its_prompt_to_the_first_and_its_reply_to_the_last(load):
    around = span(1, op="chat", in_=3, **{"input.value": "asked", "output.value": "said"})
    calls = [span(2, 1, op="chat", error="429"), *(span(n, 1, op="chat", in_=1) for n in (3, 4, 5))]
    (trial,) = load([around, *calls]).trials
    assert (trial.input, trial.output) == ("asked", "said")
    assert [("asked" in (step.input or ""), step.output) for step in trial.spans] == [
        (False, None),
        (True, None),
        (False, None),
        (False, "said"),
    ]


def test_latency_is_unknown_when_the_root_has_no_time(load):
    assert load([{**RUN[0], "end_time": None}, *RUN[1:]]).trials[0].latency_ms is None


@pytest.mark.parametrize(("stated", "cost"), [(0.25, 0.25), ("0.25", 0.25), ("n/a", None), (10**400, None)])
def test_a_stated_cost_may_be_text_as_zipkins_tags_are(load, stated, cost):
    assert load([span(1, name="unlisted", op="chat", in_=1, **{"operation.cost": stated})]).cost == cost


def test_a_message_with_odd_tool_calls_keeps_its_text(load):
    said = json.dumps([{"role": "user", "content": "hi", "tool_calls": 3}])
    assert load([span(1, op="chat", **{"input.value": said})]).trials[0].input == "hi"


def test_names_nested_in_an_object_or_a_frames_column_are_read(load):
    usage = {"usage": {"input_tokens": 7}}
    for fields in ({"attributes": {"gen_ai": usage}}, {"attributes.gen_ai": usage}):
        assert load([{**span(1), **fields}]).trials[0].spans[0].input_tokens == 7


def test_a_very_deep_trace(load):
    spans = [span(n, n - 1 or None, op="chat", in_=1) for n in range(1, 5001)]
    assert len(load(spans).trials[0].spans) == 1


def test_prices_and_scorers_are_options_and_a_trace_may_span_files(tmp_path):
    for number, each in enumerate([*RUN, span(1, trace=2, name="GET /health")]):
        (tmp_path / f"{number}.json").write_text(json.dumps(each))
    results = ae.load_traces(
        tmp_path, price=(1e4, 0), scorers=[ae.as_scorer(lambda output: output == "4", "four")]
    )
    assert [(trial.cost_usd, trial.score("four").value) for trial in results.trials] == [(1, 1), (None, 0)]
    assert (results.cost, list(results.failures())) == (None, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there are no spans"),
        ([{"input": "a case"}], "there are no spans"),
        ('{"spans": [', "line 1, column 12: this is not valid JSON"),
        ({"spans": [RUN[0], 7]}, "span 2: expected a span, but found 7"),
        ([RUN[0], {**RUN[1], "trace_id": None}], "span 2: it has no trace id"),
        ([{**RUN[0], "start_time": "noon"}], "span 1: 'noon' is not a time"),
        ([{**RUN[0], "attributes": "x"}], "span 1: its attributes are 'x'"),
        ([{**RUN[0], "start_time": [1]}], r"span 1: \[1\] is not a time"),
        ([{**RUN[0], "start_time": float("nan")}], "span 1: NaN is not a time"),
        ([{**RUN[0], "start_time": "0001-01-01T00:00:00+14:00"}], "is not a time"),
        ([{**RUN[0], "end_time": "9999-12-31T23:59:59Z"}], "is not a time"),
        ([{**RUN[0], "events": [3]}], r"its events are \[3\], not a list of objects"),
        ([{**RUN[0], "references": "x"}], "its references are 'x'"),
        ([{**RUN[0], "context": 5}], "its context is 5"),
        ([{**RUN[0], "attributes": [{"value": 1}]}], "expected an attribute with a key"),
        ([{**RUN[0], "attributes": [{"key": "n", "value": {"intValue": "x"}}]}], "the attribute 'n' has"),
        ([span(1, 2), span(2, 1)], "cycle of parents"),
        ("[" * 200 + "]" * 200, "nested more than 100 deep"),
    ],
)
def test_bad_files_are_refused_with_the_place(load, content, message):
    with pytest.raises(ae.InputError, match=f"traces.json.*{message}"):
        load(content)


WORDS = (
    "role content parts type text tool_calls function messages choices user function_call tool_call values"
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 2**70) | st.floats() | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=3)
    ),
    max_leaves=8,
)
NAMES = """gen_ai.input.messages gen_ai.output.messages input.value output.value gen_ai.usage.input_tokens
error.type gen_ai.prompt.0.content gen_ai.request.model gen_ai.response.id operation.cost
gen_ai.system_instructions"""


@given(
    st.dictionaries(st.sampled_from(NAMES.split()), JSON | JSON.map(json.dumps)),
    st.dictionaries(st.sampled_from([*RUN[0], "events", "context", "references"]), JSON, max_size=1),
)
def test_any_attributes_are_read_and_any_other_damage_is_an_input_error(tmp_path_factory, attributes, damage):
    path = tmp_path_factory.getbasetemp() / "fuzz.json"
    path.write_text(json.dumps([{**span(1, op="chat", **attributes), **damage}]))
    try:
        assert len(ae.load_traces(path).to_pandas()) == 1
    except ae.InputError:
        assert damage
