"""Verification of image pairs as copies, similar shots or unrelated images."""

import io
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from podoba_core.media.codec import decode_image, encode_thumbnail
from podoba_core.vision import registry
from podoba_core.vision.duplicates.candidates import CANDIDATE_LIMITS
from podoba_core.vision.duplicates.fingerprint import FINGERPRINT, extract_fingerprint
from podoba_core.vision.duplicates.verification import (
    HIGH_RESOLUTION_SIDE_PIXELS,
    ImageView,
    needs_high_resolution_comparison,
    verify_pair,
)
from podoba_core.vision.local.keypoints import Keypoints, detect_keypoints, match_keypoints
from tests.support.duplicate_images import (
    add_caption,
    add_corner_logo,
    add_sensor_noise,
    add_subject,
    add_watermark,
    build_arrow,
    build_collage,
    build_invoice,
    build_polygon_logo,
    build_product_photo,
    build_sky,
    build_text_page,
    build_wallpaper,
    crop_image,
    displace_pixels,
    paste_on_photo,
    paste_on_text_page,
    recompress_image,
)
from tests.support.image_encoding import open_content
from tests.support.images import IMAGE_LIMITS, SCENE_NAMES, decode_content, encode_image, load_photo


def build_view(image, has_original=True):
    """Return the view of `image` that the extraction service would build from its thumbnail."""
    content = encode_image(image, "PNG", compress_level=1)
    rgb = np.asarray(open_content(encode_thumbnail(decode_content(content).image)))

    def load_high_resolution():
        assert needs_high_resolution_comparison(rgb)
        if not has_original:
            return None
        stream = io.BytesIO(content)
        return decode_image(stream, IMAGE_LIMITS, HIGH_RESOLUTION_SIDE_PIXELS).image.rgb

    return ImageView(rgb, lambda: detect_keypoints(rgb), load_high_resolution)


def compute_match_level(first_image, second_image):
    """Return the level of the pair or None, and assert that both argument orders agree."""
    a, b = build_view(first_image), build_view(second_image)
    forward_level, backward_level = (
        match and match.level for match in (verify_pair(a, b), verify_pair(b, a))
    )
    assert forward_level == backward_level
    return forward_level


# For each edit, the function that applies it and the `Edit` values expected in the result.
EDITS = {
    "jpeg": (recompress_image, []),
    "webp": (lambda image: recompress_image(image, "WEBP", 30), []),
    "downscale": (lambda image: ImageOps.scale(image, 0.35), []),
    "stretch": (lambda image: image.resize((220, image.height)), []),
    "crop": (crop_image, []),
    "half crop": (lambda image: crop_image(image, 0.3, 0, 0.8, 1), []),
    "mirrored crop": (lambda image: ImageOps.mirror(crop_image(image)), []),
    "rotate": (lambda image: image.rotate(90, expand=True), []),
    "straighten": (lambda image: ImageOps.crop(image.rotate(6, Image.BICUBIC), 30), []),
    "gamma": (lambda image: image.point(lambda value: 255 * (value / 255) ** 0.55), []),
    "contrast": (lambda image: ImageEnhance.Contrast(image).enhance(1.4), []),
    "sharpen": (lambda image: image.filter(ImageFilter.UnsharpMask(1, 100)), []),
    "blur": (lambda image: image.filter(ImageFilter.GaussianBlur(2.2)), ["blur"]),
    "grayscale": (lambda image: image.convert("L"), ["grey"]),
    "border": (lambda image: ImageOps.expand(image, 40, "white"), ["border"]),
    "bordered crop": (lambda image: ImageOps.expand(crop_image(image), 30, "white"), ["border"]),
    "caption": (add_caption, ["overlay"]),
    "watermark": (add_watermark, ["overlay"]),
    "logo": (add_corner_logo, ["overlay"]),
}


@pytest.mark.parametrize("scene_name", ["astronaut", "chelsea", "coffee"])
@pytest.mark.parametrize("edit_name", EDITS)
def test_verify_edited_photo_returns_copy_in_either_order(scene_name, edit_name):
    apply_edit, expected_edits = EDITS[edit_name]
    a, b = build_view(load_photo(scene_name)), build_view(apply_edit(load_photo(scene_name)))
    forward, backward = verify_pair(a, b), verify_pair(b, a)
    assert (forward.level, forward.edits_a, forward.edits_b) == ("copy", [], expected_edits)
    assert (backward.level, backward.edits_a, backward.edits_b) == ("copy", expected_edits, [])
    assert 0 <= forward.distance <= 1


def test_verify_sepia_copy_reports_grayscale_edit():
    photo = load_photo("astronaut")
    sepia = ImageOps.colorize(photo.convert("L"), "#1a0e00", "#fff2dc", "#a07c50")
    assert verify_pair(build_view(photo), build_view(sepia)).edits_b == ["grey"]


