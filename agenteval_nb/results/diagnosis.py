"""`Calibration` of a judge, `LabelAgreement` between people, and `Alignment` of two traces."""

from functools import cached_property

lazy import pandas as pd

from .._util.errors import InputError
from ..analysis.alignment import diverge
from ..analysis.calibration import (
    Agreement,
    GivenLabels,
    PeopleAgreement,
    errors_of,
    labels_in,
    labels_of,
    verdicts_of,
)
from ..model.experiment import Label, Labels, all_labels
from ..model.trial import Trial
from ..tables.tables import Tables
from ..views.diagnosis import calibration_report, divergence_report, people_report
from ..views.document import Document
from ..views.words import STATUS_WORDS
from .reportable import Reportable


class Calibration(Reportable):
    """How a scorer's verdicts compare with labels. A figure that the labels cannot give is None.

    Attributes:
        labelled: How many trials have both a verdict and a label.
        errors: How many trials the scorer raised on. They have no verdict, and are in no figure here.
        agreement: The share of those on which the two agree.
        kappa: Cohen's kappa: 0 is chance, and 1 is perfect.
        true_positive_rate: The share of real passes that the scorer passes.
        true_negative_rate: The share of real failures that it fails.
        judged_rate: The pass rate by the scorer alone.
        corrected_rate: The pass rate that labelling every trial would give. It needs labels on both
            trials that the scorer passed and trials that it failed, chosen at random within each.
        interval: The corrected rate's 95% interval, for the noise of both labels and cases.
    """

    def __init__(self, tables: Tables, scorer: str, labels: GivenLabels, threshold: float | None) -> None:
        self._tables, self._scorer = tables, scorer
        verdicts = verdicts_of(tables, scorer, threshold)
        found = self._found = Agreement(tables, verdicts, labels_of(tables, labels))
        if not found.labelled:
            raise InputError(
                f"No trial has both a label and a score from {scorer}. Add labels with label() or "
                'explore("label"), or name a column with labels=.'
            )
        self.errors = int(errors_of(tables, scorer).sum())
        self.labelled, self.agreement, self.kappa = found.labelled, found.agreement, found.kappa
        self.true_positive_rate, self.true_negative_rate = found.true_positive_rate, found.true_negative_rate
        self.judged_rate, self.corrected_rate = found.judged_rate, found.corrected_rate
        self.interval = found.interval

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """The trials on which the scorer and the label differ."""
        at = self._found.disagreeing
        frame = self._tables.frame("trials", at)[["trial_id", "case_id", "input", "expected", "output"]]
        return frame.assign(scorer_passed=self._found.verdicts[at] == 1, label=self._found.labels[at] == 1)

    def _document(self) -> Document:
        return calibration_report(self._found, self._scorer, self._tables)


def labels_frame(labels: Labels) -> pd.DataFrame:
    """Return labels in the order of their trials, and then of their authors."""
    rows = sorted(all_labels(labels), key=lambda one: (one.trial_id, one.by))
    return pd.DataFrame(rows, columns=list(Label._fields))


class LabelAgreement(Reportable):
    """How far the people who labelled the same trials agree. A figure that the labels cannot give is None.

    Attributes:
        people: How many labels each person gave, by name.
        shared: How many trials have labels by several people.
        agreement: On those trials, the mean share of pairs of people who agree.
        kappa: Fleiss' kappa: 0 is chance, and 1 is perfect.
        unsettled: The ids of the trials with as many passes as fails. `calibrate` leaves them out.
    """

    def __init__(self, tables: Tables) -> None:
        found = self._found = PeopleAgreement(labels_in(tables))
        self.people, self.shared, self.unsettled = found.people, found.shared, found.unsettled
        self.agreement, self.kappa = found.agreement, found.kappa

    @property
    def disagreements(self) -> pd.DataFrame:
        """Every label of the trials on which people differ."""
        return labels_frame(self._found.disputed)

    def _document(self) -> Document:
        return people_report(self._found)


class Alignment(Reportable):
    """Where two trials' tool calls part.

    Attributes:
        step: The number, from 1, of the first call that differs. None if none does.
        kind: What differs there: the `tool`, an `argument`, or the `result`, which may be an error.
        tools: The tool that each trial called there, or None for one that had stopped.
        argument: If the tool is the same, the path of the first argument that differs.
        values: That argument's value in each trial, or else each call's result or error.
    """

    def __init__(self, first: Trial, second: Trial) -> None:
        found = self._found = diverge(first, second)
        self.step, self.kind, self.tools = found.step, found.kind, found.tools
        self.argument, self.values = found.argument, found.values
        self._names = [f"trial {one.id} ({STATUS_WORDS[one.status]})" for one in (first, second)]

    def _document(self) -> Document:
        return divergence_report(self._found, self._names)


def align(first: Trial, second: Trial) -> Alignment:
    """Find the first step at which two trials' tool calls part: in the tool, an argument or the result."""
    if not (isinstance(first, Trial) and isinstance(second, Trial)):
        raise InputError("align takes two trials, such as results.trials[0] and results.trials[1].")
    return Alignment(first, second)
