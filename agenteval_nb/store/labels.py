"""Saving a person's verdict with its run."""

from __future__ import annotations

from pathlib import Path

from ..model.experiment import Label
from .database import Database


def save_label(db: Path, run_id: str, label: Label) -> None:
    """Store a label in place of any earlier one of its trial. In a redacted run, its note is redacted."""
    Database(db).label(run_id, [label])
