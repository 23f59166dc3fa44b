"""Search by sketch: silhouettes by their outline, and photos by their contours or colors."""

from dataclasses import dataclass, field, replace
from typing import Self

from podoba.gateway.query_image import QueryImage
from podoba.gateway.search.fusion import DISTANCE_DECIMALS, MIN_DISTANCE_STEP, sort_by_distance
from podoba.gateway.search.plan_ranker import PlanRanker
from podoba.gateway.search.ranker_factory import PlanRankerFactory
from podoba.gateway.search.ranking import Candidate
from podoba_core.contracts.api.search import Search, StageReport
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid, NotExtracted
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc import shape
from podoba_core.pipeline.pixels import encode_pixels
from podoba_core.runtime.bus import Bus
from podoba_core.vision.shape.silhouette import SILHOUETTE
from podoba_core.vision.shape.vector import SHAPE_VECTOR

OUTLINE_PLAN_NAME = "shape"
PHOTO_PLAN_BY_SKETCH_KIND = {"lines": "sketch", "colors": "color-sketch"}
# Scales outline distances so that a chance match is as near as one by the photo descriptor.
OUTLINE_SCALE_BY_SKETCH_KIND = {"lines": 1.25, "colors": 0.8}
CHANCE_OUTLINE_DISTANCE = 0.6


def _average_distances(outline_ranking: list[Candidate], color_ranking: list[Candidate]) -> None:
    """Set each candidate's distance to the mean of its outline and color distances.

    An image that is absent from a ranking counts as a chance match there.
    """
    outline_distances = {candidate.id: candidate.distance for candidate in outline_ranking}
    color_distances = {candidate.id: candidate.distance for candidate in color_ranking}
    for candidate in outline_ranking + color_ranking:
        outline_distance = min(
            outline_distances.get(candidate.id, CHANCE_OUTLINE_DISTANCE), CHANCE_OUTLINE_DISTANCE
        )
        color_distance = color_distances.get(candidate.id, 1)
        candidate.distance = round((outline_distance + color_distance) / 2, DISTANCE_DECIMALS)


@dataclass
class SketchRanker:
    """Merge the rankings of the outline plan and the photo plan. Either may be None."""

    sketch_kind: str
    outline_ranker: PlanRanker | None
    photo_ranker: PlanRanker | None
    warnings: list[str] = field(default_factory=list)

    plan_name = "sketch"

    @property
    def stage_reports(self) -> list[StageReport]:
        rankers = filter(None, (self.outline_ranker, self.photo_ranker))
        return [report for ranker in rankers for report in ranker.stage_reports]

    def with_clauses(self, clauses: list[Clause]) -> Self:
        """Return a copy that ranks the images that match `clauses`."""
        return replace(
            self,
            outline_ranker=self.outline_ranker and self.outline_ranker.with_clauses(clauses),
            photo_ranker=self.photo_ranker and self.photo_ranker.with_clauses(clauses),
        )

    def _rank_by_outline(self, depth: int) -> list[Candidate]:
        """Return the outline plan's order, with distances comparable to the photo plan's.

        The plan's fused distances depend on the other candidates, so the sorted `shape-vector`
        distances replace them.
        """
        ranking = self.outline_ranker.rank_candidates(depth) if self.outline_ranker else []
        scale = OUTLINE_SCALE_BY_SKETCH_KIND[self.sketch_kind] / SHAPE_VECTOR.distance_scale
        distances = sorted(candidate.distances[SHAPE_VECTOR.name] for candidate in ranking)
        for rank, (candidate, distance) in enumerate(zip(ranking, distances, strict=True)):
            candidate.distance = round(
                distance * scale + rank * MIN_DISTANCE_STEP, DISTANCE_DECIMALS
            )
        return ranking

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return the union of both rankings, nearest first.

        A line drawing shows either an outline or a scene's contours, so the smaller distance
        counts. A painted object has both an outline and colors, so the mean counts.
        """
        outline_ranking = self._rank_by_outline(depth)
        photo_ranking = self.photo_ranker.rank_candidates(depth) if self.photo_ranker else []
        if self.sketch_kind == "colors" and outline_ranking and photo_ranking:
            _average_distances(outline_ranking, photo_ranking)
        nearest_by_id: dict[str, Candidate] = {}
        for candidate in sort_by_distance(outline_ranking + photo_ranking):
            nearest_by_id.setdefault(candidate.id, candidate)
        return list(nearest_by_id.values())


def build_sketch_ranker(
    bus: Bus,
    ranker_factory: PlanRankerFactory,
    collection: Collection,
    request: Search,
    image: QueryImage,
    clauses: list[Clause],
) -> PlanRanker | SketchRanker:
    """Return a ranker for the sketch `image`.

    It uses the request's plan if there is one, and otherwise each sketch plan that applies and
    that the collection has the descriptors for.
    """
    sketch = bus.call(shape.DESCRIBE_SKETCH, encode_pixels(image.decoded_image))

    def build_ranker(search: Search) -> PlanRanker:
        return ranker_factory.build_ranker(collection, search, image, clauses, sketch.signatures)

    if request.plan or request.using:
        ranker = build_ranker(request)
        if ranker.query_error:
            raise Invalid(
                f"{image.name} contains no closed contour, so it has no outline to compare"
            )
        return ranker

    photo_plan_name = PHOTO_PLAN_BY_SKETCH_KIND[sketch.kind]
    has_outline = not SILHOUETTE.is_empty(sketch.signatures[SILHOUETTE.key])
    plan_names = [OUTLINE_PLAN_NAME, photo_plan_name] if has_outline else [photo_plan_name]
    rankers: dict[str, PlanRanker] = {}
    errors = []
    for plan_name in plan_names:
        try:
            rankers[plan_name] = build_ranker(request.model_copy(update={"plan": plan_name}))
        except NotExtracted as error:
            errors.append(error)
    if not rankers:
        raise errors[-1]
    outline_ranker, photo_ranker = rankers.get(OUTLINE_PLAN_NAME), rankers.get(photo_plan_name)
    omitted_kind = "photos" if outline_ranker else "outlines"
    warnings = [f"{omitted_kind} were not compared, as {error}" for error in errors]
    return SketchRanker(sketch.kind, outline_ranker, photo_ranker, warnings)
