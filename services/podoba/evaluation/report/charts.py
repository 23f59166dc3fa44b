"""The data of the report's precision charts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from podoba_core.contracts.api.evaluation import Evaluation

RECALL_AXIS_TICKS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
SCOPE_AXIS_TICKS = (1, 2, 5, 10, 20, 50, 100, 200)


class Chart(NamedTuple):
    """A line chart. Each coordinate is a fraction of the chart's width or height.

    Attributes
    ----------
    x_ticks : list of (float, str)
        The x coordinate and the label of each tick.
    lines : list of list of (float, float)
        For each plan, its points as (x, precision).
    """

    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    lines: list[list[tuple[float, float]]]


def _build_recall_chart(evaluations: Sequence[Evaluation]) -> Chart:
    """Return the chart of interpolated precision at the recalls 0, 0.1, ..., 1."""
    ticks = [(recall, f"{recall:g}") for recall in RECALL_AXIS_TICKS]
    lines = [
        [(index / 10, precision) for index, precision in enumerate(evaluation.precision_by_recall)]
        for evaluation in evaluations
    ]
    return Chart("Precision by recall", "Recall", ticks, lines)


def _build_scope_chart(evaluations: Sequence[Evaluation]) -> Chart:
    """Return the chart of precision by scope (the number of hits), on a logarithmic x axis."""
    max_scope = max(2, *evaluations[0].precision_by_scope)

    def compute_x(scope: int) -> float:
        return math.log(scope, max_scope)

    ticks = [(compute_x(scope), str(scope)) for scope in SCOPE_AXIS_TICKS if scope <= max_scope]
    lines = [
        [(compute_x(k), precision) for k, precision in evaluation.precision_by_scope.items()]
        for evaluation in evaluations
    ]
    return Chart("Precision by scope", "Hits looked at", ticks, lines)


def build_charts(evaluations: Sequence[Evaluation]) -> list[Chart]:
    """Return the report's charts, each with one line per evaluation."""
    return [_build_recall_chart(evaluations), _build_scope_chart(evaluations)]
