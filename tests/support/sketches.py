"""Seeded generators of synthetic hand-drawn sketches, as (H, W, 3) uint8 images on white."""

import cv2
import numpy as np

from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.shape import contour
from tests.support.shapes import generate_periodic_noise

SKETCH_SIZE = 400
PAINT_PALETTE = np.array(
    [
        *[(0, 0, 0), (70, 70, 70), (128, 128, 128), (195, 195, 195), (235, 30, 35), (135, 0, 20)],
        *[(255, 130, 40), (255, 200, 15), (255, 240, 0), (240, 225, 175), (185, 120, 85)],
        *[(105, 65, 30), (180, 230, 30), (35, 175, 75), (20, 90, 35), (125, 130, 40)],
        *[(155, 215, 235), (0, 160, 230), (110, 145, 190), (60, 70, 205), (20, 30, 100)],
        *[(165, 75, 165), (255, 175, 200)],
    ],
    np.uint8,
)


def generate_outline_sketch(mask, seed):
    """Draw the outline of the largest component of an (H, W) bool mask in 4 to 8 strokes.

    The outline gets low- and high-frequency noise of 2.5% and 0.6% of its radius (RMS), and is
    rotated by up to 15 degrees. Gaps remove 15 to 25% of it. Strokes are 1 to 6 pixels wide.
    """
    rng, point_count = np.random.default_rng(seed), 1000
    largest_contour = max(contour.trace_contours(mask), key=contour.compute_signed_area)
    points = contour.resample_contour(largest_contour, point_count)
    points = (points - points.mean()) / np.abs(points - points.mean()).max()
    low_frequency_noise = generate_periodic_noise(rng, point_count, 1, 6)
    high_frequency_noise = generate_periodic_noise(rng, point_count, 20, 80)
    points += 0.025 * low_frequency_noise + 0.006 * high_frequency_noise
    points *= np.exp(1j * np.radians(rng.uniform(-15, 15))) * rng.uniform(0.34, 0.44) * SKETCH_SIZE
    points = np.roll(points, rng.integers(point_count)) + SKETCH_SIZE * (0.5 + 0.5j)

    stroke_count = rng.integers(4, 9)
    gap_fraction = rng.uniform(0.15, 0.25)
    pen_width = rng.integers(2, 6)
    # One row per stroke: the fraction of the outline that it covers, and that of the gap after it.
    fractions = rng.dirichlet([4] * stroke_count, 2).T * (1 - gap_fraction, gap_fraction)
    split_indices = (fractions.ravel().cumsum() * point_count).astype(int)
    page = np.full((SKETCH_SIZE, SKETCH_SIZE, 3), 255, np.uint8)
    for stroke in np.split(points, split_indices)[:-1:2]:
        vertices = np.rint(contour.to_xy(stroke) * 16).astype(np.int32)
        width = int(pen_width + rng.integers(-1, 2))
        cv2.polylines(page, [vertices], False, (0, 0, 0), width, cv2.LINE_AA, shift=4)
    return page


