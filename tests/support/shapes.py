"""Test shapes, and the transformations to which a shape descriptor can declare invariance."""

from functools import cache

import cv2
import numpy as np
from PIL import Image

from podoba_core.vision.image import Picture
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.silhouette import SILHOUETTE
from podoba_core.vision.shape.silhouette_geometry import Silhouette

OUTLINE_POINT_COUNT = 600
UNIT_SQUARE = np.array([0, 1, 1 + 1j, 1j])
# None of the shapes has mirror or rotational symmetry.
_VERTICES_BY_SHAPE = {
    "key": "0,2 2,0 5,1 6,3 15,3 15,7 13,7 13,5 11,5 11,6.5 9,6.5 9,5 6,5 4,8 1,7",
    "hand": "3,14 0,8 1,7 4,10 3,2 4.5,2 6,8 6.5,0 8,0 8.3,8 10,2 11.5,2.5 10.5,11 9,15",
    "fish": "0,5 4,2 7,1.5 9,0 9.5,2.5 12,4.5 16,1 14.5,5.5 15.5,8 12,6.5 7,8.5 3,8",
    "boot": "1,0 6,0 6,8 9,10 13,11 13.5,13.5 5,13.5 4,12.5 3.5,13.5 0.5,13.5 1.5,8",
    "star": "7,0 8.5,5 15,4 10,8 12,13 7,10 2,15 4.5,8.5 0,5.5 5.5,5",
    "hook": "8,0 10.5,0 10.5,10 8,14 3,14 0,10 0.5,5 3,8.5 3.5,11 7,11.3 8,9",
}
SHAPE_NAMES = tuple(_VERTICES_BY_SHAPE)


def build_outline(shape_name):
    """Return the complex contour of a test shape, centered at 0 with a maximum radius of 1."""
    vertices = np.array(
        [complex(*map(float, pair.split(","))) for pair in _VERTICES_BY_SHAPE[shape_name].split()]
    )
    points = contour.smooth_contour(contour.resample_contour(vertices, OUTLINE_POINT_COUNT), 3)
    points -= points.mean()
    if contour.compute_signed_area(points) <= 0:
        points = points[::-1]
    return points / np.abs(points).max()


def generate_periodic_noise(rng, sample_count, min_frequency, max_frequency):
    """Return (sample_count,) complex, band-limited periodic noise with an RMS of 1."""
    frequencies = np.abs(np.fft.fftfreq(sample_count, 1 / sample_count))
    spectrum = rng.normal(size=(sample_count, 2)) @ [1, 1j]
    is_in_band = (frequencies >= min_frequency) & (frequencies <= max_frequency)
    noise = np.fft.ifft(spectrum * is_in_band)
    return noise / noise.std()


def build_deformed_outline(shape_name, seed):
    """Return the contour of a test shape with a slight, smooth random deformation."""
    noise = generate_periodic_noise(np.random.default_rng(seed), OUTLINE_POINT_COUNT, 1, 4)
    return build_outline(shape_name) + 0.025 * noise


def _add_boundary_noise(points):
    noise = generate_periodic_noise(np.random.default_rng(0), OUTLINE_POINT_COUNT, 30, 90)
    return points + 0.006 * noise


