"""End-to-end tests for search by shape and by sketch."""

import io
import uuid

import httpx
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from podoba import errors
from podoba_core.vision.shape.descriptors import SHAPE_DESCRIPTORS
from tests.support import shapes
from tests.support.images import SCENE_NAMES, encode_image, load_photo, write_image
from tests.support.processes import run_cli, run_cli_json
from tests.support.shapes import build_shape_image
from tests.support.sketches import generate_outline_sketch

BLUE, GREEN, RED = (70, 120, 220), (60, 150, 60), (210, 30, 30)


def build_alpha_only_image(shape_name, seed):
    """Return a white RGBA image whose shape is visible only in the alpha channel."""
    mask = shapes.rasterize_outline(shapes.build_deformed_outline(shape_name, seed))
    alpha = Image.fromarray(mask).convert("L")
    return Image.merge("RGBA", [*Image.new("RGB", alpha.size, "white").split(), alpha])


def generate_dataset():
    """Yield (id, content) for three versions of each shape, and for photos that have no shape."""
    for shape_name in shapes.SHAPE_NAMES:
        inverted = ImageOps.invert(build_shape_image(shape_name, 2)).rotate(90)
        yield f"{shape_name}-dark", encode_image(build_shape_image(shape_name, 1))
        yield f"{shape_name}-light", encode_image(inverted, "GIF")
        yield f"{shape_name}-alpha", encode_image(build_alpha_only_image(shape_name, 3), "PNG")
    for scene_name in SCENE_NAMES:
        yield scene_name, encode_image(load_photo(scene_name))


def draw_outline_sketch(shape_name):
    mask = shapes.rasterize_outline(shapes.build_deformed_outline(shape_name, 7))
    return generate_outline_sketch(mask, seed=1)


def build_photo_with_hand():
    mask = Image.fromarray(shapes.rasterize_outline(shapes.build_outline("hand"), 220))
    photo = load_photo("coffee").resize((480, 320))
    photo.paste(BLUE, (200, 50), mask)
    return photo


def search_labels(collection, *args, **options):
    """Search, assert that there are no warnings, and return the label in the id of each hit."""
    result = collection.search(*args, **options)
    assert result.warnings == []
    return [hit.id.split("-")[0] for hit in result.hits]


def index_for_sketches(collection, images_by_id):
    collection.index(profile="fast", descriptors="sketch")
    collection.add_many(
        [{"id": image_id, "image": image} for image_id, image in images_by_id.items()]
    )


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def shape_collection(request):
    """A collection of the dataset, whose shape and sketch signatures are added by a backfill."""
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    items = [
        {"id": image_id, "image": content, "labels": image_id.split("-")[0]}
        for image_id, content in generate_dataset()
    ]
    collection.add_many(items, profile="fast")
    with pytest.raises(errors.NotExtracted, match="--with shape`"):
        collection.search(id="key-dark", plan="shape")
    with pytest.raises(errors.NotExtracted, match="--with sketch`"):
        collection.search(sketch=draw_outline_sketch("key"))
    assert collection.index(descriptors="sketch").backfilled == len(items)
    yield collection
    collection.drop()


@pytest.mark.parametrize("shape_name", shapes.SHAPE_NAMES)
def test_shape_search_ignores_color_rotation_and_mirroring(shape_collection, shape_name):
    image = build_shape_image(shape_name, ink=RED, background=BLUE, size=150)
    query = ImageOps.mirror(image).rotate(40, fillcolor=BLUE)
    labels = search_labels(shape_collection, query, plan="shape", limit=100)
    assert labels[:3] == [shape_name] * 3
    assert sorted(labels) == sorted(shapes.SHAPE_NAMES * 3)  # No photo is a hit.


def test_shape_search_by_id_returns_same_shape(shape_collection):
    assert search_labels(shape_collection, id="fish-alpha", plan="shape", limit=2) == ["fish"] * 2


def test_shape_search_with_filter_returns_only_matching_images(shape_collection):
    labels = search_labels(shape_collection, id="fish-alpha", plan="shape", where="label=key")
    assert labels == ["key"] * 3


@pytest.mark.parametrize(
    "query",
    [{"image": load_photo()}, {"id": "rocket"}, {"image": Image.new("RGB", (9, 9))}],
    ids=["photo", "stored photo", "blank"],
)
def test_shape_search_rejects_query_without_shape(shape_collection, query):
    with pytest.raises(errors.Invalid, match="has no usable shape"):
        shape_collection.search(**query, plan="shape")


def test_compare_rejects_image_without_shape(shape_collection):
    with pytest.raises(errors.Invalid, match="has no usable shape"):
        shape_collection.compare(build_shape_image("key"), load_photo(), using="idsc")


