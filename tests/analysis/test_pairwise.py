"""A judge's choices between two runs."""

import _thread
import asyncio
import http.server
import itertools
import json
import random
import re
import signal
import threading
import time

import openai
import pytest

import agenteval_nb as ae


def run(outputs, name="run", **options):
    rows = [{"input": f"question {i}", "output": output} for i, output in enumerate(outputs)]
    return ae.evaluate_recorded(rows, name=name, **options)


def larger(input, first, second):
    return "tie" if first == second else "first" if first > second else "second"


def likes_good(prompt):
    first, second = ("good" in text for text in re.findall(r"Response [AB]:\n<.*\n(.*)", prompt))
    verdict = "TIE" if first == second else "WIN_A" if first else "WIN_B"
    return ae.JudgeResponse(f"I looked for goodness.\nVerdict: {verdict}", cost_usd=0.01)


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, *shown):
        self.calls.append(shown)
        return self.function(*shown)


def tally(found):
    return found.wins, found.ties, found.losses


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("other", "totals", "counts", "verdict"),
    [("alpaca-13b", [583, 704], (76, 1, 3), "better"), ("gpt35", [693, 638], (14, 22, 44), "worse")],
)
def test_vicunas_totals(data, other, totals, counts, verdict):
    questions, reviews = (
        lines(data / f"vicuna/{n}.jsonl") for n in ("question", f"review_{other}_vicuna-13b")
    )
    runs, grades = [], {}
    for side, name in enumerate([other, "vicuna-13b"]):
        rows = [
            {"input": q["text"], "output": a["text"], "grade": review["score"][side]}
            for q, a, review in zip(questions, lines(data / f"vicuna/answer_{name}.jsonl"), reviews)
        ]
        runs.append(ae.evaluate_recorded(rows, score_columns={"grade": (0, 10)}))
        grades |= {(row["input"], row["output"]): row["grade"] for row in rows}
    found = ae.pairwise(*runs[::-1], choose=lambda q, a, b: larger(q, grades[q, a], grades[q, b]), db=None)
    assert [each.score("grade") * 80 for each in runs] == pytest.approx(totals)
    assert (tally(found), found.verdict, found.consistency) == (counts, verdict, 1)
    assert found.win_rate == pytest.approx((counts[0] + counts[1] / 2) / 80)


@pytest.mark.parametrize(
    ("file", "both_right", "same_winner"),
    [
        ("Manual/ChatGPT_Vanilla", 5, 24),
        ("Manual/GPT-4_Vanilla", 33, 38),
        ("Natural/ChatGPT_Vanilla", 67, 71),
        ("Natural/Falcon_CoT", 14, 14),
        ("Natural/GPT-4_CoT", 90, 91),
        ("Natural/GPT-4_Rating", 87, 90),
        ("Natural/GPT-4_Vanilla", 93, 95),
        ("Natural/LLaMA2_Vanilla", 70, 79),
        ("Natural/PaLM2_Vanilla", 73, 80),
    ],
)
def test_llmbars_counts(data, file, both_right, same_winner):
    rows = {row["input"]: row for row in json.loads((data / f"llmbar/{file}.result.json").read_text())}

    def recorded(input, first, second):
        swapped = first != rows[input]["output_1"]
        winner = rows[input]["results"][-1][f"swap = {swapped}"]["winner"]
        return "tie" if winner is None else "first" if (winner == "2") == swapped else "second"

    right, wrong = (
        ae.evaluate_recorded(
            [{"input": q, "output": r[f"output_{pick(r['label'])}"]} for q, r in rows.items()]
        )
        for pick in (lambda label: label, lambda label: 3 - label)
    )
    found = ae.pairwise(right, wrong, choose=recorded, db=None)
    assert (found.wins, found.consistency * len(rows)) == (both_right, pytest.approx(same_winner))


