"""API keys, and the escaping of untrusted text."""

import re

from playwright.sync_api import expect

from tests.support.browser import wait_for_page_load
from tests.support.images import build_noise_image, load_photo

MARKUP_NAME = "<img src=x onerror=alert(1)>\"'&#?%2F.jpg"


def test_markup_in_names_ids_labels_and_metadata_is_rendered_as_text(
    page_driver, collection_factory
):
    image_id = f"a/../{MARKUP_NAME}"
    collection = collection_factory({image_id: load_photo(), "twin.jpg": load_photo()})
    collection.update_image(image_id, labels=[MARKUP_NAME], metadata={"<b>": MARKUP_NAME})
    collection.post("duplicates?wait=60")
    page_driver.open_view("library", collection.collection_name)
    page_driver.click_link(MARKUP_NAME)
    expect(
        page_driver.page.get_by_role("dialog").get_by_text(MARKUP_NAME, exact=True)
    ).to_have_count(3)
    page_driver.click_button("More like this")
    assert page_driver.list_grid_names() == ["twin.jpg"]
    assert page_driver.get_url_parameter("id") == [image_id]
    for link_name in ("Labels", "Duplicates"):
        page_driver.click_link(link_name)
        expect(page_driver.page.get_by_text(MARKUP_NAME, exact=True).first).to_be_visible()
        wait_for_page_load(page_driver.page)
        assert not page_driver.page.locator("img[src=x], b").count()


def test_sign_in_with_read_key_hides_write_controls_and_other_collections(
    page_factory, read_api_key, collection_factory
):
    collection_factory({"0.jpg": build_noise_image(0)}, "private")
    driver = page_factory(api_key=None)
    page = driver.page
    driver.open_view("library")
    page.get_by_label("API key").fill("not the key, čau")
    driver.click_button("Continue")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    driver.assert_accessible()
    page.get_by_label("API key").fill(read_api_key)
    driver.click_button("Continue")
    expect(page.get_by_role("option")).to_have_text(["scenes"])
    page.reload()
    assert len(driver.list_grid_names()) == 12
    expect(page.get_by_role("button", name=re.compile("^(Add|New)"))).to_have_count(0)
    driver.open_view("search", id="coffee-0.jpg", like="coffee-1.jpg")
    expect(driver.get_button("Save as a concept")).to_have_count(0)
    driver.click_button("Refine")
    assert driver.list_grid_names()[0] == "coffee-2.jpg"
    driver.open_view("library", "private")
    expect(page.get_by_text("no collection named private")).to_be_visible()
    driver.click_button("Forget the API key")
    expect(page.get_by_label("API key", exact=True)).to_be_visible()
