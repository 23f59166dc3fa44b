"""Render every segmenter's regions on two of scikit-image's photos, for the manual.

Usage: python -m tests.benchmarks.segmenter_gallery
"""

import math
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from podoba.cli.demo import find_demo_photos
from podoba_core.vision.segment.overlay import draw_segmentation_overlay
from podoba_core.vision.segment.segmenters import SEGMENTERS
from tests.benchmarks.common import load_rgb_image

OUTPUT_PATH = Path(__file__).parents[2] / "docs/images/segmenters.jpg"
PHOTO_NAMES = ("coffee", "chelsea")
COLUMN_COUNT = 2
# In pixels.
TILE_HEIGHT, TILE_GAP = 200, 4
TITLE_HEIGHT, FONT_SIZE = 30, 18
STRIP_GAP = 16


def render_strip(title, rgb_images):
    """Return an image of `rgb_images` side by side at the same height, below `title`."""
    widths = [round(TILE_HEIGHT * rgb.shape[1] / rgb.shape[0]) for rgb in rgb_images]
    strip_width = sum(widths) + TILE_GAP * (len(widths) - 1)
    strip = Image.new("RGB", (strip_width, TITLE_HEIGHT + TILE_HEIGHT), "white")
    ImageDraw.Draw(strip).text((0, 6), title, "black", ImageFont.load_default(FONT_SIZE))
    x = 0
    for rgb, width in zip(rgb_images, widths, strict=True):
        tile = Image.fromarray(rgb).resize((width, TILE_HEIGHT), Image.Resampling.LANCZOS)
        strip.paste(tile, (x, TITLE_HEIGHT))
        x += width + TILE_GAP
    return strip


def render_grid(strips):
    """Return an image of equally sized `strips` in `COLUMN_COUNT` columns."""
    cell_width, cell_height = strips[0].width + STRIP_GAP, strips[0].height
    row_count = math.ceil(len(strips) / COLUMN_COUNT)
    size = (COLUMN_COUNT * cell_width + STRIP_GAP, row_count * cell_height + STRIP_GAP)
    grid = Image.new("RGB", size, "white")
    for index, strip in enumerate(strips):
        row, column = divmod(index, COLUMN_COUNT)
        grid.paste(strip, (STRIP_GAP + column * cell_width, row * cell_height))
    return grid


def main():
    paths_by_name = {path.stem: path for path in find_demo_photos()}
    photos = [load_rgb_image(paths_by_name[photo_name]) for photo_name in PHOTO_NAMES]
    strips = [render_strip("the photos", photos)]
    for segmenter_name, segmenter in SEGMENTERS.items():
        overlays = [draw_segmentation_overlay(rgb, segmenter.segment(rgb)) for rgb in photos]
        strips.append(render_strip(segmenter_name, overlays))
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    render_grid(strips).save(OUTPUT_PATH, quality=72, optimize=True, progressive=True)


if __name__ == "__main__":
    main()
