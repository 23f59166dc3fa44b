"""The cluster descriptor, a coarse first stage that narrows the search for a stronger descriptor.

The signature is the index of the image's cluster in a fixed codebook of color histograms, and its
embedding is that cluster's center. The query's own cluster thus ranks first, at distance zero, and
the other clusters follow as whole groups, nearest first. Images within a cluster are not ordered,
so a re-ranking stage must follow. The survey (Šilhán, section 6.3.5) descends a tree of clusters.
Here the clusters are flat, since nearest-neighbor search over the centers replaces the descent.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.summary.codebooks import find_nearest_codewords, load_codebook
from podoba_core.vision.summary.mixture_histogram import COMPONENT_COUNT, MIXTURE_HISTOGRAM

CLUSTER_COUNT = 64
DISTANCE_SCALE = 0.85


def extract_cluster_features(image: Picture) -> Array:
    """Return the (128,) square roots of the image's mixture histogram, which have unit length."""
    return np.asarray(np.sqrt(MIXTURE_HISTOGRAM.extract_quantized(image)))


def get_cluster_centers(signatures: Array) -> Array:
    """Return the (n, 128) centers of the clusters whose indices the (n, 1) `signatures` hold."""
    return np.asarray(load_codebook("clusters")[signatures[:, 0].astype(int)])


_EMBEDDING = Embedding(COMPONENT_COUNT, "euclidean", DISTANCE_SCALE, get_cluster_centers)

CLUSTER = Descriptor(
    name="cluster",
    version=1,
    family="color",
    summary="One of 64 clusters by colour: a first stage that keeps the nearest clusters",
    size=1,
    extract=lambda image: find_nearest_codewords(
        extract_cluster_features(image)[None], load_codebook("clusters")
    ),
    compute_distances=_EMBEDDING.compute_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=_EMBEDDING,
    quantization_step=1,
    derived_from=MIXTURE_HISTOGRAM,
)
