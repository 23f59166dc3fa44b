"""Benchmark the web page in headless Chromium: search latency, and frame times while scrolling.

To measure a running server: python -m tests.benchmarks.page URL COLLECTION QUERY_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np

from podoba import Library
from tests.benchmarks.common import list_image_files, print_table
from tests.support.browser import DESKTOP_VIEWPORT, launch_chromium, wait_for_page_load
from tests.support.processes import PodobaServer

QUERY_COUNT = 12
NORMAL_SCROLL_PIXELS_PER_SECOND = 2000
FAST_SCROLL_PIXELS_PER_SECOND = 300_000
SCROLL_SECONDS = 5
SEARCH_MILESTONES = (
    "Response received",
    "First result rendered",
    "All visible results rendered",
)

# Scrolls for `seconds`, reversing at either end. If `seconds` is null, it scrolls to the last
# image, with a timeout of 10 minutes.
SCROLL_SCRIPT = """async ([pixelsPerSecond, seconds]) => {
  const waitForFrame = () => new Promise(requestAnimationFrame);
  const isAtBottom = () => scrollY + innerHeight >= document.documentElement.scrollHeight - 1;
  const getGrid = () => document.querySelector(".grid");
  const getLastCell = () => getGrid().lastElementChild;

  const frameIntervals = [];
  let maxTileCount = 0;
  let previousTime = await waitForFrame();
  const deadline = previousTime + (seconds ?? 600) * 1000;
  while (previousTime < deadline) {
    const time = await waitForFrame();
    frameIntervals.push(time - previousTime);
    scrollBy(0, pixelsPerSecond * (time - previousTime) / 1000);
    previousTime = time;
    maxTileCount = Math.max(maxTileCount, getGrid().childElementCount);
    const isAtEnd = isAtBottom() && getLastCell().ariaPosInSet === getLastCell().ariaSetSize;
    if (isAtEnd && !seconds) break;
    if (isAtEnd) pixelsPerSecond = -Math.abs(pixelsPerSecond);
    else if (scrollY === 0) pixelsPerSecond = Math.abs(pixelsPerSecond);
  }
  return {frameIntervals, maxTileCount, lastPosition: Number(getLastCell().ariaPosInSet)};
}"""

# Sets `window.searchTimings` to a promise of the milliseconds to each of SEARCH_MILESTONES. They
# are measured from the start of the upload, because the browser does not report its end.
SEARCH_TIMING_SCRIPT = """() => {
  performance.clearResourceTimings();
  const previousGrid = document.querySelector(".grid");
  const waitUntil = async (condition) => {
    while (!condition()) await new Promise(requestAnimationFrame);
    return performance.now();
  };
  const listVisibleResults = () => {
    if (document.querySelector(".grid") === previousGrid) return [];
    return [...document.querySelectorAll(".grid img")]
      .filter((image) => image.parentElement.getBoundingClientRect().top < innerHeight);
  };
  const isLoaded = (image) => image.classList.contains("loaded");
  window.searchTimings = (async () => {
    const firstLoadedTime = await waitUntil(() => listVisibleResults().some(isLoaded));
    const allLoadedTime = await waitUntil(() => listVisibleResults().every(isLoaded));
    const upload = performance.getEntriesByType("resource")
      .find((entry) => entry.name.endsWith("/upload"));
    return [upload.responseEnd, firstLoadedTime, allLoadedTime]
      .map((time) => time - upload.requestStart);
  })();
}"""


def measure_scrolling(page, row_name, pixels_per_second, seconds):
    """Scroll for `seconds`, or to the end if it is None, and return the table row."""
    result = page.evaluate(SCROLL_SCRIPT, [pixels_per_second, seconds])
    frame_intervals = result["frameIntervals"]
    percentiles = np.percentile(frame_intervals, [50, 95, 100])
    return (
        row_name,
        len(frame_intervals),
        *(f"{milliseconds:.1f}" for milliseconds in percentiles),
        result["maxTileCount"],
        f"{result['lastPosition']:,}",
    )


def measure_search(page, query_path):
    """Search by an uploaded file, and return the milliseconds to each of `SEARCH_MILESTONES`."""
    page.evaluate(SEARCH_TIMING_SCRIPT)
    with page.expect_file_chooser() as chooser:
        # This matches "Choose an image" and, after the first search, "Choose another image".
        page.get_by_role("button", name="Choose an").click()
    chooser.value.set_files(query_path)
    timings = page.evaluate("window.searchTimings")
    wait_for_page_load(page)
    return timings


def print_search_table(page, query_paths):
    """Print the search view's latencies. The first of `query_paths` is only a warm-up."""
    timings = np.array([measure_search(page, path) for path in query_paths][1:])
    rows = [
        (milestone, f"{np.median(milliseconds):.0f}", f"{milliseconds.max():.0f}")
        for milestone, milliseconds in zip(SEARCH_MILESTONES, timings.T, strict=True)
    ]
    title = f"From the start of an upload, ms, over {len(timings)} queries"
    print_table(title, ("", "median", "worst"), rows)


def print_scrolling_table(page):
    """Print the library view's frame times: at its top, on the way to its end, and at its end."""
    normal_speed, fast_speed = NORMAL_SCROLL_PIXELS_PER_SECOND, FAST_SCROLL_PIXELS_PER_SECOND
    scenarios = (
        (f"{normal_speed:,} pixels a second from the top", normal_speed, SCROLL_SECONDS),
        ("To the end, as fast as pages come", fast_speed, None),
        (f"{normal_speed:,} pixels a second from the end", normal_speed, SCROLL_SECONDS),
    )
    rows = [measure_scrolling(page, *scenario) for scenario in scenarios]
    columns = ("", "frames", "median", "95%", "worst", "most tiles", "ended at image")
    print_table("Scrolling the library, ms between frames", columns, rows)


def measure_page(server_url, collection_name, query_paths):
    """Print both tables for a server that requires no API key."""
    with launch_chromium() as browser:
        page = browser.new_page(viewport=DESKTOP_VIEWPORT)
        page.goto(f"{server_url}/#/search?c={collection_name}")
        wait_for_page_load(page)
        print_search_table(page, query_paths)
        page.goto(f"{server_url}/#/library?c={collection_name}")
        wait_for_page_load(page)
        print_scrolling_table(page)


def select_query_files(directory):
    """Return evenly spaced images of `directory`: at most `QUERY_COUNT`, plus one for warm-up."""
    paths = list_image_files(directory)
    step = max(1, len(paths) // QUERY_COUNT)
    return paths[::step][: QUERY_COUNT + 1]


def main(data_directory, work_directory):
    with Library(work_directory / "library") as library:
        library.index(data_directory / "corel1k")
    server = PodobaServer("serve", work_directory, log_level="warning")
    try:
        measure_page(server.url, "default", select_query_files(data_directory / "msrc"))
    finally:
        server.stop()


if __name__ == "__main__":
    measure_page(sys.argv[1].rstrip("/"), sys.argv[2], select_query_files(Path(sys.argv[3])))
