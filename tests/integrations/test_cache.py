import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from integrations.provider import KEY, Provider, Say, run_once, user

import agenteval_nb as ae

CASES = [{"input": "2 + 2?", "expected": "4"}]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "replies" / "cache.db"


@pytest.fixture
def ask(provider, cache):
    return ae.complete_with(ae.wrap_openai(provider.openai(), cache=cache), "gpt-4o-mini")


def test_attempts_stay_distinct_and_a_second_run_makes_no_calls(provider, ask):
    provider.script = ["4", "5", "4"]
    first = ae.evaluate(ask, CASES, attempts=3)
    assert len(provider.requests) == 3
    second = ae.evaluate(ask, CASES, attempts=3)
    assert len(provider.requests) == 3
    assert first.pass_rate == second.pass_rate == pytest.approx(2 / 3)
    assert [trial.output for trial in first.trials] == [trial.output for trial in second.trials]


def test_a_replay_keeps_the_latency_and_cost_but_is_no_new_spend(provider, ask):
    provider.script = [Say(delay=0.3)]
    cases = [{**CASES[0], "max_latency_ms": 200}]
    first, second = (ae.evaluate(ask, cases, attempts=1, timeout=limit) for limit in (9, 0.29))
    (span,) = second.trials[0].spans
    assert span.replayed
    assert span.duration_ms == pytest.approx(first.trials[0].spans[0].duration_ms)
    assert second.trials[0].latency_ms >= 300
    assert first.trials[0].status == second.trials[0].status == "failed"
    assert second.cost == first.cost > 0
    assert "cache" in second.report()
    assert "cache" not in first.report()


def test_replays_do_not_use_up_the_budget(provider, ask):
    ae.evaluate(ask, CASES, attempts=12)
    assert ae.evaluate(ask, CASES, attempts=12, max_cost=1e-9).status == "completed"


def test_parallel_calls_are_not_replayed_as_if_in_a_row(provider, cache):
    provider.default = lambda body: Say(delay=0.3)
    ask = ae.complete_with(ae.wrap_openai(provider.openai(asynchronous=True), cache=cache), "m")

    async def agent(question):
        return await asyncio.gather(*map(ask, "abcd"))

    first, second = run_once(agent), run_once(agent)
    assert len(provider.requests) == 4
    assert 250 < sum(span.attributes["saved_ms"] for span in second.spans) <= first.latency_ms


def test_identical_requests_in_one_trial_are_separate_samples(provider, ask):
    provider.script = ["a", "b", "c"]
    for _ in range(2):
        assert run_once(lambda question: [ask(question) for _ in range(3)]).output == ["a", "b", "c"]
    assert len(provider.requests) == 3


def test_a_judges_samples_are_separate_too(provider, ask):
    provider.script = ["Verdict: A", "Verdict: D", "Verdict: A"]
    judge = ae.LLMRubricEvaluator("judge", ae.FACTUALITY, ask, samples=3)
    for _ in range(2):
        verdicts = run_once(lambda question: "4", scorers=[judge]).score("judge").metadata["judge_verdicts"]
        assert sorted(verdicts) == ["A", "A", "D"]
    assert len(provider.requests) == 3


def test_a_retry_gets_a_new_reply_and_errors_take_no_place(provider, ask):
    provider.script = [Say(status=500), "not a number", "4"]
    for calls in (3, 2):
        trial = run_once(lambda question: int(ask(question)), retry=ae.RetryPolicy(max_attempts=3))
        assert (trial.status, len(trial.spans)) == ("passed", calls)
    assert len(provider.requests) == 3


def test_the_key_is_the_endpoint_and_the_request_but_not_the_order_or_the_api_key(provider, cache):
    def send(server, key=KEY, **more):
        client = ae.wrap_openai(server.openai(api_key=key), cache=cache)
        reply = client.chat.completions.create(model="m", messages=user("hi"), extra_body=more)
        return reply.choices[0].message.content

    provider.script = ["first", "second"]
    assert [send(provider, a=1, b=2), send(provider, "other", b=2, a=1)] == ["first", "first"]
    assert send(provider, a=1, b=3) == "second"
    with Provider() as elsewhere:
        assert send(elsewhere, a=1, b=2) == "4"
        elsewhere.shutdown()


