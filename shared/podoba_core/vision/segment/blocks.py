"""Color and Haar wavelet energy of the 4 x 4 pixel blocks of an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.resize import resize_image

BLOCK_SIZE = 4


def _apply_haar_transform(gray: Array) -> tuple[Array, list[Array]]:
    """Return the means of 2 x 2 cells, and their horizontal, vertical and diagonal details."""
    sums, differences = gray[::2] + gray[1::2], gray[::2] - gray[1::2]
    details = [
        differences[:, ::2] + differences[:, 1::2],
        sums[:, ::2] - sums[:, 1::2],
        differences[:, ::2] - differences[:, 1::2],
    ]
    return (sums[:, ::2] + sums[:, 1::2]) / 4, [band / 2 for band in details]


@dataclass(frozen=True, eq=False)
class BlockFeatures:
    """The features of an h x w grid of blocks.

    Attributes
    ----------
    rgb
        (h, w, 3) mean colors in 0..1.
    energy
        (h, w, 6) root mean square of the horizontal, vertical and diagonal detail bands, at the
        finer level and then the coarser, for gray levels in 0..100.
    """

    rgb: Array
    energy: Array

    @classmethod
    def from_rgb(cls, rgb: Array) -> BlockFeatures:
        """Measure an (H, W, 3) uint8 image, resized to the nearest multiple of `BLOCK_SIZE`."""
        height, width = (max(1, round(side / BLOCK_SIZE)) for side in rgb.shape[:2])
        # Nearest-neighbor resizing, since interpolation would blur the finest level unevenly.
        rgb = resize_cells(rgb, (height * BLOCK_SIZE, width * BLOCK_SIZE))
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) * np.float32(100 / 255)
        approximation, fine_bands = _apply_haar_transform(gray)
        _, coarse_bands = _apply_haar_transform(approximation)
        energy = [np.sqrt(resize_image(band * band, width, height)) for band in fine_bands]
        energy += [np.abs(band) for band in coarse_bands]
        return cls(resize_image(rgb, width, height) / np.float32(255), np.stack(energy, axis=2))


def _compute_cell_indices(pixel_count: int, cell_count: int) -> Array:
    """Return the index of the cell that contains each pixel's center, along one axis."""
    return (2 * np.arange(pixel_count) + 1) * cell_count // (2 * pixel_count)


def compute_cell_areas(cells: Array, shape: tuple[int, ...]) -> Array:
    """Compute the (h, w) number of pixels that each cell covers in `resize_cells(cells, shape)`."""
    heights, widths = (
        np.bincount(_compute_cell_indices(shape[axis], cells.shape[axis])) for axis in (0, 1)
    )
    return np.outer(heights, widths)


def resize_cells(cells: Array, shape: tuple[int, ...]) -> Array:
    """Resize (h, w, ...) `cells` to (*shape[:2], ...) by nearest-neighbor sampling."""
    for axis, pixel_count in enumerate(shape[:2]):
        if (cell_count := cells.shape[axis]) != pixel_count:
            cells = cells.take(_compute_cell_indices(pixel_count, cell_count), axis)
    return cells
