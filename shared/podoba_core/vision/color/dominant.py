"""The MPEG-7 dominant color descriptor, and two descriptors that hold a single color.

`dominant-color`: Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE
TCSVT 11(6), 2001. It holds up to eight colors, clustered in CIE LUV, with their pixel fractions.
The optional variances and spatial coherence are omitted. The distance is the paper's quadratic
form, in which the similarity of two colors decreases linearly with their distance, with two
differences. The terms between the colors of one image are kept, so that its distance to itself is
zero. And the similarity radius is several times larger, since the clusters of two photos rarely
coincide.

`dominant-bin`: Liu, Zhang, Lu and Ma, "Region-based image retrieval with perceptual colors",
PCM 2004. It is the mean color of the most populated of 10 x 4 x 4 HSV bins. Like `mean-color`, it
is stored in CIE Lab, where distances need no special handling of the circular hue.
"""

from dataclasses import replace

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.clustering import extract_main_colors
from podoba_core.vision.color.pixels import sample_colors
from podoba_core.vision.color.spaces import (
    build_uniform_quantizer,
    rgb_to_hsv,
    rgb_to_lab,
    rgb_to_luv,
)
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.sets import compute_squared_member_distances
from podoba_core.vision.distance.vectors import compute_euclidean_distances

SAMPLE_SIDE = 64
MAX_COLORS = 8
# In LUV units: the minimum distance between cluster seeds, and the distance of zero similarity.
MIN_SEED_DISTANCE, SIMILARITY_RADIUS = 12.0, 60.0

_HSV_QUANTIZER = build_uniform_quantizer(rgb_to_hsv, 10, 4, 4)


def extract_dominant_colors(rgb: Array) -> Array:
    """Return (8, 4) rows of L, u, v and pixel fraction for (n, 3) uint8 pixels.

    Rows are sorted by descending fraction and padded with zeros.
    """
    return extract_main_colors(rgb, rgb_to_luv, MAX_COLORS, MIN_SEED_DISTANCE)


def _compute_similarities(squared_distances: Array) -> Array:
    return np.asarray(np.maximum(1 - np.sqrt(squared_distances) / SIMILARITY_RADIUS, 0))


def _compute_self_terms(tables: Array) -> Array:
    """Return the quadratic form of each of (n, k, 4) color tables with itself."""
    colors, fractions = tables[..., :3], tables[..., 3]
    similarities = _compute_similarities(np.square(colors[:, None] - colors[:, :, None]).sum(3))
    return np.asarray(np.einsum("na,nab,nb->n", fractions, similarities, fractions))


def compute_quadratic_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) quadratic-form distances between flattened color tables."""
    # The square root of a difference of nearly equal sums needs more precision than float32 has.
    query_tables, candidate_tables = (
        signatures.reshape(len(signatures), -1, 4).astype(float)
        for signatures in (queries, candidates)
    )
    candidate_colors = np.ascontiguousarray(candidate_tables[..., :3])
    candidate_fractions = candidate_tables[..., 3]
    cross_terms = []
    for table in query_tables:
        similarities = _compute_similarities(
            compute_squared_member_distances(table[:, :3], candidate_colors)
        )
        cross_terms.append((table[:, 3] @ similarities * candidate_fractions).sum(1))
    self_terms = _compute_self_terms(query_tables)[:, None] + _compute_self_terms(candidate_tables)
    return np.asarray(np.sqrt(np.maximum(self_terms - 2 * np.array(cross_terms), 0)))


def compute_dominant_bin_color(rgb: Array) -> Array:
    """Return the (3,) Lab mean color of the most populated HSV bin of (n, 3) uint8 pixels."""
    bins = _HSV_QUANTIZER.assign_bins(rgb)
    return compute_mean_color(rgb[bins == np.bincount(bins).argmax()])


def compute_mean_color(rgb: Array) -> Array:
    """Return the RGB mean of (n, 3) uint8 pixels, converted to (3,) Lab."""
    return rgb_to_lab(np.array(cv2.mean(rgb[None])[:3]))


DOMINANT_COLOR = Descriptor(
    name="dominant-color",
    version=1,
    family="color",
    summary="MPEG-7: up to eight colours with their shares, compared by a quadratic form",
    size=4 * MAX_COLORS,
    extract=lambda image: extract_dominant_colors(sample_colors(image, SAMPLE_SIDE)).ravel(),
    compute_distances=compute_quadratic_distances,
    distance_scale=0.6,
    retrieved_by="palette",
)

MEAN_COLOR = Descriptor(
    name="mean-color",
    version=1,
    family="color",
    summary="The one mean colour, for a region that is all of a colour",
    size=3,
    extract=lambda image: compute_mean_color(sample_colors(image, SAMPLE_SIDE)),
    compute_distances=compute_euclidean_distances,
    distance_scale=27,
    embedding=Embedding(3, "euclidean", 27),
)

DOMINANT_BIN = replace(
    MEAN_COLOR,
    name="dominant-bin",
    summary="The one commonest colour, which a region's spots and rim do not tint",
    extract=lambda image: compute_dominant_bin_color(sample_colors(image, SAMPLE_SIDE)),
    distance_scale=50,
    embedding=Embedding(3, "euclidean", 50),
)
