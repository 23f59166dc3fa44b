"""Keyboard operation, small screens and color themes."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE_VIEWPORT, wait_for_page_load

MAX_TAB_PRESSES = 30


def has_dark_background(page):
    css_color = page.evaluate("getComputedStyle(document.body).backgroundColor")
    red = int(re.findall(r"\d+", css_color)[0])
    return red < 128


def test_search_viewer_feedback_and_box_are_operable_by_keyboard(page_driver):
    page, keyboard = page_driver.page, page_driver.page.keyboard

    def move_focus_to(target, key="Tab"):
        for _ in range(MAX_TAB_PRESSES):
            keyboard.press(key)
            if target.evaluate("element => element == document.activeElement"):
                return
        pytest.fail(f"{target} is not focused after {MAX_TAB_PRESSES} presses of {key}")

    page_driver.open_view("search", id="coffee-0.jpg")
    page.reload()
    image_names = page_driver.list_grid_names()
    move_focus_to(page_driver.get_button("Skip to the content"))
    keyboard.press("Enter")
    move_focus_to(page.get_by_role("link", name=image_names[0]))
    keyboard.press("ArrowRight")
    keyboard.press("Enter")
    expect(page.get_by_role("dialog", name=image_names[1])).to_be_visible()
    keyboard.press("ArrowRight")
    expect(page.get_by_role("dialog", name=image_names[2])).to_be_visible()
    keyboard.press("Escape")
    expect(page.get_by_role("link", name=image_names[1])).to_be_focused()
    move_focus_to(page_driver.get_button(f"Right: {image_names[1]}"))
    keyboard.press("Space")
    move_focus_to(page_driver.get_button("Refine"))
    keyboard.press("Enter")
    assert image_names[1] not in page_driver.list_grid_names()
    move_focus_to(page_driver.get_button("Box"), "Shift+Tab")
    keyboard.press("Enter")
    expect(page_driver.get_button("Place a box")).to_be_visible()
    expect(page_driver.get_button("Box")).to_be_focused()
    move_focus_to(page_driver.get_button("Place a box"))
    keyboard.press("Enter")
    [initial_box] = page_driver.get_url_parameter("box")
    move_focus_to(page.get_by_role("application"))
    keyboard.press("ArrowRight")
    expect(page).not_to_have_url(re.compile(initial_box.replace(",", "%2C")))
    moved_box = page_driver.get_url_parameter("box")[0]
    assert int(moved_box.split(",")[0]) > int(initial_box.split(",")[0])


def test_every_view_is_accessible_on_phone_in_dark_theme(
    page_factory, collection_factory, duplicate_images
):
    collection = collection_factory(duplicate_images)
    collection.update_image("cat.jpg", labels=["cat"])
    collection.post("duplicates?wait=60")
    driver = page_factory(viewport=PHONE_VIEWPORT, color_scheme="dark", has_touch=True)
    for view_name, parameters in (
        ("search", {"id": "cat.jpg", "like": "cup.jpg"}),
        ("search", {"id": "cat.jpg", "open": "cup.jpg"}),
        *((view, {}) for view in ("library", "explore", "duplicates", "labels", "concepts")),
    ):
        driver.open_view(view_name, collection.collection_name, **parameters)
        driver.assert_accessible()
    assert has_dark_background(driver.page)


def test_theme_toggle_overrides_system_theme_after_reload(page_factory):
    driver = page_factory(viewport=PHONE_VIEWPORT, color_scheme="dark", has_touch=True)
    driver.open_view("concepts")
    assert has_dark_background(driver.page)
    driver.click_button("Switch between light and dark")
    driver.page.reload()
    wait_for_page_load(driver.page)
    assert not has_dark_background(driver.page)
