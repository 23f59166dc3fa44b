"""Two descriptors from one run of DINOv2-small: its class token and its mean patch token.

Oquab et al., "DINOv2: learning robust visual features without supervision", TMLR 2024. The
reference preprocessing crops a central square. This module uses the whole image, at its own aspect
ratio and with the same number of patches, so that a subject near the border is not lost.

The class token describes the subject. The patch tokens also describe its surroundings, such as sky,
grass or a road. They are taken before the last layer, which then only computes the class token.
"""

from collections.abc import Mapping
from functools import cache, partial

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_cosine_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.model import ModelSpec
from podoba_core.vision.resize import resize_image

SIGNATURE_SIZE = 384
PATCH_SIDE = 14
TARGET_PATCH_COUNT = 256
TRAINED_GRID_SIDE = 37
MAX_ASPECT_RATIO = 3
DISTANCE_SCALE = 0.98
# The order of the graph's outputs.
CLASS_TOKEN_OUTPUT, MEAN_PATCH_OUTPUT, PATCH_TOKENS_OUTPUT = range(3)


@cache
def _build_interpolation_matrix(patch_count: int) -> Array:
    """Return the (patch_count, 37) matrix that bicubically resamples the position embeddings."""
    identity = np.eye(TRAINED_GRID_SIDE, dtype=np.float32)
    return cv2.resize(identity, (TRAINED_GRID_SIDE, patch_count), interpolation=cv2.INTER_CUBIC)


def compute_patch_grid(rgb: Array) -> tuple[int, int]:
    """Return the number of rows and columns of patches that the image is divided into."""
    aspect_ratio = min(max(rgb.shape[1] / rgb.shape[0], 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO)
    row_count = round((TARGET_PATCH_COUNT / aspect_ratio) ** 0.5)
    return row_count, round(TARGET_PATCH_COUNT / row_count)


def build_inputs(rgb: Array) -> dict[str, Array]:
    """Return the graph's inputs for an (H, W, 3) uint8 image.

    They are the flattened patches, and the matrices that resize the position embeddings to the
    rows and columns of the patch grid.
    """
    row_count, column_count = compute_patch_grid(rgb)
    resized = resize_image(rgb, column_count * PATCH_SIDE, row_count * PATCH_SIDE)
    patches = resized.reshape(row_count, PATCH_SIDE, column_count, PATCH_SIDE, 3).swapaxes(1, 2)
    return {
        "patches": patches.reshape(1, row_count * column_count, -1).astype(np.float32),
        "rows": _build_interpolation_matrix(row_count),
        "columns": _build_interpolation_matrix(column_count),
    }


def _build_graph(weights: Mapping[str, Array], int8: bool) -> bytes:
    from podoba_core.vision.learned.dinov2_graph import build_graph  # onnx is slow to import

    return build_graph(weights, int8, TRAINED_GRID_SIDE)


DINOV2_MODEL = ModelSpec(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    weights_sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    graph_version=3,
    build_graph=_build_graph,
    build_inputs=build_inputs,
)


def _extract_normalized_output(output_index: int, image: Picture) -> Array:
    token = image.get_model_outputs(DINOV2_MODEL)[output_index].ravel()
    return np.asarray(token / np.linalg.norm(token))


DINOV2 = Descriptor(
    name="dinov2",
    version=1,
    family="learned",
    summary="What the image shows: DINOv2-small, an 88 MB download",
    size=SIGNATURE_SIZE,
    extract=partial(_extract_normalized_output, CLASS_TOKEN_OUTPUT),
    compute_distances=compute_cosine_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "cosine", DISTANCE_SCALE),
    model=DINOV2_MODEL,
)

DINOV2_PATCHES = Descriptor(
    name="dinov2-patches",
    retrieved_by=DINOV2.name,
    version=1,
    family="learned",
    summary="Everything in the image, background too: the mean of DINOv2's patches",
    size=SIGNATURE_SIZE,
    extract=partial(_extract_normalized_output, MEAN_PATCH_OUTPUT),
    compute_distances=compute_cosine_distances,
    distance_scale=0.38,
    model=DINOV2_MODEL,
)
