"""Wrapped clients that are subclassed, patched or read in unusual ways."""

import asyncio

import httpx2
import openai
import pytest
from integrations.provider import KEY, TOKENS, Say, raw, run_once, tokens, user

import agenteval_nb as ae

CHAT = {"model": "gpt-4o-mini", "messages": user("2 + 2?")}


def test_a_subclass_keeps_its_constructor_and_attributes(provider):
    class Ours(openai.OpenAI):
        def __init__(self, team):
            super().__init__(base_url=provider.url, api_key=KEY)
            self.team = team

    original = Ours("search")
    original.chat.completions.create(**CHAT)
    client = ae.wrap_openai(original)
    assert (type(client), client.team) == (Ours, "search")
    assert len(run_once(lambda question: client.chat.completions.create(**CHAT)).spans) == 1


def test_another_librarys_patch_works_before_or_after_wrapping(provider, tmp_path):
    def patch(client):
        create = client.chat.completions.create
        client.chat.completions.create = lambda **request: create(**request).choices[0].message.content
        return client

    for client in (ae.wrap_openai(patch(provider.openai())), patch(ae.wrap_openai(provider.openai()))):
        trial = run_once(lambda question, client=client: client.chat.completions.create(**CHAT))
        assert (trial.output, len(trial.spans)) == ("4", 1)
    with pytest.raises(ae.InputError, match="Give cache= to the run"):
        ae.wrap_openai(patch(provider.openai()), cache=tmp_path / "cache.db")


def test_a_status_that_the_users_hook_raises_has_its_cause(provider):
    provider.script = [Say(status=429)]
    http = httpx2.Client(event_hooks={"response": [httpx2.Response.raise_for_status]})
    trial = run_once(ae.complete_with(provider.openai(http_client=http), "m"), patience=0)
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
    assert [call.name for call in run_once(ae.complete_with(provider.openai(), "m")).tool_calls] == ["add"]


def test_other_stream_options_are_kept_and_half_a_character_is_read(provider):
    provider.script, client = [Say("ab\ud83d")], ae.wrap_openai(provider.openai())
    options = {"stream": True, "stream_options": {"include_obfuscation": False}}
    (span,) = run_once(lambda question: len(list(client.chat.completions.create(**CHAT, **options)))).spans
    assert (span.output, tokens(span)) == ("ab\\ud83d", TOKENS)
    assert provider.requests[0]["stream_options"] == {"include_obfuscation": False, "include_usage": True}


@pytest.mark.parametrize("text", ['"finish_reason": "stop" data: [DONE]\n\n' * 3, "many pieces " * 200])
def test_a_stream_is_recorded_whole_whatever_its_length_or_text(provider, text):
    provider.script, client = [Say(text)], provider.openai()

    def agent(question):
        stream = client.chat.completions.create(**CHAT, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

    trial = run_once(agent)
    assert (trial.output, trial.spans[0].output, tokens(trial.spans[0])) == (text, text, TOKENS)
