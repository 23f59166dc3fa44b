"""Operations on label maps: (H, W) integer arrays of region indices that start at 0."""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array


def rank_by_area(areas: Array) -> Array:
    """Return the int32 rank of each area, with 0 for the largest. Ties keep their order."""
    return np.argsort(np.argsort(-areas, kind="stable")).astype(np.int32)


def relabel_by_area(labels: Array) -> Array:
    """Renumber the regions 0..n-1 by descending area."""
    return np.asarray(rank_by_area(np.bincount(labels.ravel())).take(labels))


def compute_region_means(values: Array, labels: Array) -> Array:
    """Compute the (regions, d) means of (H, W, d) values. The labels must have no gaps."""
    # Runs of one label are summed first, because `bincount` is slow on consecutive equal bins.
    flat_labels = labels.ravel()
    run_starts = np.flatnonzero(np.concatenate([[True], flat_labels[1:] != flat_labels[:-1]]))
    run_sums = np.add.reduceat(values.reshape(labels.size, -1), run_starts, dtype=float)
    run_labels = flat_labels[run_starts].astype(np.intp)
    run_lengths = np.diff(run_starts, append=labels.size)
    sums = np.array([np.bincount(run_labels, column) for column in run_sums.T])
    return np.asarray((sums / np.bincount(run_labels, run_lengths)).T)


def compute_adjacency_matrix(labels: Array) -> Array:
    """Compute the (regions, regions) boolean matrix of 4-adjacency. The diagonal is False."""
    region_count = int(labels.max()) + 1
    adjacency = np.zeros((region_count, region_count), bool)
    for current, neighbor in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        is_boundary = current != neighbor
        adjacency[current[is_boundary], neighbor[is_boundary]] = True
    return adjacency | adjacency.T


def label_connected_components(labels: Array) -> Array:
    """Return a label map with a distinct label for each 4-connected component of each region."""
    # On a grid of double resolution, the pixels between equal neighbors are set. One binary
    # labeling pass then finds the components of all regions.
    grid = np.zeros((2 * labels.shape[0] - 1, 2 * labels.shape[1] - 1), np.uint8)
    grid[::2, ::2] = 1
    grid[1::2, ::2] = labels[1:] == labels[:-1]
    grid[::2, 1::2] = labels[:, 1:] == labels[:, :-1]
    _, components = cv2.connectedComponents(grid, connectivity=4)
    return np.asarray(components[::2, ::2] - 1)


def apply_majority_filter(labels: Array, window_size: int) -> Array:
    """Return the most frequent label in a square window around each pixel.

    A pixel's current label wins a tie.
    """
    filtered_labels = labels.copy()
    max_votes = np.zeros(labels.shape, np.int16)
    for label in range(int(labels.max()) + 1):
        mask = (labels == label).view(np.uint8)
        counts = cv2.boxFilter(mask, cv2.CV_16S, (window_size, window_size), normalize=False)
        votes = 2 * counts + mask
        filtered_labels[votes > max_votes] = label
        max_votes = np.maximum(max_votes, votes)
    return filtered_labels


def remove_small_regions(labels: Array, min_fraction: float, max_regions: int) -> Array:
    """Keep the largest regions, and assign every other pixel to the nearest of them.

    Regions that cover at least `min_fraction` of the map are kept: at most `max_regions` of them,
    and at least one. They are numbered by their descending area before the reassignment.
    """
    labels = relabel_by_area(labels)
    large_count = np.count_nonzero(np.bincount(labels.ravel()) >= min_fraction * labels.size)
    is_removed = labels >= np.clip(large_count, 1, max_regions)
    # OpenCV numbers the retained pixels from 1, in raster order.
    nearest_pixels: Array = cv2.distanceTransformWithLabels(
        is_removed.view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    return np.asarray(labels[~is_removed][nearest_pixels - 1])


def merge_regions_ward(
    labels: Array, features: Array, max_regions: int, cost_threshold: float = 0
) -> Array:
    """Merge adjacent regions by Ward's criterion, and return the new label map.

    A merge costs its increase in the mean squared error of the (H, W, d) `features`. Merging stops
    when at most `max_regions` remain and every merge costs more than `cost_threshold`.
    """
    means = compute_region_means(features, labels)
    adjacency = compute_adjacency_matrix(labels)
    inverse_areas = 1 / (np.bincount(labels.ravel()) / labels.size)
    region_count = len(inverse_areas)
    # `roots`, `first` and `second` are views of one array, so one assignment relabels all three.
    # `roots` maps each original region to its merged region; the others are the adjacent pairs.
    region_ids = np.concatenate([np.arange(region_count), *np.nonzero(np.triu(adjacency))])
    roots = region_ids[:region_count]
    first, second = region_ids[region_count:].reshape(2, -1)
    for remaining_count in range(region_count, 1, -1):
        differences = means.take(first, 0) - means.take(second, 0)
        costs = np.vecdot(differences, differences) / (inverse_areas[first] + inverse_areas[second])
        costs[first == second] = np.inf
        best_pair = costs.argmin()
        if remaining_count <= max_regions and costs[best_pair] > cost_threshold:
            break
        target, source = first[best_pair], second[best_pair]
        inverse_areas[target] = 1 / (1 / inverse_areas[target] + 1 / inverse_areas[source])
        means[target] -= differences[best_pair] * (inverse_areas[target] / inverse_areas[source])
        region_ids[region_ids == source] = target
    is_root = roots == np.arange(region_count)
    new_labels = is_root.cumsum(dtype=np.int32) - 1
    return np.asarray(new_labels[roots].take(labels))
