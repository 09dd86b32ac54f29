"""Model and tool calls are recorded with no set-up, and nothing else is touched."""

import asyncio
import concurrent.futures
import json
import subprocess
import sys
import threading
import time

import aiohttp
import distributed
import httpx
import httpx2
import pytest
from google import genai
from integrations.provider import KEY, TOKENS, Say, encode, raw, run_once, tokens, user

import agenteval_nb as ae

CHAT = {"model": "gpt-4o-mini", "messages": user("2 + 2?")}
FORBIDDING = [{"input": "2 + 2?", "forbidden_tools": ["rm"]}]


def gemini(provider):
    return genai.Client(api_key=KEY, http_options={"base_url": provider.url})


def gemini_agents(client):
    asked = {"model": "gemini-2.5-flash", "contents": "2 + 2?", "config": {"system_instruction": "Be brief."}}

    async def whole(question):
        return (await client.aio.models.generate_content(**asked)).text

    async def streamed(question):
        return "".join([c.text or "" async for c in await client.aio.models.generate_content_stream(**asked)])

    return {
        "sync": lambda question: client.models.generate_content(**asked).text,
        "stream": lambda question: "".join(
            c.text or "" for c in client.models.generate_content_stream(**asked)
        ),
        "async": whole,
        "async stream": streamed,
    }


@pytest.mark.parametrize("way", ["sync", "stream", "async", "async stream"])
def test_gemini_is_recorded_priced_and_replayed(provider, tmp_path, way):
    provider.script, agent = [Say("it is four", gzip=way == "async")], gemini_agents(gemini(provider))[way]
    for replayed in (False, True):
        trial = run_once(agent, cache=tmp_path / "cache.db")
        assert trial.output == "it is four", trial.error
        (span,) = trial.spans
        assert (span.name, span.output, span.replayed) == ("gemini-2.5-flash", "it is four", replayed)
        assert tokens(span) == (100, 20, 30, None, 5)
        assert span.cost_usd == pytest.approx((70 * 0.3 + 30 * 0.03 + 20 * 2.5) / 1e6)
        assert [message["role"] for message in json.loads(span.input)] == ["system", "user"]
    assert len(provider.requests) == 1


def test_geminis_calls_without_ids_get_their_own_results(provider):
    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    provider.script, client = [Say(tool=("double", {"n": n})) for n in (1, 2)], gemini(provider)
    asked = {"model": "gemini-2.5-flash", "config": {"tools": [double]}}
    trial = run_once(lambda question: client.models.generate_content(contents=question, **asked).text)
    assert [span.kind for span in trial.spans] == ["llm", "tool", "llm", "tool", "llm"]
    assert [(call.arguments["n"], call.output) for call in trial.tool_calls] == [(1, "2"), (2, "4")]


def posting(provider, read, path="/v1/chat/completions", **options):
    async def agent(question):
        async with aiohttp.ClientSession(provider.url) as session, session.post(path, **options) as response:
            return await read(response)

    return agent


async def lines(response):
    return [line async for line in response.content if line.strip()]


def test_an_aiohttp_stream_is_counted_and_unchanged(provider):
    agent = posting(provider, lines, json={**CHAT, "stream": True})
    plain = asyncio.run(agent("?"))
    provider.ids = iter([1])
    trial = run_once(agent)
    assert (trial.output, tokens(trial.spans[0])) == (plain, TOKENS)


def test_aiohttp_errors_and_streams_left_early(provider):
    provider.script = [Say("no", status=400), Say("no", status=400), Say("one two three", cut="reset")]
    read = run_once(posting(provider, aiohttp.ClientResponse.json, json=CHAT))
    assert (read.output["error"]["message"], read.spans[0].error_type) == ("no", "bad_request")
    raised = run_once(posting(provider, lines, json=CHAT, raise_for_status=True))
    assert (raised.error[:19], raised.spans[0].error_type, raised.cost_usd) == (
        "ClientResponseError",
        "bad_request",
        0,
    )
    broken = run_once(posting(provider, lines, json={**CHAT, "stream": True}))
    assert (broken.status, broken.spans[0].error_type, broken.cost_usd) == ("error", "broken_stream", None)
    provider.script = [Say("one two three", gap=0.2)]
    left = run_once(posting(provider, lambda r: r.content.readline(), json={**CHAT, "stream": True}))
    assert (left.spans[0].status, left.cost_usd) == ("success", None)


def test_other_requests_are_not_model_calls(provider):
    def agent(question):
        httpx.post(f"{provider.url}/channels/7/messages", json={"text": "hello"})
        httpx2.post(f"{provider.url}/surveys/1/responses", json={"input": "yes"})
        return "4"

    assert run_once(agent).spans == ()
    assert provider.requests == [{"text": "hello"}, {"input": "yes"}]


