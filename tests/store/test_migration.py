"""Runs that release 0.1.0 stored open whole, and a database is upgraded safely at its first write.

The fixtures were written by that release. `history.json` has what it read back from `history.sqlite`.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import agenteval_nb as ae

FIXTURES = Path(__file__).parent / "fixtures"
READ_BY_RELEASE = json.loads((FIXTURES / "history.json").read_bytes())
CASES = [{"input": text, "expected": text} for text in "abcd"]


@pytest.fixture
def db(tmp_path):
    return Path(shutil.copy(FIXTURES / "history.sqlite", tmp_path / "runs.db"))


def format_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(path):
    for run_id, old in READ_BY_RELEASE.items():
        results = ae.load(path, run_id)
        assert [results.status, results.pass_rate, results.cost] == old["figures"]
        tables = {name: results.to_records(name) for name in ("trials", "cases", "scores", "spans")}
        for name, rows in {**tables, "labels": results.labels.to_dict("records")}.items():
            assert len(rows) == len(old[name])
            assert [{key: row[key] for key in was} for row, was in zip(rows, old[name])] == old[name]
    subset = next(run_id for run_id, old in READ_BY_RELEASE.items() if old["subset"])
    assert ae.load(path, subset).experiment.subset_by == ["status"]


def test_reading_changes_nothing_on_disk(db):
    before = db.read_bytes()
    assert_whole(db)
    assert len(ae.history(db)) == len(READ_BY_RELEASE)
    assert (db.read_bytes(), list(db.parent.iterdir())) == (before, [db])


def test_the_first_write_keeps_a_copy_and_upgrades(db):
    for _ in range(2):
        ae.evaluate(str, CASES, db=db)
    copy = db.with_name("runs.db.format-1")
    assert (format_of(db), format_of(copy), sorted(db.parent.iterdir())) == (2, 1, [db, copy])
    assert_whole(db)
    assert_whole(copy)


def test_a_label_is_a_write(db):
    ae.load(db, "traced").label(2, True, "fine")
    assert (format_of(db), ae.load(db, "traced").labels.trial_id.tolist()) == (2, [1, 2])


@pytest.mark.parametrize("statement", ["ALTER TABLE", "DROP TABLE", "UPDATE runs", "PRAGMA user_version = 2"])
def test_a_kill_in_the_middle_loses_nothing(db, statement):
    code = f"""import os, sqlite3, agenteval_nb as ae
connect = sqlite3.connect
def dying(*args, **options):
    connection = connect(*args, **options)
    connection.set_trace_callback(lambda text: text.startswith({statement!r}) and os._exit(9))
    return connection
sqlite3.connect = dying
ae.load({str(db)!r}).label(1, True)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert format_of(db) == 1
    assert_whole(db)
    ae.evaluate(str, CASES, db=db)
    assert_whole(db)