def test_verify_recompressed_photo_gives_small_distance_without_keypoints():
    a, b = (
        ImageView(build_view(image).rgb, load_keypoints=None, load_high_resolution=None)
        for image in (load_photo(), recompress_image(load_photo(), quality=90))
    )
    assert verify_pair(a, b).distance < 0.15


@pytest.mark.parametrize(
    ("apply_edit", "expected_matrix"),
    [
        (ImageOps.mirror, [[-1, 0, 1], [0, 1, 0]]),
        (lambda image: image.rotate(90, expand=True), [[0, 1, 0], [-1, 0, 1]]),
        (lambda image: ImageOps.expand(image, 40), [[0.8, 0, 0.1], [0, 0.8, 0.1]]),
        (lambda image: image.crop((80, 0, 240, 256)), [[2, 0, -0.5], [0, 1.25, 0]]),
        (lambda image: ImageOps.flip(image.crop((80, 0, 240, 256))), [[2, 0, -0.5], [0, -1.25, 1]]),
    ],
    ids=["mirror", "rotate", "border", "crop", "flipped crop"],
)
def test_match_after_geometric_edit_returns_its_transform(apply_edit, expected_matrix):
    a, b = build_view(load_photo("astronaut")), build_view(apply_edit(load_photo("astronaut")))
    assert verify_pair(a, b).matrix == pytest.approx(np.array(expected_matrix), abs=0.005)
    match = match_keypoints(a.keypoints, b.keypoints)
    assert match.matrix == pytest.approx(np.array(expected_matrix), abs=0.03)
    transformed_points = match.points_a @ match.matrix[:, :2].T + match.matrix[:, 2]
    assert transformed_points == pytest.approx(match.points_b, abs=0.03)
    assert match.distance < 0.4


def test_pack_keypoints_is_deterministic_compact_and_reversible():
    rgb = np.asarray(load_photo("astronaut"))
    packed = detect_keypoints(rgb).pack()
    assert packed == detect_keypoints(rgb).pack() == Keypoints.unpack(packed).pack()
    assert len(packed) < 20_000
    assert match_keypoints(Keypoints.unpack(packed), detect_keypoints(rgb)).distance < 0.1


def test_match_keypoints_of_unrelated_photos_returns_none():
    a, b = (detect_keypoints(np.asarray(load_photo(name))) for name in ("astronaut", "coffee"))
    assert match_keypoints(a, b) is None


def compute_parallax_flow(x, y):
    return 2 * np.sin(y / 40), 0


def compute_local_flow(x, y):
    return 0, 4 * np.exp(-((x - 190) ** 2 + (y - 160) ** 2) / 150)


BURST_PAIRS = {
    "parallax": lambda image: (image, displace_pixels(image, compute_parallax_flow)),
    "pan": lambda image: (image.crop((0, 0, 300, 200)), image.crop((7, 4, 307, 204))),
    "facial expression": lambda image: (image, displace_pixels(image, compute_local_flow)),
    "subject moved": lambda image: (add_subject(image, 120), add_subject(image, 150)),
    "subject added": lambda image: (image, add_subject(image, 150)),
}


@pytest.mark.parametrize("scene_name", ["chelsea", "coffee"])
@pytest.mark.parametrize("case_name", BURST_PAIRS)
def test_verify_burst_shots_returns_similar(scene_name, case_name):
    first, second = BURST_PAIRS[case_name](load_photo(scene_name))
    assert compute_match_level(add_sensor_noise(first, 1), add_sensor_noise(second, 2)) == "similar"


def test_verify_added_object_with_tone_change_does_not_return_copy():
    dark_photo = ImageEnhance.Brightness(load_photo()).enhance(0.5)
    photo_with_object = ImageEnhance.Brightness(dark_photo).enhance(0.8)
    ImageDraw.Draw(photo_with_object).ellipse((130, 80, 190, 120), "white")
    assert compute_match_level(dark_photo, photo_with_object) != "copy"


NON_COPY_PAIRS = {
    "page containing the photo": lambda: (load_photo(), paste_on_text_page(load_photo())),
    "mirrored arrow": lambda: (build_arrow(), ImageOps.mirror(build_arrow())),
    "rotated arrow": lambda: (build_arrow(), build_arrow().rotate(90)),
    "different captions": lambda: (
        add_caption(load_photo()),
        add_caption(load_photo(), "ORDER DUE"),
    ),
    "captions at different positions": lambda: (
        add_caption(load_photo()),
        add_caption(load_photo(), "ORDER DUE", top_fraction=0.05),
    ),
    "red and blue products": lambda: (build_product_photo("red"), build_product_photo("blue")),
    "red and gray products": lambda: (build_product_photo("red"), build_product_photo("gray")),
    "dark and light products": lambda: (build_product_photo("#333"), build_product_photo("#ccc")),
    "collage": lambda: (load_photo(), build_collage(load_photo(), load_photo("rocket"))),
    "same background": lambda: (paste_on_photo(load_photo()), paste_on_photo(load_photo("rocket"))),
}


