"""Detection of two-tone images, and of which tone is the foreground."""

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import compute_local_range, compute_max_channel_difference

# Both in 8-bit levels.
MIN_CONTRAST = 5
TONE_TOLERANCE = 12
# The fraction of the sampled pixels that must be close to one of the two tones.
MIN_TWO_TONE_FRACTION = 0.7
# The limit on pixels of other colors away from edges, relative to the area of the rarer tone.
MAX_OUTLIER_FRACTION = 0.02
_SAMPLED_VALUE_COUNT = 6000


def _estimate_tones(rgb: Array) -> Array | None:
    """Return the (2, 3) tones, or None unless most sampled pixels are close to one of them."""
    stride = max(1, round((rgb.size / _SAMPLED_VALUE_COUNT) ** 0.5))
    samples = rgb[::stride, ::stride].reshape(-1, 3).T.astype(np.int16, order="C")
    widest_channel = samples[np.ptp(samples, axis=1).argmax()]
    is_high = widest_channel > (widest_channel.min() + widest_channel.max()) / 2
    if not is_high.any():
        return None
    tones = np.array([np.median(samples[:, group], axis=1) for group in (~is_high, is_high)])
    contrast = np.abs(tones[0] - tones[1]).max()
    residuals = np.abs(samples - tones[..., None]).max(1).min(0)
    is_two_tone = (residuals <= min(TONE_TOLERANCE, contrast / 4)).mean() > MIN_TWO_TONE_FRACTION
    return tones if is_two_tone and contrast >= MIN_CONTRAST else None


def _is_cropped_background(mask: Array) -> bool:
    """Return whether the mask looks like the background of a tightly cropped object.

    Such a background has several components, each with a wide contact with the image border.
    """
    labels, stats = masks.label_components(mask, 4)
    # A separate component in each corner is background, even if the object has large holes.
    if len(set(masks.extract_corner_pixels(labels).tolist()) - {0}) == 4:
        return True
    areas = stats[:, cv2.CC_STAT_AREA]
    mean_widths = areas / stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    contact_lengths = np.bincount(masks.extract_border_pixels(labels), minlength=len(areas) + 1)[1:]
    has_wide_contact = contact_lengths >= 0.6 * mean_widths
    total_area = areas.sum()
    return bool(areas[has_wide_contact].sum() > 0.9 * total_area and areas.max() < 0.8 * total_area)


def _spans_image(mask: Array) -> bool:
    """Return whether nearly all of the mask is one component that touches all four sides."""
    _, stats = masks.label_components(mask)
    _, _, width, height, area = stats[stats[:, cv2.CC_STAT_AREA].argmax()]
    return bool(area > 0.97 * mask.sum() and (height, width) == mask.shape)


def select_foreground_tone(tone_mask: Array) -> Array:
    """Return the (H, W) bool `tone_mask` or its complement, whichever is the foreground.

    The foreground is the tone that covers less of the border, unless the object is tightly cropped.
    """
    minority_mask = tone_mask != (masks.extract_border_pixels(tone_mask).mean() > 0.5)
    if (
        masks.extract_border_pixels(minority_mask).any()
        and _spans_image(~minority_mask)
        and _is_cropped_background(minority_mask)
    ):
        return np.asarray(~minority_mask)
    return np.asarray(minority_mask)


def extract_two_tone_mask(rgb: Array) -> Array | None:
    """Return the (H, W) bool foreground mask, or None if the image is not two-tone.

    Intermediate colors along the edges between the tones are allowed.
    """
    tones = _estimate_tones(rgb)
    if tones is None:
        return None
    contrast = np.abs(tones[0] - tones[1]).max()
    first_difference, second_difference = (
        compute_max_channel_difference(rgb, tuple(tone)) for tone in tones
    )
    tone_mask = second_difference < first_difference
    is_near_edge = compute_local_range(tone_mask.astype(np.uint8), 7) > 0
    residuals = np.minimum(first_difference, second_difference)
    is_outlier = (residuals > min(TONE_TOLERANCE, contrast / 3)) & ~is_near_edge
    tone_area = np.count_nonzero(tone_mask)
    smaller_area = min(tone_area, tone_mask.size - tone_area)
    if np.count_nonzero(is_outlier) >= MAX_OUTLIER_FRACTION * smaller_area:
        return None
    return select_foreground_tone(tone_mask)