def test_a_model_chooses_by_the_criteria_in_both_orders():
    judge = Counted(likes_good)
    new, old = run(["good and long"] * 15 + ["bad"] * 5), run(["bad"] * 18 + ["good"] * 2)
    found = ae.pairwise(new, old, judge, criteria="Goodness, as in {json: 1}.")
    assert (tally(found), found.verdict, bool(found)) == ((15, 3, 2), "better", True)
    assert found.win_rate == 0.825
    assert 0.5 < found.interval[0] < 0.825 < found.interval[1] < 1
    assert (found.consistency, found.longer_won, found.first_won) == (1, 1, 0.5)
    assert found.cost == pytest.approx(0.4)
    assert len(judge.calls) == 40
    assert all("Goodness, as in {json: 1}." in prompt for (prompt,) in judge.calls)
    assert "win rate 82% (" in repr(found)
    last = found.to_pandas().iloc[-1]
    assert list(last[["output", "baseline_output", "outcome", "new_first", "old_first"]]) == [
        *("bad", "good", "loss", "old", "old")
    ]
    assert "I looked for goodness" in last["reason"]
    mirrored = ae.pairwise(old, new, likes_good)
    assert (tally(mirrored), mirrored.verdict, bool(mirrored)) == ((2, 3, 15), "worse", False)


def test_a_judge_that_always_says_a_decides_nothing():
    found = ae.pairwise(run(["same"] * 20), run(["same"] * 20), lambda prompt: "Verdict: WIN_A")
    assert (tally(found), found.win_rate, found.verdict) == ((0, 20, 0), 0.5, "inconclusive")
    assert (found.consistency, found.first_won, found.longer_won) == (0, 1, None)
    assert found.interval[0] < 0.5 < found.interval[1]
    assert "orders agree on only 0%" in found.warnings[0]


def test_choose_gets_the_values_themselves_and_may_be_async():
    async def choose(input, first, second):
        await asyncio.sleep(0)
        return larger(input, first, second).upper()

    assert tally(ae.pairwise(run([10, 0, 0]), run([9, 0, -1]), choose=choose)) == (2, 1, 0)


def test_a_crashed_or_empty_answer_loses_without_a_judge():
    def agent(failing):
        return lambda question: 1 / 0 if question in failing else "" if question == failing[0] * 2 else "x"

    cases = [{"input": text} for text in ("a", "aa", "b", "c", "d")]
    new, old = (ae.evaluate(agent(failing), cases, attempts=1) for failing in (["a", "c"], ["b", "c"]))
    judge = Counted(larger)
    found = ae.pairwise(new, old, choose=judge)
    assert list(found.to_pandas()["outcome"]) == ["loss", "loss", "win", "tie", "tie"]
    assert judge.calls == [("d", "x", "x")] * 2


def test_the_judge_sees_the_whole_reply_without_reasoning_and_the_whole_conversation():
    judge = Counted(larger)
    new = run(["<think>hm</think>It is 4."], extract=r"\d")
    ae.pairwise(new, run(["No idea."], extract=r"\d"), choose=judge)
    assert ("question 0", "It is 4.", "No idea.") in judge.calls
    cases = [{"input": "hi", "turns": ["hi", "bye"]}]
    talks = [ae.evaluate(lambda messages, w=w: f"{w}{len(messages)}", cases, attempts=1) for w in "ab"]
    ae.pairwise(*talks, choose=judge)
    assert all(
        word in "".join(judge.calls[-1][1:]) for word in ("assistant: a1", "user: bye", "assistant: b1")
    )


@pytest.mark.parametrize(("failures", "verdict"), [(2, "better"), (20, "inconclusive"), (40, "inconclusive")])
def test_a_judge_that_fails_gives_neither_a_win_nor_a_tie(failures, verdict, tmp_path):
    def choose(input, first, second):
        return "neither" if int(input.split()[1]) < failures and first == 1 else larger(input, first, second)

    found = ae.pairwise(run([2] * 40), run([1] * 40), choose=choose)
    assert (tally(found), found.unjudged, found.verdict) == ((40 - failures, 0, 0), failures, verdict)
    assert (found.win_rate is None) == (failures == 40)
    assert "but returned &#39;neither&#39;" in found.save(tmp_path / "found.html").read_text()


