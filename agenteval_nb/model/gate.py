"""The limits that a run can be held to."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from .validated import Validated

Rate = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]


class GateConfig(Validated):
    """Limits for `evaluate_gate`. All apply together, equality passes, and None switches one off.

    A limit on something that the run does not know, or on a tag or metric that it lacks, fails.

    Attributes:
        min_average_score: On the mean of all scores, pooled.
        min_scores: On each named scorer's mean over cases.
        max_failed_cases: On cases with any failed attempt. `max_failures` counts trials.
        max_total_cost_usd: On the agent's cost. Judges have `max_judge_cost_usd`.
        min_metric_pass_rate: On the share of a metric's scores that passed.
        min_judge_agreement: On the case whose repeated judge samples agreed least.
    """

    min_pass_rate: Rate | None = 1.0
    min_average_score: Rate | None = None
    min_scores: dict[str, Rate] = Field(default_factory=dict)
    max_failed_cases: Count | None = None
    max_failures: Count | None = None
    max_average_latency_ms: Annotated[float, Field(gt=0)] | None = None
    max_total_cost_usd: Amount | None = None
    min_tag_pass_rate: dict[str, Rate] = Field(default_factory=dict)
    min_metric_pass_rate: dict[str, Rate] = Field(default_factory=dict)
    max_judge_unavailable_scores: Count | None = 0
    max_judge_cost_usd: Amount | None = None
    min_judge_agreement: Rate | None = None
    max_timed_out_cases: Count | None = None
    max_target_error_cases: Count | None = None
