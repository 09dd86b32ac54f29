"""Plotly figures: the right numbers, a size that does not grow, and users' text as text."""

import numpy as np
import pytest
from views import sample_runs

import agenteval_nb as ae


@pytest.fixture(scope="module")
def shop():
    return sample_runs.shop()


def ends(trace, axis):
    values, errors = np.array(trace[axis]), trace[f"error_{axis}"]
    return np.stack([values, values - errors.arrayminus, values + errors.array], axis=1)


def test_dots_and_intervals_are_the_frames(shop):
    frame, figure = shop.breakdown("region").sort_values("pass_rate"), shop.plot.breakdown("region")
    assert list(figure.layout.yaxis.ticktext) == list(frame.index)
    assert np.allclose(ends(figure.data[0], "x"), frame[["pass_rate", "ci_low", "ci_high"]])
    figure = shop.plot.scores()
    frame = shop.metrics().loc[list(figure.layout.yaxis.ticktext)]
    assert np.allclose(ends(figure.data[0], "x"), frame[["mean", "ci_low", "ci_high"]])


def test_histograms_count_every_trial_by_outcome_and_name_their_unit(shop):
    for figure, unit in ((shop.plot.latency(), "Milliseconds"), (shop.plot.cost(), "US dollars")):
        assert {bar.name: sum(bar.y) for bar in figure.data} == {"passed": 129, "did not pass": 51}
        assert len({bar.marker.pattern.shape for bar in figure.data}) == 2
        assert unit in figure.layout.xaxis.title.text


@pytest.mark.parametrize("costs", [[0.0], [0.5], [0.0, 1.0], [1e-6, 0.3, 7.0], [0.1, None]])
def test_a_histogram_of_odd_values_loses_none(costs):
    rows = [{"input": n, "expected": "a", "output": "a", "cost_usd": cost} for n, cost in enumerate(costs)]
    figure = ae.evaluate_recorded(rows).plot.cost()
    assert sum(figure.data[0].y) == len(costs) - costs.count(None)
    assert ("unknown for 1 trial" in figure.layout.title.text) == (None in costs)


def test_what_is_unknown_is_said_and_not_drawn_as_zero():
    plot = sample_runs.right_to_left().plot
    for figure in (plot.cost(), plot.latency()):
        assert not figure.data and "Unknown" in figure.layout.title.text


def test_figures_do_not_grow_with_the_run():
    for results in (sample_runs.many_tags(), sample_runs.shop(1500)):
        plot = results.plot
        for figure in (plot.scores(), plot.breakdown(), plot.latency(), results.compare(results).plot()):
            assert len(figure.to_json()) < 12_000


def test_users_text_is_neither_tags_nor_maths_nor_secret():
    results = sample_runs.hostile(f"<a href=x>$1$ {sample_runs.KEY}")
    board = ae.leaderboard({results.name: results, "other": results})
    for figure in (
        results.plot.scores(),
        results.plot.breakdown(),
        results.compare(results).plot(),
        board.plot(),
    ):
        text = str(figure.to_dict())
        assert "&lt;a href" in text
        assert not any(raw in text for raw in ("<a href", "$1$", sample_runs.KEY))


def test_a_comparison_is_drawn_in_points():
    comparison = sample_runs.hard(2).compare(sample_runs.hard(1))
    first = ends(comparison.plot().data[0], "x")[0]
    assert np.allclose(first, np.array([comparison.delta, *comparison.interval]) * 100)


def test_a_leaderboard_sets_quality_against_cost_and_joins_the_best():
    def run(rate, cost):
        rows = [{"input": n, "expected": "a", "output": "ab"[n >= rate], "cost_usd": cost} for n in range(10)]
        return ae.evaluate_recorded(rows)

    runs = {"cheap": run(5, 0.01), "wasteful": run(4, 0.02), "best": run(9, 0.05)}
    frontier, dots = ae.leaderboard(runs).plot().data
    assert np.allclose([frontier.x, frontier.y], [[0.01, 0.05], [0.5, 0.9]])
    assert np.allclose([dots.x, dots.y], [[0.05, 0.01, 0.02], [0.9, 0.5, 0.4]])
    unpriced = ae.leaderboard({**runs, "unpriced": run(7, None)}).plot()
    assert len(unpriced.data[0].x) == 4 and "unknown for 1 run" in unpriced.layout.title.text


def test_history_is_drawn_in_order_of_time(tmp_path):
    runs = [sample_runs.shop(cases, db=tmp_path / "runs.db") for cases in (4, 9, 20)]
    (line,) = ae.plot_history(ae.history(tmp_path / "runs.db")).data
    assert np.allclose(ends(line, "y"), [[run.pass_rate, *run.interval] for run in runs])
    with pytest.raises(ae.InputError, match=r"history\(db\)"):
        ae.plot_history("runs.db")
