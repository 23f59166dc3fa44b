"""The color signature descriptor: weighted main colors, compared by the earth mover's distance.

Rubner, Tomasi and Guibas, "The earth mover's distance as a metric for image retrieval", IJCV 40,
2000. Colors are clustered in Lab, by k-means instead of the paper's k-d tree, and a uniform image
gets fewer clusters than a varied one. The ground distance 1 - exp(-d / scale) saturates, so that
all dissimilar colors are about equally far apart. It is a metric, and therefore so is the earth
mover's distance.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.clustering import extract_main_colors
from podoba_core.vision.color.pixels import sample_colors
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.emd import compute_emd
from podoba_core.vision.distance.vectors import compute_squared_distances

MAX_COLORS = 12
SAMPLE_SIDE = 64
# In Lab units: the minimum distance between cluster seeds, and the scale of the ground distance.
MIN_SEED_DISTANCE, GROUND_DISTANCE_SCALE = 8.0, 20.0
LIGHTNESS_WEIGHT = 0.6
# The L, a and b centers of the embedding's bins, and the Gaussian that assigns colors to them.
_BIN_CENTERS = ((10, 37, 63, 90), (-40, -20, -7, 7, 20, 45), (-45, -20, -7, 7, 22, 45, 70))
_BIN_SIGMA = 9.0


def extract_color_signature(rgb: Array) -> Array:
    """Return (12, 4) rows of L, a, b and pixel fraction for (n, 3) uint8 pixels.

    Rows are sorted by descending fraction and padded with zeros.
    """
    return extract_main_colors(rgb, rgb_to_lab, MAX_COLORS, MIN_SEED_DISTANCE)


def _scale_lightness(lab: Array) -> Array:
    return np.asarray(lab * np.array([LIGHTNESS_WEIGHT, 1, 1], np.float32))


def _split_signatures(signatures: Array) -> tuple[Array, Array]:
    """Return the (n, 12, 3) scaled Lab colors and their (n, 12) normalized fractions."""
    tables = signatures.reshape(len(signatures), MAX_COLORS, 4)
    colors, fractions = tables[..., :3], tables[..., 3]
    return _scale_lightness(colors), fractions / fractions.sum(1, keepdims=True)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) earth mover's distances between color signatures."""
    candidate_colors, candidate_fractions = _split_signatures(candidates)
    flat_colors = candidate_colors.reshape(-1, 3).astype(float)
    rows = []
    for query_colors, query_fractions in zip(*_split_signatures(queries), strict=True):
        distances = np.sqrt(compute_squared_distances(flat_colors, query_colors.astype(float)))
        costs = -np.expm1(-distances / GROUND_DISTANCE_SCALE).reshape(-1, MAX_COLORS, MAX_COLORS)
        rows.append(compute_emd(costs.transpose(0, 2, 1), query_fractions, candidate_fractions))
    return np.array(rows)


def embed_signatures(signatures: Array) -> Array:
    """Return the (n, 168) square roots of Lab histograms, with soft assignment of the colors."""
    colors, fractions = _split_signatures(signatures)
    bin_centers = np.stack(np.meshgrid(*_BIN_CENTERS), -1).reshape(-1, 3).astype(np.float32)
    squared_distances = compute_squared_distances(
        colors.reshape(-1, 3), _scale_lightness(bin_centers)
    )
    logits = (squared_distances.min(1, keepdims=True) - squared_distances) / (2 * _BIN_SIGMA**2)
    weights = np.exp(np.maximum(logits, -30))
    memberships = (weights / weights.sum(1, keepdims=True)).reshape(*fractions.shape, -1)
    return np.asarray(np.sqrt(fractions[:, None] @ memberships)[:, 0])


COLOR_SIGNATURE = Descriptor(
    name="color-signature",
    version=1,
    family="color",
    summary="Up to twelve clustered colours with their shares, by the earth mover's distance",
    size=4 * MAX_COLORS,
    extract=lambda image: extract_color_signature(sample_colors(image, SAMPLE_SIDE)).ravel(),
    compute_distances=compute_distances,
    distance_scale=0.64,
    embedding=Embedding(4 * 6 * 7, "euclidean", 0.82, embed_signatures),
    is_variable_length=True,
    is_jit_compiled=True,
)
