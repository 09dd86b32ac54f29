"""A run: how it was set up, and everything it produced."""

import datetime
import os
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._util.dependencies import STATE, Fingerprint
from .._util.fingerprint import changed_parts, is_code, public_names
from .._util.values import digest
from .caseset import CaseSet
from .trial import Trial

Style = Literal["evaluate", "eval", "suite"]
AGENT, ENVIRONMENT, SIMULATOR = "the agent", "the environment", "the simulated user"
AGENT_SIDE = (AGENT, ENVIRONMENT, SIMULATOR)  # every other fingerprint is that of a scorer or of `extract`


def now() -> str:
    """Return the time in UTC, as ISO 8601 text."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


class Changes(NamedTuple):
    """What differs between two runs, apart from their options.

    Attributes:
        graders: For each scorer that both have, and for `extract`, the names of what changed in it.
        agent: The same for the agent, the environment and the simulated user.
        unchecked: What could not be compared, as sentences.
    """

    graders: dict[str, list[str]]
    agent: dict[str, list[str]]
    unchecked: list[str]


def describe_changes(changed: dict[str, list[str]]) -> str:
    """Return such words as `the agent (PROMPT, search())`."""

    def listed(names: list[str]) -> str:
        return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")

    return ", ".join(f"{owner} ({listed(names)})" for owner, names in changed.items())


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a run's comparison with its baseline ended, for a report that does not have the baseline.

    Attributes:
        name: The baseline's name.
        metric: What was compared, or None for passing.
        before, after: Its mean in the baseline and in the run, over the `cases` compared.
        low, high: The interval of the change, where it has ends.
        warnings: What to know before trusting the verdict, or why there is none.
    """

    name: str
    metric: str | None
    verdict: str
    cases: int
    before: float
    after: float
    low: float | None
    high: float | None
    warnings: list[str]


