"""Helpers that extract and compare signatures in descriptor tests."""

import numpy as np

from podoba_core.vision.image import Picture


def to_picture(image):
    """Wrap RGB pixels or a PIL image in a `Picture`; return a `Picture` unchanged."""
    return image if isinstance(image, Picture) else Picture(np.ascontiguousarray(image))


def extract_signatures(descriptor, *images):
    """Return the (n, size) signatures of `images`, rounded as they are in storage."""
    return np.array([descriptor.extract_quantized(to_picture(image)) for image in images])


def compute_scaled_distances(descriptor, query, *candidates):
    """Return the distances from `query` to `candidates`, in units of `distance_scale`."""
    signatures = extract_signatures(descriptor, query, *candidates)
    distances = descriptor.compute_distances(signatures[:1], signatures[1:])[0]
    return distances / descriptor.distance_scale


def compute_scaled_distance(descriptor, query, candidate):
    """Return the distance between two images, in units of `distance_scale`."""
    return compute_scaled_distances(descriptor, query, candidate)[0]
