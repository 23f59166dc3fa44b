"""Tests for sketch interpretation, contour completion, and the sketch descriptors."""

import cv2
import numpy as np
import pytest
from PIL import Image

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import apply_gaussian_blur
from podoba_core.vision.image import Picture
from podoba_core.vision.segment.pixel_features import quantize_pixels
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.vector import SHAPE_VECTOR
from podoba_core.vision.sketch import chamfer
from podoba_core.vision.sketch.color_blobs import COLOR_BLOBS
from podoba_core.vision.sketch.edges import EDGES
from podoba_core.vision.sketch.interpretation import Sketch
from podoba_core.vision.sketch.strokes import StrokeEndpoints, skeletonize_mask
from tests.support import shapes
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    decode_content,
    encode_image,
    load_photo,
)
from tests.support.sketches import (
    generate_color_sketch,
    generate_line_sketch,
    generate_outline_sketch,
    simulate_paper_photo,
)

BLACK = (0, 0, 0)
HOOK_OUTLINE = shapes.build_outline("hook")
HOOK_MASK = shapes.rasterize_outline(HOOK_OUTLINE, 400)


def build_page(color=(255, 255, 255)):
    return np.full((400, 400, 3), color, np.uint8)


def draw_hook(stroke_length=62, period=75, pen_width=3):
    """Draw the hook with one stroke of `stroke_length` outline points every `period` points."""
    vertices = np.rint(contour.to_xy(HOOK_OUTLINE * 148 + 200 + 200j)).astype(np.int32)
    strokes = [vertices[start : start + stroke_length] for start in range(0, len(vertices), period)]
    return cv2.polylines(build_page(), strokes, False, BLACK, pen_width, cv2.LINE_AA)


def draw_colored_hook(ink, background):
    return np.where(draw_hook() < 128, ink, background).astype(np.uint8)


def draw_hook_on_table():
    corners = np.array([(30, 14), (385, 25), (372, 390), (12, 375)])
    sheet_mask = cv2.fillConvexPoly(build_page(0), corners, (1, 1, 1))
    table = np.asarray(build_noise_image(0, 400)) // 5 + (70, 40, 20)
    return np.where(sheet_mask, simulate_paper_photo(draw_hook(), 1), table).astype(np.uint8)


def draw_hook_on_graph_paper():
    page = build_page()
    page[::20] = page[:, ::20] = (190, 210, 240)
    return np.minimum(page, draw_hook())


def draw_hook_with_extra_marks():
    pixels = cv2.circle(draw_hook(), (258, 120), 5, BLACK, 2)
    cv2.line(pixels, (170, 275), (200, 280), BLACK, 2)
    cv2.line(pixels, (20, 30), (50, 45), BLACK, 2)
    return cv2.circle(pixels, (360, 350), 10, BLACK, 2)


def decode_sketch(pixels, image_format="PNG"):
    """Encode the pixels as an image file, then decode and interpret it."""
    content = encode_image(Image.fromarray(pixels), image_format)
    return Sketch.from_image(decode_content(content).image)


def extract_photo_signatures(descriptor, photos):
    return np.array([descriptor.extract_quantized(Picture(rgb)) for rgb in photos])


HOOK_DRAWING_FACTORIES = {
    "dark on light": draw_hook,
    "light on dark": lambda: 255 - draw_hook(),
    "yellow pen": lambda: draw_colored_hook((255, 230, 0), 255),
    "red on green": lambda: draw_colored_hook((200, 40, 40), (40, 140, 40)),
    "white on transparent": lambda: np.dstack([build_page(), 255 - draw_hook()[..., 0]]),
    "pencil": lambda: simulate_paper_photo(draw_hook(pen_width=2), 0),
    "chalk": lambda: 255 - simulate_paper_photo(draw_hook(), 2),
    "on a table": draw_hook_on_table,
    "dashes": lambda: draw_hook(stroke_length=7, period=12, pen_width=2),
    "dots": lambda: draw_hook(stroke_length=2, period=6, pen_width=2),
    "marker": lambda: draw_hook(pen_width=14),
    "graph paper": draw_hook_on_graph_paper,
    "framed": lambda: cv2.rectangle(draw_hook(), (3, 3), (396, 396), BLACK, 2),
    "no gap": lambda: draw_hook(stroke_length=601, period=600),
    "extra marks": draw_hook_with_extra_marks,
    "black blob": lambda: shapes.render_mask(HOOK_MASK),
    "white blob": lambda: 255 - shapes.render_mask(HOOK_MASK),
}


