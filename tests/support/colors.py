"""Synthetic images for the tests of color descriptors."""

import numpy as np

RED, WHITE, BLUE, GRASS_GREEN = (200, 30, 30), (255, 255, 255), (30, 70, 200), (96, 128, 56)


def generate_random_bytes(*shape, upper_bound=256):
    """Return a reproducible uint8 array with values below `upper_bound`."""
    return np.random.default_rng(0).integers(0, upper_bound, shape).astype(np.uint8)


def build_color_bands(*bands):
    """Return a 50 x 50 image of vertical bands, given as (color, width) pairs."""
    colors, widths = zip(*bands, strict=True)
    return np.tile(np.repeat(np.array(colors, np.uint8), widths, axis=0), (50, 1, 1))
