"""Cases that are conversations: with scripted user turns, or with a simulated user."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .._util.async_calls import call_async
from .._util.errors import AgentFailure, error_line
from .._util.values import detach
from ..model.case import Case
from ..model.caseset import CaseSet
from ..model.messages import Transcript, as_messages
from ..scorers.builtin.matching import as_text, is_blank
from ..tracing.scope import acting_as
from .agent_call import AgentCall

Speak = Callable[[Transcript], Any]
Simulator = Callable[[Case, Transcript], Any]

DEFAULT_MAX_TURNS = 5


def is_conversation(cases: CaseSet, row: int) -> bool:
    """Whether the case at `row` has `turns` or a `simulated_user`."""
    return bool(cases.get("turns", row) or cases.get("simulated_user", row))


async def converse(call: AgentCall, speak: Speak, simulator: Simulator | None) -> Any:
    """Hold a case's conversation, and return the agent's last reply."""
    trial, cases, row = call.trial, call.trial.cases, call.trial.row
    script = cases.get("turns", row) or ([] if trial.input in (None, "") else [trial.input])
    most = (cases.get("max_turns", row) or DEFAULT_MAX_TURNS) if cases.get("simulated_user", row) else 0
    messages: Transcript = []
    call.transcript, reply = messages, None
    for turn in range(max(most, len(script))):
        if turn < len(script) or simulator is None:
            said = script[turn]
        elif is_blank(said := await call.wait(_simulate(simulator, call, detach(messages)))):
            break
        if call.given_up:
            break
        messages += as_messages(said)
        reply = await call.wait(speak(detach(messages)))
        if call.given_up:
            break
        messages.append({"role": "assistant", "content": as_text(reply)})
    return reply


async def _simulate(simulator: Simulator, call: AgentCall, messages: Transcript) -> Any:
    began, trial = time.perf_counter(), call.trial
    with acting_as("simulator"):
        try:
            return await call_async(simulator, trial.case, messages)
        except Exception as error:
            message = f"the simulated user failed: {error_line(error)}"
            raise AgentFailure(message, failure_type="simulator_error") from error
        finally:
            if not call.given_up:  # latency is the agent's, and the whole call's time is added later
                trial.latency_ms = (trial.latency_ms or 0.0) - (time.perf_counter() - began) * 1000
