"""The one encoding of a run as plain JSON data, for the database, files and uploads.

Encoding never fails and always masks secrets. Decoding checks everything, and raises `InputError`.
docs/storage-format.md describes the result.
"""

import dataclasses
import datetime
import functools
import itertools
import operator
import re
import typing
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from ..._util.errors import InputError
from ..._util.validation import explain_invalid
from ..._util.values import jsonable
from ...model.case import Case
from ...model.caseset import CaseSet, refuse_repeated_ids
from ...model.experiment import Experiment, Label, Labels, RunRecord, all_labels, put_label
from ...model.fields import REQUIRED
from ...tables.clusters import number_hidden_groups
from ..redact.rewrite import Hide, hidden, hidden_column, hide_secret, kept_apart, marked, may_hold_secret
from .columns import (
    ANY,
    KINDS,
    METADATA,
    Columns,
    Fields,
    checked_column,
    checked_columns,
    checked_object,
    plain_column,
    refuse_outside,
    refuse_uneven,
    to_columns,
)
from .migrations import VERSION, refuse_unknown, upgraded
from .trials import decode_trials, encode_trials

FORMAT = "agenteval-nb"
MAX_TRIALS = 20_000_000

_RUN = ("format", "version", "experiment", "cases", "trials", "labels")
_LABELS: Fields = {name: (KINDS[kind], REQUIRED) for name, kind in typing.get_type_hints(Label).items()}
_GENERATED = {
    "id",
    "created_at",
    "resumed_at",
    "scorer_versions",
    "fingerprints",
    "dataset_version",
    "fingerprint",
    "agent_source",
    "rescored_from",
    "baseline_id",
}


def encode_run(record: RunRecord) -> dict[str, Any]:
    """Return a run as plain JSON data."""
    experiment = record.experiment
    if experiment.dataset_version is None:
        experiment = dataclasses.replace(experiment, dataset_version=record.cases.digest)
    return {
        "format": FORMAT,
        "version": VERSION,
        "experiment": encode_experiment(experiment),
        "cases": encode_cases(record.cases, experiment.clustered_by),
        "trials": encode_trials(record.trials),
        "labels": encode_labels(all_labels(record.labels)),
    }


def decode_run(plain: object, source: str) -> RunRecord:
    """Return the run that `encode_run` wrote.

    Raises:
        InputError: Naming `source` and the place, if the data is anything else.
    """
    if type(plain) is not dict or plain.get("format") != FORMAT:
        what = "only a run's summary" if type(plain) is dict and "pass_rate" in plain else "not a saved run"
        raise InputError(f'{source} is {what}. save("run.json") and --out run.json write a whole run.')
    version = refuse_unknown(plain.get("version"), source, InputError)
    try:
        checked_object(plain, _RUN, "the run")
        experiment = decode_experiment(upgraded("experiment", plain.get("experiment"), version))
        labels = upgraded("labels", plain.get("labels"), version)
        return decode_parts(experiment, [plain.get("cases")], [plain.get("trials")], labels, False)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def decode_parts(
    experiment: Experiment, cases: Iterable[Any], trials: Iterable[Any], labels: object, revised: bool
) -> RunRecord:
    """Put a run together from batches. If trials may have been `revised`, the last of each id holds."""
    caseset = decode_cases(cases, experiment.dataset_name).mark_stored(experiment.redacted)
    found = [trial for batch in trials for trial in decode_trials(batch, caseset)]
    by_id = dict(zip(map(operator.attrgetter("id"), found), found))
    if len(by_id) < len(found) and not revised:
        raise InputError("two trials have the same id.")
    ordered = list(map(by_id.__getitem__, sorted(by_id)))
    rows = list(map(operator.attrgetter("row"), ordered))
    if rows != sorted(rows):
        raise InputError("the trials' ids are not in the order of their cases.")
    if experiment.status == "completed" and len(ordered) < experiment.planned_trials:
        raise InputError(
            f"it is marked completed with {len(ordered):,} of {experiment.planned_trials:,} trials."
        )
    return RunRecord(experiment, caseset, ordered, decode_labels(labels))


def encode_experiment(experiment: Experiment) -> dict[str, Any]:
    """Return a run's settings and state as plain data."""
    plain = {
        field.name: jsonable(getattr(experiment, field.name)) for field in dataclasses.fields(experiment)
    }
    return hide_experiment(plain, hide_secret)


def hide_experiment(plain: dict[str, Any], hide: Hide) -> dict[str, Any]:
    """Apply `hide` to everything in an encoded experiment that a user could have written."""
    changed = {
        field: value if field in _GENERATED or type(value) is int else hidden(value, hide)
        for field, value in plain.items()
    }
    # The digests are ours, but the scorers' names are the user's.
    changed["scorer_versions"] = {hide(name, ""): mark for name, mark in plain["scorer_versions"].items()}
    changed["fingerprints"] = {
        hide(owner, ""): {hide(name, ""): mark for name, mark in parts.items()}
        for owner, parts in plain["fingerprints"].items()
    }
    return changed


@functools.cache
def _adapter(field: str | None) -> TypeAdapter[Any]:
    """Return the validator of a column of cases, or with None that of an experiment."""
    if field is None:
        return TypeAdapter(Experiment)
    info = Case.model_fields[field]
    kind: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    return TypeAdapter(list[kind | None])


