"""Global image qualities for filtering, and the classification of graphics and textures.

Colorfulness follows Hasler and Süsstrunk, "Measuring colourfulness in natural images", 2003.
Sharpness is the fraction of edge strength that blurring removes. Texture is the median contrast
between neighboring pixels. All are measured at working size, so a blur of a few pixels in a large
photo is not detected.

The two classes are those of SIMPLIcity (Wang, Li and Wiederhold, IEEE TPAMI 23(9), 2001), but not
the paper's criteria, which require wavelets and a segmentation. A graphic has few colors and
little shading: each pixel either equals its neighbors or lies on an edge. A texture is uniform
over the image, as in the paper: its zones have similar contrast, luma and chroma.
"""

import cv2
import numpy as np

from podoba_core.contracts.filters import QUALITY_FIELDS
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import fill_outside_mask, sample_colors, sample_pixels
from podoba_core.vision.color.spaces import LUMA_WEIGHTS, build_uniform_quantizer
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.image import Picture

FILTER_FIELDS = tuple(QUALITY_FIELDS)
SIGNATURE_SIZE = len(FILTER_FIELDS) + 3
DISTANCE_SCALE = 1.1
SAMPLE_SIDE, BLOCK_SIDE, ZONES_PER_SIDE = 64, 8, 8
# The raw values that are scaled to 1. The first is Hasler and Süsstrunk's "extremely colourful".
FULL_SCALE_COLORFULNESS, FULL_SCALE_SHARPNESS, FULL_SCALE_TEXTURE = 109.0, 0.9, 40.0
EDGE_THRESHOLD = 16  # gray levels
MAX_GRAPHIC_SCORE = 0.28
MIN_TEXTURE_CONTRAST, MAX_TEXTURE_UNEVENNESS = 0.11, 0.225

# Converts RGB to the red-green and yellow-blue opponent channels.
_OPPONENT_TRANSFORM = np.array([[1, -1, 0], [0.5, 0.5, -1]], np.float32)
_RGB_QUANTIZER = build_uniform_quantizer(np.asarray, 32, 32, 32)


def compute_colorfulness(rgb: Array) -> float:
    """Return the colorfulness of (n, 3) uint8 colors: 0 for gray, about 100 for vivid photos."""
    opponents = _OPPONENT_TRANSFORM @ rgb.T.astype(np.float32)
    return float(np.hypot(*opponents.std(1)) + 0.3 * np.hypot(*opponents.mean(1)))


def _extract_block_aligned_gray(image: Picture) -> Array:
    """Return (h, w) uint8 grayscale that consists of whole blocks, at least one per zone."""
    gray = cv2.cvtColor(image.rgb, cv2.COLOR_RGB2GRAY) if image.mask is None else image.texture_gray
    min_side = ZONES_PER_SIDE * BLOCK_SIDE
    if min(gray.shape) < min_side:
        gray = np.pad(gray, [(0, max(0, min_side - side)) for side in gray.shape], mode="symmetric")
    height, width = (side - side % BLOCK_SIDE for side in gray.shape)
    return np.ascontiguousarray(gray[:height, :width])


def _compute_neighbor_differences(gray: Array) -> Array:
    """Return the larger of each pixel's absolute differences to its right and lower neighbors."""
    padded = cv2.copyMakeBorder(gray, 0, 1, 0, 1, cv2.BORDER_REFLECT_101)
    return cv2.max(cv2.absdiff(gray, padded[:-1, 1:]), cv2.absdiff(gray, padded[1:, :-1]))


def _compute_block_means(pixels: Array) -> Array:
    return cv2.resize(
        pixels, None, fx=1 / BLOCK_SIDE, fy=1 / BLOCK_SIDE, interpolation=cv2.INTER_AREA
    )


def _compute_edge_strength(differences: Array) -> float:
    """Return the L2 norm of `differences`, ignoring the one gray level that rounding causes.

    Strong edges dominate this norm, so a sharp subject on a blurred background counts as sharp.
    """
    return cv2.norm(cv2.subtract(differences, np.ones(1)))


def _compute_sharpness(gray: Array, differences: Array) -> float:
    """Return the fraction of the edge strength that a 5 x 5 box blur removes."""
    strength = _compute_edge_strength(differences)
    blurred_strength = _compute_edge_strength(_compute_neighbor_differences(cv2.blur(gray, (5, 5))))
    return 1 - blurred_strength / strength if strength else 0


