"""Conversion of any pixel mode and color profile to 8-bit sRGB at a target size."""

import io
import math
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import resize_image

MAX_BAND_PIXELS = 4_000_000
BACKGROUND_GRAY_LEVELS = (255, 0, 128)


def _is_deep_gray(image: Image.Image) -> bool:
    """Return whether `image` is gray with 16-bit, 32-bit or floating-point values."""
    return image.mode.startswith(("I", "F"))


def _find_gray_range(image: Image.Image) -> tuple[float, float]:
    """Return the values of black and white in a 16-bit, 32-bit or floating-point gray image."""
    if image.mode.startswith("I;16"):
        tags = getattr(image, "tag_v2", {})
        max_value = 2.0 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
        is_zero_white = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        return (max_value, 0.0) if is_zero_white else (0.0, max_value)
    # The other modes declare no range, so use the smallest conventional one that fits the values.
    min_value, max_value = np.nan_to_num(np.array(image.getextrema(), float))
    for white in (1.0, 255.0, 65535.0):
        if min_value >= 0 and max_value <= white:
            return 0.0, white
    return min_value, max(max_value, min_value + 1e-6)


def build_deep_gray_scaler(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Return a function that scales a band of a 16-bit, 32-bit or float gray `image` to 8 bits.

    Pillow's own conversion clips the values at 255.
    """
    black, white = _find_gray_range(image)
    transparent_value = image.info.get("transparency")

    def scale_band(band: Image.Image) -> Image.Image:
        values = np.nan_to_num(np.asarray(band, np.float32))
        gain = 255 / (white - black)
        levels = np.clip(np.rint((values - black) * gain), 0, 255).astype(np.uint8)
        if transparent_value is not None:
            alpha = np.where(values == transparent_value, 0, 255).astype(np.uint8)
            levels = np.dstack([levels, alpha])
        return Image.fromarray(levels)

    return scale_band


def _plan_bands(image: Image.Image, size: tuple[int, int]) -> tuple[int, int]:
    """Return the integer reduction factor and the row count of each band, for a target `size`."""
    if image.width * image.height <= MAX_BAND_PIXELS:
        return 1, image.height
    factor = max(1, max(image.size) // max(size) // 4)
    return factor, min(image.height, max(1, MAX_BAND_PIXELS // image.width // factor) * factor)


def estimate_conversion_bytes(image: Image.Image, size: tuple[int, int]) -> int:
    """Return an upper bound on what `convert_to_srgb_image` allocates."""
    factor, row_count = _plan_bands(image, size)
    band_bytes_per_pixel = 28 if _is_deep_gray(image) else 20
    reduced_pixels = (image.width // factor + 1) * (image.height // factor + 1)
    return (
        band_bytes_per_pixel * image.width * row_count + 4 * reduced_pixels + 64 * size[0] * size[1]
    )


def _resize_premultiplied(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Return `image` at `size`, in mode L, RGB or CMYK, or with premultiplied alpha (La, RGBa)."""
    scale_to_8_bits = build_deep_gray_scaler(image) if _is_deep_gray(image) else None
    is_gray = scale_to_8_bits is not None or image.mode in ("1", "L", "LA", "La")
    mode = "L" if is_gray else "RGB"
    if image.mode == "CMYK":
        mode = "CMYK"
    has_alpha = mode != "CMYK" and image.has_transparency_data

    def convert_band(band: Image.Image) -> Image.Image:
        band = scale_to_8_bits(band) if scale_to_8_bits else band
        if has_alpha:
            return band.convert(f"{mode}A").convert(f"{mode}a")
        return band if band.mode == mode else band.convert(mode)

    if image.width * image.height > MAX_BAND_PIXELS:
        # Converting one band at a time avoids a second full-size copy.
        factor, row_count = _plan_bands(image, size)
        for top in range(0, image.height, row_count):
            band = image.crop((0, top, image.width, min(top + row_count, image.height)))
            reduced_band = np.asarray(convert_band(band).reduce(factor))
            if top == 0:
                pixels = np.empty(
                    (math.ceil(image.height / factor), *reduced_band.shape[1:]), np.uint8
                )
            pixels[top // factor :][: len(reduced_band)] = reduced_band
    else:
        pixels = np.asarray(convert_band(image))
    return Image.frombytes(f"{mode}a" if has_alpha else mode, size, resize_image(pixels, *size))


def _is_identity_transform(transform: ImageCms.ImageCmsTransform) -> bool:
    """Return whether `transform` changes no sample color by more than a rounding error."""
    color_grid = np.indices((18, 18, 18), np.uint8).reshape(3, -1).T * 15
    grays = np.arange(256, dtype=np.uint8)[:, None].repeat(3, 1)
    colors = np.vstack([color_grid, grays])[None]
    transformed_colors = np.asarray(transform.apply(Image.fromarray(colors)))
    return cv2.norm(transformed_colors, colors, cv2.NORM_INF) <= 1


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from the ICC `profile` to sRGB, or None if none should be applied."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE,
        )
    except OSError, ImageCms.PyCMSError:
        return None  # image viewers also ignore a profile that is corrupt or for another mode
    # Many cameras embed an sRGB profile, which would take 3 ms to apply and change nothing.
    return None if mode == "RGB" and _is_identity_transform(transform) else transform


def _choose_background_level(rgb: Array, alpha: Array) -> int:
    """Return the first of white, black and gray that contrasts with the opaque area's outline."""
    opaque_mask = (alpha > alpha.max() // 2).astype(np.uint8)
    is_outline = opaque_mask > cv2.erode(opaque_mask, np.ones((3, 3), np.uint8))
    outline_colors = rgb[is_outline].astype(np.int16)
    for level in BACKGROUND_GRAY_LEVELS:
        is_low_contrast = np.abs(outline_colors - level).max(1, initial=0) < 32
        if is_low_contrast.sum() <= len(outline_colors) / 4:
            return level
    return BACKGROUND_GRAY_LEVELS[0]


def convert_to_srgb_image(
    image: Image.Image, size: tuple[int, int], transpose: Image.Transpose | None
) -> Picture:
    """Resize `image` to `size`, apply `transpose`, and convert the result to sRGB.

    A transparent image is composited over a contrasting background, and keeps its alpha channel.
    """
    resized = _resize_premultiplied(image, size)
    if transpose is not None:
        resized = resized.transpose(transpose)
    alpha = None
    if resized.mode.endswith("a"):
        resized = resized.convert(resized.mode.upper())
        alpha = np.asarray(resized.getchannel("A"))
        resized = resized.convert(resized.mode[:-1])
    profile = image.info.get("icc_profile")
    transform = _build_srgb_transform(profile, resized.mode) if isinstance(profile, bytes) else None
    rgb = np.asarray(transform.apply(resized) if transform else resized.convert("RGB"))
    if alpha is None or alpha.min() == 255:
        return Picture(rgb)
    opacity = alpha[..., None] / np.float32(255)
    composite = rgb * opacity + _choose_background_level(rgb, alpha) * (1 - opacity)
    return Picture(np.rint(composite).astype(np.uint8), alpha)
