"""Lower bounds on result quality, measured through `Library` on seeded images.

The data sets are hard enough that no score is perfect, so a regression lowers it. Each bound is a
little under the measured score: raise it when a change improves the score.
"""

import itertools

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_sample_images

from podoba import Library
from podoba.cli.demo import find_demo_photos
from podoba_core.vision.shape import contour
from tests.benchmarks.synthetic_shapes import generate_synthetic_shape
from tests.support.images import encode_image

VIEW_COUNT = 6
SHAPE_CLASS_COUNT = 24
MIN_COPY_RECALL = 0.94


def load_photos():
    """Return the sample photos by name, at most 480 pixels on a side."""
    # The right half of the stereo pair would be a second class with the same content.
    paths = [path for path in find_demo_photos() if path.stem != "motorcycle_right"]
    photos = {path.stem: Image.open(path).convert("RGB") for path in paths}
    china, flower = map(Image.fromarray, load_sample_images().images)
    photos |= {"china": china, "flower": flower}
    return {name: ImageOps.contain(image, (480, 480)) for name, image in photos.items()}


def generate_view(image, rng):
    """Return a random crop of `image`, with a random rotation, exposure and saturation."""
    width, height = (round(side * rng.uniform(0.15, 0.4)) for side in image.size)
    left, top = rng.integers([image.width - width, image.height - height]).tolist()
    center = left + width / 2, top + height / 2
    rotated = image.rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR, center=center)
    view = rotated.crop((left, top, left + width, top + height))
    view = ImageEnhance.Brightness(view).enhance(rng.uniform(0.75, 1.25))
    return ImageEnhance.Color(view).enhance(rng.uniform(0.7, 1.3))


def generate_silhouette(class_index, member_index, rng):
    """Render a deformed shape with a random rotation, scale, aspect ratio and reflection."""
    loops = generate_synthetic_shape(class_index, member_index).contours
    points = np.concatenate(loops)
    scale = rng.uniform(20, 60) / np.abs(points - points.mean()).max()
    transform = scale * np.exp(2j * np.pi * rng.random())
    polygons = [contour.to_xy((loop - points.mean()) * transform) + 128 for loop in loops]
    stretch = [1, rng.uniform(0.7, 1)]
    polygons = [polygon * stretch for polygon in polygons]
    canvas = np.full((256, 256), 255, np.uint8)
    cv2.fillPoly(canvas, [np.rint(polygon).astype(np.int32) for polygon in polygons], 0)
    return canvas[:, ::-1] if rng.random() < 0.5 else canvas


def add_caption(image):
    captioned = image.copy()
    position = image.width // 2, image.height * 9 // 10
    ImageDraw.Draw(captioned).text(position, "For sale", anchor="mm", font_size=30, stroke_width=1)
    return captioned


EDITS = {
    "unedited": lambda image: image,
    "resized": lambda image: ImageOps.scale(image, 0.6),
    "cropped": lambda image: ImageOps.crop(image, min(image.size) // 8),
    "mirrored": ImageOps.mirror,
    "rotated": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "framed": lambda image: ImageOps.expand(image, 24, "white"),
    "captioned": add_caption,
}


def add_labeled_images(library, images_by_label, **options):
    items = [
        {"id": f"{label}-{index}", "image": image, "labels": label}
        for label, images in images_by_label.items()
        for index, image in enumerate(images)
    ]
    assert library.add_many(items, **options).added == len(items)


def assert_minimum_scores(evaluation, min_map, min_recall):
    scores = evaluation.map, evaluation.recall_at[VIEW_COUNT]
    assert scores[0] >= min_map, scores
    assert scores[1] >= min_recall, scores


@pytest.fixture(scope="module")
def photo_library(tmp_path_factory):
    rng = np.random.default_rng(0)
    views = {
        name: [encode_image(generate_view(image, rng)) for _ in range(VIEW_COUNT)]
        for name, image in load_photos().items()
    }
    with Library(tmp_path_factory.mktemp("quality")) as library:
        add_labeled_images(library, views)
        yield library


@pytest.mark.parametrize(
    ("plan", "min_map", "min_recall"), [(None, 0.91, 0.89), ("fast", 0.63, 0.57)]
)
def test_photo_search_meets_minimum_scores(photo_library, plan, min_map, min_recall):
    assert_minimum_scores(photo_library.evaluate(plan=plan, k=VIEW_COUNT), min_map, min_recall)


def test_shape_search_meets_minimum_scores(library):
    rng = np.random.default_rng(0)
    silhouettes = {
        f"class{class_index}": [
            generate_silhouette(class_index, index, rng) for index in range(VIEW_COUNT)
        ]
        for class_index in range(SHAPE_CLASS_COUNT)
    }
    add_labeled_images(library, silhouettes, profile="fast")
    library.index(descriptors="shape")
    assert_minimum_scores(library.evaluate(plan="shape", k=VIEW_COUNT), 0.925, 0.915)


@pytest.mark.parametrize("profile", ["standard", "fast"])
def test_duplicates_meet_minimum_recall_without_false_positives(library, profile):
    photos = load_photos()
    # Every edit is applied to a third of the photos. Each copy is then shrunk and recompressed.
    edit_names = itertools.cycle(EDITS)
    items, copy_ids = [], []
    for name, image in photos.items():
        items.append({"id": f"{name}/original", "image": encode_image(image, quality=95)})
        for edit_name in itertools.islice(edit_names, len(EDITS) // 3):
            copy_ids.append(f"{name}/{edit_name}")
            edited = ImageOps.scale(EDITS[edit_name](image), 0.7)
            items.append({"id": copy_ids[-1], "image": encode_image(edited, quality=25)})
    assert library.add_many(items, profile=profile).added == len(items)

    detected_ids = set()
    for group in library.duplicates():
        member_ids = {member.id for member in group.members}
        photo_names = {member_id.split("/")[0] for member_id in member_ids}
        assert len(photo_names) == 1, member_ids
        if f"{photo_names.pop()}/original" in member_ids:
            detected_ids |= member_ids
    missed_ids = sorted(set(copy_ids) - detected_ids)
    assert 1 - len(missed_ids) / len(copy_ids) >= MIN_COPY_RECALL, missed_ids
