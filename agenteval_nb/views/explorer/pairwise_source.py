"""What the explorer can ask about a judge's choices between two runs."""

from __future__ import annotations

from functools import cached_property

from ..._util.errors import InputError
from ...analysis.pairwise import Preferences
from ..document import Document
from ..pairwise import pairwise_report
from ..words import percent
from .comparison_source import ComparisonSource
from .replies import ChangedCase, ComparisonOverview
from .source import operation


class PairwiseSource(ComparisonSource):
    """Lists every judged case: those lost, then those won, then the ties."""

    def __init__(self, found: Preferences) -> None:
        if found.shares is None:
            raise InputError("No case was judged, so there is nothing to explore. The report says why.")
        super().__init__(found.shares)
        self._found = found

    @cached_property
    def document(self) -> Document:
        """The static report."""
        return pairwise_report(self._found)

    @operation
    def overview(self) -> ComparisonOverview:
        """Return a comparison's overview, in words that also fit ties."""
        overview = super().overview()
        overview["views"] = [
            (name, "Cases" if name == "cases" else label, n) for name, label, n in overview["views"]
        ]
        overview["changes"][0] = ("all", "All cases", len(self.places))
        return overview

    def row(self, id: int) -> ChangedCase:
        """Return what a list shows of a case, with its win rate if its attempts fared differently."""
        row, rate = super().row(id), self.paired.new_means[self.places[id]]
        row["means"] = None if rate in (0, 0.5, 1) else percent(rate)
        return row
