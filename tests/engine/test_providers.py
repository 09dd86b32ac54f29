"""Runs against a loopback provider that refuses, through the real SDK."""

import asyncio
import concurrent.futures
import http.server
import itertools
import json
import multiprocessing
import threading
import time

import openai
import pytest

import agenteval_nb as ae
from agenteval_nb.engine.concurrency import START
from agenteval_nb.tracing.pacing.pace import MAX_TRIES
from agenteval_nb.tracing.scope import CURRENT

both_kinds = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def refusal(status=429, message="Slow down.", **headers):
    return status, {name.replace("_", "-"): str(value) for name, value in headers.items()}, message


class Provider(http.server.ThreadingHTTPServer):
    """Echoes the question, unless `rule(number, question)` returns a refusal."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.rule, self.asked, self.times, self.numbers = lambda *_: None, [], [], itertools.count(1)

    def handle_error(self, *_):
        """Clients that were cancelled hang up."""

    def agent(self, is_async=False, extra=None, **settings):
        client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(
            base_url=self.url, api_key="k", **settings
        )

        def send(question):
            messages = [{"role": "user", "content": question}]
            return client.chat.completions.create(model="gpt-4o-mini", messages=messages, **(extra or {}))

        def ask(question):
            return send(question).choices[0].message.content

        async def ask_async(question):
            return (await send(question)).choices[0].message.content

        return ask_async if is_async else ask


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        question = body["messages"][0]["content"] if "messages" in body else body["input"]
        self.server.asked.append(question)
        self.server.times.append(time.perf_counter())
        status, headers, message = self.server.rule(next(self.server.numbers), question) or (200, {}, None)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": question}}
        reply = {"choices": [choice], "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 0}}
        content = json.dumps(reply if status == 200 else {"error": {"message": message}}).encode()
        self.send_response(status)
        for name, value in {
            **headers,
            "content-type": "application/json",
            "content-length": len(content),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def echoes(n):
    return [{"input": str(i), "expected": str(i)} for i in range(n)]


def run(agent, cases, **options):
    return ae.evaluate(agent, echoes(cases), **{"attempts": 1, "db": None, **options})


class AtOnce:
    """Counts how many are inside it."""

    def __init__(self):
        self.now = self.most = 0
        self._lock = threading.Lock()

    def __enter__(self):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
            return self.now

    def __exit__(self, *_):
        with self._lock:
            self.now -= 1


@both_kinds
@pytest.mark.parametrize("status", [429, 502, 503, 529])
def test_a_refused_request_is_sent_again_unseen_by_the_sdk(provider, status, is_async):
    provider.rule = lambda n, _: refusal(status, retry_after_ms=20) if n <= 3 else None
    (trial,) = run(provider.agent(is_async, max_retries=0), 1).trials
    assert (trial.status, trial.retries, len(provider.asked)) == ("passed", 0, 4)
    assert [span.status for span in trial.spans] == ["success"]


@both_kinds
def test_waiting_is_neither_timeout_nor_latency_for_agents_and_judges(provider, is_async):
    ask = provider.agent(is_async)
    assert run(ask, 1).trials[0].waited_ms is None
    provider.rule = lambda n, _: refusal(retry_after=1.2) if n in (2, 4) else None

    async def judge_async(_):
        return ae.Score("judge", float(await ask("1")))

    judge = ae.LLMJudgeEvaluator(
        "judge", judge_async if is_async else lambda _: ae.Score("judge", float(ask("1")))
    )
    (trial,) = run(ask, 1, timeout=1, scorers=[judge]).trials
    assert (trial.status, trial.score("judge").value) == ("passed", 1)
    assert trial.waited_ms >= 2400 and trial.spans[0].duration_ms <= trial.latency_ms <= 1000


def test_a_502_is_not_resent_when_the_provider_may_have_run_tools(provider):
    provider.rule = lambda *_: refusal(502)
    client = openai.OpenAI(base_url=provider.url, api_key="k", max_retries=0)
    results = run(lambda q: client.responses.create(model="m", input=q, tools=[{"type": "web_search"}]), 1)
    assert (len(provider.asked), results.trials[0].failure_type) == (1, "provider_limit")


def test_a_request_refused_while_others_succeed_goes_back_and_retries_do_not_multiply(provider, monkeypatch):
    monkeypatch.setattr("agenteval_nb.tracing.pacing.pace.MAX_TRIES", MAX_TRIES // 2)
    provider.rule = lambda _, question: refusal(retry_after_ms=50) if question in ("0", "1") else None
    results = run(provider.agent(max_retries=2), 20)
    assert [trial.provider_limited for trial in results.trials] == [True] * 2 + [False] * 18
    assert results.status == "completed" and provider.asked.count("0") <= 2 * MAX_TRIES


@both_kinds
@pytest.mark.parametrize(
    "reply, options, reason",
    [
        (refusal(429, "insufficient_quota: top up"), {}, "quota or credit is spent"),
        (refusal(401, "Wrong key"), {}, "does not accept the key"),
        (refusal(404, "No such model"), {}, "does not know the model"),
        (refusal(429, "Come back tomorrow", retry_after=80000), {}, "80,000 s"),
        (refusal(503, "Down"), {"patience": 0.3}, "no request succeeded for 0.3 s"),
    ],
)
def test_a_run_stops_resumably_when_waiting_cannot_help(provider, tmp_path, is_async, reply, options, reason):
    provider.rule, ask, db = lambda *_: reply, provider.agent(is_async), tmp_path / "runs.db"
    stopped = run(ask, 12, db=db, **options)
    assert stopped.status == "interrupted" and {trial.status for trial in stopped.trials} == {"cancelled"}
    assert reason in repr(stopped) and reply[2] in repr(stopped)
    provider.rule = lambda *_: None
    assert run(ask, 12, db=db, resume=stopped).pass_rate == 1


def test_a_bad_key_after_calls_have_worked_is_one_trials_error(provider):
    provider.rule = lambda _, question: refusal(401) if question == "2" else None
    results = run(provider.agent(), 4, concurrency=1)
    assert (results.status, results.pass_rate) == ("completed", 0.75)
    assert not results.trials[2].provider_limited


def test_without_patience_the_agent_sees_refusals(provider):
    provider.rule, ask = lambda *_: refusal(retry_after=100), provider.agent(max_retries=0)

    def with_fallback(question):
        try:
            return ask(question)
        except openai.RateLimitError:
            return question

    results = run(with_fallback, 6, patience=0)
    assert (results.pass_rate, len(provider.asked)) == (1, 6)
    assert not any(trial.provider_limited or trial.waited_ms for trial in results.trials)


def test_refusals_of_an_uncaptured_client_are_counted_apart_and_a_targets_are_its_own(provider):
    provider.rule = lambda _, question: refusal() if question == "1" else None
    trials = run(provider.agent(max_retries=0), 2, capture=False).trials
    assert [(t.failure_type, t.provider_limited) for t in trials] == [(None, False), ("provider_limit", True)]
    provider.rule, provider.asked = lambda *_: refusal(), []
    (trial,) = run(ae.HTTPTarget(f"{provider.url}/chat/completions"), 1).trials
    assert (trial.failure_type, trial.provider_limited, len(provider.asked)) == ("rate_limit", False, 1)


@both_kinds
def test_an_agents_own_deadline_during_a_hold_is_the_providers_limit(provider, is_async):
    ask = provider.agent(is_async)
    run(ask, 1)
    provider.rule = lambda *_: refusal(retry_after=60)

    async def impatient_async(question):
        return await asyncio.wait_for(ask(question), 0.7)

    def impatient(question):
        return concurrent.futures.ThreadPoolExecutor(1).submit(ask, question).result(0.7)

    (trial,) = run(impatient_async if is_async else impatient, 1).trials
    assert (trial.failure_type, trial.provider_limited) == ("provider_limit", True)


def test_a_monitor_holds_nothing(provider):
    provider.rule = lambda *_: refusal()
    monitor = ae.monitor.Monitor("production.db", sample_rate=1.0)
    watched = monitor.watch(provider.agent(max_retries=0))
    with pytest.raises(openai.RateLimitError):
        watched("1")
    monitor.flush()
    assert len(provider.asked) == 1


def test_rate_limit_spaces_the_requests_of_concurrent_runs(provider):
    ask, began = provider.agent(), time.perf_counter()
    runs = [ae.start(ask, echoes(6), attempts=1, db=None, rate_limit=600) for _ in range(2)]
    assert all(each.wait().pass_rate == 1 for each in runs)
    assert all(at - began >= 0.1 * n for n, at in enumerate(sorted(provider.times)))


@both_kinds
def test_a_held_run_shows_why_and_can_be_cancelled(provider, is_async):
    provider.rule = lambda *_: refusal(retry_after=200)
    started = ae.start(provider.agent(is_async), echoes(9), attempts=1, db=None)
    for _ in range(600):
        if "4 in flight · waiting for the provider's rate limit" in repr(started):
            break
        time.sleep(0.05)
    else:
        pytest.fail(repr(started))
    started.cancel()
    assert {trial.status for trial in started.wait().trials} == {"cancelled"}


def test_auto_grows_for_model_calls_alone_and_a_number_is_a_ceiling(provider):
    def most_at_once(work, cases, **options):
        inside = AtOnce()

        def agent(question):
            with inside:
                return work(question)

        assert run(agent, cases, **options).pass_rate == 1
        return inside.most

    provider.rule = lambda *_: time.sleep(0.3)
    assert most_at_once(provider.agent(), 50) > 2 * START
    assert most_at_once(provider.agent(), 20, concurrency=6) == 6
    assert most_at_once(lambda question: time.sleep(0.03) or question, 50) == START


def test_trials_that_fail_because_a_tool_is_full_are_run_again(provider, tmp_path):
    provider.rule, ask, tool = lambda *_: time.sleep(0.05), provider.agent(), AtOnce()

    def agent(question):
        answer = ask(question)
        with tool as users:
            if users > 5:
                raise RuntimeError("busy")
            time.sleep(0.15)
        return answer

    results = run(agent, 70, db=tmp_path / "runs.db", price=(1, 0))
    assert results.pass_rate == ae.load(tmp_path / "runs.db").pass_rate == 1
    assert len(provider.asked) == 70 or "were run again" in repr(results)


def test_trying_more_trials_times_none_out_on_a_server_with_one_slot(provider):
    slot, ask = threading.Semaphore(), provider.agent()
    run(ask, 1)

    def one_at_a_time(*_):
        with slot:
            time.sleep(0.15)

    provider.rule, provider.asked = one_at_a_time, []
    results = run(ask, 24, timeout=1.5)
    assert (results.pass_rate, len(provider.asked)) == (1, 24)
    assert "includes queueing" in repr(results) or max(t.latency_ms for t in results.trials) < 1000


@pytest.mark.parametrize("concurrency", ["auto", 100])
def test_a_budget_is_overshot_by_about_four_trials_at_any_concurrency(provider, concurrency):
    provider.rule = lambda *_: time.sleep(0.05)
    results = run(provider.agent(), 300, max_cost=40, price=(1, 0), concurrency=concurrency)
    assert results.status == "interrupted" and 40 <= len(provider.asked) <= 44


def test_a_budget_keeps_to_four_until_the_first_trials_have_finished():
    inside, others_done = AtOnce(), threading.Event()

    def agent(question):
        with inside:
            time.sleep(0.01)
            if next(numbers) == 0:
                others_done.wait(30)
            elif len(CURRENT.get().state.done) >= 25:
                others_done.set()
        with ae.llm_call("m") as call:
            call.tokens(1, 0)
        return question

    numbers = itertools.count()
    assert run(agent, 29, max_cost=1000, price=(1, 0), concurrency=50).pass_rate == 1
    assert inside.most == START


def test_retry_repeats_a_scorer_that_called_a_model_and_no_other(provider):
    provider.rule, ask, calls = (
        lambda n, _: refusal(500) if n <= 2 else None,
        provider.agent(max_retries=0),
        [],
    )

    def graded(output):
        return ask(output) == output

    def buggy(output):
        calls.append(output)
        raise KeyError(output)

    (trial,) = run(str, 1, scorers=[graded, buggy], retry=ae.RetryPolicy(max_attempts=3)).trials
    assert (trial.score("graded").value, len(provider.asked), len(calls)) == (1, 3, 1)


@pytest.fixture(params=[None, "processes"])
def executor(request):
    if request.param is None:
        yield None
    else:
        with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool


def test_workers_hold_refusals_and_keep_to_one_rate_limit(provider, executor):
    provider.rule, url = lambda n, _: refusal(retry_after_ms=10) if n in (2, 5) else None, provider.url

    def ask(question):
        import httpx

        body = {"model": "m", "messages": [{"role": "user", "content": question}]}
        with httpx.Client(verify=False) as client:  # loading certificates takes longer than the call
            return client.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"][
                "content"
            ]

    began = time.perf_counter()
    results = run(ask, 14, executor=executor, rate_limit=600)
    assert (results.pass_rate, len(provider.asked)) == (1, 16)
    assert max(provider.times) - began >= 0.1 * (16 - 2)
    assert sum(trial.waited_ms or 0 for trial in results.trials) > 0


@both_kinds
def test_a_judges_own_timeout_leaves_out_held_time_and_the_report_shows_the_wait(provider, is_async):
    ask = provider.agent(is_async)
    run(ask, 1)
    provider.rule = lambda n, _: refusal(retry_after=1.3) if n == 2 else None

    async def complete_async(prompt):
        return await ask("Verdict: A")

    complete = complete_async if is_async else lambda prompt: ask("Verdict: A")
    judge = ae.LLMRubricEvaluator("judge", ae.make_rubric("judge", "It is right."), complete, timeout=1)
    results = run(str, 1, scorers=[judge], pass_on="judge")
    assert (results.pass_rate, len(provider.asked)) == (1, 3)
    assert "in all for providers' limits" in results.report()


@pytest.mark.parametrize("price, grows", [(None, False), ((0, 0), False), ((1, 1), True)])
def test_a_short_run_does_not_try_more_trials_on_a_local_model(provider, price, grows):
    ask, inside = provider.agent(extra={"extra_body": {"model": "my-own-model"}}), AtOnce()

    def agent(question):
        with inside:
            return ask(question)

    provider.rule = lambda *_: time.sleep(0.3)
    assert run(agent, 32, price=price).pass_rate == 1
    assert (inside.most > START) == grows
