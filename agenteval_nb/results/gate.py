"""The decision of a release gate."""

import json
from collections.abc import Callable

from ..analysis.gates import Finding
from ..analysis.summary import Summary
from ..model.experiment import Experiment
from ..views.document import Document
from ..views.exports import gate_junit
from ..views.report import gate_report
from .reportable import Reportable

_ALWAYS_OBSERVED = ("pass_rate", "average_score", "failed_cases", "average_latency_ms", "total_cost_usd")


class GateDecision(Reportable):
    """Whether a run met a gate's limits. It is true if it did.

    Attributes:
        passed: Whether every limit was met.
        reasons: A sentence for each limit that was not.
        observed: The run's value for each limit. None if unknown.
    """

    _suffixes = ".html, .md, .txt, .json or .xml"

    def __init__(self, findings: list[Finding], summary: Summary, run: Experiment) -> None:
        self._findings, self._run = findings, run
        self.reasons = [finding.reason for finding in findings if finding.reason]
        self.passed = not self.reasons
        self.observed: dict[str, float | None] = {key: summary[key] for key in _ALWAYS_OBSERVED}
        self.observed.update({finding.key: finding.observed for finding in findings})

    def _document(self) -> Document:
        return gate_report(self._findings, self._run)

    def _formats(self) -> dict[str, Callable[[], str]]:
        plain = {"passed": self.passed, "reasons": self.reasons, "observed": self.observed}
        return {
            **super()._formats(),
            "json": lambda: json.dumps(plain, indent=2) + "\n",
            "junit": lambda: gate_junit(self._findings),
        }

    def __bool__(self) -> bool:
        return self.passed