@pytest.mark.parametrize("style", HOOK_DRAWING_FACTORIES)
def test_silhouette_of_line_drawing_keeps_concavity_open(style):
    pixels = HOOK_DRAWING_FACTORIES[style]()
    sketch = decode_sketch(pixels, "JPEG" if pixels.shape[2] == 3 else "PNG")
    min_iou = 0.7 if style == "marker" else 0.85
    assert sketch.kind == "lines"
    assert shapes.compute_iou(sketch.silhouette_mask, HOOK_MASK) > min_iou


def test_skeleton_of_bar_is_one_line_with_outward_endpoint_directions():
    bar_mask = np.zeros((20, 60), bool)
    bar_mask[8:13, 10:50] = True
    skeleton = skeletonize_mask(bar_mask)
    assert skeleton.sum(0).max() == 1
    endpoints = StrokeEndpoints.from_skeleton(skeleton, 12)
    assert endpoints.directions == pytest.approx([-1, 1], abs=0.05)
    assert endpoints.stroke_lengths == pytest.approx([18, 18], abs=2)


def test_shape_vector_of_outline_sketch_is_nearest_to_sketched_shape():
    candidates = shapes.extract_outline_signatures(
        SHAPE_VECTOR,
        [shapes.build_deformed_outline(shape_name, 1) for shape_name in shapes.SHAPE_NAMES],
    )
    correct_count = 0
    for seed, shape_name in enumerate(shapes.SHAPE_NAMES * 2):
        mask = shapes.rasterize_outline(shapes.build_outline(shape_name))
        sketch = decode_sketch(generate_outline_sketch(mask, seed))
        silhouette = Silhouette.from_mask(sketch.silhouette_mask)
        query = shapes.extract_signatures(SHAPE_VECTOR, [silhouette])
        nearest_index = SHAPE_VECTOR.compute_distances(query, candidates).argmin()
        if shapes.SHAPE_NAMES[nearest_index] == shape_name:
            correct_count += 1
    assert correct_count >= 10


@pytest.mark.parametrize(
    "polylines",
    [
        [[(20, 200), (380, 210)]],
        [[(0, 300), (399, 310)], [(0, 200), (120, 90), (230, 190), (300, 140), (399, 210)]],
        [[(100, 100), (300, 300)], [(100, 300), (300, 100)]],
    ],
    ids=["line", "landscape", "cross"],
)
def test_open_lines_have_edges_but_no_silhouette(polylines):
    pixels = cv2.polylines(build_page(), list(map(np.array, polylines)), False, BLACK, 3)
    sketch = decode_sketch(pixels)
    assert sketch.kind == "lines"
    assert sketch.silhouette_mask is None
    assert sketch.extract_signature("edges").any()


@pytest.mark.parametrize("is_photographed", [False, True])
def test_single_color_blob_has_silhouette_and_color_mask(is_photographed):
    pixels = shapes.render_mask(HOOK_MASK, ink=(220, 30, 30))
    sketch = decode_sketch(simulate_paper_photo(pixels, 3) if is_photographed else pixels)
    assert sketch.kind == "colors"
    assert shapes.compute_iou(sketch.silhouette_mask, HOOK_MASK) > 0.9
    assert shapes.compute_iou(sketch.page.color_mask, HOOK_MASK) > 0.9


def test_fully_painted_scene_has_no_background_and_no_silhouette():
    pixels = build_page((100, 170, 240))
    pixels[250:] = (40, 160, 60)
    sketch = decode_sketch(pixels, "JPEG")
    assert sketch.kind == "colors"
    assert sketch.silhouette_mask is None
    assert sketch.page.color_mask.all()
    assert 30 <= np.count_nonzero(sketch.extract_signature("edges")) < 80


@pytest.mark.parametrize(
    "build_pixels",
    [
        pytest.param(build_page, id="white"),
        pytest.param(lambda: build_page(0), id="black"),
        pytest.param(lambda: simulate_paper_photo(build_page(), 0), id="photographed"),
        pytest.param(lambda: np.zeros((50, 50, 4), np.uint8), id="transparent"),
    ],
)
def test_from_image_rejects_blank_page(build_pixels):
    with pytest.raises(Invalid, match="blank"):
        decode_sketch(build_pixels())


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_from_image_rejects_photo(scene_name):
    with pytest.raises(Invalid, match="looks like a photo"):
        decode_sketch(np.asarray(load_photo(scene_name)))