def test_attempts_are_averaged_within_a_case():
    cases, answers = [{"input": f"q{i}"} for i in range(4)], iter([2, 2, 0] * 4)
    new = ae.evaluate(lambda question: next(answers), cases, attempts=3, concurrency=1)
    found = ae.pairwise(new, ae.evaluate(lambda question: 1, cases, attempts=1), choose=larger)
    assert (tally(found), found.win_rate, len(found.to_pandas())) == ((4, 0, 0), pytest.approx(2 / 3), 12)
    assert (found.verdict, found.p_value) == ("inconclusive", 0.125)


def test_clusters_are_the_unit():
    def of_documents(output, **options):
        rows = [{"input": f"q{i}", "output": output, "doc": f"d{i % 3}"} for i in range(30)]
        return ae.evaluate_recorded(rows, **options)

    new, old = of_documents(2), of_documents(1)
    assert ae.pairwise(new, old, choose=larger).verdict == "better"
    stated = ae.pairwise(new, old, choose=larger, clustered_by="doc")
    inherited = ae.pairwise(new, of_documents(1, clustered_by="doc"), choose=larger)
    assert (
        (stated.verdict, stated.p_value) == (inherited.verdict, inherited.p_value) == ("inconclusive", 0.25)
    )
    assert stated.interval[0] < 0.5
    assert list(stated.breakdown("doc")["win_rate"]) == [1, 1, 1]


def test_cases_are_paired_whatever_their_order_and_can_be_sampled():
    rows = [{"input": f"q{i}", "output": i} for i in range(30)]
    shuffled = random.Random(0).sample(rows[5:], 25)
    found = ae.pairwise(ae.evaluate_recorded(rows), ae.evaluate_recorded(shuffled), choose=larger, sample=10)
    assert tally(found) == (0, 10, 0)
    assert found.warnings == ["Left out, because they are only in this run: 5 cases."]


def test_a_budget_stops_it_without_a_verdict_and_a_resume_pays_only_for_the_rest():
    judge = Counted(likes_good)

    def judged(**options):  # the runs are made anew, as after a restart
        return ae.pairwise(run(["good"] * 30), run(["bad"] * 30), judge, concurrency=1, **options)

    partial = judged(max_cost=0.29)
    assert (partial.wins, partial.unjudged, partial.verdict) == (15, 15, "inconclusive")
    assert "15 of 30" in partial.warnings[0]
    whole = judged(resume=True)
    assert (whole.wins, whole.verdict, whole.experiment.id) == (30, "better", partial.experiment.id)
    assert (len(judge.calls), whole.cost) == (60, pytest.approx(0.6))


def test_a_resume_does_not_mix_judges_or_answers():
    new, old = run([2] * 10), run([1] * 10)

    def paid(input, first, second):
        return ae.JudgeResponse(larger(input, first, second), cost_usd=1)

    def contrary(input, first, second):
        return larger(input, second, first)

    partial = ae.pairwise(new, old, choose=paid, max_cost=5, concurrency=1)
    assert partial.wins == 3
    for others in ((run([3] * 10), old), (new, run([3] * 10))):
        with pytest.raises(ae.InputError, match="recorded answers differ"):
            ae.pairwise(*others, choose=paid, resume=partial)
    assert tally(ae.pairwise(new, old, choose=contrary, resume=partial)) == (0, 0, 10)


