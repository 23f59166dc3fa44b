"""A fixed sample of synthetic regions, for estimating the appearance of a region description."""

from functools import cache, lru_cache
from itertools import product

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import BASIC_COLOR_NAMES
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.formula import Formula, evaluate_formula
from podoba_core.vision.ontology.words import RegionAttributes

_SAMPLES_PER_SHADE = 100


@cache
def _generate_shades() -> Array:
    """Return (n, 3) RGB colors: a regular grid, and equally many low-chroma colors.

    Most colors in photos have low chroma, and the grid alone would underrepresent them.
    """
    grid = np.array(list(product((20, 70, 125, 180, 235), repeat=3)))
    rng = np.random.default_rng(0)
    gray = np.linspace(10, 270, len(grid))[:, None]
    tint = rng.normal(0, 12, grid.shape)
    tint[:, 1] = 0.5 * tint[:, 1] + 0.3 * (tint[:, 0] + tint[:, 2])
    return np.vstack([grid, np.rint(gray + tint).clip(0, 255)])


@cache
def generate_synthetic_regions() -> RegionAttributes:
    """Return the sample: each shade with the same random sizes, shapes, positions and textures."""
    rng = np.random.default_rng(0)
    count = _SAMPLES_PER_SHADE
    colors = rgb_to_lab(_generate_shades())
    elongation = rng.random(count)
    angle = rng.uniform(0, 2 * np.pi, count)
    compactness = np.sqrt(1 - elongation**2) * rng.uniform(0.4, 1, count)
    energy = rng.uniform(0.3, 3, (count, 1))
    directionality = rng.normal(0, 0.15, (count, 1))
    bands = np.tile([1.15, 1.15, 0.7], 2) + directionality * np.tile([1, -1, 0], 2)
    samples = {
        "weight": rng.uniform(0.05, 0.8, count) ** 2,
        "texture": np.hstack([energy * bands, [1.9, 1, 1.3] + energy * [0.7, 0.3, 0.3]]),
        "shape": np.stack([compactness, elongation * np.cos(angle), elongation * np.sin(angle)], 1),
        "centroid": rng.uniform(0.08, 0.92, (count, 2)),
    }
    fields = {name: np.concatenate([values] * len(colors)) for name, values in samples.items()}
    fields["color"] = colors.repeat(count, 0)
    fields = {name: values.astype(np.float32) for name, values in fields.items()}
    return RegionAttributes(fields.__getitem__)


def compute_sample_weights(description: Formula) -> Array:
    """Weight each synthetic region in 0..1 by its membership in a formula of attribute words."""
    regions = generate_synthetic_regions()
    memberships = evaluate_formula(description, regions.compute_membership).clip(1e-3)
    return np.asarray((memberships / memberships.max()) ** 4)


@lru_cache(256)
def _compute_shade_weights(description: Formula) -> Array:
    """Compute the mean sample weight of each shade."""
    return np.asarray(compute_sample_weights(description).reshape(-1, _SAMPLES_PER_SHADE).mean(1))


def find_likely_shades(description: Formula, count: int) -> tuple[Array, Array]:
    """Return the (count, 3) RGB colors that best match `description`, and weights that sum to 1."""
    weights = _compute_shade_weights(description)
    best_indices = np.argsort(-weights, kind="stable")[:count]
    return _generate_shades()[best_indices], weights[best_indices] / weights[best_indices].sum()


def score_color_names(description: Formula) -> Array:
    """Return (11,) scores in 0..1 of how well each basic color name matches `description`."""
    name_indices = generate_synthetic_regions().color_memberships[:, ::_SAMPLES_PER_SHADE].argmax(0)
    weight_sums = np.bincount(
        name_indices, _compute_shade_weights(description), minlength=len(BASIC_COLOR_NAMES)
    )
    mean_weights = weight_sums / np.bincount(name_indices).clip(1)
    return np.asarray(mean_weights / mean_weights.max())
