"""The transportation simplex method, compiled with Numba.

This is a separate module so that Numba, which is slow to import, can be imported lazily.

With a sources and b sinks, nodes 0..a-1 are the sources and nodes a..a+b-1 the sinks. A basis is a
spanning tree rooted at the last sink, stored as each node's parent and the flow on the edge to it.
"""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array

# Added to every supply, so that no flow is zero and the simplex cannot cycle.
PERTURBATION = 1e-11
# A basis is optimal if no edge reduces the cost of a unit of flow by more than this.
OPTIMALITY_TOLERANCE = 1e-9


@njit(cache=True, nogil=True)
def _build_initial_basis(costs: Array, parents: Array, flows: Array) -> None:
    """Fill `parents` and `flows` by letting each source in order supply its cheapest sinks.

    On entry, `flows` holds the weights of the nodes.
    """
    source_count, sink_count = costs.shape
    root = source_count + sink_count - 1
    parents[:] = -1
    for source in range(source_count):
        while parents[source] < 0:
            sink, min_cost = root, np.inf
            for node in range(source_count, root):
                if parents[node] < 0 and costs[source, node - source_count] < min_cost:
                    sink, min_cost = node, costs[source, node - source_count]
            if sink != root and (flows[sink] < flows[source] or source == source_count - 1):
                parents[sink] = source
                flows[source] -= flows[sink]
            else:
                parents[source] = sink
                flows[sink] -= flows[source]


@njit(cache=True, nogil=True)
def _update_potentials(
    costs: Array, parents: Array, potentials: Array, depths: Array, stack: Array
) -> None:
    """Fill `depths`, and `potentials` such that the ends of each tree edge sum to its cost.

    `stack` is scratch space with one element per node.
    """
    source_count = len(costs)
    depths[:] = -1
    depths[-1], potentials[-1] = 0, 0.0
    for start_node in range(len(parents)):
        node, stack_size = start_node, 0
        while depths[node] < 0:
            stack[stack_size] = node
            stack_size += 1
            node = parents[node]
        for stack_index in range(stack_size - 1, -1, -1):
            parent, node = node, stack[stack_index]
            depths[node] = depths[parent] + 1
            edge_cost = costs[min(node, parent), max(node, parent) - source_count]
            potentials[node] = edge_cost - potentials[parent]


@njit(cache=True, nogil=True)
def _pivot_basis(source: int, sink: int, parents: Array, flows: Array, depths: Array) -> None:
    """Add the edge (source, sink), push the maximum flow around its cycle, and drop an edge.

    The edge that leaves the basis is the one whose flow falls to zero.
    """
    # The leaving edge joins `leaving_node` to its parent. `child` is the endpoint of the entering
    # edge that lies in the subtree of `leaving_node`, and `new_parent` is the other endpoint.
    pushed_flow, leaving_node, child, new_parent = np.inf, -1, source, sink
    # The first pass finds the leaving edge and the second updates the flows. From either endpoint
    # toward the root, edges alternately lose and gain flow.
    for is_update_pass in (False, True):
        source_ancestor, sink_ancestor = source, sink
        while source_ancestor != sink_ancestor:
            if depths[source_ancestor] >= depths[sink_ancestor]:
                node, endpoint = source_ancestor, source
                source_ancestor = parents[node]
            else:
                node, endpoint = sink_ancestor, sink
                sink_ancestor = parents[node]
            loses_flow = (depths[endpoint] - depths[node]) % 2 == 0
            if is_update_pass:
                flows[node] += -pushed_flow if loses_flow else pushed_flow
            elif loses_flow and flows[node] < pushed_flow:
                pushed_flow, leaving_node = flows[node], node
                child, new_parent = endpoint, source + sink - endpoint
    # Attach the detached subtree to the entering edge by reversing the path to `leaving_node`.
    new_flow = pushed_flow
    while new_parent != leaving_node:
        old_parent, old_flow = parents[child], flows[child]
        parents[child], flows[child] = new_parent, new_flow
        new_parent, child, new_flow = child, old_parent, old_flow


@njit(cache=True, nogil=True)
def solve_transport_problems(costs: Array, weights: Array) -> Array:
    """Return the (n,) minimum total costs of n balanced transportation problems.

    Parameters
    ----------
    costs : (n, a, b) float64 array
        The cost of a unit of flow from each source to each sink.
    weights : (n, a + b) float64 array
        The supplies, followed by the demands. The two must have equal sums.
    """
    problem_count, source_count, sink_count = costs.shape
    node_count = source_count + sink_count
    workspace = np.empty((3, node_count), np.int64)
    parents, depths, stack = workspace[0], workspace[1], workspace[2]
    potentials, total_costs = np.empty(node_count), np.zeros(problem_count)
    for problem in range(problem_count):
        cost_matrix, flows = costs[problem], weights[problem].copy()
        for source in range(source_count):
            flows[source] += PERTURBATION
        _build_initial_basis(cost_matrix, parents, flows)
        # The iteration limit is only reached if rounding errors make the simplex cycle.
        for _ in range(20 * source_count * sink_count):
            _update_potentials(cost_matrix, parents, potentials, depths, stack)
            max_saving, source, sink = OPTIMALITY_TOLERANCE, -1, -1
            for i in range(source_count):
                for j in range(sink_count):
                    saving = potentials[i] + potentials[source_count + j] - cost_matrix[i, j]
                    if saving > max_saving:
                        max_saving, source, sink = saving, i, source_count + j
            if source < 0:
                break
            _pivot_basis(source, sink, parents, flows, depths)
        for node in range(node_count - 1):
            parent = parents[node]
            edge_cost = cost_matrix[min(node, parent), max(node, parent) - source_count]
            total_costs[problem] += flows[node] * edge_cost
    return total_costs
