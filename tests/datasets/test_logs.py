"""Logs of Inspect AI and promptfoo, and Langfuse's exports."""

import json
import statistics

import pytest
from sample_logs import (
    inspect_log,
    inspect_sample,
    langfuse_trace,
    promptfoo_log,
    promptfoo_result,
    with_stated_size,
    write_archive,
)

import agenteval_nb as ae

each = pytest.mark.parametrize
WHOLE = inspect_log(inspect_sample(2, 2), inspect_sample(1, 2, "I"), inspect_sample(1), inspect_sample(2))


@pytest.fixture
def opened(write):
    return lambda log: ae.load(write("log.json", json.dumps(log)))


def tokens(results):
    spans = [span for trial in results.trials for span in trial.spans]
    return sum(span.input_tokens or 0 for span in spans), sum(span.output_tokens or 0 for span in spans)


@each("form", ["json", "deflate", "zstandard"])
def test_an_inspect_log_has_its_scores_attempts_steps_and_tokens(opened, tmp_path, form):
    path = write_archive(tmp_path / "log.eval", WHOLE, zstandard=form == "zstandard")
    results = opened(WHOLE) if form == "json" else ae.load(path)
    assert [(t.case_id, t.attempt, t.passed) for t in results.trials] == [
        (1, 1, True),
        (1, 2, False),
        (2, 1, True),
        (2, 2, True),
    ]
    trial, run = results.trials[0], results.experiment
    assert (trial.output, trial.expected, trial.latency_ms, len(trial.transcript)) == (
        "Lima",
        "Lima",
        2000,
        4,
    )
    assert [(s.name, s.arguments, s.output) for s in trial.tool_calls] == [
        ("find", {"city": "Lima"}, "found")
    ]
    assert "Capital of Peru?" in trial.spans[0].input and tokens(results) == (440, 20)
    assert [span.role for span in trial.side_spans] == ["judge"]
    assert (run.name, run.model, run.created_at[:19]) == ("capitals", "lab/m", "2025-01-01T00:00:00")
    assert ae.load(results.save(tmp_path / "run.json")).pass_rate == 0.75
    assert results.rescore([ae.contains], pass_on=["contains"]).pass_rate == 1


def test_a_sample_that_failed_counts_and_an_unfinished_log_is_partial(tmp_path):
    failed = inspect_sample(1, 2, scores=None, error={"message": "KeyError('x')"})
    cancelled = inspect_sample(2, scores=None, error={"message": "CancelledError()"})
    log = inspect_log(inspect_sample(1), failed, cancelled, status="started")
    results = ae.load(write_archive(tmp_path / "log.eval", log, "_journal/start.json"))
    assert (results.pass_rate, results.counts["error"], bool(results)) == (0.5, 1, False)
    assert "2 of 4 trials" in results.report()
    lacking = {**WHOLE, "samples": WHOLE["samples"][1:]}
    assert "3 of 4 trials" in ae.load(write_archive(tmp_path / "log.eval", lacking)).report()


def test_graded_scores_do_not_become_a_pass_rate(opened):
    results = opened(inspect_log(inspect_sample(1, value={"stars": 4, "tone": "warm"})))
    (trial,) = results.trials
    assert (results.pass_rate, trial.score("match.stars").value) == (None, 4)
    assert trial.metadata == {"match.tone": "warm"}


def test_damaged_and_oversize_logs_are_refused(tmp_path, write, opened):
    def archive(**options):
        return write_archive(tmp_path / "log.eval", WHOLE, **options)

    for make, words in [
        (lambda: write("cut.eval", archive().read_bytes()[:300]), "damaged"),
        (lambda: archive(header="other.json"), "no header.json"),
        (lambda: with_stated_size(archive(), 3 * 10**9), "the limit is 2,000,000,000"),
        (lambda: with_stated_size(archive(), 10), r"samples/2_epoch_1.json.*damaged"),
        (lambda: with_stated_size(archive(zstandard=True), 10), "damaged"),
    ]:
        with pytest.raises(ae.InputError, match=words):
            ae.load(make())
    for log, words in [
        (inspect_log(), "no samples"),
        ({"results": [{"input": "q"}]}, "log.json"),
        (inspect_log(inspect_sample(1, epoch="x")), "sample 1: epoch"),
        (inspect_log(inspect_sample(1), inspect_sample(1)), "twice"),
        (promptfoo_log(promptfoo_result(), promptfoo_result(vars=3)), "result 2: vars"),
    ]:
        with pytest.raises(ae.InputError, match=words):
            opened(log)


def test_promptfoo_tells_errors_from_failures_and_models_apart(opened, write):
    crash = {"success": False, "error": "HTTP 500", "failureReason": 2, "gradingResult": None}
    rows = [
        promptfoo_result(),
        promptfoo_result(city="Rome"),
        promptfoo_result("openai:b", success=False),
        promptfoo_result("openai:b", "Rome", **crash),
    ]
    results = opened(promptfoo_log(*rows))
    assert [trial.status for trial in results.trials] == ["passed", "failed", "passed", "error"]
    trial = results.trials[1]
    assert (trial.input, trial.expected, trial.score("equals").value) == ("Say Lima", "Lima", 0)
    assert trial.metadata == {"model": "openai:b", "prompt": "Say {{city}}"}
    assert (results.cost, tokens(results)) == (2, (40, 20))
    assert results.breakdown("model")["pass_rate"].to_dict() == {"openai:a": 1, "openai:b": 0}
    assert "breakdown('model')" in results.report() and "breakdown('prompt')" not in results.report()
    assert ae.load(write("log.jsonl", "\n".join(map(json.dumps, rows)))).pass_rate == 0.5


