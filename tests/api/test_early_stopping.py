import concurrent.futures
import itertools
import json
import re
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
from benchmarks.early_stopping import (
    ONCE,
    Replay,
    against_baseline,
    best_of,
    cases_of,
    drawn,
    failing_first,
    gsm8k,
    swe_bench,
)
from click.testing import CliRunner

import agenteval_nb as ae
from agenteval_nb.analysis.sequential import ALPHA, AnytimeSample, Evidence
from agenteval_nb.cli.main import main

CASES = cases_of(400)
GOOD, POOR = drawn([0.8, 0.4], 400, 0)


def paid(outcomes, dollars=0.01):
    replay = Replay(outcomes)

    def agent(question):
        with ae.llm_call("made-up") as call:
            call.tokens(round(dollars * 1e6), 0)
        return replay(question)

    agent.asked = replay.asked
    return agent


@pytest.fixture(scope="module")
def old():
    return ae.evaluate(Replay(POOR), CASES, name="old", **ONCE)


@pytest.fixture(scope="module")
def stopped(old):
    return ae.evaluate(paid(GOOD), CASES, name="new", baseline=old, stop_early=True, price=(1, 1), **ONCE)


def test_a_clear_gain_stops_and_says_so_everywhere(old, stopped):
    assert stopped.status == "stopped" and len(stopped) < 80 and not stopped
    assert stopped.counts["not_run"] == 400 - len(stopped) and stopped.counts["cancelled"] == 0
    comparison = stopped.compare(old)
    assert comparison.verdict == "better" and comparison.cases == len(stopped) and comparison.check()
    assert old.compare(stopped).verdict == "worse"
    assert stopped.summary.comparison.verdict == "better"
    assert stopped.summary.saved == {"calls": 400 - len(stopped), "dollars": pytest.approx(4 - stopped.cost)}
    report = stopped.report()
    assert "Better than old" in report and f"saved {400 - len(stopped)} of 400 calls" in report
    for text in (report, repr(stopped), stopped.report("junit"), comparison.report()):
        assert "stopped early" in text.lower() and "interrupted" not in text
    assert "stopped at" in repr(ae.leaderboard([old, stopped]))


def test_its_intervals_are_wider_than_those_of_a_fixed_sample(old, stopped):
    seen = ae.evaluate(Replay(GOOD), [CASES[trial.row] for trial in stopped.trials], **ONCE)
    assert seen.pass_rate == stopped.pass_rate and seen.compare(old).delta == stopped.compare(old).delta
    for wide, narrow in ((stopped, seen), (stopped.compare(old), seen.compare(old))):
        assert wide.interval[0] < narrow.interval[0] and wide.interval[1] > narrow.interval[1]
    assert tuple(stopped.breakdown("expected").iloc[0][["ci_low", "ci_high"]]) == stopped.interval


def test_fixed_limits_refuse_a_stopped_run(old, stopped, caplog):
    with pytest.raises(AssertionError, match=r"stopped early after \d+ of 400 cases"):
        stopped.check(min_pass_rate=0.1)
    with pytest.raises(AssertionError, match="max_broken needs every case"):
        stopped.compare(old).check(max_broken=100)
    stopped.slices()
    assert "of its 400 cases" in caplog.text


def test_a_worse_run_fails_its_check():
    baseline = ae.evaluate(Replay(GOOD), CASES, **ONCE)
    run = ae.evaluate(Replay(POOR), CASES, baseline=baseline, stop_early=True, **ONCE)
    assert run.status == "stopped"
    with pytest.raises(AssertionError, match="the run is worse"):
        run.compare(baseline).check()


@pytest.mark.parametrize("redact", [False, True])
def test_the_verdict_outlives_saving(old, redact):
    run = ae.evaluate(
        Replay(GOOD), CASES, baseline=old, stop_early=True, redact=redact, attempts=1, db="r.db"
    )
    before = ae.load(old.save("old.json"))
    for loaded in (ae.load("r.db"), ae.load(run.save("new.json"))):
        assert (loaded.status, loaded.interval, loaded.report()) == ("stopped", run.interval, run.report())
        assert loaded.compare(before).interval == run.compare(old).interval
        assert loaded.compare(before).verdict == "better"
    row = ae.history("r.db").iloc[0]
    assert (row.status, row.ci_low, row.ci_high) == ("stopped", *run.interval)


