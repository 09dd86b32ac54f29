"""Bringing runs that were stored in an older format up to the present one.

A run is upgraded in memory as it is read. Only a write changes a database's tables.
"""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..._util.errors import AgentEvalError
from ..._util.values import quote
from ...model.trial import STATUSES

VERSION = 2

Json = dict[str, Any]


class Migration(NamedTuple):
    """The way from one format to the next.

    Attributes:
        experiment, labels: Upgrade that part of an encoded run. Cases and trials have only gained fields.
        statements: Upgrade a database's tables.
    """

    experiment: Callable[[Json], Json]
    labels: Callable[[Json], Json]
    statements: tuple[str, ...]


def _subset_kinds(experiment: Json) -> Json:
    """Format 1 kept only the words of a subset, such as `tag hard, status failed (3 of 9 trials)`."""
    statuses = "|".join(STATUSES)
    patterns = {
        "mask": "a filter",
        "status": rf"status (?:{statuses})(?: or (?:{statuses}))* \(",
        "tag": "tag ",
    }
    words = str(experiment.get("subset") or "")
    kinds = [kind for kind, pattern in patterns.items() if re.search(f"(?:^|, |; then ){pattern}", words)]
    return {**experiment, "subset_by": kinds}


def _label_authors(labels: Json) -> Json:
    ids = labels.get("trial_id")
    return {**labels, "by": [""] * len(ids) if type(ids) is list else []}


LABELS_TABLE = """CREATE TABLE labels (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    trial_id INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    note TEXT NOT NULL,
    labelled_at TEXT NOT NULL,
    "by" TEXT NOT NULL,
    PRIMARY KEY (run, trial_id, "by")
)"""

# By the format that each starts from.
MIGRATIONS = {
    1: Migration(
        _subset_kinds,
        _label_authors,
        (
            "ALTER TABLE labels RENAME TO labels_1",
            LABELS_TABLE,
            "INSERT INTO labels SELECT *, '' FROM labels_1",
            "DROP TABLE labels_1",
        ),
    )
}


def refuse_unknown(version: object, source: object, error: type[AgentEvalError]) -> int:
    """Return a format's number, if this release reads it."""
    if type(version) is not int or not 1 <= version <= VERSION:
        raise error(
            f"{source} has format {quote(version, 20)}, and this release reads 1 to {VERSION}. "
            "Upgrade agenteval-nb."
        )
    return version


def upgraded(part: Literal["experiment", "labels"], plain: object, version: int) -> Any:
    """Return a part of a run, stored in format `version`, in the present format."""
    for step in range(version, VERSION) if type(plain) is dict else ():
        plain = getattr(MIGRATIONS[step], part)(plain)
    return plain