def decode_experiment(plain: Any) -> Experiment:
    """Return the experiment that `encode_experiment` wrote."""
    checked_object(plain, Experiment.__dataclass_fields__, "experiment")
    for field in ("id", "name", "status", "created_at"):
        if field not in plain:
            raise InputError(f"experiment lacks the field {field!r}.")
    try:
        run: Experiment = _adapter(None).validate_python(plain)
        times = [
            datetime.datetime.fromisoformat(t) for t in (run.created_at, run.resumed_at or run.created_at)
        ]
    except ValidationError as error:
        raise InputError(f"experiment.{explain_invalid(error)}.") from None
    except ValueError:
        times = []
    amounts = [run.earlier_spend, run.duration_ms or 0, run.reruns]
    rules = {
        "id must be up to 64 letters, digits, - and _": re.fullmatch(r"[\w-]{1,64}", run.id, re.ASCII),
        "status must be running, completed, interrupted or stopped": run.status
        in ("running", "completed", "interrupted", "stopped"),
        "created_at must be an ISO 8601 time with its zone, as must resumed_at": times
        and all(t.tzinfo for t in times),
        f"attempts must be from 1 to {MAX_TRIALS:,}": 1 <= run.attempts <= MAX_TRIALS,
        "outcome.verdict must be better, worse or inconclusive": run.outcome is None
        or run.outcome.verdict in ("better", "worse", "inconclusive"),
        "planned_trials must be a count": 0 <= run.planned_trials < 2**53,
        "earlier_spend, duration_ms and reruns must be amounts": all(0 <= each < 2**53 for each in amounts),
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"experiment.{rule}.")
    return run


def encode_cases(cases: CaseSet, clustered_by: str | None = None) -> Columns:
    """Return cases as columns. Ids are left out if they are only positions."""
    ids = cases.ids
    columns = {"input": cases.inputs, "expected_output": cases.expected, **cases.columns}
    plain = {
        field: plain_column(values, METADATA if field == "metadata" else ANY)
        for field, values in columns.items()
    }
    if cases.has_ids or ids != list(range(1, len(ids) + 1)):
        plain["id"] = plain_column(ids)
    encoded = {"has_ids": cases.has_ids, **plain}
    return hide_cases(encoded, hide_secret, clustered_by) if may_hold_secret(encoded) else encoded


def hide_cases(plain: Columns, hide: Hide, clustered_by: str | None) -> Columns:
    """Apply `hide` to encoded cases, keeping apart their groups and what pairs them with another run's."""
    changed = {
        field: hidden_column(values, hide) if type(values) is list else values
        for field, values in plain.items()
    }
    if "id" in plain:
        changed["id"] = [
            old if old == new else marked(old, new) for old, new in zip(plain["id"], changed["id"])
        ]
    if not plain["has_ids"]:
        changed["input"] = kept_apart(plain["input"], changed["input"])
    if clustered_by is not None:
        number_hidden_groups(plain, changed, clustered_by)
    return changed


def decode_cases(batches: Iterable[Any], name: str) -> CaseSet:
    """Return the cases that one or more calls of `encode_cases` wrote."""
    whole: Columns = {"id": [], "input": [], "expected_output": []}
    has_ids, named = True, False
    for plain in batches:
        checked_object(plain, [*Case.model_fields, "has_ids"], "cases")
        if type(plain.get("has_ids")) is not bool:
            raise InputError("cases.has_ids must be true or false.")
        has_ids, named, before = has_ids and plain["has_ids"], named or "id" in plain, len(whole["id"])
        columns = {
            field: checked_column(plain.get(field), ANY, True, f"cases.{field}")
            for field in dict.fromkeys(["input", *plain])
            if field != "has_ids"
        }
        refuse_uneven(columns, "cases")
        count = len(columns["input"])
        columns.setdefault("id", list(range(before + 1, before + count + 1)))
        for field in dict.fromkeys([*whole, *columns]):
            if field not in whole:
                whole[field] = [None] * before
            whole[field] += columns.get(field) or itertools.repeat(None, count)
    ids, inputs, expected = whole.pop("id"), whole.pop("input"), whole.pop("expected_output")
    if named:
        if not set(map(type, ids)) <= {int, str}:
            raise InputError("each of cases.id must be text or a whole number.")
        refuse_repeated_ids(ids, "cases.id")
    return CaseSet(inputs, expected, ids, {f: _validated(f, v) for f, v in whole.items()}, name, has_ids)


def _validated(field: str, values: list[Any]) -> list[Any]:
    try:
        return _adapter(field).validate_python(values)
    except ValidationError as error:
        raise InputError(f"cases.{field}.{explain_invalid(error)}.") from None


def encode_labels(labels: Iterable[Label]) -> Columns:
    """Return labels as columns."""
    return hide_labels(to_columns(sorted(labels), _LABELS), hide_secret)


def hide_labels(plain: Columns, hide: Hide) -> Columns:
    """Apply `hide` to the notes and authors of encoded labels."""
    return {
        **plain,
        "note": hidden(plain["note"], hide),
        "by": kept_apart(plain["by"], hidden(plain["by"], hide)),
    }


def decode_labels(plain: object) -> Labels:
    """Return the labels that `encode_labels` wrote, by trial."""
    columns = checked_columns(plain, _LABELS, "labels")
    refuse_outside(columns["trial_id"], 1, 2**53, "labels.trial_id")
    labels: Labels = {}
    for label in sorted(map(Label, *columns.values()), key=operator.attrgetter("labelled_at")):
        put_label(labels, label)
    return labels
