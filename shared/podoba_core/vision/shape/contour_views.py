"""An elastic outline distance that is fast enough to compute between all pairs of candidates.

A small number of points, each with a compact shape context (see `outline_features`), are aligned by
dynamic time warping, from any start point and with or without mirroring. This is done in two
layers, one with Euclidean and one with inner distances. The signature is a flattened
(LAYER_COUNT, POINT_COUNT, CHANNEL_COUNT) array, and the distance is the mean over the layers of the
RMS difference between matched points. Only the most promising start points are tried, so the
distance is symmetric only to within a few percent.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape import outline_features
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.contour import smooth_contour
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

LAYER_COUNT = 2
POINT_COUNT = outline_features.POINT_COUNT // 2
CHANNEL_COUNT = len(outline_features.MIRROR_SIGNS)
ALIGNER = ContourAligner(band_radius=4, stretch_cost=0.9, start_count=2)
_CANDIDATE_BATCH_SIZE = 8


def extract_contour_views_signature(silhouette: Silhouette) -> Array:
    """Return the Euclidean and inner-distance shape contexts of the outline, flattened."""
    contexts = np.array(
        [
            outline_features.compute_euclidean_contexts(silhouette),
            outline_features.compute_inner_contexts(silhouette),
        ]
    )
    # Smoothing before subsampling reduces the dependence on the sample positions.
    return np.asarray(smooth_contour(contexts, 1).real[..., ::2].transpose(0, 2, 1).ravel())


def _align_layers(queries: Array, candidates: Array) -> Array:
    """Return the (LAYER_COUNT, m, n) RMS differences between aligned points."""
    query_layers, candidate_layers = (
        signatures.reshape(-1, LAYER_COUNT, POINT_COUNT, CHANNEL_COUNT).swapaxes(0, 1)
        for signatures in (queries, candidates)
    )
    mirrored = query_layers[:, :, ::-1] * outline_features.MIRROR_SIGNS
    variants = np.stack([query_layers, mirrored], 2)
    return np.sqrt(
        [
            ALIGNER.compute_distances(variants[layer], candidate_layers[layer])
            for layer in range(LAYER_COUNT)
        ]
    )


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) distances between signatures, averaged over the layers."""
    return np.asarray(_align_layers(queries, candidates).mean(0))


def compute_layer_distances(signatures: Array) -> Array:
    """Return symmetric (LAYER_COUNT, n, n) distances, aligning each pair in one direction only."""
    distances = np.zeros((LAYER_COUNT, len(signatures), len(signatures)), np.float32)
    for start in range(0, len(signatures), _CANDIDATE_BATCH_SIZE):
        end = start + _CANDIDATE_BATCH_SIZE
        distances[:, :end, start:end] = _align_layers(signatures[:end], signatures[start:end])
    upper_triangle = np.triu(distances, 1)
    return np.asarray(upper_triangle + upper_triangle.swapaxes(1, 2))


CONTOUR_VIEWS = build_shape_descriptor(
    name="contour-views",
    version=1,
    summary="A quick elastic match of outlines, by straight and by inner distances",
    size=LAYER_COUNT * POINT_COUNT * CHANNEL_COUNT,
    extract=build_shape_extractor(extract_contour_views_signature),
    compute_distances=compute_distances,
    distance_scale=2.7,
    compute_distance_layers=compute_layer_distances,
)
