"""Searching by image and by text, with plans and filters."""

import re

import pytest
from playwright.sync_api import expect

from tests.page.uploads import build_file_payload
from tests.support.images import build_scene_view, encode_image

# Dispatches a "drop" or "paste" event that carries one JPEG file.
DISPATCH_FILE_EVENT_SCRIPT = """([eventType, bytes]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([new Uint8Array(bytes)], "sent.jpg", {type: "image/jpeg"}));
  const options = {dataTransfer: transfer, clipboardData: transfer, bubbles: true};
  const EventClass = eventType == "drop" ? DragEvent : ClipboardEvent;
  document.body.dispatchEvent(new EventClass(eventType, options));
}"""


def test_browser_history_restores_chosen_dropped_and_pasted_queries(page_driver):
    page = page_driver.page
    page_driver.open_view("search")
    page_driver.assert_accessible()
    page_driver.choose_files(
        "Choose an image", build_file_payload("query.jpg", build_scene_view("coffee", 7))
    )
    expect(page.get_by_alt_text("The query, query.jpg")).to_be_visible()
    assert page_driver.get_grid_scenes(3) == {"coffee"}
    for event_type, scene in (("drop", "rocket"), ("paste", "chelsea")):
        jpeg_bytes = list(encode_image(build_scene_view(scene, 7)))
        page.evaluate(DISPATCH_FILE_EVENT_SCRIPT, [event_type, jpeg_bytes])
        expect(page.locator(".grid img").first).to_have_attribute("alt", re.compile(scene))
    page_driver.click_button("More like astronaut-0.jpg")
    assert page_driver.get_grid_scenes(2) == {"astronaut"}
    page_driver.assert_accessible()
    page.go_back()
    page.go_back()
    assert page_driver.get_grid_scenes(3) == {"rocket"}
    page.reload()
    assert page_driver.get_grid_scenes(3) == {"rocket"}
    page.go_forward()
    assert page_driver.get_grid_scenes(3) == {"chelsea"}


def test_link_to_uploaded_query_in_other_browser_asks_for_image(page_driver, page_factory):
    query_file = build_file_payload("query.jpg", build_scene_view("coffee", 7))
    page_driver.open_view("search")
    page_driver.choose_files("Choose an image", query_file)
    expect(page_driver.page.get_by_alt_text("The query, query.jpg")).to_be_visible()

    other_driver = page_factory()
    other_driver.page.goto(f"{page_driver.page.url}&box=5,5,200,150")
    expect(other_driver.page.get_by_role("alert")).to_contain_text("not in this browser")
    other_driver.choose_files("Choose an image", query_file)
    expect(other_driver.page.get_by_text("results by windows")).to_be_visible()
    other_driver.allow_error_status(422)
    other_driver.choose_files("Choose another image", build_file_payload("notes.jpg", b"no image"))
    expect(other_driver.page.get_by_role("alert")).to_contain_text("notes.jpg: not an image")


@pytest.mark.parametrize("view", ["search", "library", "explore"])
def test_view_with_unknown_metadata_key_shows_warning(page_driver, view):
    query = {"id": "chelsea-0.jpg"} if view == "search" else {}
    page_driver.open_view(view, where="metadata.keeep!=true", **query)
    expect(page_driver.page.get_by_text("No image has the metadata key 'keeep'")).to_be_visible()


def test_text_search_without_model_matches_names(page_driver):
    page = page_driver.page
    page_driver.open_view("search")
    page.get_by_role("searchbox").fill("rocket")
    page.keyboard.press("Enter")
    assert page_driver.get_grid_scenes() == {"rocket"}


def test_text_search_without_matches_offers_to_add_model(page_driver):
    page_driver.open_view("search", text="zeppelin")
    expect(page_driver.page.get_by_role("button", name="Add the model")).to_be_visible()


def test_filter_is_validated_applied_and_removed_with_chosen_plan(page_driver):
    page = page_driver.page
    page_driver.open_view("search", id="chelsea-0.jpg")
    page.get_by_label("Plan").select_option("using gist")
    expect(page.get_by_text("11 results by gist")).to_be_visible()
    page_driver.click_button("Filter")
    page.get_by_label("Field").select_option("width")
    page.get_by_label("Value").fill("wide")
    page_driver.allow_error_status(422)
    page_driver.click_button("Apply")
    expect(page.get_by_role("dialog")).to_contain_text("width needs a number")
    page_driver.assert_accessible()
    page.get_by_label("Field").select_option("label")
    page.get_by_label("Value").fill("cat")
    page_driver.click_button("Apply")
    expect(page.get_by_text("1 result by gist")).to_be_visible()
    assert page_driver.list_grid_names() == ["chelsea-1.jpg"]
    page_driver.click_button("Remove Given label is cat")
    assert len(page_driver.list_grid_names()) == 11
