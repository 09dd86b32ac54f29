import asyncio
import gc
import json
import socket

import anthropic
import httpx
import httpx2
import openai
import pytest
from integrations.provider import KEY, TOKENS, Say, run_once, tokens, user
from pydantic import BaseModel

import agenteval_nb as ae

REPLY = '{"sum": "fünf"}'
CHAT = {"model": "gpt-4o-mini", "messages": user("2 + 2?")}
RESPONSES = {"model": "gpt-4o-mini", "input": user("2 + 2?")}
MESSAGES = {"model": "claude-haiku-4-5", "messages": user("2 + 2?"), "max_tokens": 50}


class Sum(BaseModel):
    sum: str


def within(manager, read):
    with manager as entered:
        return read(entered)


async def awithin(manager, read):
    async with manager as entered:
        return await read(entered)


async def drain(pending):
    return [event async for event in await pending]


SYNC = {
    "openai": {
        "chat": lambda c: c.chat.completions.create(**CHAT),
        "chat parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Sum),
        "chat stream=True": lambda c: list(c.chat.completions.create(**CHAT, stream=True)),
        "chat stream()": lambda c: within(c.chat.completions.stream(**CHAT), lambda s: s.until_done()),
        "raw": lambda c: c.chat.completions.with_raw_response.create(**CHAT).parse(),
        "streaming response": lambda c: within(
            c.chat.completions.with_streaming_response.create(**CHAT), lambda r: r.parse()
        ),
        "responses": lambda c: c.responses.create(**RESPONSES),
        "responses parse": lambda c: c.responses.parse(**RESPONSES, text_format=Sum),
        "responses stream=True": lambda c: list(c.responses.create(**RESPONSES, stream=True)),
        "responses stream()": lambda c: within(c.responses.stream(**RESPONSES), lambda s: s.until_done()),
        "with_options": lambda c: c.with_options(timeout=9).copy().chat.completions.create(**CHAT),
        "other http client": lambda c: c.copy(http_client=httpx2.Client()).chat.completions.create(**CHAT),
        "httpx": lambda c: list(
            c.copy(http_client=httpx.Client()).chat.completions.create(**CHAT, stream=True)
        ),
    },
    "anthropic": {
        "create": lambda c: c.messages.create(**MESSAGES),
        "parse": lambda c: c.messages.parse(**MESSAGES, output_format=Sum),
        "stream=True": lambda c: list(c.messages.create(**MESSAGES, stream=True)),
        "stream()": lambda c: within(c.messages.stream(**MESSAGES), lambda s: s.get_final_text()),
        "beta": lambda c: c.beta.messages.create(**MESSAGES),
        "with_options": lambda c: c.with_options(timeout=9).messages.create(**MESSAGES),
    },
}
ASYNC = {
    "openai": {
        "chat": SYNC["openai"]["chat"],
        "chat parse": SYNC["openai"]["chat parse"],
        "chat stream=True": lambda c: drain(c.chat.completions.create(**CHAT, stream=True)),
        "chat stream()": lambda c: awithin(c.chat.completions.stream(**CHAT), lambda s: s.until_done()),
        "responses": SYNC["openai"]["responses"],
        "responses stream()": lambda c: awithin(c.responses.stream(**RESPONSES), lambda s: s.until_done()),
        "with_options": SYNC["openai"]["with_options"],
        "httpx": lambda c: c.copy(http_client=httpx.AsyncClient()).chat.completions.create(**CHAT),
    },
    "anthropic": {
        "create": SYNC["anthropic"]["create"],
        "parse": SYNC["anthropic"]["parse"],
        "stream=True": lambda c: drain(c.messages.create(**MESSAGES, stream=True)),
        "stream()": lambda c: awithin(c.messages.stream(**MESSAGES), lambda s: s.get_final_text()),
    },
}
WAYS = [
    pytest.param(sdk, table is ASYNC, call, id=f"{'async ' * (table is ASYNC)}{sdk} {name}")
    for table in (SYNC, ASYNC)
    for sdk in table
    for name, call in table[sdk].items()
]
STREAMS = [
    pytest.param("openai", SYNC["openai"]["chat stream=True"], id="chat"),
    pytest.param("openai", SYNC["openai"]["responses stream=True"], id="responses"),
    pytest.param("anthropic", SYNC["anthropic"]["stream=True"], id="messages"),
]
WHOLE = [
    pytest.param("openai", SYNC["openai"]["chat"], id="whole chat"),
    pytest.param("openai", SYNC["openai"]["responses"], id="whole responses"),
    pytest.param("anthropic", SYNC["anthropic"]["create"], id="whole messages"),
]