def test_other_criteria_are_asked_anew_and_may_name_metadata():
    rows = [{"input": f"q{i}", "policy": f"rule {i}"} for i in range(4)]
    new, old = (ae.evaluate_recorded([{**row, "output": said} for row in rows]) for said in ("good", "bad"))
    partial, judge = (
        ae.pairwise(new, old, likes_good, "Kindness.", max_cost=0.01, concurrency=1),
        Counted(likes_good),
    )
    found = ae.pairwise(new, old, judge, "It follows {policy}.", resume=True)
    assert (found.wins, len(judge.calls)) == (4, 8)
    assert sum("It follows rule 2." in prompt for (prompt,) in judge.calls) == 2
    assert found.experiment.id != partial.experiment.id


@pytest.fixture
def limited_client():
    """An SDK client of a loopback provider that judges, but refuses every third request."""
    numbers = itertools.count()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][0][
                "content"
            ]
            choice = {
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": likes_good(prompt).text},
            }
            usage = {"prompt_tokens": 1000, "completion_tokens": 0}
            reply = {"object": "chat.completion", "model": "gpt-4o-mini", "choices": [choice], "usage": usage}
            refused = next(numbers) % 3 == 1
            self.send_response(429 if refused else 200)
            self.send_header("content-type", "application/json")
            self.send_header("retry-after-ms", "10")
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": "Slow down."}} if refused else reply).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="k", max_retries=0
        ) as client:
            yield client
        server.shutdown()


def test_a_providers_limit_is_waited_out(limited_client):
    complete = ae.complete_with(limited_client, "gpt-4o-mini")
    found = ae.pairwise(run(["good"] * 6), run(["bad"] * 6), complete, price={"gpt-4o-mini": (1, 1)})
    assert (found.wins, found.verdict, found.cost) == (6, "better", pytest.approx(0.012))


def test_an_agent_that_a_provider_refused_does_not_lose(limited_client):
    complete, cases = (
        ae.complete_with(limited_client, "gpt-4o-mini"),
        [{"input": f"question {i}"} for i in range(3)],
    )
    prompt = ae.BATTLE.prompt(output="a", expected="b", input="c", extra=None)
    new = ae.evaluate(lambda question: complete(prompt) and 2, cases, attempts=1, concurrency=1, patience=0)
    found = ae.pairwise(new, run([1] * 3), choose=larger)
    assert (tally(found), found.unjudged) == ((2, 0, 0), 1)
    assert "a provider's limit" in found.warnings[0]


def test_failed_judgements_can_be_repeated():
    new, old, down = run(["good"] * 8), run(["bad"] * 8), Counted(lambda prompt: "question 3" in prompt)
    judge = Counted(lambda prompt: 1 / 0 if down(prompt) and len(down.calls) <= 16 else likes_good(prompt))
    assert ae.pairwise(new, old, judge).unjudged == 1
    assert ae.pairwise(new, old, judge, resume=True, rerun_errors=True).wins == 8
    assert len(judge.calls) == 18


def test_an_interrupt_shows_what_was_judged(capsys):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

    def choose(input, first, second):
        if input == "question 3" and first == 2:
            _thread.interrupt_main()
            time.sleep(1)
        return larger(input, first, second)

    with pytest.raises(KeyboardInterrupt):
        ae.pairwise(run([2] * 9), run([1] * 9), choose=choose, concurrency=1)
    shown = capsys.readouterr().err
    assert "3 won" in shown
    assert "3 of 9 pairs of answers judged. The same call with resume=True continues." in shown


def test_a_partial_run_gives_no_verdict():
    def paid(question):
        with ae.llm_call("model") as call:
            call.tokens(1_000_000, 0)
        return 2

    cases = [{"input": f"question {i}"} for i in range(30)]
    partial = ae.evaluate(paid, cases, attempts=1, concurrency=1, max_cost=20, price={"model": (1, 1)})
    found = ae.pairwise(partial, run([1] * 30), choose=larger)
    assert (found.wins, found.verdict) == (20, "inconclusive")
    assert "this run is partial" in found.warnings[0]


