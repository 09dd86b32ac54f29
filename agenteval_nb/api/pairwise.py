"""`pairwise`: a judge chooses between two runs' answers, as a run of its own."""

import dataclasses
from collections.abc import Callable
from typing import Unpack

from .._util.errors import InputError
from ..analysis.matchups import Matchups
from ..analysis.pairing import pair_cases
from ..analysis.pairwise import Preferences
from ..model.case import LABELS
from ..model.caseset import CaseSet
from ..model.trial import Trial
from ..options import Accepts, Options, PairwiseOptions
from ..results.comparison import alike_in_redaction
from ..results.pairwise import Pairwise
from ..results.results import Results
from ..scorers.judges.judge import Judge
from ..scorers.judges.preference import Choose, FunctionPreference, ModelPreference
from ..tables.clusters import cluster_column
from ..tables.tables import Tables
from ..views.progress import Progress
from .carry_over import is_broken
from .plans import Plan, plan_answered, scoring_of
from .resuming import fingerprint
from .session import Session

_PAIRWISE = Accepts(PairwiseOptions, concurrency="auto")
_DESCRIBING = (*LABELS, "metadata")  # the judge's run checks no reference or requirement


@_PAIRWISE
def pairwise(
    new: Results,
    old: Results,
    complete: Callable[[str], object] | None = None,
    criteria: str | None = None,
    *,
    choose: Choose | None = None,
    **options: Unpack[PairwiseOptions],
) -> Pairwise:
    """Have a judge choose between two runs' answers to each case, and return which run it prefers.

    Both orders are always asked, and disagreement is a tie. A crashed or empty answer loses.

    Args:
        new: A run.
        old: Its baseline, on the same cases.
        complete: Sends a prompt to a model, sync or async, and returns text or a `JudgeResponse`.
        criteria: What makes an answer better. By default, correctness comes first.
        choose: In place of `complete`, a function of `(input, first, second)`, sync or async, that
            returns "first", "second" or "tie".
        **options: Listed below. They are about the judge's calls.

    Example:
        >>> from agenteval_nb import evaluate
        >>> cases = [{"input": word} for word in "one two three four five six".split()]
        >>> loud, quiet = evaluate(str.upper, cases), evaluate(str.lower, cases)
        >>> found = pairwise(loud, quiet, choose=lambda input, a, b: "first" if a.isupper() else "second")
        >>> found.wins, found.verdict
        (6, 'better')
    """
    for run in (new, old):
        if not isinstance(run, Results):
            raise InputError(f"pairwise takes the Results of two runs, but got a {type(run).__name__}.")
        if run.experiment.pairwise_of is not None:
            raise InputError(
                f"Run {run.id} holds a judge's choices between two runs, not an agent's answers."
            )
    settings = _PAIRWISE.read(options, scorers=[_judge(complete, criteria, choose)])
    settings["redact"] = settings["redact"] or new.experiment.redacted or old.experiment.redacted
    if criteria is not None:
        settings["config"] = {**(settings["config"] or {}), "criteria": criteria}
    if isinstance(settings["resume"], Pairwise):
        settings["resume"] = settings["resume"].judging
    return _Judging(new, old, settings).outcome()


def _judge(complete: Callable[[str], object] | None, criteria: str | None, choose: Choose | None) -> Judge:
    if choose is None:
        if not callable(complete):
            raise InputError(
                "pairwise needs complete, a function from a prompt to a model's reply, or else choose=, "
                f"but complete is {complete!r}. complete_with(client, model) makes one."
            )
        return ModelPreference(complete, criteria)
    if complete is not None or criteria is not None:
        raise InputError("choose= takes the place of complete and criteria, so give it without them.")
    return FunctionPreference(choose)


class _Judging(Session):
    """The judge's run. Each trial has the new answer as its output, and the old one as its reference."""

    def __init__(self, new: Results, old: Results, options: Options) -> None:
        self._runs = new._tables, old._tables
        ours, theirs = (
            Tables(r._origin.unredacted) if r._origin.unredacted else r._tables for r in (new, old)
        )
        if options["clustered_by"] is not None:
            cluster_column(ours.cases, options["clustered_by"])
        pairs = pair_cases(*alike_in_redaction([ours, theirs]))
        self._matchups = Matchups(ours, theirs, pairs, options["sample"], options["clustered_by"])
        options["name"] = options["name"] or f"pairwise: {new.name} against {old.name}"
        plan = _plan(ours.cases, self._matchups, options)
        run = plan.experiment
        run.pairwise_of, run.clustered_by = [new.id, old.id], self._matchups.clustered_by
        run.dataset_version = plan.job.cases.digest
        run.fingerprint = fingerprint(run, plan.job)  # without it, a resume would check only the new answers
        super().__init__(plan)

    def outcome(self) -> Pairwise:
        """Run to the end."""
        return self._read(self.run())

    def progress(self) -> Progress:
        """Count pairs as judged, or as the judge's errors. As trials they neither pass nor fail."""
        progress = super().progress()
        finished = progress.counts["unscored"]
        errors = min(finished, sum(map(is_broken, list(self.state.done))))  # more may have finished since
        counts = {"judged": finished - errors, **progress.counts, "unscored": 0, "score_error": errors}
        return dataclasses.replace(progress, counts=counts)

    def _read(self, judging: Results) -> Pairwise:
        new, old, judged = alike_in_redaction([*self._runs, judging._tables])
        return Pairwise(Preferences(new, old, self._matchups, judged), judging)

    def _interrupted(self) -> tuple[object, str]:
        judging = self.results()
        done = f"{len(judging) - judging.counts['cancelled']:,} of {self.experiment.planned_trials:,}"
        then = "The same call with resume=True continues." if judging._origin.db else "None was saved."
        return self._read(judging), f"Interrupted with {done} pairs of answers judged. {then}"


def _plan(source: CaseSet, matchups: Matchups, options: Options) -> Plan:
    taken = source.take(matchups.rows.tolist())
    columns = {name: column for name, column in taken.columns.items() if name in _DESCRIBING}
    cases, trials = CaseSet(taken.inputs, None, taken.ids, columns, taken.name, taken.has_ids), []
    for id, matchup in enumerate(matchups.every, 1):
        if not matchup.withheld:
            trial = Trial(cases, matchup.case, id, matchup.attempt)
            trial.input, (trial.output, trial.expected) = matchup.input, matchup.answers
            trial.answer = trial.output
            trials.append(trial)
    options["sample"] = None  # the matchups are already a sample
    scoring = dataclasses.replace(scoring_of("eval", options), match=False, extracted=True)
    return plan_answered(cases, trials, scoring, options)
