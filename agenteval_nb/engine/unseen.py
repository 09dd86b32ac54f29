"""Deciding, once a run has ended, whether its trials' tool use could be seen."""

from .job import Job
from .run_state import RunState

UNATTRIBUTED = "tools were called by work that could not be tied to a trial"
NOTHING_RECORDED = (
    "no model call or tool call was recorded in the whole run; use traced(), or reply with a trace"
)


def settle_tool_checks(job: Job, state: RunState) -> None:
    """Withdraw the verdicts of tool checks that could not see tool use, and report those trials again."""
    if job.agent is None or job.only is not None or not job.pipeline.checks_tools:
        return
    trials = state.trials()
    answered = [trial for trial in trials if trial.status not in ("cancelled", "error", "timed_out")]
    if "tool" in state.unseen:
        reason = UNATTRIBUTED
    elif state.complete and not any(trial.spans or trial.trace is not None for trial in trials):
        reason = NOTHING_RECORDED
    else:
        return
    for trial in answered:
        if trial.tools_unseen is None:
            trial.tools_unseen = reason
            if job.pipeline.rescore_tool_checks(trial):
                state.report(trial)
            else:
                trial.tools_unseen = None
