"""Which scores decide a trial, and the status that they give it."""

import dataclasses
from collections.abc import Collection, Iterable

from .._util.errors import suggestion
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import UNANSWERED, Trial
from .builtin.tool_calls import WOULD_DECIDE, withhold_tool_checks
from .protocol import apply_threshold


@dataclasses.dataclass(frozen=True)
class PassRule:
    """Which scorers decide a trial, beside each case's requirements.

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

    def mark(self, score: Score, required: bool = False) -> Score:
        """Mark a score as deciding or not, and as passed by the threshold that it faces. Return it."""
        threshold = self.threshold
        if self.named is None:
            required = required or threshold is not None
        else:
            for name in (score.name, score.metric, score.evaluator):
                if name in self.named:
                    threshold, required = threshold if self.named[name] is None else self.named[name], True
                    break
        if score.skipped and WOULD_DECIDE in score.metadata:
            score.metadata = {WOULD_DECIDE: required}
        return apply_threshold(score, threshold, required)


def decide(trial: Trial) -> None:
    """Set a scored trial's `status` and `passed`. It cannot pass while a deciding tool check is blind."""
    blind = False
    if trial.tools_unseen is not None:
        withhold_tool_checks(trial)
        blind = any(score.metadata.get(WOULD_DECIDE) for score in trial.scores)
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
        trial.passed, trial.status = (None, "unscored") if blind and passed else (passed, status)
        return
    trial.passed = None if passed is None and not blind else False
    if trial.status not in UNANSWERED:
        trial.status = "failed"


class AwaitedNames:
    """Names in `pass_on` that only a scorer's result can bring, as the keys of a dict do.

    Attributes:
        missing: Those that no trial has had so far.
    """

    TRIALS_TO_WAIT = 10

    def __init__(self, names: Iterable[str]) -> None:
        self.missing = list(names)
        self._seen: dict[str, None] = {}
        self._scored, self._names_vary = 0, False

    def see(self, trial: Trial) -> bool:
        """Take a finished trial. Return whether the scorers have shown that they do not give the names."""
        if not self.missing:
            return False
        given = [s for s in trial.scores if not (s.stands_for or s.skipped)]
        self._seen.update({name: None for score in given for name in (score.name, score.metric)})
        self.missing = [name for name in self.missing if name not in self._seen]
        own = [score for score in given if score.evaluator != BUILTIN_EVALUATOR]
        self._scored += bool(own) and not any(score.stands_for or score.skipped for score in trial.scores)
        self._names_vary |= any(score.name != score.evaluator for score in own)
        return bool(self.missing) and self._scored >= self.TRIALS_TO_WAIT and not self._names_vary

    @property
    def problem(self) -> str | None:
        """Why the run cannot be decided, if trials were scored and a name never came."""
        return unknown_name(self.missing[0], self._seen) if self.missing and self._scored else None


def unknown_name(name: str, known: Collection[str]) -> str:
    """Return the words in which a name in `pass_on` is refused."""
    listed, hint = ", ".join(known) or "none", suggestion(name, known)
    return f"pass_on names {name!r}, but no scorer has that name.{hint} The scorers are: {listed}."
