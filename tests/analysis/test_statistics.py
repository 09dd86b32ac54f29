import itertools

import numpy as np
import pytest
from benchmarks.simulations import (
    clustered,
    compared,
    graded_coverage,
    interval_coverage,
    recorded,
    shapes,
    slices_found,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agenteval_nb.analysis.intervals import wilson
from agenteval_nb.analysis.significance import excess_p, holm, sign_flip_p


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=11), st.sampled_from([6, 7, 12]))
def test_the_sign_flip_test_equals_enumeration(steps, attempts):
    sums = np.abs(np.array(list(itertools.product([1, -1], repeat=len(steps)))) @ steps)
    assert sign_flip_p(np.array(steps) / attempts) == pytest.approx(
        (sums >= abs(sum(steps))).mean(), abs=1e-12
    )


@pytest.mark.parametrize("size", [12, 300, 20_000])
def test_the_sign_flip_test_on_graded_scores(size):
    chance = np.random.default_rng(size)
    differences = chance.normal(0.3 / size**0.5, 0.2, size)
    flipped = np.abs([chance.choice([-1, 1], size) @ differences for _ in range(4000)])
    assert sign_flip_p(differences) == pytest.approx((flipped >= abs(differences.sum())).mean(), abs=0.025)


@given(st.integers(1, 400), st.data())
def test_wilson_and_fisher_equal_scipy(total, data):
    hits, size = data.draw(st.integers(0, total)), data.draw(st.integers(1, total))
    assert wilson(hits / total, total) == pytest.approx(
        stats.binomtest(hits, total).proportion_ci(method="wilson")
    )
    inside = data.draw(st.integers(max(0, size + hits - total), min(size, hits)))
    if inside > size * hits / total:
        assert excess_p(inside, size, hits, total) == pytest.approx(
            stats.hypergeom.sf(inside - 1, total, hits, size)
        )


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.5])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_intervals_cover():
    cells = itertools.product([10, 100], [0.5, 0.9], [1, 5])
    assert np.mean([interval_coverage(*cell, runs=60) for cell in cells]) >= 0.93


def test_identical_agents_seldom_get_a_verdict():
    assert np.mean([compared(100, 0.7, attempts, runs=60)[0] for attempts in (1, 5)]) <= 0.05


def test_graded_intervals_cover_and_are_near_students(data):
    found = shapes(data)
    assert graded_coverage(found["normal"], 50, runs=200)[2] <= 1.3
    for name in ("lognormal", "MQM Human-B.0"):
        assert graded_coverage(found[name], 100, runs=400)[0] >= 0.93


@pytest.mark.parametrize("kind", ["passes", "graded"])
def test_clusters_keep_intervals_and_verdicts_honest(kind):
    covered, false = clustered([10] * 10, kind, runs=60)
    assert covered >= 0.9 and false <= 0.1


def test_slices_are_found_only_when_they_are_there():
    assert slices_found(200, 0, runs=100)[0] <= 0.05
    assert slices_found(400, 0.4, runs=50)[1] >= 0.9


def test_a_slice_is_reported_once_and_a_pair_only_if_it_is_the_cause():
    chance = np.random.default_rng(1)
    lang, topic, size = (
        chance.choice(["en", "de", "fr"], 3000),
        chance.choice(list("abcd"), 3000),
        chance.random(3000),
    )
    columns = {"category": topic, "copy": topic, "lang": lang, "size": size}

    def found(weak):
        return (
            recorded((chance.random(3000) < 0.9 - 0.5 * weak)[:, None], **columns).slices()["slice"].tolist()
        )

    assert found(topic == "b") == ["tag = b"]
    assert [set(name.split(" and ")) for name in found((topic == "b") & (lang == "de"))] == [
        {"tag = b", "lang = de"}
    ]
    assert [name[:10] for name in found(size > np.quantile(size, 0.75))] == ["size > 0.7"]
