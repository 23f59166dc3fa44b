"""Run benchmark suites: python -m tests.benchmarks DATA_DIRECTORY [SUITE ...]"""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = (
    "quality",
    "copies",
    "grouping",
    "labels",
    "words",
    "feedback",
    "segmenters",
    "boxes",
    "shapes",
    "sketches",
    "catalogue",
    "indexing",
    "memory",
    "many_collections",
    "rescan",
    "page",
    "features",
    "cluster",
    "overload",
    "scale",
    "soak",
    "install",
)


def main():
    # Set before a suite imports NumPy or OpenCV, which read them when they are loaded.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    data_directory = Path(sys.argv[1]).resolve()
    selected_suites = sys.argv[2:] or SUITES
    if unknown_suites := set(selected_suites) - set(SUITES):
        sys.exit(f"unknown benchmark {min(unknown_suites)}; choose from {', '.join(SUITES)}")
    if not (data_directory / "corel1k").is_dir():
        sys.exit(
            f"{data_directory} has no corel1k directory; docs/benchmarks.md lists the datasets"
        )
    for suite_name in selected_suites:
        suite = import_module(f"tests.benchmarks.{suite_name}")
        with tempfile.TemporaryDirectory(prefix="podoba-bench-") as work_directory:
            suite.main(data_directory, Path(work_directory))


if __name__ == "__main__":
    main()
