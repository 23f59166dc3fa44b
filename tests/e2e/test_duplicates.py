"""Duplicate detection through the Python API, the command line and HTTP."""

import csv
import io
import os
import shutil

import httpx
import pytest
from PIL import ExifTags, Image, ImageOps

from podoba import Client, errors
from podoba.extraction.duplicates import duplicate_detection
from podoba.indexing.search import duplicates
from tests.support.duplicate_images import build_text_page, build_wallpaper
from tests.support.image_encoding import encode_frames, open_content
from tests.support.images import (
    SCENE_NAMES,
    build_dng,
    build_noise_image,
    build_scene_view,
    encode_image,
    load_photo,
    write_image,
)
from tests.support.processes import run_cli, run_cli_json


def get_filenames(members):
    return sorted(os.path.basename(member.source) for member in members)


def get_group_filenames(groups):
    return sorted(get_filenames(group.members) for group in groups)


def parse_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def encode_shot(time, quality, subseconds=None):
    """Return a JPEG of the default photo with the EXIF capture time `time`, as "HH:MM:SS"."""
    exif = Image.Exif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    tags[ExifTags.Base.DateTimeOriginal] = f"2024:05:31 {time}"
    if subseconds is not None:
        tags[ExifTags.Base.SubsecTimeOriginal] = subseconds
    return encode_image(load_photo(), exif=exif, quality=quality)


@pytest.fixture
def photo_directory(tmp_path):
    """A directory with cat.jpg, four edited copies of it, and three unrelated photos."""
    cat = load_photo("chelsea")
    write_image(tmp_path / "cat.jpg", encode_image(cat, quality=95))
    write_image(tmp_path / "crop.jpg", cat.crop((40, 20, 280, 190)))
    write_image(tmp_path / "mirror.jpg", ImageOps.mirror(cat))
    write_image(tmp_path / "small.jpg", ImageOps.scale(cat, 0.5))
    write_image(tmp_path / "rotated.jpg", cat.transpose(Image.Transpose.ROTATE_270))
    for scene_name in ("astronaut", "coffee", "rocket"):
        write_image(tmp_path / f"{scene_name}.jpg", load_photo(scene_name))
    return tmp_path


@pytest.mark.parametrize("profile", ["fast", "standard"])
def test_edited_copies_form_one_group_with_relations_to_keeper(
    empty_collection, photo_directory, profile
):
    empty_collection.index(photo_directory, profile=profile)
    (group,) = empty_collection.duplicates()
    keeper, *copies = group.members
    assert (group.level, group.keep) == ("copy", keeper.id)
    assert keeper.source == f"{photo_directory}/cat.jpg"
    assert group.reason
    relations = {os.path.basename(member.source): member.relation for member in copies}
    assert relations["crop.jpg"].crop is True
    assert relations["crop.jpg"].overlap == pytest.approx(0.6, abs=0.02)
    assert (relations["mirror.jpg"].mirror, relations["mirror.jpg"].crop) == (True, False)
    assert (relations["small.jpg"].scale, relations["rotated.jpg"].turn) == (0.5, 90)
    assert empty_collection.duplicates("exact") == []
    assert empty_collection.status().chores == {"copies": 0}


def test_exact_level_requires_same_bytes_or_pixels(empty_collection, tmp_path):
    original_path = write_image(tmp_path / "a.jpg", load_photo().resize((900, 600)))
    shutil.copy(original_path, tmp_path / "a (1).jpg")
    write_image(tmp_path / "a.png", encode_image(Image.open(original_path), "PNG"))
    modified_image = Image.open(original_path).copy()
    modified_image.putpixel((5, 5), (0, 255, 0))
    write_image(tmp_path / "modified.png", encode_image(modified_image, "PNG"))
    for color, format in (("red", "png"), ("red", "bmp"), ("blue", "png")):
        content = encode_image(Image.new("RGB", (64, 64), color), format)
        write_image(tmp_path / f"{color}.{format}", content)
    empty_collection.index(tmp_path, profile="fast")

    identical_photos = ["a (1).jpg", "a.jpg", "a.png"]
    exact_groups = get_group_filenames(empty_collection.duplicates("exact"))
    assert exact_groups == [identical_photos, ["red.bmp", "red.png"]]
    photo_group, color_group = sorted(empty_collection.duplicates(), key=lambda group: group.level)
    assert (photo_group.level, len(photo_group.members), color_group.level) == ("copy", 4, "exact")
    result = empty_collection.check(Image.open(original_path).convert("RGBA"), "exact")
    assert get_filenames(result.duplicates) == identical_photos


