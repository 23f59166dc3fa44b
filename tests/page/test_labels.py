"""Assigning labels, and reviewing predicted labels."""

import pytest
from playwright.sync_api import expect

from tests.support.images import build_scene_view, write_image


@pytest.fixture(scope="module")
def editable_collection(collection_factory, scene_images):
    """A collection of the scenes in which each test labels the images of one scene."""
    return collection_factory(scene_images)


def open_library_with_selection(page_driver, collection):
    page_driver.open_view("library", collection.collection_name)
    for image_name in ("rocket-0.jpg", "rocket-1.jpg"):
        page_driver.click_button(f"Select {image_name}")


def train_label(page_driver, label, example_paths):
    page = page_driver.page
    page_driver.click_button("Teach a label")
    page.get_by_role("textbox", name="Label").fill(label)
    page.get_by_label("Example images").set_input_files(example_paths)
    page_driver.click_button("Teach")
    expect(page.get_by_role("heading", name=label, exact=True)).to_be_visible()


def test_browser_back_closes_label_dialog(page_driver, scene_collection):
    open_library_with_selection(page_driver, scene_collection)
    page_driver.click_button("Label")
    page_driver.page.go_back()
    expect(page_driver.page.get_by_role("dialog")).to_have_count(0)


def test_labeling_selection_keeps_concurrently_added_label(page_driver, editable_collection):
    page, collection = page_driver.page, editable_collection
    open_library_with_selection(page_driver, collection)
    collection.update_image("rocket-0.jpg", labels=["given meanwhile"])
    page_driver.click_button("Label")
    page.get_by_role("textbox", name="Label").fill("rocket")
    page_driver.click_button("Add the label")
    expect(page.get_by_label("Work in progress")).to_contain_text("Done.")
    assert collection.get("images/rocket-0.jpg").json()["labels"] == ["given meanwhile", "rocket"]


def test_suggestions_for_trained_label_are_accepted_rejected_and_corrected(
    page_driver, editable_collection, tmp_path
):
    page, collection = page_driver.page, editable_collection
    example_paths = [
        write_image(tmp_path / f"{view_index}.jpg", build_scene_view("chelsea", view_index))
        for view_index in range(10, 15)
    ]
    page_driver.open_view("library", collection.collection_name)
    page_driver.click_link("Labels")
    train_label(page_driver, "cat", example_paths)
    expect(page_driver.get_button("Suggested (3)")).to_be_visible()
    assert page_driver.get_grid_scenes() == {"chelsea"}
    page_driver.assert_accessible()
    page_driver.click_button("Accept cat for chelsea-0.jpg")
    page_driver.click_button("Not cat: chelsea-1.jpg")
    page_driver.click_button("Correct the labels of chelsea-2.jpg")
    page.get_by_role("textbox", name="Labels").fill("tabby, pet")
    page_driver.click_button("Save")
    expect(page_driver.get_button("Suggested (0)")).to_be_visible()
    images = [collection.get(f"images/chelsea-{index}.jpg").json() for index in range(3)]
    assert [image["labels"] for image in images] == [["cat"], [], ["tabby", "pet"]]
    assert all(image["corrected"] for image in images)
    train_label(page_driver, "sleepy", example_paths[:1])
    [example] = collection.get("images?where=source=10.jpg").json()["images"]
    assert example["labels"] == ["cat", "sleepy"]