def test_where_it_stops_does_not_depend_on_timing(old, stopped):
    expected = [trial.row for trial in stopped.trials]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for agent, options in (
            (failing_first(GOOD), {"concurrency": 64}),
            (Replay(GOOD), {"concurrency": 1}),
            (Replay(GOOD), {"executor": pool}),
        ):
            run = ae.evaluate(agent, CASES, baseline=old, stop_early=True, **ONCE, **options)
            assert run.status == "stopped" and [trial.row for trial in run.trials] == expected
    assert expected != list(range(len(expected)))


@pytest.mark.parametrize("again", [False, True])
def test_resume_finishes_it_without_paying_twice(old, again):
    agent, options = Replay(GOOD), {"attempts": 1, "db": "r.db"}
    first = ae.evaluate(agent, CASES, baseline=old, stop_early=True, **options)
    whole = ae.evaluate(
        agent, CASES, resume=True, **options, **({"baseline": old, "stop_early": True} if again else {})
    )
    assert (whole.id, whole.status, whole.pass_rate) == (first.id, "completed", GOOD.mean())
    assert sorted(map(int, agent.asked)) == list(range(400))
    assert whole.compare(old).cases == 400 and "stopped early" not in whole.report().lower()
    assert (whole.summary.comparison or {}).get("cases") == (400 if again else None)


def test_a_run_that_never_stops_ends_with_the_other_half_of_the_error_rate():
    before, after = np.arange(400) < 200, (np.arange(400) >= 40) & (np.arange(400) < 262)
    baseline = ae.evaluate(Replay(before), CASES, **ONCE)
    plain = ae.evaluate(Replay(after), CASES, baseline=baseline, **ONCE)
    watched = ae.evaluate(Replay(after), CASES, baseline=baseline, stop_early=True, **ONCE)
    assert watched.status == plain.status == "completed" and 0.025 < plain.compare(baseline).p_value < 0.05
    assert plain.compare(baseline).verdict == "better" and "Better than the baseline" in plain.report()
    assert watched.compare(baseline).verdict == watched.summary.comparison.verdict == "inconclusive"
    assert "needs p < 0.025" in watched.report()


def test_a_rescoring_or_a_subset_keeps_no_verdict(old, stopped):
    def anything(output):
        return True

    again, before = (run.rescore([anything], pass_on="anything") for run in (stopped, old))
    assert (
        again.status == "stopped"
        and again.summary.comparison is None
        and "better" not in again.report().lower()
    )
    assert again.compare(before).verdict == "inconclusive"
    part = stopped.where(status="passed")
    assert part.summary.comparison is None and part.compare(old).verdict == "inconclusive"
    assert stopped.compare(old, "latency_ms").verdict == "inconclusive"


