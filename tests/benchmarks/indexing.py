"""Benchmark `podoba index` against DINOv2 in transformers, and against pHash.

The times are those of whole commands, including start-up, with the models already cached.
"""

from tests.benchmarks.common import (
    list_image_files,
    measure_seconds,
    print_table,
    run_baseline,
    write_distinct_copies,
)
from tests.support.processes import run_cli_json

WARMUP_IMAGE_COUNT = 8
CAMERA_IMAGE_COUNT = 500
INDEX_OPTIONS = {
    "standard": ["--profile", "standard"],
    "no regions": ["--profile", "fast", "--with", "dinov2,dinov2-patches"],
    "fast": ["--profile", "fast"],
}
COLUMNS = (
    "",
    "plain stack",
    "`standard`",
    "ratio",
    "regions add",
    "pHash",
    "`fast`",
    "ratio",
    "second run",
)


def measure_indexing_rates(image_directory, work_directory):
    """Return the table row for the images in `image_directory`."""
    image_count = len(list_image_files(image_directory))

    def index_images(configuration):
        library_directory = work_directory / f"{image_directory.name}-{configuration}"
        (summary,) = run_cli_json(
            "index", image_directory, *INDEX_OPTIONS[configuration], library=library_directory
        )
        assert summary["added"] + summary["unchanged"] == image_count

    baseline_rate = image_count / measure_seconds(run_baseline, "plain_stack", image_directory)
    phash_rate = image_count / measure_seconds(run_baseline, "parallel_hashes", image_directory)
    standard_rate = image_count / measure_seconds(index_images, "standard")
    no_regions_rate = image_count / measure_seconds(index_images, "no regions")
    fast_rate = image_count / measure_seconds(index_images, "fast")
    rescan_seconds = measure_seconds(index_images, "standard")
    return (
        image_directory.name,
        f"{baseline_rate:.1f}",
        f"{standard_rate:.1f}",
        f"{standard_rate / baseline_rate:.1f}x",
        f"{no_regions_rate / standard_rate - 1:.0%}",
        f"{phash_rate:.0f}",
        f"{fast_rate:.0f}",
        f"{fast_rate / phash_rate:.1f}x",
        f"{rescan_seconds:.1f} s",
    )


def main(data_directory, work_directory):
    corel_directory = data_directory / "corel1k"
    warmup_directory = write_distinct_copies(
        list_image_files(corel_directory), WARMUP_IMAGE_COUNT, work_directory / "warmup"
    )
    run_baseline("plain_stack", warmup_directory)
    run_baseline("parallel_hashes", warmup_directory)
    run_cli_json("index", warmup_directory, library=work_directory / "warmup-library")

    camera_directory = write_distinct_copies(
        list_image_files(data_directory / "camera"), CAMERA_IMAGE_COUNT, work_directory / "camera"
    )
    rows = (
        measure_indexing_rates(image_directory, work_directory)
        for image_directory in (corel_directory, camera_directory)
    )
    print_table("Indexing, images/s", COLUMNS, rows)
