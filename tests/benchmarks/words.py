"""Benchmark text search with SigLIP 2 on caltech's test images, against transformers."""

import numpy as np

from podoba import Library
from podoba_core.vision.learned.siglip2 import SIGLIP2
from tests.benchmarks.common import (
    list_image_files,
    load_stored_signatures,
    measure_seconds,
    print_table,
    run_baseline,
    write_distinct_copies,
)
from tests.support.processes import run_cli

WARMUP_IMAGE_COUNT = 8
TEXT_INDEX_OPTIONS = ("--profile", "fast", "--with", "text", "--labels-from-folders")


def compute_baseline_cosines(library, image_paths, baseline_vectors):
    """Return the cosine between each image's stored embedding and its row of `baseline_vectors`."""
    images, packed_signatures = load_stored_signatures(library, SIGLIP2)
    packed_by_source = {
        image.source: packed for image, packed in zip(images, packed_signatures, strict=True)
    }
    unit_vectors = SIGLIP2.unpack([packed_by_source[str(path.resolve())] for path in image_paths])
    return (unit_vectors * baseline_vectors).sum(1) / np.linalg.norm(baseline_vectors, axis=1)


def measure_weak_fraction(library, texts):
    """Return the fraction of hits that are flagged as weak, over a search by each of `texts`."""
    return np.mean([hit.weak for text in texts for hit in library.search(text=text).hits])


def main(data_directory, work_directory):
    image_directory = data_directory / "caltech/test"
    library_directory = work_directory / "library"
    vectors_path = work_directory / "vectors.npy"
    image_paths = list_image_files(image_directory)
    present_classes = [path.name for path in image_directory.iterdir()]
    absent_classes = [path.name for path in (data_directory / "caltech/unknown").iterdir()]

    warmup_directory = work_directory / "warmup"
    write_distinct_copies(image_paths, WARMUP_IMAGE_COUNT, warmup_directory)
    run_baseline("plain_siglip", warmup_directory)
    run_cli(
        "index", warmup_directory, *TEXT_INDEX_OPTIONS, library=work_directory / "warmup-library"
    )
    baseline_rate = len(image_paths) / measure_seconds(
        run_baseline, "plain_siglip", image_directory, vectors_path
    )
    podoba_rate = len(image_paths) / measure_seconds(
        run_cli, "index", image_directory, *TEXT_INDEX_OPTIONS, library=library_directory
    )

    with Library(library_directory) as library:
        cosines = compute_baseline_cosines(library, image_paths, np.load(vectors_path))
        search_metrics = library.assess("words", k=10).figures
        label_metrics = library.assess("labels", words=present_classes).figures
        present_weak_fraction = measure_weak_fraction(library, present_classes)
        absent_weak_fraction = measure_weak_fraction(library, absent_classes)
    summary = {
        "Images/s: transformers; Podoba; ratio": (
            f"{baseline_rate:.1f}; {podoba_rate:.1f}; {podoba_rate / baseline_rate:.1f}x"
        ),
        "Cosine to transformers: mean; lowest": f"{cosines.mean():.4f}; {cosines.min():.4f}",
        "By class name: P@10; mAP": (
            f"{search_metrics['precision_at_10']:.3f}; {search_metrics['map']:.3f}"
        ),
        "Hits marked weak: for a class that is there; that is not": (
            f"{present_weak_fraction:.0%}; {absent_weak_fraction:.0%}"
        ),
        "Word labels: precision; recall": (
            f"{label_metrics['precision']:.3f}; {label_metrics['recall']:.3f}"
        ),
    }
    print_table("Words", ("", ""), summary.items())
