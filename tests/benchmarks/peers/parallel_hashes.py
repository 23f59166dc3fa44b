"""Baseline: print ImageHash's pHash of each JPEG in a directory, computed on all cores.

Usage: python parallel_hashes.py IMAGE_DIRECTORY
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import imagehash
from PIL import Image


def compute_phash(path):
    return str(imagehash.phash(Image.open(path)))


if __name__ == "__main__":
    image_paths = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    with Pool() as pool:
        print(*pool.map(compute_phash, image_paths, chunksize=4))
