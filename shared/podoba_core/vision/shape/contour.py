"""Geometry of closed contours.

A contour is an (n,) array of complex points x + iy whose last point connects to the first. The
contour of a connected component has a positive signed area, and that of a hole a negative one.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array


def to_xy(contour: Array) -> Array:
    """Convert complex points to real (..., 2) coordinates."""
    return np.stack([contour.real, contour.imag], axis=-1)


def compute_edge_vectors(contour: Array) -> Array:
    """Return the vector from each point to the next."""
    return np.asarray(np.roll(contour, -1, axis=-1) - contour)


def compute_tangents(contour: Array) -> Array:
    """Return the unit tangent at each point, or 0 at the tip of a zero-width spike."""
    chords = np.roll(contour, -1) - np.roll(contour, 1)
    return np.asarray(chords / (np.abs(chords) + 1e-12))


def compute_signed_area(contour: Array) -> float:
    """Return the enclosed area, which is negative for a hole."""
    return float((contour.conj() * compute_edge_vectors(contour)).imag.sum() / 2)


def compute_perimeter(contour: Array) -> float:
    """Return the length of the contour, including the closing edge."""
    return float(np.abs(compute_edge_vectors(contour)).sum())


def trace_contours(mask: Array, tolerance: float = 0) -> list[Array]:
    """Return the contour of each connected component and each hole of an (H, W) bool mask.

    The contours pass through the centers of the boundary pixels. Vertices within `tolerance` pixels
    of a straight line are dropped.
    """
    polygons, hierarchy = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    contours = []
    for index, polygon in enumerate(polygons):
        vertices = cv2.approxPolyDP(polygon, tolerance, True) if tolerance else polygon
        contour = vertices.reshape(-1, 2) @ np.array([1, 1j])
        is_hole = hierarchy[0, index, 3] >= 0  # Only a hole has a parent.
        contours.append(contour if (compute_signed_area(contour) < 0) == is_hole else contour[::-1])
    return contours


def resample_contour(contour: Array, point_count: int) -> Array:
    """Return `point_count` points evenly spaced by arc length, starting at the first point."""
    arc_lengths = np.concatenate([[0], np.abs(compute_edge_vectors(contour)).cumsum()])
    positions = np.arange(point_count) * (arc_lengths[-1] / point_count)
    return np.asarray(np.interp(positions, arc_lengths, np.append(contour, contour[0])))


def smooth_contour(contour: Array, sigma: float | Array, derivative: int = 0) -> Array:
    """Convolve evenly spaced points with a Gaussian, or with its derivative of the given order.

    `sigma` is in points. An (s, 1) array of sigmas gives an (s, n) result.
    """
    frequencies = 2 * np.pi * np.fft.fftfreq(contour.shape[-1])
    response = np.exp(-0.5 * np.square(frequencies * sigma)) * (1j * frequencies) ** derivative
    return np.fft.ifft(np.fft.fft(contour) * response)


def compute_curvature(contour: Array, sigma: float | Array) -> Array:
    """Return the curvature (1 / radius) of the smoothed contour, positive where it is convex."""
    velocity, acceleration = (smooth_contour(contour, sigma, order) for order in (1, 2))
    return np.asarray((velocity.conj() * acceleration).imag / (np.abs(velocity) ** 3 + 1e-12))


def mirror_contour(contour: Array) -> Array:
    """Flip the contour horizontally, keeping its first point and the sign of its area."""
    return np.roll(-contour.conj()[..., ::-1], 1, axis=-1)
