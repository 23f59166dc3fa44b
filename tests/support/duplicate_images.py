"""Edited photos and synthetic look-alike images for the duplicate detection tests."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tests.support.image_encoding import open_content
from tests.support.images import encode_image, load_photo


def recompress_image(image, format="JPEG", quality=15):
    return open_content(encode_image(image, format, quality=quality)).convert("RGB")


def crop_image(image, left=0.2, top=0.1, right=0.9, bottom=0.85):
    """Crop to a box that is given in fractions of the width and height."""
    return image.crop(tuple(np.rint(np.array([left, top, right, bottom]) * (image.size * 2))))


def add_caption(image, text="TOTAL AMOUNT", top_fraction=0.75):
    image = image.copy()
    position, font = (15, image.height * top_fraction), ImageFont.load_default(image.height // 9)
    ImageDraw.Draw(image).text(position, text, "white", font, stroke_width=2, stroke_fill="black")
    return image


def add_watermark(image):
    image = image.copy()
    font = ImageFont.load_default(30)
    ImageDraw.Draw(image, "RGBA").text((40, 90), "Photo Agency", (255, 255, 255, 110), font)
    return image


def add_corner_logo(image):
    image = image.copy()
    ImageDraw.Draw(image).ellipse((8, 8, 34, 34), "white", "red", 4)
    return image


def add_sensor_noise(pixels, seed):
    noisy_pixels = np.asarray(pixels) + np.random.default_rng(seed).normal(0, 2, np.shape(pixels))
    return Image.fromarray(np.clip(noisy_pixels, 0, 255).astype(np.uint8))


def add_subject(image, left, top=110):
    image = image.copy()
    image.paste(load_photo("astronaut").resize((18, 24)), (left, top))
    return image


def displace_pixels(image, compute_flow):
    """Return `image` as an array, warped by the offsets `compute_flow(x, y)` in pixels."""
    y, x = np.indices(image.size[::-1])
    dx, dy = compute_flow(x, y)
    map_x, map_y = (x + dx).astype(np.float32), (y + dy).astype(np.float32)
    return cv2.remap(np.asarray(image), map_x, map_y, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)


def build_invoice(last_amount="1280", note=""):
    page, font = Image.new("RGB", (700, 990), "white"), ImageFont.load_default(15)
    draw = ImageDraw.Draw(page)
    draw.rectangle((40, 40, 660, 110), "navy")
    for row, amount in enumerate(["4410", "975", "3302", "68", "7150", last_amount]):
        draw.text((50, 180 + 50 * row), f"Delivery of order {row} to the customer", "black", font)
        draw.text((580, 180 + 50 * row), amount, "black", font)
    draw.text((50, 800), note, "black", font)
    return page


def build_text_page(
    seed, vocabulary=("invoice", "total", "the", "of", "payment", "delivery"), words_per_line=12
):
    page, rng = Image.new("RGB", (620, 877), "white"), np.random.default_rng(seed)
    for top in range(60, 820, 20):
        line = " ".join(rng.choice(vocabulary, words_per_line))
        ImageDraw.Draw(page).text((50, top), line, "black", ImageFont.load_default(14))
    return page


def build_polygon_logo(side_count):
    image = Image.new("RGBA", (256, 256))
    ImageDraw.Draw(image).regular_polygon((128, 128, 100), side_count, fill="black")
    return image


def build_wallpaper(letter):
    image = Image.new("RGB", (960, 540))
    ImageDraw.Draw(image).text((450, 240), letter, "white", ImageFont.load_default(70))
    return image


def build_arrow():
    image = Image.new("RGB", (256, 256), "white")
    vertices = [(30, 100), (140, 100), (140, 50), (230, 128), (140, 206), (140, 156), (30, 156)]
    ImageDraw.Draw(image).polygon(vertices, "navy")
    return image


def build_product_photo(color):
    """Return a shaded object of `color` on a white background."""
    texture = ImageOps.colorize(load_photo("astronaut").convert("L"), "black", "white", color)
    mask = build_polygon_logo(5).resize(texture.size)
    return Image.composite(texture, Image.new("RGB", texture.size, "white"), mask)


def build_sky(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((240, 360))
    gradient = y * rng.uniform(0.1, 0.2) + x * rng.uniform(-0.04, 0.04)
    return add_sensor_noise(rng.normal((90, 140, 200), 12) + gradient[..., None], seed)


def build_collage(left_image, right_image):
    collage = Image.new("RGB", (2 * left_image.width, left_image.height))
    collage.paste(left_image)
    collage.paste(right_image.resize(left_image.size), (left_image.width, 0))
    return collage


def paste_on_photo(image):
    background = load_photo("coffee").resize((400, 300))
    background.paste(image.resize((240, 160)), (80, 70))
    return background


def paste_on_text_page(image):
    page = build_text_page(1).resize((400, 560))
    page.paste("white", (0, 250, 400, 560))
    page.paste(image, (40, 300))
    return page
