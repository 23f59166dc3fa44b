"""Benchmark each labeling method on caltech and msrc, through `podoba eval`."""

from podoba_core.vision.labels.learners import LEARNERS
from tests.benchmarks.common import print_table
from tests.support.processes import run_cli_json

# The options of `podoba eval`, by the text that follows the method's name in the table.
OPTIONS_BY_ROW_SUFFIX = {
    "": ["--method", ",".join(LEARNERS)],
    ", `--profile fast`": ["--profile", "fast"],
    " by `gist`": ["--profile", "fast", "--method", "transfer", "--using", "gist"],
    " by `fuzzy-lab`": ["--profile", "fast", "--method", "transfer", "--using", "fuzzy-lab"],
}
METRICS_BY_DATASET = {
    "caltech": ("precision", "recall", "unknown_labelled"),
    "msrc": ("f1", "macro_f1", "right_per_image"),
}


def evaluate_labelers(data_directory):
    """Yield a table row for each method and set of options, with the metrics of both datasets."""
    for row_suffix, options in OPTIONS_BY_ROW_SUFFIX.items():
        results_per_dataset = [
            run_cli_json("eval", data_directory / dataset_name, "--task", "labels", *options)
            for dataset_name in METRICS_BY_DATASET
        ]
        for method_results in zip(*results_per_dataset, strict=True):
            row = [f"`{method_results[0]['method']}`{row_suffix}"]
            for result, metrics in zip(method_results, METRICS_BY_DATASET.values(), strict=True):
                row += [f"{result[metric]:.3f}" for metric in metrics]
            yield row


def main(data_directory, work_directory):
    metric_columns = [
        f"{dataset_name} {metric.replace('_', ' ')}"
        for dataset_name, metrics in METRICS_BY_DATASET.items()
        for metric in metrics
    ]
    print_table("Labels", ["", *metric_columns], evaluate_labelers(data_directory))
