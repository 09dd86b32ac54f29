"""Giving and removing people's verdicts on a run's trials."""

import contextlib
import getpass
from pathlib import Path

import numpy as np

from .._util.errors import AgentEvalError, InputError
from .._util.secrets import mask
from .._util.values import digest, encodable, quote, to_text
from ..model.experiment import Label, RunRecord, now, put_label
from .redact.run import redact_text
from .sqlite.database import Database

MAX_NAME = 80


class RunLabels:
    """Changes a run's labels: first in the database that holds the run, if one does, and then in memory.

    Attributes:
        durable: Whether a label is on disk as soon as it is given.
    """

    def __init__(self, record: RunRecord, db: Path | None) -> None:
        self._record, self.durable = record, db is not None
        self._database = None if db is None else Database(db)

    def author(self, by: str | None) -> str:
        """Return a person's name as it is stored. None stands for the login name."""
        if by is None:
            try:
                by = getpass.getuser()
            except KeyError, OSError:  # a container's user may have no name
                by = ""
        if not isinstance(by, str) or len(by) > MAX_NAME:
            raise InputError(f"by is a person's name, of up to {MAX_NAME} characters, but got {quote(by)}.")
        name = " ".join(encodable(by).split())
        hidden = self._hidden(name)
        return name if hidden == name else f"{hidden} {digest(name)[:6]}"  # two people stay two

    def put(self, trial_id: int, passed: bool, note: str, by: str | None) -> None:
        """Keep a label, in place of that person's earlier one of the trial."""
        if not isinstance(passed, bool | int | np.bool_ | np.integer) or passed not in (0, 1):
            raise InputError(f"A label is True or False, but got {passed!r}.")
        label = Label(trial_id, bool(passed), self._hidden(to_text(note or "")), now(), self.author(by))
        if self._database is not None:
            self._database.label(self._record.experiment.id, [label])
        put_label(self._record.labels, label)

    def remove(self, trial_id: int, by: str | None) -> None:
        """Remove one person's label of a trial."""
        self.refresh()
        labels, author = self._record.labels, self.author(by)
        given = labels.get(trial_id, ())
        others = tuple(label for label in given if label.by != author)
        if others == given:
            known = f" It has labels by {', '.join(repr(label.by) for label in given)}." * bool(given)
            raise InputError(f"Trial {trial_id} has no label by {author!r}.{known}")
        if self._database is not None:
            self._database.unlabel(self._record.experiment.id, trial_id, author)
        labels[trial_id] = others
        if not others:
            del labels[trial_id]

    def refresh(self) -> None:
        """Take in what others have changed in the database. If it cannot be read, what is known stays."""
        if self._database is not None:
            with contextlib.suppress(AgentEvalError):
                labels, stored = self._record.labels, self._database.labels(self._record.experiment.id)
                trials = self._record.trials
                last = trials[-1].id if trials else 0
                for trial_id in labels.keys() - stored.keys():
                    labels.pop(trial_id, None)
                known = {trial.id for trial in trials} if last != len(trials) else range(1, last + 1)
                labels.update({id: given for id, given in stored.items() if id in known})

    def _hidden(self, text: str) -> str:
        return redact_text(mask(text)) if self._record.experiment.redacted else mask(text)
