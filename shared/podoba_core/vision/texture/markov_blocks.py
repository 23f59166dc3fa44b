"""A Markov mesh texture descriptor, in which a block depends on its upper and left neighbors.

After Li and Wang, "Studying digital imagery of ancient paintings by mixtures of stochastic
models", IEEE Trans. Image Processing 13, 2004. In the paper the states are hidden, are fitted per
painter, and also depend on the parent block. Here the states are six fixed classes of brightness
and detail, and each block size has a separate mesh. The model of an image is therefore estimated by
counting, and two models are compared in closed form, by the symmetric Kullback-Leibler divergence
per block.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding

BLOCK_SIDES = (2, 6)
# The standard deviations, in gray levels, that separate low, medium and high detail.
DETAIL_THRESHOLDS = (5, 18)
STATE_COUNT = 2 * (len(DETAIL_THRESHOLDS) + 1)
SIGNATURE_SIZE = len(BLOCK_SIDES) * STATE_COUNT**3
DISTANCE_SCALE = 0.87
# Added to the fraction of every transition, so that an unobserved one has a nonzero probability.
_SMOOTHING_FRACTION = 2e-4


def compute_block_states(gray: Array, side: int) -> Array:
    """Return the uint8 state of the `side` x `side` block at every position in an (h, w) image.

    The state is twice the detail class, plus one if the block is brighter than the image's mean.
    """
    gray = gray.astype(np.float32)
    means, mean_squares = (
        cv2.blur(pixels, (side, side), anchor=(0, 0))[: 1 - side, : 1 - side]
        for pixels in (gray, np.square(gray))
    )
    variances = mean_squares - np.square(means)
    states = (means > cv2.mean(gray)[0] + 1e-3).astype(np.uint8)
    for threshold in DETAIL_THRESHOLDS:
        states += (variances > threshold**2) * np.uint8(2)
    return states


def compute_transition_fractions(states: Array, offset: int) -> Array:
    """Return the (6, 6, 6) joint histogram of the upper, the left and the current state.

    The neighbors are `offset` positions away. The histogram sums to one.
    """
    upper, left = states[:-offset, offset:], states[offset:, :-offset]
    bins = (upper * STATE_COUNT + left) * STATE_COUNT + states[offset:, offset:]
    counts = cv2.calcHist([bins], [0], None, [STATE_COUNT**3], [0, STATE_COUNT**3])
    return np.asarray(counts.reshape((STATE_COUNT,) * 3) / bins.size)


def compute_markov_signature(gray: Array) -> Array:
    """Return the (432,) square roots of the transition fractions at each of `BLOCK_SIDES`."""
    fractions = [
        compute_transition_fractions(compute_block_states(gray, side), side) for side in BLOCK_SIDES
    ]
    return np.sqrt(fractions).ravel()


def _estimate_transition_model(signatures: Array) -> tuple[Array, Array]:
    """Return each transition's smoothed fraction, and its log probability given the neighbors."""
    fractions = np.square(signatures, dtype=float).reshape(len(signatures), -1, STATE_COUNT)
    fractions = fractions + _SMOOTHING_FRACTION
    log_probabilities = np.log(fractions / fractions.sum(2, keepdims=True))
    return fractions.reshape(-1, SIGNATURE_SIZE), log_probabilities.reshape(-1, SIGNATURE_SIZE)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) square roots of the symmetric divergences, which scale like distances."""
    query_fractions, query_logs = _estimate_transition_model(queries)
    candidate_fractions, candidate_logs = _estimate_transition_model(candidates)
    query_terms = (query_fractions * query_logs).sum(1)[:, None]
    candidate_terms = (candidate_fractions * candidate_logs).sum(1)
    divergences = (
        query_terms
        + candidate_terms
        - query_fractions @ candidate_logs.T
        - query_logs @ candidate_fractions.T
    )
    return np.asarray(np.sqrt(np.maximum(divergences, 0)))


MARKOV_BLOCKS = Descriptor(
    name="markov-blocks",
    version=1,
    family="texture",
    summary="How each block's tone and detail follow from its neighbours'",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_markov_signature(image.texture_gray),
    compute_distances=compute_distances,
    distance_scale=DISTANCE_SCALE,
    # An explicit identity `embed` marks the Euclidean distance as an approximation, so that its
    # results are re-ranked by `compute_distances`.
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE, lambda signatures: signatures),
)
