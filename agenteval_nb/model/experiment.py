"""A run: how it was set up, and everything it produced."""

from __future__ import annotations

import datetime
import os
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._util.values import digest
from .caseset import CaseSet
from .trial import Trial

Style = Literal["evaluate", "eval", "suite"]


def now() -> str:
    """Return the time in UTC, as ISO 8601 text."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


@dataclass(slots=True, kw_only=True)
class Experiment:
    """How a run was set up, and how it ended. Every field is plain JSON data.

    Attributes:
        style: Whose rules scored it: those of `evaluate`, of `Eval` or of suites.
        live: Whether an agent was called, as opposed to its answers being on record.
        status: `running`, `completed` or `interrupted`.
        stop_reason: Why an interrupted run stopped.
        dataset_version: A digest of the cases before any masking, once the run is saved.
        fingerprint: A digest, before any redaction, of all that a resume needs to be unchanged.
        agent: The agent's name.
        agent_source: A digest of the agent's own source.
        config: The user's settings, with secrets masked.
        deciders: What decides pass or fail, in words.
        scorer_versions: A digest of each scorer's own code, rubric and settings, by name.
        pass_on: The scorers named as deciding, each with its threshold or None for its own verdict.
        threshold: In the style of `Eval`, the lowest score that passes.
        extract: The pattern, or the name of the function, that took answers out of outputs.
        prices: The dollars per million input and output tokens that `price=` gave, by model.
        notes: What the user should know about this run.
        unseen: `llm`, `tool` or both, if such a step was made on a thread that belonged to no trial.
        reruns: How many failed trials `rerun_errors` repeated.
        earlier_spend: Dollars spent on calls that were repeated after a resume or a lost worker.
        rescored_from: The id of the run whose answers this one scored again.
        subset: What `Results.where` kept, in words.
        subset_by: What it went by: any of `mask`, `tag` and `status`.
        clustered_by: The metadata column whose groups are the unit of intervals and tests.
        fingerprints: For the agent and each scorer, a digest of each thing that it depends on, by name.
            Empty in a run that was stored in format 1.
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
    fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)

    def settings(self) -> dict[str, Any]:
        """Return what must be equal for two runs to be of the same version."""
        names = ("model", "config", "attempts", "deciders", "extract", "agent", "agent_source")
        return {name: getattr(self, name) for name in names}

    def changed_scorers(self, other: Experiment) -> list[str]:
        """Return the scorers that both runs have, in different versions.

        Each release of Python compiles the same code differently, so across two of them nothing can be told.
        """
        pythons = {str(run.environment.get("python")).rpartition(".")[0] for run in (self, other)}
        theirs = other.scorer_versions if len(pythons) == 1 else {}
        return [
            name for name, version in self.scorer_versions.items() if theirs.get(name, version) != version
        ]

    @property
    def version(self) -> str:
        """A digest of `settings()`."""
        return digest(self.settings())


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
