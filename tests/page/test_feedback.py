"""Relevance feedback, templates and concept definitions."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.page.uploads import build_file_payload
from tests.support.images import (
    build_noise_image,
    build_scene_view,
)


def test_feedback_session_is_refined_undone_and_saved_as_reusable_template(
    page_driver, collection_factory, scene_images
):
    page, collection = page_driver.page, collection_factory(scene_images)
    page_driver.open_view("search", collection.collection_name)
    page_driver.choose_files(
        "Choose an image", build_file_payload("query.jpg", build_scene_view("coffee", 7))
    )
    expect(page.get_by_text("12 results")).to_be_visible()
    initial_names = page_driver.list_grid_names()
    page_driver.click_button("Right: coffee-1.jpg")
    page_driver.click_button("Wrong: chelsea-0.jpg")
    page_driver.click_button("Refine")
    refined_names = page_driver.list_grid_names()
    assert set(initial_names) - set(refined_names) == {"coffee-1.jpg", "chelsea-0.jpg"}
    page_driver.click_button("Wrong: astronaut-0.jpg")
    page_driver.assert_accessible()
    page_driver.click_button("Refine")
    expect(page.get_by_text("3 marks in 2 rounds")).to_be_visible()
    page_driver.click_button("Ask me")
    expect(page.get_by_text("would teach most")).to_be_visible()
    page_driver.click_button("Undo")
    page.reload()
    assert page_driver.list_grid_names() == refined_names

    page_driver.click_button("Save as a concept")
    page.get_by_label("Name").fill("Káva")
    page_driver.click_button("Save")
    expect(page.get_by_label("Work in progress")).to_contain_text("Done.")
    assert not collection.get("sessions").json()
    page_driver.click_link("Concepts")
    page_driver.assert_accessible()
    with page.expect_download() as download:
        page_driver.click_button("Export kava")
    template_json = Path(download.value.path()).read_bytes()
    assert json.loads(template_json)["label"] == "Káva"
    page_driver.click_link("Search by kava")
    assert page_driver.get_grid_scenes(3) == {"coffee"}
    page.go_back()
    page_driver.click_link("Show the images that fit kava")
    assert "coffee-1.jpg" in page_driver.list_grid_names()
    assert "chelsea-0.jpg" not in page_driver.list_grid_names()
    page.go_back()
    page_driver.click_button("Delete kava")
    page_driver.click_button("Delete")
    expect(page.get_by_text("None saved yet")).to_be_visible()
    page_driver.allow_error_status(404)
    page.go_forward()
    page_driver.click_button("Clear the filters")
    page_driver.click_link("Concepts")
    page_driver.choose_files("Import", build_file_payload("again.json", template_json))
    expect(page_driver.get_button("Export again")).to_be_visible()


def test_concept_definition_with_existing_name_requires_second_save(
    page_driver, collection_factory
):
    page = page_driver.page
    collection = collection_factory({"0.jpg": build_noise_image(0)})
    page_driver.open_view("concepts", collection.collection_name)
    page_driver.click_button("Define one")
    collection.post("concepts", json={"text": "night = black"}).raise_for_status()
    page.get_by_label("Name").fill("Night")
    page.get_by_label("Definition").fill("dark and top")
    page_driver.click_button("Save")
    expect(page.get_by_role("alert")).to_contain_text("named night already: black")
    page_driver.click_button("Save")
    expect(page_driver.get_button("Delete night")).to_be_visible()
