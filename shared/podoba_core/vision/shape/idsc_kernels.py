"""Numba kernels for `idsc`. Import this module lazily, because Numba is slow to import."""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array


@njit(cache=True, nogil=True)
def compute_inner_paths(x: Array, y: Array) -> tuple[Array, Array]:
    """Compute the shortest paths inside a polygon between all pairs of its vertices.

    Parameters
    ----------
    x, y
        (p,) float32 vertex coordinates of a polygon with a positive signed area.

    Returns
    -------
    distances
        (p, p) float32 path lengths.
    next_hops
        (p, p) int32. At [i, j], the vertex that follows i on the path to j.
    """
    n = len(x)
    # At [i, k], positive if vertex i is on the interior side of edge k.
    edge_sides = np.empty((n, n), np.float32)
    for k in range(n):
        end = (k + 1) % n
        for i in range(n):
            edge_sides[i, k] = (x[end] - x[k]) * (y[i] - y[k]) - (y[end] - y[k]) * (x[i] - x[k])

    # Build the visibility graph: the polygon edges, and the chords that stay inside.
    distances = np.full((n, n), np.float32(np.inf))
    next_hops = np.empty((n, n), np.int32)
    chord_sides = np.empty(n + 1, np.float32)
    for i in range(n):
        distances[i, i], next_hops[i, i] = 0, i
        for j in range(i + 1, n):
            dx, dy = x[j] - x[i], y[j] - y[i]
            if 1 < j - i < n - 1:
                if not (_starts_inside(edge_sides, i, j) and _starts_inside(edge_sides, j, i)):
                    continue
                for k in range(n):
                    chord_sides[k] = dx * (y[k] - y[i]) - dy * (x[k] - x[i])
                chord_sides[i] = chord_sides[j] = 0
                chord_sides[n] = chord_sides[0]
                crossing_count = 0
                for k in range(n):
                    edge_straddles_chord = chord_sides[k] * chord_sides[k + 1] < 0
                    chord_straddles_edge = edge_sides[i, k] * edge_sides[j, k] < 0
                    crossing_count += edge_straddles_chord & chord_straddles_edge
                if crossing_count:
                    continue
            distances[i, j] = distances[j, i] = np.hypot(dx, dy)
            next_hops[i, j], next_hops[j, i] = j, i

    # Floyd-Warshall.
    for k in range(n):
        distances_from_k = distances[k].copy()
        for i in range(n):
            distance_row, hop_row = distances[i], next_hops[i]
            distance_to_k, hop_to_k = distances[i, k], next_hops[i, k]
            for j in range(n):
                distance_via_k = distance_to_k + distances_from_k[j]
                is_shorter = distance_via_k < distance_row[j]
                hop_row[j] = hop_to_k if is_shorter else hop_row[j]
                distance_row[j] = distance_via_k if is_shorter else distance_row[j]
    return distances, next_hops


@njit(cache=True, nogil=True)
def _starts_inside(edge_sides: Array, i: int, j: int) -> bool:
    """Return whether the chord from vertex i to vertex j leaves i toward the interior."""
    previous = (i - 1) % len(edge_sides)
    if edge_sides[previous, i] > 0:  # Vertex i is convex.
        return bool(edge_sides[j, i] > 0 and edge_sides[j, previous] > 0)
    return bool(edge_sides[j, i] > 0 or edge_sides[j, previous] > 0)
