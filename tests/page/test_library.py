"""Creating a collection, uploading images, and scrolling the image grid."""

import os
import re

from playwright.sync_api import expect

from tests.support.images import build_noise_image, encode_image, load_photo, write_image
from tests.support.processes import wait_until


def test_new_collection_accepts_files_directories_and_descriptors(page_driver, tmp_path):
    page = page_driver.page
    activity = page.get_by_label("Work in progress")
    page_driver.open_view("library")
    page_driver.click_button("New collection")
    page.get_by_label("Name").fill("holiday")
    page.get_by_label("Profile").select_option("fast")
    page_driver.click_button("Create")
    expect(page.get_by_text("No images yet")).to_be_visible()
    page_driver.assert_accessible()

    write_image(tmp_path / "trip/day/cat.jpg", load_photo("chelsea"))
    write_image(tmp_path / "trip/cup.jpg", load_photo("coffee"))
    write_image(tmp_path / "trip/.cache/hidden.jpg", build_noise_image(0))
    write_image(tmp_path / "trip/notes.txt", b"no image")
    page_driver.choose_files("Add a folder", tmp_path / "trip")
    expect(activity).to_contain_text("2 added.")
    expect(page.locator(".grid img")).to_have_count(2)
    page_driver.drop_file(tmp_path / "trip")
    expect(activity).to_contain_text("0 added, 2 already there.")
    same_name_paths = [tmp_path / "a/0.bmp", tmp_path / "b/0.bmp"]
    for seed, path in enumerate(same_name_paths):
        write_image(path, encode_image(build_noise_image(seed), "BMP"))
        os.utime(path, (1e9, 1e9))
    write_image(tmp_path / "bad.jpg", b"no")
    page_driver.choose_files("Add images", [*same_name_paths, tmp_path / "bad.jpg"])
    expect(activity).to_contain_text(re.compile("2 added, 1 failed.*bad.jpg Not an image"))
    page_driver.click_button("Failures (1)")
    expect(page.get_by_label("Failed images")).to_contain_text("Not an image that Podoba reads")
    page_driver.assert_accessible()
    page_driver.click_button("Try bad.jpg again")
    expect(activity).to_contain_text("1 image failed.")
    page_driver.click_button("Remove bad.jpg")
    page_driver.click_button("Remove")
    expect(page.get_by_text("Nothing failed")).to_be_visible()

    page_driver.click_button("Descriptors")
    page.locator("summary", has_text="Color").click()
    page_driver.assert_accessible()
    page_driver.click_button("Add color-histogram")
    row = page.get_by_role("listitem").filter(has=page.get_by_text("color-histogram", exact=True))
    expect(row.get_by_text("On", exact=True)).to_be_visible()
    page_driver.allow_error_status(409)
    page_driver.open_view("search", "holiday", arrangement="blue:0,0,1,0.4")
    page_driver.click_button("Add arrangement")
    expect(page.get_by_text("4 results by arrangement")).to_be_visible()
    page.get_by_role("combobox", name="Collection").select_option("scenes")
    assert len(page_driver.list_grid_names()) == 12


def test_long_grid_renders_few_tiles_and_restores_scroll_position(page_driver, collection_factory):
    page = page_driver.page
    collection = collection_factory({f"{seed}.jpg": build_noise_image(seed) for seed in range(140)})
    thumbnail_urls = []

    def record_thumbnail_request(request):
        if "thumbnails" in request.url:
            thumbnail_urls.append(request.url)

    def scroll_to_tile(position):
        def scroll_and_count_tiles():
            page.evaluate("scrollTo(0, 1e6)")
            return page.locator(f"[aria-posinset='{position}']").count()

        wait_until(scroll_and_count_tiles)

    page.on("request", record_thumbnail_request)
    page_driver.open_view("library", collection.collection_name)
    expect(page.locator(".grid li").first).to_be_visible()
    scroll_to_tile(140)
    rendered_names = page_driver.list_grid_names()
    last_name = rendered_names[-1]
    assert last_name == collection.get("images?limit=200").json()["images"][-1]["source"]
    assert len(rendered_names) < 60
    assert len(thumbnail_urls) < 120
    page_driver.click_button(f"More like {last_name}")
    assert len(page_driver.list_grid_names()) < 60
    scroll_to_tile(139)
    page.go_back()
    expect(page.get_by_role("link", name=last_name, exact=True)).to_be_in_viewport()