def wrapped(provider, sdk, asynchronous=False, cache=None, **options):
    return getattr(ae, f"wrap_{sdk}")(getattr(provider, sdk)(asynchronous, **options), cache=cache)


def trial_of(call, client, **options):
    def agent(question):
        made = call(client)
        return finish(made) if hasattr(made, "__await__") else "4"

    async def finish(pending):
        await pending
        return "4"

    return run_once(agent, **options)


@pytest.mark.parametrize(("sdk", "asynchronous", "call"), WAYS)
def test_every_way_of_calling_is_recorded_and_replayed(provider, tmp_path, sdk, asynchronous, call, caplog):
    provider.script = [Say(REPLY), Say(REPLY, gzip=True)]
    cache = tmp_path / "cache.db"
    for kept, replayed in ((None, False), (cache, False), (cache, True)):
        trial = trial_of(call, getattr(provider, sdk)(asynchronous), cache=kept)
        assert trial.status == "passed", trial.error
        (span,) = trial.spans
        assert (span.kind, span.status, span.output, span.replayed) == ("llm", "success", REPLY, replayed)
        assert span.name == {"openai": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}[sdk]
        assert json.loads(span.input) == user("2 + 2?")
        assert tokens(span) == TOKENS
        assert span.cost_usd > 0
    assert len(provider.requests) == 2
    # On a busy machine an SDK's first call can hold the loop for long enough to be named.
    assert [message for message in caplog.messages if "blocked the event loop" not in message] == []


@pytest.mark.parametrize(("sdk", "call"), STREAMS + WHOLE)
def test_requested_tool_calls_are_tool_steps(provider, sdk, call):
    provider.script = [Say(tool=("add", {"a": 2, "b": "two"}))]
    span, tool = trial_of(call, wrapped(provider, sdk)).spans
    assert (tool.name, tool.arguments, tool.attributes["requested_only"]) == (
        "add",
        {"a": 2, "b": "two"},
        True,
    )
    (asked,) = span.attributes["tool_calls"]
    assert (asked["id"], asked["name"]) == ("call_1", "add")
    assert json.loads(asked["arguments"]) == {"a": 2, "b": "two"}
    assert json.loads(span.output) == [asked]


@pytest.mark.parametrize(("sdk", "call"), STREAMS + WHOLE)
def test_the_caller_gets_what_an_unwrapped_client_gives(provider, sdk, call):
    got = []
    for client in (getattr(provider, sdk)(), wrapped(provider, sdk)):
        provider.script, provider.ids = [Say(REPLY)], iter([1])
        run_once(lambda question, client=client: got.append(call(client)))
    assert len(got) == 2
    assert got[0] == got[1]


def test_a_chat_stream_that_asks_for_usage_still_gets_it(provider):
    client, options = wrapped(provider, "openai"), {"stream": True, "stream_options": {"include_usage": True}}
    trial = run_once(lambda q: list(client.chat.completions.create(**CHAT, **options))[-1].usage.total_tokens)
    assert (trial.output, tokens(trial.spans[0])) == (120, TOKENS)


def test_a_server_that_refuses_stream_options_gets_the_request_as_it_was(provider):
    provider.default = lambda body: (
        Say("Unknown: stream_options", status=400) if "stream_options" in body else "4"
    )
    client = wrapped(provider, "openai")
    for _ in range(2):
        trial = trial_of(SYNC["openai"]["chat stream=True"], client)
        (span,) = trial.spans
        assert (trial.status, span.output, span.input_tokens, span.cost_usd) == ("passed", "4", None, None)
    assert ["stream_options" in body for body in provider.requests] == [True, False, False]


def test_outside_a_trial_a_request_is_sent_untouched(provider):
    chunks = SYNC["openai"]["chat stream=True"](wrapped(provider, "openai"))
    assert chunks[1].choices[0].delta.content == "4"
    assert provider.requests == [{**CHAT, "stream": True}]


@pytest.mark.parametrize(("sdk", "call"), STREAMS[:1] + WHOLE[::2])
@pytest.mark.parametrize(
    ("status", "words", "cause"),
    [
        (429, "slow down", "rate_limit"),
        (429, "insufficient_quota", "quota"),
        (401, f"Incorrect API key provided: sk-{'a' * 30}", "authentication"),
        (400, "prompt is too long", "context_length"),
        (400, "no", "bad_request"),
        (500, "oops", "server_error"),
        (529, "busy", "overloaded"),
    ],
)
def test_errors_are_recorded_by_cause_and_raised_as_they_were(provider, sdk, call, status, words, cause):
    provider.script = [Say(words, status=status)]
    trial = trial_of(call, wrapped(provider, sdk), patience=0)
    (span,) = trial.spans
    assert (span.status, span.error_type, span.cost_usd) == ("error", cause, 0)
    assert f"HTTP {status}" in span.error_message
    assert "a" * 30 not in span.error_message
    blamed = "provider_limit" if status in (429, 529) else "llm_error"
    assert (trial.failure_type, words[:9] in trial.error) == (blamed, True)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("sdk", "call"), WHOLE[::2])
