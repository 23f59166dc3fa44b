"""Layout matching by 2D Be-strings.

Wang, "Image indexing and similarity retrieval based on spatial relationship model" (2003). The
string of an axis lists where boxes begin and end, with a dummy token in each gap.

Symbols are unique in the paper but not here, so regions are first paired by their interval
relations. The candidate's string holds only the paired regions, and their affinity scales the
similarity.
"""

from dataclasses import replace

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial import virtual_image
from podoba_core.vision.spatial.layout import POSITION_TOLERANCE, LayoutBatch
from podoba_core.vision.spatial.matching import LayoutMatch

# `EMPTY_TOKEN` is padding that gives all strings the same length.
EMPTY_TOKEN, DUMMY_TOKEN = -2, -1


def encode_be_strings(starts: Array, ends: Array, is_present: Array) -> Array:
    """Encode (n, N) intervals on one axis as (n, 4N + 1) Be-strings.

    Even indices hold `DUMMY_TOKEN` or `EMPTY_TOKEN`. Odd indices hold boundaries: 2i for the start
    of region i, 2i + 1 for its end, or `EMPTY_TOKEN` if the region is absent.
    """
    string_count, boundary_count = len(starts), 2 * starts.shape[1]
    is_present = is_present.repeat(2, 1)
    positions = np.dstack([starts, ends]).reshape(string_count, boundary_count) * is_present
    order = positions.argsort(1)
    sorted_positions = np.take_along_axis(positions, order, 1)
    has_gap = np.diff(sorted_positions, prepend=0, append=1) > POSITION_TOLERANCE
    # Coincident boundaries are sorted by token, so that noise does not affect their order.
    order = np.sort(has_gap[:, :-1].cumsum(1) * boundary_count + order) % boundary_count
    strings = np.empty((string_count, 2 * boundary_count + 1), np.intp)
    strings[:, ::2] = np.where(has_gap, DUMMY_TOKEN, EMPTY_TOKEN)
    strings[:, 1::2] = np.where(np.take_along_axis(is_present, order, 1), order, EMPTY_TOKEN)
    return strings


def compute_lcs_lengths(query: Array, strings: Array) -> Array:
    """Compute the (n,) lengths of the longest common subsequences without consecutive dummies."""
    lengths = np.zeros((len(strings), strings.shape[1] + 1), np.intp)
    # The same table for the subsequences that end in a boundary. Only those may precede a dummy.
    boundary_lengths = lengths.copy()
    for token in query[query != EMPTY_TOKEN]:
        previous = boundary_lengths if token == DUMMY_TOKEN else lengths
        extended = np.maximum.accumulate((previous[:, :-1] + 1) * (strings == token), 1)
        lengths[:, 1:] = np.maximum(lengths[:, 1:], extended)
        if token != DUMMY_TOKEN:
            boundary_lengths[:, 1:] = np.maximum(boundary_lengths[:, 1:], extended)
    return lengths[:, -1]


def compute_string_similarity(query: Array, strings: Array) -> Array:
    """Compute the (n,) similarities 1 - (Q + D - 2L) / (4N + 1) on one axis.

    Q, D and L are the lengths of the query, the candidate and their longest common subsequence.
    A candidate that has no boundaries scores 0.
    """
    total_lengths = (query != EMPTY_TOKEN).sum() + (strings != EMPTY_TOKEN).sum(1)
    distances = (total_lengths - 2 * compute_lcs_lengths(query, strings)) / len(query)
    has_boundaries = (strings > DUMMY_TOKEN).any(1)
    return np.asarray(np.maximum(1 - distances, 0) * has_boundaries)


def _rescore_match(query: LayoutBatch, candidates: LayoutBatch, match: LayoutMatch) -> Array:
    """Compute the (n,) string similarities of the matched regions, times their mean affinity."""
    boxes = match.select_boxes(candidates)
    similarities = np.zeros(len(match.score))
    for axis in (0, 1):
        query_string = encode_be_strings(
            query.boxes[..., axis], query.boxes[..., axis + 2], query.weights > 0
        )[0]
        strings = encode_be_strings(boxes[..., axis], boxes[..., axis + 2], match.is_matched)
        similarities += compute_string_similarity(query_string, strings) / 2
    region_weights = np.sqrt(query.weights[0]) + 1e-9
    return np.asarray(similarities * np.average(match.affinity, axis=1, weights=region_weights))


def _compute_precedence(layouts: LayoutBatch) -> Array:
    """Score (2, n, R, R) pairs against the string `i begins, i ends, j begins, j ends`.

    Any two boxes have two of those four tokens in that order, so each further token adds 0.5.
    """
    start_zones, end_zones = virtual_image.compute_interval_zones(layouts)
    has_three_tokens = (start_zones >= 2) | (end_zones == 4)
    has_four_tokens = start_zones >= 3
    return np.asarray(has_three_tokens * np.float32(0.5) + has_four_tokens * np.float32(0.5))


MATCHER = replace(
    virtual_image.MATCHER, compute_precedence=_compute_precedence, rescore_match=_rescore_match
)