def test_prompts_and_credentials_are_never_written(provider, ask, cache):
    provider.script = [f"your key is {KEY}", f"use sk-{'a' * 30}", Say(headers={"set-cookie": "who=hush"})]
    for question in ("one", "two", "a private question"):
        ask(question)
    with closing(sqlite3.connect(cache)) as connection:
        assert connection.execute("SELECT count(*) FROM replies").fetchone() == (1,)
    written = b"".join(file.read_bytes() for file in cache.parent.iterdir())
    assert not any(secret.encode() in written for secret in (KEY, "hush", "private"))
    assert [ask("one"), ask("two")] == ["4", "4"]


def test_unfinished_and_failed_replies_are_not_kept(provider, cache):
    bodies = [{"id": "r", "status": "queued", "output": []}, {"error": {"message": "upstream failed"}}]
    provider.script = [Say(raw=json.dumps(body).encode()) for body in bodies]
    client = ae.wrap_openai(provider.openai(), cache=cache)
    for _ in range(4):
        client.responses.create(model="m", input="hi")
    assert len(provider.requests) == 3


def test_a_damaged_entry_is_a_miss_and_a_deleted_file_starts_afresh(provider, ask, cache):
    provider.script = ["a", "b", "c"]
    ask("?")
    with closing(sqlite3.connect(cache)) as connection, connection:
        connection.execute("UPDATE replies SET body = x'00'")
    assert [ask("?"), ask("?")] == ["b", "b"]
    cache.unlink()
    assert [ask("?"), ask("?")] == ["c", "c"]


def test_a_file_that_is_something_else_is_refused_and_left_whole(provider, tmp_path):
    notes, runs = tmp_path / "notes.txt", tmp_path / "runs.db"
    notes.write_text("my notes " * 100)
    with closing(sqlite3.connect(runs)) as connection:
        connection.execute("CREATE TABLE mine (x)")
    for path in (notes, runs):
        before = path.read_bytes()
        with pytest.raises(ae.InputError, match=f"{path.name} cannot be used as a cache"):
            ae.wrap_openai(provider.openai(), cache=path)
        assert path.read_bytes() == before
    for wrong in (tmp_path, True, ""):
        with pytest.raises(ae.InputError, match="cache"):
            ae.wrap_openai(provider.openai(), cache=wrong)


def test_threads_of_several_processes_share_one_file(provider, ask, cache):
    provider.default = lambda body: body["messages"][0]["content"]
    shared = cache.with_name("new.db")
    program = f"""
import sys, openai, agenteval_nb as ae
from concurrent.futures import ThreadPoolExecutor
client = ae.wrap_openai(openai.OpenAI(base_url="{provider.url}/v1", api_key="k"), cache={str(shared)!r})
questions = [f"{{sys.argv[1]}} {{n}}" for n in range(30)]
assert list(ThreadPoolExecutor(6).map(ae.complete_with(client, "m"), questions)) == questions
"""
    workers = [
        subprocess.Popen([sys.executable, "-c", program, name], stderr=subprocess.PIPE) for name in "abc"
    ]
    assert [(worker.communicate()[1], worker.returncode) for worker in workers] == [(b"", 0)] * 3
    ask = ae.complete_with(ae.wrap_openai(provider.openai(), cache=shared), "m")
    questions = [f"{name} {n}" for name in "abc" for n in range(30)]
    assert list(map(ask, questions)) == questions
    assert len(provider.requests) == 90


@pytest.mark.skipif(sys.platform == "win32", reason="files have no such mode")
def test_only_its_owner_can_read_the_file(ask, cache):
    ask("2 + 2?")
    assert {path.stat().st_mode & 0o777 for path in cache.parent.iterdir()} == {0o600}


@pytest.mark.parametrize("broken", ["agent", "judge"])
def test_rerun_errors_asks_afresh_and_the_cache_keeps_the_new_reply(provider, cache, broken):
    ask = ae.complete_with(provider.openai(), "gpt-4o-mini")
    judge = ae.LLMRubricEvaluator("judge", ae.make_rubric("judge", "It is right."), ask)
    options = {"scorers": [judge], "pass_on": "judge", "attempts": 1, "cache": cache}

    def agent(question):
        return int(ask(question))

    provider.script = ["four", "4", "Verdict: A"] if broken == "agent" else ["4", "Hm.", "Verdict: A"]
    first = ae.evaluate(agent, CASES, **options)
    assert first.trials[0].status == ("error" if broken == "agent" else "score_error")
    mended = ae.evaluate(agent, CASES, resume=True, rerun_errors=True, **options)
    assert (mended.id, mended.pass_rate) == (first.id, 1)
    assert (ae.evaluate(agent, CASES, **options).pass_rate, len(provider.requests)) == (1, 3)