def test_each_of_the_sdks_own_retries_is_a_step(provider, sdk, call):
    provider.script = [Say(status=429, headers={"retry-after-ms": "1"})] * 2
    trial = trial_of(call, wrapped(provider, sdk, max_retries=2), patience=0)
    assert [span.error_type for span in trial.spans] == ["rate_limit", "rate_limit", None]
    assert (trial.status, trial.cost_usd) == ("passed", trial.spans[-1].cost_usd)


@pytest.mark.parametrize(("sdk", "call"), WHOLE[::2])
def test_timeouts_and_refused_connections(provider, sdk, call):
    provider.script = [Say(delay=1)]
    assert trial_of(call, wrapped(provider, sdk, timeout=0.05)).spans[0].error_type == "timeout"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = wrapped(provider, sdk, base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert trial_of(call, client).spans[0].error_type == "connection"


@pytest.mark.parametrize(("sdk", "call"), STREAMS)
@pytest.mark.parametrize(
    ("cut", "cause"), [("error", "overloaded"), ("eof", "broken_stream"), ("reset", "broken_stream")]
)
def test_a_broken_stream_keeps_its_text_has_no_known_cost_and_is_not_cached(
    provider, tmp_path, sdk, call, cut, cause
):
    provider.script = [Say("one two three four five", cut=cut)]
    client = wrapped(provider, sdk, cache=tmp_path / "cache.db")
    (span,) = trial_of(call, client).spans
    assert (span.status, span.error_type, span.cost_usd) == ("error", cause, None)
    assert span.output.startswith("one")
    (span,) = trial_of(call, client).spans
    assert (span.output, span.replayed) == ("4", False)


def test_a_half_read_stream_has_no_known_cost_and_is_not_cached(provider, tmp_path):
    provider.script = [Say("one two three four five", gap=0.2)]
    client = wrapped(provider, "anthropic", cache=tmp_path / "cache.db")

    def agent(question):
        with client.messages.stream(**MESSAGES) as stream:
            return next(stream.text_stream)

    (span,) = run_once(agent).spans
    assert (span.status, span.output[:3], span.cost_usd) == ("success", "one", None)
    assert run_once(agent).status == "passed"


def test_a_stream_left_open_at_its_last_event_is_counted(provider):
    client, held = wrapped(provider, "openai"), []

    def agent(question):
        held.append(client.responses.create(**RESPONSES, stream=True))
        return next(e.response.output_text for e in held[0] if e.type == "response.completed")

    assert tokens(run_once(agent).spans[0]) == TOKENS


def test_a_call_that_is_cut_off_by_the_deadline(provider):
    provider.script = [Say("one two three four five", gap=0.3)]
    client = wrapped(provider, "openai", asynchronous=True)

    async def agent(question):
        return await drain(client.chat.completions.create(**CHAT, stream=True))

    trial = run_once(agent, timeout=0.5)
    assert (trial.status, [span.error_type for span in trial.spans]) == ("timed_out", ["CancelledError"])


@pytest.mark.parametrize(
    "raw", [b'{"choices": 7, "usage": "x"}', b"[1]", b'{"usage": {"prompt_tokens": -1}}']
)
def test_a_reply_of_an_odd_shape_reaches_the_caller(provider, raw):
    provider.script = [Say(raw=raw)]
    client = wrapped(provider, "openai")
    trial = run_once(lambda q: client.chat.completions.with_raw_response.create(**CHAT).content)
    assert (trial.output, trial.spans[0].input_tokens, trial.cost_usd) == (raw, None, None)


def test_the_system_prompt_is_kept_and_images_are_not(provider):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 5000}}
    request = {**MESSAGES, "system": "Be brief.", "messages": user([image])}
    (span,) = trial_of(lambda c: c.messages.create(**request), wrapped(provider, "anthropic")).spans
    assert json.loads(span.input)[0] == {"role": "system", "content": "Be brief."}
    assert len(span.input) < 300
    assert provider.requests[0]["messages"] == user([image])


