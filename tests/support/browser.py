"""Helpers that launch headless Chromium and wait for the page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM_PATH = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
CHROMIUM_FLAGS = (
    "--in-process-gpu",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
)
DESKTOP_VIEWPORT = {"width": 1440, "height": 900}
PHONE_VIEWPORT = {"width": 360, "height": 740}

# True when no request is in progress and every image in the viewport has loaded.
_IS_LOADED_SCRIPT = """() =>
  !document.querySelector('[aria-busy="true"], .skeleton, .grid > li:empty')
  && [...document.querySelectorAll('.picture img, .stage img, .sides img')].every(image => {
    const {top, left, width} = image.parentElement.getBoundingClientRect();
    return image.naturalWidth || !width || top > innerHeight || left > innerWidth;
  })"""


@contextmanager
def launch_chromium():
    """Yield a Playwright browser that runs the Chromium or Chrome on PATH."""
    assert CHROMIUM_PATH, "this needs Chromium or Chrome on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def wait_for_page_load(page):
    """Wait until the page has rendered its content and its visible images."""
    page.locator("main > *").first.wait_for()
    # The script polls, since the Content Security Policy blocks the eval in `wait_for_function`.
    page.evaluate(
        f"""async () => {{
          const frame = () => new Promise(requestAnimationFrame), end = Date.now() + 30000;
          do {{
            if (Date.now() > end) throw new Error("the page did not finish loading within 30 s");
            await frame(); await frame();
          }} while (!({_IS_LOADED_SCRIPT})());
        }}"""
    )
