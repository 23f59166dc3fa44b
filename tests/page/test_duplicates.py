"""Reviewing groups of duplicates."""

import csv
import re
from pathlib import Path

from playwright.sync_api import expect


def test_duplicate_review_by_keyboard_stores_exports_and_undoes_decisions(
    page_driver, collection_factory, duplicate_images
):
    page, collection = page_driver.page, collection_factory(duplicate_images)
    page_driver.open_view("duplicates", collection.collection_name)
    page_driver.click_button("Look for duplicates")
    expect(page.get_by_role("heading", name="Group 1 of 2")).to_be_visible()
    file_list = page.get_by_label("The group's files")
    expect(file_list).to_contain_text(re.compile("cat.jpg.*Suggested keeper: .*cropped.*mirrored"))
    page_driver.assert_accessible()
    page.keyboard.press("v")
    expect(page.locator(".flicker canvas")).to_have_count(2)
    page.keyboard.press("v")
    mean_difference = page.locator(".difference canvas").evaluate(
        """canvas => {
          const {width, height} = canvas, context = canvas.getContext("2d");
          const {data} = context.getImageData(width * .3, height * .3, width * .5, height * .5);
          const rgbValues = data.filter((_, index) => index % 4 < 3);
          return rgbValues.reduce((sum, value) => sum + value, 0) / rgbValues.length;
        }"""
    )
    assert mean_difference < 6, "the mirrored crop is not aligned"
    expect(page.get_by_label("Groups").get_by_role("link").last).to_have_attribute(
        "href", re.compile("way=difference")
    )

    def fetch_keeper_ids():
        return {group["keep"] for group in collection.get("duplicates").json()["groups"]}

    page.keyboard.press("s")
    expect(page.get_by_role("heading", name="Group 2 of 2")).to_be_visible()
    assert fetch_keeper_ids() == {"cat-part.jpg", "cup.jpg"}
    page.keyboard.press("d")
    expect(page.get_by_role("heading", name="Group 1 of 1")).to_be_visible()
    expect(file_list).to_contain_text("Keeper: you chose it")
    with page.expect_download() as download:
        page_driver.click_button("Export CSV")
    rows = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert [row["source"] for row in rows] == ["cat-part.jpg", "cat.jpg"]
    for heading in ("Group 2 of 2", "Group 1 of 2"):
        page.keyboard.press("u")
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    assert fetch_keeper_ids() == {"cat.jpg", "cup.jpg"}
    page_driver.click_button("Exact")
    expect(page.get_by_text("No duplicates")).to_be_visible()
