"""The request handlers of the segmentation service, which reads thumbnails but never originals."""

from contextlib import suppress
from functools import partial

from podoba.segmentation.segment_handler import segment_thumbnail
from podoba_core.contracts.api.plans import CHOSEN_REGIONS, WINDOWS
from podoba_core.contracts.documents.records import Record, build_thumbnail_key
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import descriptors, segmentation, tasks
from podoba_core.media.codec import decode_rgb
from podoba_core.pipeline.extraction_worker import run_extraction_batch
from podoba_core.pipeline.pixels import decode_pixels, encode_pixels
from podoba_core.pipeline.query_extraction import extract_packed_signatures
from podoba_core.pipeline.reranking import build_scores, score_candidates
from podoba_core.pipeline.signatures import fetch_candidate_records, fetch_signatures
from podoba_core.pipeline.task_worker import bind_task_handler
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture
from podoba_core.vision.segment.foreground import isolate_foreground
from podoba_core.vision.segment.query import RegionQuery
from podoba_core.vision.segment.sliding_window import MAX_MATCH_DISTANCE, WindowMatcher

BATCH_CLAIM = tasks.ClaimRequest(kind="segmentation", limit=64)


def _describe_image(request: descriptors.DescribeRequest) -> descriptors.DescribeResponse:
    assert request.pixels
    signatures = extract_packed_signatures(
        decode_pixels(request.pixels), map(registry.get_descriptor_by_key, request.keys)
    )
    return descriptors.DescribeResponse(signatures=signatures)


def _extract_foreground(request: segmentation.BoxedImage) -> segmentation.BoxedImage:
    image, box = isolate_foreground(decode_pixels(request.pixels), request.box)
    return segmentation.BoxedImage(pixels=encode_pixels(image), box=box)


def _match_regions(bus: Bus, request: descriptors.MatchRegionsRequest) -> descriptors.Scores:
    """Score the candidates' stored signatures against a region query."""
    signatures_by_id = fetch_signatures(bus, request.collection, request.ids, [request.key])
    if not signatures_by_id:
        return build_scores(request.ids, [], {CHOSEN_REGIONS: []})
    packed_candidates = [packed[request.key] for packed in signatures_by_id.values()]
    descriptor = registry.get_descriptor_by_key(request.key)
    signatures = descriptor.unpack([request.signature, *packed_candidates])
    query = RegionQuery.parse(request.regions, request.weights)
    distances, boxes = query.compute_distances(signatures[0], signatures[1:])
    return build_scores(request.ids, signatures_by_id, {CHOSEN_REGIONS: distances}, boxes)


def build_handlers(settings: Settings, bus: Bus, blobs: BlobStore) -> list[Handler]:
    """Return the service's handlers, one per operation."""

    def load_thumbnail(collection_name: str, record: Record) -> Array:
        return decode_rgb(blobs.get(build_thumbnail_key(collection_name, record.generation)))

    def extract_signatures(
        collection_name: str, record: Record, missing_descriptors: list[Descriptor]
    ) -> tasks.ExtractionResult:
        image = Picture(load_thumbnail(collection_name, record))
        signatures = extract_packed_signatures(image, missing_descriptors)
        return tasks.ExtractionResult(generation=record.generation, signatures=signatures)

    def extract_batch() -> bool:
        return run_extraction_batch(
            bus,
            BATCH_CLAIM,
            settings.lease_seconds,
            lambda collection_name, _: partial(extract_signatures, collection_name),
        )

    def match_windows(request: descriptors.MatchImagesRequest) -> descriptors.Scores:
        """Locate the query, an encoded image or a stored image's id, in each candidate."""
        records = fetch_candidate_records(bus, request)
        matches = {}
        if records:
            if isinstance(request.query, bytes):
                template = decode_rgb(request.query)
            else:
                template = load_thumbnail(request.collection, records[request.query])
            matcher = WindowMatcher(template)
            for image_id in records.keys() & request.ids:
                with suppress(NotFound):  # A candidate without a thumbnail gets no score.
                    thumbnail = load_thumbnail(request.collection, records[image_id])
                    matches[image_id] = matcher.find_best_window(thumbnail)
        distances = [distance for distance, _ in matches.values()]
        boxes = [box for _, box in matches.values()]
        scores = build_scores(request.ids, matches, {WINDOWS: distances}, boxes)
        return scores.model_copy(update={"max_reliable_distance": MAX_MATCH_DISTANCE})

    return [
        bind_handler(descriptors.DESCRIBE["segmentation"], _describe_image),
        bind_handler(descriptors.SCORE["segmentation"], partial(score_candidates, bus)),
        bind_handler(descriptors.MATCH_REGIONS, partial(_match_regions, bus)),
        bind_handler(descriptors.MATCH_IMAGES[WINDOWS], match_windows),
        bind_handler(segmentation.SEGMENT, segment_thumbnail),
        bind_handler(segmentation.ISOLATE_FOREGROUND, _extract_foreground),
        bind_task_handler("segmentation", settings, bus, blobs, extract_batch),
    ]