def test_look_alike_graphics_match_only_their_own_copy(empty_collection):
    solid_images = [Image.new("RGB", (640, 480), color) for color in ("white", "black", "#010101")]
    vocabulary = ["total", "due", "order", "the", "account", "tax"]
    pages = [build_text_page(seed, vocabulary, words_per_line=13) for seed in (1, 2)]
    wallpapers = [build_wallpaper("K"), build_wallpaper("R")]
    empty_collection.add_many([*solid_images, *pages, *wallpapers], profile="fast")
    assert empty_collection.duplicates("similar") == []
    matches = empty_collection.check(ImageOps.scale(pages[0], 0.8)).duplicates
    assert [match.level for match in matches] == ["copy"]


def test_burst_shots_and_animations_with_same_first_frame_are_only_similar(empty_collection):
    for index, position in enumerate([(30, 120), (190, 140)]):
        scene = build_scene_view("coffee", index)
        scene.paste(load_photo("astronaut").crop((100, 30, 170, 110)), position)
        empty_collection.add(scene, source=f"shot{index}", profile="fast")
        animation = encode_frames([load_photo(), build_noise_image(index)], "TIFF")
        empty_collection.add(animation, source=f"animation{index}")
    assert empty_collection.duplicates() == []
    similar_groups = get_group_filenames(empty_collection.duplicates("similar"))
    assert similar_groups == [["animation0", "animation1"], ["shot0", "shot1"]]


@pytest.mark.parametrize(
    ("time", "subseconds", "expected_level"),
    [
        ("10:00:00", "45", "similar"),
        ("10:00:02", "", "similar"),
        ("10:00:00", "", "copy"),
        ("11:00:00", "20", "copy"),
    ],
)
def test_compare_identical_looking_shots_uses_capture_time(
    embedded_library, time, subseconds, expected_level
):
    first_shot = encode_shot("10:00:00", quality=95, subseconds="20")
    second_shot = encode_shot(time, quality=80, subseconds=subseconds)
    assert embedded_library.compare(first_shot, second_shot, profile="fast").level == expected_level


def test_copy_without_exif_does_not_merge_two_shots(empty_collection, tmp_path):
    write_image(tmp_path / "shot0.jpg", encode_shot("12:00:00", quality=95))
    write_image(tmp_path / "shot2.jpg", encode_shot("12:00:02", quality=93))
    write_image(tmp_path / "no-exif.jpg", ImageOps.scale(load_photo(), 0.7))
    shutil.copy(tmp_path / "shot0.jpg", tmp_path / "shot0 (1).jpg")
    empty_collection.index(tmp_path, profile="fast")
    groups = get_group_filenames(empty_collection.duplicates())
    assert any({"shot0.jpg", "shot0 (1).jpg"} <= set(group) for group in groups)
    assert any("no-exif.jpg" in group for group in groups)
    assert not any({"shot0.jpg", "shot2.jpg"} <= set(group) for group in groups)
    assert len(empty_collection.duplicates("similar")[0].members) == 4


def test_keeper_is_original_and_not_larger_export(empty_collection, tmp_path):
    content = encode_image(load_photo(), quality=85)
    original_path = write_image(tmp_path / "z.jpg", content, age_seconds=10)
    image = open_content(content)
    write_image(tmp_path / "enlarged.jpg", encode_image(ImageOps.scale(image, 2), quality=90))
    write_image(tmp_path / "high-quality.jpg", encode_image(image, quality=99))
    empty_collection.index(tmp_path, profile="fast")
    (group,) = empty_collection.duplicates()
    assert (group.members[0].source, len(group.members)) == (str(original_path), 3)


