"""Retrieval metrics on a worked example, and manifold re-ranking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba_core.vision.distance.vectors import compute_euclidean_distances, normalize_rows
from podoba_core.vision.ranking import retrieval_metrics
from podoba_core.vision.ranking.manifold import (
    DIFFUSION_ALPHA,
    NEIGHBOR_COUNTS,
    compute_manifold_distances,
)

IS_RELEVANT = np.array([True, False, True, False, False, False, False, True])


@pytest.mark.parametrize("relevant_count", [3, 4])
def test_average_precision_divides_by_relevant_count(relevant_count):
    average_precision = retrieval_metrics.compute_average_precision(IS_RELEVANT, relevant_count)
    assert average_precision == pytest.approx((1 + 2 / 3 + 3 / 8) / relevant_count)


@pytest.mark.parametrize(("k", "expected"), [(4, 0.5), (10, 0.3)])
def test_precision_at_k_divides_by_k(k, expected):
    assert retrieval_metrics.compute_precision_at_k(IS_RELEVANT, k) == expected


def test_ns_score_counts_query_and_top_three_results():
    assert retrieval_metrics.compute_ns_score(IS_RELEVANT) == 3


def test_bulls_eye_score_counts_query_and_results_within_twice_class_size():
    # The query and the top seven results include three of the four class members.
    assert retrieval_metrics.compute_bulls_eye_score(IS_RELEVANT, 3) == 0.75


def test_manifold_ranking_of_concentric_arcs_stays_on_query_arc():
    angles = np.linspace(0, np.pi, 100)
    inner_arc = np.column_stack([np.cos(angles), np.sin(angles)])
    points = np.concatenate([inner_arc, inner_arc * 1.8])
    pairwise = compute_euclidean_distances(points, points)
    assert (np.argsort(pairwise[0, 1:])[:60] >= 99).sum() > 10
    assert (np.argsort(compute_manifold_distances(pairwise))[:60] >= 99).sum() == 0


@given(st.integers(0, 60), st.integers(1, 20), st.integers(0, 1000))
def test_manifold_distance_of_query_duplicates_is_zero(other_count, duplicate_count, seed):
    points = np.random.default_rng(seed).normal(size=(1 + other_count, 8)) / 4
    points = np.concatenate([points[:1].repeat(duplicate_count, 0), points])
    distances = compute_manifold_distances(compute_euclidean_distances(points, points))
    assert ((distances >= 0) & (distances <= 1)).all()
    assert distances[:duplicate_count].max() < 1e-4


@pytest.mark.parametrize("point_count", [3, 20, 150, 401])
def test_manifold_distances_match_dense_formula(point_count):
    points = np.random.default_rng(point_count).normal(size=(point_count, 4))
    pairwise = np.linalg.norm(points[:, None] - points, axis=2)
    expected = []
    for neighbor_count in NEIGHBOR_COUNTS:
        radii = np.sort(pairwise)[:, min(neighbor_count, point_count // 3)] + 1e-3
        adjacency = (pairwise <= radii[:, None]) / 2
        affinity = (adjacency + adjacency.T) ** 2 * np.exp(
            -2 * pairwise**2 / np.outer(radii, radii)
        )
        root_degree = np.sqrt(affinity.sum(1))
        transition = DIFFUSION_ALPHA * affinity / np.outer(root_degree, root_degree)
        profiles = normalize_rows(
            np.sqrt(
                abs(np.linalg.solve(np.eye(point_count) - transition, transition)) * root_degree
            )
        )
        expected.append(1 - profiles[1:] @ profiles[0])
    assert compute_manifold_distances(pairwise) == pytest.approx(
        np.mean(expected, axis=0), abs=1e-4
    )
