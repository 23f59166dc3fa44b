"""End-to-end tests of colors, textures, image qualities, and plans without a neural network."""

import uuid

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from skimage import data

import podoba
from podoba import errors
from podoba_core.vision import registry
from podoba_core.vision.color.palette import list_palette_colors
from podoba_core.vision.color.query import parse_color_query
from podoba_core.vision.region_patches import FILL_METHODS
from tests.support import shapes
from tests.support.images import SCENE_NAMES, build_scene_view, load_photo, write_image
from tests.support.processes import run_cli, run_cli_json

TEXTURE_NAMES = ("brick", "grass", "gravel")
CLASSIC_DESCRIPTOR_NAMES = [
    name
    for name, descriptor in registry.get_current_descriptors().items()
    if descriptor.family in ("color", "texture", "local") and name != "cluster"
]


def crop_texture(texture_name, index, angle=0):
    """Return a 128 x 128 crop of a scikit-image texture. Each `index` gives another position."""
    left = 100 + 90 * index
    texture = Image.fromarray(getattr(data, texture_name)())
    return texture.rotate(angle, Image.Resampling.BICUBIC).crop((left, 190, left + 128, 318))


def draw_stripes(*stripes):
    """Return an image of vertical stripes, each given as (color, width)."""
    row = np.concatenate([Image.new("RGB", (width, 1), color) for color, width in stripes], 1)
    return Image.fromarray(row.repeat(60, 0))


def iter_sample_images():
    """Yield the id and image of photos, textures, shapes and color graphics."""
    yield from ((name, load_photo(name)) for name in SCENE_NAMES)
    yield from ((f"{name}-{n}", crop_texture(name, n)) for name in TEXTURE_NAMES for n in (0, 1))
    yield from ((name, shapes.build_shape_image(name, 1)) for name in ("key", "fish"))
    yield "mostly red", draw_stripes(("#d02020", 80), ("white", 20))
    yield "mostly white", draw_stripes(("#d02020", 20), ("white", 80))
    yield "navy and gold", draw_stripes(("navy", 50), ("gold", 50))


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def sample_collection(request):
    """A collection of the sample images, with the descriptors that the "auto" plan uses."""
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    items = [{"id": image_id, "image": image} for image_id, image in iter_sample_images()]
    collection.add_many(items, profile="fast")
    assert collection.search(crop_texture("brick", 2), plan="auto").plan == "auto"
    collection.index(descriptors="auto")
    assert "dinov2" not in collection.status().descriptors
    yield collection
    collection.drop()


def get_hit_ids(result):
    """Return the ids of a search result's hits, after asserting that it has no warnings."""
    assert result.warnings == []
    return [hit.id for hit in result.hits]


@pytest.mark.parametrize(
    ("color", "expected_id"),
    [
        ("red", "mostly red"),
        ("red=80% white=20%", "mostly red"),
        ("Red: 1, white: 4", "mostly white"),
        ("navy, #FFD700", "navy and gold"),
        ("rgb(0 0 128)=50%, rgba(255, 215, 0, 0.5)", "navy and gold"),
    ],
)
def test_search_by_color_ranks_the_matching_image_first(sample_collection, color, expected_id):
    assert get_hit_ids(sample_collection.search(color=color))[0] == expected_id


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"color": "blurple"}, "blurple"),
        ({"id": "key", "using": "shape"}, "is a plan"),
        ({"id": "key", "using": "lpb"}, "did you mean 'lbp'"),
        ({"color": "red", "using": "gist"}, "needs an image"),
        ({"color": "red", "id": "key"}, "either an image"),
    ],
)
def test_search_with_invalid_options_raises(sample_collection, options, expected_message):
    with pytest.raises(errors.Invalid, match=expected_message):
        sample_collection.search(**options)


def test_palette_reports_color_names_fractions_and_values(sample_collection):
    red, white = sample_collection.get("mostly red").palette[:2]
    assert (red.name, white.name) == ("red", "white")
    assert (red.share, white.share) == pytest.approx((0.8, 0.2), abs=0.03)
    assert list(bytes.fromhex(red.color[1:])) == pytest.approx([208, 32, 32], abs=6)


def test_every_listed_image_has_a_palette(sample_collection):
    assert all(image.palette for image in sample_collection.images())


