"""Seeded random silhouettes: articulated bodies, polygons, lathe profiles, blobs and rosettes.

Each generator takes two random number generators. `class_rng` determines the structure that the
members of a class share, and `member_rng` one member's pose, proportions and noise. It returns a
list of polygons whose union is the shape, as arrays of complex points x + iy.

The files that `fit_shapes` writes depend on the order of the random draws in this module.
"""

import cv2
import numpy as np

from podoba_core.vision.shape import contour
from podoba_core.vision.shape.silhouette_geometry import Silhouette

CANVAS_SIZE = 256
OUTLINE_POINT_COUNT = 256
WARP_WAVE_COUNT = 6
UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(OUTLINE_POINT_COUNT) / OUTLINE_POINT_COUNT)


def _generate_articulated_body(class_rng, member_rng):
    """Return a torso and tapered limbs, each attached to the torso or to another limb."""
    torso_half_length, torso_radius = class_rng.uniform(0.2, 1), class_rng.uniform(0.08, 0.5)
    is_symmetric = class_rng.random() < 0.3
    limbs, polygons = [], []
    for limb_index in range(class_rng.integers(2, 12)):
        if limb_index == 0:
            root, tip = -torso_half_length + 0j, torso_half_length + 0j
            root_radius = torso_radius
        else:
            parent_index = class_rng.integers(limb_index) if class_rng.random() < 0.5 else 0
            parent_root, parent_tip, parent_radii = limbs[parent_index]
            joint_fraction = class_rng.choice([0, 1, class_rng.random()])
            root = parent_root + joint_fraction * (parent_tip - parent_root)
            joint_radius = np.interp(joint_fraction, [0, 1], parent_radii)
            root_radius = joint_radius * class_rng.uniform(0.2, 0.9)
            angle = class_rng.uniform(-np.pi, np.pi) + member_rng.normal(0, 0.2)
            length = class_rng.uniform(0.3, 1.1)
            tip = root + length * np.exp(1j * angle + member_rng.normal(0, 0.1))
        radii = np.maximum(root_radius * np.array([1, class_rng.uniform(0.3, 1.3)]), 0.025)
        radii *= np.exp(member_rng.normal(0, 0.15, 2))
        limbs.append((root, tip, radii))
        end_circles = np.concatenate(
            [root + radii[0] * UNIT_CIRCLE[::8], tip + radii[1] * UNIT_CIRCLE[::8]]
        )
        hull = cv2.convexHull(contour.to_xy(end_circles).astype(np.float32))[:, 0] @ [1, 1j]
        polygons += [hull, hull.conj()] if is_symmetric else [hull]
    return polygons


def _generate_polygon(class_rng, member_rng):
    """Return a star-shaped polygon with 3 to 15 vertices."""
    vertex_count = class_rng.integers(3, 16)
    jitter = class_rng.uniform(-0.45, 0.45, vertex_count)
    revolutions = (np.arange(vertex_count) + jitter) / vertex_count
    log_radii = class_rng.normal(0, class_rng.uniform(0, 0.5), vertex_count)
    radii = np.exp(log_radii + member_rng.normal(0, 0.06, vertex_count))
    return [radii * np.exp(2j * np.pi * revolutions)]


def _generate_lathe_profile(class_rng, member_rng):
    """Return the outline of a solid of revolution, or of half of one with a flat side."""
    knot_count = class_rng.integers(3, 10)
    positions = np.sort(
        class_rng.uniform(-1, 1, knot_count) + member_rng.normal(0, 0.04, knot_count)
    )
    radii = np.exp(class_rng.normal(-1.3, 0.6, knot_count) + member_rng.normal(0, 0.1, knot_count))
    profile = positions / np.ptp(positions) * 2 + 1j * radii
    opposite_side = profile.conj() if class_rng.random() < 0.7 else profile.real - 0.1j
    return [np.concatenate([profile, opposite_side[::-1]])]


def _generate_periodic_noise(rng, max_harmonic, decay_exponent):
    """Return (OUTLINE_POINT_COUNT,) complex noise with an RMS of 1.

    It has the harmonics k from 2 to `max_harmonic`, with amplitudes of k ** -`decay_exponent`.
    """
    harmonics = np.abs(np.fft.fftfreq(OUTLINE_POINT_COUNT, 1 / OUTLINE_POINT_COUNT))
    is_in_band = (harmonics > 1) & (harmonics <= max_harmonic)
    amplitudes = is_in_band / np.maximum(harmonics, 1) ** decay_exponent
    noise = np.fft.ifft(amplitudes * (rng.normal(size=(OUTLINE_POINT_COUNT, 2)) @ [1, 1j]))
    return noise / noise.std()