def test_promptfoo_runs_with_other_prompts_are_compared_test_by_test(opened):
    old = opened(promptfoo_log(promptfoo_result()))
    call = {"type": "function", "function": {"name": "wipe", "arguments": "{}"}}
    other = {"prompt": {"raw": "Lima!"}, "response": {"output": [call]}}
    new = opened(promptfoo_log(promptfoo_result(success=False, **other)))
    assert len(new.compare(old).broken) == 1 and new.trials[0].tool_calls[0].name == "wipe"


def test_an_agent_run_on_promptfoo_cases_is_not_given_the_reference(opened):
    log = opened(promptfoo_log(promptfoo_result(vars={"city": "Lima", "expected": "Peru"}, testCase={})))
    [trial] = ae.evaluate(lambda given: given, log.cases, attempts=1).trials
    assert (trial.output, trial.expected) == ({"city": "Lima"}, "Peru")


@each("wrap", [dict, lambda trace: {"data": [trace]}, lambda trace: [trace]])
def test_a_langfuse_trace_has_its_steps_and_scores(write, wrap):
    results = ae.load_traces(write("t.json", json.dumps(wrap(langfuse_trace()))))
    (trial,) = results.trials
    assert (trial.input, trial.output, trial.latency_ms) == ("Capital of Peru?", "Lima", 2000)
    assert {span.name: span.cached_tokens for span in trial.spans} == {"m": 90, "find": None}
    assert (tokens(results), trial.cost_usd) == ((100, 5), 0.5)
    assert (trial.score("stars").value, trial.score("tone")) == (4, None)


def test_langfuse_observations_alone_errors_and_bare_ids(write):
    lines = "\n".join(map(json.dumps, langfuse_trace()["observations"]))
    assert len(ae.load_traces(write("t.jsonl", lines)).trials[0].spans) == 2
    assert ae.load_traces(write("t.json", json.dumps(langfuse_trace("ERROR")))).trials[0].status == "error"
    with pytest.raises(ae.InputError, match="its observations are not in the file"):
        ae.load_traces(write("t.json", json.dumps({**langfuse_trace(), "observations": ["a"]})))


@each(
    "name, size, calls, accuracy, error",
    [
        ("inspect/browser.json", (1, 1), 4, 1, 0),
        ("inspect/log_streaming.eval", (2, 4), 0, 0.75, 0.25),
        ("inspect/mmlu-summary-choices.eval", (1, 1), 0, 0, 0),
        ("inspect/popularity_cancelled.json", (3, 3), 0, 0.6667, 0.3333),
        ("inspect/popularity_unscored.eval", (10, 10), 0, None, None),
        ("inspect/retry_zstd.eval", (1, 1), 0, None, None),
        ("inspect-scout/theory-of-mind.eval", (100, 100), 0, 0.83, 0.0378),
    ],
)
def test_inspects_recorded_figures(data, name, size, calls, accuracy, error):
    results = ae.load(data / "logs" / name)
    assert (len(results.cases), len(results.trials)) == size
    assert sum(len(trial.tool_calls) for trial in results.trials) == calls
    assert results.pass_rate == pytest.approx(accuracy, abs=1e-4)
    if error:
        means = list(results.to_pandas("cases")["pass_rate"])
        assert statistics.stdev(means) / len(means) ** 0.5 == pytest.approx(error, abs=1e-4)


def test_promptfoos_recorded_figures(data):
    results = ae.load(data / "logs/promptfoo/multiplication.json")
    assert [results.counts[status] for status in ("passed", "failed", "error")] == [178, 186, 0]
    assert all(trial.passed == (str(trial.expected) in trial.output) for trial in results.trials)
    assert (len(results.cases), len(results.breakdown("model")), tokens(results)) == (7, 52, (273, 65 + 4785))


@each(
    "name, calls, counted, tools, scores",
    [
        ("google-gemini-2025-08-01", 1, (6, 2055), 0, [0.1, 0]),
        ("koog-2025-08-26", 2, (215, 125), 2, [None, None]),
        ("openai-agents-2025-09-30", 2, (140, 44), 1, [0, 0.8]),
        ("pydantic-ai-tools-2025-12-04", 4, (1315, 209), 3, [None, None]),
    ],
)
def test_langfuses_recorded_figures(data, name, calls, counted, tools, scores):
    results = ae.load_traces(data / f"logs/langfuse/{name}.json")
    (trial,) = results.trials
    assert (len(trial.spans), tokens(results), len(trial.tool_calls)) == (calls + tools, counted, tools)
    assert [getattr(trial.score(each), "value", None) for each in ("hallucination", "toxicity")] == scores


def test_opening_a_log_leaves_the_last_results_alone(opened):
    own = ae.evaluate(str, [{"input": "a", "expected": "a"}])
    assert opened(WHOLE).id != own.id == ae.last_results().id