def test_filter_on_each_quality_selects_the_degraded_image(empty_collection):
    original = load_photo("coffee")
    # Each id is the name of the quality that was reduced.
    degraded_images = {
        "brightness": ImageEnhance.Brightness(original).enhance(0.3),
        "colorfulness": ImageOps.grayscale(original),
        "sharpness": original.filter(ImageFilter.GaussianBlur(4)),
    }
    images = degraded_images | {"original": original}
    items = [{"id": image_id, "image": image} for image_id, image in images.items()]
    empty_collection.add_many(items, profile="fast")
    for quality in degraded_images:
        degraded_value = getattr(empty_collection.get(quality), quality)
        original_value = getattr(empty_collection.get("original"), quality)
        threshold = degraded_value + (original_value - degraded_value) / 10
        result = empty_collection.search(original, where=f"{quality}<{threshold}")
        assert get_hit_ids(result) == [quality]


def test_filter_on_a_quality_outside_its_range_raises(sample_collection):
    with pytest.raises(errors.Invalid, match="from 0 to 1"):
        sample_collection.search(load_photo("coffee"), where="brightness>128")


@pytest.mark.parametrize(
    ("build_query", "expected_plan", "expected_id_prefix"),
    [
        (lambda: build_scene_view("chelsea", 1), "classic", "chelsea"),
        (lambda: crop_texture("gravel", 2, angle=35), "texture", "gravel-"),
        (lambda: shapes.build_shape_image("fish", ink=(0, 90, 0)).rotate(90), "shape", "fish"),
        (lambda: draw_stripes(("navy", 30), ("gold", 40), ("red", 30)), "color", "navy and gold"),
    ],
    ids=["photo", "texture", "silhouette", "graphic"],
)
def test_auto_selects_the_plan_by_the_kind_of_query(
    sample_collection, build_query, expected_plan, expected_id_prefix
):
    result = sample_collection.search(build_query(), plan="auto")
    assert result.plan == expected_plan
    assert get_hit_ids(result)[0].startswith(expected_id_prefix)


def test_auto_with_a_stored_texture_finds_the_same_texture(sample_collection):
    assert get_hit_ids(sample_collection.search(id="grass-0", plan="auto"))[0] == "grass-1"


def test_search_without_a_plan_or_neural_descriptors_uses_classic(sample_collection):
    assert sample_collection.search(id="rocket").plan == "classic"


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def single_photo_collection(request):
    """A collection of one photo, which has no silhouette."""
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    collection.index(profile="fast", descriptors="auto")
    collection.add(load_photo())
    yield collection
    collection.drop()


def test_shape_search_without_stored_silhouettes_warns(single_photo_collection):
    result = single_photo_collection.search(shapes.build_shape_image("key"), plan="shape")
    assert result.hits == []
    assert "no usable shape" in result.warnings[0]


def test_auto_without_stored_silhouettes_falls_back_to_color(single_photo_collection):
    result = single_photo_collection.search(shapes.build_shape_image("key"), plan="auto")
    assert (result.plan, len(result.hits)) == ("color", 1)


def test_manifold_scores_a_single_unrelated_image_low(single_photo_collection):
    result = single_photo_collection.search(load_photo("rocket"), using="manifold")
    assert result.hits[0].score < 0.7


def test_search_by_region_with_another_descriptor_uses_only_that_region(sample_collection):
    query = Image.new("RGB", (300, 200), "#2050d0")
    query.paste(draw_stripes(("#d02020", 90)), (100, 70))
    regions = sample_collection.segment(query).regions
    red_region = next(region for region in regions if region.color_name == "red")
    region_result = sample_collection.search(query, regions=red_region.number, using="palette")
    assert get_hit_ids(region_result)[0] == "mostly red"
    assert get_hit_ids(sample_collection.search(query, using="palette"))[0] != "mostly red"


def test_masked_texture_query_is_scored_differently_by_each_fill_method(sample_collection):
    sample_collection.index(descriptors="haralick")
    query = crop_texture("grass", 2).convert("LA")
    mask = shapes.rasterize_outline(shapes.build_outline("fish") * 1.3, 128)
    query.putalpha(Image.fromarray(mask))
    stages = [{"op": "retrieve", "using": {"haralick": 1}}]
    results = [
        sample_collection.search(query, plan={"stages": stages, "filling": fill_method})
        for fill_method in FILL_METHODS
    ]
    assert len({result.hits[0].score for result in results}) == 4
    assert sum(get_hit_ids(result)[0].startswith("grass") for result in results) >= 3