@dataclass(slots=True, kw_only=True)
class Experiment:
    """How a run was set up, and how it ended. Every field is stored as plain JSON data.

    Attributes:
        style: Whose rules scored it: those of `evaluate`, of `Eval` or of suites.
        live: Whether an agent was called, as opposed to its answers being on record.
        status: `running`, `completed`, `interrupted`, or `stopped` if `stop_early` ended it.
        stop_reason: Why a run that is not complete ended.
        dataset_version: A digest of the cases before any masking, once the run is saved.
        fingerprint: A digest, before any redaction, of all that a resume needs to be unchanged.
        agent: The agent's name.
        agent_source: A digest of the agent's own source.
        agent_version: What `version=` stated, in place of the agent's name, source and fingerprint.
        config: The user's settings, with secrets masked.
        deciders: What decides pass or fail, in words.
        scorer_versions: In a run that was stored in format 1, a digest of each scorer's own code.
        pass_on: The scorers named as deciding, each with its threshold or None for its own verdict.
        threshold: In the style of `Eval`, the lowest score that passes.
        extract: The pattern, or the name of the function, that took answers out of outputs.
        prices: The dollars per million input and output tokens that `price=` gave, by model.
        notes: What the user should know about this run.
        unseen: `llm` if some spend outside trials is unknown, and `tool` if tool use outside trials was
            seen or could not be ruled out.
        reruns: How many failed trials `rerun_errors` repeated.
        earlier_spend: Dollars spent on calls that were repeated after a resume or a lost worker.
        rescored_from: The id of the run whose answers this one scored again.
        subset: What `Results.where` kept, in words.
        subset_by: What it went by: any of `mask`, `tag` and `status`.
        clustered_by: The metadata column whose groups are the unit of intervals and tests.
        fingerprints: For the agent and each scorer, a digest of each thing that it depends on, by name.
            Empty in a run that was stored in format 1.
        other_spend: Dollars spent outside the run's own trials: `unattributed`, and `nested` for runs
            started inside them.
        saved_to: The default database, if the run was saved there without being asked.
        pairwise_of: The ids of the new and the old run, if this one holds a judge's choices between them.
        interval: The pass rate's interval, if it is not Wilson's, for listing runs without their trials.
        stop_early: Whether it could have stopped early, which uses half of a verdict's error rate.
        baseline_id: The run given as `baseline=`, or in a sweep the one for which it was dropped.
        outcome: How it compared with that run.
        variant: In a sweep, the name of its value of each setting in the grid.
    """

    id: str = field(default_factory=lambda: os.urandom(6).hex())
    name: str = "python-run"
    style: Style = "evaluate"
    live: bool = True
    status: str = "running"
    stop_reason: str | None = None
    created_at: str = field(default_factory=now)
    resumed_at: str | None = None
    duration_ms: float | None = None
    dataset_name: str = "inline"
    dataset_version: str | None = None
    fingerprint: str | None = None
    suite_version: str | None = None
    attempts: int = 1
    planned_trials: int = 0
    model: str | None = None
    agent: str | None = None
    agent_source: str | None = None
    agent_version: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    deciders: list[str] = field(default_factory=list)
    scorer_versions: dict[str, str] = field(default_factory=dict)
    pass_on: dict[str, float | None] | None = None
    threshold: float | None = None
    extract: str | None = None
    prices: dict[str, list[float]] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    redacted: bool = False
    reruns: int = 0
    earlier_spend: float = 0.0
    rescored_from: str | None = None
    subset: str | None = None
    subset_by: list[str] = field(default_factory=list)
    clustered_by: str | None = None
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    other_spend: dict[str, float] = field(default_factory=dict)
    saved_to: str | None = None
    pairwise_of: list[str] | None = None
    interval: list[float] | None = None
    stop_early: bool = False
    baseline_id: str | None = None
    outcome: Outcome | None = None
    variant: dict[str, str] | None = None

    def settings(self) -> dict[str, Any]:
        """Return what must be equal, beside the fingerprints, for two runs to be of the same version."""
        agent = ("agent", "agent_source") if self.agent_version is None else ("agent_version",)
        return {
            name: getattr(self, name)
            for name in ("model", "config", "attempts", "deciders", "extract", *agent)
        }

    @property
    def python(self) -> str:
        """The release of Python that it ran on, such as `3.15`. Code compiles differently in each."""
        return str(self.environment.get("python")).rpartition(".")[0]

    def changes_since(self, old: Experiment) -> Changes:
        """Return what has changed in the graders and the agent since an earlier run."""
        pythons = [old.python, self.python]
        changes, same_python = Changes({}, {}, []), pythons[0] == pythons[1]
        both = [owner for owner in self.fingerprints if owner in old.fingerprints]
        for owner in both:
            names = changed_parts(old.fingerprints[owner], self.fingerprints[owner])
            if names := [name for name in names if same_python or not is_code(name)]:
                (changes.agent if owner in AGENT_SIDE else changes.graders)[owner] = public_names(names)
        if self.extract != old.extract and "extract" not in both:
            how = "added" if old.extract is None else "removed" if self.extract is None else "replaced"
            changes.graders["extract"] = [how]
        if AGENT in self.fingerprints and AGENT in old.fingerprints:
            for owner in (ENVIRONMENT, SIMULATOR):
                if (owner in self.fingerprints) != (owner in old.fingerprints):
                    changes.agent[owner] = ["added" if owner in self.fingerprints else "removed"]
        elif same_python and self.agent_source and old.agent_source not in (None, self.agent_source):
            changes.agent[AGENT] = ["code"]
        if both and not same_python:
            changes.unchecked.append(
                f"The runs used Python {pythons[0]} and {pythons[1]}, so the settings of the agent and "
                "scorers were compared, but not their code."
            )
        changes.unchecked.extend(self._unchecked(old))
        for name, version in self.scorer_versions.items() if same_python else ():
            if old.scorer_versions.get(name, version) != version and name not in both:
                changes.graders[name] = ["code"]
        return changes

    def _unchecked(self, old: Experiment) -> list[str]:
        """Say what only one of two runs has a fingerprint of, because the other was stored in format 1."""
        for earlier, later in ((old, self), (self, old)):
            owners = [*[AGENT] * earlier.live, *earlier.scorer_versions]
            if lacking := [n for n in owners if n in later.fingerprints and n not in earlier.fingerprints]:
                return [
                    f"Run {earlier.id} was saved by an earlier release, so it could not be checked for "
                    f"changes to {', '.join(lacking)}."
                ]
        return []

    @property
    def version(self) -> str:
        """What `version=` stated, or else a digest of `settings()` and the agent's fingerprint."""
        parts = {name: mark for name, mark in self.fingerprints.get(AGENT, {}).items() if mark != STATE}
        return self.agent_version or digest([self.settings(), parts] if parts else self.settings())


class Label(NamedTuple):
    """A person's verdict on a trial. `by` is empty if the person is not known."""

    trial_id: int
    passed: bool
    note: str
    labelled_at: str
    by: str = ""


Labels = dict[int, tuple[Label, ...]]  # by trial: one for each person, with the latest last


def put_label(labels: Labels, label: Label) -> None:
    """Keep a label, in place of the same person's earlier one of that trial."""
    others = [other for other in labels.get(label.trial_id, ()) if other.by != label.by]
    labels[label.trial_id] = (*others, label)


def all_labels(labels: Labels) -> list[Label]:
    """Return everyone's labels, in the order of their trials."""
    return [label for _, given in sorted(labels.copy().items()) for label in given]


@dataclass(slots=True)
class RunRecord:
    """Everything about a run. The trials are in the order of their ids, and share `cases`."""

    experiment: Experiment
    cases: CaseSet
    trials: list[Trial]
    labels: Labels = field(default_factory=dict)
