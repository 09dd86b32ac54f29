"""Choosing some of a run's trials."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy import pandas as pd

from .._util.errors import InputError, suggestion
from ..analysis.groups import grouping
from ..model.experiment import RunRecord
from ..model.trial import STATUSES
from ..tables.tables import Tables

Names = str | Iterable[str] | None


def choose(tables: Tables, mask: object, tag: Names, status: Names) -> tuple[np.ndarray, dict[str, str]]:
    """Return, for each trial, whether it meets every condition given; and the conditions in words."""
    chosen, words = np.ones(len(tables.trials), bool), {}
    if mask is not None:
        chosen &= _booleans(mask(tables.frame()) if callable(mask) else mask, len(chosen))
        words["mask"] = "a filter"
    if tag is not None:
        groups = grouping(tables, "tag")
        tags = _known("tag", tag, groups.labels)
        chosen &= np.any([groups.trials_of(name, tables) for name in tags], axis=0)
        words["tag"] = f"tag {' or '.join(tags)}"
    if status is not None:
        statuses = _known("status", status, STATUSES)
        chosen &= tables.has_status(*statuses)
        words["status"] = f"status {' or '.join(statuses)}"
    return chosen, words


def _known(kind: str, given: str | Iterable[str], known: Iterable[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in known:
            raise InputError(f"The run has no {kind} {name!r}.{suggestion(name, known)}")
    return names


def _booleans(mask: Any, length: int) -> np.ndarray:
    series = mask.sort_index() if isinstance(mask, pd.Series) else pd.Series(list(mask), dtype=object)
    if len(series) != length or (length and pd.api.types.infer_dtype(series) not in ("boolean", "empty")):
        raise InputError(
            f"A mask needs one True or False for each of {length:,} trials, but has {len(series):,} values."
        )
    return series.astype("boolean").to_numpy(bool, na_value=False)


def subset(record: RunRecord, chosen: np.ndarray, words: dict[str, str]) -> RunRecord:
    """Return a run with only the chosen trials, marked as a subset."""
    trials = [record.trials[at] for at in np.flatnonzero(chosen).tolist()]
    earlier = f"{record.experiment.subset}; then " if record.experiment.subset else ""
    said = f"{earlier}{', '.join(words.values()) or 'all'} ({len(trials):,} of {len(chosen):,} trials)"
    kinds = sorted({*record.experiment.subset_by, *words})
    experiment = dataclasses.replace(
        record.experiment,
        subset=said,
        subset_by=kinds,
        planned_trials=len(trials),
        outcome=None,
        interval=None,
    )
    return RunRecord(experiment, record.cases, trials, record.labels)
