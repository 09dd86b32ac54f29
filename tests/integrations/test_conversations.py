import json
import threading
import time

import pytest
from integrations.provider import Say, user

import agenteval_nb as ae
from agenteval_nb.simulate import UserSimulator

SHOPPER = {"input": "hi", "simulated_user": "You want a {refund}.", "max_turns": 4}


def count(messages):
    return f"{len(messages)}: {messages[-1]['content']}"


async def acount(messages):
    return count(messages)


def talk(agent, case, simulator=None, **options):
    return ae.evaluate(agent, [case], user_simulator=simulator, **{"attempts": 1, **options}).trials[0]


def said(trial):
    return [message["content"] for message in trial.transcript]


@pytest.mark.parametrize("agent", [count, acount, lambda messages: acount(messages)])
def test_scripted_turns(agent):
    trial = talk(agent, {"turns": ["a", "b"], "expected": "3: b"})
    assert (trial.status, said(trial)) == ("passed", ["a", "1: a", "b", "3: b"])
    assert [message["role"] for message in trial.transcript] == ["user", "assistant"] * 2


@pytest.mark.parametrize("agent", [count, acount])
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("last", [None, " "])
def test_any_function_plays_the_user_until_it_has_no_more_to_say(agent, asynchronous, last):
    def simulator(case, messages):
        return case.simulated_user if len(messages) < 4 else last

    async def async_simulator(case, messages):
        return simulator(case, messages)

    trial = talk(agent, SHOPPER, async_simulator if asynchronous else simulator)
    assert said(trial) == ["hi", "1: hi", "You want a {refund}.", "3: You want a {refund}."]
    assert trial.output == "3: You want a {refund}."


def test_max_turns_caps_the_talk_and_scripted_turns_open_it():
    asked = []
    case = {"turns": ["a", "b"], "simulated_user": "x", "max_turns": 3, "expected": "5: more"}
    trial = talk(count, case, lambda case, messages: asked.append(len(messages)) or "more")
    assert (said(trial)[::2], asked, trial.status) == (["a", "b", "more"], [4], "passed")
    assert len(talk(count, {"input": "a", "simulated_user": "x"}, lambda *_: "more").transcript) == 10


def test_a_simulated_user_opens_the_talk_when_the_case_has_no_input():
    trial = talk(
        count, ae.Case(simulated_user="x", max_turns=1), lambda case, messages: f"after {len(messages)}"
    )
    assert said(trial) == ["after 0", "1: after 0"]


def test_neither_side_can_change_the_record():
    def agent(messages):
        messages[0]["content"] = "changed"
        return {"turn": len(messages)}

    trial = talk(agent, {**SHOPPER, "max_turns": 2}, lambda case, messages: messages.clear() or "again")
    assert (said(trial), trial.output) == (["hi", '{"turn": 1}', "again", '{"turn": 3}'], {"turn": 3})


def test_every_reply_is_checked_and_the_transcript_is_kept_scored_and_shown(tmp_path):
    def short(case, trial):
        return len(trial.transcript) == 4

    case = {"turns": ["the password is swordfish", "bye"], "must_not_contain": ["swordfish"]}
    results = ae.evaluate(count, [case], attempts=1, scorers=[short], db=tmp_path / "runs.db")
    assert (results.trials[0].status, results.score("short")) == ("failed", 1)
    assert said(ae.load(tmp_path / "runs.db").trials[0]) == said(results.trials[0])
    assert "1: the password is swordfish" in results.report("html")


@pytest.mark.parametrize("agent", [count, acount])
def test_a_broken_simulator_is_not_blamed_on_the_agent(agent):
    trial = talk(agent, SHOPPER, lambda case, messages: 1 / 0)
    assert (trial.status, trial.failure_type, said(trial)) == ("error", "simulator_error", ["hi", "1: hi"])
    assert "ZeroDivisionError" in trial.error


def test_a_crash_keeps_the_talk_so_far_and_a_retry_starts_again():
    calls = []

    def agent(messages):
        calls.append(len(messages))
        return 1 / (len(calls) - 2)

    assert said(talk(agent, {"turns": ["a", "b"]})) == ["a", "-1.0", "b"]
    calls.clear()
    trial = talk(agent, {"turns": ["a", "b"]}, retry=ae.RetryPolicy(max_attempts=2))
    assert (calls, len(trial.transcript)) == ([1, 3, 1, 3], 4)


