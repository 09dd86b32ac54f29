"""Making one score of a judge's several replies: both orders of a comparison, and repeated samples."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...model.score import Score
from ...model.span import Span
from ...model.trial import cost_of

TIE = 0.5


@dataclass(slots=True)
class Opinion:
    """What a judge said to one question, and the calls that it took. Without a `score` it is unavailable."""

    score: Score | None = None
    reply: str | None = None
    calls: list[Span] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    attempts: int = 0


def settle_orders(shown_first: float, shown_second: float) -> tuple[float, bool]:
    """Return how a text fared against another, and whether both orders agree. Disagreement is a tie.

    Args:
        shown_first: What the text won when it came first: 1, `TIE` or 0.
        shown_second: What it won when it came second.
    """
    agree = math.isclose(shown_first, shown_second)
    return shown_first if agree else TIE, agree


def across_orders(forward: Opinion, backward: Opinion) -> Opinion:
    """Join the opinions on one pair of texts. Each has the score of whichever text it was shown first."""
    first, second = forward.score, backward.score
    failed, other = (backward, forward) if second is None else (forward, backward)
    attempts = forward.attempts + backward.attempts - 1  # so that only a retry makes it more than one
    joined = Opinion(
        None, failed.reply, forward.calls + backward.calls, other.errors + failed.errors, attempts
    )
    if first is not None and second is not None:
        first.value, agree = settle_orders(first.value, 1 - second.value)
        verdicts = [first.metadata["verdict"], second.metadata["verdict"]]
        first.metadata.update(orders_agree=agree, order_verdicts=verdicts, swapped_completion=backward.reply)
        if not agree:
            first.metadata["verdict"], first.passed = "TIE", False
            first.explanation = (
                f"A tie, since the verdict depends on the order: {verdicts[0]}, then {verdicts[1]} with the "
                f"texts swapped.\n\n{first.explanation}"
            )
        joined.score = first
    return joined


def across_samples(name: str, opinions: Sequence[Opinion], latency_ms: float) -> Score:
    """Return the mean of the samples, with the commonest verdict's reasons. One unavailable makes it so."""
    scores = [opinion.score for opinion in opinions if opinion.score is not None]
    if len(scores) < len(opinions):
        score = _unavailable(name, opinions)
    else:
        score = scores[0] if len(scores) == 1 else _mean([s for s in scores if not s.skipped] or scores)
        score.metadata["judge_status"] = "ok"
    score.metadata.update(_usage(opinions), judge_latency_ms=latency_ms)
    return score


def _unavailable(name: str, opinions: Sequence[Opinion]) -> Score:
    failed = next(opinion for opinion in opinions if opinion.score is None)
    details = {
        "judge_status": "unavailable",
        "judge_error": failed.errors[-1],
        "judge_errors": [error for opinion in opinions for error in opinion.errors][-5:],
        "raw_completion": failed.reply,
    }
    explanation = f"judge unavailable: {failed.errors[-1]}"
    return Score(name, 0.0, False, explanation, metadata=details, error=explanation)


def _mean(scores: Sequence[Score]) -> Score:
    verdicts = [score.metadata.get("verdict", score.value) for score in scores]
    values, votes = [score.value for score in scores], Counter(verdicts)
    verdict, score = min(zip(verdicts, scores), key=lambda pair: (-votes[pair[0]], pair[1].value))
    score.value = round(math.fsum(values) / len(values), 15)
    score.metadata.update(
        judge_agreement=round(votes[verdict] / len(scores), 6),
        judge_samples=len(scores),
        judge_verdicts=verdicts,
        judge_sample_values=values,
    )
    return score


def _total(counts: list[int | None]) -> int | None:
    return None if not counts or None in counts else sum(count or 0 for count in counts)


def _usage(opinions: Sequence[Opinion]) -> dict[str, object]:
    calls = [call for opinion in opinions for call in opinion.calls]
    billed = [call for call in calls if call.status == "success"]
    details = [call.attributes or {} for call in calls]
    cost, source = cost_of(calls), None
    if cost is not None:
        source = "measured" if all(each.get("cost_source") == "measured" for each in details) else "estimated"
    return {
        "judge_attempts": sum([opinion.attempts for opinion in opinions]),
        "judge_cost_usd": cost,
        "judge_cost_source": source,
        "judge_input_tokens": _total([call.input_tokens for call in billed]),
        "judge_output_tokens": _total([call.output_tokens for call in billed]),
        "judge_model": next((call.name for call in calls if call.name != "judge"), None),
        "judge_provider": next((detail["provider"] for detail in details if detail.get("provider")), None),
    }
