"""The `Sketch` class, which classifies a sketch and extracts its silhouette and signatures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import build_square_kernel, compute_gradient_magnitude
from podoba_core.vision.image import Picture
from podoba_core.vision.sketch import color_blobs, edges
from podoba_core.vision.sketch.contour_completion import compute_enclosed_mask
from podoba_core.vision.sketch.page import (
    MARKER_RADIUS_FRACTION,
    PEN_RADIUS_FRACTION,
    SketchPage,
    extract_blob_mask,
    extract_page,
    is_line_drawing,
)
from podoba_core.vision.sketch.strokes import skeletonize_mask

MIN_SPAN_PIXELS = 8
# Paint that covers more of the image border depicts a scene, not an object.
MAX_OBJECT_BORDER_FRACTION = 0.3
# The thresholds of black and white, in 8-bit levels of every channel.
MAX_BLACK_LEVEL = 60
MIN_WHITE_LEVEL = 220
# The gradient magnitude above which a color transition counts as a line.
MIN_COLOR_EDGE_GRADIENT = 4
BLANK_SKETCH_MESSAGE = "the sketch is blank: draw lines, or paint blobs of color"
PHOTO_SKETCH_MESSAGE = (
    "the sketch looks like a photo: expected lines on a plain background, or blobs of flat color; "
    "to search by a photo, pass it as the query image"
)


def _is_monochrome_silhouette(page: SketchPage) -> bool:
    """Return whether the blobs are black, or white on black, so that their color means nothing."""
    interior = masks.erode_mask(page.ink_mask, 2)
    border_coverage = masks.extract_border_pixels(page.ink_mask).mean()
    if not interior.any() or border_coverage > MAX_OBJECT_BORDER_FRACTION:
        return False
    ink_colors = page.rgb[interior]
    background_colors = page.rgb[page.color_mask & ~page.ink_mask]
    is_black, is_white = ink_colors.max(1) < MAX_BLACK_LEVEL, ink_colors.min(1) > MIN_WHITE_LEVEL
    if len(background_colors) and is_white.mean() > 0.95:
        return bool(np.median(background_colors.max(1)) < MAX_BLACK_LEVEL)
    return bool(is_black.mean() > 0.95 and len(background_colors) < 0.01 * interior.size)


@dataclass(frozen=True, eq=False)
class Sketch:
    """An image interpreted as a drawing or a painting.

    Attributes
    ----------
    kind
        "lines" if it is compared with photos by `edges`, or "colors" if by `color-blobs`.
    page
        The illumination-corrected image and its masks.
    """

    kind: Literal["lines", "colors"]
    page: SketchPage

    @classmethod
    def from_image(cls, image: Picture) -> Sketch:
        """Interpret an image. Raise `Invalid` if it is too small, blank or an ordinary photo."""
        height, width = image.rgb.shape[:2]
        if min(height, width) < MIN_SPAN_PIXELS:
            raise Invalid(
                f"the sketch is too small: each side must be at least {MIN_SPAN_PIXELS} pixels; "
                f"got {width} x {height}"
            )
        page = extract_page(image)
        if page is None:
            raise Invalid(PHOTO_SKETCH_MESSAGE)
        if max(page.ink_mask[masks.find_bounding_slices(page.ink_mask)].shape) < MIN_SPAN_PIXELS:
            raise Invalid(BLANK_SKETCH_MESSAGE)
        if is_line_drawing(page.ink_mask) or _is_monochrome_silhouette(page):
            return cls("lines", page)
        return cls("colors", page)

    @cached_property
    def _closed_ink_mask(self) -> Array:
        """The ink mask after a morphological closing, which fills gaps in brush or pencil lines."""
        ink = self.page.ink_mask.astype(np.uint8)
        return np.asarray(cv2.morphologyEx(ink, cv2.MORPH_CLOSE, build_square_kernel(3)) > 0)

    @property
    def _stroke_radius_fraction(self) -> float:
        return MARKER_RADIUS_FRACTION if self.kind == "lines" else PEN_RADIUS_FRACTION

    @cached_property
    def _stroke_mask(self) -> Array:
        """The closed ink mask, with each blob reduced to its outline."""
        blob_mask = extract_blob_mask(self._closed_ink_mask, self._stroke_radius_fraction)
        return self._closed_ink_mask & ~masks.erode_mask(blob_mask, 2)

    @cached_property
    def silhouette_mask(self) -> Array | None:
        """The (H, W) bool mask of the object, or None if the sketch is open or depicts a scene."""
        ink_mask = self._closed_ink_mask
        if is_line_drawing(ink_mask, self._stroke_radius_fraction):
            enclosed_mask = compute_enclosed_mask(self._stroke_mask)
            if enclosed_mask is not None:
                return enclosed_mask
            # Thin open strokes have no silhouette, but wide ones are a thin shape themselves.
            if masks.estimate_line_width(ink_mask) < PEN_RADIUS_FRACTION * max(ink_mask.shape):
                return None
        if self.kind == "colors":
            border_coverage = masks.extract_border_pixels(masks.dilate_mask(ink_mask, 4)).mean()
            if border_coverage > MAX_OBJECT_BORDER_FRACTION:
                return None
        labels, stats = masks.label_components(ink_mask)
        areas = stats[:, cv2.CC_STAT_AREA]
        return masks.select_components(labels, areas > 0.1 * areas.max())

    def extract_signature(self, descriptor_name: str) -> Array:
        """Return the (size,) signature for `edges` or `color-blobs`, or else raise `Invalid`."""
        if descriptor_name == color_blobs.COLOR_BLOBS.name:
            return color_blobs.extract_color_blobs_signature(self.page.rgb, self.page.color_mask)
        if descriptor_name != edges.EDGES.name:
            raise Invalid(
                f"`descriptor_name` must be `edges` or `color-blobs`; got `{descriptor_name}`"
            )
        line_mask = self._stroke_mask
        if self.kind == "colors":
            gradients = compute_gradient_magnitude(rgb_to_lab(cv2.medianBlur(self.page.rgb, 5)))
            line_mask = line_mask | (gradients > MIN_COLOR_EDGE_GRADIENT)
        if not line_mask.any():
            line_mask = self._closed_ink_mask
        return edges.extract_line_signature(skeletonize_mask(line_mask))
