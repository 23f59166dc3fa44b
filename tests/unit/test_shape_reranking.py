"""Tests for the manifold re-rankers that the `shape` plan uses."""

import numpy as np
import pytest

from podoba_core.vision.distance.vectors import (
    compute_euclidean_distances,
    compute_manhattan_distances,
)
from podoba_core.vision.ranking.joint_manifold import (
    DIFFUSION_ALPHA,
    compute_joint_manifold_distances,
)
from podoba_core.vision.ranking.manifold import compute_manifold_distances


def compute_layer_distances(points):
    """Return (k, n, n) pairwise distances for (k, n, d) points."""
    return np.array([compute_euclidean_distances(layer, layer) for layer in points])


def test_joint_manifold_of_two_points_matches_closed_form():
    # With two points, the rank decay scale is 1 / 4 and each is the other's nearest neighbor.
    affinity = np.exp(-8)
    expected = np.log((1 - DIFFUSION_ALPHA + affinity) / (DIFFUSION_ALPHA * affinity)) / 6 * 0.5
    layers = np.array([[[0, 0.25], [0.25, 0]]])
    distances = compute_joint_manifold_distances(layers, np.ones(1))
    assert distances == pytest.approx([expected], rel=1e-4)


def test_joint_manifold_connects_clusters_across_layers():
    # The first layer connects clusters 0 and 1, and the second connects 1 and 2. Cluster 3 is
    # moderately close to the query in both layers.
    centers = np.array([[0, 0, 9, 2, 20, 30], [0, 9, 9, 2, 20, 30]]).repeat(12, 1)
    points = centers[..., None] + np.random.default_rng(0).normal(0, 0.1, (2, 72, 6))
    points[:, 36:48, 0] += 4
    layers = compute_layer_distances(points)
    clusters = np.arange(1, 72) // 12
    direct_distances = layers.mean(0)[0, 1:]
    assert direct_distances[clusters == 3].max() < direct_distances[clusters == 2].min()
    distances = compute_joint_manifold_distances(layers, np.ones(2))
    assert set(clusters[distances.argsort()[:35]]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("unrelated_count", "copy_count"), [(0, 1), (3, 1), (0, 50), (60, 2), (60, 50)]
)
def test_joint_manifold_ranks_copies_of_query_first(unrelated_count, copy_count):
    points = np.random.default_rng(0).normal(size=(3, 1 + unrelated_count, 8)) / 4
    points = np.concatenate([points[:, :1].repeat(copy_count, 1), points], 1)
    distances = compute_joint_manifold_distances(compute_layer_distances(points), np.ones(3))
    assert distances[:copy_count] == pytest.approx(0)
    assert (distances[copy_count:] > 0).all()


def test_joint_manifold_with_tied_distances_is_independent_of_candidate_order():
    points = np.random.default_rng(0).integers(0, 6, (70, 2))
    order = np.append(0, np.random.default_rng(1).permutation(69) + 1)
    original, shuffled = (
        compute_joint_manifold_distances(compute_manhattan_distances(rows, rows)[None], np.ones(1))
        for rows in (points, points[order])
    )
    assert shuffled == pytest.approx(original[order[1:] - 1], abs=1e-4)


def test_manifold_of_asymmetric_distances_is_finite():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(100, 3))
    distances = compute_euclidean_distances(points, points) * np.exp(rng.normal(0, 0.3, (100, 1)))
    assert np.isfinite(compute_manifold_distances(distances)).all()
