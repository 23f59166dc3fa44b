"""Symbols: fuzzy region labels, each a vector of memberships in the basic color names."""

import re

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import (
    BASIC_COLOR_NAMES,
    compute_name_memberships,
    convert_hex_to_lab,
)

SYMBOL_SIZE = len(BASIC_COLOR_NAMES)


def parse_color_symbol(word: str) -> Array | None:
    """Return the symbol of a lowercase basic color name or `#rrggbb`; None for any other word."""
    if re.fullmatch("#[0-9a-f]{6}", word):
        return np.asarray(compute_name_memberships(convert_hex_to_lab(word[1:]))[0])
    return np.eye(SYMBOL_SIZE)[BASIC_COLOR_NAMES.index(word)] if word in BASIC_COLOR_NAMES else None


def compute_symbol_similarity(query_symbols: Array, candidate_symbols: Array) -> Array:
    """Compute the histogram intersection of symbols, divided by the smaller of their sums.

    The memberships of an image region sum to 1. Those of a concept may sum to more, since any of
    its colors is a match. An all-zero symbol matches nothing.

    Parameters
    ----------
    query_symbols
        (Q, SYMBOL_SIZE).
    candidate_symbols
        (n, R, SYMBOL_SIZE).

    Returns
    -------
    Array
        (Q, n, R) similarities in 0..1.
    """
    channels = np.ascontiguousarray(np.moveaxis(candidate_symbols, 2, 0))
    intersections = np.array(
        [np.minimum(symbol[:, None, None], channels).sum(0) for symbol in query_symbols]
    )
    smaller_sums = np.minimum(query_symbols.sum(1)[:, None, None], channels.sum(0))
    return np.asarray(intersections / np.maximum(smaller_sums, 1e-6))