def test_mixed_plan_scores_photo_by_other_descriptors_only(shape_collection):
    stages = [
        {"op": "retrieve", "using": {"gist": 1, "shape-vector": 1}},
        {"op": "rerank", "using": {"gist": 1, "silhouette": 1, "contour-views": 1, "manifold": 1}},
    ]
    result = shape_collection.search(id="key-dark", plan={"stages": stages}, limit=50, explain=True)
    distance_names = {hit.id: hit.distances.keys() for hit in result.hits}
    shape_distance_names = {"shape-vector", "silhouette", "contour-views"}
    assert distance_names["rocket"] == {"gist", "manifold"}
    assert distance_names["key-light"] == {"gist", "manifold"} | shape_distance_names


def test_shape_search_with_box_selects_object_in_photo(shape_collection):
    photo = build_photo_with_hand()
    labels = search_labels(shape_collection, photo, box=(215, 60, 190, 200), plan="shape")
    assert labels[0] == "hand"


def test_shape_search_with_region_selects_object_in_photo(shape_collection):
    photo = build_photo_with_hand()
    regions = shape_collection.segment(photo).regions
    region_number = next(region.number for region in regions if region.color_name == "blue")
    assert search_labels(shape_collection, photo, regions=region_number, plan="shape")[0] == "hand"


def test_shape_search_rejects_unknown_region(shape_collection):
    with pytest.raises(errors.Invalid, match="there is no region 40"):
        shape_collection.search(build_photo_with_hand(), regions=40, plan="shape")


def test_shape_search_with_box_selects_one_of_two_shapes(shape_collection):
    query = Image.fromarray(np.hstack([build_shape_image("star"), build_shape_image("boot")]))
    assert search_labels(shape_collection, query, box=(320, 0, 320, 320), plan="shape")[0] == "boot"


@pytest.mark.parametrize("shape_name", shapes.SHAPE_NAMES)
def test_sketch_search_with_gaps_ranks_sketched_shape_first(shape_collection, shape_name):
    result = shape_collection.search(sketch=draw_outline_sketch(shape_name), limit=100)
    hit_ids = [hit.id for hit in result.hits]
    assert result.warnings == []
    assert hit_ids[0].startswith(f"{shape_name}-")
    assert len(hit_ids) == len(set(hit_ids)) == shape_collection.status().images


def test_sketch_search_ignores_frame_around_sketch(shape_collection):
    framed = ImageOps.expand(Image.fromarray(draw_outline_sketch("star")), 2, "gray")
    assert search_labels(shape_collection, sketch=framed)[0] == "star"


def test_sketch_search_with_painted_shape_matches_outline_and_color(empty_collection):
    images_by_id = {
        "red star": build_shape_image("star", 1, ink=RED),
        "blue star": build_shape_image("star", 2, ink=BLUE),
        "solid red": Image.new("RGB", (99, 99), RED),
    }
    index_for_sketches(empty_collection, images_by_id)
    sketch = build_shape_image("star", ink=RED)
    assert search_labels(empty_collection, sketch=sketch)[0] == "red star"


def test_sketch_search_with_lines_or_blobs_ranks_sketched_photo_first(empty_collection):
    def build_landscape(top_color, bottom_color, left_horizon_y, disk_center):
        image = Image.new("RGB", (320, 240), top_color)
        draw = ImageDraw.Draw(image)
        draw.polygon([(0, left_horizon_y), (320, 150), (320, 240), (0, 240)], bottom_color)
        draw.circle(disk_center, 35, RED)
        return Image.blend(image, load_photo().resize(image.size), 0.25)

    images_by_id = {
        "left": build_landscape(BLUE, GREEN, 220, (70, 70)),
        "right": build_landscape(GREEN, BLUE, 60, (250, 60)),
        **{scene_name: load_photo(scene_name) for scene_name in SCENE_NAMES},
        "key": build_shape_image("key"),
    }
    index_for_sketches(empty_collection, images_by_id)
    line_sketch = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(line_sketch).line((5, 85, 395, 190), "black", 3)
    ImageDraw.Draw(line_sketch).arc((270, 30, 355, 115), 20, 340, "black", 3)
    blob_sketch = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(blob_sketch).ellipse((160, 0, 400, 130), "blue")
    ImageDraw.Draw(blob_sketch).ellipse((100, 230, 400, 300), "green")
    ImageDraw.Draw(blob_sketch).circle((90, 90), 40, "red")
    assert search_labels(empty_collection, sketch=line_sketch)[0] == "right"
    assert search_labels(empty_collection, sketch=blob_sketch)[0] == "left"
    assert search_labels(empty_collection, sketch=blob_sketch, using="fuzzy-lab")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"sketch": Image.new("RGB", (99, 99), "white")}, "blank|nothing"),
        ({"sketch": load_photo()}, "photo"),
        ({"sketch": load_photo(), "image": load_photo()}, "either an image"),
        ({"sketch": load_photo(), "box": (0, 0, 9, 9)}, "only one"),
    ],
    ids=["blank", "photo", "with image", "with box"],
)
def test_sketch_search_rejects_invalid_query(shape_collection, options, expected_message):
    with pytest.raises(errors.Invalid, match=expected_message):
        shape_collection.search(**options)


