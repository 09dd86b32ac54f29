"""The agents of smolagents."""

import contextvars
import functools
import itertools
from collections.abc import Callable
from typing import Any

from .._util.errors import InputError
from ..model.messages import as_messages
from .adapter import Adapter, Ask, Given, as_one_text, fresh_copy
from .answers import is_a

Tools = dict[str, Callable[..., Any]]

_STATE = (
    "MultiStepAgent",
    "AgentMemory",
    "AgentLogger",
    "CallbackRegistry",
    "LocalPythonExecutor",
    "Monitor",
)
_DEFAULT_LEVEL, _SILENT = 1, -1


class Smolagents(Adapter):
    """A `CodeAgent` or a `ToolCallingAgent`. Each trial has a copy, which does not print its steps."""

    on_loop = False

    def __init__(self, agent: Any, given: Given) -> None:
        super().__init__(agent, given)
        if is_a(getattr(agent, "python_executor", None), "smolagents.RemotePythonExecutor"):
            raise InputError(
                "The agent runs its code in one sandbox, which trials would share. "
                "Pass a function that makes an agent and returns agent.run(question)."
            )

    def start(self, env: object) -> Ask:
        agent = fresh_copy(self.agent, _is_state, _prepare)
        turns = itertools.count()
        return lambda question: agent.run(as_one_text(as_messages(question)), reset=not next(turns))


def _is_state(value: object) -> bool:
    return any(is_a(value, f"smolagents.{name}") for name in _STATE)


def _prepare(copy: Any) -> None:
    if is_a(copy, "smolagents.AgentLogger") and copy.level == _DEFAULT_LEVEL:
        copy.level = _SILENT
    elif is_a(copy, "smolagents.LocalPythonExecutor"):
        copy.send_tools = functools.partial(_send_in_context, copy.send_tools)
        if copy.static_tools is not None:
            copy.state, copy.custom_tools = {"__name__": "__main__"}, {}  # what code from earlier use defined


def _send_in_context(send: Callable[[Tools], None], tools: Tools) -> None:
    """Have tools see the trial's context variables, although code runs on a thread of its own."""
    context = contextvars.copy_context()

    def in_context(tool: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: context.copy().run(tool, *args, **kwargs)

    send({name: in_context(tool) for name, tool in tools.items()})
