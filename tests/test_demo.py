"""The scripted provider that the README, the recipes and the notebooks run against."""

import os

import openai
import pytest
from pydantic_ai import Agent

import agenteval_nb as ae
from agenteval_nb import demo


def test_it_stands_in_for_openai_until_it_is_stopped(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    before = dict(os.environ)
    with demo.start_provider() as provider, openai.OpenAI() as client:
        assert demo.start_provider() is provider and client.api_key != "mine"
        results = ae.evaluate(ae.complete_with(client, "demo-large"), demo.COMPLAINTS[:2], db=None)
        assert {trial.output for trial in results.trials} == {"We will ask the courier where it is."}
        assert provider.calls == 6 and results.cost > 0
    provider.stop()
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    ("model", "question", "reason"),
    [("gpt-4o", "My lamp is late.", "has only the models"), ("demo-small", "Why?", "has no reply")],
)
def test_it_never_passes_for_a_real_model(model, question, reason):
    with demo.start_provider(), openai.OpenAI() as client:
        results = ae.evaluate(ae.complete_with(client, model), [{"input": question, "expected": 1}], db=None)
    assert results.pass_rate is None
    assert reason in results.experiment.stop_reason and "For a real model" in results.experiment.stop_reason
    assert "the scripted provider" in results.experiment.stop_reason  # and not masked as its key


def test_unnamed_runs_of_a_framework_agent_are_described_in_plain_words():
    def evaluated(instructions):
        agent = Agent("openai-chat:demo-large", instructions=instructions)
        cases = [{**case, "expected_contains": ["sorry"]} for case in demo.COMPLAINTS]
        return ae.evaluate(agent, cases, sample=3, attempts=1, db=None)

    with demo.start_provider():
        old, new = evaluated("Be brief."), evaluated("Apologise.")
    assert old.report().startswith("agent · a sample of 3 cases\n")
    assert old.failure_groups()["description"].tolist() == ["contains: the output lacks an expected phrase"]
    compared = new.compare(old).report()
    assert compared.startswith("agent against its baseline") and "changed: self.instructions\n" in compared
