"""The registry of segmentation algorithms, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from podoba_core.vision.arrays import Array


@dataclass(frozen=True)
class Segmenter:
    """A segmentation algorithm.

    Attributes
    ----------
    summary
        A one-line description for users.
    segment
        Converts an (H, W, 3) uint8 RGB image at working size to (H, W) integer labels 0..n-1.
    """

    summary: str
    segment: Callable[[Array], Array]


def _import_lazily(module_name: str) -> Callable[[Array], Array]:
    """Return a proxy for `segment_<module_name>` that imports its module on the first call.

    Several segmenters need SciPy or Numba, which are slow to import.
    """

    def segment(rgb: Array) -> Array:
        module = import_module(f"{__package__}.{module_name}")
        labels: Array = getattr(module, f"segment_{module_name}")(rgb)
        return labels

    return segment


SEGMENTERS = {
    "kmeans": Segmenter(
        "The fastest: k-means over the colour and texture of small blocks", _import_lazily("kmeans")
    ),
    "kmcc": Segmenter(
        "K-means over colour, texture and place that keeps regions connected",
        _import_lazily("kmcc"),
    ),
    "blobworld": Segmenter(
        "A mixture of Gaussians over colour, texture and position", _import_lazily("blobworld")
    ),
    "jseg": Segmenter("Regions with an even mixture of colours", _import_lazily("jseg")),
    "mean-shift": Segmenter(
        "Modes of the density in colour and place", _import_lazily("mean_shift")
    ),
    "normalized-cut": Segmenter(
        "Cheap cuts through a graph of likeness", _import_lazily("normalized_cut")
    ),
    "texture-color": Segmenter(
        "Classes of texture, refined by colour", _import_lazily("texture_color")
    ),
    "watershed-merge": Segmenter(
        "The closest to people's: superpixels, merged by a small fitted network",
        _import_lazily("watershed_merge"),
    ),
    "focus": Segmenter(
        "The sharp object (label 1) against a blurred background", _import_lazily("focus")
    ),
}
