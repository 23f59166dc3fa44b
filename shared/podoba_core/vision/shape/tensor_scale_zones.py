"""The tensor scale descriptor with influence zones.

Andaló, Miranda, Torres and Falcão, "A new shape descriptor based on tensor scale", ISMM 2007.

The outline is split into segments of equal length. Each is described by the mean orientation of the
tensor scale ellipses in its inner influence zone, weighted by their anisotropy. Two outlines are
compared segment by segment, at the best rotation and start point.

The paper keeps only the angle of the mean and searches over all rotations. This module keeps the
mean as a double-angle vector, so that a zone without a dominant orientation has little weight. With
squared distances, one Fourier transform then yields the best rotation for every start point.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.contour import compute_edge_vectors
from podoba_core.vision.shape.influence_zones import compute_silhouette_zones, pool_by_segment
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.tensor_scale import compute_tensor_scale

SEGMENT_COUNT = 60
# The weight of the outline's tangent in each zone, as an area. It defines the orientation where the
# inner zone is empty, such as on a thin line.
_TANGENT_WEIGHT_PIXELS = 0.5


def compute_zone_orientations(silhouette: Silhouette) -> Array:
    """Return (SEGMENT_COUNT,) complex double-angle vectors with magnitudes of at most 1."""
    zones = compute_silhouette_zones(silhouette)
    ellipses = compute_tensor_scale(zones.interior_mask, mask=zones.interior_mask)
    axes = ellipses.anisotropy * np.exp(2j * ellipses.orientation)
    edges = compute_edge_vectors(silhouette.sample_outline(zones.point_count))
    tangent_axes = np.exp(2j * np.angle(edges))
    axis_sums = (
        zones.sum_by_zone(axes.real)
        + 1j * zones.sum_by_zone(axes.imag)
        + _TANGENT_WEIGHT_PIXELS * tangent_axes
    )
    areas = zones.sum_by_zone(zones.interior_mask) + _TANGENT_WEIGHT_PIXELS
    return np.asarray(
        pool_by_segment(axis_sums, 1, SEGMENT_COUNT) / pool_by_segment(areas, 1, SEGMENT_COUNT).real
    )


def extract_tensor_scale_zones_signature(silhouette: Silhouette) -> Array:
    """Return the zone orientations as interleaved real and imaginary parts."""
    return compute_zone_orientations(silhouette).view(float)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) RMS differences, minimized over rotation, start point and mirroring."""
    query_axes, candidate_axes = (
        np.ascontiguousarray(signatures, float).view(complex)
        for signatures in (queries, candidates)
    )
    candidate_spectra = np.fft.fft(candidate_axes)
    candidate_energies = np.square(np.abs(candidate_axes)).sum(1)
    squared_distances = []
    for axes in query_axes:
        # Mirroring reverses the order and conjugates the axes, which conjugates the spectrum.
        spectrum = np.fft.fft(axes)
        variant_spectra = np.stack([spectrum.conj(), spectrum])[:, None]
        correlations = np.abs(np.fft.ifft(candidate_spectra * variant_spectra))
        query_energy = np.vdot(axes, axes).real
        squared_distances.append(query_energy + candidate_energies - 2 * correlations.max((0, 2)))
    return np.asarray(np.sqrt(np.maximum(squared_distances, 0) / SEGMENT_COUNT))


TENSOR_SCALE_ZONES = build_shape_descriptor(
    name="tensor-scale-zones",
    version=1,
    summary="Which way the figure runs behind each stretch of its outline",
    size=2 * SEGMENT_COUNT,
    extract=build_shape_extractor(extract_tensor_scale_zones_signature),
    compute_distances=compute_distances,
    distance_scale=0.7,
)