def _generate_blob(class_rng, member_rng):
    """Return a circle with a smoothly varying radius, the same for all members of a class."""
    amplitude = class_rng.uniform(0.05, 0.5)
    noise = _generate_periodic_noise(class_rng, max_harmonic=20, decay_exponent=1.2)
    return [UNIT_CIRCLE * np.exp(amplitude * noise.real)]


def _generate_rosette(class_rng, member_rng):
    """Return a rotationally symmetric outline with 2 to 10 petals."""
    petal_count = class_rng.integers(2, 11)
    notches = np.abs(np.sin(np.angle(UNIT_CIRCLE) * petal_count / 2))
    depth = class_rng.uniform(0.1, 0.75) * member_rng.uniform(0.8, 1.2)
    sharpness = np.exp(class_rng.normal(0, 0.6) + member_rng.normal(0, 0.3))
    return [UNIT_CIRCLE * (1 - depth * notches**sharpness)]


# Classes cycle through these, so a repeated generator is used more often.
_GENERATORS = (
    _generate_articulated_body,
    _generate_polygon,
    _generate_articulated_body,
    _generate_lathe_profile,
    _generate_articulated_body,
    _generate_blob,
    _generate_lathe_profile,
    _generate_rosette,
)


def _rasterize_polygons(polygons):
    """Return a boolean mask of the union of `polygons`, centered and scaled to fit the canvas."""
    center = np.mean(polygons)
    scale = (CANVAS_SIZE / 2 - 2) / np.abs(np.array(polygons) - center).max()
    canvas = np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.uint8)
    for points in polygons:
        coordinates = contour.to_xy((points - center) * scale) + CANVAS_SIZE / 2
        cv2.fillPoly(canvas, [np.rint(coordinates).astype(np.int32)], 1)
    return canvas > 0


def generate_synthetic_shape(class_index, member_index=0):
    """Return the `Silhouette` of one member of a class. Both indices are arbitrary seeds.

    The generator's polygons are smoothed, warped, flattened, roughened, sheared and bent.
    """
    class_rng = np.random.default_rng([0, class_index])
    member_rng = np.random.default_rng([1, class_index, member_index])
    generate_polygons = _GENERATORS[class_index % len(_GENERATORS)]

    flattening_sigma = 0.1 if generate_polygons is _generate_rosette else 0.6
    vertical_scale = np.exp(-abs(class_rng.normal(0, flattening_sigma)))
    class_curvature = class_rng.normal(0, 0.9)
    is_class_bent = class_rng.random() < 0.15
    curvature = (class_curvature if is_class_bent else 0) + member_rng.normal(0, 0.08)
    shear = member_rng.normal(0, 0.06, 2) @ [1, 1j]
    wave_vectors = member_rng.normal(0, 2.5, (2, WARP_WAVE_COUNT))
    wave_amplitudes = member_rng.normal(0, 0.012, (WARP_WAVE_COUNT, 2)) @ [1, 1j]
    wave_phases = member_rng.uniform(0, 2 * np.pi, WARP_WAVE_COUNT)
    roughness = member_rng.exponential(0.004)
    smoothing_sigma = class_rng.exponential(1.5) * member_rng.uniform(0.5, 1.5)

    polygons = []
    for vertices in generate_polygons(class_rng, member_rng):
        points = contour.resample_contour(vertices, OUTLINE_POINT_COUNT)
        points = contour.smooth_contour(points, smoothing_sigma)
        points += np.sin(contour.to_xy(points) @ wave_vectors + wave_phases) @ wave_amplitudes
        noise = _generate_periodic_noise(member_rng, max_harmonic=50, decay_exponent=0.5)
        points = points.real + 1j * vertical_scale * points.imag + roughness * noise
        points = points + shear * points.conj()
        # This conformal map bends the real axis into a circle of the given curvature.
        polygons.append(np.expm1(1j * curvature * points) / (1j * curvature))
    return Silhouette.from_mask(_rasterize_polygons(polygons))
