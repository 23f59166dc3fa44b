"""`Picture`, the decoded image that every descriptor takes as input."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from podoba_core.contracts.api.plans import Filling
from podoba_core.contracts.base import Box
from podoba_core.vision.arrays import Array
from podoba_core.vision.model import ModelRunner, ModelSpec
from podoba_core.vision.region_patches import build_region_patch
from podoba_core.vision.resize import resize_image, resize_to_fit

# Side lengths in pixels.
SMALL_IMAGE_SIDE = 100
MAX_TEXTURE_SIDE, MIN_TEXTURE_SIDE = 256, 32


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded, upright sRGB image at working size.

    Derived arrays are computed on first use and shared by all descriptors.

    Attributes
    ----------
    rgb
        (H, W, 3) uint8 pixels, with any transparency composited over a plain background.
    alpha
        (H, W) uint8 opacity, or None for an opaque image.
    run_model
        Runs a pretrained network on RGB pixels. Only learned descriptors require it.
    signatures
        Cache of packed signatures, by descriptor key.
    filling
        The method that converts a masked region to a rectangle; see `region_patches`.
    """

    rgb: Array
    alpha: Array | None = None
    run_model: ModelRunner | None = None
    signatures: dict[str, bytes] = field(default_factory=dict)
    filling: Filling = "projection"

    def crop(self, box: Box) -> Picture:
        """Return a copy of the pixels inside `box`, at least 1 x 1 in size."""
        size = np.array(self.rgb.shape[1::-1])
        left, top = np.clip(np.rint(size * box[:2]), 0, size - 1).astype(int)
        right, bottom = np.maximum(np.rint(size * box[2:]), (left + 1, top + 1)).astype(int)
        slices = np.s_[top:bottom, left:right]
        alpha = None if self.alpha is None else self.alpha[slices].copy()
        return Picture(self.rgb[slices].copy(), alpha, self.run_model, filling=self.filling)

    @cached_property
    def small_rgb(self) -> Array:
        """The RGB pixels, downscaled to fit within 100 x 100."""
        return resize_to_fit(self.rgb, SMALL_IMAGE_SIDE)

    @cached_property
    def small_lab(self) -> Array:
        """`small_rgb` in CIE L*a*b*, as float32 with L in 0..100."""
        return cv2.cvtColor(self.small_rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)

    @cached_property
    def mask(self) -> Array | None:
        """The non-empty (H, W) bool mask of the region to describe, or None for the whole image."""
        if self.alpha is None:
            return None
        visible, opaque = (self.alpha > fraction * self.alpha.max() for fraction in (0.5, 0.95))
        # A semi-transparent border is blended with the background and would add spurious colors.
        mask = opaque if opaque.sum() > 0.1 * visible.sum() else visible
        return mask if 0 < mask.sum() < mask.size else None

    def resize_mask(self, width: int, height: int) -> Array:
        """Return `mask` as a non-empty (height, width) bool array; all true if `mask` is None."""
        if self.mask is None:
            return np.ones((height, width), bool)
        coverage = resize_image(self.mask.astype(np.float32), width, height)
        return np.asarray(coverage >= min(0.5, coverage.max()))

    @cached_property
    def texture_gray(self) -> Array:
        """The (h, w) uint8 grayscale input of texture descriptors, with sides of 32 to 256.

        A masked region is converted to a rectangle by the `filling` method.
        """
        gray = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)
        if self.mask is not None:
            # Downscaling would otherwise blend the background into the region's border.
            gray[~self.mask] = gray[self.mask].mean()
        gray = resize_to_fit(gray, MAX_TEXTURE_SIDE)
        if self.mask is not None:
            patch = build_region_patch(gray, self.resize_mask(*gray.shape[::-1]), self.filling)
            gray = np.clip(np.rint(patch), 0, 255).astype(np.uint8)
        pad_widths = np.maximum(MIN_TEXTURE_SIDE - np.array(gray.shape), 0)
        return np.pad(gray, [(0, pad_width) for pad_width in pad_widths], mode="symmetric")

    @cached_property
    def _outputs_by_model(self) -> dict[ModelSpec, list[Array]]:
        return {}

    def get_model_outputs(self, model: ModelSpec) -> list[Array]:
        """Return the outputs of `model` for this image, running it on the first call only."""
        if self.run_model is None:
            raise ValueError(f"model {model.repository} requires `Picture.run_model`; got None")
        if model not in self._outputs_by_model:
            self._outputs_by_model[model] = self.run_model(model, self.rgb)
        return self._outputs_by_model[model]
