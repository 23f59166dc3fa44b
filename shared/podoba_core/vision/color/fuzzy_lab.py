"""Fuzzy CIE Lab histograms of an image and of six of its parts.

Pimenov, "Simple methods for content-based image retrieval", section 3, after Konstantinidis,
Gasteratos and Andreadis, Optics Communications 248, 2005. The paper's figures and matrix are
missing from its text, so this module makes these choices:

- Membership functions are triangles that peak at `MEMBERSHIP_CENTERS` and sum to one. The
  outermost ones stay at one beyond their centers.
- The parts are the top, middle, bottom, left and right thirds, and the central half.
- All seven histograms have equal weight. The weight of the left and right thirds is split equally
  between the direct and the mirrored pairing, so that mirroring does not change the distance.

Differences from the paper: the image is downscaled by area averaging, since OpenCV's bicubic
interpolation aliases; and the distance that the mirrored pairing adds between an image and itself
is subtracted.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding

MEMBERSHIP_CENTERS = ((15, 50, 85), (-30, -12, 0, 12, 35), (-35, -12, 0, 15, 45))
BIN_COUNT = 3 * 5 * 5
PART_COUNT = 7
LEFT_PART_INDEX = 5  # the right third follows it

PART_WEIGHTS = np.array([1] * LEFT_PART_INDEX + [0.5, 0.5], np.float32) / PART_COUNT
_MIRRORED_SIDE_INDICES = [LEFT_PART_INDEX + 1, LEFT_PART_INDEX]
_ONES = np.ones(BIN_COUNT, np.float32)


def _compute_membership_planes(channel: Array, centers: tuple[int, ...]) -> Array:
    """Return the (len(centers), H, W) memberships of an (H, W) channel.

    The centers are the first axis because NumPy is slow along a short last axis.
    """
    center_indices = np.arange(len(centers), dtype=np.float32)
    positions = np.interp(channel, centers, center_indices).astype(np.float32)
    return np.asarray((1 - np.abs(np.subtract.outer(center_indices, positions))).clip(0, 1))


def compute_memberships(channel: Array, centers: tuple[int, ...]) -> Array:
    """Return the (H, W, len(centers)) triangular memberships of an (H, W) channel."""
    return np.moveaxis(_compute_membership_planes(channel, centers), 0, -1)


def _build_part_slices(height: int, width: int) -> list[tuple[slice, slice]]:
    """Return the row and column slices of the seven parts."""
    third_height, third_width = max(1, height // 3), max(1, width // 3)
    return [
        np.s_[:, :],  # whole image
        np.s_[:third_height, :],  # top
        np.s_[height // 3 : height - height // 3, :],  # middle
        np.s_[height - third_height :, :],  # bottom
        np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4],  # center
        np.s_[:, :third_width],  # left
        np.s_[:, width - third_width :],  # right
    ]


def _combine_by_product(lightness: Array, green_red: Array, blue_yellow: Array) -> Array:
    """Return the bins as the mean over the pixels of the product of three memberships."""
    pixel_count = lightness.shape[1]
    products = (lightness[:, None] * green_red).reshape(-1, pixel_count)
    return np.asarray(products @ blue_yellow.T / pixel_count)


def _combine_by_mean(lightness: Array, green_red: Array, blue_yellow: Array) -> Array:
    """Return the bins as the mean over the pixels of the mean of three memberships."""
    total = lightness.mean(1)[:, None, None] + green_red.mean(1)[:, None] + blue_yellow.mean(1)
    return np.asarray(total / 3)


def compute_fuzzy_histograms(lab: Array, combine: Callable[[Array, Array, Array], Array]) -> Array:
    """Return the (7 * 75,) concatenated histograms of the parts of an (H, W, 3) Lab image.

    `combine` converts the (k, pixel_count) memberships of the three channels to 75 bins.
    """
    channel_planes = [
        _compute_membership_planes(lab[..., channel], centers)
        for channel, centers in enumerate(MEMBERSHIP_CENTERS)
    ]
    histograms = []
    for rows, columns in _build_part_slices(*lab.shape[:2]):
        memberships = [
            planes[:, rows, columns].reshape(len(planes), -1) for planes in channel_planes
        ]
        histograms.append(combine(*memberships).ravel())
    return np.concatenate(histograms)


def _sum_bins(histograms: Array) -> Array:
    """Sum over the last axis by a matrix product, which is several times as fast as `sum` here."""
    return np.asarray((histograms.reshape(-1, BIN_COUNT) @ _ONES).reshape(histograms.shape[:-1]))


def _compare_histograms(a: Array, a_totals: Array, b: Array, b_totals: Array) -> Array:
    """Return one minus the intersection of `a` and `b`, normalized by the smaller total."""
    return np.asarray(1 - _sum_bins(np.minimum(a, b)) / np.minimum(a_totals, b_totals))


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) weighted means of the parts' histogram intersection distances."""
    queries = queries.reshape(-1, PART_COUNT, BIN_COUNT)
    candidates = candidates.reshape(-1, PART_COUNT, BIN_COUNT)
    candidate_totals = _sum_bins(candidates)
    # The sides are the left and right thirds. An image's asymmetry is the distance between them.
    sides, side_totals = candidates[:, LEFT_PART_INDEX:], candidate_totals[:, LEFT_PART_INDEX:]
    candidate_asymmetry = _compare_histograms(
        sides[:, 0], side_totals[:, 0], sides[:, 1], side_totals[:, 1]
    )
    rows = []
    for query, totals in zip(queries, _sum_bins(queries), strict=True):
        direct = _compare_histograms(query, totals, candidates, candidate_totals) @ PART_WEIGHTS
        mirrored = _compare_histograms(
            query[_MIRRORED_SIDE_INDICES], totals[_MIRRORED_SIDE_INDICES], sides, side_totals
        ).sum(1)
        query_asymmetry = _compare_histograms(
            query[LEFT_PART_INDEX], totals[LEFT_PART_INDEX], query[-1], totals[-1]
        )
        mirrored_excess = mirrored - candidate_asymmetry - query_asymmetry
        rows.append(direct + mirrored_excess * PART_WEIGHTS[LEFT_PART_INDEX])
    return np.asarray(np.maximum(rows, 0))


