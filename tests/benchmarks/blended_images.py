"""A generator of arbitrarily many distinct images, each a blend of three photos."""

import numpy as np
from PIL import Image, ImageOps

from tests.benchmarks.common import list_image_files

IMAGE_SIZE = (384, 256)
PHOTOS_PER_BLEND = 3
BLENDS_PER_DUPLICATE = 5
DUPLICATE_CROP_BOX = (20, 10, 360, 240)  # left, top, right, bottom


def _blend_random_photos(photo_paths, rng):
    """Return the mean of randomly chosen, rotated and cropped photos, with stretched contrast."""
    layers = []
    for index in rng.choice(len(photo_paths), PHOTOS_PER_BLEND, replace=False):
        photo = Image.open(photo_paths[index]).convert("RGB")
        photo = photo.rotate(90 * rng.integers(4), expand=True)
        layers.append(np.asarray(ImageOps.fit(photo, IMAGE_SIZE, bleed=rng.uniform(0, 0.2))))
    return ImageOps.autocontrast(Image.fromarray(np.mean(layers, 0).astype(np.uint8)))


def write_blended_images(data_directory, image_count, output_directory):
    """Write `image_count` files: blends of corel1k and caltech, and a crop of every fifth blend."""
    photo_paths = [
        *list_image_files(data_directory / "corel1k"),
        *list_image_files(data_directory / "caltech"),
    ]
    rng = np.random.default_rng(0)
    blend_count = round(image_count * BLENDS_PER_DUPLICATE / (BLENDS_PER_DUPLICATE + 1))
    duplicate_count = image_count - blend_count
    duplicated_indices = range(0, blend_count, BLENDS_PER_DUPLICATE)[:duplicate_count]
    output_directory.mkdir()
    for index in range(blend_count):
        blend = _blend_random_photos(photo_paths, rng)
        blend.save(output_directory / f"{index}.jpg", quality=90)
        if index in duplicated_indices:
            blend.crop(DUPLICATE_CROP_BOX).save(output_directory / f"{index}-crop.jpg")
