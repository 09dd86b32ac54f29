"""People's verdicts on a run's trials."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._util.errors import InputError
from .._util.secrets import mask
from .._util.values import to_text
from ..model.experiment import Label, RunRecord, all_labels, now, put_label
from ..tables.tables import Tables

if TYPE_CHECKING:
    import pandas as pd


def add_label(record: RunRecord, db: Path | None, trial_id: int, passed: bool, note: str) -> None:
    """Keep a label with a run, and write it at once to the database that holds the run."""
    if not isinstance(passed, bool | int | np.bool_ | np.integer) or passed not in (0, 1):
        raise InputError(f"A label is True or False, but got {passed!r}.")
    note = mask(to_text(note or ""))
    if record.experiment.redacted:
        from ..store.redact.run import redact_text

        note = redact_text(note)
    put_label(record.labels, label := Label(trial_id, bool(passed), note, now()))
    if db is not None:
        from ..store.sqlite.database import save_label

        save_label(db, record.experiment.id, label)


def labels_frame(tables: Tables) -> pd.DataFrame:
    """Return the labels of a run's trials, in the order of their ids."""
    import pandas as pd

    frame = pd.DataFrame(sorted(all_labels(tables.record.labels)), columns=list(Label._fields))
    return frame[frame["trial_id"].isin(tables.trial_ids)].reset_index(drop=True)