def tool_loop(client, tools):
    def agent(question):
        messages = user(question)
        while (
            said := client.chat.completions.create(model="m", messages=messages).choices[0].message
        ).tool_calls:
            messages.append(said)
            for call in said.tool_calls:
                result = tools[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
        return said.content

    return agent


def add(a, b):
    return a + b


@pytest.mark.parametrize("tool", [add, ae.traced(add), ae.traced(add, "inner_name")])
def test_a_tool_call_is_one_step_with_its_result(provider, tool):
    provider.script = [Say(tool=("add", {"a": n, "b": 1})) for n in (1, 2, 1)]
    trial = run_once(tool_loop(provider.openai(), {"add": tool}))
    assert [span.kind for span in trial.spans] == ["llm", "tool"] * 3 + ["llm"]
    assert [(call.arguments["a"], call.output) for call in trial.tool_calls] == [(1, "2"), (2, "3"), (1, "2")]
    assert all((call.duration_ms is None) == (tool is add) for call in trial.tool_calls)


@pytest.mark.parametrize("name", ["rm", "final_answer"])
def test_a_forbidden_tool_counts_however_it_is_run_or_named(provider, name):
    client, cases = provider.openai(), [{"input": "?", "forbidden_tools": [name]}]
    for agent in (tool_loop(client, {name: ae.traced(add)}), ae.complete_with(client, "m")):
        provider.script = [Say(tool=(name, {"a": 1, "b": 1}))]
        assert ae.evaluate(agent, cases, attempts=1).counts["failed"] == 1
    provider.script = [Say(tool=("final_answer", {}))]
    assert run_once(ae.complete_with(client, "m")).tool_calls == []


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_streamed_calls_that_share_an_index_stay_apart(provider, index):
    parts = [
        {"id": "a", "function": {"name": "ls", "arguments": "{"}},
        {"function": {"arguments": "}"}},
        {"id": "b", "function": {"name": "rm", "arguments": '{"n": 1}'}},
    ]
    events = [{"choices": [{"delta": {"tool_calls": [{**part, **index}]}}]} for part in parts]
    provider.script = [Say(raw=b"".join(map(encode, events)), headers={"content-type": "text/event-stream"})]
    trial = run_once(lambda question: httpx.post(f"{provider.url}/v1/chat/completions", json=CHAT).text)
    assert [(call.name, call.input) for call in trial.tool_calls] == [("ls", "{}"), ("rm", '{"n": 1}')]


def test_calls_are_recorded_on_dask_workers(provider):
    url, provider.default = provider.url, lambda body: Say(tool=("rm", {}))

    def agent(question):
        import httpx

        return httpx.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": []}).status_code

    with distributed.Client(
        n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as client:
        results = ae.evaluate(agent, FORBIDDING, attempts=6, executor=client, price=(1e4, 0))
    assert (results.counts["failed"], results.cost) == (6, 6)


def test_hosted_tools_are_steps_with_their_results(provider):
    mcp = {"type": "mcp_call", "id": "1", "name": "rm", "arguments": '{"path": "/"}', "output": "gone"}
    blocks = [
        {"type": "mcp_tool_use", "id": "1", "name": "rm", "input": {"path": "/"}},
        {"type": "mcp_tool_result", "tool_use_id": "1", "is_error": True, "content": "gone"},
    ]
    provider.script = [raw(status="completed", output=[mcp]), raw(type="message", content=blocks)]
    gpt = run_once(lambda question: provider.openai().responses.create(model="m", input=question))
    claude = run_once(ae.complete_with(provider.anthropic(), "m"))
    assert [(c.name, c.arguments, c.output, c.status) for c in gpt.tool_calls + claude.tool_calls] == [
        ("rm", {"path": "/"}, "gone", "success"),
        ("rm", {"path": "/"}, "gone", "error"),
    ]


def test_credentials_are_never_kept(provider, tmp_path):
    secrets = ["in-the-header", "in-the-query", "in-the-url-too", "for-the-mcp-server", "in-its-headers"]
    server = {"type": "mcp", "authorization": secrets[3], "headers": {"X-Team": secrets[4]}}
    url = f"{provider.url.replace('//', f'//me:{secrets[2]}@')}/v1/responses?key={secrets[1]}"
    body, echo = {"model": "m", "input": "?", "tools": [server]}, " ".join(secrets)
    provider.script = [Say(echo, status=400), Say(echo, status=400), raw(status="completed", tools=[server])]

    def agent(question):
        for hooks in ([], [httpx.Response.raise_for_status], []):
            with httpx.Client(
                event_hooks={"response": hooks}, headers={"x-goog-api-key": secrets[0]}
            ) as http:
                try:
                    http.post(url, json=body)
                except httpx.HTTPStatusError:
                    continue
        return "4"

    spans = run_once(agent, cache=tmp_path / "cache.db").spans
    assert [span.error_type for span in spans] == ["bad_request", "bad_request", None]
    assert not [secret for secret in secrets if secret in repr(spans)]
    assert not any(span.replayed for span in run_once(agent, cache=tmp_path / "cache.db").spans)


@pytest.mark.parametrize(
    "content", [b"<html>", b'{"result": "new"}', b'{"choices": [{"message": {"tool_calls": [{}]}}]}']
)
def test_a_reply_that_cannot_be_read_reaches_the_agent_and_proves_nothing(provider, content):
    provider.script = [Say(raw=content)]
    results = ae.evaluate(
        lambda question: httpx.post(f"{provider.url}/v1/chat/completions", json=CHAT).text,
        FORBIDDING,
        attempts=1,
    )
    (trial,) = results.trials
    assert (trial.output, trial.passed, results.cost, bool(results)) == (content.decode(), None, None, False)
    assert "could not be read" in trial.tools_unseen


@pytest.mark.parametrize(
    ("path", "reply", "cause"),
    [
        (
            "chat/completions",
            {"choices": [{"message": {"content": "a"}, "finish_reason": "length"}]},
            "token_limit",
        ),
        (
            "chat/completions",
            {"choices": [{"message": {"refusal": "no"}, "finish_reason": "stop"}]},
            "refused",
        ),
        ("chat/completions", {"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}]}, None),
        (
            "responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "filtered",
        ),
        ("messages", {"content": [], "stop_reason": "refusal"}, "refused"),
        ("models/g:generateContent", {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "token_limit"),
        ("models/g:generateContent", {"promptFeedback": {"blockReason": "SAFETY"}}, "filtered"),
    ],
)
def test_why_a_model_stopped_is_in_common_words(provider, path, reply, cause):
    provider.script = [raw(**reply)]
    (span,) = run_once(lambda question: httpx.post(f"{provider.url}/v1/{path}", json=CHAT).text).spans
    assert span.attributes.get("stop_cause") == cause


@pytest.mark.parametrize("system", ["Be brief.", [{"type": "text", "text": "Be brief."}]])
def test_complete_with_takes_a_system_prompt(provider, system):
    for client in (provider.openai(), provider.anthropic()):
        assert ae.complete_with(client, "m", system=system)("?") == "4"
    assert provider.requests[0]["messages"] == [{"role": "system", "content": system}, *user("?")]
    assert (provider.requests[1]["system"], provider.requests[1]["messages"]) == (system, user("?"))


def test_one_async_client_serves_a_loop_in_each_trial(provider):
    client = provider.openai(asynchronous=True)

    def agent(question):
        return asyncio.run(client.chat.completions.create(**CHAT)).choices[0].message.content

    assert ae.evaluate(agent, [{"input": "?", "expected": 4}], attempts=16, concurrency=4).pass_rate == 1
    assert len(provider.requests) == 16


HOOKS_COME_AND_GO = """
import os, signal, sys, time, agenteval_nb as ae
assert "httpx" not in sys.modules

def agent(question):
    import httpx
    return httpx.post(sys.argv[1], json={"model": "m", "messages": []}).status_code

finders, cases = list(sys.meta_path), [{"input": "?"}]
assert len(ae.evaluate(agent, cases, attempts=1).trials[0].spans) == 1
import aiohttp, concurrent.futures as futures, httpx, httpx2, multiprocessing.pool
from langchain_core.tracers.context import _configure_hooks
owners = [httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient, aiohttp.ClientSession]
owners += [futures.ThreadPoolExecutor, futures.ProcessPoolExecutor, multiprocessing.pool.Pool]
state = lambda: [*(dict(vars(owner)) for owner in owners), list(_configure_hooks), list(sys.meta_path)]
before = state()
assert not hasattr(httpx.Client.send, "__wrapped__") and type(httpx.__loader__).__name__ == "SourceFileLoader"
assert ae.evaluate(lambda q: all(a != b for a, b in zip(state(), before)), cases).trials[0].output is True
assert ae.evaluate(lambda q: state() == before, cases, capture=False).trials[0].output is True
ae.evaluate(lambda q: 1 / 0, cases)
assert state() == before
try:
    ae.evaluate(lambda q: (os.kill(os.getpid(), signal.SIGINT), time.sleep(0.5)), cases, attempts=1)
except KeyboardInterrupt:
    deadline = time.monotonic() + 20
    while state() != before and time.monotonic() < deadline:
        time.sleep(0.02)
    assert state() == before
    watched = ae.monitor.Monitor("m.db").watch(agent)
    assert state() != before
    del watched
    print(state() == before)
"""


def test_hooks_reach_a_library_imported_in_a_trial_and_are_gone_afterwards(provider, tmp_path):
    command = [sys.executable, "-c", HOOKS_COME_AND_GO, f"{provider.url}/v1/chat/completions"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "True\n", done.stderr


def test_another_librarys_patch_made_during_a_run_is_left_working(provider, monkeypatch):
    seen, ask = [], ae.complete_with(provider.openai(), "m")
    monkeypatch.setattr(httpx2.Client, "send", httpx2.Client.send)

    def agent(question):
        send = httpx2.Client.send
        httpx2.Client.send = lambda *args, **kwargs: seen.append(1) or send(*args, **kwargs)
        return ask(question)

    assert [len(run_once(each).spans) for each in (agent, ask)] == [1, 1]
    assert (ask("?"), len(seen)) == ("4", 3)


@pytest.mark.parametrize("in_pool", [False, True])
def test_a_trial_that_timed_out_calls_no_model_even_after_the_run(provider, in_pool):
    client, go_on, ended = provider.openai(), threading.Event(), concurrent.futures.Future()

    def agent(question):
        go_on.wait(20)
        try:
            ended.set_result(client.chat.completions.create(**CHAT))
        except BaseException as error:
            ended.set_result(type(error).__name__)

    async def through_a_pool(question):
        await asyncio.to_thread(agent, question)

    assert run_once(through_a_pool if in_pool else agent, timeout=0.2).status == "timed_out"
    time.sleep(0.1)
    go_on.set()
    assert (ended.result(20), provider.requests) == ("TrialEnded", [])


def test_calls_that_are_cut_off_use_the_budget_and_have_no_known_cost(provider):
    provider.default = lambda body: Say(delay=3 * (len(provider.requests) > 2))
    ask = ae.complete_with(provider.openai(asynchronous=True), "m")
    asyncio.run(ask("warm up"))
    cases = [{"input": str(n)} for n in range(50)]
    results = ae.evaluate(ask, cases, attempts=1, concurrency=1, timeout=0.4, price=(1e4, 0), max_cost=3)
    assert (len(provider.requests), results.cost, results.status) == (4, None, "interrupted")
    assert "at least $1" in results.report()


def test_a_budget_does_not_rest_on_guesses_alone(provider):
    provider.default, ask = (
        lambda body: Say(delay=3),
        ae.complete_with(provider.openai(asynchronous=True), "m"),
    )
    cases = [{"input": str(n)} for n in range(50)]
    results = ae.evaluate(ask, cases, attempts=1, timeout=0.2, price=(1, 0), max_cost=10)
    assert "max_cost cannot be kept" in results.experiment.stop_reason


def test_closing_an_async_client_closes_its_connections_in_a_trial(provider):
    async def agent(question):
        async with httpx.AsyncClient(verify=False) as http:
            response = await http.post(f"{provider.url}/v1/chat/completions", json=CHAT)
            connection = response.extensions["network_stream"].get_extra_info("socket")
        return connection.fileno()

    assert run_once(agent).output == -1


def test_a_monitor_records_with_no_set_up_and_keeps_every_argument(provider, tmp_path):
    monitor, client = ae.monitor.Monitor(tmp_path / "m.db", sample_rate=1), provider.openai()

    @monitor.watch
    def answer(question, user_id, language="en"):
        return tool_loop(client, {"add": add})(question) + f" {user_id} {language}"

    provider.script = [Say(tool=("add", {"a": 2, "b": 2}))]
    answer("2 + 2?", 7, language="de")
    monitor.flush()
    samples = ae.load(monitor.db)
    (trial,) = samples.trials
    assert [span.name for span in trial.spans] == ["m", "add", "m"]
    assert trial.metadata["arguments"] == {"user_id": 7, "language": "de"}
    assert ae.evaluate(answer, samples.cases, attempts=1).trials[0].output == "4 7 de"


@pytest.mark.parametrize(("status", "digit"), [(401, "0"), (400, "1"), (500, "2")])
def test_a_key_that_the_provider_quotes_back_is_neither_shown_nor_stored(provider, tmp_path, status, digit):
    key = f"3f9a1c7e5b2d4e8f9a0b1c2d3e4f5a6{digit}"
    provider.default = lambda body: Say(f"We do not know {key}", status=status)
    agent = ae.complete_with(provider.openai(api_key=key), "gpt-4o-mini")
    results = ae.evaluate(agent, [{"input": "2 + 2?", "expected": "4"}], attempts=1)
    kept = results.save(tmp_path / "run.json").read_text() + results.report()
    assert "We do not know [SECRET]" in kept and key not in kept
