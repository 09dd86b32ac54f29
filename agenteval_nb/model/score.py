"""One scorer's verdict on one trial, and the scale that it is on."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

BUILTIN_EVALUATOR = "builtin"
STANDS_FOR = "stands_for"


@dataclass(frozen=True, slots=True)
class Metric:
    """What a value is measured in.

    Attributes:
        name: What is measured. Empty for the usual scale, from 0 to 1.
        range: The lowest and the highest value. None leaves that end open.
        better: Whether `higher` or `lower` values are better.
        unit: Shown after a value, such as `ms`.
    """

    name: str = ""
    range: tuple[float | None, float | None] = (0.0, 1.0)
    better: Literal["higher", "lower"] = "higher"
    unit: str | None = None

    @property
    def best(self) -> float | None:
        """The best value, unless that end is open."""
        return self.range[self.better == "higher"]

    @property
    def worst(self) -> float | None:
        """The worst value, unless that end is open."""
        return self.range[self.better != "higher"]

    @property
    def range_words(self) -> str:
        """The range, as it ends `must be ...`."""
        low, high = self.range
        if low is None:
            return "a finite number" if high is None else f"at most {high:g}"
        return f"at least {low:g}" if high is None else f"between {low:g} and {high:g}"

    def holds(self, value: float) -> bool:
        """Whether a value is finite and within the range."""
        low, high = self.range
        return (low is None or value >= low) and (high is None or value <= high) and math.isfinite(value)

    def meets(self, value: float, threshold: float | None = None) -> bool:
        """Whether a value is as good as a threshold, which is by default the best value."""
        threshold = self.best if threshold is None else threshold
        if threshold is None:
            return False
        return bool(value >= threshold if self.better == "higher" else value <= threshold)


ZERO_TO_ONE = Metric()


@dataclass(slots=True)
class Score:
    """A value, from 0 to 1 unless it has another `scale`, with the reason for it.

    Trials with the same verdict may share one `Score`, so treat those of a run as read-only.

    Attributes:
        name: What was checked, such as `required_tool:search`.
        passed: Whether the value is good enough. By default, whether it is the best.
        metric: The column that the value counts toward. By default, the name.
        required: Whether it decides the trial.
        skipped: Whether the check does not apply. Such a score counts toward nothing.
        evaluator: The scorer that gave it.
        metadata: Details. A zero given in place of scores that could not be worked out lists their
            scorers or metrics under `stands_for`, and counts against each of them.
        error: What went wrong, if the scorer raised or hung. The value is then the worst.
        scale: The range, direction and unit of the value.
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
    scale: Metric = field(default=ZERO_TO_ONE, repr=False)

    def __post_init__(self) -> None:
        scale = self.scale
        if not (0 <= self.value <= 1 if scale is ZERO_TO_ONE else scale.holds(self.value) or self.stands_for):
            raise ValueError(f"A score must be {scale.range_words}, but {self.name!r} is {self.value}.")
        if self.passed is None:
            self.passed = scale.meets(self.value)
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
