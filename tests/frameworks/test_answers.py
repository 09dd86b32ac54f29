"""Results of the SDKs, as a user's function returns them."""

import anthropic
import openai
import pytest
from frameworks import examples, shop

import agenteval_nb as ae
from agenteval_nb.frameworks.answers import answer_of

ASKED = [{"role": "user", "content": f"Find order 100, on shelf-100. {shop.RECALL}"}]
SAID = "I remember shelf-100"


def calls(url):
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    claude = anthropic.Anthropic(base_url=url, api_key="none")
    asked, model = {"model": examples.MODEL, "messages": ASKED}, examples.chat_model(url)
    return {
        "completion": lambda: chat.chat.completions.create(**asked),
        "message": lambda: chat.chat.completions.create(**asked).choices[0].message,
        "stream": lambda: chat.chat.completions.create(**asked, stream=True),
        "response": lambda: chat.responses.create(model=examples.MODEL, input=ASKED),
        "anthropic": lambda: claude.messages.create(model="claude-haiku-4-5", messages=ASKED, max_tokens=9),
        "langchain": lambda: model.invoke(ASKED),
        "langchain stream": lambda: model.stream(ASKED),
        "graph": lambda: examples.langgraph(url).invoke({"messages": ASKED}),
        "graph output": lambda: examples.langgraph(url).invoke({"messages": ASKED}, version="v2"),
        "graph messages": lambda: examples.langgraph(url).invoke({"messages": ASKED})["messages"],
    }


def test_every_scorer_and_requirement_sees_the_answer_alone(provider):
    made = calls(provider.url)
    required = {
        "expected": SAID,
        "expected_contains": ["shelf-100"],
        "must_not_contain": ["Find order", "gpt"],
    }
    cases = [{"id": name, "input": name, **required} for name in made]

    def is_text(output):
        return type(output) is str

    trials = ae.evaluate(lambda name: made[name](), cases, scorers=[is_text], attempts=1, db=None).trials
    assert {trial.case_id: (trial.output, trial.passed) for trial in trials} == dict.fromkeys(
        made, (SAID, True)
    )


def test_a_conversation_holds_the_answers_of_results(provider):
    model = examples.chat_model(provider.url)
    cases = [{"turns": [ASKED[0]["content"], shop.RECALL]}]
    trial = ae.evaluate(lambda messages: model.invoke(messages), cases, attempts=1, db=None).trials[0]
    assert trial.transcript[1] == {"role": "assistant", "content": SAID}


@pytest.mark.parametrize(
    "value",
    [None, [], [1, "a"], {"messages": []}, {"messages": ASKED}, {"output": 1}, type("Response", (), {})()],
)
def test_other_values_stay_as_they_are(value):
    assert answer_of(value) is value
