"""Verification of whether two images are duplicates, and at which level."""

import cv2

from podoba.extraction.duplicates.comparison_images import (
    ComparisonImage,
    IncompleteInputError,
    build_comparison_image,
)
from podoba_core.contracts.api.duplicates import Level, Member, Relation
from podoba_core.contracts.api.images import FileProperties, ImageInfo
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.rpc import extraction
from podoba_core.media.codec import encode_jpeg
from podoba_core.vision.duplicates.capture_time import are_separate_shots
from podoba_core.vision.duplicates.geometry import (
    build_relation,
    compute_link_transform,
    to_homogeneous_matrix,
)
from podoba_core.vision.duplicates.verification import verify_pair
from podoba_core.vision.duplicates.visualization import draw_alignment
from podoba_core.vision.local.keypoints import match_keypoints

# Formats are downscaled by different methods, so thumbnails of the same pixels differ slightly.
MAX_MEAN_PIXEL_DIFFERENCE = 8


def _have_same_pixels(a: ComparisonImage, b: ComparisonImage) -> bool:
    """Return whether the pixel digests are equal. The thumbnails are a cheaper first test."""
    if a.properties.size != b.properties.size or a.view.rgb.shape != b.view.rgb.shape:
        return False
    if cv2.norm(a.view.rgb, b.view.rgb, cv2.NORM_L1) > MAX_MEAN_PIXEL_DIFFERENCE * a.view.rgb.size:
        return False
    inspection_a, inspection_b = a.load_inspection(), b.load_inspection()
    return bool(inspection_a and inspection_b and inspection_a.pixels == inspection_b.pixels)


def _may_differ_despite_match(a: ComparisonImage, b: ComparisonImage) -> bool:
    """Return whether an image has several frames, or the two are separate exposures.

    Only first frames are compared, and two shots from a tripod can look identical.
    """
    inspection_a, inspection_b = a.load_inspection(), b.load_inspection()
    if any(inspection and inspection.frames > 1 for inspection in (inspection_a, inspection_b)):
        return True
    if not (inspection_a and inspection_b and inspection_a.taken and inspection_b.taken):
        return False
    return are_separate_shots(inspection_a.taken, inspection_b.taken)


def verify_duplicate(first: ComparisonImage, second: ComparisonImage) -> Link | None:
    """Return the link between two images, or None. The order of the arguments has no effect."""
    a, b = sorted((first, second), key=lambda image: image.sha256)
    if a.sha256 == b.sha256 or _have_same_pixels(a, b):
        return Link(a=a.sha256, b=b.sha256, level="exact")
    match = verify_pair(a.view, b.view)
    if match is None:
        return None
    level: Level = match.level
    if level == "copy" and _may_differ_despite_match(a, b):
        level = "similar"
    return Link(
        a=a.sha256,
        b=b.sha256,
        level=level,
        distance=round(match.distance, 4),
        matrix=match.matrix.ravel().round(5).tolist(),
        edits_of_a=match.edits_a,
        edits_of_b=match.edits_b,
    )


def compute_link_relation(link: Link, base: FileProperties, other: FileProperties) -> Relation:
    """Return the edits and geometric changes that convert `base` into `other`."""
    transform = compute_link_transform(link, str(base.sha256))
    return build_relation(transform, base.size, other.size, link.get_edits(str(other.sha256)))


def _render_alignment(a: ComparisonImage, b: ComparisonImage, link: Link | None) -> bytes:
    """Return a JPEG of the two images, aligned by `link` or else by their matching keypoints."""
    transform = matched_points = None
    if keypoint_match := match_keypoints(a.view.keypoints, b.view.keypoints):
        transform = to_homogeneous_matrix(keypoint_match.matrix)
        matched_points = keypoint_match.points_a, keypoint_match.points_b
    if link:
        transform = compute_link_transform(link, b.sha256)
    return encode_jpeg(draw_alignment(a.view.rgb, b.view.rgb, transform, matched_points))


def compare_image_pair(request: extraction.VerifyPairRequest) -> extraction.DuplicateMatches:
    """Verify two uploaded images. The response lists `b` if it is a duplicate of `a`."""
    a, b = build_comparison_image(request.a), build_comparison_image(request.b)
    try:
        link = verify_duplicate(a, b) if request.is_candidate_pair else None
    except IncompleteInputError:
        return extraction.DuplicateMatches(duplicates=[], needs_complete_input=True)
    duplicates = []
    if link:
        image_info = ImageInfo(id="b", source="b", **dict(b.properties))
        relation = compute_link_relation(link, a.properties, b.properties)
        duplicates.append(Member.from_image(image_info, link.level, relation))
    drawing = _render_alignment(a, b, link) if request.draw else None
    return extraction.DuplicateMatches(duplicates=duplicates, drawing=drawing)