@pytest.mark.parametrize("case_name", NON_COPY_PAIRS)
def test_verify_images_with_different_content_does_not_return_copy(case_name):
    assert compute_match_level(*NON_COPY_PAIRS[case_name]()) != "copy"


UNRELATED_PAIRS = {
    "photos": lambda: (load_photo(), load_photo("coffee")),
    "same caption": lambda: (add_caption(load_photo()), add_caption(load_photo("rocket"))),
    "changed digit": lambda: (build_invoice(), build_invoice("1230")),
    "added line": lambda: (build_invoice(), build_invoice(note="Paid in full")),
    "letterhead": lambda: (build_invoice(), build_invoice().crop((0, 0, 700, 400))),
    "text pages": lambda: (build_text_page(1), build_text_page(2)),
    "logos": lambda: (build_polygon_logo(7), build_polygon_logo(8)),
    "wallpapers": lambda: (build_wallpaper("K"), build_wallpaper("R")),
    "solid colors": lambda: (Image.new("RGB", (64, 48), "red"), Image.new("RGB", (64, 48), "navy")),
    "skies": lambda: (build_sky(1), build_sky(2)),
    "bordered skies": lambda: (
        ImageOps.expand(build_sky(1), 20),
        ImageOps.expand(build_sky(2), 20),
    ),
    "captioned skies": lambda: (
        add_caption(build_sky(1), "STOCK"),
        add_caption(build_sky(2), "STOCK"),
    ),
}


@pytest.mark.parametrize("case_name", UNRELATED_PAIRS)
def test_verify_unrelated_images_returns_none(case_name):
    assert compute_match_level(*UNRELATED_PAIRS[case_name]()) is None


GRAPHIC_BUILDERS = {
    "invoice": build_invoice,
    "text page": lambda: build_text_page(1),
    "logo": lambda: build_polygon_logo(5),
    "wallpaper": lambda: build_wallpaper("K"),
}


@pytest.mark.parametrize("graphic_name", GRAPHIC_BUILDERS)
def test_verify_resized_graphic_returns_copy(graphic_name):
    image = GRAPHIC_BUILDERS[graphic_name]()
    assert compute_match_level(image, ImageOps.scale(image, 0.6)) == "copy"


@pytest.mark.parametrize("graphic_name", ["invoice", "text page", "wallpaper"])
def test_verify_recompressed_graphic_returns_copy(graphic_name):
    image = GRAPHIC_BUILDERS[graphic_name]()
    assert compute_match_level(image, recompress_image(image, quality=50)) == "copy"


def test_verify_document_without_original_returns_similar():
    a, b = build_view(build_invoice()), build_view(build_invoice(), has_original=False)
    assert verify_pair(a, b).level == "similar"


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_photo_does_not_need_high_resolution_comparison(scene_name):
    assert not needs_high_resolution_comparison(np.asarray(load_photo(scene_name)))


def test_verify_blank_tiny_and_thin_images_does_not_raise():
    sizes = [(1, 1), (400, 3), (3, 400), (9, 9), (13, 13), (400, 14), (24, 24)]
    photos = [load_photo(), *(load_photo().resize(size) for size in sizes)]
    blank_views = [build_view(Image.new("RGB", size, "white")) for size in [*sizes, (64, 64)]]
    for a, b in product([*map(build_view, photos), *blank_views], repeat=2):
        match = verify_pair(a, b)
        assert match is None or (a not in blank_views and np.isfinite(match.matrix).all())


@pytest.mark.parametrize(
    "edit_name", ["rotate", "grayscale", "gamma", "border", "stretch", "jpeg", "blur"]
)
def test_fingerprint_of_mirrored_and_edited_photo_is_near_original(edit_name):
    apply_edit, _ = EDITS[edit_name]
    photo = load_photo("coffee")
    edited_photo = ImageOps.mirror(apply_edit(photo)).convert("RGB")
    first, second = (extract_fingerprint(np.asarray(image)) for image in (photo, edited_photo))
    assert np.linalg.norm(first - second) < 0.25 * FINGERPRINT.distance_scale


def test_candidate_limits_name_only_indexed_descriptors_of_their_profile():
    for profile, limits_by_descriptor in CANDIDATE_LIMITS.items():
        assert set(limits_by_descriptor) <= set(registry.PROFILES[profile])
        assert all(registry.named(name).embedding for name in limits_by_descriptor)
