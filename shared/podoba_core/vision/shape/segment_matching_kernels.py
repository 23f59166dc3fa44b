"""Numba kernels for `segment_matching`. Import this module lazily, because Numba is slow to import.

Node (i, j) aligns the start of query segment i with the start of candidate segment j. A move (k, l)
from that node matches the next k query segments to the next l candidate segments, at a cost of
`costs[move, i, j]`. Indices into `costs` wrap around.
"""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array


@njit(cache=True, nogil=True)
def _fill_lower_bounds(costs: Array, moves: Array, start_row: int, lower_bounds: Array) -> None:
    """Fill `lower_bounds` with the minimum cost from each node to any column of the last row."""
    row_count, column_count = costs.shape[1:]
    for i in range(row_count, -1, -1):
        for j in range(column_count):
            lower_bounds[i, j] = np.inf if i < row_count else 0
        row = (start_row + i) % row_count
        for move in range(len(moves)):
            next_i, column_step = i + moves[move, 0], np.uint64(moves[move, 1])
            if next_i <= row_count and column_step <= column_count:
                for column in range(np.uint64(column_count)):
                    cost = costs[move, row, column] + lower_bounds[next_i, column + column_step]
                    lower_bounds[i, column] = min(lower_bounds[i, column], cost)
        for j in range(column_count):
            lower_bounds[i, column_count + j] = lower_bounds[i, j]


@njit(cache=True, nogil=True)
def _fill_path_costs(
    costs: Array,
    moves: Array,
    start_row: int,
    start_column: int,
    lower_bounds: Array,
    max_cost: float,
    path_costs: Array,
) -> None:
    """Fill `path_costs` with the minimum cost from the start node to each node.

    Paths that cannot finish under `max_cost` are pruned.
    """
    row_count, column_count = costs.shape[1:]
    path_costs.fill(np.inf)
    path_costs[0, 0] = 0
    for i in range(row_count):
        for j in range(column_count):
            if path_costs[i, j] + lower_bounds[i, start_column + j] < max_cost:
                row, column = (start_row + i) % row_count, (start_column + j) % column_count
                for move in range(len(moves)):
                    next_i, next_j = i + moves[move, 0], j + moves[move, 1]
                    if next_i <= row_count and next_j <= column_count:
                        cost = path_costs[i, j] + costs[move, row, column]
                        path_costs[next_i, next_j] = min(path_costs[next_i, next_j], cost)


@njit(cache=True, nogil=True)
def update_min_costs(
    costs: Array, moves: Array, closed: bool, min_costs: Array, spans: Array
) -> None:
    """Update `min_costs` and `spans` in place for each candidate that has a lower-cost path.

    Parameters
    ----------
    costs
        (n, moves, query segments, candidate segments) move costs.
    moves
        (moves, 2) numbers of query and candidate segments that each move consumes.
    closed
        Whether the query is closed and must therefore match the whole candidate.
    min_costs
        (n,) lowest costs so far.
    spans
        (n, 2) index of the first matched candidate segment, and number of matched segments.
    """
    candidate_count, _, row_count, column_count = costs.shape
    lower_bounds = np.empty((row_count + 1, 2 * column_count), np.float32)
    path_costs = np.empty((row_count + 1, column_count + 1), np.float32)
    max_row_step = 1
    for move in range(len(moves)):
        max_row_step = max(max_row_step, moves[move, 0])
    for index in range(candidate_count):
        # No move skips all of these rows, so the best path has a node in one of them.
        for start_row in range(min(max_row_step, row_count) if closed else 1):
            _fill_lower_bounds(costs[index], moves, start_row, lower_bounds)
            for start_column in range(column_count):
                if lower_bounds[0, start_column] < min_costs[index]:
                    _fill_path_costs(
                        costs[index],
                        moves,
                        start_row,
                        start_column,
                        lower_bounds,
                        min_costs[index],
                        path_costs,
                    )
                    for matched_count in range(column_count if closed else 1, column_count + 1):
                        if path_costs[row_count, matched_count] < min_costs[index]:
                            min_costs[index] = path_costs[row_count, matched_count]
                            spans[index, 0], spans[index, 1] = start_column, matched_count
