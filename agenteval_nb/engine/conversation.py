"""What an agent is asked: a question with its choices, scripted user turns, or a simulated user's."""

import re
import string
import time
from collections.abc import Callable
from typing import Any

from .._util.async_calls import call_async
from .._util.errors import AgentFailure, error_line
from .._util.values import detach
from ..frameworks.answers import answer_of
from ..model.case import Case
from ..model.caseset import CaseSet
from ..model.messages import Transcript, as_messages, is_chat
from ..model.trial import Trial
from ..scorers.builtin.matching import as_text, is_blank
from ..tracing.scope import acting_as
from .agent_call import AgentCall

Speak = Callable[[Transcript], Any]
Simulator = Callable[[Case, Transcript], Any]

DEFAULT_MAX_TURNS = 5


def is_conversation(cases: CaseSet, row: int) -> bool:
    """Whether the case at `row` has `turns` or a `simulated_user`."""
    return bool(cases.get("turns", row) or cases.get("simulated_user", row))


def question_of(trial: Trial) -> Any:
    """Return a copy of a trial's input, with its case's choices."""
    return _with_choices(detach(trial.input), trial.cases.get("choices", trial.row))


def _with_choices(question: Any, choices: list[str] | None) -> Any:
    """Put lettered choices below a question, unless it lists them already. A dict gets them as a key."""
    if not choices:
        return question
    if isinstance(question, dict | frozendict):
        return {"choices": list(choices), **question}
    if is_chat(question):
        last = question[-1]
        return [*question[:-1], {**last, "content": _with_choices(last.get("content"), choices)}]
    lettered = [(_letter(at), choice) for at, choice in enumerate(choices)]
    listed = "\n".join(f"{letter}. {choice}" for letter, choice in lettered)
    if isinstance(question, list) and all(
        isinstance(part, dict | frozendict) and "type" in part for part in question
    ):
        return [*question, {"type": "text", "text": listed}]
    text = as_text(question)
    if all(re.search(rf"(?i)\b{letter}[.):\]]\s*{re.escape(choice)}", text) for letter, choice in lettered):
        return question
    return f"{text}\n\n{listed}" if text else listed


def _letter(at: int) -> str:
    return (_letter(at // 26 - 1) if at >= 26 else "") + string.ascii_uppercase[at % 26]


async def converse(call: AgentCall, speak: Speak, simulator: Simulator | None, show_choices: bool) -> Any:
    """Hold a case's conversation, and return the agent's last reply. Choices end the last scripted turn."""
    trial, cases, row = call.trial, call.trial.cases, call.trial.row
    script = cases.get("turns", row) or ([] if trial.input in (None, "") else [trial.input])
    if script and show_choices:
        script = [*script[:-1], _with_choices(script[-1], cases.get("choices", row))]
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
        messages.append({"role": "assistant", "content": as_text(answer_of(reply))})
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
