"""Selection of the images that represent a cluster."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.points import DescriptorView

MAX_REPRESENTATIVES = 6
# As a fraction of the distance between unrelated photos.
NEAR_DUPLICATE_DISTANCE = 0.3


def select_representatives(
    member_rows: Array, points: Array, views: list[DescriptorView]
) -> list[int]:
    """Return the rows nearest to the cluster's mean, skipping near-duplicates of earlier ones."""
    member_points = points[member_rows]
    squared_distances = np.square(member_points - member_points.mean(0)).sum(1)
    remaining_rows = member_rows[squared_distances.argsort(kind="stable")]
    selected_rows: list[int] = []
    while len(remaining_rows) and len(selected_rows) < MAX_REPRESENTATIVES:
        selected_rows.append(int(remaining_rows[0]))
        distances = sum(
            view.compute_distances(selected_rows[-1], remaining_rows[1:]) for view in views
        )
        remaining_rows = remaining_rows[1:][distances > NEAR_DUPLICATE_DISTANCE]
    return selected_rows