def _generate_smooth_noise(rng, shape, grid_size):
    """Return (H, W) float32 noise with an RMS of 1, interpolated from a coarse random grid."""
    grid = rng.normal(size=(grid_size, grid_size)).astype(np.float32)
    noise = cv2.resize(grid, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (noise - noise.mean()) / noise.std()


def _simplify_regions(labels):
    """Merge regions under 1.5% of the image into their neighbors, and smooth the boundaries."""
    large_labels = np.flatnonzero(np.bincount(labels.ravel()) > 0.015 * labels.size)
    sigma = max(labels.shape) / 130
    distance_maps = [
        cv2.distanceTransform((labels != label).astype(np.uint8), cv2.DIST_L2, 3)
        for label in large_labels
    ]
    nearest_regions = np.argmin(distance_maps, 0)
    blurred_masks = [
        cv2.GaussianBlur(np.float32(nearest_regions == index), (0, 0), sigma)
        for index in range(len(large_labels))
    ]
    return np.argmax(blurred_masks, 0)


def _distort_regions(regions, rng):
    """Resize a label map to a longer side of `SKETCH_SIZE`, and distort it randomly.

    It is scaled by 0.8 to 1.1, shifted by up to 7%, rotated by up to 4 degrees and warped by 1.2%
    (RMS). Pixels outside the original frame get the label -1.
    """
    scale = SKETCH_SIZE / max(regions.shape)
    shape = tuple(round(scale * length) for length in regions.shape)
    rows, columns = np.indices(shape)
    size = complex(*shape[::-1])
    shift = complex(*rng.uniform(-0.07, 0.07, 2) * shape[::-1])
    positions = columns + 1j * rows - size / 2 - shift
    for grid_size, amplitude in ((5, 0.012), (40, 0.002)):
        dx = _generate_smooth_noise(rng, shape, grid_size)
        dy = _generate_smooth_noise(rng, shape, grid_size)
        positions += SKETCH_SIZE * amplitude * (dx + 1j * dy) / 2**0.5
    positions *= np.exp(1j * np.radians(rng.uniform(-4, 4))) / rng.uniform(0.8, 1.1)
    source_positions = contour.to_xy((positions + size / 2) / scale).astype(np.float32)
    distorted = cv2.remap(np.float32(regions + 1), source_positions, None, cv2.INTER_NEAREST)
    return distorted.astype(int) - 1


def generate_line_sketch(labels, seed):
    """Draw the distorted boundaries of an (H, W) label map's large regions, omitting a fifth."""
    rng = np.random.default_rng(seed)
    regions = _distort_regions(_simplify_regions(labels), rng)
    line_mask = np.zeros(regions.shape, bool)
    for current, previous in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        is_inside_frame = np.minimum(regions[current], regions[previous]) >= 0
        line_mask[current] |= (regions[current] != regions[previous]) & is_inside_frame
    line_mask &= _generate_smooth_noise(rng, regions.shape, 20) < 0.84
    pen_kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(rng.integers(2, 6)),) * 2)
    return np.dstack([255 - 255 * cv2.dilate(line_mask.astype(np.uint8), pen_kernel)] * 3)


def generate_color_sketch(labels, rgb, seed):
    """Paint the large regions of an (H, W) label map as distorted blobs with white between them.

    Each blob has the palette color nearest to the mean color of its region, with the chroma
    exaggerated. Regions other than the two largest are omitted with a probability of 0.2.
    """
    rng = np.random.default_rng(seed)
    regions = _simplify_regions(labels)
    lab = rgb_to_lab(cv2.resize(rgb, regions.shape[::-1]))
    palette_lab = rgb_to_lab(PAINT_PALETTE[None])[0]
    distorted = _distort_regions(regions, rng)
    page = np.full((*distorted.shape, 3), 255, np.uint8)
    areas = np.bincount(regions.ravel())
    for rank, label in enumerate(np.argsort(-areas)[: np.count_nonzero(areas)]):
        if rank < 2 or rng.random() > 0.2:
            color = lab[regions == label].mean(0) * (1, 1.5, 1.5) + rng.normal(0, 5, 3)
            blurred_mask = cv2.GaussianBlur(np.float32(distorted == label), (0, 0), 7)
            blob_mask = blurred_mask > rng.uniform(0.55, 0.85)
            page[blob_mask] = PAINT_PALETTE[np.square(palette_lab - color).sum(1).argmin()]
    return page


def simulate_paper_photo(page, seed):
    """Simulate a phone photo of the sketch in pencil: tinted, unevenly lit, shadowed and noisy."""
    rng, shape = np.random.default_rng(seed), page.shape[:2]
    pressure = np.clip(0.5 + 0.1 * _generate_smooth_noise(rng, shape, 150), 0, 1)[..., None]
    reflectance = cv2.GaussianBlur(1 - pressure * (1 - page / 255), (0, 0), 0.7)
    shadow = 1 / (1 + np.exp(-8 * (_generate_smooth_noise(rng, shape, 3) - 0.7)))
    illumination = (0.85 + 0.05 * _generate_smooth_noise(rng, shape, 2)) * (1 - 0.25 * shadow)
    photo = reflectance * illumination[..., None] * (245, 232, 208) + rng.normal(0, 2.5, page.shape)
    return np.clip(photo, 0, 255).astype(np.uint8)
