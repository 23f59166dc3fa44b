"""Tests of the distance functions for vectors and histograms."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from podoba_core.vision.distance.vectors import (
    compute_chi_squared_distances,
    compute_euclidean_distances,
    compute_intersection_distances,
    compute_manhattan_distances,
    compute_minkowski_distances,
    compute_paired_intersection_distances,
    compute_symmetric_kl_divergences,
)

QUERY = np.array([[0.5, 0.5, 0]])
NEAR_CANDIDATE = np.array([[0.5, 0.25, 0.25]])
FAR_CANDIDATE = np.array([[0.2, 0.1, 0.7]])


@pytest.fixture
def histograms():
    return np.random.default_rng(0).dirichlet(np.ones(6), 4)


@pytest.mark.parametrize(
    ("distance_function", "candidate", "expected"),
    [
        (compute_manhattan_distances, FAR_CANDIDATE, 1.4),
        (compute_euclidean_distances, FAR_CANDIDATE, 0.74**0.5),
        (compute_intersection_distances, NEAR_CANDIDATE, 0.25),
        (compute_chi_squared_distances, NEAR_CANDIDATE, (1 / 12 + 1 / 4) / 2),
    ],
)
def test_distance_of_small_histograms_matches_formula(distance_function, candidate, expected):
    assert distance_function(QUERY, candidate)[0, 0] == pytest.approx(expected)


def test_paired_intersection_of_small_histograms_matches_formula():
    assert compute_paired_intersection_distances(QUERY, FAR_CANDIDATE)[0] == pytest.approx(0.7)


def test_paired_intersection_with_contained_histogram_is_zero():
    assert compute_paired_intersection_distances(QUERY, QUERY / 2)[0] == 0


def test_weighted_minkowski_distances_match_scipy(histograms):
    weights = np.arange(1.0, 7)
    expected = cdist(histograms, histograms, "minkowski", p=3, w=weights)
    assert compute_minkowski_distances(histograms, histograms, 3, weights) == pytest.approx(
        expected
    )


def test_kl_divergence_with_empty_bin_is_finite():
    assert np.isfinite(compute_symmetric_kl_divergences(QUERY, NEAR_CANDIDATE)).all()


def test_kl_divergences_without_smoothing_match_scipy(histograms):
    directed = cdist(histograms, histograms, stats.entropy)
    divergences = compute_symmetric_kl_divergences(histograms, histograms, smoothing=0)
    assert divergences == pytest.approx(directed + directed.T)
