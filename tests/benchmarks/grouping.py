"""Benchmark how the duration of duplicate detection grows with the size of the collection."""

from tests.benchmarks.blended_images import write_blended_images
from tests.benchmarks.common import measure_seconds, print_table
from tests.support.processes import run_cli

IMAGE_COUNTS = (500, 5_000)


def measure_grouping_times(data_directory, work_directory):
    """Yield, for each size, the seconds of a first run, their growth, and those of a second run."""
    previous_seconds = None
    for image_count in IMAGE_COUNTS:
        image_directory = work_directory / f"images-{image_count}"
        library_directory = work_directory / f"library-{image_count}"
        write_blended_images(data_directory, image_count, image_directory)
        run_cli("index", image_directory, "--profile", "fast", library=library_directory)
        seconds = measure_seconds(run_cli, "duplicates", library=library_directory)
        rerun_seconds = measure_seconds(run_cli, "duplicates", library=library_directory)
        growth = f"{seconds / previous_seconds:.1f}x" if previous_seconds else ""
        yield f"{image_count:,}", f"{seconds:.1f}", growth, f"{rerun_seconds:.1f}"
        previous_seconds = seconds


def main(data_directory, work_directory):
    rows = measure_grouping_times(data_directory, work_directory)
    print_table("Grouping, `fast`", ("images", "seconds", "growth", "second run, s"), rows)
