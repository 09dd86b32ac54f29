"""The database: what it refuses, many writers, failures to write, and its list of runs."""

import concurrent.futures
import contextlib
import math
import sqlite3
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import agenteval_nb as ae
from agenteval_nb.api.loading import load_all
from agenteval_nb.store.sqlite import schema
from agenteval_nb.store.sqlite.database import Database

CASES = [{"input": str(n), "expected": str(n) if n % 4 else "?"} for n in range(20)]


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def newer(path):
    Database(path).create()
    sql(path, "PRAGMA user_version = 3")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("x"), "not a database of agenteval-nb"),
        (lambda path: path.write_text("input,expected\n" * 999), "not a database of agenteval-nb"),
        (lambda path: sql(path, "CREATE TABLE runs (a)"), "not a database of agenteval-nb"),
        (lambda path: sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"), "not a database of"),
        (newer, "has format 3.*Upgrade"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_untouched(db, make, message):
    make(db)
    before, calls = db.read_bytes(), []
    for use in (lambda: ae.evaluate(calls.append, CASES, db=db), lambda: ae.load(db), lambda: ae.history(db)):
        with pytest.raises(ae.StoreError, match=message):
            use()
    assert (calls, db.read_bytes(), list(db.parent.iterdir())) == ([], before, [db])


def test_an_unwritable_path_is_refused_before_any_call(tmp_path):
    calls = []
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "runs.db", tmp_path / ("x" * 300), tmp_path / "runs.json"):
        with pytest.raises(ae.AgentEvalError, match=r"cannot be|names a JSON file"):
            ae.evaluate(calls.append, CASES, db=path)
    assert (calls, list(tmp_path.iterdir())) == ([], [tmp_path / "file"])


def test_any_file_name_works_and_only_one_file_is_left(tmp_path):
    db = tmp_path / "new folder" / "ünï ?mode=ro#%41.db"
    results = ae.evaluate(str, CASES, db=db, name="lone \ud83d")
    assert ae.load(db, "lone \ud83d").id == results.id
    assert list(db.parent.iterdir()) == [db]


def test_reading_creates_nothing(db):
    with pytest.raises(ae.InputError, match="does not exist"):
        ae.load(db)
    assert not db.exists()
    db.touch()
    assert ae.history(db).empty and db.read_bytes() == b""
    with pytest.raises(ae.InputError, match="holds no runs"):
        ae.load(db)


def test_a_run_is_found_by_id_prefix_or_name(db):
    first, second, third = (ae.evaluate(str, CASES, db=db, name=name) for name in ("base", "base", "new"))
    found = [ae.load(db, key).id for key in (None, first.id, first.id[:8], "base")]
    assert found == [third.id, first.id, first.id, second.id]
    assert [results.id for results in load_all(db)] == [first.id, second.id, third.id]
    with pytest.raises(ae.InputError, match=r"no run 'bose'\. Did you mean 'base'"):
        ae.load(db, "bose")


def test_history_agrees_with_results_and_reads_no_trials(db):
    def agent(case, model="m"):
        with ae.llm_call(model) as call:
            call.tokens(1000, int(case.input))
        return case.input if next(turns) % 5 else 1 / 0

    turns, priced = iter(range(10**6)), {"price": {"m": (1, 2)}, "db": db}
    runs = [
        ae.evaluate(agent, CASES, **priced),
        ae.evaluate(agent, CASES, max_cost=0.01, **priced),
        ae.evaluate(lambda case: agent(case, "m" if case.input != "3" else "unpriced"), CASES, **priced),
        ae.evaluate(str, [{"input": "nothing decides"}], db=db),
        ae.evaluate_recorded([{**case, "output": "1", "cost_usd": 0.25} for case in CASES], db=db),
        ae.evaluate_recorded(
            [{**c, "output": "1", "cost_usd": n or None} for n, c in enumerate(CASES)], db=db
        ),
    ]
    sql(db, "DROP TABLE batches")
    for results, row in zip(runs, ae.history(db).to_dict("records"), strict=True):
        low, high = results.interval or (None, None)
        expected = {
            **{key: results.summary[key] for key in ("id", "status", "trials", "pass_rate")},
            "ci_low": low,
            "ci_high": high,
            "cost_usd": results.cost,
            **results.counts,
            "latency_ms": results.summary.average_latency_ms,
            "version": results.experiment.version,
        }
        found = {k: None if type(row[k]) is float and math.isnan(row[k]) else row[k] for k in expected}
        assert found == pytest.approx(expected)


def test_the_git_commit_and_package_version_are_recorded(db, monkeypatch):
    monkeypatch.chdir(db.parent)
    subprocess.run(["git", "init", "-q"], check=True)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    ae.evaluate(str, CASES, db=db)
    environment = ae.load(db).experiment.environment
    assert (
        environment["git_commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    )
    assert environment["agenteval_nb"] == ae.__version__


def test_a_live_run_can_be_read_but_not_deleted(db):
    go = threading.Event()
    run = ae.start(lambda q: q if int(q) < 5 or go.wait(30) else "", CASES, attempts=1, db=db)
    eventually(lambda: len(ae.load(db)) == 5)
    assert ae.load(db).status == ae.history(db).status[0] == "running"
    assert ae.load(run.results.save(db.with_name("snapshot.json"))).status == "interrupted"
    with pytest.raises(ae.StoreError, match="still being written"):
        Database(db).delete(run.results.id)
    go.set()
    assert run.wait().status == ae.load(db).status == "completed"


def test_late_spend_replaces_the_stored_trial(db):
    timed_out, spent = threading.Event(), threading.Event()

    def agent(question):
        if question == "slow":
            with ae.llm_call("m") as call:
                timed_out.wait(30)
                call.tokens(10**6, 0)
            spent.set()
        return question

    def keeps_the_run_going(output):
        eventually(lambda: len(ae.load(db)) == 1)
        timed_out.set()
        return spent.wait(30)

    cases = [{"input": "slow"}, {"input": "other"}]
    options = {"attempts": 1, "concurrency": 1, "timeout": 1, "price": {"m": (2, 0)}, "db": db}
    results = ae.evaluate(agent, cases, scorers=[keeps_the_run_going], **options)
    assert results.cost == ae.load(db).cost == ae.history(db).cost_usd[0] == 2
    assert len(ae.load(db)) == ae.history(db).trials[0] == 2


def test_processes_write_and_append_to_a_new_file_while_it_is_read(db):
    code = """
        import sys, agenteval_nb as ae
        from agenteval_nb.store.sqlite.database import Database
        db, me = sys.argv[1:]
        cases = [{"input": f"{me}-{n}", "expected": f"{me}-{n}" if n else "?"} for n in range(4)]
        for _ in range(5):
            record = ae.evaluate(str, cases, attempts=2, db=db, name=me)._record
            record.experiment.name = "production"
            Database(db).append(record.experiment, record.cases, record.trials)
    """
    writers = [python(code, db, name) for name in "abc"]
    eventually(db.exists)
    while any(writer.poll() is None for writer in writers):
        assert {results.status for results in load_all(db)} <= {"running", "completed"}
        time.sleep(0.05)
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    runs, grown = ae.history(db).set_index("name"), ae.load(db, "production")
    assert runs.trials.tolist().count(8) == 15
    assert runs.loc["production", ["cases", "trials", "pass_rate"]].tolist() == [60, 120, 0.75]
    assert [trial.id for trial in grown.trials] == list(range(1, 121))
    assert all(trial.input == trial.output for trial in grown.trials) and grown.pass_rate == 0.75


def test_appended_batches_may_set_different_fields(db):
    for case in ({"input": "a"}, {"id": "x", "input": "b", "tags": ["t"]}, {"id": "x", "input": "c"}):
        record = ae.evaluate(str, [case], attempts=1)._record
        Database(db).append(record.experiment, record.cases, record.trials)
    assert [(c.id, c.input, c.tags) for c in ae.load(db).cases] == [
        (1, "a", []),
        (2, "b", ["t"]),
        (3, "c", []),
    ]


def test_inserting_is_idempotent_and_a_later_stage_wins(db):
    def agent(question):
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        return question

    options, database = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1}, Database(db)
    part = ae.evaluate(agent, CASES, max_cost=5, **options)
    whole = ae.evaluate(agent, CASES, resume=part, **options)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(database.insert, [part._record] * 8)) == {part.id}
    assert ae.history(db).trials.tolist() == [5]
    database.insert(whole._record)
    part.label(part.trials[0].id, True, "from the older copy")
    database.insert(part._record)
    assert ae.history(db).trials.tolist() == [20] and len(ae.load(db).labels) == 1
    failed = whole.where(status="failed")._record
    assert database.insert(failed) == database.insert(failed) != whole.id
    assert ae.history(db)[["cases", "trials"]].values.tolist() == [[20, 20], [5, 5]]


def test_a_failed_insert_stores_nothing(db):
    results = ae.evaluate(str, CASES)
    results.label(1, True)
    Database(db).create()
    sql(db, "CREATE TRIGGER fails BEFORE INSERT ON labels BEGIN SELECT RAISE(ABORT, 'no room'); END")
    with pytest.raises(ae.StoreError, match="no room"):
        Database(db).insert(results._record)
    assert ae.history(db).empty


def test_deleting_leaves_no_trace_and_is_all_or_nothing(db):
    kept = ae.evaluate(str, CASES, db=db)
    gone = ae.evaluate(str, [{"input": "confidential" * 999}], db=db)
    gone.label(1, True, "confidential")
    with pytest.raises(ae.InputError, match="no run"):
        Database(db).delete(gone.id, kept.id[:6])
    assert len(ae.history(db)) == 2
    Database(db).delete(gone.id)
    assert ae.history(db).id.tolist() == [kept.id] and b"confidential" not in db.read_bytes()


def test_a_damaged_run_is_named(db):
    results = ae.evaluate(str, CASES, db=db)
    sql(db, "UPDATE batches SET body = substr(body, 1, 20) WHERE kind = 'trials'")
    with pytest.raises(ae.StoreError, match=f"run {results.id} is damaged"):
        ae.load(db)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_stops_the_run_and_loses_nothing(db):
    code = """
        import resource, sys, time, agenteval_nb as ae
        calls = []
        def agent(question):
            calls.append(question)
            time.sleep(0.005)
            return question * 5000
        cases = [{"input": str(n)} for n in range(2000)]
        ae.evaluate(str, cases[:1], db=sys.argv[1], name="imports")
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, unlimited[1]))
        try:
            ae.evaluate(agent, cases, attempts=1, db=sys.argv[1])
        except ae.StoreError as error:
            print(error)
        part, stored = ae.last_results(), ae.load(sys.argv[1])
        assert len(stored) < len(part) == len(calls) < 2000
        assert part.status == stored.status == "interrupted" and "cannot be written" in part.report()
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        ae.evaluate(agent, cases, attempts=1, concurrency=50, db=sys.argv[1], resume=part)
        assert len(calls) == len(ae.load(sys.argv[1], part.id)) == 2000
    """
    child = python(code, db)
    said = child.communicate()[0]
    assert child.returncode == 0
    assert "cannot be written" in said and "last_results()" in said


def test_a_lock_held_too_long_stops_the_run(db, monkeypatch):
    monkeypatch.setattr(schema, "BUSY_SECONDS", 0.05)
    Database(db).create()
    other = sqlite3.connect(db, isolation_level=None, check_same_thread=False)

    def agent(question):
        if question == "0":
            other.execute("BEGIN IMMEDIATE")
        time.sleep(0.01)
        return question

    cases = [{"input": str(n)} for n in range(3000)]
    with contextlib.closing(other), pytest.raises(ae.StoreError, match="database is locked"):
        ae.evaluate(agent, cases, attempts=1, concurrency=1, db=db)
    assert 0 < len(ae.last_results()) < 3000


def test_a_background_run_is_saved_when_the_process_exits(db):
    code = """
        import sys, threading, agenteval_nb as ae
        reached = threading.Event()
        def agent(question):
            if question == "300":
                reached.set()
                threading.Event().wait()
            return question
        ae.start(agent, [{"input": str(n)} for n in range(400)], attempts=1, concurrency=1, db=sys.argv[1])
        reached.wait()
    """
    assert python(code, db).wait(60) == 0
    results = ae.load(db)
    assert (results.counts["unscored"], results.experiment.stop_reason) == (300, "its process exited")
    assert list(db.parent.iterdir()) == [db]


def test_an_interrupt_while_starting_leaves_the_run_free_to_resume(db, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("agenteval_nb.api.session.start_here", interrupted)
        ae.evaluate(str, CASES, db=db)
    stopped = ae.load(db)
    assert stopped.status == "interrupted"
    assert ae.evaluate(str, CASES, db=db, resume=True).id == stopped.id
