"""Clusters, outlier scores and 2-D maps of a collection overview, on synthetic points."""

from dataclasses import replace

import numpy as np
import pytest

from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import MAX_OVERVIEW_IMAGES
from podoba_core.vision.browse.isomap import compute_isomap
from podoba_core.vision.browse.overview import (
    DEFAULT_MAP_METHOD,
    MAP_METHOD_SUMMARIES,
    compute_overview,
)
from podoba_core.vision.browse.points import find_nearest_neighbors
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.spatial.descriptors import RELATIONS, SPATIAL_VARIANTS

EUCLIDEAN_DESCRIPTOR = replace(PALETTE, name="plain", embedding=Embedding(20, "euclidean", 10))
MANHATTAN_DESCRIPTOR = replace(PALETTE, name="counts", embedding=Embedding(20, "manhattan", 40))
parametrize_map_methods = pytest.mark.parametrize("method", MAP_METHOD_SUMMARIES)


def generate_clusters(*sizes, seed=0, dimension_count=20):
    """Return points and labels of clusters so far apart that no neighbor graph connects them."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = 30 * np.eye(dimension_count)[labels] + rng.normal(size=(len(labels), dimension_count))
    return points.astype(np.float32), labels


def compute_point_overview(points, method=DEFAULT_MAP_METHOD, cluster_count=None):
    return compute_overview(
        {EUCLIDEAN_DESCRIPTOR: np.asarray(points, np.float32)},
        {EUCLIDEAN_DESCRIPTOR: 1},
        method,
        cluster_count,
    )


@parametrize_map_methods
@pytest.mark.parametrize("sizes", [(40, 30), (50, 40, 30, 20, 15), (900, 500, 300)])
def test_overview_recovers_clusters_by_size_and_separates_them_on_map(method, sizes):
    points, labels = generate_clusters(*sizes)
    overview = compute_point_overview(points, method)
    assert overview.cluster_indices.tolist() == labels.tolist()
    assert [set(labels[rows]) for rows in overview.representatives] == [{n} for n in set(labels)]
    neighbor_labels = labels[find_nearest_neighbors(overview.coordinates, 3)]
    assert (neighbor_labels == labels[:, None]).mean() > 0.75
    assert np.array_equal(overview.coordinates, compute_point_overview(points, method).coordinates)


@pytest.mark.parametrize("cluster_count", [1, 2, 7])
def test_overview_with_cluster_count_returns_that_many_clusters(cluster_count):
    points, _ = generate_clusters(30, 30, 30)
    overview = compute_point_overview(points, cluster_count=cluster_count)
    sizes = np.bincount(overview.cluster_indices).tolist()
    assert len(sizes) == cluster_count
    assert sizes == sorted(sizes, reverse=True)


def test_representatives_are_central_and_exclude_near_duplicates():
    points, _ = generate_clusters(40)
    center = points.mean(0)
    near_duplicates = center + np.random.default_rng(1).normal(0, 0.01, (8, 20))
    overview = compute_point_overview([*points, *near_duplicates], cluster_count=1)
    (representatives,) = overview.representatives
    assert representatives[0] >= 40
    assert len(representatives) == 6
    assert sum(index < 40 for index in representatives) == 5
    distances = np.linalg.norm(points[representatives[1:]] - center, axis=1)
    assert distances.max() < np.median(np.linalg.norm(points - center, axis=1))


@pytest.mark.parametrize("dimension_count", [20, 400])
def test_outliers_score_highest_even_if_duplicated(dimension_count):
    points, _ = generate_clusters(60, 40, 8, dimension_count=dimension_count)
    outlier, duplicated_outlier = 60 * np.eye(dimension_count)[-2:]
    overview = compute_point_overview([*points, outlier, duplicated_outlier, duplicated_outlier])
    assert overview.outlier_scores.argsort()[-3:].tolist() == [109, 110, 108]


@pytest.mark.parametrize("dimension_count", [20, 400])
def test_outlier_scores_among_identical_images_are_zero_except_for_outlier(dimension_count):
    points, _ = generate_clusters(60, 40, 8, dimension_count=dimension_count)
    outlier = 60 * np.eye(dimension_count)[-2]
    scores = compute_point_overview([points[0]] * 30 + [outlier]).outlier_scores
    assert scores.round(3).nonzero()[0].tolist() == [30]


def test_isomap_of_spiral_recovers_position_along_curve():
    angles = np.sqrt(np.linspace(10, 150, 200))
    points = angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    first_coordinates = compute_isomap(points, find_nearest_neighbors(points, 10))[:, 0]
    assert abs(np.corrcoef(first_coordinates, np.arange(200))[0, 1]) > 0.999


@parametrize_map_methods
def test_map_of_planar_points_preserves_neighbors(method):
    rng = np.random.default_rng(0)
    plane_points = rng.random((300, 2)) * [1.5, 1]
    plane_axes = np.linalg.qr(rng.normal(size=(20, 2)))[0].T
    coordinates = compute_point_overview(plane_points @ plane_axes, method).coordinates
    distances = np.linalg.norm(
        plane_points[find_nearest_neighbors(coordinates, 1)[:, 0]] - plane_points, axis=1
    )
    assert distances.mean() < 0.08


@pytest.mark.parametrize(("weights", "dominant_index"), [((9, 1), 0), ((1, 30), 1), ((0, 1), 1)])
def test_clusters_follow_dominant_descriptor_regardless_of_scale(weights, dominant_index):
    points, labels = zip(generate_clusters(50, 30), generate_clusters(50, 30, seed=1), strict=True)
    features = {EUCLIDEAN_DESCRIPTOR: points[0] * 1000, MANHATTAN_DESCRIPTOR: np.abs(points[1])}
    overview = compute_overview(features, dict(zip(features, weights, strict=True)), "mds", 2)
    assert overview.cluster_indices.tolist() == labels[dominant_index].tolist()


@parametrize_map_methods
def test_overview_of_small_or_duplicated_sample_is_consistent(method):
    rng = np.random.default_rng(0)
    for image_count in [0, 1, 2, 3, 4, 5, 6, 13, 40] * 5:
        unique_count = rng.choice([1, 2, 4, 50])
        unique_indices = rng.integers(unique_count, size=image_count)
        points = rng.normal(size=(unique_count, rng.choice([1, 2, 300])))[unique_indices]
        overview = compute_point_overview(points, method, rng.choice([None, 1, 3, 100]))
        assert overview.coordinates.shape == (image_count, 2)
        assert ((overview.coordinates >= 0) & (overview.coordinates <= 1)).all()
        assert (overview.outlier_scores >= 0).sum() == image_count
        sizes = np.bincount(overview.cluster_indices).tolist()
        assert sizes == sorted(filter(None, sizes), reverse=True)
        representatives = [set(overview.cluster_indices[rows]) for rows in overview.representatives]
        assert representatives == [{index} for index in range(len(sizes))]
        placements = set(
            zip(unique_indices, overview.cluster_indices, *overview.coordinates.T, strict=True)
        )
        assert len(placements) == len(set(unique_indices))


def test_overview_without_images_is_empty():
    overview = compute_overview({RELATIONS: RELATIONS.unpack([])}, {RELATIONS: 1})
    assert (overview.representatives, overview.coordinates.shape) == ([], (0, 2))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"method": "tsne"}, "isomap, lle, mds"),
        ({"cluster_count": 0}, "from 1 to 100"),
        ({"cluster_count": 101}, "from 1 to 100"),
        ({"weight": 0}, "above 0"),
        ({"weight": -1}, "from 0 up"),
        ({"weight": float("nan")}, "numbers"),
        ({"image_count": MAX_OVERVIEW_IMAGES + 1}, "at most 5,000"),
        ({"descriptor": REGIONS}, "regions has no single vector"),
        ({"descriptor": SPATIAL_VARIANTS[0]}, "no single vector"),
    ],
)
def test_overview_with_invalid_argument_raises_error_with_cause(arguments, expected_message):
    def compute_with(descriptor=EUCLIDEAN_DESCRIPTOR, image_count=5, weight=1, **options):
        return compute_overview(
            {descriptor: np.ones((image_count, 20))}, {descriptor: weight}, **options
        )

    with pytest.raises(Invalid, match=expected_message):
        compute_with(**arguments)
