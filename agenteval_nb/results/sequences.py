"""A run's trials and cases as sequences, which make nothing until it is asked for."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
lazy import pandas as pd

from .._util.errors import headline
from ..model.case import Case
from ..model.score import Score
from ..model.trial import UNANSWERED, Trial
from ..tables.tables import Tables
from ..views.html import render_html
from ..views.report import run_title, trials_report
from ..views.text import render_text


class Trials(Sequence[Trial]):
    """Some of a run's trials, in the order of case and attempt."""

    def __init__(self, tables: Tables, positions: np.ndarray) -> None:
        self._tables, self._positions = tables, positions

    def to_pandas(self) -> pd.DataFrame:
        """Return their rows of the trials table."""
        return self._tables.frame("trials", self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> Trials: ...
    def __getitem__(self, index: int | slice) -> Trial | Trials:
        if isinstance(index, slice):
            return Trials(self._tables, self._positions[index])
        return self._tables.trials[self._positions[index]]

    def __iter__(self) -> Iterator[Trial]:
        return map(self._tables.trials.__getitem__, self._positions.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def _repr_html_(self) -> str:
        return render_html(trials_report(self))

    def __repr__(self) -> str:
        return render_text(trials_report(self)).rstrip()


class CaseResult(Case):
    """A case with its outcome. It can be run again like any other case.

    With several attempts, `output`, `scores` and the like are those of the first that failed, if any did.
    """

    __slots__ = ("_outcome",)
    if TYPE_CHECKING:
        _outcome: tuple[list[Trial], bool]

    @property
    def trials(self) -> list[Trial]:
        """Its attempts."""
        return self._outcome[0]

    def _field(self, name: str) -> Any:
        shown = min(self.trials, key=lambda trial: trial.passed is not False, default=None)
        return getattr(shown, name, None)

    @property
    def case_id(self) -> int | str | None:
        """Another name for `id`."""
        return self.id

    @property
    def case_name(self) -> str:
        """Its name, or else its id."""
        return self.name or str(self.id)

    @property
    def passed(self) -> bool | None:
        """Whether every attempt passed. None if it is unscored, or none has finished."""
        verdicts = [trial.passed for trial in self.trials if trial.passed is not None]
        return all(verdicts) if verdicts else None

    @property
    def output(self) -> Any:
        """What the agent returned."""
        return self._field("output")

    @property
    def scores(self) -> list[Score]:
        """Its scores."""
        return list(self._field("scores") or ())

    @property
    def error(self) -> str | None:
        """`Type: message`, if the agent raised or timed out."""
        return self._field("error") and headline(self._field("error"))

    @property
    def latency_ms(self) -> float | None:
        """How long the answer took, if that is known."""
        return self._field("latency_ms")

    @property
    def cost_usd(self) -> float | None:
        """What the answer cost, if that is known."""
        return self._field("cost_usd")

    @property
    def cost_source(self) -> str | None:
        """`measured` or `estimated`, if its trace says."""
        return (self._field("trace") or {}).get("cost_source")

    @property
    def trace_id(self) -> str:
        """The id that its trace gave."""
        return (self._field("trace") or {}).get("trace_id", "")

    @property
    def sample_available(self) -> bool:
        """Whether there was an answer to score."""
        return self._field("status") not in (None, "cancelled", *UNANSWERED)

    @property
    def target_status(self) -> str | None:
        """`ok`, `timed_out` or `error` in a live run, and otherwise None."""
        status = self._field("status") if self._outcome[1] else None
        return status if status in (None, "cancelled", *UNANSWERED) else "ok"

    @property
    def target_attempts(self) -> int | None:
        """How many calls the answer took in a live run, and otherwise None."""
        return None if self.target_status is None else self._field("retries") + 1

    @property
    def target_error(self) -> str | None:
        """The last call's `Type: message`, if a live run got no answer."""
        return self.error if self.target_status in UNANSWERED else None

    def __repr_args__(self) -> Any:
        return [(name, getattr(self, name)) for name in ("id", "input", "expected", "output", "passed")]


class Cases(Sequence[CaseResult]):
    """A run's cases, each with its outcome."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def to_pandas(self) -> pd.DataFrame:
        """Return the cases table."""
        return self._tables.frame("cases")

    def __len__(self) -> int:
        return len(self._tables.case_rows)

    @overload
    def __getitem__(self, index: int) -> CaseResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[CaseResult]: ...
    def __getitem__(self, index: int | slice) -> CaseResult | list[CaseResult]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        tables, row = self._tables, int(self._tables.case_rows[index])
        case = tables.cases.case(row, CaseResult)
        if not tables.cases.has_ids:  # a position is no id to pair by, should the case be run again
            case.__pydantic_fields_set__.discard("id")
        first, last = np.searchsorted(tables.rows, [row, row + 1])
        object.__setattr__(case, "_outcome", (tables.trials[first:last], tables.experiment.live))
        return case

    def __repr__(self) -> str:
        return f"<{len(self):,} cases of {run_title(self._tables.experiment)}, with their outcomes>"
