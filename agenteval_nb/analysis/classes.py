"""A run as a classifier: which class each trial expected, which it answered, and how often they agree."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
lazy import pandas as pd

from .._util.errors import InputError
from .._util.secrets import PLACEHOLDER, REDACTED, mask
from .._util.values import encodable
from ..model.trial import UNANSWERED, Trial
from ..scorers.builtin.choices import chosen_letter, reference_letters
from ..scorers.builtin.matching import as_text, label_of
from ..tables.tables import Tables

MACRO_F1 = "macro_f1"
OTHER, NO_ANSWER = "(other)", "(no answer)"
MAX_CLASSES = 1000
_FEW_CLASSES, _CASES_PER_CLASS, _LONGEST_LABEL, _FEW_STRAYS = 12, 3, 40, 3


class Confusion:
    """The classes of a run's references against those of its answers, counted in trials.

    Attributes:
        classes: The distinct references, each as it was first written.
        columns: The classes; then the answers that are none of them, or `OTHER` if those are many; then
            `NO_ANSWER`, if a trial had none.
        expected, answered: For each trial, its place in `classes` and in `columns`. Both are -1 for a
            trial that was cancelled or has no reference.
        counts: A row for each class, and a column for each of `columns`.

    Raises:
        InputError: If the references are not labels.
    """

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._is_choice = "choices" in tables.cases.columns or "choice_match" in tables.scores.metrics
        labels = self._expected_labels()
        self._place = {label: at for at, label in enumerate(labels)}
        self.classes = [mask(encodable(text)) for text in labels.values()]
        self.answered, strays = self._answers()
        self.columns = [*self.classes, *strays]
        counted, shape = self.expected >= 0, (len(self.classes), len(self.columns))
        cells = self.expected[counted] * shape[1] + self.answered[counted]
        self.counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def _expected_labels(self) -> dict[str, str]:
        """Set `expected`, and return each class's text by its label, in order."""
        tables = self._tables
        references = tables.cases.expected
        if self._is_choice:
            references = [self._reference_letter(row) for row in range(len(references))]
        kinds = set(map(type, references))
        if any(issubclass(kind, dict | list | tuple | set) for kind in kinds):
            raise InputError("Classes need one label as each case's reference, but some are lists or dicts.")
        texts = cast(list[str], references) if kinds == {str} else list(map(as_text, references))
        used = dict.fromkeys(itertools.compress(texts, tables.case_trials.tolist()))
        written = [text for text in used if text.strip()]
        if not 0 < len(written) <= MAX_CLASSES:
            raise InputError(
                f"Classes need 1 to {MAX_CLASSES:,} distinct references, but there are {len(written):,}."
            )
        marks = (PLACEHOLDER, *(REDACTED if tables.experiment.redacted else ()))
        if hidden := next((mark for mark in marks for text in written if mark in text), None):
            raise InputError(f"Classes cannot be told apart, since references were stored with {hidden}.")
        first = {label_of(text): text.strip() for text in reversed(written)}
        labels = dict(sorted(first.items(), key=lambda pair: (len(pair[0]) * pair[0].isdecimal(), pair[0])))
        place = {label: at for at, label in enumerate(labels)}
        of_text = {text: place[label_of(text)] for text in written}
        of_case = np.fromiter(map(of_text.get, texts, itertools.repeat(-1)), np.int64, len(texts))
        self.expected = np.where(tables.has_status("cancelled"), -1, of_case[tables.rows])
        return labels

    def _answers(self) -> tuple[np.ndarray, list[str]]:
        """Return each trial's column, and the columns beyond the classes."""
        tables, matched = self._tables, self._tables.scores.columns.get("exact_match")
        right = np.zeros(len(tables.trials), bool) if matched is None else matched == 1
        answered = np.where(right, self.expected, -1)
        rest = np.flatnonzero(~right & (self.expected >= 0))
        texts = [self._answer_text(tables.trials[at]) for at in rest.tolist()]
        labels = {text: label_of(text) for text in dict.fromkeys(texts) if text}
        strays = {label: text for text, label in labels.items() if label not in self._place}
        named = len(strays) <= _FEW_STRAYS and all(len(text) <= _LONGEST_LABEL for text in strays.values())
        more = [mask(encodable(text)) for text in strays.values()] if named else [OTHER]
        place = self._place | {label: len(self.classes) + at * named for at, label in enumerate(strays)}
        column = {text: place[label] for text, label in labels.items()} | {"": len(self.classes) + len(more)}
        answered[rest] = list(map(column.__getitem__, texts))
        return answered, more + [NO_ANSWER] * ("" in texts)

    def _options(self, row: int) -> Sequence[str] | None:
        """Return a case's choices, empty if only its letters are known, or None if it has none."""
        choices = self._tables.cases.get("choices", row)
        return choices or (() if "choice_match" in self._tables.scores.metrics else None)

    def _reference_letter(self, row: int) -> object:
        reference, options = self._tables.cases.expected[row], self._options(row)
        letters = [] if options is None or reference is None else reference_letters(reference, options)
        return letters[0] if len(letters) == 1 else reference

    def _answer_text(self, trial: Trial) -> str:
        answer = trial.answer
        if answer is None or trial.status in UNANSWERED:
            return ""
        if self._is_choice and (options := self._options(trial.row)) is not None:
            return chosen_letter(answer, options) or ""
        return as_text(answer).strip()

    @cached_property
    def figures(self) -> dict[str, np.ndarray]:
        """Each class's `precision`, `recall`, `f1` and `support`. A class never answered has precision 0."""
        right, support = self.counts.diagonal(), self.counts.sum(axis=1)
        answered = self.counts.sum(axis=0)[: len(self.classes)]
        return {
            "precision": right / np.maximum(answered, 1),
            "recall": right / support,
            "f1": 2 * right / (answered + support),
            "support": support,
        }

    @property
    def macro_f1(self) -> float:
        """The mean of the classes' F1, in which a rare class counts as much as a common one."""
        return float(self.figures["f1"].mean())

    def frame(self) -> pd.DataFrame:
        """Return `counts` with its labels."""
        index, columns = pd.Index(self.classes, name="expected"), pd.Index(self.columns, name="answered")
        return pd.DataFrame(self.counts, index, columns)

    def figures_frame(self) -> pd.DataFrame:
        """Return `figures` with a row for each class."""
        return pd.DataFrame(self.figures, pd.Index(self.classes, name="class"))


def evident_confusion(tables: Tables) -> Confusion | None:
    """Return the confusion if the references are a few labels, and the answers are mostly such labels."""
    references = tables.cases.expected
    some = [reference for reference in references[:: len(references) // 500 + 1] if reference is not None]
    if not all(isinstance(one, str | int) and len(str(one)) <= _LONGEST_LABEL for one in some):
        return None
    if not 0 < len(set(some)) <= 2 * _FEW_CLASSES:  # a label may be written in two ways
        return None
    try:
        found = Confusion(tables)
    except InputError:
        return None
    classes, cases = len(found.classes), int(np.count_nonzero(tables.case_trials))
    few = 2 <= classes <= min(_FEW_CLASSES, cases // _CASES_PER_CLASS)
    return found if few and 2 * found.counts[:, :classes].sum() >= found.counts.sum() else None


def macro_f1(tables: Tables) -> float | None:
    """Return the run's macro-F1, or None if its references are not labels."""
    try:
        return Confusion(tables).macro_f1
    except InputError:
        return None
