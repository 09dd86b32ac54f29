"""The forms that an agent may take, and how each is called."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from .._util.async_calls import is_async, name_of, parameters_of, run_now, signature_of
from .._util.errors import InputError
from .._util.values import detach, quote
from ..frameworks.adapter import Adapter, Given
from ..frameworks.registry import adapter_for
from ..model.caseset import CaseSet
from ..model.messages import Transcript, as_messages
from ..tracing.record import Tracer
from .agent_call import AgentCall
from .conversation import Simulator, converse, is_conversation, question_of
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


def agent_of(
    agent: object, cases: CaseSet, simulator: Simulator | None = None, has_env: bool = False
) -> Agent:
    """Work out how to call a framework's agent, a function, or an object with `run`.

    Raises:
        InputError: If it cannot be called, or cannot hold a conversation that a case needs.
    """
    text = _has_talk(cases) or not all(isinstance(question, dict | frozendict) for question in cases.inputs)
    adapter = adapter_for(agent, Given(has_env, text))
    if adapter is not None:
        _conversations(cases, simulator)
        return Agent(_framework_call(adapter, simulator), adapter.on_loop, agent)
    run = getattr(agent, "run", None)
    if callable(run) and not isinstance(agent, type) and _takes_tracer(run, callable(agent)):
        return Agent(lambda f: run(f.trial.case, f.trial.attempt, Tracer(f)), is_async(run), agent)
    if not callable(agent) or isinstance(agent, type) and agent.__module__ != "builtins":  # noqa: RUF021
        got = quote(agent) if isinstance(agent, str | type | None) else f"an object of type {name_of(agent)}"
        raise InputError(
            "An agent is a function, a supported framework's agent, or an object with "
            f"run(case, attempt, tracer), but got {got}. For any other object, pass a function that "
            "calls it, such as lambda question: agent.run(question)."
        )
    return _function_agent(agent, cases, simulator, has_env)


def _framework_call(adapter: Adapter, simulator: Simulator | None) -> Callable[[AgentCall], Any]:
    def answer(call: AgentCall) -> Any:
        ask, trial = adapter.start(call.env), call.trial
        if not is_conversation(trial.cases, trial.row):
            return ask(question_of(trial))
        told = 0

        def speak(messages: Transcript) -> Any:
            nonlocal told
            new, told = messages[told:], len(messages) + 1  # it knows its own reply
            return ask(new[0]["content"] if len(new) == 1 else new)

        return _hold(call, converse(call, speak, simulator, show_choices=True))

    return answer


def _function_agent(
    agent: Callable[..., Any], cases: CaseSet, simulator: Simulator | None, has_env: bool
) -> Agent:
    kept = _kept_arguments(agent, cases)
    names = ("case", "messages", *["env"] * has_env, *["choices"] * ("choices" in cases.columns))
    always = set.intersection(*map(set, kept)) if kept else set()
    question, keywords = _parameters(agent, [name for name in names if name not in always], always)
    talking = _conversations(cases, simulator)
    if talking and "messages" not in keywords:
        raise InputError(
            f"Case {cases.ids[talking[0]]} is a conversation, so the agent {name_of(agent)} "
            "needs a parameter named messages."
        )
    show_choices = "choices" in cases.columns and not {"case", "choices"}.intersection(keywords)
    if question and not (keywords or show_choices or kept):
        return Agent(_asker(agent), is_async(agent), agent)

    def speak(call: AgentCall, messages: Transcript | None) -> Any:
        trial = call.trial
        if messages is not None:
            asked = detach(messages[-1]["content"])
        else:
            asked = question_of(trial) if show_choices else detach(trial.input)
        given = {
            "case": lambda: trial.case,
            "messages": lambda: messages or as_messages(asked),
            "choices": lambda: detach(cases.get("choices", trial.row)),
            "env": lambda: call.env,
        }
        named = {name: given[name]() for name in keywords}
        return agent(*([asked] if question else []), **(detach(kept[trial.row]) if kept else {}) | named)

    def answer(call: AgentCall) -> Any:
        if talking and is_conversation(cases, call.trial.row):
            return _hold(call, converse(call, functools.partial(speak, call), simulator, show_choices))
        return speak(call, None)

    return Agent(answer, is_async(agent), agent)


def _hold(call: AgentCall, talk: Coroutine[object, None, Any]) -> Any:
    return talk if call.on_loop else run_now(talk)


def _asker(agent: Callable[[Any], Any]) -> Callable[[AgentCall], Any]:
    def ask(call: AgentCall) -> Any:
        question = call.trial.input
        return agent(question if type(question) is str else detach(question))

    return ask


def _has_talk(cases: CaseSet) -> bool:
    return "turns" in cases.columns or "simulated_user" in cases.columns


def _conversations(cases: CaseSet, simulator: Simulator | None) -> list[int]:
    """Return the rows of the cases that are conversations, if each has someone to play its user."""
    if not _has_talk(cases):
        return []
    rows = [row for row in range(len(cases)) if is_conversation(cases, row)]
    simulated = next((row for row in rows if cases.get("simulated_user", row)), None)
    if simulated is not None and simulator is None:
        raise InputError(
            f"Case {cases.ids[simulated]} has a simulated_user. Pass user_simulator= to play it."
        )
    return rows


def _takes_tracer(run: Callable[..., Any], also_callable: bool) -> bool:
    try:
        signature_of(run).bind("case", "attempt", "tracer")
    except TypeError, ValueError:
        return False
    return not also_callable or any(p.name in ("attempt", "tracer") for p in parameters_of(run))


def _kept_arguments(agent: Callable[..., Any], cases: CaseSet) -> list[dict[str, Any]]:
    """Return, by row, those of the arguments that a `Monitor` has kept which the agent takes. Or nothing."""
    others = parameters_of(agent)[1:]
    if not others or "metadata" not in cases.columns:
        return []
    names = {p.name for p in others if p.kind not in _VARIADIC}
    takes_any = others[-1].kind is inspect.Parameter.VAR_KEYWORD
    kept = [(metadata or {}).get("arguments") for metadata in cases.columns["metadata"]]
    taken = [
        {name: value for name, value in each.items() if takes_any or name in names}
        if type(each) is dict
        else {}
        for each in kept
    ]
    return taken if any(taken) else []


def _parameters(agent: Callable[..., Any], names: list[str], kept: set[str]) -> tuple[bool, list[str]]:
    """Return whether the agent takes the question first, and which of `names` it takes."""
    parameters = parameters_of(agent)
    keywords = [p.name for p in parameters if p.name in names and p.kind not in _VARIADIC]
    question = not keywords or (parameters[0].name not in keywords and parameters[0].kind in _BY_POSITION)
    try:
        if parameters or inspect.isfunction(inspect.unwrap(agent)):
            signature_of(agent).bind(*["question"] * question, **dict.fromkeys([*keywords, *kept]))
    except TypeError as error:
        raise InputError(
            f"The agent {name_of(agent)} cannot be called with a question: {error}. "
            "It takes the question as its one argument, or has a parameter named case or messages. "
            "A parameter named env needs environment=."
        ) from None
    return question, keywords
