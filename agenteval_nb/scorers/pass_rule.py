"""Which scores decide a trial, and the status that they give it."""

from __future__ import annotations

import dataclasses

from ..model.score import Score
from ..model.trial import UNANSWERED, Trial


@dataclasses.dataclass(frozen=True)
class PassRule:
    """The scorers that decide, beside each case's requirements.

    Attributes:
        named: `pass_on`: each name's threshold, or None to go by the score's own verdict.
        threshold: In `Eval`, the value that every score must reach.
    """

    named: dict[str, float | None] | None = None
    threshold: float | None = None

    @property
    def by_reference(self) -> bool:
        """Whether `exact_match` decides, as it does unless something takes its place."""
        return self.named is None and self.threshold is None

    def bar(self, *names: str) -> tuple[bool, float | None]:
        """Return whether a score that goes by these names decides, and the threshold it faces, if any."""
        if self.named is None:
            return self.threshold is not None, self.threshold
        for name in names:
            if name in self.named:
                return True, self.threshold if self.named[name] is None else self.named[name]
        return False, self.threshold

    def apply(self, score: Score, required: bool = False) -> Score:
        """Return the score marked as deciding or not, and passed by the threshold that it faces."""
        decides, threshold = self.bar(score.name, score.metric, score.evaluator)
        passed = score.passed if threshold is None else score.value >= threshold
        passed = passed and not score.skipped and not score.stands_for and score.error is None
        required = (required or decides) and not score.skipped
        if passed == score.passed and required == score.required:
            return score
        return dataclasses.replace(score, passed=passed, required=required)


def decide(trial: Trial) -> None:
    """Set a scored trial's `status` and `passed`."""
    passed = None
    status = "unscored"
    for score in trial.scores:
        if not score.required:
            continue
        if score.passed:
            if passed is None:
                passed, status = True, "passed"
        elif status != "score_error":
            passed, status = False, "failed" if score.error is None else "score_error"
    if trial.failure_type is None:
        trial.passed, trial.status = passed, status
        return
    trial.passed = None if passed is None else False
    if trial.status not in UNANSWERED:
        trial.status = "failed"
