"""The forms that an agent may take, and how each is called."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from .._util.async_calls import is_async, name_of, parameters_of, run_now
from .._util.errors import InputError
from .._util.values import detach, quote
from ..model.caseset import CaseSet
from ..model.messages import Transcript, as_messages
from ..tracing.record import Tracer
from .agent_call import AgentCall
from .conversation import Simulator, converse, is_conversation
from .run_state import RunState

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Agent:
    """An agent as the engine calls it.

    Attributes:
        call: Returns the output, a `Reply`, or an awaitable of either.
        on_loop: Whether `call` is known to give a coroutine, so that it needs no thread.
        function: The user's own object, for its name and source, or just a name.
        close: Releases what the calls of one run opened on its loop.
    """

    call: Callable[[AgentCall], Any]
    on_loop: bool
    function: object
    close: Callable[[RunState], Awaitable[None]] | None = None


def agent_of(agent: Any, cases: CaseSet, simulator: Simulator | None = None, has_env: bool = False) -> Agent:
    """Work out how to call a function of the question, of `case` or of `messages`, or an object with `run`.

    Raises:
        InputError: If it cannot be called, or cannot hold a conversation that a case needs.
    """
    run = getattr(agent, "run", None)
    if callable(run) and not isinstance(agent, type) and _takes_tracer(run, callable(agent)):
        return Agent(lambda f: run(f.trial.case, f.trial.attempt, Tracer(f)), is_async(run), agent)
    if not callable(agent) or isinstance(agent, type) and agent.__module__ != "builtins":  # noqa: RUF021
        raise InputError(
            f"An agent is a function, or an object with run(case, attempt, tracer), but got {quote(agent)}."
        )
    question, keywords = _parameters(agent, has_env)
    on_loop = is_async(agent)
    talking = [row for row in range(len(cases)) if is_conversation(cases, row)] if _has_talk(cases) else []
    if talking and ("messages" in keywords or "case" not in keywords):
        _check_conversations(agent, keywords, cases, talking, simulator)
    if question and not keywords:
        return Agent(_asker(agent), on_loop, agent)

    def speak(call: AgentCall, messages: Transcript | None) -> Any:
        asked = call.trial.input if messages is None else messages[-1]["content"]
        given = {
            "case": lambda: call.trial.case,
            "messages": lambda: messages or as_messages(asked),
            "env": lambda: call.env,
        }
        return agent(*([detach(asked)] if question else []), **{name: given[name]() for name in keywords})

    def answer(call: AgentCall) -> Any:
        if "messages" in keywords and talking and is_conversation(cases, call.trial.row):
            talk = converse(call, functools.partial(speak, call), simulator)
            return talk if call.on_loop else run_now(talk)
        return speak(call, None)

    return Agent(answer, on_loop, agent)


def _asker(agent: Callable[[Any], Any]) -> Callable[[AgentCall], Any]:
    def ask(call: AgentCall) -> Any:
        question = call.trial.input
        return agent(question if type(question) is str else detach(question))

    return ask


def _has_talk(cases: CaseSet) -> bool:
    return "turns" in cases.columns or "simulated_user" in cases.columns


def _takes_tracer(run: Callable[..., Any], also_callable: bool) -> bool:
    try:
        inspect.signature(run).bind("case", "attempt", "tracer")
    except (TypeError, ValueError):
        return False
    return not also_callable or any(p.name in ("attempt", "tracer") for p in parameters_of(run))


def _parameters(agent: Callable[..., Any], has_env: bool) -> tuple[bool, list[str]]:
    """Return whether the agent takes the question first, and which other values it names."""
    parameters = parameters_of(agent)
    names = ("case", "messages", "env") if has_env else ("case", "messages")
    keywords = [p.name for p in parameters if p.name in names and p.kind not in _VARIADIC]
    question = not keywords or (parameters[0].name not in keywords and parameters[0].kind in _BY_POSITION)
    try:
        if parameters or inspect.isfunction(inspect.unwrap(agent)):
            inspect.signature(agent).bind(*["question"] * question, **dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(
            f"The agent {name_of(agent)} cannot be called with a question: {error}. "
            "It takes the question as its one argument, or has a parameter named case or messages. "
            "A parameter named env needs environment=."
        ) from None
    return question, keywords


def _check_conversations(
    agent: object, keywords: list[str], cases: CaseSet, rows: list[int], simulator: Simulator | None
) -> None:
    simulated = next((row for row in rows if cases.get("simulated_user", row)), None)
    if simulated is not None and simulator is None:
        raise InputError(
            f"Case {cases.ids[simulated]} has a simulated_user. Pass user_simulator= to play it."
        )
    if "messages" not in keywords:
        raise InputError(
            f"Case {cases.ids[rows[0]]} is a conversation, so the agent {name_of(agent)} "
            "needs a parameter named messages."
        )
