"""Groups of cases that fail more than chance explains."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from .._util.values import shorten
from ..tables.tables import Tables
from .intervals import Sample, picked
from .measure import passing
from .significance import ALPHA, excess_p

MIN_CASES = 5
MAX_SLICES = 20
_MAX_PAIRED = 150  # the largest conditions, of which pairs are tried
_MAX_TESTED = 300  # the most suspicious candidates, which get the exact test
_PAIRS_SHARE = 0.25  # of the 5% allowed for a false finding
_CHUNK = 20_000


class _Condition(NamedTuple):
    feature: str
    words: str
    members: np.ndarray  # places among the decided cases


@dataclass
class Slice:
    """A group of cases that fails more than the rest. `p_value` is corrected for the whole search."""

    name: str
    rows: np.ndarray
    pass_rate: float
    rest_pass_rate: float
    p_value: float

    def trials(self, tables: Tables) -> np.ndarray:
        """Return, for each trial, whether its case is in the slice."""
        return np.bincount(self.rows, minlength=len(tables.cases)).astype(bool)[tables.rows]


def find_slices(tables: Tables) -> list[Slice]:
    """Search tags, metadata, input length and pairs of these. Return the findings, strongest first."""
    rows = np.flatnonzero(~np.isnan(tables.case_passed))
    fails = 1 - tables.case_passed[rows]
    clusters = picked(tables.clusters, rows)
    singles = [c for c in _conditions(tables, rows) if MIN_CASES <= len(c.members) <= len(rows) - MIN_CASES]
    if not singles or fails.min() == fails.max():
        return []
    tested = [*_test_singles(singles, fails), *_test_pairs(singles, fails)]
    if clusters is not None:  # these tests are only a first sieve, since they take every case as independent
        tested = [
            (max(p, _clustered_p(cases, fails, clusters)), penalty, words, cases)
            for p, penalty, words, cases in tested
        ]
    found: list[Slice] = []
    unexplained = np.ones(len(rows), bool)
    for p_value, penalty, words, members in sorted(tested, key=lambda test: test[0] * test[1]):
        # What only repeats a stronger finding stops standing out once that one's cases are set aside.
        if (
            len(found) < MAX_SLICES
            and p_value * penalty < ALPHA
            and _p(members[unexplained[members]], fails, unexplained) * penalty < ALPHA
        ):
            unexplained[members] = False
            rest = (fails.sum() - fails[members].sum()) / (len(rows) - len(members))
            rate = 1 - fails[members].mean()
            found.append(Slice(words, rows[members], float(rate), float(1 - rest), p_value * penalty))
    return found


def slices_frame(tables: Tables) -> pd.DataFrame:
    """Return `find_slices` as a frame."""
    if tables.stopped:
        said = (
            "The run stopped early, so slices() searched only %d of its %d cases, and may miss a weak group."
        )
        logging.getLogger("agenteval_nb").warning(
            said, np.count_nonzero(tables.case_trials), len(tables.cases)
        )
    rows = []
    for found in find_slices(tables):
        clusters = picked(tables.clusters, found.rows)
        _, (low,), (high,), _ = passing(tables).estimates(tables.case_passed[found.rows], clusters)
        rate, rest = found.pass_rate, found.rest_pass_rate
        rows.append((found.name, len(found.rows), rate, low, high, rest, found.p_value))
    columns = ["slice", "cases", "pass_rate", "ci_low", "ci_high", "rest_pass_rate", "p_value"]
    return pd.DataFrame(rows, columns=columns)


def _p(members: np.ndarray, fails: np.ndarray, among: np.ndarray | None = None) -> float:
    if not len(members):
        return 1.0
    population = fails if among is None else fails[among]
    return excess_p(fails[members].sum(), len(members), population.sum(), len(population))


def _clustered_p(members: np.ndarray, fails: np.ndarray, clusters: np.ndarray) -> float:
    """Test a slice against the rest as if each had only as many cases as it has clusters."""
    inside = np.bincount(members, minlength=len(fails))
    sample = Sample(fails, clusters, inside, 2)
    sizes = np.floor(sample.independent + 1e-9)
    failures = sample.mean * sizes
    return excess_p(failures[1], int(sizes[1]), failures.sum(), int(sizes.sum()))


def _suspicious(failures: np.ndarray, sizes: np.ndarray, fails: np.ndarray) -> list[int]:
    """Return the places of the candidates that lie furthest above the expected number of failures."""
    excess = (failures - sizes * fails.mean()) / np.sqrt(sizes * (1 - sizes / len(fails)) + 1e-9)
    return [
        at for at in np.argsort(-excess, kind="stable")[:_MAX_TESTED].tolist() if excess[at] > fails.std()
    ]


Tested = tuple[float, float, str, np.ndarray]


def _test_singles(singles: list[_Condition], fails: np.ndarray) -> Iterator[Tested]:
    failures, sizes = np.array([(fails[c.members].sum(), len(c.members)) for c in singles]).T
    penalty = len(singles) / (1 - _PAIRS_SHARE)
    for at in _suspicious(failures, sizes, fails):
        p_value = _p(singles[at].members, fails)
        if p_value * penalty < ALPHA:
            yield p_value, penalty, singles[at].words, singles[at].members


def _test_pairs(singles: list[_Condition], fails: np.ndarray) -> Iterator[Tested]:
    chosen = sorted(singles, key=lambda condition: -len(condition.members))[:_MAX_PAIRED]
    member = np.zeros((len(chosen), len(fails)), bool)
    for at, condition in enumerate(chosen):
        member[at, condition.members] = True
    sizes, failures = np.zeros((2, len(chosen), len(chosen)))
    for start in range(0, len(fails), _CHUNK):
        part = member[:, start : start + _CHUNK].astype(np.float32)
        sizes += part @ part.T
        failures += (part * fails[start : start + _CHUNK].astype(np.float32)) @ part.T
    pairs = [
        (a, b)
        for a, b in itertools.combinations(range(len(chosen)), 2)
        if MIN_CASES <= sizes[a, b] < min(sizes[a, a], sizes[b, b])
        and (chosen[a].feature != chosen[b].feature or chosen[a].feature == "tag")
    ]
    where, penalty = tuple(np.array(pairs, np.int64).reshape(-1, 2).T), len(pairs) / _PAIRS_SHARE
    for at in _suspicious(failures[where], sizes[where], fails):
        a, b = pairs[at]
        members = np.flatnonzero(member[a] & member[b])
        p_value = _p(members, fails)
        # A pair must also stand out within each of its halves, whichever other half was tried with it.
        if p_value * penalty < ALPHA and all(
            _p(members, fails, member[h]) * len(chosen) < ALPHA for h in (a, b)
        ):
            yield p_value, penalty, f"{chosen[a].words} and {chosen[b].words}", members


def _conditions(tables: Tables, rows: np.ndarray) -> Iterator[_Condition]:
    place = np.full(len(tables.cases), -1)
    place[rows] = np.arange(len(rows))
    tags = tables.tags
    decided = place[tags.case] >= 0
    for tag, members in _split(tags.tag[decided], place[tags.case[decided]]):
        yield _Condition("tag", f"tag = {shorten(tags.names[tag], 60)}", members)
    for name, column in tables.case_metadata.items():
        column = column.take(rows)
        if _varies_by_attempt(tables, name):
            continue
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if numeric:
            yield from _ranges(name, column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        if not numeric or pc.count_distinct(column).as_py() <= 20:
            encoded = pc.dictionary_encode(column, null_encoding="encode")
            for code, members in _split(encoded.indices.to_numpy(), np.arange(len(rows))):
                value = encoded.dictionary[code].as_py()
                words = f"{name} is missing" if value is None else f"{name} = {shorten(str(value), 60)}"
                yield _Condition(name, words, members)
    lengths = pc.utf8_length(tables.case_inputs.take(rows)).to_numpy(zero_copy_only=False)
    yield from _ranges("input length", lengths.astype(float))


def _varies_by_attempt(tables: Tables, name: str) -> bool:
    """Such metadata describes an attempt, and perhaps its outcome, and not the case."""
    if not tables.has_own_metadata or name not in tables.metadata_names:
        return False
    column = tables.trials_table[tables.metadata_names[name]].combine_chunks()
    codes = pc.dictionary_encode(column, null_encoding="encode").indices.to_numpy()
    return bool(((np.diff(codes) != 0) & (np.diff(tables.rows) == 0)).any())


def _split(codes: np.ndarray, places: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    sizes = np.bincount(codes)
    ordered, ends = places[np.argsort(codes, kind="stable")], np.cumsum(sizes)
    for code in np.flatnonzero(sizes >= MIN_CASES).tolist():
        yield code, ordered[ends[code] - sizes[code] : ends[code]]


def _ranges(name: str, values: np.ndarray) -> Iterator[_Condition]:
    """Yield the values below and above each of a few quantiles, and those between the middle ones."""
    known = values[~np.isnan(values)]
    if not len(known):
        return
    cuts = np.unique(np.quantile(known, [0.1, 0.25, 0.5, 0.75, 0.9], method="lower")).tolist()
    for cut in cuts:
        yield _Condition(name, f"{name} ≤ {cut:.10g}", np.flatnonzero(values <= cut))
        yield _Condition(name, f"{name} > {cut:.10g}", np.flatnonzero(values > cut))
    for low, high in itertools.pairwise(cuts):
        words = f"{low:.10g} < {name} ≤ {high:.10g}"
        yield _Condition(name, words, np.flatnonzero((values > low) & (values <= high)))
