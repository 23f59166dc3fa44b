"""The SigLIP 2 descriptor, whose image vectors are comparable with the vectors of sentences.

Tschannen et al., "SigLIP 2: multilingual vision-language encoders with improved semantic
understanding, localization, and dense features", 2025. This is the base model at 224 x 224 pixels.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_cosine_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.model import ModelSpec

SIGNATURE_SIZE = 768
PATCH_SIDE = 16
GRID_SIDE = 14
# Larger images are downscaled to this side on decoding. That adds a blur which the single resize of
# the reference preprocessing does not have, and which changes the model's output. The sharpening
# kernel compensates for it.
DECODER_MAX_SIDE = 400
SHARPENING_KERNEL = np.array([-0.07, 1.14, -0.07], np.float32)
DISTANCE_SCALE = 0.47

# Image-text cosines are small. These are the medians between a photo and the name of its subject,
# and between a photo and other names.
MATCHING_COSINE = 0.15
UNRELATED_COSINE = 0.02
# Objects that only resemble the named one rarely reach this cosine. Backgrounds such as "sky" often
# stay below it too.
WEAK_MATCH_COSINE = 0.09
# A secondary label needs this fraction of the best label's cosine, which excludes related classes.
MIN_SECONDARY_LABEL_RATIO = 0.7
# The change in cosine that changes the model's own logits by about one.
COSINE_TEMPERATURE = 0.01


def build_image_inputs(rgb: Array) -> dict[str, Array]:
    """Return the image graph's input, the flattened patches of an (H, W, 3) uint8 image."""
    if max(rgb.shape[:2]) == DECODER_MAX_SIDE:
        rgb = cv2.sepFilter2D(rgb, -1, SHARPENING_KERNEL, SHARPENING_KERNEL)
    # The reference preprocessing uses Pillow's filter. OpenCV's are sharper and change the output.
    resized = Image.fromarray(rgb).resize((GRID_SIDE * PATCH_SIDE,) * 2, Image.Resampling.BILINEAR)
    grid = np.asarray(resized).reshape(GRID_SIDE, PATCH_SIDE, GRID_SIDE, PATCH_SIDE, 3)
    return {"patches": grid.swapaxes(1, 2).reshape(1, GRID_SIDE * GRID_SIDE, -1).astype(np.float32)}


def _build_image_graph(weights: Mapping[str, Array], int8: bool) -> bytes:
    from podoba_core.vision.learned.siglip2_graph import build_image_graph  # onnx is slow to import

    return build_image_graph(weights, int8)


def _build_text_graph(weights: Mapping[str, Array], int8: bool) -> bytes:
    from podoba_core.vision.learned.siglip2_graph import build_text_graph

    return build_text_graph(weights, int8)


TEXT_MODEL = ModelSpec(
    repository="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    weights_sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    graph_version=3,
    build_graph=_build_text_graph,
    build_inputs=lambda token_embeddings: {"tokens": token_embeddings[None]},
    tensor_prefix="text_model",
    tokenizer_sha256="cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
)
IMAGE_MODEL = replace(
    TEXT_MODEL,
    build_graph=_build_image_graph,
    build_inputs=build_image_inputs,
    tensor_prefix="vision_model",
    tokenizer_sha256=None,
    text_model=TEXT_MODEL,
)


def _normalize_vector(vector: Array) -> Array:
    return np.asarray(vector / np.linalg.norm(vector))


def extract_image_signature(image: Picture) -> Array:
    """Return the (768,) unit-length output of the image encoder."""
    return _normalize_vector(image.get_model_outputs(IMAGE_MODEL)[0].ravel())


def build_prompts(text: str) -> list[str]:
    """Return the sentences to encode for a query or a label, such as `grand_piano`.

    Templates such as "a photo of ..." do not improve results in English, and degrade them in
    Czech and Russian.
    """
    return [unicodedata.normalize("NFC", text).replace("_", " ")]


def build_text_signature(outputs: list[Array]) -> Array:
    """Return the unit-length mean of the text encoder's outputs for the prompts of one text."""
    unit_outputs = [_normalize_vector(output.ravel()) for output in outputs]
    return _normalize_vector(np.sum(unit_outputs, axis=0))


def compute_text_distances(cosines: Array) -> Array:
    """Convert image-text cosines to distances: near 0 for a match, about 1 for an unrelated photo.

    A softplus keeps the distances positive and strictly decreasing in the cosine.
    """
    softplus = COSINE_TEMPERATURE * np.logaddexp(
        0, (MATCHING_COSINE - cosines) / COSINE_TEMPERATURE
    )
    return np.asarray(softplus / (MATCHING_COSINE - UNRELATED_COSINE))


def compute_word_confidences(cosines: Array) -> Array:
    """Convert (images, words) cosines to confidences in 0..1, where 0.5 or more assigns the label.

    An image gets no label if its best cosine is below `WEAK_MATCH_COSINE`. Otherwise it gets every
    word within `MIN_SECONDARY_LABEL_RATIO` of the best. Rows are independent, and each preserves
    the order of its cosines.
    """
    best_cosines = cosines.max(1, keepdims=True, initial=WEAK_MATCH_COSINE)
    relative_margins = cosines - MIN_SECONDARY_LABEL_RATIO * best_cosines
    absolute_margins = (best_cosines - WEAK_MATCH_COSINE) * cosines / best_cosines
    margins = np.where(
        best_cosines > WEAK_MATCH_COSINE,
        np.minimum(relative_margins, absolute_margins),
        cosines - WEAK_MATCH_COSINE,
    )
    # The logistic function, in a form that cannot overflow.
    return np.asarray((1 + np.tanh(margins / COSINE_TEMPERATURE / 2)) / 2)


SIGLIP2 = Descriptor(
    name="siglip2",
    version=1,
    family="learned",
    summary="What the image shows, comparable with words: SigLIP 2, a 1.5 GB download",
    size=SIGNATURE_SIZE,
    extract=extract_image_signature,
    compute_distances=compute_cosine_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "cosine", DISTANCE_SCALE),
    model=IMAGE_MODEL,
)
