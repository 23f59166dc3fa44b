"""The handler that segments one image and returns its regions as data and as images."""

import cv2
import numpy as np

from podoba_core.contracts.api.regions import DEFAULT_SEGMENTER, Region, Segmentation
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc.segmentation import SegmentThumbnailRequest
from podoba_core.media.codec import decode_rgb, encode_jpeg, encode_png
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import classify_colors
from podoba_core.vision.ontology.concepts import find_region_concepts
from podoba_core.vision.ontology.words import find_region_words
from podoba_core.vision.resize import convert_box_to_pixels
from podoba_core.vision.segment.overlay import draw_segmentation_overlay
from podoba_core.vision.segment.regions import (
    Regions,
    compute_default_labels,
    measure_regions,
    relabel_by_area,
)
from podoba_core.vision.segment.segmenters import SEGMENTERS


def _build_region_models(
    regions: Regions, image_size: tuple[int, int], custom_concepts: dict[str, str]
) -> list[Region]:
    """Convert `regions` to API models: numbered from 1, in pixels of `image_size`."""
    words = find_region_words(regions)
    concepts = find_region_concepts(regions, custom_concepts)
    rgb = cv2.cvtColor(regions.color[None].astype(np.float32), cv2.COLOR_Lab2RGB)[0]
    colors = np.rint(rgb.clip(0, 1) * 255).astype(np.uint8)

    def convert_to_pixels(points: Array) -> Array:
        return np.asarray(np.rint(points * image_size), int)

    return [
        Region(
            number=index + 1,
            weight=round(float(regions.weight[index]), 4),
            color=f"#{colors[index].tobytes().hex()}",
            color_name=color_name,
            words=words[index],
            concepts=concepts[index],
            texture=[round(value, 3) for value in regions.texture[index].tolist()],
            box=convert_box_to_pixels(regions.box[index].tolist(), image_size),
            centroid=convert_to_pixels(regions.centroid[index]).tolist(),
            outline=convert_to_pixels(regions.outline[index]).tolist(),
            touches=(np.flatnonzero(regions.touches[index]) + 1).tolist(),
        )
        for index, color_name in enumerate(classify_colors(regions.color))
    ]


def segment_thumbnail(request: SegmentThumbnailRequest) -> Segmentation:
    """Segment the request's thumbnail, and report the regions in the original image's pixels."""
    if request.method not in SEGMENTERS:
        raise Invalid(f"unknown segmenter {request.method!r}; choose from {', '.join(SEGMENTERS)}")
    rgb = decode_rgb(request.thumbnail)
    if request.method == DEFAULT_SEGMENTER:
        # The numbering must match the stored signature, to which region queries refer.
        labels = compute_default_labels(rgb)
    else:
        labels = relabel_by_area(SEGMENTERS[request.method].segment(rgb))
    regions = measure_regions(rgb, labels)
    width, height = request.original_size
    return Segmentation(
        query=request.query,
        method=request.method,
        width=width,
        height=height,
        regions=_build_region_models(regions, request.original_size, request.concepts),
        overlay=encode_jpeg(draw_segmentation_overlay(rgb, labels)) if request.overlay else None,
        labels=encode_png((labels + 1).astype(np.uint16)) if request.labels else None,
    )
