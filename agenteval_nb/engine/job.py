"""What a run is to do, and the order in which it does it."""

import itertools
import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..model.caseset import CaseSet
from ..model.configs import RetryPolicy
from ..model.trial import Trial
from ..scorers.pipeline import Pipeline
from ..tracing.pricing import CostMeter, Prices
from .agents import Agent
from .environment import MakeEnvironment
from .group import RunGroup
from .run_state import RunState


@dataclass(kw_only=True)
class Job:
    """A run's work.

    Attributes:
        agent: Called `attempts` times on each case. None if all the answers are on record.
        answered: Trials that have their answer, and only need to be scored.
        finished: Trials that an earlier part of the run finished.
        redone: The ids of the trials that broke in that part and are done again. No cache answers them.
        spent: Dollars that the earlier part spent.
        blank_fails: Whether an empty output is a failure.
        only: The ids of the trials to run, in order, if the job is a share of a larger one.
        environment: Gives each trial a world of its own.
        order: The rows of the cases, in the order in which they are run, each with all its attempts.
        group: The runs with which it shares `max_cost` and `concurrency`.
    """

    cases: CaseSet
    pipeline: Pipeline
    agent: Agent | None = None
    attempts: int = 1
    answered: Sequence[Trial] = ()
    finished: Sequence[Trial] = ()
    redone: set[int] = field(default_factory=set)
    spent: float = 0.0
    concurrency: int = 1
    auto_concurrency: bool = False
    rate_limit: float | None = None
    patience: float = 300.0
    capture: bool = True
    cache: str | os.PathLike[str] | None = None
    timeout: float | None = None
    retry: RetryPolicy | None = None
    max_cost: float | None = None
    model: str | None = None
    prices: Prices = field(default_factory=dict)
    blank_fails: bool = False
    only: Sequence[int] | None = None
    environment: MakeEnvironment | None = None
    order: Sequence[int] | None = None
    group: RunGroup | None = None

    @property
    def planned(self) -> int:
        """How many trials the run has when it is complete."""
        if self.agent is None:
            return len(self.answered) + len(self.finished)
        return len(self.cases) * self.attempts if self.only is None else len(self.only) + len(self.answered)

    def new_state(
        self, on_trial: Callable[[Trial], None], on_end: Callable[[], None] = lambda: None
    ) -> RunState:
        """Return the state in which the job begins."""
        meter = CostMeter(self.model, self.prices)
        meter.spent = self.spent
        return RunState(self.planned, self.finished, meter, on_trial, on_end)

    def ids_to_run(self) -> np.ndarray:
        """Return the ids of the trials that need the agent, in the order in which they start."""
        if self.only is not None or self.agent is None:
            return np.array(self.only or [], dtype=np.int64)
        if self.order is not None:
            first_ids = np.array(self.order, dtype=np.int64) * self.attempts + 1
            ids = (first_ids[:, None] + np.arange(self.attempts)).ravel()
        elif self.max_cost is None:
            ids = np.arange(1, self.planned + 1)
        else:
            first_ids = np.array(spread_over_tags(self.cases)) * self.attempts + 1
            ids = np.concatenate([first_ids + attempt for attempt in range(self.attempts)])
        taken = [trial.id for trial in (*self.finished, *self.answered)]
        return ids[~np.isin(ids, taken)] if taken else ids

    def new_trials(self, ids: np.ndarray) -> Iterator[Trial]:
        """Return an iterator of blank trials, from which several threads may take at once."""
        rows, attempts = np.divmod(ids - 1, self.attempts)
        shared = (
            np.arange(rows.max(initial=0) + 1).astype(object)[rows] if len(ids) > len(self.cases) else rows
        )
        return map(
            Trial, itertools.repeat(self.cases), shared.tolist(), ids.tolist(), (attempts + 1).tolist()
        )

    def to_score(self) -> Sequence[Trial]:
        """Return the answered trials, in the order in which they are scored."""
        if self.max_cost is None:
            return self.answered
        place = {row: place for place, row in enumerate(spread_over_tags(self.cases))}
        return sorted(self.answered, key=lambda trial: (trial.attempt, place[trial.row]))


def spread_over_tags(cases: CaseSet) -> list[int]:
    """Return the rows in a seeded order of which every beginning has each tag in about its share."""
    chance = random.Random(0)
    groups = defaultdict(list)
    for row in range(len(cases)):
        groups[tuple(cases.get("tags", row) or ())].append(row)
    places = []
    for rows in groups.values():
        chance.shuffle(rows)
        offset = chance.random()
        places += [((place + offset) / len(rows), row) for place, row in enumerate(rows)]
    return [row for _, row in sorted(places)]