def test_from_image_rejects_tiny_image():
    with pytest.raises(Invalid, match=r"too small.*got 1 x 1"):
        decode_sketch(build_page()[:1, :1])


def test_extract_signature_rejects_unsupported_descriptor():
    with pytest.raises(Invalid, match="got `gist`"):
        decode_sketch(draw_hook()).extract_signature("gist")


@pytest.mark.parametrize(
    ("descriptor", "sketch_kind"),
    [(EDGES, "lines"), (COLOR_BLOBS, "colors")],
    ids=["edges", "blobs"],
)
def test_sketch_of_photo_is_nearest_to_that_photo(descriptor, sketch_kind):
    photos = [np.asarray(load_photo(scene_name)) for scene_name in SCENE_NAMES]
    queries = []
    for seed, rgb in enumerate(photos):
        labels = quantize_pixels(apply_gaussian_blur(rgb_to_lab(rgb), 4), 3)
        if sketch_kind == "lines":
            sketch = decode_sketch(generate_line_sketch(labels, seed))
        else:
            sketch = decode_sketch(generate_color_sketch(labels, rgb, seed))
        assert sketch.kind == sketch_kind
        queries.append(sketch.extract_signature(descriptor.name))
    candidates = extract_photo_signatures(descriptor, photos)
    distances = descriptor.compute_distances(np.array(queries), candidates)
    assert distances.argmin(1).tolist() == [0, 1, 2, 3]


def test_edges_match_object_in_clutter_at_any_sketch_position_and_scale():
    background = load_photo("coffee").resize((400, 400))
    scenes = []
    for shape_name in shapes.SHAPE_NAMES:
        object_mask = shapes.rasterize_outline(shapes.build_outline(shape_name) * 0.8 + 0.3, 400)
        scenes.append(shapes.render_mask(object_mask, (30, 60, 200), background))
    small_drawing = build_page()
    small_drawing[:200, :200] = cv2.resize(draw_hook(), (200, 200), interpolation=cv2.INTER_AREA)
    queries = np.array(
        [
            decode_sketch(pixels).extract_signature("edges")
            for pixels in (draw_hook(), small_drawing)
        ]
    )
    distances = EDGES.compute_distances(queries, extract_photo_signatures(EDGES, scenes))
    assert distances.argmin(1).tolist() == [shapes.SHAPE_NAMES.index("hook")] * 2


def test_chamfer_distance_counts_only_missing_query_edges():
    grids = np.zeros((4, chamfer.GRID_SIZE, chamfer.GRID_SIZE), np.float32)
    vertical, both, horizontal, _blank = grids
    vertical_code = chamfer.MAX_EDGE_STRENGTH * chamfer.ORIENTATION_COUNT
    vertical[5:30, 18] = both[5:30, 18] = vertical_code
    horizontal[18, 5:30] = both[2, 5:30] = vertical_code + 4
    signatures = grids.reshape(4, -1)
    distances = chamfer.compute_chamfer_distances(signatures[:1], signatures)[0]
    assert distances == pytest.approx([0, 0, 1, 1], abs=1e-4)
    assert chamfer.compute_chamfer_distances(signatures[1:2], signatures[:1])[0, 0] > 0.3


@pytest.mark.parametrize(
    "measure", [COLOR_BLOBS, COLOR_BLOBS.embedding], ids=["exact", "embedding"]
)
def test_color_blobs_distance_ignores_unpainted_cells(measure):
    def draw_disk(background, color, center=(120, 120)):
        return cv2.circle(build_page(background), center, 70, color, -1)

    red, muted_red = (235, 30, 35), (175, 60, 55)
    query = decode_sketch(draw_disk(255, red)).extract_signature("color-blobs")[None]
    relevant = [
        draw_disk(0, red),
        draw_disk((0, 140, 0), red),
        draw_disk(255, muted_red, (150, 140)),
    ]
    irrelevant = [draw_disk(255, (30, 60, 220)), draw_disk(255, red, (300, 300))]
    candidates = extract_photo_signatures(COLOR_BLOBS, relevant + irrelevant)
    distances = measure.compute_distances(query, candidates)[0]
    assert distances[:3].max() < distances[3:].min()
