"""Ranking of duplicates to select the one to keep, and the reasons for the choice."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.vision.duplicates.keeper_selection import (
    KeeperCandidate,
    explain_keeper_choice,
    rank_keeper_candidates,
)
from tests.support.image_encoding import (
    NON_UPRIGHT_ORIENTATIONS,
    build_exif,
    encode_frames,
    flip_last_bit,
    inspect_content,
    open_content,
)
from tests.support.images import (
    SCENE_NAMES,
    build_dng,
    build_noise_image,
    decode_content,
    encode_image,
    load_photo,
)

RECOMPRESSED_REASON = "the next best is re-compressed from it"


def build_candidate(content, source="photo.jpg", **overrides):
    properties = decode_content(content).properties.model_copy(update={"bytes": len(content)})
    candidate = KeeperCandidate(
        id=source,
        source=source,
        file_properties=properties,
        modified_at=None,
        inspection=inspect_content(content),
        transform=np.eye(2, 3),
        edits=frozenset(),
        has_user_metadata=False,
    )
    return replace(candidate, **overrides)


def assert_original_is_kept(original_content, copy_content, expected_reason=None, **copy_overrides):
    """Assert that the original ranks first, and for `expected_reason` if that is set.

    The copy is the older file and its name sorts first, so these tie-breaks cannot pass a test.
    """
    original = build_candidate(original_content, "z", modified_at=2)
    copy = build_candidate(copy_content, "a", modified_at=1, **copy_overrides)
    keeper, _ = rank_keeper_candidates([copy, original])
    assert keeper is original, explain_keeper_choice(copy, [original])
    if expected_reason is not None:
        assert explain_keeper_choice(original, [copy]) == expected_reason


@pytest.mark.parametrize("orientation", NON_UPRIGHT_ORIENTATIONS)
def test_original_with_orientation_tag_ranks_above_higher_quality_exports(orientation):
    exif = build_exif(Orientation=orientation)
    original = encode_image(load_photo().crop((0, 0, 203, 157)), quality=85, exif=exif)
    tagged_export = encode_image(open_content(original), quality=97, exif=exif)
    assert_original_is_kept(original, tagged_export, RECOMPRESSED_REASON)
    upright_export = encode_image(ImageOps.exif_transpose(open_content(original)), quality=97)
    assert_original_is_kept(original, upright_export)


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (48, 48), (70_000, 9), (300, 200)])
def test_solid_image_of_any_size_can_be_ranked_and_serialized(size):
    solid_image = Image.new("RGB", size, "navy")
    images = solid_image, flip_last_bit(solid_image), ImageOps.scale(solid_image, 2)
    candidates = [
        build_candidate(encode_image(image, "PNG"), str(index))
        for index, image in enumerate(images)
    ]
    assert len(rank_keeper_candidates(candidates)) == 3
    inspection = candidates[0].inspection
    assert Inspection.parse(inspection.model_dump_json()) == inspection


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize(("scale", "quality"), [(1.15, 95), (1.5, 60), (2, 100), (3, 85)])
def test_original_ranks_above_upscaled_export(scene_name, scale, quality):
    original = encode_image(load_photo(scene_name), quality=85)
    export = encode_image(ImageOps.scale(open_content(original), scale), quality=quality)
    assert_original_is_kept(original, export, "the larger copy has no more real detail")


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize("quality", [85, 90, 95, 100])
def test_original_ranks_above_export_of_equal_or_higher_quality(scene_name, quality):
    original = encode_image(load_photo(scene_name), quality=85)
    export = encode_image(open_content(original), quality=quality)
    assert_original_is_kept(original, export, RECOMPRESSED_REASON)


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_jpeg_ranks_above_its_lossless_conversion(scene_name):
    original = encode_image(load_photo(scene_name), quality=85)
    png = encode_image(open_content(original), "PNG")
    assert_original_is_kept(original, png, "the next best is the same picture converted")


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize("scale", [0.4, 0.8])
def test_original_ranks_above_downscaled_copy(scene_name, scale):
    original = encode_image(load_photo(scene_name), quality=95)
    downscaled = ImageOps.scale(open_content(original), scale, Image.Resampling.LANCZOS)
    for image in (downscaled, downscaled.filter(ImageFilter.UnsharpMask())):
        copy = encode_image(image, quality=95)
        assert_original_is_kept(original, copy, "it has the higher resolution")


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {"quality": 80}), ("GIF", {}), ("WEBP", {"quality": 95, "method": 0})],
)
def test_original_ranks_above_lossy_copy(scene_name, format, options):
    original = encode_image(load_photo(scene_name), quality=95)
    assert_original_is_kept(original, encode_image(open_content(original), format, **options))


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_original_ranks_above_high_quality_export_of_low_quality_copy(scene_name):
    original = encode_image(load_photo(scene_name), quality=95)
    low_quality_copy = encode_image(open_content(original), quality=20)
    export = encode_image(open_content(low_quality_copy), quality=100)
    assert_original_is_kept(original, export, "it has more real detail")


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_lossless_original_ranks_above_its_jpeg(scene_name, format):
    photo = load_photo(scene_name)
    jpeg = encode_image(photo, quality=95)
    assert_original_is_kept(encode_image(photo, format), jpeg, RECOMPRESSED_REASON)


def test_text_page_ranks_above_its_exports():
    page = Image.new("RGB", (300, 200), "white")
    text = "the total amount due for this order\n" * 12
    ImageDraw.Draw(page).text((5, 5), text, "black", font_size=15)
    jpeg = encode_image(page, quality=80)
    assert_original_is_kept(encode_image(page, "PNG"), jpeg, RECOMPRESSED_REASON)
    assert_original_is_kept(jpeg, encode_image(open_content(jpeg), quality=97))


def test_original_ranks_above_upscaled_and_rotated_export():
    original = encode_image(load_photo(), quality=85)
    export = ImageOps.scale(open_content(original), 1.5).transpose(Image.Transpose.ROTATE_90)
    rotation = np.array([[0, -1, 1], [1, 0, 0]])
    assert_original_is_kept(original, encode_image(export, quality=95), transform=rotation)


MIRRORED_CROP = np.array([[-0.8, 0, 0.9], [0, 0.8, 0.1]])
WIDER_VIEW = np.array([[1.4, 0, -0.2], [0, 1.4, -0.2]])


@pytest.mark.parametrize(
    ("copy_overrides", "expected_reason"),
    [
        ({"transform": MIRRORED_CROP}, "it shows more of the scene"),
        ({"edits": {"grey"}}, "it is in colour"),
        (
            {"edits": {"overlay"}, "transform": WIDER_VIEW},
            "it has nothing written or drawn over it",
        ),
        ({"edits": {"blur"}, "transform": WIDER_VIEW}, "it is not blurred"),
        ({"edits": {"border"}, "transform": WIDER_VIEW}, "it has no added border"),
    ],
)
def test_unedited_image_ranks_above_edited_one_of_higher_quality(copy_overrides, expected_reason):
    jpeg, png = encode_image(load_photo(), quality=60), encode_image(load_photo(), "PNG")
    assert_original_is_kept(jpeg, png, expected_reason, **copy_overrides)


def test_raw_file_ranks_above_image_of_higher_resolution():
    dng = build_dng(build_noise_image(1))
    assert_original_is_kept(dng, encode_image(load_photo(), "PNG"), "it is the camera's RAW file")


def test_animation_ranks_above_still_image_of_higher_resolution():
    gif = encode_frames([build_noise_image(1), build_noise_image(2)], "GIF")
    assert_original_is_kept(gif, encode_image(load_photo(), "PNG"), "it has more frames or pages")


def test_file_with_camera_exif_ranks_above_same_pixels_without_it():
    tagged_jpeg = encode_image(load_photo(), exif=build_exif(Make="Podoba"))
    untagged_jpeg = encode_image(load_photo())
    assert_original_is_kept(tagged_jpeg, untagged_jpeg, "it has the camera's EXIF data")


@pytest.mark.parametrize(
    "stem",
    ["x (1)", "x(2)", "x - Copy", "x - Copy (2)", "x copy 3", "Copy of x", "x kopie", "Копия x"],
)
def test_file_named_as_copy_ranks_last(stem):
    content = encode_image(build_noise_image(1))
    original = build_candidate(content, "Copy of trip/photocopy (2019).jpg", modified_at=2)
    copy = replace(original, id="a", source=f"trip/{stem}.jpg", modified_at=1)
    assert rank_keeper_candidates([copy, original])[0] is original
    assert explain_keeper_choice(original, [copy]) == "its name is not that of a copy"


@pytest.fixture(scope="module")
def ranked_candidates():
    original = encode_image(load_photo(), quality=85)
    downscaled_copy = encode_image(ImageOps.scale(open_content(original), 0.5))
    return [
        build_candidate(original, "d", modified_at=3, has_user_metadata=True),
        build_candidate(original, "c", modified_at=1),
        build_candidate(original, "b", modified_at=2),
        build_candidate(downscaled_copy, "a", modified_at=0),
    ]


def test_ranking_does_not_depend_on_input_order(ranked_candidates):
    for permutation in permutations(ranked_candidates):
        assert rank_keeper_candidates(permutation) == ranked_candidates


@pytest.mark.parametrize(
    ("index", "expected_reason"),
    [(0, "it has your labels or metadata"), (1, "it is the older of identical files")],
)
def test_reason_compares_keeper_with_runner_up(ranked_candidates, index, expected_reason):
    keeper, *others = ranked_candidates[index:]
    assert explain_keeper_choice(keeper, reversed(others)) == expected_reason


def test_candidate_without_inspection_ranks_by_file_properties():
    large = build_candidate(encode_image(load_photo()), "a", inspection=None)
    small = build_candidate(encode_image(ImageOps.scale(load_photo(), 0.5)), "b")
    assert rank_keeper_candidates([small, large])[0] is large


def test_candidate_without_inspection_ranks_below_identical_readable_one():
    content = encode_image(load_photo())
    assert_original_is_kept(content, content, "the next best could not be read", inspection=None)
