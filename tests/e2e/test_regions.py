"""End-to-end tests of segmentation, and of search by box, by region and by arrangement."""

import base64
import io
import uuid

import httpx
import numpy as np
import pytest
from PIL import Image, ImageDraw

from podoba import errors
from podoba_core.vision import registry
from tests.support.images import (
    build_noise_image,
    build_scene_view,
    compute_box_iou,
    encode_image,
    load_photo,
    write_image,
)
from tests.support.processes import run_cli, run_cli_json

BLUE, GREEN, RED, WHITE = (70, 120, 220), (60, 150, 60), (210, 30, 30), (245, 245, 245)
DISK_BOUNDS = (100, 70, 200, 170)


def draw_landscape(top_color, bottom_color, disk_color=None, size=(320, 240)):
    image = Image.new("RGB", size, top_color)
    ImageDraw.Draw(image).rectangle((0, 0.6 * size[1], *size), bottom_color)
    if disk_color:
        ImageDraw.Draw(image).ellipse(DISK_BOUNDS, disk_color)
    return image


def get_hit_ids(result):
    """Return the ids of a search result's hits, after asserting that it has no warnings."""
    assert result.warnings == []
    return [hit.id for hit in result.hits]


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def landscapes(request):
    """A collection of five synthetic landscapes. It is shared, so tests must not modify it."""
    images = {
        "meadow": draw_landscape(BLUE, GREEN),
        "upside down": draw_landscape(GREEN, BLUE),
        "ball on meadow": draw_landscape(BLUE, GREEN, RED),
        "ball on snow": draw_landscape(WHITE, WHITE, RED),
        "lake": draw_landscape(WHITE, BLUE),
    }
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    items = [{"image": image, "id": image_id} for image_id, image in images.items()]
    collection.add_many(items, profile="fast")
    assert collection.index(descriptors="arrangement").backfilled == 5
    yield collection
    collection.drop()


def test_segment_returns_regions_overlay_and_label_map(landscapes):
    image = draw_landscape(BLUE, GREEN, size=(1600, 1200))
    segmentation = landscapes.segment(image, overlay=True, labels=True)
    sky, grass = segmentation.regions[:2]
    assert (sky.color_name, grass.color_name) == ("blue", "green")
    assert grass.number in sky.touches
    assert sky.weight == pytest.approx(0.6, abs=0.03)
    assert grass.box == pytest.approx([0, 720, 1600, 480], abs=40)
    assert Image.open(io.BytesIO(segmentation.overlay)).size == (400, 300)
    assert np.asarray(Image.open(io.BytesIO(segmentation.labels)))[[0, -1], 0].tolist() == [1, 2]


def test_segment_by_id_matches_segment_of_the_same_image(landscapes):
    expected_regions = landscapes.segment(draw_landscape(BLUE, GREEN)).regions
    assert landscapes.segment(id="meadow").regions == expected_regions


def test_segment_with_another_method_finds_every_region(landscapes):
    assert len(landscapes.segment(id="ball on meadow", method="mean-shift").regions) == 3


def test_segment_with_an_unknown_method_raises(landscapes):
    with pytest.raises(errors.Invalid, match="choose from"):
        landscapes.segment(id="meadow", method="scissors")


@pytest.fixture(scope="module")
def region_search(landscapes):
    """A function that searches by regions of a ball on a meadow, written as `{color_name}`."""
    query = draw_landscape(BLUE, GREEN, RED)
    # The order is reversed so that the largest region of each color wins.
    regions = reversed(landscapes.segment(query).regions)
    numbers_by_color = {region.color_name: region.number for region in regions}

    def search(template, **options):
        return landscapes.search(query, regions=template.format(**numbers_by_color), **options)

    return search


def test_search_by_one_region_finds_every_image_with_it(region_search):
    assert set(get_hit_ids(region_search("{red}", limit=2))) == {"ball on meadow", "ball on snow"}


