"""Resuming: nothing finished is paid for twice, and nothing that differs is mixed in."""

import asyncio
import json
import os
import queue
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

import agenteval_nb as ae

CASES = [{"input": str(n), "expected": str(n)} for n in range(10)]
PAID = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


def spend():
    with ae.llm_call() as call:
        call.tokens(10**6, 0)


class Outside:
    """The world outside the program, which is no setting of an agent."""

    def __init__(self, *down):
        self._down = queue.Queue()
        self._down.queue.extend(down)

    def __contains__(self, name):
        return name in self._down.queue

    def __bool__(self):
        return not self._down.empty()

    def clear(self):
        self._down.queue.clear()


class Agent:
    """Echoes for a dollar, and raises on the questions in `failing`."""

    def __init__(self, *failing):
        self.calls, self.failing = [], Outside(*failing)

    def __call__(self, question):
        self.calls.append(question)
        spend()
        return 1 / 0 if question in self.failing else question


# Imports once, then forks a run for each line that it reads, so that twenty kills take little time.
LAUNCHER = """
import json, os, sys, time
import agenteval_nb as ae
from agenteval_nb.api import plans, saving

def agent(question):
    os.write(log, f"{question}\\n".encode())
    if int(question) >= hang_from:
        with ae.llm_call() as call:
            call.tokens(10**6, 0)
        time.sleep(60)
    time.sleep(pause)
    return question

for line in sys.stdin:
    count, hang_from, pause = json.loads(line)
    child = os.fork()
    if not child:
        print(os.getpid(), flush=True)
        log = os.open("calls", os.O_WRONLY | os.O_APPEND)
        cases = [{"input": str(n), "expected": str(n)} for n in range(count)]
        ae.evaluate(agent, cases, attempts=1, model="m", price=(1, 0), db="runs.db", resume=True, version="1")
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


class Launcher:
    def __init__(self, process, folder):
        self.process, self.log = process, folder / "calls"

    def start(self, count, hang_from=10**9, pause=0):
        self.log.write_text("")
        print(json.dumps([count, hang_from, pause]), file=self.process.stdin, flush=True)
        self.child = int(self.process.stdout.readline())

    def end(self, kill):
        """Return the questions that the run asked."""
        if kill:
            os.kill(self.child, signal.SIGKILL)
        assert int(self.process.stdout.readline()) == (signal.SIGKILL if kill else 0)
        return self.log.read_text().split()


@pytest.fixture
def launcher(tmp_path):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LAUNCHER], cwd=tmp_path, **pipes) as process:
        yield Launcher(process, tmp_path)


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stored(db):
    return [trial.input for trial in ae.load(db).trials] if db.exists() and len(ae.history(db)) else []


def test_killed_at_12_of_20_then_at_once_then_resumed(launcher, db):
    from agenteval_nb.store.sqlite.database import Database

    launcher.start(20, hang_from=12)
    eventually(lambda: len(stored(db)) == 12 and Database(db).find().spent == 4)
    assert ae.load(db).status == "running"
    launcher.end(kill=True)
    assert ae.load(db).status == "interrupted"
    assert ae.history(db)[["status", "passed", "not_run"]].values.tolist() == [["interrupted", 12, 8]]
    launcher.start(20, hang_from=12)
    later = launcher.end(kill=True)
    launcher.start(20)
    later += launcher.end(kill=False)
    results = ae.load(db)
    assert set(later) == set(map(str, range(12, 20)))
    assert (results.status, len(results), results.pass_rate, len(ae.history(db))) == ("completed", 20, 1, 1)
    assert results.experiment.earlier_spend >= 4  # the calls that were in flight at the kill


def test_twenty_kills_at_random_moments(launcher, db):
    chance, count, progress = random.Random(4), 6000, []
    for kill in range(21):
        before = stored(db)
        launcher.start(count, pause=0.004 * (kill < 20))
        if kill % 2:  # the other half land while the run is opening
            eventually(lambda: launcher.log.stat().st_size)
        time.sleep(chance.uniform(0, 0.12))
        asked = launcher.end(kill=kill < 20)
        assert not set(asked) & set(before) and len(asked) == len(set(asked))
        assert set(before) <= set(stored(db))
        progress.append(len(stored(db)))
    assert stored(db) == list(map(str, range(count)))
    assert ae.history(db)[["status", "passed"]].values.tolist() == [["completed", count]]
    assert len(set(progress)) > 5


def test_a_live_run_is_not_resumed_by_a_second_process(launcher, db):
    launcher.start(20, hang_from=12)
    eventually(lambda: len(stored(db)) == 12)
    first = ae.load(db)
    with pytest.raises(ae.StoreError, match="still being written"):
        ae.evaluate(str, CASES, db=db, resume=first.id)
    launcher.end(kill=True)


def test_a_live_run_is_not_resumed_in_its_own_process(db):
    go = threading.Event()

    def agent(question):
        return go.wait(30) and question

    first = ae.start(agent, CASES, db=db)
    second = ae.start(agent, CASES, db=db, resume=True)
    with pytest.raises(ae.StoreError, match="still being written"):
        ae.evaluate(agent, CASES, resume=first.results)
    go.set()
    assert first.wait().id != second.wait().id
    assert "still being written by a live process" in second.results.experiment.notes[0]


def test_the_budget_covers_all_parts(db):
    agent = Agent()
    first = ae.evaluate(agent, CASES, max_cost=4, db=db, **PAID)
    assert len(ae.evaluate(agent, CASES, max_cost=4, db=db, resume=True, **PAID)) == 4
    assert len(ae.evaluate(agent, CASES, max_cost=7, db=db, resume=first.id, **PAID)) == 7
    whole = ae.evaluate(agent, CASES, resume=first, **PAID)
    assert (whole.id, whole.status, whole.cost, len(agent.calls)) == (first.id, "completed", 10, 10)
    assert whole.experiment.stop_reason is None and ae.load(db).to_arrow().equals(whole.to_arrow())
    assert len(first) == 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "n"}, "model was 'm' and is now 'n'"),
        ({"config": {"t": 1}}, "config['t'] was 0 and is now 1"),
        ({"attempts": 2}, "attempts was 1 and is now 2"),
        ({"scorers": [ae.contains], "pass_on": "contains"}, "what a pass depends on was"),
        ({"extract": "(.)"}, "extract was"),
        ({"redact": True}, "redact was false and is now true"),
        ({"cases": CASES[::-1]}, "the cases differ"),
        ({"agent": lambda question: question}, "the agent (code, "),
    ],
)
def test_a_different_version_is_not_continued(db, change, words, caplog):
    same = {"agent": Agent(), "cases": CASES, "config": {"t": 0}, "db": db, **PAID}
    first = ae.evaluate(max_cost=2, **same)
    for named in (first, first.id):
        with pytest.raises(ae.InputError, match="cannot be resumed") as refusal:
            ae.evaluate(resume=named, **same | change)
        assert words in str(refusal.value)
    other = ae.evaluate(resume=True, **same | change)
    assert other.id != first.id and words in other.experiment.notes[0] and words in caplog.text
    assert ae.evaluate(resume=True, **same).id == first.id


def test_a_complete_run_is_not_continued_by_true(db, caplog):
    agent = Agent()
    first = ae.evaluate(agent, CASES, db=db, **PAID)
    assert ae.evaluate(agent, CASES, resume=first, **PAID).id == first.id and len(agent.calls) == 10
    assert ae.evaluate(agent, CASES, db=db, resume=True, **PAID).id != first.id
    assert "no unfinished run is named 'python-run'" in caplog.text


def test_what_cannot_be_resumed_is_refused(db):
    agent = Agent()
    first = ae.evaluate(agent, CASES, db=db, **PAID)
    for options, message in [
        ({"resume": True, "db": None}, "db is None"),
        ({"resume": 3, "db": db}, "resume must be"),
        ({"resume": "nope", "db": db}, "no run 'nope'"),
        ({"resume": first.where(status="passed")}, "it is a subset"),
        ({"resume": first.rescore()}, "it is a rescoring"),
    ]:
        with pytest.raises(ae.InputError, match=message):
            ae.evaluate(agent, CASES, **options, **PAID)
    assert len(agent.calls) == 10 and list(db.parent.iterdir()) == [db]


def test_a_run_in_memory_or_in_a_file_is_resumed(tmp_path, db):
    agent = Agent()
    part = ae.evaluate(agent, CASES, max_cost=3, **PAID)
    part = ae.evaluate(agent, CASES, max_cost=6, resume=part, **PAID)
    loaded = ae.load(part.save(tmp_path / "run.json"))
    assert len(ae.evaluate(agent, CASES, max_cost=8, resume=loaded, db=db, **PAID)) == 8
    assert asyncio.run(ae.aevaluate(agent, CASES, resume=True, db=db, **PAID)).id == part.id
    assert len(agent.calls) == len(ae.load(db)) == 10


@pytest.mark.parametrize("saved", [True, False])
def test_rerun_errors_repeats_only_what_broke(db, saved):
    agent, judged, down = Agent("1", "2"), Counter(), Outside("3")

    def judge(output):
        judged[output] += 1
        spend()
        return 1

    def flaky(output):
        return 1 / 0 if output in down else 1

    cases = [*CASES[:9], {"input": "wrong", "expected": "?"}]
    options = {"scorers": [judge, flaky], "pass_on": ["exact_match", "flaky"], "db": db if saved else None}
    first = ae.evaluate(agent, cases, **options, **PAID)
    first.label(2, False, "of the crash")
    first.label(4, True, "of an answer that stays")
    assert ae.evaluate(agent, cases, resume=first, **options, **PAID).counts["error"] == 2
    agent.failing.clear()
    down.clear()
    second = ae.evaluate(agent, cases, resume=saved or first, rerun_errors=True, **options, **PAID)
    assert agent.calls[10:] == ["1", "2"] and set(judged.values()) == {1}
    assert (second.pass_rate, second.experiment.reruns, second.experiment.earlier_spend) == (0.9, 3, 2)
    assert "3 trials that crashed" in second.report() and second.summary.spend.judge == 10
    assert second.labels.trial_id.tolist() == [4] and first.counts["score_error"] == 1
    if saved:
        assert ae.load(db).summary == second.summary and ae.load(db).labels.equals(second.labels)
        assert ae.history(db).pass_rate[0] == 0.9


def test_an_unfinished_rerun_keeps_the_errors_that_it_did_not_reach(db):
    agent = Agent("1", "2", "3")
    first = ae.evaluate(agent, CASES, db=db, **PAID)
    first.label(2, False)
    first.label(4, False)
    agent.failing.clear()
    part = ae.evaluate(agent, CASES, resume=first, rerun_errors=True, max_cost=11, **PAID)
    assert (part.status, part.counts["passed"], part.counts["error"]) == ("interrupted", 8, 2)
    assert (part.experiment.reruns, part.experiment.earlier_spend, part.labels.trial_id.tolist()) == (
        1,
        1,
        [4],
    )
    assert ae.load(db).summary == part.summary and ae.load(db).labels.equals(part.labels)
    assert ae.history(db)[["error", "pass_rate", "cost_usd"]].values.tolist() == [[2, 0.8, 10]]
    whole = ae.evaluate(agent, CASES, db=db, resume=True, rerun_errors=True, max_cost=13, **PAID)
    assert whole.summary.spend.new == 13 and "Another $3.00" in whole.report()
    assert (whole.pass_rate, whole.experiment.reruns, whole.experiment.earlier_spend) == (1, 3, 3)


def test_a_case_evaluator_that_was_fine_is_not_called_again(db):
    calls, down, registry = Counter(), Outside("second"), ae.EvaluatorRegistry()

    def evaluator(name):
        def evaluate(context):
            calls[name] += 1
            return 1 / 0 if name == "second" and down else ae.Score(name, 1.0)

        return ae.CallableEvaluator(name, evaluate)

    for name in ("first", "second"):
        registry.register(evaluator(name))
    case = {"id": 1, "input": "q", "evaluators": [{"name": "first"}, {"name": "second"}]}
    given = ({"name": "s", "cases": [case]}, [{"case_id": 1, "output": "a"}], registry)
    first = ae.evaluate_suite(*given, db=db)
    down.clear()
    assert ae.evaluate_suite(*given, resume=first, rerun_errors=True).pass_rate == 1
    assert calls == {"first": 1, "second": 2}


def test_an_answer_that_was_being_scored_is_kept(db):
    agent, scoring, go = Agent(), threading.Event(), threading.Event()

    def judge(output):
        if output == "2":
            scoring.set()
            go.wait(30)
        return 1

    run = ae.start(agent, CASES, scorers=[judge], db=db, **PAID)
    scoring.wait(30)
    run.cancel()
    assert run.wait().counts["cancelled"] == 1
    go.set()
    whole = ae.evaluate(agent, CASES, scorers=[judge], db=db, resume=True, **PAID)
    assert (whole.counts["passed"], len(agent.calls), whole.score("judge")) == (10, 10, 1)
    assert whole.experiment.reruns == whole.experiment.earlier_spend == 0


@pytest.mark.parametrize("saved", [True, False])
def test_a_recorded_run_resumes_unless_its_answers_differ(db, saved):
    judged = []

    def judge(output):
        judged.append(output)
        spend()
        return 1

    rows = [{**case, "output": case["input"], "cost_usd": 5.0} for case in CASES]
    options = {
        "scorers": [judge],
        "model": "m",
        "price": (1, 0),
        "concurrency": 1,
        "db": db if saved else None,
    }
    part = ae.evaluate_recorded(rows, max_cost=4, **options)
    with pytest.raises(ae.InputError, match="recorded answers differ"):
        ae.evaluate_recorded([{**row, "output": "other"} for row in rows], resume=part, **options)
    whole = ae.evaluate_recorded(rows, resume=saved or part, max_cost=10, **options)
    assert (whole.id, whole.status, sorted(judged)) == (part.id, "completed", [c["input"] for c in CASES])


def test_history_has_the_interval_of_clustered_cases(db):
    cases = [{"id": n, "input": str(n % 5), "expected": str(n % 5 or "?")} for n in range(100)]
    results = ae.evaluate(str, cases, attempts=1, db=db)
    assert (
        tuple(ae.history(db).loc[0, ["ci_low", "ci_high"]]) == results.interval and results.interval[0] < 0.5
    )


def test_a_scorer_added_on_resuming_is_pointed_out(db):
    ae.evaluate(Agent(), CASES, max_cost=2, db=db, **PAID)
    whole = ae.evaluate(Agent(), CASES, scorers=[ae.contains], db=db, resume=True, **PAID)
    assert "no score from contains" in whole.experiment.notes[0]


def paid_judge(output):
    spend()
    return True


def recording(**changes):
    row = {"output": "a", "latency_ms": 5, "cost_usd": 0.5, "tool_calls": ["search"], "grade": 1}
    return [{**case, **row, **changes} for case in CASES]


@pytest.mark.parametrize(
    "change", [{"output": "b"}, {"latency_ms": 6}, {"cost_usd": 1}, {"tool_calls": ["delete"]}, {"grade": 0}]
)
def test_recordings_that_differ_in_anything_are_not_merged(change):
    options = {"scorers": [paid_judge], "score_columns": ["grade"], "model": "m", "price": (1, 0)}
    part = ae.evaluate_recorded(recording(), max_cost=3, concurrency=1, **options)
    assert part.status == "interrupted"
    assert ae.evaluate_recorded(recording(**change), resume=True, **options).id != part.id
    with pytest.raises(ae.InputError, match=r"the (recorded answers|cases) differ"):
        ae.evaluate_recorded(recording(**change), resume=part, **options)
    assert ae.evaluate_recorded(recording(), resume=True, **options).id == part.id


def test_masked_answers_that_need_new_scores_mean_a_new_run():
    def agent(question):
        spend()
        return "sk-proj-Zq8LmN3vB7xT1aK9cW4eR6yU2iO5pS0d"

    part = ae.evaluate(agent, CASES, max_cost=2, extract="(.+)", scorers={"s": lambda output: True}, **PAID)
    edited = {"extract": "(.+)", "scorers": {"s": lambda output: False}, **PAID}
    assert ae.evaluate(agent, CASES, resume=True, **edited).id == part.id  # that scorer decides nothing
    part = ae.evaluate(agent, CASES, max_cost=2, extract=lambda output: output, **PAID)
    edited = {"extract": lambda output: output.strip(), **PAID}
    with pytest.raises(ae.InputError, match="stored with a placeholder"):
        ae.evaluate(agent, CASES, resume=part.id, **edited)
    fresh = ae.evaluate(agent, CASES, resume=True, **edited)
    assert fresh.id != part.id and "stored with a placeholder" in fresh.experiment.notes[0]


def test_spend_outside_the_trials_survives_a_resume_and_is_itemised():
    def agent(question):
        thread = threading.Thread(target=spend)
        thread.start()
        thread.join()
        ae.evaluate(lambda inner: [spend(), spend()], CASES[:1], **PAID)
        return question

    part = ae.evaluate(agent, CASES, max_cost=6, **PAID)
    assert part.experiment.other_spend == {"unattributed": 2, "nested": 4}
    assert len(ae.evaluate(agent, CASES, max_cost=9, resume=True, **PAID)) == 3
    whole = ae.evaluate(agent, CASES, resume=True, **PAID)
    for run in (whole, ae.load(id=part.id)):
        assert (run.id, run.cost, run.experiment.other_spend) == (
            part.id,
            30,
            {"unattributed": 10, "nested": 20},
        )
        assert "$10.00 in calls that belong to no trial" in run.report()
        assert "$20.00 in nested runs" in run.report()


def test_a_cost_that_is_partly_unknown_is_reported_as_a_lower_bound():
    def agent(question):
        spend()
        if question == "0":
            with ae.llm_call(model="unheard-of") as call:
                call.tokens(1, 1)

    results = ae.evaluate(agent, CASES, **PAID)
    assert results.cost is None and "at least $10.00" in results.report()


def test_history_has_the_interval_of_a_clustered_run(db):
    cases = [{"input": n, "expected": n if n < 30 else -1, "user": n // 10} for n in range(60)]
    alone, grouped = (ae.evaluate(int, cases, attempts=1, db=db, clustered_by=by) for by in (None, "user"))
    listed = ae.history(db)[["ci_low", "ci_high"]].to_numpy().tolist()
    assert listed == [pytest.approx(alone.interval), pytest.approx(grouped.interval)]
    assert grouped.interval[0] < alone.interval[0] - 0.1
