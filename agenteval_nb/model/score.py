"""One scorer's verdict on one trial."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

BUILTIN_EVALUATOR = "builtin"
STANDS_FOR = "stands_for"


@dataclass(slots=True)
class Score:
    """A value from 0 to 1, with the reason for it.

    Trials with the same verdict may share one `Score`, so treat those of a run as read-only.

    Attributes:
        name: What was checked, such as `required_tool:search`.
        passed: Whether the value is good enough. By default, whether it is 1.
        metric: The column that the value counts toward. By default, the name.
        required: Whether it decides the trial.
        skipped: Whether the check does not apply. Such a score counts toward nothing.
        evaluator: The scorer that gave it.
        metadata: Details. A zero given in place of scores that could not be worked out lists their
            scorers or metrics under `stands_for`, and counts against each of them.
        error: What went wrong, if the scorer broke. The value is then 0.
    """

    name: str
    value: float
    passed: bool = None  # type: ignore[assignment]
    explanation: str = ""
    metric: str = ""
    required: bool = True
    skipped: bool = False
    evaluator_type: str = "deterministic"
    evaluator: str = ""
    evaluator_version: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.value <= 1:
            raise ValueError(f"A score must lie between 0 and 1, but {self.name!r} is {self.value}.")
        if self.passed is None:
            self.passed = bool(self.value >= 1)
        if not self.metric:
            self.metric = self.name

    @classmethod
    def skip(
        cls, name: str, explanation: str = "", metric: str = "", metadata: dict[str, Any] | None = None
    ) -> Score:
        """Return a score that says the check does not apply."""
        return cls(name, 0.0, False, explanation, metric, False, True, metadata=metadata or {})

    @property
    def stands_for(self) -> list[str]:
        """The scorers or metrics that could not be worked out, if this zero is in their place."""
        return self.metadata.get(STANDS_FOR, [])

    @property
    def scorer(self) -> str:
        """Another name for `name`."""
        return self.name

    @property
    def reasoning(self) -> str:
        """Another name for `explanation`."""
        return self.explanation
