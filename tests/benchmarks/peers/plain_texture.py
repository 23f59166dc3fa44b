"""Baseline: time the LBP and Haralick features of scikit-image and mahotas.

Usage: python plain_texture.py IMAGES.npy

The file has (n, height, width) uint8 images. The median CPU milliseconds per image are printed as
JSON, by method and library. The parameters are Podoba's: eight points at four radii, and 32 gray
levels at three distances and four angles. The baselines do slightly less work: their LBP uses only
signs and no blur, and scikit-image has only seven of the thirteen Haralick features.
"""

import json
import sys
import time

import mahotas.features
import numpy as np
from skimage import feature

LBP_POINT_COUNT, LBP_RADII = 8, (1, 2, 4, 8)
GRAY_LEVEL_COUNT, DISTANCES = 32, (1, 3, 7)
GLCM_PROPERTIES = ("ASM", "contrast", "correlation", "variance", "homogeneity", "mean", "entropy")


def extract_skimage_lbp(gray):
    code_maps = (
        feature.local_binary_pattern(gray, LBP_POINT_COUNT, radius, "uniform")
        for radius in LBP_RADII
    )
    return [
        np.bincount(codes.astype(int).ravel(), minlength=LBP_POINT_COUNT + 2) for codes in code_maps
    ]


def extract_mahotas_lbp(gray):
    return [mahotas.features.lbp(gray, radius, LBP_POINT_COUNT) for radius in LBP_RADII]


def extract_skimage_haralick(gray):
    levels, angles = gray // (256 // GRAY_LEVEL_COUNT), np.arange(4) * np.pi / 4
    matrices = feature.graycomatrix(
        levels, DISTANCES, angles, GRAY_LEVEL_COUNT, symmetric=True, normed=True
    )
    return [feature.graycoprops(matrices, property_name) for property_name in GLCM_PROPERTIES]


def extract_mahotas_haralick(gray):
    levels = gray // (256 // GRAY_LEVEL_COUNT)
    return [mahotas.features.haralick(levels, distance=distance) for distance in DISTANCES]


def measure_median_ms(extract, images):
    """Return the median CPU milliseconds of `extract` over `images`."""
    durations = []
    for gray in images:
        start_time = time.process_time()
        extract(gray)
        durations.append(time.process_time() - start_time)
    return round(np.median(durations) * 1000, 3)


BASELINE_EXTRACTORS = {
    "lbp": {"scikit-image": extract_skimage_lbp, "mahotas": extract_mahotas_lbp},
    "haralick": {"scikit-image": extract_skimage_haralick, "mahotas": extract_mahotas_haralick},
}
images = np.load(sys.argv[1])
timings = {
    method: {library: measure_median_ms(extract, images) for library, extract in extractors.items()}
    for method, extractors in BASELINE_EXTRACTORS.items()
}
print(json.dumps(timings))