def _compute_shading_fraction(differences: Array) -> float:
    """Return the fraction of pixels that differ from a neighbor by at most `EDGE_THRESHOLD`.

    Pixels that equal their neighbors are not counted.
    """
    is_shaded = (differences > 0) & (differences <= EDGE_THRESHOLD)
    return float(np.count_nonzero(is_shaded) / differences.size)


def _compute_color_richness(rgb: Array) -> float:
    """Return the fraction of (n, 3) pixels that have none of the eight most frequent colors."""
    _, counts = np.unique(_RGB_QUANTIZER.assign_bins(rgb), return_counts=True)
    return float(1 - np.sort(counts)[-8:].sum() / len(rgb))


def _compute_zone_deviation(pixels: Array, zones_per_side: int) -> float:
    """Return the root mean square distance of the zone means from their overall mean."""
    grid_size = (zones_per_side, zones_per_side)
    zone_means = cv2.resize(pixels.astype(np.float32), grid_size, interpolation=cv2.INTER_AREA)
    return float(np.linalg.norm(cv2.meanStdDev(zone_means)[1]))


def _compute_unevenness(rgb: Array, block_contrasts: Array) -> float:
    """Return how much zones differ in contrast, luma and chroma, relative to overall contrast."""
    pixels = rgb.astype(np.float32)
    luma = cv2.transform(pixels, LUMA_WEIGHTS[None])
    chroma = cv2.transform(pixels, _OPPONENT_TRANSFORM)
    luma_deviation = _compute_zone_deviation(luma, ZONES_PER_SIDE // 2)
    chroma_deviation = _compute_zone_deviation(chroma, ZONES_PER_SIDE)
    contrast_deviation = _compute_zone_deviation(block_contrasts, ZONES_PER_SIDE)
    color_unevenness = (luma_deviation + chroma_deviation) / (luma.std() + 1)
    return float(contrast_deviation / (block_contrasts.mean() + 0.1) + color_unevenness / 2)


def compute_qualities(image: Picture) -> Array:
    """Return (7,) values in 0..1: `FILTER_FIELDS`, then shading, color richness and unevenness."""
    colors = sample_colors(image, SAMPLE_SIDE)
    gray = _extract_block_aligned_gray(image)
    differences = _compute_neighbor_differences(gray)
    block_contrasts = _compute_block_means(differences)
    median_contrast = np.sort(block_contrasts, axis=None)[block_contrasts.size // 2]
    filled_rgb = fill_outside_mask(*sample_pixels(image, SAMPLE_SIDE))
    qualities = [
        (colors @ LUMA_WEIGHTS).mean() / 255,
        compute_colorfulness(colors) / FULL_SCALE_COLORFULNESS,
        _compute_sharpness(gray, differences) / FULL_SCALE_SHARPNESS,
        median_contrast / FULL_SCALE_TEXTURE,
        _compute_shading_fraction(differences),
        _compute_color_richness(colors),
        _compute_unevenness(filled_rgb, block_contrasts) / 2,
    ]
    return np.array(qualities, np.float32).clip(0, 1)


def build_quality_fields(signature: Array) -> dict[str, float]:
    """Return the value in 0..1 of each of `FILTER_FIELDS`, by field name."""
    return {
        field_name: round(float(value), 3)
        for field_name, value in zip(FILTER_FIELDS, signature, strict=False)
    }


def classify_image_kind(signature: Array) -> tuple[bool, bool]:
    """Return (is_graphic, is_texture) for a `QUALITIES` signature. A photo is neither."""
    contrast, shading, color_richness, unevenness = signature[len(FILTER_FIELDS) - 1 :].tolist()
    is_graphic = shading + color_richness < MAX_GRAPHIC_SCORE
    is_texture = (
        not is_graphic and contrast > MIN_TEXTURE_CONTRAST and unevenness < MAX_TEXTURE_UNEVENNESS
    )
    return is_graphic, is_texture


QUALITIES = Descriptor(
    name="qualities",
    version=1,
    family="texture",
    summary="Brightness, colourfulness, sharpness and texture, for filters and the `auto` plan",
    size=SIGNATURE_SIZE,
    extract=compute_qualities,
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
    build_record_fields=build_quality_fields,
)