def test_attempts_and_clusters_are_not_more_evidence(old, stopped):
    thrice = ae.evaluate(Replay(GOOD), CASES, baseline=old, stop_early=True, db=None)
    assert len(thrice) == 3 * len(stopped) and thrice.interval == stopped.interval
    cases = [{**case, "topic": number // 80} for number, case in enumerate(CASES)]
    baseline = ae.evaluate(Replay(POOR), cases, clustered_by="topic", **ONCE)
    run = ae.evaluate(Replay(GOOD), cases, baseline=baseline, stop_early=True, **ONCE)
    assert run.status == "completed" and run.compare(baseline).verdict == "inconclusive"
    cases = [{**case, "topic": number // 4} for number, case in enumerate(CASES)]
    baseline = ae.evaluate(Replay(POOR), cases, **ONCE)
    run = ae.evaluate(Replay(GOOD), cases, baseline=baseline, stop_early=True, clustered_by="topic", **ONCE)
    assert run.status == "stopped" and set(run.to_pandas().groupby("topic").size()) == {4}


def test_many_small_gains_do_not_outvote_a_few_large_losses():
    topics = [*range(150), *(150 + number // 25 for number in range(250))]
    cases = [{**case, "topic": topic} for case, topic in zip(CASES, topics)]
    baseline = ae.evaluate(Replay(np.arange(400) >= 150), cases, clustered_by="topic", **ONCE)
    run = ae.evaluate(Replay(np.arange(400) < 150), cases, baseline=baseline, stop_early=True, **ONCE)
    assert run.compare(baseline).verdict != "better"


def test_a_run_that_cannot_be_trusted_does_not_stop(old):
    def environment(case):
        if int(case.input) % 3 == 0:
            raise OSError("no sandbox")

    run = ae.evaluate(Replay(GOOD), CASES, baseline=old, stop_early=True, environment=environment, **ONCE)
    assert run.status == "completed" and run.summary.comparison.verdict == "inconclusive"


def test_failures_that_a_provider_caused_drop_nobody(old):
    def limited(question):
        if int(question) % 4:
            response = httpx.Response(429, request=httpx.Request("POST", "http://127.0.0.1/"))
            raise openai.RateLimitError("Slow down.", response=response, body=None)
        return "right"

    board = ae.sweep({"limited": limited, "good": Replay(GOOD)}, CASES, stop_early=True, patience=0, **ONCE)
    assert board.runs["limited"].summary.provider_limited == 300
    assert {run.status for run in board.runs.values()} == {"completed"} and len(board.contenders) == 2


def test_an_interrupted_run_goes_on_to_the_same_stop(old, stopped):
    agent, options = paid(GOOD), {"baseline": old, "stop_early": True, "price": (1, 1), **ONCE}
    first = ae.evaluate(agent, CASES, max_cost=0.1, **options)
    assert first.status == "interrupted" and first.summary.comparison.verdict == "inconclusive"
    run = ae.evaluate(agent, CASES, resume=first, **options)
    assert (run.status, run.interval, len(agent.asked)) == ("stopped", stopped.interval, len(stopped))


def test_a_sample_or_other_cases_are_paired_with_the_baseline(old):
    run = ae.evaluate(
        Replay(GOOD), cases_of(300, shuffle=1), baseline=old, stop_early=True, sample=200, **ONCE
    )
    assert run.status == "stopped" and run.compare(old).verdict == "better"


def test_a_bad_baseline_is_refused_before_any_call(old, stopped):
    def graded(limit):
        def short(output):
            return len(output) < limit

        return {"scorers": [short], "pass_on": "short"}

    agent = Replay(GOOD)
    for baseline, cases, options, words in (
        (stopped, CASES, {}, r"partial \(stopped\)"),
        (old, CASES, graded(9), "deciding scorers differ"),
        (ae.evaluate(Replay(POOR), CASES, **graded(3), **ONCE), CASES, graded(9), "short was changed"),
        (old, CASES, {"extract": "(.*)"}, "extract was changed"),
        (old, [{"input": "other", "expected": "right"}], {}, "share no case"),
        (old.where(status="failed"), CASES, {}, "chosen by their outcome"),
        ("old.json", CASES, {}, "must be the Results"),
        (None, CASES, {}, "needs baseline="),
    ):
        with pytest.raises(ae.AgentEvalError, match=words):
            ae.evaluate(agent, cases, baseline=baseline, stop_early=True, db="r.db", **options)
    assert not agent.asked and not Path("r.db").exists()


def test_progress_shows_the_comparison_so_far(old):
    go, replay = threading.Event(), Replay(GOOD)

    def agent(question):
        if len(replay.asked) >= 30:
            go.wait(20)
        return replay(question)

    run = ae.start(agent, CASES, baseline=old, concurrency=1, **ONCE)
    while len(run.results) < 30:
        time.sleep(0.01)
    assert "against the baseline on 30 cases" in repr(run)
    go.set()
    assert run.wait().status == "completed"


def make_agent(prompt, model):
    rate = {"short": 0.3, "long": 0.75}[prompt]
    agent = paid(drawn([rate], 400, 1)[0], {"small": 0.001, "large": 0.02, "medium": 0.005}[model])
    MADE.append(agent)
    return agent


MADE = []
GRID = {"prompt": ["short", "long"], "model": ["large", "small"]}
PRICED = {"attempts": 1, "price": (1, 1)}


def calls_since(count=0):
    return sum(len(agent.asked) for agent in MADE[count:])


def test_a_sweep_names_the_cheapest_contender_and_what_each_setting_is_worth():
    board = ae.sweep(make_agent, CASES, GRID, db="r.db", **PRICED)
    assert board.contenders == ["prompt=long, model=large", "prompt=long, model=small"]
    assert (board.best, board.cheapest()) == tuple(board.contenders)
    assert (
        "cheapest contender is prompt=long, model=small, at $0.0010 a trial against $0.0200: 95% less"
        in " ".join(board.report().split())
    )
    assert board.runs[board.best].experiment.config == {"prompt": "long", "model": "large"}
    effects = board.effects().set_index("setting")
    short = board.runs["prompt=short, model=large"]
    assert effects.delta["prompt"] == pytest.approx(board.runs[board.best].compare(short).delta)
    assert effects.ci_low["prompt"] > 0.3 and effects.ci_low["model"] < 0 < effects.ci_high["model"]
    assert effects.cost_change["model"] == pytest.approx(-0.019)
    assert len(board.plot("effects").data[0].x) == 2
    assert ae.leaderboard("r.db").effects().equals(board.effects())


@pytest.mark.parametrize("db", ["r.db", None])
def test_a_sweep_drops_the_beaten_and_grows_without_paying_again(db):
    options, made = {"db": db, "stop_early": True, **PRICED}, len(MADE)
    board = ae.sweep(make_agent, CASES, GRID, **options)
    assert [run.status for run in board.runs.values()] == ["completed"] * 2 + ["stopped"] * 2
    assert len(board.contenders) == 2 and calls_since(made) < 1000 and "dropped at" in board.report()
    made = len(MADE)
    assert ae.sweep(make_agent, CASES, GRID, resume=True, **options).report() == board.report()
    assert calls_since(made) == 0
    grown = ae.sweep(
        make_agent, CASES, {**GRID, "model": ["large", "small", "medium"]}, resume=board, **options
    )
    assert calls_since(made) == sum(len(run) for name, run in grown.runs.items() if "medium" in name) < 500
    assert all(grown.runs[name].id == run.id for name, run in board.runs.items())
    made, left = len(MADE), sum(run.counts["not_run"] for run in grown.runs.values())
    whole = ae.sweep(
        make_agent, CASES, {**GRID, "model": ["large", "small", "medium"]}, resume=True, db=db, **PRICED
    )
    assert calls_since(made) == left and {run.status for run in whole.runs.values()} == {"completed"}


def test_the_last_one_left_stops_and_goes_on_for_a_new_rival():
    agents = {"poor": Replay(POOR), "good": Replay(GOOD)}
    board = ae.sweep(agents, CASES, stop_early=True, **ONCE)
    assert board.contenders == ["good"] and len(agents["good"].asked) == len(agents["poor"].asked) < 80
    assert board.runs["good"].compare(board.runs["poor"]).verdict == "better"
    paid_for = len(agents["poor"].asked)
    grown = ae.sweep({**agents, "twin": Replay(GOOD)}, CASES, stop_early=True, resume=board, **ONCE)
    assert grown.contenders == ["good", "twin"]
    assert (len(agents["poor"].asked), len(agents["good"].asked)) == (paid_for, 400)


def test_a_changed_variant_is_run_anew():
    board = ae.sweep({"a": str.upper, "b": str.lower}, CASES[:5], **ONCE)
    again = ae.sweep({"a": str.upper, "b": lambda text: "right"}, CASES[:5], resume=board, **ONCE)
    assert again.runs["a"].id == board.runs["a"].id and again.runs["b"].pass_rate == 1


def test_one_budget_and_one_concurrency_hold_for_all():
    made = len(MADE)
    board = ae.sweep(make_agent, CASES, GRID, max_cost=2, db=None, **PRICED)
    sizes = [len(run) for run in board.runs.values()]
    assert 2 <= sum(run.cost for run in board.runs.values()) < 2.2 and max(sizes) < 2 * min(sizes)
    assert {run.status for run in board.runs.values()} == {"interrupted"} and board.effects().empty
    assert (
        ae.sweep(make_agent, CASES, GRID, resume=True, db=None, **PRICED).cheapest()
        and calls_since(made) == 1600
    )
    alone, overlaps = threading.Lock(), []

    def agent(question):
        if not alone.acquire(blocking=False):
            overlaps.append(question)
            return
        time.sleep(0.002)
        alone.release()

    board = ae.sweep(dict.fromkeys("abc", agent), CASES[:6], concurrency=1, **ONCE)
    assert not overlaps and [len(run) for run in board.runs.values()] == [6, 6, 6]


def test_an_interrupted_sweep_resumes(kernel):
    kernel.run(
        """
        import os, signal, time, agenteval_nb as ae
        asked = []
        def make(word):
            def agent(question):
                asked.append(question)
                if len(asked) == 40:
                    os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.02)
                return word
            return agent
        def go(**options):
            cases = [{"input": str(n), "expected": "a"} for n in range(60)]
            return ae.sweep(make, cases, {"word": ["a", "b"]}, attempts=1, concurrency=4,
                            db="s.db", **options)
        go()
        """,
        raises="KeyboardInterrupt",
    )
    assert (
        any("2 of 2 variants going" in shown for shown in kernel.shown())
        and "partial run" in kernel.shown()[-1]
    )
    calls, runs, best = kernel.run(
        "b = go(resume=True); print(len(asked), len(ae.history('s.db')), b.best)"
    ).split()
    assert 120 <= int(calls) <= 124 and (runs, best) == ("2", "word=a")


def test_a_bounded_metric_ranks_and_drops():
    def errors(output):
        return float(output)

    errors = ae.metric(errors, range=(0, 25), better="lower")

    def make(level):
        return lambda question: str(level + int(question) % 5)

    cases = [{"input": str(number)} for number in range(300)]
    for metric in ("errors", None):
        board = ae.sweep(
            make, cases, {"level": [12, 1]}, scorers=[errors], metric=metric, stop_early=True, **ONCE
        )
        assert board.contenders == ["level=1"] and len(board.runs["level=12"]) < 40
        assert board.effects().delta[0] == pytest.approx(-11) and board.cheapest() is None


def test_a_run_is_not_ranked_by_its_survivors():
    steps = ae.metric(lambda output: output, "steps", better="lower")
    agents = {"crashy": lambda number: number if number < 20 else 1 / 0, "sound": lambda number: number}
    board = ae.sweep(agents, [{"input": number} for number in range(60)], scorers=[steps], **ONCE)
    assert board.best == "sound" and "crashy (40 crashed)" in board.report()


def test_the_command_line_stops_early_and_checks(old):
    old.save("old.json")
    Path("cases.json").write_text(json.dumps(CASES))
    Path("always.py").write_text("def right(question): return 'right'")
    run = "run --agent always:right --cases cases.json --baseline old.json --stop-early --attempts 1"
    for words, code, said in (
        (run, 0, "Better than old"),
        ("compare old.json", 0, "stopped early"),
        ("gate --min-pass-rate 0.1", 1, "stopped early"),
    ):
        done = CliRunner().invoke(main, words.split())
        assert done.exit_code == code and said in done.output, done.output


def test_a_variant_that_cannot_be_built_is_named():
    board = ae.sweep(
        make_agent, CASES[:20], {"prompt": ["long", "lost"], "model": ["small"]}, stop_early=True, **ONCE
    )
    assert list(board.failed) == ["prompt=lost, model=small"] and board.runs[board.best].status == "completed"
    assert "prompt=lost, model=small could not be built: KeyError" in board.report()


def test_long_and_secret_values_get_short_safe_names():
    key, prompt = "sk-" + "a1B2c3D4" * 6, "You are a careful assistant.\n" * 9
    grid = {"prompt": [prompt, prompt + "!"], "api_key": [key], "tool": {"loud": str.upper}}
    board = ae.sweep(lambda prompt, api_key, tool: tool, CASES[:3], grid, **ONCE)
    assert len(board.runs) == 2 and all(len(name) < 70 and "tool=loud" in name for name in board.runs)
    assert "a1B2c3D4" not in repr([board, *board.runs, board.effects()])


def test_a_redacted_sweep_has_no_personal_data_in_its_names():
    grid = {"to": ["ann@example.com", "bob@example.com", "Please write to eve@example.com\nat once"]}
    board = ae.sweep(lambda to: str.upper, CASES[:3], grid, redact=True, **ONCE)
    assert len(board.runs) == 3 and len(board.effects()) == 2
    assert not re.search(
        "ann|bob|eve@", repr([board, *board.runs, board.effects().to_dict()]).replace("cannot", "")
    )


@pytest.mark.parametrize(
    ("grid", "options", "words"),
    [
        ({}, {}, "grid must give"),
        (None, {}, "grid must give"),
        ({"prompt": [], "model": ["small"]}, {}, "has no values"),
        ({"prompt": "long", "model": ["small"]}, {}, "must be a list"),
        ({"prompt": ["long", "long"], "model": ["small"]}, {}, "two values"),
        ({"promt": ["long"], "model": ["small"]}, {}, "does not take the setting 'promt'. Did you mean"),
        ({"prompt": ["long"]}, {}, "missing a required argument: 'model'"),
        ({"prompt": range(30), "model": range(30)}, {}, "can have 500 variants"),
        (GRID, {"metric": "cost_usd", "stop_early": True}, "both bounds"),
        (GRID, {"metric": "exact_mach"}, "No scorer gives"),
        (GRID, {"resume": "abc"}, "resume must be"),
        (GRID, {"clustered_by": "topic"}, "no case has a value"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_call(grid, options, words):
    made = len(MADE)
    with pytest.raises(ae.OptionError, match=words):
        ae.sweep(make_agent, CASES, grid, **options)
    assert calls_since(made) == 0


def test_recorded_outcomes_need_a_small_share_of_the_calls(data):
    maths, coding = gsm8k(data), swe_bench(data)
    for new, old in itertools.permutations(maths.values(), 2):
        if new.mean() - old.mean() >= 0.125:
            verdicts, shares = zip(*(against_baseline(new, old, order) for order in range(6)))
            assert set(verdicts) == {"better"} and np.mean(shares) <= 0.15
    board, share = best_of(maths)
    assert board.contenders == ["175b_verification"] and share <= 0.12
    board, share = best_of(dict(list(coding.items())[::11][:12]))
    assert next(iter(coding)) in board.contenders and share <= 0.4


def test_looking_after_every_case_rarely_finds_a_difference_that_is_not_there():
    crossed = 0
    for seed in range(150):
        values, evidence = drawn([0.5] * 4, 200, seed).T.astype(float), Evidence(4)
        for case in range(0, 200, 2):
            evidence.add(values[case : case + 2], np.arange(2), 1)
            if evidence.against()[0] >= 1:
                crossed += 1
                break
    assert crossed <= 0.05 * 150


def test_an_interval_holds_at_every_look_and_agrees_with_the_test():
    missed = 0
    for seed in range(100):
        new, old = drawn([0.6, 0.45], 200, seed).astype(float)
        samples = [AnytimeSample((new - old)[:size], None, 1) for size in range(10, 200, 20)]
        ends = [sample.interval(-1, 1) for sample in samples]
        assert [low > 0 or high < 0 for low, high in ends] == [
            sample.p_value(1) < ALPHA for sample in samples
        ]
        missed += not all(low <= 0.15 <= high for low, high in ends)
    assert missed <= 5
