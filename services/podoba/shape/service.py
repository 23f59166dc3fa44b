"""Request handlers of the shape service.

The service never reads the pixels of a stored image, only its region and silhouette signatures.
"""

from functools import cache, partial

import numpy as np

from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import shape, tasks
from podoba_core.contracts.rpc.descriptors import (
    DESCRIBE,
    SCORE,
    DescribeRequest,
    DescribeResponse,
    Pixels,
)
from podoba_core.media.codec import encode_jpeg
from podoba_core.pipeline.extraction_worker import Extractor, run_extraction_batch
from podoba_core.pipeline.pixels import decode_pixels
from podoba_core.pipeline.query_extraction import extract_packed_signatures
from podoba_core.pipeline.reranking import score_candidates
from podoba_core.pipeline.signatures import fetch_signatures
from podoba_core.pipeline.task_worker import bind_task_handler
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture
from podoba_core.vision.shape.silhouette import SILHOUETTE, pack_silhouette_mask
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.visualization import draw_correspondence
from podoba_core.vision.sketch.color_blobs import COLOR_BLOBS
from podoba_core.vision.sketch.edges import EDGES
from podoba_core.vision.sketch.interpretation import Sketch

BATCH_CLAIM = tasks.ClaimRequest(kind="shape", limit=128)


def _derive_signatures(
    source_signatures: dict[str, bytes], descriptors: list[Descriptor]
) -> dict[str, bytes]:
    """Return the packed signatures of `descriptors`, computed from those that they derive from."""
    empty_image = Picture(np.zeros((0, 0, 3), np.uint8), signatures=source_signatures)
    return extract_packed_signatures(empty_image, descriptors)


def _describe_query(request: DescribeRequest) -> DescribeResponse:
    descriptors = [
        registry.get_descriptor_by_key(descriptor_key) for descriptor_key in request.keys
    ]
    return DescribeResponse(signatures=_derive_signatures(request.source_signatures, descriptors))


def _describe_sketch(pixels: Pixels) -> shape.SketchSignatures:
    """Return the sketch's kind and signatures. An open sketch has an empty silhouette."""
    sketch = Sketch.from_image(decode_pixels(pixels))
    signatures = {
        descriptor.key: descriptor.pack(sketch.extract_signature(descriptor.name))
        for descriptor in (EDGES, COLOR_BLOBS)
    }
    mask = np.zeros((1, 1), bool) if sketch.silhouette_mask is None else sketch.silhouette_mask
    return shape.SketchSignatures(
        kind=sketch.kind, signatures=signatures | pack_silhouette_mask(mask)
    )


def _draw_alignment(request: shape.SilhouettePair) -> shape.AlignmentDrawing:
    """Draw the matched points of two silhouettes, neither of which may be empty."""
    left, right = map(Silhouette.from_signature, SILHOUETTE.unpack([request.a, request.b]))
    assert left
    assert right
    return shape.AlignmentDrawing(jpeg=encode_jpeg(draw_correspondence(left, right)))


def _build_extractor(bus: Bus, collection_name: str, batch: tasks.Batch) -> Extractor:
    """Return an extractor that fetches the source signatures for the whole batch at once."""

    @cache
    def fetch_batch_signatures(descriptor_keys: frozenset[str]) -> dict[str, dict[str, bytes]]:
        generations = [record.generation for record in batch.records]
        return fetch_signatures(
            bus, collection_name, generations, descriptor_keys, "bulk", by_generation=True
        )

    def extract_record(record: Record, descriptors: list[Descriptor]) -> tasks.ExtractionResult:
        source_keys = frozenset(
            descriptor.derived_from.key for descriptor in descriptors if descriptor.derived_from
        )
        source_signatures = fetch_batch_signatures(source_keys).get(record.generation)
        if source_signatures is None:
            raise NotFound(
                f"the image's source signatures are not stored: {', '.join(sorted(source_keys))}"
            )
        signatures = _derive_signatures(source_signatures, descriptors)
        return tasks.ExtractionResult(generation=record.generation, signatures=signatures)

    return extract_record


def build_handlers(settings: Settings, bus: Bus, blobs: BlobStore) -> list[Handler]:
    """Return the handlers of all operations of the shape service."""

    def extract_batch() -> bool:
        build_extractor = partial(_build_extractor, bus)
        return run_extraction_batch(bus, BATCH_CLAIM, settings.lease_seconds, build_extractor)

    return [
        bind_handler(DESCRIBE["shape"], _describe_query),
        bind_handler(SCORE["shape"], partial(score_candidates, bus)),
        bind_handler(shape.DESCRIBE_SKETCH, _describe_sketch),
        bind_handler(shape.DRAW_ALIGNMENT, _draw_alignment),
        bind_task_handler("shape", settings, bus, blobs, extract_batch),
    ]
