"""The list of color descriptors, except `bic` and the fuzzy Lab histograms."""

from podoba_core.vision.color.coherence import COLOR_COHERENCE
from podoba_core.vision.color.correlogram import CORRELOGRAM
from podoba_core.vision.color.dominant import DOMINANT_BIN, DOMINANT_COLOR, MEAN_COLOR
from podoba_core.vision.color.histogram import HISTOGRAM_DESCRIPTORS
from podoba_core.vision.color.layout import COLOR_LAYOUT
from podoba_core.vision.color.moments import COLOR_MOMENTS
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.color.scalable import SCALABLE_COLOR
from podoba_core.vision.color.structure import COLOR_STRUCTURE
from podoba_core.vision.descriptor import Descriptor

COLOR_DESCRIPTORS: list[Descriptor] = [
    PALETTE,
    *HISTOGRAM_DESCRIPTORS,
    CORRELOGRAM,
    COLOR_COHERENCE,
    COLOR_MOMENTS,
    SCALABLE_COLOR,
    COLOR_STRUCTURE,
    COLOR_LAYOUT,
    DOMINANT_COLOR,
    MEAN_COLOR,
    DOMINANT_BIN,
]
