"""What a judge's choices between two runs' answers add up to."""

import copy
import dataclasses
from collections import Counter
from functools import cached_property

import numpy as np
lazy import pandas as pd

from .._util.errors import headline
from ..model.experiment import RunRecord
from ..model.score import Score
from ..model.trial import Trial
from ..scorers.builtin.matching import as_text
from ..scorers.judges.opinions import TIE
from ..scorers.judges.preference import PAIRWISE, choices_of
from ..tables.tables import Tables
from .comparison import Change, Paired
from .intervals import Sample, group_means, known
from .matchups import Matchups
from .significance import sign_flip_p, verdict_of

OUTCOMES = {1.0: "win", TIE: "tie", 0.0: "loss"}


class Shares(Paired):
    """Two runs compared by the share of each case that each won, so that a difference is wins less losses.

    `flips` has the cases won under `fixed`, those lost under `broken`, and the ties under `flaky`.
    """

    def __init__(self, new: Tables, old: Tables, obstacles: list[str]) -> None:
        super().__init__(new, old, PAIRWISE)
        found = Sample(self.differences, self.clusters).rate_changes().at(0)
        assert found is not None
        self.is_rate, self.obstacles = True, obstacles
        self.change = Change(self.change.baseline, self.change.new, *found)
        self.verdict = self.verdict_at(self.p_value, found.low, found.high)

    @cached_property
    def flips(self) -> dict[str, np.ndarray]:
        """The places among the pairs of the cases that were won, lost and tied."""
        sign = np.sign(self.differences)
        return {kind: np.flatnonzero(sign == n) for kind, n in (("fixed", 1), ("broken", -1), ("flaky", 0))}

    @property
    def flip_words(self) -> dict[str, str]:
        """For each key of `flips`, what such a case is called."""
        return {"fixed": "won", "broken": "lost", "flaky": "tied"}

    @cached_property
    def metrics(self) -> dict[str, Change]:
        """No scorer is compared."""
        return {}


def win_rate_of(lead: float) -> float:
    """Return the win rate, in which a tie is half a win, given the share of wins less that of losses."""
    return float(1 + lead) / 2