def test_sketch_search_with_open_line_fails_only_for_shape_plan(shape_collection):
    sketch = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(sketch).line((10, 20, 190, 170), "black", 2)
    assert shape_collection.search(sketch=sketch).hits
    with pytest.raises(errors.Invalid, match="no closed contour"):
        shape_collection.search(sketch=sketch, plan="shape")


def test_search_using_each_shape_descriptor_ranks_same_shape_first(shape_collection):
    descriptor_names = [descriptor.name for descriptor in SHAPE_DESCRIPTORS]
    shape_collection.index(descriptors=descriptor_names)
    query = build_shape_image("hook", 1)
    for descriptor_name in descriptor_names:
        labels = search_labels(shape_collection, query, using=descriptor_name)
        assert labels[0] == "hook", descriptor_name


def test_evaluate_counts_image_without_shape_as_miss(empty_collection):
    empty_collection.index(profile="fast", descriptors="shape")
    empty_collection.add_many(
        [
            {"image": build_shape_image("key", 1), "labels": "key"},
            {"image": build_shape_image("key", 2), "labels": "key"},
            {"image": build_shape_image("hand"), "labels": "hand"},
            {"image": load_photo(), "labels": "hand"},
        ]
    )
    assert empty_collection.evaluate(plan="shape").map == 0.5


def test_compare_with_draw_returns_distances_and_matched_outlines(shape_collection):
    similar, different = (
        shape_collection.compare(build_shape_image("fish"), candidate, using="shape", draw=True)
        for candidate in (build_shape_image("fish", 1).rotate(90), build_shape_image("boot"))
    )
    different_distance = different.descriptors["contour-views"].relative
    assert similar.descriptors["contour-views"].relative < 0.5 * different_distance
    hsv = np.asarray(Image.open(io.BytesIO(similar.drawing)).convert("HSV"))
    for panel in np.split(hsv, 2, axis=1):
        # The dots around each outline cover all hues.
        saturated_hues = panel[panel[..., 1] > 200][:, 0]
        assert len(np.unique(saturated_hues // 32)) == 8


class TestCliAndHttp:
    """Searches in a collection that has shape signatures but no sketch signatures."""

    COLLECTION_NAME = "drawn"

    @pytest.fixture(scope="class")
    @classmethod
    def cli_options(cls, cluster_server):
        return ("--url", cluster_server.url, "--collection", cls.COLLECTION_NAME)

    @pytest.fixture(scope="class")
    @classmethod
    def search_url(cls, cluster_server):
        return f"{cluster_server.url}/v1/collections/{cls.COLLECTION_NAME}/search"

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def indexed_directory(cls, tmp_path_factory, cli_options):
        directory = tmp_path_factory.mktemp("dataset")
        for image_id, content in generate_dataset():
            write_image(directory / f"{image_id}.png", content)
        run_cli("index", directory, "--profile", "fast", "--with", "shape", *cli_options)
        return directory

    @pytest.fixture
    def sketch_path(self, tmp_path):
        content = encode_image(Image.fromarray(draw_outline_sketch("star")), "PNG")
        return write_image(tmp_path / "sketch.png", content)

    def test_cli_sketch_search_returns_shape_and_warns(self, cli_options, sketch_path):
        process = run_cli("search", "--sketch", sketch_path, "--limit", 1, *cli_options)
        assert "star-" in process.stdout
        assert "--with sketch" in process.stderr

    def test_cli_shape_search_ranks_same_shape_first(self, cli_options, indexed_directory):
        query_path = indexed_directory / "boot-dark.png"
        (result,) = run_cli_json("search", query_path, "--plan", "shape", *cli_options)
        assert all("boot-" in hit["source"] for hit in result["hits"][:3])

    def test_http_sketch_upload_ranks_sketched_shape_first(self, search_url, sketch_path):
        response = httpx.post(
            f"{search_url}/upload", files={"file": sketch_path.read_bytes()}, data={"sketch": True}
        )
        assert "star-" in response.json()["hits"][0]["source"]

    def test_http_sketch_search_without_upload_is_rejected(self, search_url):
        response = httpx.post(search_url, json={"text": "a", "sketch": True})
        assert "upload" in response.json()["detail"]
