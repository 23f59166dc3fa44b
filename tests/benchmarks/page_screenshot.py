"""Take the README's screenshot of the web page.

Usage: python -m tests.benchmarks.page_screenshot docs/images/page.webp
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from podoba import Library
from podoba.cli.demo import copy_demo_photos
from tests.support.browser import launch_chromium, wait_for_page_load
from tests.support.processes import PodobaServer

# File name prefixes of the demo photos that scikit-image documents as CC0 or public domain. They
# also match the edited copies of these photos.
PUBLIC_DOMAIN_PREFIXES = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "grass",
    "gravel",
    "hubble",
    "retina",
    "rocket",
    "text",
)
VIEWPORT = {"width": 1320, "height": 770}


def take_screenshot(server_url, query_path):
    """Return a screenshot of a search by a box, with one hit judged and another one hovered."""
    with launch_chromium() as browser:
        page = browser.new_page(viewport=VIEWPORT, device_scale_factor=1.5)
        page.goto(server_url)
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose an image").click()
        chooser.value.set_files(query_path)
        page.get_by_role("button", name="Box", exact=True).click()
        page.get_by_role("button", name="Place a box").wait_for()
        page.goto(f"{page.url}&box=125,40,270,230")
        wait_for_page_load(page)
        page.get_by_role("button", name="Right: chelsea-mirrored").click()
        page.get_by_role("link", name="chelsea-small").hover()
        page.evaluate("document.activeElement.blur()")
        return Image.open(io.BytesIO(page.screenshot(animations="disabled")))


def main(output_path, work_directory):
    photo_directory = work_directory / "photos"
    copy_demo_photos(photo_directory)
    photo_paths = [
        path for path in photo_directory.iterdir() if path.name.startswith(PUBLIC_DOMAIN_PREFIXES)
    ]
    with Library(work_directory / "library") as library:
        library.index(photo_paths)
    server = PodobaServer("serve", work_directory)
    try:
        screenshot = take_screenshot(server.url, photo_directory / "chelsea.png")
    finally:
        server.stop()
    screenshot.convert("RGB").save(output_path, quality=85)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], Path(temporary_directory))
