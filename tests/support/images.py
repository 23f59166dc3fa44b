"""Test images: scikit-image's photos, synthetic images, and encoded files."""

import io
import os
import time
from functools import cache

import numpy as np
from PIL import Image

from podoba.cli.demo import find_demo_photos
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media.codec import decode_image

IMAGE_LIMITS = ImageLimits(max_bytes=500_000_000, max_pixels=250_000_000)
SCENE_NAMES = ("astronaut", "chelsea", "coffee", "rocket")


@cache
def _load_cached_photo(name):
    path = next(path for path in find_demo_photos() if path.stem == name)
    image = Image.open(path).convert("RGB")
    image.thumbnail((320, 320))
    return image


def load_photo(name="chelsea"):
    """Return a copy of a demo photo, at most 320 pixels on its longer side."""
    return _load_cached_photo(name).copy()


def build_scene_view(name, number):
    """Return the photo `name` with a small random crop, seeded by `number`."""
    image = load_photo(name)
    left, top, right, bottom = np.random.default_rng(number).integers(0, 30, 4).tolist()
    return image.crop((left, top, image.width - right, image.height - bottom))


def build_noise_image(number, side=48):
    """Return a square image of smooth color noise, seeded by `number`."""
    cells = np.random.default_rng(number).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(cells).resize((side, side), Image.Resampling.BICUBIC)


def encode_image(image, format="JPEG", **options):
    """Return the bytes of `image` in `format`. `options` go to Pillow's encoder."""
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def build_solid_webp(side):
    """Return a tiny lossless WebP file that decodes to `side` x `side` black pixels.

    One color needs no bits per pixel, so only the size in the header differs from a 1 x 1 file.
    """
    content = bytearray(encode_image(Image.new("RGB", (1, 1)), "WEBP", lossless=True))
    content[21:25] = ((side - 1) | (side - 1) << 14).to_bytes(4, "little")
    return bytes(content)


def write_image(path, content, age_seconds=60):
    """Write bytes or an image to `path`, with a modification time `age_seconds` ago.

    Podoba treats a broken file that was just modified as one that is still being written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encode_image(content))
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


def write_scenes(directory, view_count=3):
    """Write `view_count` views of each scene to a subdirectory, and return `directory`."""
    for name in SCENE_NAMES:
        for number in range(view_count):
            write_image(directory / name / f"{number}.jpg", build_scene_view(name, number))
    return directory


def decode_content(content):
    """Return the decoded image of a file's bytes."""
    return decode_image(io.BytesIO(content), IMAGE_LIMITS)


def compute_mean_absolute_error(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def compute_box_iou(box, expected_box):
    """Return the intersection over union of two (x, y, width, height) boxes."""
    (x1, y1, width1, height1), (x2, y2, width2, height2) = box, expected_box
    overlap_width = max(0, min(x1 + width1, x2 + width2) - max(x1, x2))
    overlap_height = max(0, min(y1 + height1, y2 + height2) - max(y1, y2))
    intersection = overlap_width * overlap_height
    return intersection / (width1 * height1 + width2 * height2 - intersection)


def build_xmp(*keywords, caption=""):
    """Return an XMP document with `keywords` and `caption`."""
    items = "".join(f"<rdf:li>{word}</rdf:li>" for word in keywords)
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>"
        f"<dc:description><rdf:Alt><rdf:li>{caption}</rdf:li></rdf:Alt></dc:description>"
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def build_dng(preview, orientation=1):
    """Return a DNG file with black sensor data, so that only its `preview` shows the image."""
    import tifffile

    buffer = io.BytesIO()
    camera_tags = [
        (271, "s", 0, "Podoba", True),
        (272, "s", 0, "Test", True),
        (274, "H", 1, orientation, True),
        (50706, "B", 4, (1, 4, 0, 0), True),
    ]
    cfa_tags = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, (0, 1, 1, 2), True)]
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(
            np.asarray(preview), subfiletype=1, subifds=1, extratags=camera_tags, metadata=None
        )
        sensor = np.zeros((preview.height * 2, preview.width * 2), np.uint16)
        writer.write(sensor, photometric="cfa", subfiletype=0, extratags=cfa_tags, metadata=None)
    return buffer.getvalue()
