"""The podoba command with fault injection. A file in the directory $FAULTS enables each fault.

=============== =====================================================================
File name       Effect
=============== =====================================================================
poison          Extraction kills its process on an image with "poison" in its source.
poison-check    Duplicate detection does the same.
hold            Extraction blocks.
hold-check      Duplicate detection blocks.
hold-labels     Label prediction blocks.
hold-templates  Template matching blocks.
hold-regions    Segmentation blocks.
slow-rerank     Re-ranking in the extraction service is delayed.
twice           Every message is published twice.
upgraded        The process starts with a second version of the descriptor "bic".
=============== =====================================================================

A process that blocks creates the file `in-NAME`, and continues when the file NAME is deleted.
"""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from podoba.annotation import service as annotation_service
from podoba.cli.main import main
from podoba.extraction import batch_extractor
from podoba.extraction import service as extraction_service
from podoba.extraction.duplicates.duplicate_detection import DuplicateDetector
from podoba.feedback import template_matching
from podoba.segmentation import service as segmentation_service
from podoba_core.runtime.celery_bus import CeleryBus
from podoba_core.vision import registry
from podoba_core.vision.color.bic import BIC

POLL_INTERVAL_SECONDS = 0.05
# Makes an import last long enough for a test to interrupt it.
READ_DELAY_SECONDS = 0.04
RERANK_DELAY_SECONDS = 1.5


def is_fault_enabled(fault):
    return Path(os.environ["FAULTS"], fault).exists()


def block_while_enabled(fault):
    while is_fault_enabled(fault):
        Path(os.environ["FAULTS"], f"in-{fault}").touch()
        time.sleep(POLL_INTERVAL_SECONDS)


def kill_if_poisoned(fault, record):
    if is_fault_enabled(fault) and "poison" in record.source:
        os.kill(os.getpid(), signal.SIGKILL)


def call_before(target, attribute, hook):
    """Patch the function `attribute` of `target` to first call `hook` with its arguments."""
    original = getattr(target, attribute)

    def call_with_hook(*arguments, **options):
        hook(*arguments, **options)
        return original(*arguments, **options)

    patch.object(target, attribute, call_with_hook).start()


def inject_read_faults(record, *_, **__):
    kill_if_poisoned("poison", record)
    block_while_enabled("hold")
    time.sleep(READ_DELAY_SECONDS)


def inject_duplicate_check_faults(_detector, _collection, record):
    block_while_enabled("hold-check")
    kill_if_poisoned("poison-check", record)


def delay_reranking(*_, **__):
    if is_fault_enabled("slow-rerank"):
        time.sleep(RERANK_DELAY_SECONDS)


def install_faults():
    publish = CeleryBus._publish

    def publish_duplicate(*arguments, **options):
        if is_fault_enabled("twice"):
            publish(*arguments, **options)

    call_before(batch_extractor, "read_original", inject_read_faults)
    call_before(DuplicateDetector, "_check_record", inject_duplicate_check_faults)
    call_before(extraction_service, "score_candidates", delay_reranking)
    call_before(CeleryBus, "_publish", publish_duplicate)
    for module, attribute, fault in (
        (annotation_service, "fetch_features", "hold-labels"),
        (template_matching, "fetch_features", "hold-templates"),
        (segmentation_service, "decode_rgb", "hold-regions"),
    ):
        call_before(module, attribute, lambda *_, fault=fault, **__: block_while_enabled(fault))
    if is_fault_enabled("upgraded"):
        # It has the size of version 1, so mixing the two gives wrong distances, not an error.
        registry.DESCRIPTORS.append(
            replace(BIC, version=2, extract=lambda image: 2 * BIC.extract(image)[::-1])
        )


if __name__ == "__main__":
    install_faults()
    main()