def _occlude_outline(points):
    """Replace a fifth of the outline with a straight edge."""
    return np.roll(points, -OUTLINE_POINT_COUNT // 3)[OUTLINE_POINT_COUNT // 5 :]


TRANSFORMS = {
    "shift": lambda points: points + 0.2 - 0.15j,
    "scale": lambda points: points * 0.55,
    "rotation": lambda points: points * np.exp(2j),
    "mirror": contour.mirror_contour,
    # A mask has no start point, so `_build_outline_picture` moves it after tracing.
    "start": lambda points: points,
    "noise": _add_boundary_noise,
    "shear": lambda points: 0.9 * points.real + 0.3 * points.imag + 0.7j * points.imag,
    "occlusion": _occlude_outline,
}


def rasterize_outline(points, size=320):
    """Return the (size, size) bool mask of a contour that lies roughly within the unit circle."""
    canvas = np.zeros((size, size), np.uint8)
    vertices = contour.to_xy(points * size * 0.37 + size * (0.5 + 0.5j))
    return cv2.fillPoly(canvas, [np.rint(vertices * 16).astype(np.int32)], 1, shift=4) > 0


def render_mask(mask, ink=(0, 0, 0), background=(255, 255, 255)):
    """Return an (H, W, 3) uint8 image with the color `ink` inside the mask."""
    return np.where(mask[..., None], ink, background).astype(np.uint8)


def render_outline(points, size=320, **colors):
    """Return a (size, size, 3) uint8 image of the filled contour. See `render_mask` for colors."""
    return render_mask(rasterize_outline(points, size), **colors)


def build_shape_image(shape_name, seed=None, **style):
    """Return a PIL image of a test shape, which is deformed if `seed` is given."""
    points = build_outline(shape_name) if seed is None else build_deformed_outline(shape_name, seed)
    return Image.fromarray(render_outline(points, **style))


def trace_silhouette(points):
    """Rasterize a contour and trace it, as is done for an image."""
    return Silhouette.from_mask(rasterize_outline(points))


def compute_iou(first_mask, second_mask):
    """Return the intersection over union of two bool masks."""
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()


def generate_degenerate_masks():
    """Yield a dot, a line, a square, a disk, a ring, a row of dots, and three random masks."""
    y, x = np.mgrid[-50:51, -50:51]
    radius = np.hypot(x, y)
    yield from (radius == 0, x == y, radius >= 0, radius < 50, abs(radius - 40) < 8)
    yield np.hypot(x % 20 - 10, y) < 5
    for seed, sigma in enumerate((1, 3, 8)):
        yield cv2.GaussianBlur(np.random.default_rng(seed).normal(size=x.shape), (0, 0), sigma) > 0


def _build_silhouette_picture(silhouette):
    """Return a blank `Picture` from which shape descriptors read the given silhouette."""
    signatures = {SILHOUETTE.key: SILHOUETTE.pack(silhouette.to_signature())}
    return Picture(np.zeros((1, 1, 3), np.uint8), signatures=signatures)


def extract_signatures(descriptor, silhouettes):
    """Return the (n, size) signatures of silhouettes, quantized as in storage."""
    pictures = map(_build_silhouette_picture, silhouettes)
    return np.array([descriptor.extract_quantized(picture) for picture in pictures])


def extract_outline_signatures(descriptor, outlines):
    """Return the (n, size) signatures of contours, after rasterizing and tracing them."""
    return extract_signatures(descriptor, map(trace_silhouette, outlines))


def _build_outline_picture(points, transform_name):
    if transform_name:
        points = TRANSFORMS[transform_name](points)
    silhouette = trace_silhouette(points)
    if transform_name == "start":
        silhouette = Silhouette(
            [np.roll(vertices, len(vertices) // 3) for vertices in silhouette.contours]
        )
    return _build_silhouette_picture(silhouette)


@cache
def _build_shape_pictures(transform_name):
    return [
        _build_outline_picture(build_outline(shape_name), transform_name)
        for shape_name in SHAPE_NAMES
    ]


def assert_invariant(descriptor, transform_name):
    """Assert that each transformed shape is much closer to its original than to other shapes."""
    originals, transformed = (
        np.array([descriptor.extract_quantized(picture) for picture in pictures])
        for pictures in (_build_shape_pictures(None), _build_shape_pictures(transform_name))
    )
    distances = descriptor.compute_distances(transformed, originals)
    unrelated_distance = np.median(distances[~np.eye(len(SHAPE_NAMES), dtype=bool)])
    max_ratio = 0.7 if transform_name == "occlusion" else 0.35
    assert distances.argmin(1).tolist() == list(range(len(SHAPE_NAMES)))
    assert np.median(distances.diagonal()) < unrelated_distance * max_ratio
