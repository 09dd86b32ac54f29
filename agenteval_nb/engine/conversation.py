"""Cases that are conversations: with scripted user turns, or with a simulated user."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from typing import Any

from .._util.async_calls import call_async
from .._util.errors import AgentFailure, error_line
from .._util.values import detach, to_text
from ..model.caseset import CaseSet
from ..model.messages import Transcript as Transcript
from ..model.messages import as_messages as as_messages
from ..tracing.scope import acting_as
from .agent_call import AgentCall
from .streams import awaited, resolved

Speak = Callable[[Transcript], Any]
Simulator = Callable[[Any, Transcript], Any]

DEFAULT_MAX_TURNS = 5
_AGENT, _USER = "agent", "user"


def is_conversation(cases: CaseSet, row: int) -> bool:
    """Whether the case at `row` has `turns` or a `simulated_user`."""
    return bool(cases.get("turns", row) or cases.get("simulated_user", row))


def _dialogue(flight: AgentCall) -> Generator[tuple[str, Transcript], Any, Any]:
    """Yield whose turn it is and the messages so far, take what they say, and return the last reply."""
    cases, row = flight.trial.cases, flight.trial.row
    script = cases.get("turns", row) or ([] if flight.trial.input in (None, "") else [flight.trial.input])
    simulated = cases.get("simulated_user", row)
    most = (cases.get("max_turns", row) or DEFAULT_MAX_TURNS) if simulated else len(script)
    messages: Transcript = []
    flight.transcript, reply = messages, None
    for turn in range(max(most, len(script))):
        said = script[turn] if turn < len(script) else (yield _USER, detach(messages))
        if flight.given_up or (turn >= len(script) and (said is None or not to_text(said).strip())):
            break
        messages += as_messages(said)
        reply = yield _AGENT, detach(messages)
        if flight.given_up:
            break
        messages.append({"role": "assistant", "content": "" if reply is None else to_text(reply)})
    return reply


async def _simulate(simulator: Simulator, flight: AgentCall, messages: Transcript) -> Any:
    began, trial = time.perf_counter(), flight.trial
    with acting_as("simulator"):
        try:
            return await call_async(simulator, flight.trial.case, messages)
        except Exception as error:
            message = f"the simulated user failed: {error_line(error)}"
            raise AgentFailure(message, failure_type="simulator_error") from error
        finally:
            if not flight.given_up:  # latency is the agent's, and the whole call's time is added later
                trial.latency_ms = (trial.latency_ms or 0.0) - (time.perf_counter() - began) * 1000


def converse(flight: AgentCall, speak: Speak, simulator: Any) -> Any:
    """Hold a case's conversation with a sync agent, on the calling thread."""
    dialogue, said = _dialogue(flight), None
    while True:
        try:
            speaker, messages = dialogue.send(said)
        except StopIteration as end:
            return end.value
        said = resolved(
            speak(messages) if speaker == _AGENT else _simulate(simulator, flight, messages), flight
        )


async def aconverse(flight: AgentCall, speak: Speak, simulator: Any) -> Any:
    """Hold a case's conversation with an async agent."""
    dialogue, said = _dialogue(flight), None
    while True:
        try:
            speaker, messages = dialogue.send(said)
        except StopIteration as end:
            return end.value
        said = await awaited(
            speak(messages) if speaker == _AGENT else _simulate(simulator, flight, messages), flight
        )
