"""How good a ranking of documents is, by the definitions of trec_eval."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..._util.errors import InputError
from ..._util.values import quote
from ...model.caseset import CaseSet
from ...model.score import Score
from ...model.trial import UNANSWERED, Trial
from ..protocol import unanswered_score
from .documents import Source


def grades_of(trial: Trial) -> dict[str, float] | None:
    """Return the grade of each document that a trial's case has judged. Those of a list have grade 1."""
    judged = trial.cases.get("relevant_docs", trial.row)
    return judged if judged is None or isinstance(judged, dict) else dict.fromkeys(map(str, judged), 1.0)


class Retrieval:
    """The scorer that `retrieval` returns.

    Attributes:
        score_names: The scores that it gives.
    """

    __name__ = "retrieval"

    def __init__(self, cutoffs: Sequence[int], source: Source, min_grade: float) -> None:
        self.cutoffs, self.source, self.min_grade = cutoffs, source, min_grade
        at_k = [f"{measure}@{k}" for measure in ("recall", "precision", "ndcg") for k in cutoffs]
        self.score_names = (*at_k, "mrr", "map")

    def check_cases(self, cases: CaseSet, config: object) -> None:
        """Refuse cases of which none says what is relevant."""
        if all(judged is None for judged in cases.columns.get("relevant_docs", ())):
            raise InputError(
                "retrieval() needs relevant_docs, a list of ids or a dict of id to grade, but no case has it."
            )

    def __call__(self, trial: Trial) -> list[Score]:
        grades = grades_of(trial)
        if grades is None:
            return [Score.skip(name, "the case has no relevant_docs") for name in self.score_names]
        if trial.status in UNANSWERED and trial.failure_type != "no_sample":
            return [unanswered_score(name, trial) for name in self.score_names]
        ranking = self.source.ranking(trial, grades)
        relevant = {id for id, grade in grades.items() if grade >= self.min_grade}
        ranks = [rank for rank, id in enumerate(ranking, 1) if id in relevant]
        hits = [sum(rank <= k for rank in ranks) for k in self.cutoffs]
        gains, ideal = [grades.get(id, 0) for id in ranking], sorted(grades.values(), reverse=True)
        values = [
            *(_share(found, len(relevant)) for found in hits),
            *(found / k for found, k in zip(hits, self.cutoffs)),
            *(_share(_discounted(gains[:k]), _discounted(ideal[:k])) for k in self.cutoffs),
            1 / ranks[0] if ranks else 0.0,
            _share(math.fsum(nth / rank for nth, rank in enumerate(ranks, 1)), len(relevant)),
        ]
        where = f", at ranks {quote(ranks, 60)}" if ranks else f"; the first were {quote(ranking[:5])}"
        explanation = (
            f"{len(ranks)} of {len(relevant)} relevant documents among {len(ranking)} retrieved{where}"
        )
        return [Score(name, value, explanation=explanation) for name, value in zip(self.score_names, values)]

    def __repr__(self) -> str:
        return f"retrieval(k={self.cutoffs})"


def _share(part: float, whole: float) -> float:
    return min(1.0, part / whole) if whole else 0.0


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1) if gain > 0)


def retrieval(
    k: int | Iterable[int] = (1, 5, 10),
    tool: str | None = None,
    id: str | Callable[[Any], object] | None = None,
    min_grade: float = 1,
) -> Retrieval:
    """Make a scorer that gives `recall@k`, `precision@k`, `ndcg@k`, `mrr` and `map` against `relevant_docs`.

    The ranking comes from a retriever's span, a tool's result, a `retrieved_docs` column or the output.

    Args:
        k: The ranks at which to cut the ranking.
        tool: The tool or retriever whose result is the ranking. Needed only if several return lists.
        id: The key, the dotted path or the function that gives a document's id, if it is not a usual key.
        min_grade: The lowest grade that is relevant. nDCG uses every positive grade.

    Example:
        >>> retrieval(k=3).score_names
        ('recall@3', 'precision@3', 'ndcg@3', 'mrr', 'map')
    """
    cutoffs = list(k) if isinstance(k, Iterable) else [k]
    if not cutoffs or not all(isinstance(each, numbers.Integral) and each >= 1 for each in cutoffs):
        raise InputError(f"retrieval's k must be whole numbers from 1 up, but is {k!r}.")
    if not isinstance(min_grade, numbers.Real) or not min_grade > 0:
        raise InputError(f"retrieval's min_grade must be above 0, but is {min_grade!r}.")
    if not (id is None or isinstance(id, str) or callable(id)):
        raise InputError(f"retrieval's id must be a key or a function of a document, but is {id!r}.")
    return Retrieval(tuple(sorted(set(map(int, cutoffs)))), Source(tool_name(tool), id), min_grade)


def tool_name(tool: object) -> str | None:
    """Check a `tool=` argument."""
    if tool is None or (isinstance(tool, str) and tool):
        return tool
    raise InputError(f"tool= takes the name of a tool, but got {tool!r}.")


def relevant_found(trial: Trial) -> bool | None:
    """Whether a scored trial retrieved any relevant document. None if that is not known."""
    if not any(grade > 0 for grade in (grades_of(trial) or {}).values()):
        return None
    scores = (trial.score(name) for name in ("mrr", "retrieval_recall"))
    return next(
        (score.value > 0 for score in scores if score and not (score.skipped or score.stands_for)), None
    )
