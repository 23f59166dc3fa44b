"""The layout signature that all spatial methods read: regions' symbols, positions and relations."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.symbols import SYMBOL_SIZE

MAX_SYMBOLS = 12
QUANTIZATION_STEP = 1 / 255
# Edges that are closer than this fraction of the image size count as coincident.
POSITION_TOLERANCE = 0.04

# A signature has one record per region: the symbol, the square root of the weight, the box, the
# centroid, and the relation bits toward each region.
_FIELD_ENDS = np.cumsum([SYMBOL_SIZE, 1, 4, 2])
_RECORD_SIZE = int(_FIELD_ENDS[-1]) + MAX_SYMBOLS
SIGNATURE_SIZE = MAX_SYMBOLS * _RECORD_SIZE

# Convex hulls are approximated by polygons with these twelve edge normals.
_HULL_ANGLES = np.arange(12) * np.pi / 6
_HULL_NORMALS = np.array([np.cos(_HULL_ANGLES), np.sin(_HULL_ANGLES)], np.float32).T
_HULL_INSET = 0.005
# Thresholds on the fraction of one region's outline that is inside another's hull.
_MIN_IN_FRONT_MARGIN = 0.2
_MIN_INSIDE_FRACTION = 0.85


class SpatialRelation(IntEnum):
    """A relation of region i to region j. The value is its index in `LayoutBatch.relation_bits`.

    `LEFT_OF` and `ABOVE` equal the indices of their axes. Only sentence queries set those two bits.
    For regions that have positions, each method derives directions in its own way.
    """

    LEFT_OF = 0
    ABOVE = 1
    TOUCHING = 2
    IN_FRONT_OF = 3
    INSIDE = 4


@dataclass(frozen=True)
class LayoutBatch:
    """The decoded layouts of n images, each with R regions, largest first.

    Coordinates are fractions of the image size. In a sentence query, such as "blue above green",
    they are all zero.

    Attributes
    ----------
    symbols
        (n, R, SYMBOL_SIZE) color name memberships.
    weights
        (n, R) fractions of the image area; 0 for an absent region.
    boxes
        (n, R, 4) left, top, right, bottom.
    centroids
        (n, R, 2) x, y.
    relation_bits
        (n, R, R) uint8 bit sets of `SpatialRelation`.
    """

    symbols: Array
    weights: Array
    boxes: Array
    centroids: Array
    relation_bits: Array

    @classmethod
    def from_signatures(cls, signatures: Array, region_count: int = MAX_SYMBOLS) -> LayoutBatch:
        """Decode the first `region_count` regions of each of (n, SIGNATURE_SIZE) signatures."""
        records = signatures.astype(np.float32).reshape(-1, MAX_SYMBOLS, _RECORD_SIZE)
        symbols, sqrt_weights, boxes, centroids, relations = np.split(
            records[:, :region_count], _FIELD_ENDS, axis=2
        )
        relation_bits = np.rint(relations[..., :region_count] / QUANTIZATION_STEP).astype(np.uint8)
        return cls(symbols, np.square(sqrt_weights[..., 0]), boxes, centroids, relation_bits)

    @classmethod
    def from_query(cls, signature: Array) -> LayoutBatch:
        """Decode one signature as a batch of one layout, without its absent regions."""
        region_count = np.count_nonzero(cls.from_signatures(signature).weights)
        return cls.from_signatures(signature, max(int(region_count), 1))

    @property
    def has_positions(self) -> Array:
        """An (n,) boolean array that is False for sentence queries."""
        return np.asarray(self.boxes.any((1, 2)))

    def has_relation(self, relation: SpatialRelation) -> Array:
        """Return an (n, R, R) boolean array of whether region i has `relation` to region j."""
        return np.asarray(self.relation_bits & (1 << relation) > 0)

    def compute_centroid_offsets(self) -> Array:
        """Compute the (2, n, R, R) x and y offsets from region i's centroid to region j's."""
        centroids = move_coordinates_first(self.centroids)
        return np.asarray(centroids[:, :, None] - centroids[..., None])

    def compute_box_intervals(self) -> tuple[Array, Array]:
        """Return where the boxes start and end on the x and y axes, as two (2, n, R) arrays."""
        starts, ends = self.boxes[..., :2], self.boxes[..., 2:]
        return move_coordinates_first(starts), move_coordinates_first(ends)


def move_coordinates_first(points: Array) -> Array:
    """Convert (..., d) points to a contiguous (d, ...) array."""
    return np.ascontiguousarray(np.moveaxis(points, -1, 0))


def encode_layout(
    symbols: Array, weights: Array, boxes: Array, centroids: Array, relation_bits: Array
) -> Array:
    """Encode one layout as a (SIGNATURE_SIZE,) signature.

    The arguments are the attributes of `LayoutBatch` without the batch axis. The values are rounded
    to `QUANTIZATION_STEP`, so that packing the signature is lossless.
    """
    # The square root gives more of the byte's precision to small regions, the most numerous.
    sqrt_weights = np.maximum(np.sqrt(weights), QUANTIZATION_STEP)
    fields = np.column_stack(
        [symbols, sqrt_weights, boxes, centroids, relation_bits * QUANTIZATION_STEP]
    )
    records = np.zeros((MAX_SYMBOLS, _RECORD_SIZE), np.float32)
    records[: len(fields), : fields.shape[1]] = np.rint(fields.clip(0, 1) / QUANTIZATION_STEP)
    return records.ravel() * np.float32(QUANTIZATION_STEP)


def replace_symbols(signatures: Array, symbols: Array) -> Array:
    """Return a copy of n `signatures` with the given (n, MAX_SYMBOLS, SYMBOL_SIZE) `symbols`."""
    records = signatures.reshape(-1, MAX_SYMBOLS, _RECORD_SIZE).astype(np.float32)
    records[..., :SYMBOL_SIZE] = symbols
    return records.reshape(-1, SIGNATURE_SIZE)


def compute_topological_relations(outlines: Array, touches: Array) -> Array:
    """Compute the (R, R) `TOUCHING`, `IN_FRONT_OF` and `INSIDE` bits of R regions.

    An object occludes part of the region behind it, so its outline passes through that region's
    convex hull. It is inside the region if nearly all of its outline is within the hull.

    Parameters
    ----------
    outlines
        (R, P, 2) points, in fractions of the image size.
    touches
        (R, R) boolean adjacency matrix.
    """
    projections = np.tensordot(_HULL_NORMALS, outlines.astype(np.float32), (1, 2))
    hull_extents = projections.max(2) - _HULL_INSET
    # Element (i, j) is the fraction of i's outline that is inside j's hull.
    enclosed_fractions = (projections[:, :, None] < hull_extents[:, None, :, None]).all(0).mean(2)
    is_in_front = touches & (enclosed_fractions - enclosed_fractions.T > _MIN_IN_FRONT_MARGIN)
    is_inside = enclosed_fractions > _MIN_INSIDE_FRACTION
    return np.asarray(
        touches << SpatialRelation.TOUCHING
        | is_in_front << SpatialRelation.IN_FRONT_OF
        | is_inside << SpatialRelation.INSIDE
    )
