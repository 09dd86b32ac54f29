import json
import random

import genai_prices.data
import httpx2
import openai
import pytest
from integrations.provider import KEY, Say, raw, run_once, user
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import agenteval_nb as ae
from agenteval_nb.tracing.pricing import Offer, listed_price, look_up, price_call


def test_cached_tokens_are_priced_at_their_own_rates(provider):
    trial = run_once(ae.complete_with(provider.anthropic(), "claude-haiku-4-5"))
    assert trial.cost_usd == pytest.approx((60 * 1 + 30 * 0.1 + 10 * 1.25 + 20 * 5) / 1e6)


def test_embeddings_are_charged_and_token_counting_is_not(provider):
    vectors = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000, "total_tokens": 1000}}
    provider.script = [Say(raw=json.dumps(vectors).encode()), Say(raw=b'{"input_tokens": 9}')]
    embedder, counter = ae.wrap_openai(provider.openai()), ae.wrap_anthropic(provider.anthropic())

    def agent(question):
        embedder.embeddings.create(model="text-embedding-3-small", input=question)
        return counter.messages.count_tokens(model="claude-haiku-4-5", messages=user(question)).input_tokens

    trial = run_once(agent)
    assert (trial.output, len(trial.spans), trial.cost_usd) == (9, 1, pytest.approx(0.00002))


def test_a_deployment_is_priced_by_the_model_that_answered(provider):
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    provider.script = [Say(raw=json.dumps({"model": "gpt-4o-mini", "choices": [], "usage": usage}).encode())]
    client = ae.wrap_openai(openai.AzureOpenAI(azure_endpoint=provider.url, api_key=KEY, api_version="1"))
    trial = run_once(ae.complete_with(client, "prod-eu"))
    assert (trial.spans[0].name, trial.cost_usd) == ("prod-eu", pytest.approx(0.15))


def test_a_hosts_own_price_goes_before_the_makers():
    def cost(endpoint):
        span = ae.Span("llm", "llama-3.3-70b-versatile", input_tokens=1000, attributes={"endpoint": endpoint})
        return price_call(span, {})

    assert cost("https://api.groq.com") > 0
    assert cost("http://127.0.0.1") is None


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


def test_a_service_tier_has_its_own_price(provider):
    reply = {"choices": [{"message": {"content": "4"}}], "usage": {"prompt_tokens": 1000}}
    provider.script = [raw(**reply, service_tier=tier) for tier in ("flex", "default", "priority")]
    flex, default, priority = (run_once(ae.complete_with(provider.openai(), "gpt-5")).cost_usd for _ in "abc")
    assert (flex, priority) == pytest.approx((default / 2, default * 2))


def test_kept_rates_give_what_the_table_does_for_every_provider():
    chance, compared = random.Random(0), 0
    for host in genai_prices.data.providers:
        for model in chance.sample(host.models, min(len(host.models), 12)):
            for prompt in (0, 5_000, 200_000, 200_001, 900_000):
                offer, used = Offer(f"{host.id}/{model.id}"), (prompt, 77, prompt // 3, prompt // 7)
                found = look_up(offer, *used)
                assert listed_price(offer, *used, None) == (found and float(found.total_price)), offer
                compared += found is not None
    assert compared > 1000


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


def test_a_compaction_is_billed_beside_the_call_and_in_its_own_price_tier(provider):
    own = {"input_tokens": 23_000, "output_tokens": 1_000}
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3_500},
        {"type": "message", **own},
    ]
    provider.script = [raw(type="message", content=[], usage={**own, "iterations": iterations})]
    (span,) = run_once(ae.complete_with(provider.anthropic(), "claude-sonnet-4-5")).spans
    assert (span.input_tokens, span.cost_usd) == (203_000, pytest.approx((203_000 * 3 + 4_500 * 15) / 1e6))


@pytest.mark.parametrize(
    ("completion", "reasoning", "total"),
    [(20, 3000, 4020), (3020, 3000, 4020), (20, None, 4020), (20, 3000, None)],
)
def test_reasoning_is_billed_once_wherever_it_is_counted(provider, completion, reasoning, total):
    usage = {"prompt_tokens": 1000, "completion_tokens": completion, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    provider.script = [raw(choices=[{"message": {"content": "4"}}], usage=usage)]
    assert run_once(ae.complete_with(provider.openai(), "grok-3-mini")).cost_usd == pytest.approx(0.00181)


@pytest.mark.parametrize(
    ("model", "made", "details", "cost"),
    [
        ("gpt-5", 1000, {"flex_cache_read": 90_000, "flex": 10_000}, 0.016875),
        ("gpt-5", 1000, {"priority": 100_000}, 0.27),
        ("claude-sonnet-4-5", 0, {"cache_creation": 0, "ephemeral_1h_input_tokens": 100_000}, 0.6),
    ],
)
def test_langchains_tiers_and_cache_lifetimes(model, made, details, cost):
    usage = {"input_tokens": 100_000, "output_tokens": made, "total_tokens": 100_000 + made}
    reply = AIMessage(
        "4", usage_metadata={**usage, "input_token_details": details}, response_metadata={"model_name": model}
    )
    trial = run_once(lambda question: GenericFakeChatModel(messages=iter([reply])).invoke(question).text)
    assert trial.cost_usd == pytest.approx(cost, rel=0.01)


@pytest.mark.parametrize(
    ("host", "model", "date", "cost"),
    [
        ("cerebras", "gpt-oss-120b", "2026-01-01", 0.0425),
        ("ollama", "gpt-oss-120b", "2026-01-01", 0),
        ("aws.bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "2026-01-01", 0.495),
        ("openai", "o3", "2025-05-01", 1.4),
        ("openai", "o3", "2025-07-01", 0.28),
    ],
)
def test_a_trace_is_priced_by_its_provider_and_date(tmp_path, host, model, date, cost):
    call = {"gen_ai.provider.name": host, "gen_ai.request.model": model}
    call |= {"gen_ai.usage.input_tokens": 100_000, "gen_ai.usage.output_tokens": 10_000}
    span = {"trace_id": "a", "span_id": "b", "start_time": f"{date}T00:00:00Z", "attributes": call}
    (tmp_path / "traces.json").write_text(json.dumps([span]))
    assert ae.load_traces(tmp_path / "traces.json").cost == pytest.approx(cost)
