"""The list of this package's descriptors, for the registry."""

from podoba_core.vision.summary.cluster import CLUSTER
from podoba_core.vision.summary.color_signature import COLOR_SIGNATURE
from podoba_core.vision.summary.mixture_histogram import MIXTURE_HISTOGRAM
from podoba_core.vision.summary.multiresolution_histogram import MULTIRESOLUTION_HISTOGRAM
from podoba_core.vision.summary.tangent_distance import TANGENT_DISTANCE
from podoba_core.vision.summary.visual_words import VISUAL_WORDS

SUMMARY_DESCRIPTORS = (
    CLUSTER,
    COLOR_SIGNATURE,
    MIXTURE_HISTOGRAM,
    MULTIRESOLUTION_HISTOGRAM,
    TANGENT_DISTANCE,
    VISUAL_WORDS,
)
