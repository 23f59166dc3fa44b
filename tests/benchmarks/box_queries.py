"""Datasets for search by a box: msrc's small objects, and objects pasted into corel1k's photos.

Boxes are (x, y, width, height) in pixels.
"""

import shutil
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from tests.benchmarks.common import list_image_files

BACKGROUND_CLASSES = {"void", "grass", "mountain", "road", "sky", "water"}
# Instances of these classes mostly cross the image border or overlap, so no mask isolates one.
NO_CUTOUT_CLASSES = {"building", "tree"}
CUTOUT_COUNT = 100
MSRC_RECTANGLE_COUNT = 50
MIN_BOX_AREA_FRACTION, MAX_BOX_AREA_FRACTION = 0.01, 0.2
# A pasted object must be recognizable, and must fit into any target at a third of its width.
MIN_PASTED_SIDE_PIXELS = 48
MIN_HEIGHT_TO_WIDTH, MAX_HEIGHT_TO_WIDTH = 1 / 3, 1.5

type PixelBox = tuple[int, int, int, int]


class PastedObject(NamedTuple):
    """An object's position in its source image, and in the image that it was pasted into."""

    source_path: Path
    source_box: PixelBox
    target_path: Path
    target_box: PixelBox
    kind: Literal["cut-out", "rectangle"]


def _load_class_masks(msrc_directory):
    """Yield each image's path, and its boolean masks by class name."""
    class_names = (msrc_directory / "classes.txt").read_text().split()
    for path in list_image_files(msrc_directory / "images"):
        label_map = np.asarray(Image.open(msrc_directory / "masks" / f"{path.stem}.png"))
        yield path, {class_names[label]: label_map == label for label in np.unique(label_map)}


def _find_objects(masks_by_class):
    """Yield the name, mask and box of each foreground class's largest connected component."""
    for class_name, mask in masks_by_class.items():
        if class_name not in BACKGROUND_CLASSES:
            _, components, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
            largest_label = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            yield class_name, components == largest_label, tuple(stats[largest_label, :4].tolist())


def load_classes_by_image(msrc_directory):
    """Return the set of class names in each image's mask, by image path."""
    return {path: set(masks) - {"void"} for path, masks in _load_class_masks(msrc_directory)}


def list_object_boxes(msrc_directory):
    """Return (image path, class name, box) for each object whose box is 1 to 20% of its image."""
    return [
        (path, class_name, box)
        for path, masks in _load_class_masks(msrc_directory)
        for class_name, mask, box in _find_objects(masks)
        if MIN_BOX_AREA_FRACTION <= box[2] * box[3] / mask.size < MAX_BOX_AREA_FRACTION
    ]


def _can_be_pasted(box):
    width, height = box[2:]
    return (
        min(width, height) >= MIN_PASTED_SIDE_PIXELS
        and MIN_HEIGHT_TO_WIDTH <= height / width <= MAX_HEIGHT_TO_WIDTH
    )


def _list_msrc_objects(msrc_directory):
    """Return (image path, box, mask) for each image's largest object that can be pasted."""
    objects = []
    for path, masks in _load_class_masks(msrc_directory):
        candidates = [
            (path, box, mask)
            for class_name, mask, box in _find_objects(masks)
            if class_name not in NO_CUTOUT_CLASSES and _can_be_pasted(box)
        ]
        if candidates:
            objects.append(max(candidates, key=lambda candidate: candidate[2].sum()))
    return objects


def _find_caltech_objects(caltech_directory):
    """Yield (image path, box) for the first image of each class that can be pasted."""
    for split in ("test", "unknown"):
        for class_directory in sorted((caltech_directory / split).iterdir()):
            for path in list_image_files(class_directory):
                # Caltech's objects nearly fill their images.
                width, height = Image.open(path).size
                box = (width // 20, height // 20, width * 9 // 10, height * 9 // 10)
                if _can_be_pasted(box):
                    yield path, box
                    break


def _select_source_objects(data_directory, rng):
    """Yield (image path, box, mask) from distinct images. The mask of a rectangle is None."""
    msrc_objects = _list_msrc_objects(data_directory / "msrc")
    msrc_objects = [msrc_objects[index] for index in rng.permutation(len(msrc_objects))]
    yield from msrc_objects[:CUTOUT_COUNT]
    for path, box, _ in msrc_objects[CUTOUT_COUNT : CUTOUT_COUNT + MSRC_RECTANGLE_COUNT]:
        yield path, box, None
    for path, box in _find_caltech_objects(data_directory / "caltech"):
        yield path, box, None


def _paste_object(target, source, box, mask, rng):
    """Paste `box` of `source` at a random position, scaled to a third of `target`'s width.

    Return the object's box in `target`.
    """
    x, y, width, height = box
    corners = tuple(map(float, (x, y, x + width, y + height)))  # Pillow rejects NumPy integers
    size = round(target.width / 3), round(target.width / 3 * height / width)
    position = tuple(rng.integers(np.subtract(target.size, size) + 1).tolist())
    if mask is not None:
        mask = Image.fromarray(mask).convert("L").crop(corners).resize(size)
    target.paste(source.crop(corners).resize(size, Image.Resampling.LANCZOS), position, mask)
    return (*position, *size)


def write_pasted_object_dataset(data_directory, output_directory, seed=0):
    """Copy corel1k to `output_directory`, and paste an object into about 200 of its photos.

    Return a `PastedObject` for each of them.
    """
    rng = np.random.default_rng(seed)
    output_directory.mkdir(parents=True, exist_ok=True)
    photo_paths = list_image_files(data_directory / "corel1k")
    target_paths = [output_directory / f"{index:04}.jpg" for index in range(len(photo_paths))]
    for index, target_path in zip(rng.permutation(len(photo_paths)), target_paths, strict=True):
        shutil.copyfile(photo_paths[index], target_path)

    pasted_objects = []
    sources = _select_source_objects(data_directory, rng)
    for (source_path, source_box, mask), target_path in zip(sources, target_paths, strict=False):
        source = Image.open(source_path).convert("RGB")
        target = Image.open(target_path).convert("RGB")
        target_box = _paste_object(target, source, source_box, mask, rng)
        target.save(target_path, quality=90)
        kind = "rectangle" if mask is None else "cut-out"
        pasted_objects.append(PastedObject(source_path, source_box, target_path, target_box, kind))
    return pasted_objects