def test_links_to_one_file_and_raw_jpeg_pair_are_not_duplicates(empty_collection, tmp_path):
    path = write_image(tmp_path / "photos/only.jpg", load_photo())
    (tmp_path / "photos/soft.jpg").symlink_to(path)
    os.link(path, tmp_path / "photos/hard.jpg")
    write_image(tmp_path / "raw/shot.dng", build_dng(load_photo("rocket")))
    write_image(tmp_path / "developed/shot.jpg", load_photo("rocket"))
    empty_collection.index([tmp_path, tmp_path / "photos"], profile="fast")
    empty_collection.add(path)
    assert empty_collection.status().images == 5
    assert empty_collection.duplicates("similar") == []


def test_groups_omit_deleted_and_changed_files(empty_collection, photo_directory):
    empty_collection.index(photo_directory, profile="fast")
    empty_collection.duplicates()
    (photo_directory / "cat.jpg").unlink()
    write_image(photo_directory / "mirror.jpg", build_noise_image(0))
    (page,) = empty_collection.duplicate_pages()
    expected_groups = [["crop.jpg", "rotated.jpg", "small.jpg"]]
    assert (get_group_filenames(page.groups), page.stale) == (expected_groups, 2)
    empty_collection.index(photo_directory)
    assert get_group_filenames(empty_collection.duplicates()) == expected_groups


def test_check_omits_deleted_file(empty_collection, tmp_path):
    empty_collection.index(write_image(tmp_path / "cat.jpg", load_photo()), profile="fast")
    assert len(empty_collection.check(encode_image(load_photo())).duplicates) == 1
    (tmp_path / "cat.jpg").unlink()
    assert empty_collection.check(encode_image(load_photo())).duplicates == []


def test_keep_and_dismiss_decisions_are_undone_independently(empty_collection, photo_directory):
    empty_collection.index(photo_directory, profile="fast")
    (default_group,) = empty_collection.duplicates()
    chosen_id = default_group.members[2].id
    empty_collection.decide("keep", chosen_id)
    (group,) = empty_collection.duplicates()
    assert (group.keep, group.reason) == (chosen_id, "you chose it")

    empty_collection.decide("dismiss", group)
    empty_collection.decide("undismiss", group)
    assert empty_collection.duplicates() == [group]

    empty_collection.decide("dismiss", group)
    empty_collection.decide("unkeep", group)
    (dismissed_group,) = empty_collection.duplicates(dismissed=True)
    assert (dismissed_group.keep, dismissed_group.dismissed) == (default_group.keep, True)

    empty_collection.decide("forget", group)
    assert empty_collection.duplicates() == [default_group]
    with pytest.raises(errors.NotFound, match="no image 'absent'"):
        empty_collection.decide("dismiss", [default_group.keep, "absent"])


def test_dismissal_persists_across_move_edit_and_restore(
    empty_collection, photo_directory, library, tmp_path_factory
):
    empty_collection.index(photo_directory, profile="fast")
    (group,) = empty_collection.duplicates()
    empty_collection.decide("dismiss", group)
    (photo_directory / "crop.jpg").rename(photo_directory / "moved.jpg")
    tagged_content = encode_image(ImageOps.scale(load_photo(), 0.5), comment="tagged")
    write_image(photo_directory / "small.jpg", tagged_content)
    empty_collection.index(photo_directory)
    assert empty_collection.duplicates() == empty_collection.duplicates("similar") == []
    (dismissed_group,) = empty_collection.duplicates(dismissed=True)
    assert (dismissed_group.dismissed, len(dismissed_group.members)) == (True, 5)

    write_image(photo_directory / "new.jpg", ImageOps.grayscale(load_photo()))
    empty_collection.index(photo_directory)
    assert get_group_filenames(empty_collection.duplicates()) == [["cat.jpg", "new.jpg"]]

    backup_path = tmp_path_factory.mktemp("backup") / "all.tar"
    empty_collection.backup(backup_path)
    library.restore(backup_path)
    restored_collection = library.collection(empty_collection.name)
    assert restored_collection.status().chores == {"copies": 0}
    assert restored_collection.duplicates() == empty_collection.duplicates()


