"""The `silhouette` descriptor, and helpers for defining the descriptors derived from it."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, ShapeTransformation
from podoba_core.vision.image import Picture
from podoba_core.vision.shape.silhouette_extraction import extract_silhouette_mask
from podoba_core.vision.shape.silhouette_geometry import SIGNATURE_SIZE, Silhouette

NO_SHAPE_MESSAGE = (
    "has no usable shape: expected a silhouette, or an object on a transparent or plain "
    "background; in a photo, select the object with a box or by its regions"
)
# The indexable descriptor that retrieves candidates for those that can only re-rank.
RETRIEVAL_DESCRIPTOR_NAME = "shape-vector"
POSE_AND_NOISE_INVARIANCES: tuple[ShapeTransformation, ...] = (
    "shift",
    "scale",
    "rotation",
    "mirror",
    "start",
    "noise",
)
_OVERLAP_MASK_SIZE_PIXELS = 48


def encode_silhouette_mask(mask: Array) -> Array:
    """Return the `silhouette` signature of an (H, W) bool mask, or zeros if it is empty."""
    silhouette = Silhouette.from_mask(mask)
    return silhouette.to_signature() if silhouette else np.zeros(SIGNATURE_SIZE, np.float32)


def _render_flat_masks(signatures: Array) -> Array:
    """Return one flattened float32 mask per nonempty signature."""
    flat_masks = [
        silhouette.render_mask(_OVERLAP_MASK_SIZE_PIXELS).ravel()
        for silhouette in map(Silhouette.from_signature, signatures)
        if silhouette
    ]
    return np.array(flat_masks, np.float32)


def _compute_jaccard_distances(queries: Array, candidates: Array) -> Array:
    """Return (m, n) values of 1 minus the intersection over union of the rendered masks."""
    query_masks, candidate_masks = _render_flat_masks(queries), _render_flat_masks(candidates)
    intersections = query_masks @ candidate_masks.T
    unions = query_masks.sum(1)[:, None] + candidate_masks.sum(1) - intersections
    return np.asarray(1 - intersections / unions)


SILHOUETTE = Descriptor(
    name="silhouette",
    version=1,
    family="shape",
    summary="The figure's parts and holes, compared by their overlap",
    size=SIGNATURE_SIZE,
    extract=lambda image: encode_silhouette_mask(extract_silhouette_mask(image)),
    compute_distances=_compute_jaccard_distances,
    distance_scale=0.65,
    is_variable_length=True,
    retrieved_by=RETRIEVAL_DESCRIPTOR_NAME,
    empty_reason=NO_SHAPE_MESSAGE,
    invariant_to=("shift", "scale", "start", "noise"),
)


def pack_silhouette_mask(mask: Array) -> dict[str, bytes]:
    """Return the `Picture.signatures` entry that makes an (H, W) bool mask the silhouette."""
    return {SILHOUETTE.key: SILHOUETTE.pack(encode_silhouette_mask(mask))}


@lru_cache(maxsize=8)  # The descriptors of an image share one instance and its cached contour.
def _unpack_silhouette(packed: bytes) -> Silhouette | None:
    return Silhouette.from_signature(SILHOUETTE.unpack([packed])[0])


def load_silhouette(image: Picture) -> Silhouette | None:
    """Return the image's silhouette, extracting it if necessary, or None if it has none."""
    return _unpack_silhouette(SILHOUETTE.extract_packed(image))


def pad_signature(rows: Array, row_count: int) -> Array:
    """Pad a (k, c) table with zeros to `row_count` rows, and flatten it."""
    return np.pad(rows, ((0, row_count - len(rows)), (0, 0))).ravel()


def build_shape_extractor(
    extract_signature: Callable[[Silhouette], Array],
) -> Callable[[Picture], Array]:
    """Wrap a function of a silhouette for use as `Descriptor.extract`.

    For an image without a silhouette, the wrapper returns a single zero: the empty signature.
    """

    def extract_from_image(image: Picture) -> Array:
        silhouette = load_silhouette(image)
        return extract_signature(silhouette) if silhouette else np.zeros(1, np.float32)

    return extract_from_image


# `Descriptor` with the defaults that all descriptors derived from the silhouette share.
build_shape_descriptor = partial(
    Descriptor,
    family="shape",
    is_variable_length=True,
    source="signature",
    is_jit_compiled=True,
    derived_from=SILHOUETTE,
    retrieved_by=RETRIEVAL_DESCRIPTOR_NAME,
    empty_reason=NO_SHAPE_MESSAGE,
    invariant_to=POSE_AND_NOISE_INVARIANCES,
)