def embed_signatures(signatures: Array) -> Array:
    """Return the square roots of the normalized histograms, with left and right merged.

    The Euclidean distance between these (n, 6 * 75) vectors is the Hellinger distance.
    """
    histograms = signatures.reshape(-1, PART_COUNT, BIN_COUNT)
    merged = histograms[:, : LEFT_PART_INDEX + 1].copy()
    merged[:, LEFT_PART_INDEX] += histograms[:, -1]
    merged /= _sum_bins(merged)[..., None]
    return np.asarray(np.sqrt(merged, out=merged).reshape(len(histograms), -1))


FUZZY_LAB = Descriptor(
    name="fuzzy-lab",
    version=1,
    family="color",
    summary="Fuzzy Lab histograms of the image and six parts; ignores mirroring",
    size=PART_COUNT * BIN_COUNT,
    extract=lambda image: compute_fuzzy_histograms(image.small_lab, _combine_by_product),
    compute_distances=compute_distances,
    distance_scale=0.72,
    embedding=Embedding((PART_COUNT - 1) * BIN_COUNT, "euclidean", 2.5, embed_signatures),
)

FUZZY_LAB_MEAN = replace(
    FUZZY_LAB,
    name="fuzzy-lab-mean",
    summary="Pimenov's original: bins are the mean of the memberships, not their product",
    extract=lambda image: compute_fuzzy_histograms(image.small_lab, _combine_by_mean),
    distance_scale=0.25,
    embedding=Embedding((PART_COUNT - 1) * BIN_COUNT, "euclidean", 0.86, embed_signatures),
)