def test_search_with_each_classic_descriptor_finds_the_identical_image(sample_collection):
    sample_collection.index(descriptors=CLASSIC_DESCRIPTOR_NAMES)
    for descriptor_name in CLASSIC_DESCRIPTOR_NAMES:
        result = sample_collection.search(load_photo("chelsea"), using=descriptor_name, limit=1)
        assert get_hit_ids(result) == ["chelsea"], descriptor_name


@pytest.mark.parametrize("reranker", ["geodesic", "star-model"])
def test_three_stage_plan_finds_another_view_of_the_scene(sample_collection, reranker):
    sample_collection.index(descriptors=[*CLASSIC_DESCRIPTOR_NAMES, "cluster"])
    stages = [
        {"op": "retrieve", "using": {"cluster": 1}},
        {"op": "rerank", "using": {"gist": 1}},
        {"op": "rerank", "using": {reranker: 1}},
    ]
    result = sample_collection.search(build_scene_view("astronaut", 1), plan={"stages": stages})
    assert get_hit_ids(result)[0] == "astronaut"
    if reranker == "star-model":
        assert result.hits[0].box


def test_cli_search_by_color_with_a_quality_filter_finds_the_graphic(tmp_path):
    image_directory, library_path = tmp_path / "images", tmp_path / "library"
    for image_id, image in iter_sample_images():
        write_image(image_directory / f"{image_id}.jpg", image)
    run_cli("index", image_directory, "--profile", "fast", library=library_path)
    (result,) = run_cli_json(
        "search", "--color", "navy, gold", "--where", "colorfulness>0.3", library=library_path
    )
    hit = result["hits"][0]
    assert hit["source"].endswith("navy and gold.jpg")
    assert "blue" in run_cli("show", hit["id"], library=library_path).stdout


@pytest.mark.parametrize(
    ("color_name", "other_shade"),
    [("red", "darkred"), ("blue", "darkblue"), ("yellow", "olive"), ("green", "palegreen")],
)
def test_color_name_is_closer_to_its_css_color_than_to_another_shade(color_name, other_shade):
    signatures = [
        podoba.describe(Image.new("RGB", (9, 9), color), "palette")
        for color in (color_name, other_shade)
    ]
    distances = podoba.distances(parse_color_query(color_name), signatures, "palette")
    css_distance, other_distance = distances[0]
    assert css_distance < min(0.3, other_distance)


def test_palette_of_an_icon_with_antialiased_alpha_has_one_color():
    icon = Image.new("LA", (24, 24))
    icon.putalpha(ImageOps.invert(shapes.build_shape_image("star")).convert("L").resize(icon.size))
    colors = list_palette_colors(podoba.describe(icon, "palette"))
    assert [color_name for _, color_name, _ in colors] == ["black"]


@pytest.fixture
def two_textures():
    """An array with brick on the left and grass on the right, and the mask of its left half."""
    left_mask = np.zeros((128, 256), bool)
    left_mask[:, :128] = True
    return np.hstack([crop_texture("brick", 1), crop_texture("grass", 1)]), left_mask


def test_describe_texture_with_a_mask_uses_only_the_masked_pixels(two_textures):
    image, left_mask = two_textures
    references = [
        podoba.describe(np.asarray(crop_texture(name, 0)), "lbp") for name in ("brick", "grass")
    ]
    halves = [podoba.describe(image, "lbp", mask) for mask in (left_mask, ~left_mask)]
    assert podoba.distances(halves, references, "lbp").argmin(1).tolist() == [0, 1]


def test_describe_shape_with_a_mask_uses_the_mask_as_the_silhouette():
    mask = shapes.rasterize_outline(shapes.build_outline("key"))
    masked_photo_signature = podoba.describe(load_photo().resize(mask.shape), "idsc", mask)
    assert podoba.distances(masked_photo_signature, podoba.describe(mask, "idsc"), "idsc") < 0.05


def test_describe_with_a_mask_of_another_shape_raises(two_textures):
    image, left_mask = two_textures
    with pytest.raises(errors.Invalid, match="image's shape"):
        podoba.describe(image, "lbp", left_mask.T)


def test_describe_shape_of_a_photo_without_a_silhouette_raises():
    with pytest.raises(errors.Invalid, match="no usable shape"):
        podoba.describe(load_photo(), "idsc")


def test_distances_with_signatures_of_another_descriptor_raises():
    signatures = [podoba.describe(crop_texture(name, 0), "lbp") for name in ("brick", "grass")]
    with pytest.raises(errors.Invalid, match="960 values"):
        podoba.distances(signatures, signatures, "gist")
