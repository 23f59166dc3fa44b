"""Searching by a box, regions, colors, a layout, a concept or a sketch."""

from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.page.uploads import build_file_payload
from tests.support.images import compute_box_iou, encode_image


def fetch_hit_sources(collection, **search_fields):
    """Search through the HTTP API, and return the sources of the hits."""
    response = collection.post("search", json=search_fields | {"limit": 60})
    return [hit["source"] for hit in response.json()["hits"]]


def select_query_mode(page_driver, mode_name):
    """Open the search view for a stored image, and switch to another kind of query."""
    page_driver.open_view("search", id="rocket-0.jpg")
    page_driver.click_button(mode_name)


def test_box_search_on_rotated_tiff_shows_matched_box_in_viewer(page_driver, scene_images):
    page = page_driver.page
    upright_image = scene_images["chelsea-1.jpg"]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise for display
    tiff = encode_image(upright_image.transpose(Image.Transpose.ROTATE_90), "TIFF", exif=exif)
    page_driver.open_view("search")
    page_driver.choose_files("Choose an image", build_file_payload("rotated.tif", tiff))
    page_driver.click_button("Box")
    expect(page_driver.get_button("Place a box")).to_be_visible()
    page_driver.drag_mouse(".easel .stage", (0.2, 0.25), (0.7, 0.85))
    width, height = upright_image.size
    expected_box = [0.2 * width, 0.25 * height, 0.5 * width, 0.6 * height]
    query_box = [int(value) for value in page_driver.get_url_parameter("box")[0].split(",")]
    assert compute_box_iou(query_box, expected_box) > 0.95
    assert page_driver.get_grid_scenes(3) == {"chelsea"}

    page_driver.click_link("chelsea-1.jpg")
    viewer = page.get_by_role("dialog")
    for text in ("Why this result", "Retrieve", "Re-rank", "fuzzy-lab", "Stefan", "Palette"):
        expect(viewer).to_contain_text(text)
    expect(viewer.get_by_role("link", name="cat")).to_be_visible()
    stage = viewer.locator(".stage").bounding_box()
    match = viewer.locator(".matched").bounding_box()
    scale = width / stage["width"]
    matched_box = match["x"] - stage["x"], match["y"] - stage["y"], match["width"], match["height"]
    assert compute_box_iou([value * scale for value in matched_box], expected_box) > 0.5
    page_driver.click_button("Show the regions")
    expect(viewer.locator("polygon").first).to_be_visible()
    page_driver.assert_accessible()
    page.go_back()
    expect(viewer).to_be_hidden()


def test_region_search_matches_api_results(page_driver, scene_collection):
    page = page_driver.page
    select_query_mode(page_driver, "Regions")
    label_box = page.locator(".regions text").first.bounding_box()
    page.mouse.click(
        label_box["x"] + label_box["width"] / 2, label_box["y"] + label_box["height"] / 2
    )
    second_region = page.get_by_role("group", name="Regions").get_by_role("button").nth(1)
    for state in ("wanted", "unwanted"):
        second_region.click()
        expect(second_region).to_have_attribute("data-state", state)
    expected = fetch_hit_sources(scene_collection, id="rocket-0.jpg", regions="1 and not 2")
    assert page_driver.list_grid_names() == expected
    page_driver.assert_accessible()


def test_color_search_matches_api_results(page_driver, scene_collection):
    page = page_driver.page
    select_query_mode(page_driver, "Colours")
    page_driver.click_button("Blue")
    assert page_driver.get_grid_scenes(3) == {"rocket"}
    page_driver.click_button("Brown")
    page.get_by_label("How much blue").fill("1")
    expected = fetch_hit_sources(scene_collection, color="blue:1 brown:5")
    assert page_driver.list_grid_names() == expected
    page_driver.assert_accessible()


def test_layout_search_matches_api_results(page_driver, scene_collection):
    page = page_driver.page
    select_query_mode(page_driver, "Layout")
    page.locator("select[name=word]").select_option("sky")
    page_driver.click_button("Add a box")
    page.locator("select[name=word]").select_option("brown")
    page_driver.drag_mouse(".stage.page", (0.105, 0.605), (0.91, 0.91))
    [arrangement] = page_driver.get_url_parameter("arrangement")
    assert arrangement == "sky:0,0,1,0.4 brown:0.1,0.6,0.8,0.3"
    expected = fetch_hit_sources(scene_collection, arrangement=arrangement)
    assert page_driver.list_grid_names() == expected
    page_driver.assert_accessible()


def test_concept_search_ranks_matches_first_and_marks_weak_ones(page_driver):
    page = page_driver.page
    select_query_mode(page_driver, "Concept")
    page.get_by_label("Regions in words").fill("large blue")
    page_driver.click_button("Find")
    assert page_driver.get_grid_scenes(3) == {"rocket"}
    expect(page.get_by_text("Weak match").first).to_be_visible()


def test_color_sketch_search_ranks_matching_scene_first(page_driver):
    page = page_driver.page
    select_query_mode(page_driver, "Sketch")
    page_driver.click_button("Roller")
    page_driver.click_button("Blue")
    page_driver.drag_mouse("canvas", (0, 0.1), (1, 0.1), (1, 0.3), (0, 0.3), (0, 0.5), (1, 0.5))
    page_driver.click_button("Find this")
    expect(page.get_by_text("results by sketch")).to_be_visible()
    assert page_driver.get_grid_scenes(3) == {"rocket"}
    page_driver.assert_accessible()
