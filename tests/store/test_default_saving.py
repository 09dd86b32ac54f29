"""A run that cost money or time is on disk without anyone asking."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import agenteval_nb as ae
from agenteval_nb.api import saving

CASES = [{"input": str(n), "expected": str(n)} for n in range(10)]
PAID = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1}
DEFAULT = Path(".agenteval/runs.db")


def paid(question):
    with ae.llm_call() as call:
        call.tokens(10**6, 0)
    return question


def until_stored(count, db=DEFAULT):
    deadline = time.monotonic() + 30
    while not (db.exists() and ae.history(db).trials.sum() >= count):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_first_model_call_saves_the_trials_before_it_too():
    results = ae.evaluate(lambda q: paid(q) if q == "7" else q, CASES, **PAID)
    assert ae.load().to_arrow().equals(results.to_arrow()) and ae.load().summary == results.summary
    assert ae.history().id.tolist() == [results.id] and ".agenteval/runs.db" in results.report()
    assert DEFAULT.with_name(".gitignore").read_text() == "*\n"
    assert os.name != "posix" or DEFAULT.stat().st_mode & 0o077 == 0
    results.label(1, True)
    assert len(ae.load().labels) == 1


def test_a_slow_agent_is_saved(monkeypatch):
    monkeypatch.setattr(saving, "SECONDS_WORTH_SAVING", 0.05)
    ae.evaluate(lambda q: time.sleep(0.01) or q, CASES, attempts=1, concurrency=10)
    assert len(ae.load()) == 10


def test_what_is_cheap_or_declined_leaves_no_file():
    ae.evaluate(str, CASES).rescore([lambda output: True])
    ae.evaluate_recorded(
        [{**case, "output": "1", "cost_usd": 2} for case in CASES], scorers=[lambda output: 1]
    )
    ae.evaluate(paid, CASES, db=None, **PAID).rescore([lambda output: bool(paid(output))])
    assert os.listdir() == []
    with pytest.raises(ae.InputError, match="does not exist"):
        ae.load()


def test_a_nested_run_is_not_saved_apart():
    ae.evaluate(lambda q: ae.evaluate(paid, CASES[:1], **PAID) and paid(q), CASES[:2], name="outer", **PAID)
    assert ae.history().name.tolist() == ["outer"]


def test_judging_recorded_answers_is_saved_and_resumed():
    rows, judged = [{**case, "output": case["input"]} for case in CASES], []
    options = {
        "scorers": {"j": lambda output: not judged.append(paid(output))},
        "model": "m",
        "price": (1, 0),
    }
    part = ae.evaluate_recorded(rows, max_cost=3, concurrency=1, **options)
    other = ae.evaluate_recorded([{**row, "output": "?"} for row in rows], resume=True, **options)
    assert "the recorded answers differ" in other.experiment.notes[0]
    assert ae.evaluate_recorded(rows, resume=True, **options).id == part.id and len(judged) == 20


def test_a_run_resumed_from_memory_is_saved_whole():
    part = ae.evaluate(paid, CASES, max_cost=4, db=None, **PAID)
    whole = ae.evaluate(paid, CASES, resume=part, **PAID)
    assert ae.load().to_arrow().equals(whole.to_arrow()) and ae.history().cost_usd[0] == 10


def test_db_none_does_not_write_to_the_database_of_the_run_resumed():
    part = ae.evaluate(paid, CASES, max_cost=4, **PAID)
    assert (len(ae.evaluate(paid, CASES, resume=part, db=None, **PAID)), len(ae.load())) == (10, 4)


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("blocked", [DEFAULT.parent, DEFAULT])
def test_a_default_that_cannot_be_written_does_not_stop_the_run(blocked, resume):
    blocked.parent.mkdir(exist_ok=True)
    blocked.write_text("something else")
    results = ae.evaluate(paid, CASES, resume=resume, **PAID)
    assert results.status == "completed" and "This run is not saved" in results.report()
    assert results.experiment.saved_to is None and blocked.read_text() == "something else"


def test_a_folder_deleted_during_the_run_does_not_stop_it():
    def agent(question):
        if question == "5":
            until_stored(5)
            DEFAULT.parent.rename("elsewhere")
        return paid(question)

    results = ae.evaluate(agent, CASES, **PAID)
    assert results.status == "completed" and "This run is not saved" in results.report()
    assert results.experiment.saved_to is None


def test_an_agent_that_changes_directory_does_not_move_the_database(tmp_path):
    home = Path.cwd()
    ae.evaluate(lambda q: os.chdir(tmp_path) or paid(q), CASES, **PAID)
    assert len(ae.load(home / DEFAULT)) == 10


def test_copying_a_live_runs_folder_loses_nothing():
    turns, look = threading.Semaphore(3), "import agenteval_nb as ae; r = ae.load(); print(r.status, len(r))"
    run = ae.start(lambda q: turns.acquire(timeout=60) and paid(q), CASES, **PAID)
    until_stored(3)
    shutil.copytree(
        DEFAULT.parent, "copy", copy_function=lambda old, _: os.path.exists(old) and open(old).close()
    )
    assert subprocess.check_output([sys.executable, "-c", look], text=True) == "running 3\n"
    turns.release(3)
    until_stored(6)
    assert subprocess.check_output([sys.executable, "-c", look], text=True) == "running 6\n"
    turns.release(4)
    assert run.wait().to_arrow().equals(ae.load().to_arrow())


def test_an_interrupted_script_says_what_to_do_and_stops_its_loop():
    script = """