def test_wrapping_twice_records_once_and_leaves_the_original_alone(provider, tmp_path):
    original, call = provider.openai(), SYNC["openai"]["chat"]
    twice = ae.wrap_openai(ae.wrap_openai(ae.wrap_openai(original), cache=tmp_path / "cache.db"))
    assert isinstance(twice, openai.OpenAI)
    for capture, recorded in ((True, [1, 1, 1]), (False, [1, 1, 0])):
        assert [len(trial_of(call, c, capture=capture).spans) for c in (twice, twice, original)] == recorded
    assert len(provider.requests) == 3


def test_dropping_a_wrapped_copy_does_not_close_the_original_but_closing_it_does(provider):
    original = provider.openai()
    ae.wrap_openai(original)
    gc.collect()
    assert not original.is_closed()
    with ae.wrap_openai(original) as client:
        client.chat.completions.create(**CHAT)
    assert original.is_closed()


def test_a_transport_of_the_users_own_is_used():
    reply = {
        "choices": [{"message": {"content": "4"}}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 1},
    }
    http = httpx2.AsyncClient(
        transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
    )
    client = anthropic.AsyncAnthropic(base_url="http://127.0.0.1:9", api_key=KEY, http_client=http)
    assert trial_of(SYNC["anthropic"]["create"], ae.wrap_anthropic(client)).spans[0].input_tokens == 7


def test_what_cannot_be_traced_is_refused(provider):
    with pytest.raises(ae.InputError, match=r"an OpenAI client, but got Anthropic\. Use wrap_anthropic"):
        ae.wrap_openai(provider.anthropic())
    with pytest.raises(ae.InputError, match="but got the class OpenAI"):
        ae.wrap_openai(openai.OpenAI)
    with pytest.raises(ae.InputError, match="but got module"):
        ae.wrap_openai(openai)


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_an_async_client_works_from_any_loop_without_repeating_requests(provider, sdk):
    client = wrapped(provider, sdk, asynchronous=True, max_retries=2)
    ask = ae.complete_with(client, "m")

    async def eight():
        return await asyncio.gather(*(ask("2 + 2?") for _ in range(8)))

    for _ in range(2):
        assert asyncio.run(eight()) == ["4"] * 8
        assert ae.evaluate(ask, [{"input": "?", "expected": 4}], attempts=8, concurrency=8).pass_rate == 1
    assert len(provider.requests) == 32
    asyncio.run(client.close())
    assert client.is_closed()


def test_an_async_client_works_from_a_kernels_loop_and_from_ours(provider, kernel):
    printed = kernel.run(f"""
        import asyncio, openai, agenteval_nb as ae
        client = ae.wrap_openai(openai.AsyncOpenAI(base_url="{provider.url}/v1", api_key="k", max_retries=0))
        ask, cases = ae.complete_with(client, "gpt-4o-mini"), [dict(input="?", expected=4)]
        for _ in range(2):
            print((await asyncio.gather(*map(ask, "abcd")))[0], ae.evaluate(ask, cases, attempts=4).pass_rate)
        print((await ae.aevaluate(ask, cases, attempts=4)).cost > 0)
    """)
    assert printed.split() == ["4", "1.0", "4", "1.0", "True"]
    assert len(provider.requests) == 20


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_judge_made_in_one_line_is_charged_apart_from_the_agent(provider, sdk, asynchronous):
    provider.default = lambda body: "Verdict: A" if body["model"] == "grader" else "4"
    client = getattr(provider, sdk)(asynchronous)
    complete = ae.complete_with(client, "grader", extra_body={"seed": 3})
    results = ae.evaluate(
        ae.complete_with(client, "solver"),
        [{"input": "2 + 2?", "expected": "4"}],
        attempts=1,
        scorers=[ae.LLMRubricEvaluator("judge", ae.FACTUALITY, complete, samples=2)],
        price={"solver": (1, 1), "grader": (10, 10)},
    )
    trial = results.trials[0]
    assert results.cost == pytest.approx(120e-6)
    assert [(span.name, span.role) for span in trial.side_spans] == [("grader", "judge")] * 2
    assert trial.score("judge").metadata["judge_cost_usd"] == pytest.approx(2400e-6)
    assert provider.requests[-1]["seed"] == 3


def test_concurrent_trials_keep_their_own_calls(provider):
    provider.default = lambda body: Say(body["messages"][0]["content"], delay=0.005)
    for asynchronous in (False, True):
        ask = ae.complete_with(provider.openai(asynchronous), "m")
        results = ae.evaluate(ask, [{"input": f"q{n}"} for n in range(40)], attempts=1, concurrency=8)
        assert [[span.output for span in t.spans] for t in results.trials] == [[f"q{n}"] for n in range(40)]
