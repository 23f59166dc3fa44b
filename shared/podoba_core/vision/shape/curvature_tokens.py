"""A descriptor that splits an outline into protrusions (tokens) at its curvature minima.

Berretti, Del Bimbo and Pala, "Retrieval by shape similarity with perceptual distance and effective
indexing", IEEE Transactions on Multimedia 2, 2000.

A token is described by its maximum curvature and by the direction from the midpoint of its chord to
that maximum. Each token is matched to the nearest unmatched token of the other shape, by eq. 3.13
of Šilhán's survey, if the distance is under a threshold. The order of the tokens is ignored.

Unlike in the paper, the shapes are rotated and mirrored to align their long tokens, much as the
survey suggests. Tokens are weighted by their length, and an unmatched token costs the threshold,
because one common token would otherwise make two shapes identical. Curvature is compressed by
arcsinh, which is logarithmic for large magnitudes.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.silhouette import (
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 256
SMOOTHING_SIGMA = 7  # in outline points
MAX_TOKENS = 16
# A less prominent curvature minimum is noise. It would split a disk, which is a single token.
MIN_CURVATURE_PROMINENCE = 0.1
# The matching threshold is reached at a difference of 90 degrees in direction, or 2 in curvature.
DIRECTION_WEIGHT = 4.0
CURVATURE_WEIGHT = 0.5
ANCHOR_COUNT = 4


def _find_prominent_minima(curvature: Array) -> Array:
    """Return index 0, which must be the global minimum, and the other prominent minima."""
    minimum_indices, running_max, pending_index = [0], -np.inf, None
    for index, value in enumerate([*curvature.tolist(), curvature[0]]):
        if (
            pending_index is not None
            and value > curvature[pending_index] + MIN_CURVATURE_PROMINENCE
        ):
            minimum_indices.append(pending_index)
            running_max, pending_index = value, None
        running_max = max(running_max, value)
        if pending_index is None:
            threshold = running_max - MIN_CURVATURE_PROMINENCE
        else:
            threshold = curvature[pending_index]
        if index < len(curvature) and value < threshold:
            pending_index = index
    return np.array(minimum_indices)


def compute_tokens(outline: Array) -> Array:
    """Return the (k, 3) tokens of an outline, the longest first.

    The columns are the direction in revolutions, the maximum curvature, and the fraction of the
    outline length.
    """
    curvature = contour.compute_curvature(outline, SMOOTHING_SIGMA)
    points = contour.smooth_contour(outline, SMOOTHING_SIGMA)
    shift = -curvature.argmin()
    curvature, points = np.roll(curvature, shift), np.roll(points, shift)
    starts = _find_prominent_minima(curvature)
    tip_indices = starts + [arc.argmax() for arc in np.split(curvature, starts[1:])]
    chord_midpoints = (points[starts] + np.roll(points[starts], -1)) / 2
    directions = np.angle(points[tip_indices] - chord_midpoints) / (2 * np.pi)
    lengths = np.diff(starts, append=len(points)) / len(points)
    tokens = np.column_stack([directions, curvature[tip_indices], lengths])
    return tokens[np.argsort(-lengths, kind="stable")]


def extract_curvature_tokens_signature(silhouette: Silhouette) -> Array:
    """Return flattened (MAX_TOKENS, 3) directions, scaled curvatures and weights of sum 0.5."""
    tokens = compute_tokens(silhouette.sample_outline(POINT_COUNT))[:MAX_TOKENS]
    directions, curvatures, lengths = tokens.T
    columns = [directions, CURVATURE_WEIGHT * np.arcsinh(curvatures), lengths / lengths.sum() / 2]
    return pad_signature(np.column_stack(columns), MAX_TOKENS)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) costs of matching the tokens of signatures."""
    from podoba_core.vision.shape.landmark_matching import compute_min_matching_costs

    query_tokens, candidate_tokens = (
        signatures.reshape(len(signatures), MAX_TOKENS, 3).astype(np.float32)
        for signatures in (queries, candidates)
    )
    return compute_min_matching_costs(
        query_tokens, candidate_tokens, DIRECTION_WEIGHT, ANCHOR_COUNT, use_weighted_l1=True
    )


CURVATURE_TOKENS = build_shape_descriptor(
    name="curvature-tokens",
    version=1,
    summary="The outline's protrusions, by their sharpness and direction",
    size=MAX_TOKENS * 3,
    extract=build_shape_extractor(extract_curvature_tokens_signature),
    compute_distances=compute_distances,
    distance_scale=0.69,
)