def test_the_judges_run_is_not_taken_for_an_agents():
    old, new = run(["bad"] * 3, "old"), run(["good"] * 3, "new", db=".agenteval/runs.db")
    found = ae.pairwise(new, old, likes_good)
    assert ae.last_results().id == ae.load().id == new.id
    stored = ae.load(id=found.experiment.id)
    assert (stored.name, stored.experiment.pairwise_of) == ("pairwise: new against old", [new.id, old.id])
    assert (stored.pass_rate, stored.score("pairwise")) == (None, 1)
    with pytest.raises(ae.InputError, match="not an agent's answers"):
        ae.pairwise(stored, old, likes_good)


def test_a_stored_judging_says_what_it_is_and_gives_its_verdict_back_for_free():
    old, new, judge = run(["bad"] * 6, "old"), run(["good"] * 6, "new"), Counted(likes_good)
    stored = ae.load(id=ae.pairwise(new, old, judge).experiment.id)
    assert f"choices between runs {new.id} and {old.id}" in repr(stored)
    assert "pass_on" not in stored.report()
    again = ae.pairwise(new, old, judge, resume=stored)
    assert (again.verdict, again.wins, len(judge.calls)) == ("better", 6, 12)


def test_progress_counts_the_pairs_judged_and_the_judges_errors(capsys):
    def choose(input, first, second):
        return 1 / 0 if input == "question 0" else larger(input, first, second)

    old, new = run([1] * 5), run([2] * 5)
    ae.pairwise(new, old, choose=choose, progress=True)
    assert capsys.readouterr().err.rstrip().endswith("(4 judged, 1 scorer error)")


@pytest.mark.parametrize(("text", "redact"), [("sk-" + "a1B2" * 12, False), ("ann@example.com", True)])
def test_a_placeholder_is_never_judged(text, redact, tmp_path):
    live, old = run([f"good {text}", "good"], redact=redact), run([f"bad {text}", "bad"])
    judge = Counted(likes_good)
    found = ae.pairwise(ae.load(live.save(tmp_path / "new.json")), old, judge)
    assert (found.wins, found.unjudged, len(judge.calls)) == (1, 1, 2)
    assert "masked or redacted" in found.warnings[0]
    found = ae.pairwise(live, old, judge, db=tmp_path / "runs.db")
    assert found.wins == 2
    assert sum(f"good {text}" in prompt for (prompt,) in judge.calls) == 2
    assert text not in repr(found) + found.to_pandas().to_csv() + found.save(tmp_path / "a.html").read_text()
    assert text.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*"))


def test_the_explorer_lists_every_case():
    found = ae.pairwise(run(["good", "bad", "bad"]), run(["bad", "good", "bad"]), likes_good)
    explorer = found.explore()
    assert list(explorer.selection["case_id"]) == [2, 1, 3]
    explorer.change = "fixed"
    assert list(explorer.selection["output"]) == ["good"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs complete"),
        ({"complete": likes_good, "choose": larger}, "takes the place of"),
        ({"choose": likes_good}, r"function of \(input, first, second\)"),
        ({"complete": likes_good, "criteria": " "}, "criteria must be text"),
        ({"complete": likes_good, "criteria": "Close to {expected}"}, "no reference"),
        ({"choose": larger, "pass_on": "x"}, "does not apply here"),
        ({"choose": larger, "clustered_by": "doc"}, "no case has a value"),
        ({"choose": larger, "old": [1]}, "got a list"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ae.InputError, match=message):
        ae.pairwise(**{"new": run(["a"]), "old": run(["b"]), **arguments})


def test_runs_that_cannot_be_judged_are_refused():
    with pytest.raises(ae.InputError, match="share no case"):
        ae.pairwise(run(["a"]), ae.evaluate_recorded([{"input": "other", "output": "b"}]), choose=larger)
    graded = ae.evaluate_recorded([{"input": "question 0", "grade": 1}], score_columns=["grade"])
    with pytest.raises(ae.InputError, match="no answers to judge"):
        ae.pairwise(run(["a"]), graded, choose=larger)
