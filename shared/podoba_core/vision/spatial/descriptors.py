"""The `relations` descriptor, which stores a region layout, and its six matching variants."""

from dataclasses import replace

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import compute_name_memberships
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.segment.regions import Regions
from podoba_core.vision.spatial import (
    be_string,
    bounding_boxes,
    context,
    string_2d,
    virtual_image,
    walkthroughs,
)
from podoba_core.vision.spatial.embedding import EMBEDDING_SIZE, embed_layouts
from podoba_core.vision.spatial.layout import (
    MAX_SYMBOLS,
    QUANTIZATION_STEP,
    SIGNATURE_SIZE,
    compute_topological_relations,
    encode_layout,
)
from podoba_core.vision.spatial.matching import LayoutMatcher


def _extract_layout(image: Picture) -> Array:
    """Derive the layout of the `MAX_SYMBOLS` largest regions from the `regions` signature."""
    regions = Regions.from_signature(REGIONS.extract_quantized(image))
    largest = slice(MAX_SYMBOLS)
    return encode_layout(
        compute_name_memberships(regions.color[largest]),
        regions.weight[largest],
        regions.box[largest],
        regions.centroid[largest],
        compute_topological_relations(regions.outline[largest], regions.touches[largest, largest]),
    )


RELATIONS = Descriptor(
    name="relations",
    version=1,  # Must also change when the version of `REGIONS` does.
    family="spatial",
    summary="Regions' colour names and how they lie towards each other",
    size=SIGNATURE_SIZE,
    extract=_extract_layout,
    compute_distances=virtual_image.MATCHER.compute_distances,
    distance_scale=0.82,
    embedding=Embedding(EMBEDDING_SIZE, "cosine", 0.38, embed_layouts),
    quantization_step=QUANTIZATION_STEP,
    is_variable_length=True,
    source="signature",
    derived_from=REGIONS,
    locate_matches=virtual_image.MATCHER.locate_matches,
)


def _build_variant(
    name: str, matcher: LayoutMatcher, distance_scale: float, summary: str
) -> Descriptor:
    """Return a descriptor that compares stored `relations` signatures with `matcher`."""
    return replace(
        RELATIONS,
        name=name,
        variant_of=RELATIONS.name,
        summary=summary,
        compute_distances=matcher.compute_distances,
        distance_scale=distance_scale,
        embedding=None,
        locate_matches=matcher.locate_matches,
    )


SPATIAL_VARIANTS = (
    _build_variant(
        "2d-string", string_2d.MATCHER, 0.83, "The order of regions' centroids on each axis"
    ),
    _build_variant(
        "be-string", be_string.MATCHER, 0.88, "The order of regions' edges on each axis"
    ),
    _build_variant(
        "spatial-context", context.MATCHER, 0.84, "Left, right, above, below, touching and in front"
    ),
    _build_variant(
        "virtual-image",
        virtual_image.MATCHER,
        RELATIONS.distance_scale,
        "Interval relations of regions on each axis",
    ),
    _build_variant(
        "bounding-boxes", bounding_boxes.MATCHER, 0.85, "Where regions' boxes and centroids lie"
    ),
    _build_variant(
        "walkthroughs",
        walkthroughs.MATCHER,
        0.85,
        "The directions from one region's points to another's",
    ),
)
