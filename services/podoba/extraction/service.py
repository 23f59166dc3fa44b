"""The extraction service's handlers."""

from functools import partial

from podoba.extraction.batch_extractor import BatchExtractor
from podoba.extraction.duplicates.comparison_images import ComparisonImageLoader
from podoba.extraction.duplicates.duplicate_detection import DuplicateDetector
from podoba.extraction.duplicates.pair_verification import compare_image_pair
from podoba.extraction.keypoint_reranking import KEYPOINT_MATCHERS, score_keypoint_matches
from podoba.extraction.models.runner import OnnxModelRunner
from podoba.extraction.object_checks import ObjectChecker
from podoba.extraction.originals import identify_files, render_large_preview
from podoba.extraction.scanning.handlers import resolve_scan_paths, run_scan_job
from podoba.extraction.scanning.relocation_check import check_relocation
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.rpc import descriptors, extraction
from podoba_core.contracts.rpc.relocation import CHECK_RELOCATION
from podoba_core.pipeline.pixels import decode_pixels
from podoba_core.pipeline.reranking import score_candidates
from podoba_core.pipeline.task_worker import bind_task_handler
from podoba_core.runtime.blobs import BlobLocations, BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry

MAX_QUERY_THREADS = 4


def build_handlers(settings: Settings, bus: Bus, blobs: BlobStore) -> list[Handler]:
    """Return a handler for each operation of the extraction service."""
    model_runner = OnnxModelRunner(settings, thread_count=min(settings.threads, MAX_QUERY_THREADS))
    batch_extractor = BatchExtractor(settings, bus, blobs)
    object_checker = ObjectChecker(bus, settings.lease_seconds)
    image_loader = ComparisonImageLoader(settings, blobs)
    duplicate_detector = DuplicateDetector(bus, image_loader, model_runner)

    def prepare_models(request: extraction.PrepareModelsRequest) -> EmptyMessage:
        model_runner.prepare_models(map(registry.get_descriptor_by_key, request.keys), request.load)
        return EmptyMessage()

    def describe_image(request: descriptors.DescribeRequest) -> descriptors.DescribeResponse:
        assert request.pixels
        image = decode_pixels(request.pixels)
        requested_descriptors = map(registry.get_descriptor_by_key, request.keys)
        return descriptors.DescribeResponse(
            signatures=model_runner.extract_signatures(image, requested_descriptors, request.box)
        )

    def embed_texts(request: extraction.EmbedTextRequest) -> extraction.TextEmbeddings:
        # A label that comes from a directory name may have underscores in place of spaces.
        texts = [text.replace("_", " ") for text in request.texts]
        return extraction.TextEmbeddings(signatures=model_runner.embed_texts(texts))

    def process_task_batches() -> bool:
        # One batch of each kind, so that an unreachable bucket cannot starve extraction.
        object_checker.process_task_batch()
        return batch_extractor.process_task_batch()

    return [
        bind_handler(extraction.EMBED_TEXT, embed_texts),
        *(
            bind_handler(
                descriptors.MATCH_IMAGES[matcher_name],
                partial(score_keypoint_matches, bus, image_loader, matcher_name),
            )
            for matcher_name in KEYPOINT_MATCHERS
        ),
        bind_handler(extraction.FIND_DUPLICATES, duplicate_detector.find_duplicates),
        bind_handler(extraction.VERIFY_PAIR, compare_image_pair),
        bind_handler(extraction.STAT_FILES, identify_files),
        bind_handler(extraction.RENDER_PREVIEW, partial(render_large_preview, blobs, settings)),
        bind_handler(extraction.PREPARE_MODELS, prepare_models),
        bind_handler(descriptors.DESCRIBE["extraction"], describe_image),
        bind_handler(descriptors.SCORE["extraction"], partial(score_candidates, bus)),
        bind_handler(extraction.RESOLVE_PATHS, resolve_scan_paths),
        bind_handler(CHECK_RELOCATION, partial(check_relocation, bus)),
        bind_handler(extraction.SCAN, partial(run_scan_job, bus, BlobLocations(settings))),
        bind_task_handler(
            "extraction",
            settings,
            bus,
            blobs,
            process_task_batches,
            supplied_analyzers={"copies": duplicate_detector.analyze_records},
        ),
    ]
