"""Layout matching by weighted walkthroughs.

Berretti, Del Bimbo and Vicario, "Weighted walkthroughs between extended entities for retrieval by
spatial arrangement" (2003). A walkthrough leads from a point of one region to a point of another.
A pair of regions is described by the fractions of walkthroughs that go in each direction.

The paper integrates over the regions' pixels. Here a region is approximated by the product of two
one-dimensional profiles, each of which spans its box and has its center of mass at its centroid.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import LayoutBatch, move_coordinates_first
from podoba_core.vision.spatial.matching import LayoutMatcher

_BIN_COUNT = 16
_BIN_EDGES = np.linspace(0, 1, _BIN_COUNT + 1, dtype=np.float32)
# The fraction of walkthroughs from bin i to bin j that go forward. Within one bin it is a half.
_FORWARD_FRACTIONS = (
    np.triu(np.ones((_BIN_COUNT, _BIN_COUNT), np.float32))
    - np.eye(_BIN_COUNT, dtype=np.float32) / 2
)
# Unlike the paper's weights, these sum to more than 1, so that one reversed direction removes
# nearly all of the agreement.
_INDEX_WEIGHTS = (0.8, 0.8, 0.2, 0.2, 0.2, 0.2)


def _compute_profiles(layouts: LayoutBatch) -> Array:
    """Compute the (2, n, R, _BIN_COUNT) fractions of each region in the bins of each axis.

    The density is uniform on each side of the centroid.
    """
    starts, ends = (edges[..., None] for edges in layouts.compute_box_intervals())
    centroids = move_coordinates_first(layouts.centroids)[..., None]
    lower_widths, upper_widths = (centroids - starts).clip(1e-4), (ends - centroids).clip(1e-4)
    lower_cdf = ((_BIN_EDGES - starts) / lower_widths).clip(0, 1)
    upper_cdf = 1 - ((ends - _BIN_EDGES) / upper_widths).clip(0, 1)
    # Weighting each side by the other's width puts the center of mass at the centroid.
    cdf = (upper_widths * lower_cdf + lower_widths * upper_cdf) / (lower_widths + upper_widths)
    return np.asarray(np.diff(cdf).clip(0))


def compute_walkthrough_indices(layouts: LayoutBatch) -> Array:
    """Compute the (6, n, R, R) indices, in 0..1, of the walkthroughs from region i to region j.

    The first three are the fractions that go right, down, and along the main diagonal. The last
    three are the overlap of the two regions in x, in y, and in both.
    """
    profiles = _compute_profiles(layouts)
    right, down = profiles @ _FORWARD_FRACTIONS @ profiles.mT
    x_overlap, y_overlap = np.sqrt(profiles) @ np.sqrt(profiles).mT
    diagonal = right * down + (1 - right) * (1 - down)
    return np.array([right, down, diagonal, x_overlap, y_overlap, x_overlap * y_overlap])


def _compute_agreement(query_indices: Array, candidate_indices: Array) -> Array:
    agreement = np.ones(candidate_indices.shape[1:], np.float32)
    for weight, query_value, candidate_values in zip(
        _INDEX_WEIGHTS, query_indices.flat, candidate_indices, strict=True
    ):
        agreement -= weight * np.abs(candidate_values - query_value)
    return agreement.clip(0)


def _compute_precedence(layouts: LayoutBatch) -> Array:
    return np.asarray((2 * compute_walkthrough_indices(layouts)[:2] - 1).clip(0))


MATCHER = LayoutMatcher(
    compute_pair_features=compute_walkthrough_indices,
    compute_agreement=_compute_agreement,
    compute_precedence=_compute_precedence,
)
