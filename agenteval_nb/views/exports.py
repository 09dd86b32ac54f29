"""The trials for other programs: CSV for spreadsheets, and JUnit XML for CI."""

import json
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.csv
lazy import pyarrow.parquet

from ..analysis.gates import Finding
from ..model.experiment import now
from ..tables.columns import TEXT
from ..tables.tables import Tables
from .report import trial_example, why_failed
from .text import printable
from .words import excerpt, sentence

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def _inert(column: pa.Array) -> pa.Array:
    """Prefix `'` to the texts that a spreadsheet would take for formulas."""
    risky = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(risky).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def csv_bytes(tables: Tables) -> bytes:
    """Return the trials table as UTF-8 CSV."""
    table = tables.trials_table
    tags = pa.array(
        [json.dumps(tags, ensure_ascii=False) if tags else None for tags in tables.tags.sets], TEXT
    )
    table = table.set_column(
        table.column_names.index("tags"), "tags", tags.take(tables.tags.set_of_case[tables.rows])
    )
    columns = [_inert(column) if column.type == TEXT else column for column in table.columns]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, _inert(pa.array(table.column_names)).to_pylist()), sink)
    return sink.getvalue().to_pybytes()


def parquet_bytes(tables: Tables) -> bytes:
    """Return the trials table as Parquet."""
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(tables.trials_table, sink)
    return sink.getvalue().to_pybytes()


def _xml_text(text: str) -> str:
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")


class _Suite:
    def __init__(self, name: str, began: str, duration_ms: float | None = None) -> None:
        self._name = _xml_text(name)
        self._suite = ElementTree.Element("testsuite", name=self._name)
        # The schema's timestamp has neither a zone nor fractions of a second. Ours is in UTC.
        self._suite.set("timestamp", began[:19])
        self._seconds, self._duration_ms = 0.0, duration_ms
        self._counts = {"failure": 0, "error": 0, "skipped": 0}

    def add(
        self, name: str, outcome: str | None, message: str = "", text: str = "", seconds: float = 0
    ) -> None:
        attributes = {"classname": self._name, "name": _xml_text(name), "time": f"{seconds:.3f}"}
        case = ElementTree.SubElement(self._suite, "testcase", attributes)
        self._seconds += seconds
        if outcome is not None:
            ElementTree.SubElement(case, outcome, message=_xml_text(message)).text = _xml_text(text)
            self._counts[outcome] += 1

    def xml(self) -> str:
        counts = {
            "tests": len(self._suite),
            "failures": self._counts["failure"],
            "errors": self._counts["error"],
        }
        totals = {key: str(number) for key, number in counts.items()}
        totals["time"] = f"{self._seconds if self._duration_ms is None else self._duration_ms / 1000:.3f}"
        self._suite.attrib.update(totals, skipped=str(self._counts["skipped"]))
        root = ElementTree.Element("testsuites", totals)
        root.append(self._suite)
        ElementTree.indent(root)
        return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def junit(tables: Tables) -> str:
    """Return a test case for each case. It fails if any attempt did, and each doubt is an error."""
    suite = _Suite(tables.experiment.name, tables.experiment.created_at, tables.experiment.duration_ms)
    failed = np.flatnonzero(tables.failed)[::-1]
    first_failure = dict(zip(tables.rows[failed].tolist(), failed.tolist()))
    seconds = np.bincount(tables.rows, np.nan_to_num(tables.latency), len(tables.cases)) / 1000
    for row in tables.case_rows.tolist():
        name = str(tables.cases.ids[row])
        if row in first_failure:
            trial = tables.trials[first_failure[row]]
            example = trial_example(trial, tables)
            text = "\n".join([example.heading, *(f"{k}: {v}" for k, v in (*example.fields, *example.folded))])
            outcome = "failure" if trial.status == "failed" else "error"
            suite.add(name, outcome, excerpt(why_failed(trial), 300), text, seconds[row])
        elif np.isnan(tables.case_passed[row]):
            suite.add(name, "skipped", _why_skipped(tables, row))
        else:
            suite.add(name, None, seconds=seconds[row])
    for doubt in tables.doubts:
        suite.add(
            f"the run is not {doubt.kind}" if doubt.kind == "partial" else f"the whole run: {doubt.label}",
            "error",
            sentence(doubt.reason),
        )
    return suite.xml()


def _why_skipped(tables: Tables, row: int) -> str:
    return "unscored: no reference or scorer passed or failed it" if tables.case_trials[row] else "not run"


def gate_junit(findings: Sequence[Finding]) -> str:
    """Return a gate's decision as one test case."""
    suite, reasons = _Suite("gate", now()), [finding.reason for finding in findings if finding.reason]
    suite.add("gate", "failure" if reasons else None, "; ".join(reasons), "\n".join(reasons))
    return suite.xml()