def test_groups_do_not_depend_on_insertion_order(library):
    scene = load_photo("astronaut").resize((960, 960))
    crops = {f"p{i}": scene.crop((i * 110, 100, i * 110 + 400, 500)) for i in range(6)}

    def add_and_group(collection_name, image_ids):
        collection = library.collection(collection_name)
        for image_id in image_ids:
            collection.add(crops[image_id], id=image_id, source=image_id, profile="fast")
            collection.duplicates()
        return get_group_filenames(collection.duplicates(level="similar"))

    groups = add_and_group("forward", sorted(crops))
    assert groups == add_and_group("mixed", ["p3", "p0", "p5", "p2", "p4", "p1"])
    assert 2 <= max(map(len, groups)) <= 3


def test_copies_that_span_several_pages_form_one_group(library, monkeypatch):
    monkeypatch.setattr(duplicates, "LINKED_PAGE_SIZE", 4)
    photo, gray_photo = load_photo(), ImageOps.grayscale(load_photo())
    recompressed_copies = [encode_image(photo, quality=quality) for quality in range(60, 90, 2)]
    exact_copies = [encode_image(photo)] * 9
    other_scenes = [
        encode_image(build_scene_view(scene_name, seed))
        for scene_name in ("coffee", "rocket")
        for seed in (0, 1)
    ]
    gray_copies = [encode_image(gray_photo, quality=quality) for quality in range(70, 90, 2)]
    library.add_many(
        [*recompressed_copies, *exact_copies, *other_scenes, *gray_copies], profile="fast"
    )
    assert len(list(library.duplicate_pages())) > 5
    assert sorted(len(group.members) for group in library.duplicates()) == [2, 2, 34]


def test_retry_after_failed_duplicate_check_finds_group(library, photo_directory, monkeypatch):
    library.index(photo_directory, profile="fast")
    with monkeypatch.context() as patch:
        patch.setattr(duplicate_detection.DuplicateDetector, "_check_record", lambda *_: 1 / 0)
        (page,) = library.duplicate_pages()
    assert (page.groups, page.failed) == ([], 8)
    library.retry()
    (page,) = library.duplicate_pages()
    assert (len(page.groups), page.failed) == (1, 0)


def test_check_returns_stored_duplicates_without_adding_image(empty_collection, photo_directory):
    empty_collection.index(photo_directory / "cat.jpg", profile="fast")
    assert empty_collection.check(photo_directory / "rocket.jpg").duplicates == []
    (exact_match,) = empty_collection.check(photo_directory / "cat.jpg").duplicates
    assert exact_match.level == "exact"
    (mirror_match,) = empty_collection.check(photo_directory / "mirror.jpg").duplicates
    assert mirror_match.source == f"{photo_directory}/cat.jpg"
    assert (mirror_match.level, mirror_match.relation.mirror) == ("copy", True)
    with pytest.raises(errors.BadImage):
        empty_collection.check(b"no image")
    assert empty_collection.status().images == 1


def test_compare_with_crop_returns_copy_and_drawing(empty_collection, photo_directory):
    paths = photo_directory / "cat.jpg", photo_directory / "crop.jpg"
    result = empty_collection.compare(*paths, profile="fast", draw=True)
    assert (result.level, result.relation.crop) == ("copy", True)
    assert open_content(result.drawing).width == 320 + 240 + 320 + 16  # three panels and two gaps


def test_compare_unrelated_photos_returns_no_level(empty_collection, photo_directory):
    paths = photo_directory / "cat.jpg", photo_directory / "rocket.jpg"
    assert empty_collection.compare(*paths, profile="fast").level is None


def test_gist_method_groups_only_copies_with_same_layout(empty_collection, photo_directory):
    write_image(photo_directory / "coarse.jpg", encode_image(load_photo(), quality=40))
    empty_collection.index(photo_directory, profile="fast")
    (group,) = empty_collection.duplicates(method="gist")
    assert group.level == "similar"
    assert get_filenames(group.members) == ["cat.jpg", "coarse.jpg", "small.jpg"]


