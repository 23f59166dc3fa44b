"""Tests of the distances between weighted sets, by which images' regions are compared."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from podoba_core.vision.distance.assignment import compute_assignment_distances
from podoba_core.vision.distance.emd import compute_emd
from podoba_core.vision.distance.fuzzy_matching import compute_ufm_distances
from podoba_core.vision.distance.hausdorff import compute_hausdorff_distances
from podoba_core.vision.distance.irm import compute_irm_distances
from podoba_core.vision.distance.sets import compute_squared_member_distances
from podoba_core.vision.distance.wald_wolfowitz import compute_wald_wolfowitz_statistics


def generate_weighted_sets(seed, candidate_count=12):
    """Return random (n, a, b) costs, (a,) query weights and (n, b) candidate weights.

    Some weights are zero. Odd seeds produce many equal costs, which make the simplex degenerate.
    """
    rng = np.random.default_rng(seed)
    a, b = rng.integers(1, 13, 2)
    shape = (candidate_count, a, b)
    costs = rng.integers(0, 3, shape) / 2 if seed % 2 else rng.random(shape)
    supply, demands = rng.integers(0, 3, a), rng.integers(0, 3, (candidate_count, b))
    supply[0] = demands[:, -1] = 1
    return costs, supply / supply.sum(), demands / demands.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("compute_distances", "candidate_weights", "expected"),
    [
        # IRM greedily takes the cost 0.1, which forces it to take 0.9 as well.
        (compute_irm_distances, [0.5, 0.5], 0.5),
        (compute_emd, [0.5, 0.5], 0.25),
        (compute_assignment_distances, [0.5, 0.5], 0.25),
        (compute_hausdorff_distances, [0.5, 0.5], 0.3),
        (compute_irm_distances, [0.8, 0.2], 0.5 * 0.1 + 0.3 * 0.3 + 0.2 * 0.9),
        (compute_assignment_distances, [1.0, 0], (0.05 + 0.5 + 0.1) / 2),
    ],
)
def test_distance_of_two_member_sets_matches_manual_result(
    compute_distances, candidate_weights, expected
):
    costs, query_weights = np.array([[[0.1, 0.2], [0.3, 0.9]]]), np.array([0.5, 0.5])
    distances = compute_distances(costs, query_weights, np.array([candidate_weights]))
    assert distances == pytest.approx(expected)


def test_ufm_distance_matches_manual_result():
    query_points, query_weights = np.array([[0.0], [1]]), np.array([0.5, 0.5])
    candidate_points, candidate_weights = np.array([[[0.0], [4], [99]]]), np.array([[0.5, 0.5, 0]])
    # The widths are 1 and 4. The distances to the nearest members are 0 and 1, and 0 and 3.
    distances = compute_ufm_distances(
        query_points, query_weights, candidate_points, candidate_weights, 1
    )
    assert distances == pytest.approx(1 - (1 + 5 / 6 + 1 + 5 / 8) / 4)


@pytest.mark.parametrize("seed", range(12))
def test_emd_matches_linear_programming(seed):
    costs, supply, demands = generate_weighted_sets(seed, candidate_count=6)
    demands *= np.array([1, 1, 1, 1, 0.5, 3])[:, None]
    _, a, b = costs.shape
    marginals = np.vstack([np.kron(np.eye(a), np.ones(b)), np.kron(np.ones(a), np.eye(b))])
    distances = compute_emd(costs, supply, demands)
    for distance, cost, demand in zip(distances, costs, demands, strict=True):
        total_flow = min(1, demand.sum())
        solution = linprog(
            cost.ravel(),
            A_ub=marginals,
            b_ub=np.r_[supply, demand],
            A_eq=np.ones((1, a * b)),
            b_eq=[total_flow],
        )
        assert distance == pytest.approx(solution.fun / total_flow, abs=1e-7)


def compute_reference_irm(cost, supply, demand):
    supply, demand, total_cost = supply.copy(), demand.copy(), 0
    for i, j in sorted(np.ndindex(cost.shape), key=cost.__getitem__):
        flow = min(supply[i], demand[j])
        supply[i] -= flow
        demand[j] -= flow
        total_cost += flow * cost[i, j]
    return total_cost


@pytest.mark.parametrize("seed", range(12))
def test_irm_matches_reference_implementation(seed):
    costs, supply, demands = generate_weighted_sets(seed)
    distances = compute_irm_distances(costs, supply, demands)
    for distance, cost, demand in zip(distances, costs, demands, strict=True):
        assert distance == pytest.approx(compute_reference_irm(cost, supply, demand))


@pytest.mark.parametrize("seed", range(12))
def test_irm_is_at_least_emd(seed):
    sets = generate_weighted_sets(seed)
    assert (compute_irm_distances(*sets) >= compute_emd(*sets) - 1e-7).all()


@pytest.mark.parametrize("compute_distances", [compute_emd, compute_hausdorff_distances])
def test_metric_satisfies_the_triangle_inequality(compute_distances):
    rng = np.random.default_rng(0)
    points, weights = rng.random((20, 5, 2)), rng.dirichlet(np.ones(5), 20)
    rows = []
    for query_points, query_weights in zip(points, weights, strict=True):
        costs = compute_squared_member_distances(query_points, points) ** 0.5
        rows.append(compute_distances(costs, query_weights, weights))
    distances = np.array(rows)
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-6).all()


@pytest.mark.parametrize(
    ("compute_distances", "expected"),
    [
        (compute_irm_distances, pytest.approx(0, abs=1e-7)),
        (compute_emd, pytest.approx(0, abs=1e-7)),
        (compute_assignment_distances, pytest.approx(0.1)),
    ],
)
def test_split_member_is_penalized_only_by_one_to_one_assignment(compute_distances, expected):
    costs = np.array([[[0.0, 0, 1], [1, 1, 0]]])
    assert compute_distances(costs, np.full(2, 0.5), np.array([[0.2, 0.3, 0.5]])) == expected


def test_wald_wolfowitz_statistic_is_the_standardized_run_count():
    points = np.random.default_rng(0).random((9, 3))
    sources, targets = minimum_spanning_tree(cdist(points, points)).nonzero()
    masks = np.array([np.isin(range(9), subset) for subset in itertools.combinations(range(9), 4)])
    run_counts = 1 + (masks[:, sources] != masks[:, targets]).sum(1)
    statistics = [
        compute_wald_wolfowitz_statistics(points[mask], points[~mask][None])[0] for mask in masks
    ]
    assert statistics == pytest.approx((run_counts - run_counts.mean()) / run_counts.std())
