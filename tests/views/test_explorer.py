"""The explorer's data side and its traits, without a browser."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from views import sample_runs
from views.sample_runs import KEY

import agenteval_nb as ae
from agenteval_nb.model.span import Span
from agenteval_nb.store.labels import RunLabels
from agenteval_nb.views.explorer.comparison_source import ComparisonSource
from agenteval_nb.views.explorer.run_source import RunSource
from agenteval_nb.views.explorer.texts import Cutter


@pytest.fixture(scope="module")
def shop():
    return sample_runs.shop()


def asker(results):
    source = RunSource(results._tables, RunLabels(results._record, None))
    return lambda op, **fields: json.loads(json.dumps(source.answer({"op": op, **fields}), allow_nan=False))


def everything(results):
    ask = asker(results)
    overview = ask("overview")
    replies = [overview, *map(ask, ("groups", "slices", "flaky", "draw", "labelled", "report"))]
    replies += [ask("trials", status="all", sort=sort) for sort, _ in overview["sorts"]]
    replies += [ask("breakdown", by=by) for by in overview["columns"]]
    ids = [trial.id for trial in results.trials[:6]]
    return replies + [ask("trial", id=id) for id in ids] + [ask("pair", left=ids[0], right=id) for id in ids]


@given(
    status=st.sampled_from(["failures", "all", "passed"]),
    tag=st.sampled_from([None, "refund", "status"]),
    region=st.sampled_from([None, "north", "south"]),
    search=st.sampled_from(["", "LOST", "order 1", "(", "é"]),
)
def test_the_list_and_the_selection_are_what_pandas_would_pick(shop, status, tag, region, search):
    frame, explorer = shop.to_pandas(), shop.explore()
    texts = (frame.input + "\n" + frame.expected + "\n" + frame.output).str.lower()
    wanted = frame[
        frame.status.isin({"failures": ["failed"], "all": ["failed", "passed"]}.get(status, [status]))
        & frame.tags.map(lambda tags: tag in (None, *tags))
        & ((frame.region == region) | (region is None))
        & texts.str.contains(search.lower(), regex=False)
    ].sort_values("latency_ms", ascending=False, kind="stable")
    where = {"region": region} if region else {}
    filters = {"status": status, "tag": tag, "where": where, "search": search, "sort": "latency"}
    for name, value in filters.items():
        setattr(explorer, name, value)
    assert explorer.selection.trial_id.tolist() == wanted.trial_id.tolist()
    ask = asker(shop)
    pages = [ask("trials", offset=offset, **filters) for offset in range(0, len(wanted), 50)]
    assert [row["id"] for page in pages for row in page["rows"]] == wanted.trial_id.tolist()


@pytest.mark.parametrize("by", ["tag", "region", "tool", "attempt"])
def test_the_breakdown_has_the_frames_figures(shop, by):
    frame, reply = shop.breakdown(by), asker(shop)("breakdown", by=by)
    assert reply["labels"] == list(map(str, frame.index))
    cells = {metric["scorer"]: np.array([c[:4] for c in metric["cells"]]) for metric in reply["metrics"]}
    assert np.allclose(cells[None], frame[["pass_rate", "ci_low", "ci_high", "cases"]], atol=1e-4)
    assert np.allclose(cells["judge"][:, 0], frame.judge, atol=1e-4)


def test_ranges_of_a_number_hold_each_trial_once(shop):
    ask = asker(shop)
    labels = ask("breakdown", by="cost_usd")["labels"]
    assert labels[:2] == ["up to 0.012", "over 0.012, up to 0.024"]
    sizes = [ask("trials", status="all", where={"cost_usd": label})["total"] for label in labels]
    assert sum(sizes) == 180 and sizes == pytest.approx([36] * 5, abs=3)


@pytest.mark.parametrize(
    ("trait", "value", "said"),
    [
        ("tag", "refnud", "Did you mean 'refund'"),
        ("view", "flakey", "Did you mean 'flaky'"),
        ("status", "fail", "no status"),
        ("scorer", "jugde", "Did you mean 'judge'"),
        ("where", {"regoin": "north"}, "Did you mean 'region'"),
        ("where", {"region": "east"}, "no region 'east'"),
        ("sort", "size", "no sort"),
        ("group", "x", "no failure group"),
        ("slice", "x", "no slice"),
        ("trial_id", 999, "no trial"),
    ],
)
def test_a_name_that_the_run_lacks_is_refused_and_changes_nothing(shop, trait, value, said):
    explorer = shop.explore()
    with pytest.raises(ae.InputError, match=said):
        setattr(explorer, trait, value)
    assert len(explorer.selection) == len(shop.failures())


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["tag", "all", "new"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["tags", "x"]), inner),
    max_leaves=3,
)
FIELDS = ["id", "by", "offset", "status", "search", "where", "sort", "left", "side", "scorer", "self", "tag"]
FIELDS += ["edits", "group", "holding", "cell", "skipped"]


@given(fields=st.dictionaries(st.sampled_from(FIELDS), JUNK, max_size=2))
def test_any_request_gets_a_reply(shop, fields):
    for source in (RunSource(shop._tables), ComparisonSource(shop.compare(shop)._paired)):
        for op in source.operations:
            assert json.dumps(source.answer({"op": op, **fields}), allow_nan=False)
        for wrong in (fields, [], {"op": "answer"}, {"op": ["trial"]}):
            assert "needs an op" in source.answer(wrong)["error"]


def test_no_reply_holds_a_secret():
    replies = everything(sample_runs.hostile())
    assert not any("error" in reply for reply in replies)
    assert KEY[3:] not in json.dumps(replies) and "[SECRET]" in json.dumps(replies)


def test_a_secret_is_masked_even_where_a_text_is_cut():
    for padding in (60, 150, 5320, 30_000):
        results = sample_runs.hostile(f"{'x' * padding} {KEY} {'y' * 2655}")
        assert KEY[3:9] not in json.dumps(everything(results))


@pytest.mark.parametrize(
    "output", ["a", 3, ["x"], {"api_key": "hunter2-hunter2"}, None, b"\xff", "ok \ud83d", 2**70, np.nan]
)
def test_any_output_is_shown_and_saved(output, tmp_path):
    cases = [{"input": {"q": output}, "expected": "b", "metadata": {"m": output}}, {"input": "unscored"}]
    results = ae.evaluate(lambda question: output, cases, progress=False)
    assert not any("error" in reply for reply in everything(results))
    assert "hunter2" not in results.save(tmp_path / "report.html").read_text()


def test_runs_with_nothing_to_show_still_open(shop, tmp_path):
    unscored = ae.evaluate(str.upper, [{"input": "a", "tags": ["t"]}], progress=False)
    for results in (unscored, shop.where(status="error")):
        for view in ("failures", "breakdown", "flaky", "label"):
            assert len(results.explore(view).selection) == 0
        assert asker(results)("draw")["tally"]["labelled"] == 0
        assert "No pass rate" in results.save(tmp_path / "report.html").read_text()
    same = sample_runs.no_failures()
    assert len(same.compare(same).explore().selection) == 0
    assert "Inconclusive" in same.compare(same).save(tmp_path / "comparison.html").read_text()


@given(st.text("ab 1.\n", max_size=60), st.text("ab 1.\n", max_size=60))
def test_marked_pieces_make_up_both_texts_and_mark_a_difference(one, other):
    left, right = Cutter(1000).marked(one, other)
    assert ["".join(text for text, _ in side) for side in (left, right)] == [one, other]
    assert any(differs for _, differs in left + right) == (one != other)


def test_a_cut_never_hides_where_long_texts_differ():
    detail = asker(sample_runs.long_output())("trial", id=1)
    assert detail["cut"] and len(json.dumps(detail)) < 20_000
    assert [text for text, differs in detail["actual"] if differs] == ["quince"]


def test_laying_out_json_keeps_numbers_as_written():
    assert Cutter(100).json('{"a":1.5}') == '{\n  "a": 1.5\n}'
    assert Cutter(100).json('{"a":1.50,"b":1e999}') == '{"a":1.50,"b":1e999}'


def test_the_draw_is_blind_and_its_tally_is_the_calibration():
    results = sample_runs.shop()
    ask, drawn = asker(results), []
    for _ in range(40):
        trial = ask("draw")["trial"]
        assert not {"status", "scores", "why", "metadata"} & set(trial)
        assert not any(differs for _, differs in trial["actual"])
        ask("label", id=trial["id"], passed="shipped" in trial["actual"][0][0])
        drawn.append(trial["id"])
    assert len(set(drawn)) == 40 and drawn != sorted(drawn)
    tally, calibration = ask("draw")["tally"], results.calibrate("judge")
    assert tally["scorer"]["corrected"]["range"] == [calibration.corrected_rate, *calibration.interval]


def test_a_comparisons_selection_is_its_frames():
    comparison = sample_runs.hard(2).compare(sample_runs.hard(1))
    explorer = comparison.explore()
    assert explorer.selection.change.tolist() == ["broken"] + ["fixed"] * len(comparison.fixed)
    explorer.change = "fixed"
    assert explorer.selection.drop(columns="change").equals(comparison.fixed)


def test_public_runs_show_their_published_figures(data):
    airline = sample_runs.tau_bench(data)
    assert not any("error" in reply for reply in everything(airline))
    ask = asker(airline)
    assert (ask("overview")["header"]["lead"], ask("flaky")["total"]) == ("42%", round(50 * (0.72 - 0.20)))
    detail = ask("trial", id=1)
    assert [at for said in detail["messages"] for at in said["steps"]] == list(range(detail["step_count"]))
    assert asker(sample_runs.gsm8k(data, "175b_finetuning"))("trials")["total"] == 1319 - 458


def test_a_column_of_many_numbers_has_the_same_true_ranges_in_runs_and_comparisons(tmp_path):
    rows = [{"input": n, "expected": 1, "output": 0, "p": 0.1004 + n / 1000, "n": n} for n in range(20)]
    old, new = (ae.evaluate_recorded([{**row, "output": output} for row in rows]) for output in (1, 0))
    run, comparison = old.explore(), new.compare(old).explore()
    run.status, run.where = "all", {"p": "up to 0.103"}
    comparison.where = run.where
    assert run.selection["p"].max() <= 0.103 and len(comparison.selection) == len(run.selection) == 3
    run.where = {"n": 3}
    assert run.selection["n"].tolist() == [3]
    assert "up to 0.103" in new.compare(old).save(tmp_path / "comparison.html").read_text()


def test_a_finished_step_of_unknown_length_is_a_mark_on_the_timeline():
    results = sample_runs.no_failures()
    results.trials[0].spans = (
        Span("tool", "from the wire", start=0),
        Span("tool", "hung", "running", start=0),
        Span("llm", "model", start=50, end=100),
    )
    assert [step["bar"] for step in asker(results)("trial", id=1)["steps"]] == [[0, 0], [0, 1], [0.5, 0.5]]


def test_a_tag_that_reads_like_having_none_can_be_filtered_by():
    tags = [["(untagged)"], [], ["other"]]
    rows = [{"input": str(n), "expected": "a", "output": "b", "tags": own} for n, own in enumerate(tags)]
    results = ae.evaluate_recorded(rows)
    assert [row["id"] for row in asker(results)("trials", tag="(untagged)")["rows"]] == [1, 2]
    assert [trial.id for trial in results.where(tag="(untagged)").trials] == [1, 2]
