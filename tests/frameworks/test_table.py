"""The table of docs/frameworks.md, for the frameworks that are installed."""

import pytest
from frameworks import table
from frameworks.examples import EXAMPLES

ALWAYS_INSTALLED = ("openai-agents", "pydantic-ai-slim", "langgraph", "openai", "anthropic")
NAMES = [
    name for name, each in EXAMPLES.items() if each.package in ALWAYS_INSTALLED or table.version_of(each)
]
ALL_RIGHT = [True] * len(table.ORDERS)


@pytest.mark.parametrize("name", NAMES)
def test_each_trial_agrees_with_the_providers_bill(name):
    assert table.check_questions(EXAMPLES[name].make) == dict.fromkeys(table.COLUMNS[:5], ALL_RIGHT)


@pytest.mark.parametrize("name", [name for name in NAMES if EXAMPLES[name].is_object])
def test_an_agent_remembers_its_own_conversation_and_no_other(name):
    assert table.check_conversations(EXAMPLES[name].make) == ALL_RIGHT