import signal, threading, time
import agenteval_nb as ae
def agent(question):
    with ae.llm_call() as call:
        call.tokens(1, 1)
    if question == 3:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(60)
    return question
for model in "ab":
    print(model)
    ae.evaluate(agent, [{"input": n} for n in range(9)], attempts=1, concurrency=1)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stdout == "a\n" and ended.returncode != 0 and len(ae.load()) >= 3
    assert "Interrupted with 3 of 9 trials finished" in ended.stderr and "resume=True" in ended.stderr
    assert ended.stderr.count('  File "') <= 2


class Reply:
    def __init__(self, text, **more):
        self.text, self._private = text, 1
        vars(self).update(more)


def test_a_plain_object_is_stored_by_its_attributes(tmp_path):
    def agent(question):
        reply = Reply(question, parts=[Reply("inner")], lock=threading.Lock(), nothing=object())
        reply.itself = reply
        return reply

    stored = ae.load(ae.evaluate(agent, CASES[:1], attempts=1).save(tmp_path / "run.json")).trials[0].output
    assert "0x" not in stored.pop("lock")
    assert stored == {"text": "0", "parts": [{"text": "inner"}], "nothing": "<object>", "itself": "..."}


def test_a_plain_object_that_leads_everywhere_is_cut_short():
    replies = [Reply(n) for n in range(40)]
    for reply in replies:
        reply.others = replies
    assert len(ae.evaluate(lambda q: replies[0], CASES[:1], attempts=1).to_records()[0]["output"]) < 10**6


@pytest.mark.parametrize("holder", [dict, lambda **parts: {"deep": [Reply("", **parts)]}])
def test_only_the_uncopyable_part_of_an_input_or_output_is_shared(holder):
    lock = threading.Lock()
    kept = holder(items=[], lock=lock)

    def parts(value):
        return vars(value["deep"][0]) if "deep" in value else value

    def agent(question):
        assert parts(question)["lock"] is lock
        parts(question)["items"].append(1)
        parts(kept)["items"].append(len(parts(question)["items"]))
        return kept

    results = ae.evaluate(agent, [{"input": holder(items=[], lock=lock)}], concurrency=1)
    assert [parts(trial.output)["items"] for trial in results.trials] == [[1], [1, 1], [1, 1, 1]]
