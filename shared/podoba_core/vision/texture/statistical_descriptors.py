"""The list of texture descriptors that are based on statistics of pixels and blocks."""

from podoba_core.vision.texture.edge_histogram import EDGE_HISTOGRAM
from podoba_core.vision.texture.fractal import FRACTAL
from podoba_core.vision.texture.haralick import HARALICK
from podoba_core.vision.texture.lbp import LBP
from podoba_core.vision.texture.markov_blocks import MARKOV_BLOCKS
from podoba_core.vision.texture.tamura import TAMURA
from podoba_core.vision.texture.tensor_scale import TENSOR_SCALE

STATISTICAL_TEXTURE_DESCRIPTORS = (
    LBP,
    HARALICK,
    EDGE_HISTOGRAM,
    TAMURA,
    FRACTAL,
    TENSOR_SCALE,
    MARKOV_BLOCKS,
)
