"""The server, browser and collections that all page tests share, and the page driver."""

import uuid
from contextlib import ExitStack
from urllib.parse import urlencode

import httpx
import pytest
from axe_playwright_python.base import AXE_SCRIPT
from PIL import ImageOps
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM_PATH, launch_chromium, wait_for_page_load
from tests.support.images import SCENE_NAMES, build_scene_view, encode_image, load_photo
from tests.support.processes import PodobaServer

ADMIN_API_KEY, READ_API_KEY = "an-admin-key-for-the-tests", "a-read-key-for-the-tests"
TIMEOUT_MS = 30_000
VIEWPORT = {"width": 1100, "height": 760}
# Makes the page fetch changes that other clients made, without waiting for its next poll.
REFRESH_SCRIPT = """async () => {
  (await import("/page/core/events.js")).emit("changed");
  await (await import("/page/core/session.js")).refresh();
}"""


class CollectionHttpClient(httpx.Client):
    """An HTTP client for one collection's routes, to set up tests and check their effects."""

    def __init__(self, server_url, collection_name):
        super().__init__(
            base_url=f"{server_url}/v1/collections/{collection_name}/",
            headers={"Authorization": f"Bearer {ADMIN_API_KEY}"},
            timeout=150,
        )
        self.collection_name = collection_name

    def update_image(self, image_id, **changes):
        self.patch("images", json={"changes": [{"id": image_id, **changes}]}).raise_for_status()


