"""Tests of re-ranking by shortest paths in the nearest-neighbor graph."""

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from podoba_core.vision.ranking.geodesic import compute_geodesic_distances, compute_shortest_paths


def test_shortest_paths_match_scipy():
    points = np.random.default_rng(0).random((80, 2))
    pairwise_distances = cdist(points, points)
    is_neighbor = pairwise_distances.argsort(1).argsort(1) <= 6
    expected = dijkstra(pairwise_distances * is_neighbor, directed=False, indices=0)
    assert compute_shortest_paths(pairwise_distances, 6) == pytest.approx(expected)


def test_shortest_paths_join_disconnected_components_by_shortest_edge():
    points = np.array([[0], [1], [10], [11], [-30], [-31]])
    assert compute_shortest_paths(cdist(points, points), 1).tolist() == [0, 1, 10, 11, 30, 31]


def test_geodesic_distances_increase_along_nearly_closed_arc():
    angles = np.linspace(0, 1.7 * np.pi, 100)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    pairwise_distances = cdist(points, points)
    distances = compute_geodesic_distances(pairwise_distances)
    assert (np.diff(distances) > 0).all()
    assert distances.mean() == pytest.approx(pairwise_distances[0, 1:].mean())


@pytest.mark.parametrize("point_count", [2, 3, 50])
@pytest.mark.parametrize("distance", [0, 1])
def test_geodesic_distances_of_equidistant_points_are_unchanged(point_count, distance):
    distances = compute_geodesic_distances(distance * (1 - np.eye(point_count)))
    assert distances == pytest.approx([distance] * (point_count - 1))
