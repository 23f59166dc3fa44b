"""Color space conversions, and quantizers that map colors to histogram bins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from podoba_core.vision.arrays import Array

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


def _convert_colors(conversion_code: int, colors: Array) -> Array:
    """Apply `cv2.cvtColor` to an array of any shape (..., 3)."""
    return np.asarray(cv2.cvtColor(colors.reshape(1, -1, 3), conversion_code).reshape(colors.shape))


def rgb_to_hsv(rgb: Array) -> Array:
    """Convert (..., 3) uint8 RGB to uint8 HSV, in which 0..255 spans the full hue circle."""
    return _convert_colors(cv2.COLOR_RGB2HSV_FULL, rgb)


def rgb_to_ycbcr(rgb: Array) -> Array:
    """Convert (..., 3) uint8 RGB to uint8 YCbCr."""
    return _convert_colors(cv2.COLOR_RGB2YCrCb, rgb)[..., [0, 2, 1]]


def rgb_to_hmmd(rgb: Array) -> Array:
    """Convert (..., 3) uint8 RGB to MPEG-7's hue, difference and sum, as uint8.

    The difference is max - min of the RGB channels, and the sum is (max + min) / 2.
    """
    hsv = rgb_to_hsv(rgb)
    minimum = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    difference = hsv[..., 2] - minimum
    return np.stack([hsv[..., 0], difference, minimum + difference // 2], -1)


def _convert_to_cie(conversion_code: int, rgb: Array) -> Array:
    unit_rgb = rgb.astype(np.float32) / 255
    # OpenCV rounds the last pixels of a row differently, so an image is not flattened.
    if rgb.ndim == 3:
        return cv2.cvtColor(unit_rgb, conversion_code)
    return _convert_colors(conversion_code, unit_rgb)


def rgb_to_lab(rgb: Array) -> Array:
    """Convert (..., 3) RGB in 0..255 to float32 CIE L*a*b*, with L in 0..100."""
    return _convert_to_cie(cv2.COLOR_RGB2Lab, rgb)


def rgb_to_luv(rgb: Array) -> Array:
    """Convert (..., 3) RGB in 0..255 to float32 CIE L*u*v*, with L in 0..100."""
    return _convert_to_cie(cv2.COLOR_RGB2Luv, rgb)


def rgb_to_luma(rgb: Array) -> Array:
    """Convert (H, W, 3) uint8 RGB to (H, W) float32 grayscale, rounded to integer levels."""
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)


@dataclass(frozen=True)
class GridQuantizer:
    """A quantizer that divides each channel of a color space independently.

    Attributes
    ----------
    convert
        Converts (..., 3) uint8 sRGB to three uint8 channels of the same shape.
    bin_edges
        For each channel, the values at which its second and later bins start.
    """

    convert: Callable[[Array], Array]
    bin_edges: tuple[Sequence[int], Sequence[int], Sequence[int]]

    @property
    def bin_count(self) -> int:
        """The total number of bins."""
        return math.prod(len(edges) + 1 for edges in self.bin_edges)

    @cached_property
    def _lookup_tables(self) -> list[Array]:
        """For each channel, the contribution of each of its 256 values to the flat bin index."""
        outer, middle, inner = (np.digitize(np.arange(256), edges) for edges in self.bin_edges)
        inner_count = inner.max() + 1
        return [outer * (middle.max() + 1) * inner_count, middle * inner_count, inner]

    def assign_bins(self, rgb: Array) -> Array:
        """Return the bin index of each of (..., 3) uint8 colors, in row-major order."""
        colors = self.convert(rgb)
        outer, middle, inner = (
            table.take(colors[..., channel]) for channel, table in enumerate(self._lookup_tables)
        )
        return np.asarray(outer + middle + inner)


@dataclass(frozen=True)
class HmmdQuantizer:
    """A quantizer that divides HMMD space into rings along the difference axis.

    Attributes
    ----------
    rings
        For each ring, its minimum difference, its number of hue bins and its number of sum bins.
        A more saturated ring has more hue bins and fewer sum bins.
    """

    rings: tuple[tuple[int, int, int], ...]

    @property
    def bin_count(self) -> int:
        """The total number of bins."""
        return sum(hue_count * sum_count for _, hue_count, sum_count in self.rings)

    @cached_property
    def _ring_table(self) -> Array:
        """The (3, 256) hue count, sum count and first bin index of the ring of each difference."""
        min_differences, hue_counts, sum_counts = np.array(self.rings).T
        first_bins = np.cumsum(hue_counts * sum_counts) - hue_counts * sum_counts
        ring_indices = np.digitize(range(256), min_differences) - 1
        return np.array([hue_counts, sum_counts, first_bins], np.int32)[:, ring_indices]

    def assign_bins(self, rgb: Array) -> Array:
        """Return the bin index of each of (..., 3) uint8 colors."""
        hmmd = rgb_to_hmmd(rgb)
        hue_counts, sum_counts, first_bins = self._ring_table.take(hmmd[..., 1], axis=1)
        hue_bins = hmmd[..., 0] * hue_counts >> 8
        sum_bins = hmmd[..., 2] * sum_counts >> 8
        return np.asarray(first_bins + hue_bins * sum_counts + sum_bins)


def build_uniform_quantizer(convert: Callable[[Array], Array], *bin_counts: int) -> GridQuantizer:
    """Return a quantizer with the given number of equally wide bins in each of three channels."""
    outer, middle, inner = (
        [math.ceil(256 * k / bin_count) for k in range(1, bin_count)] for bin_count in bin_counts
    )
    return GridQuantizer(convert, (outer, middle, inner))


def _build_chroma_edges(neutral_value: int, *offsets: int) -> list[int]:
    """Return bin edges at `offsets` on both sides of `neutral_value`.

    The colors of photos concentrate near gray, so the narrowest bin is centered on it.
    """
    return sorted(neutral_value + sign * offset for offset in offsets for sign in (-1, 1))


_LIGHTNESS_EDGES = (52, 103, 154, 205)

HSV_256 = build_uniform_quantizer(rgb_to_hsv, 16, 4, 4)
HMMD_128 = HmmdQuantizer(((0, 1, 16), (6, 4, 4), (20, 8, 4), (60, 8, 4), (110, 8, 4)))

QUANTIZERS_BY_SPACE: dict[str, GridQuantizer | HmmdQuantizer] = {
    "rgb": build_uniform_quantizer(np.asarray, 6, 6, 6),
    "hsv": HSV_256,
    "lab": GridQuantizer(
        partial(_convert_colors, cv2.COLOR_RGB2Lab),
        (
            _LIGHTNESS_EDGES,
            _build_chroma_edges(128, 4, 13, 30),
            _build_chroma_edges(128, 5, 16, 36),
        ),
    ),
    # In OpenCV's uint8 encoding, gray has u = 96 and v = 136.
    "luv": GridQuantizer(
        partial(_convert_colors, cv2.COLOR_RGB2Luv),
        (_LIGHTNESS_EDGES, _build_chroma_edges(96, 4, 13, 32), _build_chroma_edges(136, 6, 18, 40)),
    ),
    "ycbcr": GridQuantizer(
        rgb_to_ycbcr,
        (
            _LIGHTNESS_EDGES,
            _build_chroma_edges(128, 4, 14, 32),
            _build_chroma_edges(128, 4, 14, 32),
        ),
    ),
    "hmmd": HMMD_128,
}
