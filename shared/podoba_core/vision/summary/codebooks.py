"""Loading of the fixed codebooks, which tests/benchmarks/fit_codebooks.py generates."""

from functools import cache
from pathlib import Path

import numpy as np

from podoba_core.vision.arrays import Array


def get_codebook_path(codebook_name: str) -> Path:
    """Return the path of the codebook's `.npy` file in this package."""
    return Path(__file__).with_name(f"{codebook_name}.npy")


@cache
def load_codebook(codebook_name: str) -> Array:
    """Return the codebook as a cached float32 array, which callers must not modify."""
    return np.asarray(np.load(get_codebook_path(codebook_name)), np.float32)


def find_nearest_codewords(points: Array, codewords: Array) -> Array:
    """Return the index of the nearest of (k, d) `codewords` for each of (n, d) `points`."""
    scores = points @ codewords.T
    scores -= np.einsum("ij,ij->i", codewords, codewords) / 2
    return np.asarray(scores.argmax(1))
