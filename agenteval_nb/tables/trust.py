"""Whether a run can be trusted, worked out once.

The headline, `bool`, `check`, gates, JUnit, comparisons, leaderboards and pages all read these doubts.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from .._util.errors import headline
from ..model.trial import ENVIRONMENT_ERROR
from .arrays import Arrays

DoubtKind = Literal["partial", "stopped", "ungraded", "unscored", "unobserved"]
_LABELS = {
    "partial": "partial run",
    "stopped": "stopped early",
    "ungraded": "set-up failed",
    "unscored": "unscored cases",
    "unobserved": "tool use unseen",
}


class Doubt(NamedTuple):
    """One reason not to rely on a run's pass rate.

    Attributes:
        key, limit, observed: How a gate lists it: a name, what is demanded, and what the run has.
        reason: The cause and its remedy, as a clause.
    """

    kind: DoubtKind
    key: str
    limit: str
    observed: float | None
    reason: str

    @property
    def label(self) -> str:
        """What is wrong, in two or three words."""
        return _LABELS[self.kind]


def doubts_about(run: Arrays) -> list[Doubt]:
    """Return every reason not to rely on a run. A run without any can be trusted."""
    return [*_partial(run), *_ungraded(run), *_unobserved(run), *_unscored(run)]


def _partial(run: Arrays) -> Iterator[Doubt]:
    experiment = run.experiment
    finished, planned = int(run.case_trials.sum()), experiment.planned_trials
    if run.stopped and not experiment.subset:
        why = f", because {experiment.stop_reason}" * bool(experiment.stop_reason)
        reason = (
            f"stopped early after {np.count_nonzero(run.case_trials):,} of {len(run.cases):,} cases{why}. "
            "Limits on the whole run need every case: check the comparison instead, or finish with resume="
        )
        yield Doubt("stopped", "finished_trials", f"= {planned}", finished, reason)
    elif run.stopped:
        yield Doubt("partial", "finished_trials", "all", finished, "part of a run that stopped early")
    elif not run.complete:
        done = "" if experiment.subset else f"{finished:,} of {planned:,} trials finished; "
        why = f"interrupted: {experiment.stop_reason or 'it did not finish'}"
        reason = f"partial run: {done}{'still running' if experiment.status == 'running' else why}"
        yield Doubt("partial", "finished_trials", f"= {planned}", finished, reason)
    elif not run.trials:
        yield Doubt("partial", "finished_trials", "≥ 1", 0, "there are no trials")


def _ungraded(run: Arrays) -> Iterator[Doubt]:
    crashed = (run.trials[at] for at in np.flatnonzero(run.has_status("error")).tolist())
    if unset := [trial for trial in crashed if trial.failure_type == ENVIRONMENT_ERROR]:
        reason = (
            f"the environment could not be set up for {len(unset):,} of {len(run.trials):,} trials, which "
            f"are left out of the pass rate ({headline(unset[0].error or '')})"
        )
        yield Doubt("ungraded", "environment_errors", "= 0", len(unset), reason)


def _unscored(run: Arrays) -> Iterator[Doubt]:
    if run.counts["unscored"] and not np.isnan(run.case_passed).all() and run.case_unscored.any():
        cases, total = int(run.case_unscored.sum()), int(np.count_nonzero(run.case_trials))
        first = run.cases.ids[int(run.case_unscored.argmax())]
        reason = (
            f"{cases:,} of {total:,} cases are unscored and outside the pass rate, such as case {first}: "
            "give each a reference and have deciding scorers return False rather than None, "
            "or allow them with check(max_unscored=)"
        )
        yield Doubt("unscored", "unscored_cases", "≤ 0", cases, reason)


def _unobserved(run: Arrays) -> Iterator[Doubt]:
    if unseen := run.tools_unseen:
        where = f"{len(unseen):,} of {len(run.trials):,} trials"
        reason = f"tool use could not be seen in {where}: {unseen[0].tools_unseen}"
        yield Doubt("unobserved", "trials_with_unseen_tools", "= 0", len(unseen), reason)
        return
    # Trials that were stored in format 1 do not say so themselves.
    forbidden = run.cases.columns.get("forbidden_tools")
    if not forbidden or not any(forbidden[row] for row in np.unique(run.rows).tolist()):
        return
    if run.experiment.live and not any(trial.spans or trial.trace is not None for trial in run.trials):
        reason = (
            "cases forbid tools, but nothing was traced, so no call could be seen: "
            "use tool() or traced(), or reply with a trace"
        )
        yield Doubt("unobserved", "traced_steps", "≥ 1", 0, reason)
    elif "tool" in run.experiment.unseen:
        reason = "cases forbid tools, and a tool was called on a thread that belongs to no trial"
        yield Doubt("unobserved", "unseen_tool_calls", "= 0", None, reason)