def test_search_by_regions_with_and_requires_both(region_search):
    assert get_hit_ids(region_search("{red} and {green}", limit=1)) == ["ball on meadow"]


def test_search_by_regions_with_not_excludes_one_and_locates_the_other(region_search):
    (hit,) = region_search("{red} AND NOT {green}", limit=1).hits
    assert hit.id == "ball on snow"
    assert compute_box_iou(hit.box, (100, 70, 100, 100)) > 0.7


def test_search_by_regions_with_or_ranks_an_image_with_neither_last(region_search):
    result = region_search("{red} or {green}", limit=5, weights={"position": 0, "shape": 0})
    assert get_hit_ids(result)[-1] == "lake"


def test_search_by_regions_with_a_position_weight_prefers_the_same_position(region_search):
    result = region_search("{blue} and not {red}", limit=1, weights="color=1,position=1")
    assert get_hit_ids(result) == ["meadow"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"regions": "1 and"}, "regions"),
        ({"regions": 15}, "15"),
        ({"regions": 1, "plan": "fast", "weights": "color=1"}, "no weights"),
        ({"plan": "chosen-regions"}, "needs regions"),
    ],
)
def test_search_by_regions_with_invalid_options_raises(landscapes, options, expected_message):
    with pytest.raises(errors.Invalid, match=expected_message):
        landscapes.search(draw_landscape(BLUE, GREEN, RED), **options)


def list_descriptor_names(family):
    descriptors = registry.get_current_descriptors()
    return [name for name, descriptor in descriptors.items() if descriptor.family == family]


def test_search_by_arrangement_with_every_spatial_descriptor_finds_the_meadows(landscapes):
    for descriptor_name in list_descriptor_names("spatial"):
        result = landscapes.search(arrangement="blue above green", using=descriptor_name, limit=2)
        assert set(get_hit_ids(result)) == {"meadow", "ball on meadow"}, descriptor_name


@pytest.mark.parametrize(
    ("options", "expected_id"),
    [
        ({"arrangement": "Blue below green"}, "upside down"),
        ({"arrangement": "white:0,0,1,0.6 blue:0,0.6,1,0.4"}, "lake"),
        ({"arrangement": "blue above green", "where": "id!=meadow"}, "ball on meadow"),
    ],
    ids=["sentence", "boxes", "filter"],
)
def test_search_by_arrangement_ranks_the_match_first(landscapes, options, expected_id):
    assert get_hit_ids(landscapes.search(**options))[0] == expected_id


def test_search_by_example_with_the_arrangement_plan_finds_the_same_layout(landscapes):
    result = landscapes.search(draw_landscape(GREEN, BLUE, size=(200, 200)), plan="arrangement")
    assert get_hit_ids(result)[0] == "upside down"


@pytest.mark.parametrize(
    "options",
    [
        {"arrangement": "blue near purpel"},
        {"arrangement": "blue", "plan": "fast"},
        {"arrangement": "blue", "id": "lake"},
    ],
)
def test_search_by_arrangement_with_invalid_options_raises(landscapes, options):
    with pytest.raises(errors.Invalid):
        landscapes.search(**options)


def test_indexing_one_region_variant_enables_all_of_them(empty_collection, scene_directory):
    empty_collection.index(scene_directory, profile="fast")
    with pytest.raises(errors.NotExtracted, match="--with regions"):
        empty_collection.search(load_photo(), plan="regions")
    empty_collection.index(descriptors="regions-emd")
    result = empty_collection.search(build_scene_view("chelsea", 7), plan="regions")
    assert "chelsea" in result.hits[0].source
    for descriptor_name in list_descriptor_names("region"):
        result = empty_collection.search(build_scene_view("rocket", 7), using=descriptor_name)
        assert "rocket" in result.hits[0].source, descriptor_name