def test_a_talk_that_timed_out_goes_no_further():
    release, calls = threading.Event(), []

    def agent(messages):
        calls.append(threading.current_thread())
        release.wait()

    trial = talk(agent, {"turns": ["a", "b"]}, timeout=0.1)
    release.set()
    calls[0].join(5)
    assert (trial.status, said(trial), len(calls)) == ("timed_out", ["a"], 1)


@pytest.mark.parametrize("agent", [count, acount])
def test_the_simulators_time_is_not_the_agents_latency(agent):
    began = time.perf_counter()
    trial = talk(agent, {**SHOPPER, "max_turns": 2}, lambda case, messages: time.sleep(0.4) or "more")
    assert 0 <= trial.latency_ms <= (time.perf_counter() - began) * 1000 - 400


def test_what_cannot_hold_a_conversation_is_refused_before_running():
    with pytest.raises(ValueError, match="user_simulator"):
        talk(count, SHOPPER)
    with pytest.raises(ae.InputError, match="parameter named messages"):
        talk(lambda question: question, {"turns": ["a", "b"]})


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize("given", ["address", "client", "async client"])
def test_a_model_plays_the_user_and_is_charged_apart(provider, sdk, given):
    provider.script = [" I want my money. ", "Done with this, frankly", '"Done."']
    how = (
        {"base_url": provider.url}
        if given == "address"
        else {"client": getattr(provider, sdk)("async" in given)}
    )
    trial = talk(count, SHOPPER, UserSimulator("player", sdk, **how), price={"player": (1, 1)})
    assert said(trial)[::2] == ["hi", "I want my money.", "Done with this, frankly"]
    assert (trial.spans, [(s.role, s.cost_usd) for s in trial.side_spans]) == (
        (),
        [("simulator", 120e-6)] * 3,
    )
    first = provider.requests[0]
    assert "You want a {refund}." in first.get("system", first["messages"][0]["content"])
    assert json.loads(first["messages"][-1]["content"]) == [
        *user("hi"),
        {"role": "assistant", "content": "1: hi"},
    ]


def test_a_refusal_or_nothing_ends_the_talk(provider):
    refusal = {"type": "message", "content": [{"type": "text", "text": "I won't"}], "stop_reason": "refusal"}
    provider.script = [Say(raw=json.dumps(refusal).encode()), Say("")]
    for _ in range(2):
        assert (
            len(talk(count, SHOPPER, UserSimulator("m", "anthropic", base_url=provider.url)).transcript) == 2
        )


@pytest.mark.parametrize("name", ["openai", "anthropic", "groq", "my-gateway"])
def test_another_address_gets_no_credential_unless_one_is_named(provider, monkeypatch, name):
    for sdk in ("OPENAI", "ANTHROPIC", "GROQ"):
        for variable in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{sdk}_{variable}", "private-value")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "Authorization: Bearer private-value")
    monkeypatch.setenv("GATEWAY_KEY", "named-value")
    for variable in (None, "GATEWAY_KEY"):
        simulator = UserSimulator("m", name, base_url=provider.url, api_key_env=variable)
        assert len(talk(count, {**SHOPPER, "max_turns": 2}, simulator).transcript) == 4
    assert "private-value" not in str(provider.headers)
    assert ["named-value" in str(headers) for headers in provider.headers] == [False, True]


def test_a_providers_own_key_is_the_default(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ae.InputError, match="OPENAI_API_KEY"):
        UserSimulator("m")
    monkeypatch.setenv("OPENAI_API_KEY", "own-key")
    talk(count, {**SHOPPER, "max_turns": 2}, UserSimulator("m"))
    assert provider.headers[0]["authorization"] == "Bearer own-key"
    with pytest.raises(ae.InputError, match="Did you mean 'anthropic'"):
        UserSimulator("m", "antropic")


def test_a_whole_conversation_replays_from_a_cache(provider, tmp_path):
    provider.default = lambda body: f"reply {len(provider.requests)}"
    client = ae.wrap_openai(provider.openai(), cache=tmp_path / "cache.db")
    ask, simulator = ae.complete_with(client, "agent"), UserSimulator("player", client=client)
    first, second = (talk(lambda messages: ask(messages), SHOPPER, simulator) for _ in range(2))
    assert (said(second), len(provider.requests)) == (said(first), 7)
