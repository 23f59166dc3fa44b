"""Fit the network of the `watershed-merge` segmenter, and rewrite its `merge_weights.py`.

    python -m tests.benchmarks.fit_merge_weights DATA/bsds

Only the odd images, sorted by name, are read. The first pass merges by a plain rule; each later
one merges by the last network, so that the examples are the pairs that it will really meet.
"""

import sys
import textwrap
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from podoba_core.vision.resize import resize_image
from podoba_core.vision.segment import merge_weights
from podoba_core.vision.segment.pixel_features import compute_group_sums
from podoba_core.vision.segment.watershed_merge import (
    HISTOGRAM_COUNT,
    build_superpixel_graph,
    extract_pair_features,
    predict_boundary_log_odds,
)
from tests.benchmarks.common import list_image_files
from tests.support.images import decode_content

PASS_COUNT, HIDDEN_UNIT_COUNT = 3, 16
STEP_COUNT, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 5000, 256, 0.01, 0.01
MAX_MERGE_LOG_ODDS = (
    2.0  # log odds up to which merging goes on, to meet pairs that should stay apart
)
SUBSAMPLING_AREA_THRESHOLD = (
    3e-4  # pairs whose areas' product is less are so many that a sample will do
)
AREA_EXPONENT = 0.45

MODULE_TEMPLATE = '''"""The network of `watershed_merge`, fitted to 50 of BSDS500's validation photos.

Written by `tests/benchmarks/fit_merge_weights.py`.
"""

import numpy as np

_HIDDEN = """
{}
"""
_OUTPUT = """
{}
"""

OUTPUT = np.array(_OUTPUT.split(), np.float32)
HIDDEN = np.array(_HIDDEN.split(), np.float32).reshape(-1, len(OUTPUT) - 1)
'''


def augment_image(image):
    """The photo, its mirror image and two enlarged corners; the same for a label map."""
    height, width = image.shape[:2]
    yield image
    yield image[:, ::-1].copy()
    yield image[: round(0.8 * height), : round(0.8 * width)]
    yield image[round(0.2 * height) :, round(0.2 * width) :]


def load_training_graphs(folder):
    """Superpixel graphs, each with (superpixels, segments) overlaps for every person."""
    for path in list_image_files(folder / "images")[::2]:
        rgb = decode_content(path.read_bytes()).image.rgb
        drawn = sorted((folder / "segments").glob(f"{path.stem}-*.png"))
        truths = [augment_image(np.array(Image.open(each))) for each in drawn]
        for view, *people in zip(augment_image(rgb), *truths, strict=True):
            labels, graph = build_superpixel_graph(resize_image(view, *rgb.shape[1::-1]))
            overlaps = []
            for truth in people:
                truth = cv2.resize(truth, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
                overlaps.append(np.zeros((labels.max() + 1, int(truth.max()) + 1), np.float32))
                np.add.at(overlaps[-1], (labels, truth), 1)
            yield graph, np.hstack(overlaps), len(people)


def collect_training_pairs(start, overlaps, people, layers, random):
    """Rows of cues, then the share of pixel pairs that people part, then a weight."""
    rows, before = [], [[]]

    def cost(graph):
        inputs = extract_pair_features(graph)
        shares = compute_group_sums(graph.label_to_region, overlaps) / graph.areas[:, None]
        parted = 1 - np.einsum("ms,ms->m", *shares[graph.pairs]) / people
        weights = np.prod(graph.areas[graph.pairs] / graph.areas.sum(), 0) ** AREA_EXPONENT
        # A pair that has not changed since the last round is not a new example.
        before.append(inputs[:, : 2 * HISTOGRAM_COUNT].sum(1, float))
        chances = np.minimum(weights / SUBSAMPLING_AREA_THRESHOLD**AREA_EXPONENT, 1)
        taken = (random.random(len(inputs)) < chances) & ~np.isin(before[-1], before[-2])
        rows.append(np.column_stack([inputs, parted, weights / chances])[taken])
        return (
            predict_boundary_log_odds(inputs, *layers)
            if layers
            else inputs[:, :HISTOGRAM_COUNT].sum(1) - 4
        )

    start.merge_hierarchically(cost, MAX_MERGE_LOG_ODDS)
    return np.vstack(rows).astype(np.float32)


def fit_network(rows, random):
    """Adam on the cross-entropy. The cues' standardisation is folded into the first layer."""
    inputs, parted, weights = rows[:, :-2], rows[:, -2], rows[:, -1].astype(float)
    mean, deviation = inputs.mean(0, float), inputs.std(0, float)
    layers = [
        random.normal(0, 0.1, shape)
        for shape in ((len(mean) + 1, HIDDEN_UNIT_COUNT), HIDDEN_UNIT_COUNT + 1)
    ]
    momenta, scales = [0, 0], [0, 0]
    for step, batch in enumerate(
        random.choice(len(rows), (STEP_COUNT, BATCH_SIZE), p=weights / sum(weights))
    ):
        standard = np.column_stack([(inputs[batch] - mean) / deviation, np.ones(BATCH_SIZE)])
        active = np.column_stack([np.maximum(standard @ layers[0], 0), np.ones(BATCH_SIZE)])
        errors = (1 / (1 + np.exp(-active @ layers[1])) - parted[batch]) / BATCH_SIZE
        backward = (np.outer(errors, layers[1]) * (active > 0))[:, :-1]
        for index, slope in enumerate((standard.T @ backward, errors @ active)):
            slope[:-1] += WEIGHT_DECAY * layers[index][:-1]
            momenta[index] = 0.9 * momenta[index] + 0.1 * slope
            scales[index] = 0.99 * scales[index] + 0.01 * slope**2
            layers[index] -= (
                LEARNING_RATE
                * (1 - step / STEP_COUNT)
                * momenta[index]
                / (scales[index] ** 0.5 + 1e-8)
            )
    scaled = layers[0][:-1] / deviation[:, None]
    return np.vstack([scaled, layers[0][-1] - mean @ scaled]), layers[1]


def main(folder):
    random = np.random.default_rng(0)
    graphs, layers = list(load_training_graphs(folder)), None
    for _ in range(PASS_COUNT):
        layers = fit_network(
            np.vstack([collect_training_pairs(*each, layers, random) for each in graphs]), random
        )
    write_weights_module(*layers)


def write_weights_module(hidden, output):
    """Without the units that the decay has silenced."""
    alive = np.abs(output[:-1]) > 1e-3
    layers = hidden[:, alive], output[np.append(alive, True)]
    texts = (textwrap.fill(" ".join(f"{x:.4f}" for x in layer.ravel()), 100) for layer in layers)
    Path(merge_weights.__file__).write_text(MODULE_TEMPLATE.format(*texts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
