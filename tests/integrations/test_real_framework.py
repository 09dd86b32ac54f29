"""A framework's agent object against a small real model, with no line of set-up."""

import pytest
from integrations import test_real_model as real
from integrations.provider import user

import agenteval_nb as ae

pytestmark = pytest.mark.xdist_group("model")


def test_an_agent_of_the_openai_agents_sdk(local_model, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    import agents
    from openai import AsyncOpenAI

    ran = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        ran.append({"city": city})
        return real.get_weather(city)

    agent = agents.Agent(
        name="forecaster",
        model=agents.OpenAIChatCompletionsModel(real.MODEL, real.openai_client(local_model, AsyncOpenAI)),
        model_settings=agents.ModelSettings(temperature=0, max_tokens=60, tool_choice="required"),
        tools=[get_weather],
        tool_use_behavior="stop_on_first_tool",  # so small a model would call it for ever
    )
    asked = [*real.EXAMPLE, *user("Weather in Paris?")]
    cases = [{"input": asked, rule: ["get_weather"]} for rule in ("required_tools", "forbidden_tools")]
    with real.tokens_equal_the_servers(local_model) as trials:
        trials += ae.evaluate(agent, cases, **real.OPTIONS).trials
    assert [trial.status for trial in trials] == ["passed", "failed"]
    assert [span.arguments for trial in trials for span in trial.tool_calls] == ran
    assert trials[0].output == real.get_weather(**ran[0])