class Preferences:
    """A judge's choices.

    Args:
        new, old: The runs as they may be shown, with their trials in the order that `matchups` saw.
        judged: The judge's run, in which a trial's id is its matchup's place, from 1.

    Attributes:
        scores: For each matchup its score, or None if the judge's run has not come to it.
        values: For each matchup 1 if the new run won, 0.5 for a tie, 0 if it lost, and otherwise NaN.
        choices: For each matchup, what was chosen with the new answer first, and with it second.
        unjudged: For each reason that a matchup is neither won, tied nor lost, how many there are.
        obstacles: Why there is no verdict, as clauses.
        shares: The cases that have a value, or None if none has.
    """

    def __init__(self, new: Tables, old: Tables, matchups: Matchups, judged: Tables) -> None:
        self.new, self.old, self.matchups, self.judged = new, old, matchups, judged
        given = {t.id: t.score(PAIRWISE) for t in judged.trials if t.status != "cancelled"}
        self.scores = [given.get(id) for id in range(1, len(matchups.every) + 1)]
        self.values = np.array([np.nan if s is None or s.error else s.value for s in self.scores])
        self.choices = [[] if score is None else choices_of(score) for score in self.scores]
        self._cases = np.array([matchup.case for matchup in matchups.every])
        self.unjudged = Counter(matchup.withheld for matchup in matchups.every if matchup.withheld)
        if errors := [score for score in self.scores if score is not None and score.error]:
            error = headline(errors[0].metadata.get("judge_error") or errors[0].explanation)
            self.unjudged[f"the judge failed ({error})"] = len(errors)
        self.obstacles = [*matchups.obstacles, *(f"the judging is a {d.reason}" for d in judged.doubts)]
        self.shares: Shares | None = None
        if not np.isnan(self.values).all():
            self.shares = Shares(self._side(0), self._side(1), self.obstacles)
            if self.unjudged and not self._holds_at_worst(self.shares.verdict):
                self.obstacles.append("it depends on how the answers that were not judged would have fared")
                self.shares.verdict = "inconclusive"

    def _case_means(self, values: np.ndarray) -> np.ndarray:
        return group_means(self._cases, values, len(self.matchups.rows))[0]

    def _holds_at_worst(self, verdict: str) -> bool:
        """Whether a verdict would stand had every matchup without a value gone against it."""
        if verdict == "inconclusive":
            return True
        leads = 2 * self._case_means(np.nan_to_num(self.values, nan=float(verdict == "worse"))) - 1
        _, low, high, _ = Sample(leads, self.matchups.clusters).rate_changes()
        return verdict == verdict_of(sign_flip_p(leads, self.matchups.clusters), low[0], high[0])

    def _side(self, side: int) -> Tables:
        """Return the new (0) or old (1) run, with a trial for each matchup that has a value."""
        run, cases = (self.new, self.old)[side], self.new.cases.take(self.matchups.rows.tolist())
        cases.has_ids = True
        trials: list[Trial] = []
        for matchup, score in zip(self.matchups.every, self.scores):
            if score is not None and not score.error:
                trial = copy.copy(run.trials[matchup.trials[side]])
                trial.cases, trial.row, trial.id = cases, matchup.case, len(trials) + 1
                trial.scores = (_share(score, side), *(s for s in trial.scores if s.metric != PAIRWISE))
                trials.append(trial)
        experiment = dataclasses.replace(run.experiment, clustered_by=self.matchups.clustered_by)
        tables = Tables(RunRecord(experiment, cases, trials))
        tables.clusters = self.matchups.clusters
        return tables

    @cached_property
    def consistency(self) -> float | None:
        """The mean over cases of the share of matchups on which both orders agree."""
        agree = [
            score.metadata["orders_agree"] if score and choices else np.nan
            for score, choices in zip(self.scores, self.choices)
        ]
        return self._mean(agree)

    @cached_property
    def longer_won(self) -> float | None:
        """The same for the longer answer winning, where the judge preferred one of two unequal lengths."""
        won = []
        for matchup, value, choices in zip(self.matchups.every, self.values.tolist(), self.choices):
            ours, theirs = (len(as_text(answer)) for answer in matchup.answers)
            won.append(
                (ours > theirs) == (value > TIE) if choices and value != TIE and ours != theirs else np.nan
            )
        return self._mean(won)

    @cached_property
    def first_won(self) -> float | None:
        """Of the judge's replies that preferred an answer, the share that preferred the one shown first."""
        made = Counter(choice for choices in self.choices for choice in choices)
        return made["first"] / total if (total := made["first"] + made["second"]) else None

    def _mean(self, values: list[float]) -> float | None:
        return known(Sample(self._case_means(np.array(values, float))).mean[0])

    def frame(self) -> pd.DataFrame:
        """Return a row for each matchup."""
        every = self.matchups.every
        new, old = (
            run.frame("trials", np.array([matchup.trials[side] for matchup in every]))
            for side, run in enumerate((self.new, self.old))
        )
        said = self.judged.frame("scores").set_index("trial_id")["explanation"]
        return new[["case_id", "input", "tags"]].assign(
            attempt=[matchup.attempt for matchup in every],
            output=new["output"],
            baseline_output=old["output"],
            outcome=[OUTCOMES.get(value, "unjudged") for value in self.values.tolist()],
            new_first=[_winner(choices[:1], "first") for choices in self.choices],
            old_first=[_winner(choices[1:], "second") for choices in self.choices],
            reason=[m.withheld or said.get(id, "not reached") for id, m in enumerate(every, 1)],
        )


def _winner(choices: list[str], new: str) -> str | None:
    return next(("tie" if choice == "tie" else "new" if choice == new else "old" for choice in choices), None)


def _share(score: Score, side: int) -> Score:
    """Return one run's share of a matchup, with what the judge said when that run's answer came first."""
    reason, value = score.explanation, 1 - score.value if side else score.value
    if choices := choices_of(score):
        reply = score.metadata.get("swapped_completion" if side else "raw_completion")
        if "raw_completion" in score.metadata:
            reason = f"With this answer as Response A, the judge said: {reply}"
        else:
            reason = f"With this answer first, the choice was {choices[side]!r}."
        if not score.metadata["orders_agree"]:
            reason = f"A tie, since the two orders disagree. {reason}"
    return Score(PAIRWISE, value, value >= TIE, reason, required=False, evaluator=PAIRWISE)
