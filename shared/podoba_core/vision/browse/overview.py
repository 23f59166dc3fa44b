"""Computation of the clusters, outlier scores and 2-D map of a sample of images."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import MAX_CLUSTERS, MAX_OVERVIEW_IMAGES
from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.clusters import assign_clusters
from podoba_core.vision.browse.isomap import compute_isomap
from podoba_core.vision.browse.lle import compute_lle
from podoba_core.vision.browse.mds import compute_mds
from podoba_core.vision.browse.outliers import compute_outlier_scores
from podoba_core.vision.browse.points import (
    PCA_COMPONENT_COUNT,
    build_descriptor_views,
    find_nearest_neighbors,
    project_onto_principal_axes,
)
from podoba_core.vision.browse.representatives import select_representatives
from podoba_core.vision.descriptor import Descriptor

# By name, a function and its summary. The function maps (n, d) points along their principal axes,
# and their (n, k) neighbor indices, to (n, 2) coordinates.
_MAP_METHODS: dict[str, tuple[Callable[[Array, Array], Array], str]] = {
    "isomap": (compute_isomap, "Keeps the lengths of paths that lead from neighbour to neighbour"),
    "lle": (compute_lle, "Keeps each image among its neighbours, and draws groups as islands"),
    "mds": (compute_mds, "Keeps the largest distances; groups may lie on top of each other"),
}
MAP_METHOD_SUMMARIES = {name: summary for name, (_, summary) in _MAP_METHODS.items()}
DEFAULT_MAP_METHOD = "lle"

_NEIGHBOR_COUNT = 10
# The weight of a coordinate's rank, relative to its value. The rank spreads out dense regions.
_RANK_WEIGHT = 0.6


@dataclass(frozen=True)
class OverviewResult:
    """The overview of n images.

    Attributes
    ----------
    cluster_indices : (n,) array
        Each image's cluster, where 0 is the largest.
    representatives : list of list of int
        For each cluster, the rows of its representative images.
    outlier_scores : (n,) array
        Mean neighbor distances, on a scale where two of the images are typically 1.4 apart.
    coordinates : (n, 2) array
        Positions on the map, from 0 to 1.
    """

    cluster_indices: Array
    representatives: list[list[int]]
    outlier_scores: Array
    coordinates: Array


def _normalize_coordinates(coordinates: Array) -> Array:
    """Scale each axis of (n, 2) coordinates to [0, 1], blending each value with its rank."""
    columns, extent = [], np.ptp(coordinates, axis=0).max()
    for column in coordinates.T:
        if np.ptp(column) <= 1e-3 * extent:  # the images lie on one line
            columns.append(np.full(len(column), 0.5))
            continue
        # An eigenvector's sign is arbitrary, so fix it by the first point.
        column = column * (-1 if column[0] > column.mean() else 1)
        unique_values, ranks = np.unique(column, return_inverse=True)
        fractions = (column - unique_values[0]) / np.ptp(unique_values)
        columns.append((1 - _RANK_WEIGHT) * fractions + _RANK_WEIGHT * ranks / ranks.max())
    return np.column_stack(columns).clip(0, 1)


def _find_unique_images(features: Mapping[Descriptor, Array]) -> tuple[Array, Array, Array]:
    """Group the images whose signatures are identical.

    Returns the first row of each group, each image's group index, and the size of each group.
    """
    first_row_by_content: dict[bytes, int] = {}
    rows = (b"".join(map(np.ndarray.tobytes, row)) for row in zip(*features.values(), strict=True))
    first_rows = np.array(
        [first_row_by_content.setdefault(row, index) for index, row in enumerate(rows)], np.intp
    )
    return np.unique(first_rows, return_inverse=True, return_counts=True)


def _validate_arguments(image_count: int, method: str, cluster_count: int | None) -> None:
    if method not in MAP_METHOD_SUMMARIES:
        raise Invalid(f"unknown map {method[:40]!r}; choose from {', '.join(MAP_METHOD_SUMMARIES)}")
    if cluster_count is not None and not 1 <= cluster_count <= MAX_CLUSTERS:
        raise Invalid(
            f"the number of clusters must be from 1 to {MAX_CLUSTERS}, not {cluster_count}"
        )
    if image_count > MAX_OVERVIEW_IMAGES:
        raise Invalid(
            f"an overview takes at most {MAX_OVERVIEW_IMAGES:,} images, not {image_count:,}"
        )


def compute_overview(
    features: Mapping[Descriptor, Array],
    weights: Mapping[Descriptor, float],
    method: str = DEFAULT_MAP_METHOD,
    cluster_count: int | None = None,
) -> OverviewResult:
    """Compute an overview from each descriptor's (n, size) signatures.

    Identical images share a cluster and a position, so there may be fewer clusters than
    `cluster_count`. With None, the number of clusters is chosen automatically.
    """
    image_count = max(map(len, features.values()), default=0)
    _validate_arguments(image_count, method, cluster_count)
    views = build_descriptor_views(features, weights)
    weighted_features = {
        descriptor: features[descriptor] for descriptor in features if weights[descriptor]
    }
    unique_rows, unique_indices, copy_counts = _find_unique_images(weighted_features)
    if len(unique_rows) < 2:
        representatives = [[0]] if image_count else []
        return OverviewResult(
            unique_indices, representatives, np.zeros(image_count), np.full((image_count, 2), 0.5)
        )
    views = [replace(view, vectors=view.vectors[unique_rows]) for view in views]
    full_points = np.hstack([view.compute_euclidean_points() for view in views])
    points = project_onto_principal_axes(full_points, PCA_COMPONENT_COUNT)
    neighbors = find_nearest_neighbors(points, min(_NEIGHBOR_COUNT, len(points) - 1))
    cluster_indices = assign_clusters(points, copy_counts, cluster_count)
    rows_by_cluster = (
        np.flatnonzero(cluster_indices == index) for index in range(cluster_indices.max() + 1)
    )
    # Three points or fewer are coplanar already.
    compute_map = _MAP_METHODS[method][0] if len(points) > 3 else compute_mds
    return OverviewResult(
        cluster_indices=cluster_indices[unique_indices],
        representatives=[
            unique_rows[select_representatives(rows, points, views)].tolist()
            for rows in rows_by_cluster
        ],
        outlier_scores=compute_outlier_scores(full_points, neighbors, copy_counts)[unique_indices],
        coordinates=_normalize_coordinates(compute_map(points, neighbors))[unique_indices],
    )
