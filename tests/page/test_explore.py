"""A collection's clusters, outliers and map."""

from playwright.sync_api import expect

from tests.support.processes import wait_until


def test_cluster_and_outlier_grids_match_api_overview(page_driver, scene_collection):
    overview = scene_collection.post("browse", json={}).json()
    page_driver.open_view("explore")
    page_driver.assert_accessible()
    page_driver.page.get_by_role("link", name="Cluster 1").click()
    cluster_ids = [image["id"] for image in overview["images"] if image["cluster"] == 1]
    assert page_driver.list_grid_names() == cluster_ids
    page_driver.click_button("Outliers")
    assert page_driver.list_grid_names() == [image["id"] for image in overview["outliers"]]


def test_map_opens_image_by_keyboard_or_click_and_pans_by_drag(page_driver):
    page = page_driver.page
    page_driver.open_view("explore")
    page_driver.click_button("Map")
    page_driver.assert_accessible()
    canvas = page.get_by_role("application")
    canvas.focus()
    for key in ("+", "+", "n", "Enter"):
        page.keyboard.press(key)
    [selected_id] = page_driver.get_url_parameter("open")
    expect(page.get_by_role("dialog", name=selected_id)).to_be_visible()
    page.keyboard.press("Escape")
    expect(canvas).to_be_focused()
    canvas.click()  # at the center, where the selected image now is
    assert page_driver.get_url_parameter("open") == [selected_id]
    page.keyboard.press("Escape")
    expect(canvas).to_be_focused()
    initial_rendering = canvas.evaluate("canvas => canvas.toDataURL()")
    page_driver.drag_mouse(".map canvas", (0.5, 0.5), (0.3, 0.4))
    wait_until(lambda: canvas.evaluate("canvas => canvas.toDataURL()") != initial_rendering, 10)
    assert not page_driver.get_url_parameter("open")