@pytest.mark.parametrize(
    ("profile", "plan"), [("standard", None), ("standard", "foreground"), ("fast", None)]
)
def test_search_by_box_finds_a_small_object_in_a_dissimilar_image(empty_collection, profile, plan):
    query = load_photo("astronaut").resize((1280, 1280))
    query.paste(load_photo("chelsea").resize((450, 300)), (700, 900))
    target = load_photo("rocket").resize((600, 400))
    target.paste(load_photo("chelsea").resize((210, 140)), (40, 60))
    distractors = [
        load_photo("rocket"),
        load_photo("coffee"),
        build_scene_view("astronaut", 1),
        build_noise_image(0),
        build_noise_image(1),
    ]
    empty_collection.add_many([{"image": target, "id": "target"}, *distractors], profile=profile)
    assert get_hit_ids(empty_collection.search(query))[0] != "target"

    result = empty_collection.search(query, box=(700, 900, 450, 300), plan=plan)
    assert get_hit_ids(result)[0] == "target"
    assert compute_box_iou(result.hits[0].box, (40, 60, 210, 140)) > 0.4

    empty_collection.add(query, id="query")
    result = empty_collection.search(id="query", box="700, 900, 450, 300", plan=plan)
    assert get_hit_ids(result)[0] == "target"


@pytest.mark.parametrize(
    ("box", "expected_message"),
    [
        ("1,2,3", "four numbers"),
        ("0,0,0,10", "above 0"),
        ("0.1,0.1,0.5,0.5", "in pixels"),
        ("300,100,200,100", "320 x 240"),
        ("a,b,c,d", "number"),
        ((0, 0, float("nan"), 1), "box"),
    ],
)
def test_search_with_an_invalid_box_raises(library, box, expected_message):
    library.add(build_noise_image(0), profile="fast")
    with pytest.raises(errors.Invalid, match=expected_message):
        library.search(draw_landscape(BLUE, GREEN), box=box)


@pytest.fixture
def dataset_directory(tmp_path):
    """A directory with `images/ball.jpg` and `images/lake.jpg`."""
    directory = tmp_path / "dataset"
    write_image(directory / "images/ball.jpg", draw_landscape(BLUE, GREEN, RED))
    write_image(directory / "images/lake.jpg", draw_landscape(WHITE, BLUE))
    return directory


def test_cli_segment_then_search_by_region_box_or_arrangement(tmp_path, dataset_directory):
    library_path, ball_path = tmp_path / "library", dataset_directory / "images/ball.jpg"
    (segmentation,) = run_cli_json("segment", ball_path, "--overlay", tmp_path / "overlay.jpg")
    assert Image.open(tmp_path / "overlay.jpg").size == (320, 240)
    red_region = next(region for region in segmentation["regions"] if region["color_name"] == "red")
    index_options = ["--profile", "fast", "--with", "relations"]
    run_cli("index", ball_path.parent, *index_options, library=library_path)
    for arguments in (
        [ball_path, "--regions", red_region["number"]],
        [ball_path, "--box", "100,70,100,100"],
        ["--arrangement", "blue above green"],
    ):
        (result,) = run_cli_json("search", *arguments, library=library_path)
        assert result["hits"][0]["source"] == ball_path.as_posix()
        assert len(result["hits"][0]["box"]) == 4


def test_cli_eval_scores_only_images_with_a_ground_truth(dataset_directory):
    ground_truth = encode_image(draw_landscape(WHITE, BLUE), "PNG")
    write_image(dataset_directory / "segments/lake-0.png", ground_truth)
    (report,) = run_cli_json("eval", dataset_directory)
    assert report["images"] == 1
    assert report["pri"] > 0.95
    assert report["covering"] > 0.95


def test_http_segment_returns_the_overlay_as_base64_jpeg(cluster_server):
    response = httpx.post(
        f"{cluster_server.url}/v1/segment",
        files={"file": encode_image(draw_landscape(BLUE, GREEN))},
        data={"overlay": True},
        timeout=60,
    )
    overlay = base64.b64decode(response.json()["overlay"], validate=True)
    assert Image.open(io.BytesIO(overlay)).format == "JPEG"
