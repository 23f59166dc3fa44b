"""Measurement of the regions of an image, and their encoding as a `regions` signature."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.segment.blocks import BlockFeatures, compute_cell_areas, resize_cells
from podoba_core.vision.segment.kmeans import MAX_REGIONS, segment_blocks, segment_kmeans
from podoba_core.vision.segment.label_maps import (
    compute_adjacency_matrix,
    compute_region_means,
    rank_by_area,
    relabel_by_area,
)
from podoba_core.vision.shape.contour import resample_contour, to_xy

__all__ = [
    "MAX_REGIONS",
    "SIGNATURE_SIZE",
    "Regions",
    "compute_default_labels",
    "decode_region_field",
    "extract_default_regions",
    "measure_regions",
    "relabel_by_area",
]

OUTLINE_POINT_COUNT = 24


class _FieldEncoding(NamedTuple):
    """The quantization of one field: each of its `size` values is `byte * step + offset`."""

    size: int
    offset: float | Array
    step: float | Array


# A signature has one record of bytes per region, with these fields in this order.
_FIELD_ENCODINGS = {
    # The square root of the weight is stored, which gives small regions more precision.
    "weight": _FieldEncoding(1, 0, 1 / 255),
    "color": _FieldEncoding(
        3, np.array([0, -128, -128], np.float32), np.array([0.4, 1, 1], np.float32)
    ),
    "texture": _FieldEncoding(9, 0, 1 / 32),
    "shape": _FieldEncoding(3, -1, 1 / 127),
    "box": _FieldEncoding(4, 0, 1 / 255),
    "centroid": _FieldEncoding(2, 0, 1 / 255),
    "touches": _FieldEncoding((MAX_REGIONS + 7) // 8, 0, 1),  # one bit per region
    "outline": _FieldEncoding(2 * OUTLINE_POINT_COUNT, 0, 1 / 255),
}
_FIELD_BOUNDS = np.cumsum([0] + [field.size for field in _FIELD_ENCODINGS.values()]).tolist()
_FIELD_STARTS = dict(zip(_FIELD_ENCODINGS, _FIELD_BOUNDS[:-1], strict=True))
_RECORD_SIZE = _FIELD_BOUNDS[-1]
SIGNATURE_SIZE: int = MAX_REGIONS * _RECORD_SIZE


def decode_region_field(signatures: Array, field_name: str) -> Array:
    """Decode one field of (n, SIGNATURE_SIZE) signatures as an (n, MAX_REGIONS, size) array.

    The "weight" field has no last axis, and is 0 for absent regions.
    """
    size, offset, step = _FIELD_ENCODINGS[field_name]
    start = _FIELD_STARTS[field_name]
    records = signatures.reshape(len(signatures), MAX_REGIONS, _RECORD_SIZE)
    # The copy has a planar memory layout, because NumPy is slow along a short contiguous axis.
    planes = np.moveaxis(records[..., start : start + size], 2, 0).copy()
    values = np.moveaxis(planes, 0, 2) * step + offset
    return np.asarray(np.square(values[..., 0]) if field_name == "weight" else values)


@dataclass(frozen=True, eq=False)
class Regions:
    """The measurements of the R regions of one image, largest first.

    Coordinates are (x, y), as fractions of the image's width and height.

    Attributes
    ----------
    weight
        (R,) fraction of the image area.
    color
        (R, 3) mean CIE Lab color, with L in 0..100.
    texture
        (R, 9) means of the square roots of the six `BlockFeatures.energy` bands, then square roots
        of the standard deviations of the blocks' L, a and b. All are 0 for a uniform color, and
        seldom exceed 4.
    shape
        (R, 3) compactness, then elongation (0 to 1) times the cosine and the sine of twice the
        major axis's angle. Compactness is the moment of inertia of a disk of equal area divided by
        the region's, so it is 1 for a disk.
    box
        (R, 4) left, top, right, bottom.
    centroid
        (R, 2).
    touches
        (R, R) boolean adjacency matrix, False on the diagonal.
    outline
        (R, OUTLINE_POINT_COUNT, 2) evenly spaced points on the outer contour of the region's
        largest component.
    """

    weight: Array
    color: Array
    texture: Array
    shape: Array
    box: Array
    centroid: Array
    touches: Array
    outline: Array

    def __len__(self) -> int:
        return len(self.weight)

    def select_regions(self, indices: Sequence[int]) -> Regions:
        """Return the regions at `indices`, in that order. The weights are not renormalized."""
        index_array = np.array(indices, int)
        values = {field.name: getattr(self, field.name)[index_array] for field in fields(self)}
        values["touches"] = values["touches"][:, index_array]
        return Regions(**values)

    def to_signature(self) -> Array:
        """Encode the first `MAX_REGIONS` regions as a zero-padded (SIGNATURE_SIZE,) signature.

        The signature is float32, and holds integers in 0..255.
        """
        region_count = min(len(self), MAX_REGIONS)
        regions = self.select_regions(range(region_count))
        touches = np.pad(regions.touches, ((0, 0), (0, MAX_REGIONS - region_count)))
        values = vars(regions) | {
            "weight": np.maximum(np.sqrt(regions.weight), 1 / 255),
            "touches": np.packbits(touches, axis=1),
        }
        records = np.zeros((MAX_REGIONS, _RECORD_SIZE), np.float32)
        records[:region_count] = np.hstack(
            [
                (values[field_name].reshape(region_count, size) - offset) / step
                for field_name, (size, offset, step) in _FIELD_ENCODINGS.items()
            ]
        )
        return np.asarray(np.clip(np.rint(records), 0, 255).ravel())

    @classmethod
    def from_signature(cls, signature: Array) -> Regions:
        """Decode the regions that are present in a (SIGNATURE_SIZE,) signature."""
        region_count = np.count_nonzero(decode_region_field(signature[None], "weight"))
        values = {
            field_name: decode_region_field(signature[None], field_name)[0, :region_count]
            for field_name in _FIELD_ENCODINGS
        }
        adjacency_bits = np.unpackbits(values["touches"].astype(np.uint8), axis=1)
        values["touches"] = adjacency_bits[:, :region_count].astype(bool)
        values["outline"] = values["outline"].reshape(region_count, OUTLINE_POINT_COUNT, 2)
        return cls(**values)


def _convert_blocks_to_lab(blocks: BlockFeatures) -> Array:
    return cv2.cvtColor(blocks.rgb, cv2.COLOR_RGB2Lab)


def _measure_texture(lab: Array, energy: Array, labels: Array) -> Array:
    """Compute the (R, 9) `Regions.texture` field."""
    residuals = lab - compute_region_means(lab, labels).astype(np.float32).take(labels, 0)
    sqrt_deviations = compute_region_means(np.square(residuals), labels) ** 0.25
    return np.hstack([compute_region_means(np.sqrt(energy), labels), sqrt_deviations])


def _trace_outline(mask: Array) -> Array:
    """Return (OUTLINE_POINT_COUNT, 2) points on the largest contour, through pixel centers."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    complex_vertices = max(contours, key=cv2.contourArea).reshape(-1, 2) @ np.array([1, 1j])
    return to_xy(resample_contour(np.roll(complex_vertices, 1), OUTLINE_POINT_COUNT)) + 0.5