class PageDriver:
    """Operates a Playwright page, and records its console errors and unexpected requests."""

    def __init__(self, page, server_url):
        self.page = page
        self.server_url = server_url
        self.errors = []
        self.allowed_errors = []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("console", self._record_console_error)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("request", self._record_unexpected_request)

    def _record_console_error(self, message):
        # Violations of the Content Security Policy are console errors too.
        if message.type == "error":
            self.errors.append(message.text)

    def _record_unexpected_request(self, request):
        """Record a request to another host, or with an API key in its URL."""
        is_same_origin = request.url.removeprefix("blob:").startswith(self.server_url)
        has_api_key = ADMIN_API_KEY in request.url or READ_API_KEY in request.url
        if not is_same_origin or has_api_key:
            self.errors.append(f"unexpected request for {request.url}")

    def open_view(self, view_name, collection_name="scenes", **parameters):
        """Navigate to a view with the given URL parameters, and wait until it has loaded."""
        if self.page.locator(".top").count():
            self.page.evaluate(REFRESH_SCRIPT)
        query_string = urlencode({"c": collection_name} | parameters, doseq=True)
        self.page.goto(f"{self.server_url}/#/{view_name}?{query_string}")
        wait_for_page_load(self.page)

    def get_button(self, accessible_name):
        return self.page.get_by_role("button", name=accessible_name, exact=True)

    def click_button(self, accessible_name):
        self.get_button(accessible_name).click()

    def click_link(self, accessible_name):
        self.page.get_by_role("link", name=accessible_name, exact=True).click()

    def choose_files(self, button_name, files):
        """Click a button, and select `files` in the file chooser that it opens."""
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button_name).first.click()
        chooser.value.set_files(files)

    def drop_file(self, path):
        """Drag a file or a directory from the file system onto the page."""
        cdp_session = self.page.context.new_cdp_session(self.page)
        drag_data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for event_type in ("dragEnter", "dragOver", "drop"):
            event = {"type": event_type, "x": 400, "y": 400, "data": drag_data}
            cdp_session.send("Input.dispatchDragEvent", event)

    def drag_mouse(self, selector, *points):
        """Drag through `points`, each (x, y) as fractions of the element's width and height."""
        box = self.page.locator(selector).bounding_box()
        for index, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if index == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def list_grid_names(self):
        """Wait until the grid has loaded, and return the names of its images."""
        wait_for_page_load(self.page)
        images = self.page.locator(".grid img")
        return images.evaluate_all("images => images.map(image => image.alt)")

    def get_grid_scenes(self, image_count=None):
        """Return the set of scenes that the grid's first `image_count` images show."""
        return {image_name.split("-")[0] for image_name in self.list_grid_names()[:image_count]}

    def get_url_parameter(self, parameter_name):
        """Return the list of a parameter's values in the URL's fragment."""
        script = "name => new URLSearchParams(location.hash.split('?')[1]).getAll(name)"
        return self.page.evaluate(script, parameter_name)

    def allow_error_status(self, status):
        """Ignore the error that Chromium logs for each response with this 4xx or 5xx status."""
        self.allowed_errors.append(f"the server responded with a status of {status}")

    def pop_errors(self):
        """Return the recorded errors that were not allowed, and clear both lists."""
        unexpected_errors = [
            error
            for error in self.errors
            if not any(fragment in error for fragment in self.allowed_errors)
        ]
        self.errors.clear()
        self.allowed_errors.clear()
        return unexpected_errors

    def assert_accessible(self):
        """Assert that axe finds no serious violation, and that nothing overflows horizontally."""
        wait_for_page_load(self.page)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE_SCRIPT)
        violations = self.page.evaluate(
            "axe.run({resultTypes: ['violations'], preload: false})"
            ".then(results => results.violations)"
        )
        serious_violations = [
            (violation["id"], node["html"])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
        assert not serious_violations
        content_width = self.page.evaluate("document.documentElement.scrollWidth")
        assert content_width <= self.page.viewport_size["width"]


# Not session-scoped: Playwright keeps an event loop running, which could affect later tests.
@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """`podoba serve`, with an admin key and a key that can only read the collection `scenes`."""
    api_keys = f"{ADMIN_API_KEY},{READ_API_KEY}:read:scenes"
    server = PodobaServer(
        "serve", tmp_path_factory.mktemp("page"), api_keys=api_keys, log_level="warning"
    )
    yield server
    server.stop()
    assert "Traceback" not in server.log_path.read_text()


@pytest.fixture
def read_api_key():
    return READ_API_KEY


@pytest.fixture(scope="package")
def collection_factory(server):
    """A function that uploads `{name: image}` to a new collection, with the names as ids."""

    def create_collection(images, collection_name=None, descriptors=()):
        collection = open_clients.enter_context(
            CollectionHttpClient(server.url, collection_name or f"c{uuid.uuid4().hex[:8]}")
        )
        files = [
            ("file", (image_name, encode_image(image, quality=92)))
            for image_name, image in images.items()
        ]
        form_fields = {
            "id": list(images),
            "source": list(images),
            "descriptors": list(descriptors),
            "profile": "fast",
        }
        response = collection.post("images?wait=120", files=files, data=form_fields)
        assert response.json()["added"] == len(images), response.text
        return collection

    with ExitStack() as open_clients:
        yield create_collection


@pytest.fixture(scope="package")
def scene_images():
    """Three views of each scene, named SCENE-N.jpg."""
    return {
        f"{scene_name}-{view_index}.jpg": build_scene_view(scene_name, view_index)
        for scene_name in SCENE_NAMES
        for view_index in range(3)
    }


@pytest.fixture(scope="package")
def scene_collection(collection_factory, scene_images):
    """The collection `scenes`, which no test may modify."""
    collection = collection_factory(scene_images, "scenes", ["relations", "color-sketch"])
    collection.update_image("chelsea-1.jpg", labels=["cat"], metadata={"owner": "Stefan"})
    return collection


@pytest.fixture(scope="package")
def duplicate_images():
    """Two pairs of duplicates and one unrelated image."""
    cat, cup = load_photo("chelsea"), load_photo("coffee")
    return {
        "cat.jpg": cat,
        "cat-part.jpg": ImageOps.mirror(cat.crop((50, 20, 300, 200))),
        "cup.jpg": cup,
        "cup-small.jpg": ImageOps.scale(cup, 0.6),
        "rocket.jpg": load_photo("rocket"),
    }


@pytest.fixture(scope="package")
def unmanaged_page_factory(browser, server, scene_collection):
    """A function that returns a `PageDriver` in a new browser context, with `api_key` stored."""

    def create_driver(api_key=ADMIN_API_KEY, server_url=server.url, **options):
        storage_state = None
        if api_key:
            local_storage = [{"name": "podoba / key", "value": api_key}]
            storage_state = {"origins": [{"origin": server_url, "localStorage": local_storage}]}
        options = {"viewport": VIEWPORT, "reduced_motion": "reduce"} | options
        return PageDriver(browser.new_page(storage_state=storage_state, **options), server_url)

    return create_driver


@pytest.fixture
def page_factory(unmanaged_page_factory):
    """Like `unmanaged_page_factory`, but teardown closes each page and asserts it had no error."""
    drivers = []

    def create_driver(**options):
        drivers.append(unmanaged_page_factory(**options))
        return drivers[-1]

    yield create_driver
    for driver in drivers:
        driver.page.context.close()
    assert not [error for driver in drivers for error in driver.pop_errors()]


@pytest.fixture(scope="package")
def shared_page_driver(unmanaged_page_factory):
    return unmanaged_page_factory()


@pytest.fixture
def page_driver(shared_page_driver):
    """The page that most tests reuse, since opening a new one takes over a second.

    Teardown resets the page, and asserts that it had no error.
    """
    yield shared_page_driver
    errors = shared_page_driver.pop_errors()
    page = shared_page_driver.page
    page.unroute_all()
    if errors or page.locator("dialog.question, .causes").count():
        page.goto("about:blank")
    else:
        shared_page_driver.open_view("library", tab="descriptors")
        page.evaluate("document.querySelectorAll('.task').forEach(task => task.remove())")
    assert not errors
