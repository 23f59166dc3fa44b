"""The indexable vector by which every shape method retrieves its candidates.

It has five layers. Four are spectra of features along an outline (see `views`), whose magnitudes
depend on neither the first point nor a mirror. The fifth is the region's Zernike moments, in which
holes and parts count. Each is projected onto the directions in which generated figures differ
between kinds but not between poses, and scaled to unit length.

A signature is (LAYERS, WIDTH). The distance is Euclidean: about 1.4 between unrelated figures.
"""

from functools import cache
from pathlib import Path

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances, normalize_rows
from podoba_core.vision.shape import outline_features
from podoba_core.vision.shape.silhouette import (
    RETRIEVAL_DESCRIPTOR_NAME,
    build_shape_descriptor,
    build_shape_extractor,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.zernike import extract_zernike_signature

LAYER_COUNT, LAYER_SIZE = 5, 64
HARMONIC_COUNT = 10
DISTANCE_SCALE = 1.4
# For each layer in turn, a row for each of its values and then an offset.
# Made by tests/benchmarks/fit_shapes.py.
PROJECTION_FILE = Path(__file__).with_suffix(".npy")


@cache
def _projection() -> Array:
    return np.asarray(np.load(PROJECTION_FILE), np.float32)


def _spectra(*features: Array) -> Array:
    waves = np.fft.rfft(np.vstack(features), norm="forward")[:, :HARMONIC_COUNT]
    return np.asarray(np.sqrt(np.abs(waves)).ravel())


def compute_layer_features(figure: Silhouette) -> list[Array]:
    level = outline_features.whiten_silhouette(figure)
    return [
        _spectra(outline_features.compute_inner_contexts(figure)),
        _spectra(
            outline_features.compute_inner_contexts(outline_features.close_silhouette_gaps(figure))
        ),
        _spectra(
            outline_features.compute_euclidean_contexts(figure),
            outline_features.compute_arc_features(figure),
        ),
        _spectra(
            outline_features.compute_euclidean_contexts(level),
            outline_features.compute_arc_features(level),
        ),
        extract_zernike_signature(figure),
    ]


def extract_shape_vector_signature(figure: Silhouette) -> Array:
    values = [np.append(each, 1) for each in compute_layer_features(figure)]
    matrices = np.split(_projection(), np.cumsum([len(each) for each in values[:-1]]))
    rows = np.array([each @ matrix for each, matrix in zip(values, matrices, strict=True)])
    return np.asarray(normalize_rows(rows) / LAYER_COUNT**0.5).ravel()


def compute_layer_distances(signatures: Array) -> Array:
    """(n, size) -> (LAYERS, n, n) distances among them, each on the scale of the whole."""
    rows = signatures.reshape(-1, LAYER_COUNT, LAYER_SIZE).transpose(1, 0, 2) * np.float32(
        LAYER_COUNT**0.5
    )
    return np.array([compute_euclidean_distances(each, each) for each in rows])


SHAPE_VECTOR = build_shape_descriptor(
    name=RETRIEVAL_DESCRIPTOR_NAME,
    version=1,
    summary="Spectra of the outline and moments of the region: the first stage of a shape search",
    size=LAYER_COUNT * LAYER_SIZE,
    extract=build_shape_extractor(extract_shape_vector_signature),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(LAYER_COUNT * LAYER_SIZE, "euclidean", DISTANCE_SCALE),
    compute_distance_layers=compute_layer_distances,
)
