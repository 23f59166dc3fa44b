"""The list of texture descriptors that are based on filter banks, wavelets or the DCT."""

from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.texture.dct_texture import DCT_TEXTURE
from podoba_core.vision.texture.gabor import GABOR, GABOR_ROTATED
from podoba_core.vision.texture.steerable_pyramid import STEERABLE_PYRAMID
from podoba_core.vision.texture.texture_browsing import TEXTURE_BROWSING
from podoba_core.vision.texture.wavelet_classes import WAVELET_CLASSES
from podoba_core.vision.texture.wavelet_energy import WAVELET_ENERGY_DESCRIPTORS
from podoba_core.vision.texture.wavelet_ggd import WAVELET_GGD
from podoba_core.vision.texture.wbiis import WBIIS

TRANSFORM_TEXTURE_DESCRIPTORS: list[Descriptor] = [
    DCT_TEXTURE,
    GABOR,
    GABOR_ROTATED,
    STEERABLE_PYRAMID,
    TEXTURE_BROWSING,
    WAVELET_CLASSES,
    *WAVELET_ENERGY_DESCRIPTORS,
    WAVELET_GGD,
    WBIIS,
]