def test_keypoint_reranking_finds_containing_image_with_box(empty_collection):
    query_photo = load_photo("coffee")
    collage = load_photo("rocket").resize((640, 480))
    collage.paste(query_photo, (300, 240))
    empty_collection.add(collage, id="collage", profile="fast")
    empty_collection.add_many(
        [*map(build_noise_image, range(5)), load_photo("chelsea"), load_photo("astronaut")]
    )
    empty_collection.add(query_photo, id="coffee")
    stages = [
        {"op": "retrieve", "using": {"gist": 1}},
        {"op": "rerank", "using": {"keypoints": 1}, "optional": False},
    ]
    for query in ({"id": "coffee"}, {"image": query_photo, "where": "id!=coffee"}):
        first_hit, second_hit, *_ = empty_collection.search(**query, plan={"stages": stages}).hits
        assert (first_hit.id, second_hit.box) == ("collage", None)
        assert first_hit.box == pytest.approx([300, 240, *query_photo.size], abs=12)


def test_cli_lists_exports_checks_and_dismisses_duplicates(photo_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("output")
    settings = {"library": output_directory / "library"}
    (photo_directory / "mirror.jpg").rename(photo_directory / 'ž,"x".jpg')
    (group,) = run_cli_json("duplicates", photo_directory, "--profile", "fast", **settings)
    assert (group["level"], len(group["members"])) == ("copy", 5)
    assert "turn 90 degrees" in run_cli("duplicates", **settings).stdout

    csv_path = output_directory / "out.csv"
    run_cli("duplicates", "--csv", csv_path, **settings)
    rows = parse_csv(csv_path.read_bytes())
    assert [row["source"] for row in rows] == [member["source"] for member in group["members"]]
    second_export = run_cli("duplicates", "--csv", csv_path, expected_status=1, **settings)
    assert "exists" in second_export.stderr

    new_image_path = write_image(output_directory / "new.jpg", build_noise_image(0))
    assert run_cli("check", new_image_path, **settings).stdout.startswith("New:")

    run_cli("decide", "dismiss", photo_directory / "crop.jpg", **settings)
    assert run_cli_json("duplicates", **settings) == []


def test_cli_compare_prints_relation_and_writes_drawing(photo_directory):
    paths = photo_directory / "cat.jpg", photo_directory / "small.jpg"
    drawing_path = photo_directory / "pair.jpg"
    result = run_cli("compare", *paths, "--draw", drawing_path, "--profile", "fast")
    assert "copy: scale 0.5" in result.stdout
    assert Image.open(drawing_path).format == "JPEG"


def test_cli_eval_scores_each_method_against_ground_truth(photo_directory):
    # The ground truth omits mirror.jpg, which makes it a false positive.
    rows = "".join(f"{stem}.jpg;cat\n" for stem in ("cat", "crop", "small", "rotated"))
    (photo_directory / "truth.csv").write_text(f"file;group\n{rows}")
    options = "--profile", "fast", "--method", "verified,gist"
    verified, gist = run_cli_json("eval", photo_directory, *options)
    assert (verified["precision"], verified["recall"], verified["strays"]) == (0.6, 1, 1)
    assert (gist["precision"], gist["recall"]) == (1, pytest.approx(1 / 6, abs=1e-3))


def test_http_routes_run_detection_then_export_and_check(cluster_server):
    with Client(cluster_server.url, "duplicates") as client:
        images = [build_scene_view(SCENE_NAMES[0], seed) for seed in (0, 1)]
        client.add_many([{"image": image, "source": "=1+1"} for image in images], profile="fast")
        url = f"{cluster_server.url}/v1/collections/duplicates/duplicates"
        assert httpx.get(url).json()["unchecked"] == 2
        assert httpx.get(f"{url}.csv").status_code == 409
        assert httpx.post(url, params={"wait": 30}, timeout=60).json()["state"] == "done"

        # The apostrophe prevents a spreadsheet from evaluating the source as a formula.
        rows = parse_csv(httpx.get(f"{url}.csv").content)
        assert [(row["keep"], row["source"]) for row in rows] == [("yes", "'=1+1"), ("no", "'=1+1")]

        content = encode_image(load_photo(SCENE_NAMES[0]))
        response = httpx.post(f"{url}/check", files={"file": content})
        assert len(response.json()["duplicates"]) == 2
        assert httpx.get(url, params={"level": "near"}).status_code == 422
        client.drop()
