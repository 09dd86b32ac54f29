"""Wrapped clients that are subclassed, patched or read in unusual ways, and calls with special prices."""

import asyncio
import json

import httpx2
import openai
import pytest
from integrations.provider import KEY, TOKENS, Say, run_once, tokens, user

import agenteval_nb as ae

CHAT = {"model": "gpt-4o-mini", "messages": user("2 + 2?")}


def raw(**body):
    return Say(raw=json.dumps(body).encode())


def test_a_subclass_keeps_its_constructor_and_attributes(provider):
    class Ours(openai.OpenAI):
        def __init__(self, team):
            super().__init__(base_url=provider.url, api_key=KEY)
            self.team = team

    original = Ours("search")
    original.chat.completions.create(**CHAT)
    client = ae.wrap_openai(original).with_options(timeout=9)
    assert (type(client), client.team, client.timeout) == (Ours, "search", 9)
    assert len(run_once(lambda question: client.chat.completions.create(**CHAT)).spans) == 1


def test_another_librarys_patch_works_after_wrapping_and_is_refused_before(provider):
    def patch(client):
        create = client.chat.completions.create
        client.chat.completions.create = lambda **request: create(**request).choices[0].message.content
        return client

    with pytest.raises(
        ae.InputError, match=r"chat\.completions\.create has been replaced.*wrap_openai first"
    ):
        ae.wrap_openai(patch(provider.openai()))
    client = ae.wrap_openai(patch(ae.wrap_openai(provider.openai())))
    trial = run_once(lambda question: client.chat.completions.create(**CHAT))
    assert (trial.output, len(trial.spans)) == ("4", 1)


def test_a_status_that_the_users_hook_raises_has_its_cause(provider):
    provider.script = [Say(status=429)]
    http = httpx2.Client(event_hooks={"response": [httpx2.Response.raise_for_status]})
    trial = run_once(ae.complete_with(provider.openai(http_client=http), "m"))
    assert trial.spans[0].error_type == "rate_limit"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_stream_that_is_left_at_its_finish_reason_is_counted(provider, asynchronous):
    provider.script, client = [Say(gap=0.02)], ae.wrap_openai(provider.openai(asynchronous))

    def agent(question):
        stream = client.chat.completions.create(**CHAT, stream=True)
        return next(filter(None, (chunk.choices[0].finish_reason for chunk in stream)))

    async def async_agent(question):
        async for chunk in await client.chat.completions.create(**CHAT, stream=True):
            if chunk.choices[0].finish_reason:
                return chunk.choices[0].finish_reason
        return None

    trial = run_once(async_agent if asynchronous else agent)
    assert (trial.output, trial.spans[0].status, tokens(trial.spans[0])) == ("stop", "success", TOKENS)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("cut", ["eof", "reset"])
def test_a_stream_that_breaks_after_its_finish_reason_still_delivers_it(provider, cut, asynchronous):
    provider.script, client, reasons = (
        [Say("four", cut=cut)],
        ae.wrap_openai(provider.openai(asynchronous)),
        [],
    )

    async def agent(question):
        stream = client.chat.completions.create(**CHAT, stream=True)
        if not asynchronous:
            return await asyncio.to_thread(reasons.extend, (c.choices[0].finish_reason for c in stream))
        async for chunk in await stream:
            reasons.append(chunk.choices[0].finish_reason)
        return None

    assert (run_once(agent).status == "error", reasons) == (cut == "reset", [None, None, None, "stop"])


def test_the_older_function_call_is_a_requested_call(provider):
    provider.script = [raw(choices=[{"message": {"function_call": {"name": "add", "arguments": "{}"}}}])]
    (span,) = run_once(ae.complete_with(provider.openai(), "m")).spans
    assert span.attributes["tool_calls"] == [{"id": None, "name": "add", "arguments": "{}"}]


def test_hour_long_cache_writes_and_searches_have_their_own_prices(provider):
    usage = {
        "input_tokens": 0,
        "cache_creation_input_tokens": 1000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
        "server_tool_use": {"web_search_requests": 5},
    }
    provider.script = [raw(type="message", content=[], usage=usage)]
    trial = run_once(ae.complete_with(provider.anthropic(), "claude-haiku-4-5"))
    assert trial.cost_usd == pytest.approx(1000 * 2 / 1e6 + 5 * 0.01)


def test_audio_tokens_have_their_own_price(provider):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"audio_tokens": 1000}}
    provider.script = [raw(choices=[{"message": {"content": "4"}}], usage=usage)]
    assert run_once(ae.complete_with(provider.openai(), "gpt-audio")).cost_usd == pytest.approx(0.032)


def test_images_and_audio_are_steps_of_unknown_cost_and_are_not_cached(tmp_path):
    sent = []
    transport = httpx2.MockTransport(lambda r: sent.append(r) or httpx2.Response(200, json={"text": "4"}))
    original = openai.OpenAI(
        base_url="http://127.0.0.1:9", api_key=KEY, http_client=httpx2.Client(transport=transport)
    )
    client = ae.wrap_openai(original, cache=tmp_path / "cache.db")

    def agent(question):
        client.images.generate(model="gpt-image-1", prompt=question)
        return client.audio.transcriptions.create(model="whisper-1", file=("a.wav", b"RIFF")).text

    for _ in range(2):
        trial = run_once(agent)
        assert [span.name for span in trial.spans] == ["gpt-image-1", "audio/transcriptions"]
        assert (trial.status, trial.cost_usd) == ("passed", None)
    assert len(sent) == 4
