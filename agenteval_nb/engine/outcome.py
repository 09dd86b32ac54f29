"""Writing what came of an agent's call onto its trial."""

from .._util.errors import AgentFailure, error_report
from .._util.values import detach, jsonable
from ..frameworks.answers import answer_of
from ..frameworks.hooks import warning_in
from ..model.span import Span
from ..model.suite import attach_trace, spans_of
from ..model.trial import ENVIRONMENT_ERROR, UNANSWERED, Trial
from ..scorers.builtin.matching import is_blank
from .agent_call import AgentCall, Reply

STOP_CAUSES = ("token_limit", "filtered", "refused")


class DeadlinePassed(TimeoutError):
    """Stands for a call that the engine gave up on, as opposed to one that raised `TimeoutError`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"no result within {seconds:g} s")


DeadlinePassed.__name__ = "TimeoutError"


def record_steps(call: AgentCall) -> None:
    """Add a call's stalls, steps and conversation to its trial."""
    trial = call.trial
    if call.stalled:
        trial.stalled_ms = call.stalled * 1000 + (trial.stalled_ms or 0.0)
    if call.spans:
        trial.latency_ms = (trial.latency_ms or 0.0) + _replayed_ms(call.spans)
        for span in call.spans:
            if span.attributes and span.role == "agent" and (warning := warning_in(span)):
                call.state.note(warning, warning)
        call.hand_in_spans()
    if call.transcript is not None:
        messages = jsonable(call.transcript)
        trial.transcript = (
            [m for m in messages if isinstance(m, dict)] if isinstance(messages, list) else None
        )


def _replayed_ms(spans: list[Span]) -> float:
    """Return the time that replies from a cache saved, which still counts toward latency."""
    return sum((span.attributes or {}).get("saved_ms", 0.0) for span in spans if span.replayed)


def record_output(call: AgentCall, output: object) -> None:
    """Give a trial its output, and the trace that came with it if it is a `Reply`."""
    trial = call.trial
    output, trace = output if type(output) is Reply else (output, None)
    if trace is not None:
        measured = trial.latency_ms or 0.0
        attach_trace(trial, trace)
        trial.trace = trial.trace or {}  # a trace without steps still says that no tool was called
        trial.latency_ms = max(measured, trial.latency_ms or 0.0)
        if not trial.tool_calls:
            trial.spans += spans_of(trace, trial.retries)
        if trial.reported_cost is not None and not any(span.kind == "llm" for span in trial.spans):
            call.state.meter.add(trial.reported_cost)
    trial.output = trial.answer = detach(answer_of(output, trial.expected))


def record_failure(trial: Trial, error: BaseException) -> None:
    """Mark a trial as crashed or timed out. It is timed out only if each of its calls was."""
    failed = [span for span in trial.spans if span.status == "error" and span.retry == trial.retries]
    trial.error = error_report(error)
    if isinstance(error, DeadlinePassed):
        last = trial.spans[-1] if failed else None
        cause = last.error_type if last is not None and last is failed[-1] else None
        trial.failure_type = "timeout" if cause in (None, "CancelledError") else f"timeout_after_{cause}"
        trial.status = "error" if trial.status == "error" else "timed_out"
        return
    trial.status = "error"
    if isinstance(error, AgentFailure):
        trial.failure_type = str(error.failure_type)
    else:
        trial.failure_type = _stop_cause(trial) or (
            f"{failed[-1].kind}_error" if failed and failed[-1].kind != "step" else "agent_error"
        )


def _stop_cause(trial: Trial) -> str | None:
    """Return why the agent's last model call ended early, if it did."""
    last = next((span for span in reversed(trial.spans) if span.kind == "llm"), None)
    cause = (last.attributes or {}).get("stop_cause") if last and last.retry == trial.retries else None
    return cause if cause in STOP_CAUSES else None


def record_stop_cause(trial: Trial) -> None:
    """Say why a decided trial failed, if its reply was cut off, filtered or refused."""
    if trial.status == "failed" and trial.error is None:
        trial.failure_type = _stop_cause(trial) or trial.failure_type


def clear_stop_cause(trial: Trial) -> None:
    """Undo `record_stop_cause` before a trial is scored again, since a failure type means no answer."""
    if trial.failure_type in STOP_CAUSES and trial.status not in UNANSWERED and _stop_cause(trial):
        trial.failure_type = "no_answer" if trial.answer is None and not is_blank(trial.output) else None


def clear_failure(trial: Trial) -> None:
    """Forget an earlier call's failure, now that a retry has answered."""
    trial.status, trial.failure_type, trial.error = "unscored", None, None


def record_cancelled(call: AgentCall) -> None:
    """Mark a trial as cancelled. One that was being scored keeps its answer, for a resume to score."""
    trial = call.trial
    trial.status, trial.passed, trial.scores = "cancelled", None, ()
    if trial.output is None:
        trial.failure_type = trial.error = None


def record_set_up_failure(trial: Trial, error: BaseException) -> None:
    """Mark a trial whose environment could not be set up. Its agent never ran, so it has no verdict."""
    trial.status, trial.failure_type, trial.error = "error", ENVIRONMENT_ERROR, error_report(error)
