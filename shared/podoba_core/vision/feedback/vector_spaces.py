"""Signatures as points in a vector space: fast calibrated distances, and Rocchio means."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from podoba_core.contracts.api.methods import Metric
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import (
    DISTANCE_FUNCTIONS,
    compute_cosine_distances,
    normalize_rows,
)
from podoba_core.vision.feedback.base import Features, Judgments, compute_nonempty_mask

# These have fixed bins, so the mean of their signatures is valid, although the index stores a
# transformed vector.
_HISTOGRAM_DESCRIPTORS = frozenset(
    {"fuzzy-lab", "fuzzy-lab-mean", "visual-words", "edge-histogram"}
)
_MAX_MEDOID_CANDIDATES = 200


def get_global_embedding(descriptor: Descriptor) -> Embedding | None:
    """Return the descriptor's form with one vector per image and a standard metric, or None."""
    if descriptor.embedding:
        return None if descriptor.embedding.is_multivector else descriptor.embedding
    if descriptor.compute_distances is compute_cosine_distances:
        return Embedding(descriptor.size, "cosine", descriptor.distance_scale)
    return None


@dataclass(frozen=True, eq=False)
class PointSet:
    """A set of n images in one descriptor's vector space. Indexing selects a subset.

    `vectors` is (n, d) float32. `has_signature` is (n,) bool, and False for an empty signature.
    """

    vectors: Array
    has_signature: Array
    metric: Metric
    distance_scale: float

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, vectors=self.vectors[rows], has_signature=self.has_signature[rows])

    def compute_distances(self, others: Self) -> Array:
        """Compute (m, n) calibrated distances, which are 1 for any image without a signature."""
        if not (self.has_signature.any() and others.has_signature.any()):
            return np.ones((len(self.has_signature), len(others.has_signature)), np.float32)
        distance_function = (
            _approximate_manhattan_distances
            if self.metric == "manhattan"
            else DISTANCE_FUNCTIONS[self.metric]
        )
        distances = distance_function(self.vectors, others.vectors) / np.float32(
            self.distance_scale
        )
        distances[~self.has_signature] = distances[:, ~others.has_signature] = 1
        return np.asarray(distances)


def _approximate_manhattan_distances(queries: Array, candidates: Array) -> Array:
    """Compute (m, n) Manhattan distances by the identity |a - b| = a + b - 2 min(a, b).

    This is twice as fast as `compute_manhattan_distances`, but has a larger rounding error, so a
    vector's distance to itself need not be exactly 0.
    """
    ones, minima = np.ones(candidates.shape[1], np.float32), np.empty_like(candidates)
    overlaps = np.array([np.minimum(candidates, query, out=minima) @ ones for query in queries])
    return np.asarray(((queries @ ones)[:, None] + candidates @ ones - 2 * overlaps).clip(0))


type PointSets = Mapping[Descriptor, PointSet]


def build_point_set(descriptor: Descriptor, signatures: Array) -> PointSet:
    """Embed (n, size) signatures. Raise `ValueError` if `get_global_embedding` gives None."""
    embedding = get_global_embedding(descriptor)
    if embedding is None:
        raise ValueError(f"{descriptor.name} has no vector for a whole image")
    vectors = (
        embedding.compute_vectors(signatures) if len(signatures) else np.zeros((0, embedding.size))
    )
    return PointSet(
        np.asarray(vectors, np.float32),
        compute_nonempty_mask(descriptor, signatures),
        embedding.metric,
        embedding.distance_scale,
    )


def build_point_sets(features: Features) -> PointSets:
    """Return the `PointSet` of each descriptor in `features`."""
    return {
        descriptor: build_point_set(descriptor, signatures)
        for descriptor, signatures in features.items()
    }


def compute_mean_distances(
    weights: Mapping[Descriptor, float], first: PointSets, second: PointSets
) -> Array:
    """Compute the (m, n) mean over descriptors of the calibrated distances; `weights` sum to 1."""
    return np.asarray(
        sum(
            weight * first[descriptor].compute_distances(second[descriptor])
            for descriptor, weight in weights.items()
        )
    )


def can_average(descriptor: Descriptor) -> bool:
    """Return whether the mean of the descriptor's signatures is a valid signature."""
    embedding = get_global_embedding(descriptor)
    return embedding is not None and (
        embedding.embed is None or descriptor.name in _HISTOGRAM_DESCRIPTORS
    )


def compute_rocchio_signature(
    descriptor: Descriptor, signatures: Array, signed_weights: Array, max_shift: float = 1
) -> Array | None:
    """Compute the mean of the positive examples, moved away from the negative ones.

    If the descriptor's signatures cannot be averaged, the weighted medoid is returned instead.

    Parameters
    ----------
    descriptor : Descriptor
        The descriptor of the signatures.
    signatures : (n, size) array
        The examples. Empty signatures are ignored.
    signed_weights : (n,) array
        Positive for the examples to approach, and negative for those to move away from.
    max_shift : float
        The approximate limit on the calibrated distance from the positive mean.

    Returns
    -------
    (size,) array or None
        The signature, quantized as if stored, or None if there is no positive example.
    """
    signed_weights = np.asarray(
        signed_weights * compute_nonempty_mask(descriptor, signatures), np.float32
    )
    positive_weights = signed_weights.clip(0)
    negative_weights = (-signed_weights).clip(0)
    if not positive_weights.any():
        return None
    if not can_average(descriptor):
        candidate_count = min(np.count_nonzero(positive_weights), _MAX_MEDOID_CANDIDATES)
        candidate_rows = np.argsort(-signed_weights, kind="stable")[:candidate_count]
        points = build_point_set(descriptor, signatures)
        costs = points[candidate_rows].compute_distances(points) @ signed_weights
        return np.asarray(signatures[candidate_rows[costs.argmin()]])
    mean = positive_weights @ signatures / positive_weights.sum()
    if not mean.any():  # opposite signatures cancel out
        mean = signatures[signed_weights.argmax()]
    step = (negative_weights.sum() * mean - negative_weights @ signatures) / positive_weights.sum()

    def move_mean(step_fraction: float) -> Array:
        point = mean + step_fraction * step
        if descriptor.compute_distances is compute_cosine_distances:
            point = normalize_rows(point)
        elif signatures.min() >= 0 and mean.any():
            # The values are counts or energies, so keep them nonnegative and preserve their sum.
            point = np.maximum(point, mean / 4)
            point *= mean.sum() / point.sum()
        return descriptor.unpack([descriptor.pack(point)])

    endpoints = build_point_set(descriptor, np.concatenate([move_mean(0), move_mean(1)]))
    full_shift = float(endpoints.compute_distances(endpoints)[0, 1])
    return np.asarray(move_mean(max_shift / max(full_shift, max_shift))[0])


def compute_nearest_judged_distances(
    judgments: Judgments,
    weights: Mapping[Descriptor, float],
    judged_points: PointSets,
    candidate_points: PointSets,
) -> tuple[Array, Array]:
    """Compute each candidate's distance to the nearest relevant and irrelevant image.

    Returns two (n,) arrays, each capped at 1.
    """
    distances = compute_mean_distances(weights, judged_points, candidate_points)
    is_relevant = judgments.is_relevant
    return distances[is_relevant].min(0, initial=1), distances[~is_relevant].min(0, initial=1)
