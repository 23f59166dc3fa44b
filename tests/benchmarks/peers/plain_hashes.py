"""Baseline: save the (n, n) Hamming distances between ImageHash's pHashes of a directory's files.

Usage: python plain_hashes.py IMAGE_DIRECTORY OUTPUT.npy
"""

import sys
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image

image_paths = sorted(Path(sys.argv[1]).iterdir())
hashes = np.array([imagehash.phash(Image.open(path)).hash.ravel() for path in image_paths])
np.save(sys.argv[2], [(hashes != query_hash).sum(1) for query_hash in hashes])
