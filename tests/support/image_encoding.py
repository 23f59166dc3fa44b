"""Helpers that build and read image files with EXIF tags, several frames or deep pixels."""

import io

import numpy as np
import tifffile
from PIL import ExifTags, Image

from podoba_core.media.inspection import inspect_file
from tests.support.images import IMAGE_LIMITS, encode_image

# For each EXIF orientation, how a camera stores the pixels of an upright image.
_STORAGE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
NON_UPRIGHT_ORIENTATIONS = tuple(_STORAGE_TRANSPOSES)


def transpose_for_orientation(image, orientation):
    """Return the pixels that are displayed as `image` under the EXIF `orientation`."""
    return image if orientation == 1 else image.transpose(_STORAGE_TRANSPOSES[orientation])


def build_exif(**tags):
    """Return EXIF data with `tags`, which are named as in `ExifTags.Base`."""
    exif = Image.Exif()
    exif.update({ExifTags.Base[tag_name]: value for tag_name, value in tags.items()})
    return exif


def encode_frames(frames, format, **options):
    return encode_image(frames[0], format, save_all=True, append_images=frames[1:], **options)


def encode_tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def flip_last_bit(image):
    """Return `image` with the lowest bit of its last value inverted."""
    pixels = np.array(image)
    pixels.flat[-1] ^= 1
    return Image.fromarray(pixels)


def open_content(content):
    return Image.open(io.BytesIO(content))


def inspect_content(content, limits=IMAGE_LIMITS):
    return inspect_file(io.BytesIO(content), limits)