def _compute_bounding_boxes(labels: Array) -> Array:
    """Compute the (R, 4) left, top, right and bottom in pixels. Right and bottom are exclusive."""
    height, width = labels.shape
    region_count = int(labels.max()) + 1
    occupied_rows = np.zeros((region_count, height), bool)
    occupied_columns = np.zeros((region_count, width), bool)
    occupied_rows[labels, np.arange(height)[:, None]] = True
    occupied_columns[labels, np.arange(width)] = True
    projections = occupied_columns, occupied_rows
    starts = [occupied.argmax(1) for occupied in projections]
    ends = [occupied.shape[1] - occupied[:, ::-1].argmax(1) for occupied in projections]
    return np.stack(starts + ends, axis=1)


def _measure_geometry(labels: Array) -> dict[str, Array]:
    """Compute the `Regions` fields that depend only on the label map, except the weight."""
    boxes = _compute_bounding_boxes(labels)
    outlines, moment_rows = [], []
    for label, (left, top, right, bottom) in enumerate(boxes.tolist()):
        mask = labels[top:bottom, left:right] == label
        outlines.append(_trace_outline(mask))
        moments = cv2.moments(mask.view(np.uint8))
        moment_rows.append([moments[key] for key in ("m00", "m10", "m01", "mu20", "mu02", "mu11")])
    area, x, y, xx, yy, xy = np.array(moment_rows).T
    inertia = xx + yy + area / 6  # Each pixel is a unit square, whose own inertia is 1 / 6.
    image_size, origins = np.array(labels.shape[::-1]), boxes[:, :2]
    return {
        "shape": np.stack([area**2 / (2 * np.pi), xx - yy, 2 * xy], axis=1) / inertia[:, None],
        "box": boxes / np.tile(image_size, 2),
        "centroid": (np.stack([x, y], axis=1) / area[:, None] + origins + 0.5) / image_size,
        "touches": compute_adjacency_matrix(labels),
        "outline": (np.array(outlines) + origins[:, None]) / image_size,
    }


def measure_regions(rgb: Array, labels: Array) -> Regions:
    """Measure every region of an (H, W) label map in an (H, W, 3) uint8 image.

    Row i of the result is region i of `relabel_by_area(labels)`.
    """
    labels = relabel_by_area(labels)
    blocks = BlockFeatures.from_rgb(rgb)
    lab = resize_cells(_convert_blocks_to_lab(blocks), rgb.shape)
    energy = resize_cells(blocks.energy, rgb.shape)
    return Regions(
        weight=np.bincount(labels.ravel()) / labels.size,
        color=compute_region_means(rgb_to_lab(rgb), labels),
        texture=_measure_texture(lab, energy, labels),
        **_measure_geometry(labels),
    )


def compute_default_labels(rgb: Array) -> Array:
    """Return (H, W) labels that index the rows of `extract_default_regions` and the signature."""
    return relabel_by_area(segment_kmeans(rgb))


def extract_default_regions(rgb: Array) -> Regions:
    """Segment an image with the default segmenter, and measure its regions.

    The result approximates `measure_regions(rgb, compute_default_labels(rgb))`. It is computed at
    block resolution, which is much faster.
    """
    blocks = BlockFeatures.from_rgb(rgb)
    labels, lab = segment_blocks(blocks), _convert_blocks_to_lab(blocks)
    # Blocks differ slightly in area, so regions are ordered by pixel count, not by block count.
    areas = np.bincount(labels.ravel(), compute_cell_areas(labels, rgb.shape).ravel())
    labels = rank_by_area(areas).take(labels)
    return Regions(
        weight=np.sort(areas)[::-1] / areas.sum(),
        color=compute_region_means(lab, labels),
        texture=_measure_texture(lab, blocks.energy, labels),
        **_measure_geometry(labels),
    )
