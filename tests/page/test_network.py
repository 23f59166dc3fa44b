"""Failed requests, and a gateway behind a reverse proxy."""

from playwright.sync_api import expect

from tests.page.uploads import build_file_payload
from tests.support.images import load_photo


def test_search_after_busy_response_is_retried_automatically(page_driver):
    page = page_driver.page
    page_driver.open_view("search")
    page_driver.allow_error_status(429)
    busy_response = {"status": 429, "headers": {"Retry-After": "0.1"}, "json": {"code": "busy"}}
    page.route("**/search", lambda route: route.fulfill(**busy_response), times=2)
    page_driver.click_button("More like coffee-0.jpg")
    assert page_driver.get_grid_scenes(2) == {"coffee"}


def test_search_after_network_error_shows_alert_and_retry_button(page_driver):
    page = page_driver.page
    page_driver.open_view("search", id="coffee-0.jpg")
    page_driver.allowed_errors.append("net::ERR_FAILED")
    page.route("**/search", lambda route: route.abort(), times=1)
    page_driver.click_button("More like rocket-0.jpg")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page_driver.click_button("Try again")
    assert page_driver.get_grid_scenes(2) == {"rocket"}


def test_page_works_on_cluster_behind_path_prefix_from_cross_site_link(
    page_factory, cluster_server
):
    url, collection_name = cluster_server.url, "from-the-page"
    driver = page_factory(api_key=None, server_url=url)
    page = driver.page

    def strip_path_prefix(route):
        upstream_url = route.request.url.replace(f"{url}/photos/", f"{url}/")
        if upstream_url == route.request.url:  # the request is outside the prefix
            route.abort()
        else:
            route.continue_(url=upstream_url)

    page.route(f"{url}/**", strip_path_prefix)
    page.set_content(f'<a href="{url}/photos/#/library?c={collection_name}">Photos</a>')
    driver.click_link("Photos")
    driver.click_button("Create a collection")
    page.get_by_label("Profile").select_option("fast")
    driver.click_button("Create")
    try:
        expect(page.get_by_text("No images yet")).to_be_visible()
        large_file = build_file_payload("large.jpg", load_photo("coffee").resize((1800, 1200)))
        small_file = build_file_payload("small.jpg", load_photo("coffee"))
        driver.choose_files("Add images", [large_file, small_file])
        driver.click_button("More like small.jpg")
        driver.click_link("large.jpg")
        expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 1600)
    finally:
        page.goto("about:blank")
        page.request.delete(f"{url}/v1/collections/{collection_name}")
