"""Construction of a `Query` from a search request, with one function for each kind of query."""

from dataclasses import dataclass, replace

from podoba.gateway.query_image import QueryImage
from podoba.gateway.search import object_selection
from podoba.gateway.search.planner import ResolvedPlan, collect_measure_names
from podoba.gateway.search.query import ChosenRegionsQuery, ConceptArrangementQuery, Query
from podoba.gateway.search.query_box import crop_with_margin, normalize_box
from podoba.gateway.stored_images import StoredImageReader, describe_unextracted_state
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.base import Box
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid, NotExtracted
from podoba_core.contracts.rpc.descriptors import (
    MATCH_IMAGES,
    ArrangementQuery,
    MatchRegionsRequest,
)
from podoba_core.media.codec import decode_rgb, encode_thumbnail
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.pipeline.signatures import fetch_signatures
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.color.query import parse_color_query
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture
from podoba_core.vision.ontology.arrangement import has_concept_terms, parse_arrangement
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.segment.foreground import mask_background
from podoba_core.vision.segment.query import RegionQuery
from podoba_core.vision.shape.silhouette import SILHOUETTE
from podoba_core.vision.spatial.descriptors import RELATIONS

# Without a box, the foreground is assumed not to touch the image's border.
DEFAULT_FOREGROUND_BOX: Box = (0.05, 0.05, 0.95, 0.95)


@dataclass(frozen=True)
class QueryBuilder:
    """Build the queries that `plan` can run on `collection`.

    In each method, `image` is the uploaded image, or None if the query is `request.id`.
    """

    bus: Bus
    image_reader: StoredImageReader
    collection: Collection
    plan: ResolvedPlan

    def build_query(
        self, request: Search, image: QueryImage | None, known_signatures: dict[str, bytes]
    ) -> Query:
        """Return the query of the kind that `request` specifies.

        `known_signatures` are used for an uploaded whole image instead of being extracted.
        """
        if request.arrangement:
            return self._build_arrangement_query(request.arrangement)
        if request.color:
            return self._build_color_query(request.color)
        if request.regions is None:
            return self._build_image_query(request, image, known_signatures)
        if regions_key := self._find_regions_key():
            image_query = self._build_image_query(request, image, known_signatures)
            return self._build_chosen_regions_query(request, image_query, regions_key)
        return self._build_masked_regions_query(request, image)

    def _build_image_query(
        self, request: Search, image: QueryImage | None, known_signatures: dict[str, bytes]
    ) -> Query:
        if request.box or self.plan.spec.foreground:
            return self._build_box_query(request, image)
        if image:
            return self._extract_query(image.decoded_image, dict(known_signatures))
        return self._build_stored_image_query(str(request.id))

    def _build_stored_image_query(self, image_id: str) -> Query:
        descriptor_keys = {descriptor.key for descriptor in self.plan.descriptors.values()}
        signatures = fetch_signatures(self.bus, self.collection.name, [image_id], descriptor_keys)
        if image_id not in signatures:
            record = self.image_reader.fetch_record(self.collection.name, image_id)
            raise NotExtracted(f"the image {image_id!r} {describe_unextracted_state(record)}")
        return Query(signatures[image_id], image_id)

    def _build_box_query(self, request: Search, image: QueryImage | None) -> Query:
        """Describe the content of `request.box`, or its foreground if the plan says so."""
        if image:
            image_size, decode_at_max_side = image.file_properties.size, image.decode_at_max_side
        else:
            thumbnail, original_size = self._read_thumbnail(str(request.id))
            decoded_thumbnail = Picture(decode_rgb(thumbnail))
            image_size, decode_at_max_side = original_size, lambda side: decoded_thumbnail
        box = normalize_box(request.box, image_size) if request.box else DEFAULT_FOREGROUND_BOX
        isolates_foreground, needs_silhouette = self.plan.spec.foreground, self._needs_silhouette()
        crop, box = crop_with_margin(
            decode_at_max_side, box, isolates_foreground or needs_silhouette
        )
        known_signatures = {}
        if needs_silhouette:
            known_signatures = object_selection.extract_box_silhouette(self.bus, crop, box)
        if isolates_foreground:
            crop, box = object_selection.isolate_foreground(self.bus, crop, box)
        return self._extract_query(crop, known_signatures, box)

    def _build_chosen_regions_query(
        self, request: Search, image_query: Query, regions_key: str
    ) -> Query:
        """Narrow the `regions` signature of `image_query` to `request.regions`.

        Any other descriptor of the plan still describes the whole image.
        """
        descriptor = registry.get_descriptor_by_key(regions_key)
        expression, image_signature = str(request.regions), image_query.signatures[regions_key]
        region_query = RegionQuery.parse(expression, request.weights)
        signature = region_query.build_retrieval_signature(descriptor.unpack([image_signature])[0])
        return ChosenRegionsQuery(
            image_query.signatures | {regions_key: descriptor.pack(signature)},
            image_query.image,
            is_partial=True,
            match_request=MatchRegionsRequest(
                collection=self.collection.name,
                ids=[],
                key=regions_key,
                signature=image_signature,
                regions=expression,
                weights=request.weights,
            ),
        )

    def _build_masked_regions_query(self, request: Search, image: QueryImage | None) -> Query:
        """Describe the union of `request.regions` as one object on a plain background."""
        if request.weights:
            raise Invalid(
                f"the plan {self.plan.name!r} merges the regions into one mask, so it accepts "
                f"no weights; got {request.weights}"
            )
        if image:
            decoded_image, thumbnail = image.decoded_image, encode_thumbnail(image.decoded_image)
        else:
            thumbnail, _ = self._read_thumbnail(str(request.id))
            decoded_image = Picture(decode_rgb(thumbnail))
        mask = object_selection.compute_region_mask(self.bus, thumbnail, str(request.regions))
        masked_image, box = mask_background(decoded_image, mask)
        known_signatures = {}
        if self._needs_silhouette():
            known_signatures = object_selection.extract_mask_silhouette(mask)
        return self._extract_query(masked_image, known_signatures, box)

    def _build_arrangement_query(self, text: str) -> Query:
        concepts = self.collection.concepts
        signature = parse_arrangement(text, concepts)
        signatures = self._pack_parsed_signature("arrangement", RELATIONS, signature)
        if not has_concept_terms(text, concepts):
            return Query(signatures, is_partial=True)
        regions_key = get_active_descriptors(self.collection, [REGIONS.name])[REGIONS.name].key
        arrangement = ArrangementQuery(text=text, concepts=concepts, regions_key=regions_key)
        return ConceptArrangementQuery(signatures, is_partial=True, arrangement=arrangement)

    def _build_color_query(self, text: str) -> Query:
        signatures = self._pack_parsed_signature("color", PALETTE, parse_color_query(text))
        return Query(signatures, is_partial=True)

    def _extract_query(
        self, image: Picture, known_signatures: dict[str, bytes], box: Box | None = None
    ) -> Query:
        """Extract the plan's signatures from `image`, or from its part in `box`."""
        image = replace(image, signatures=known_signatures, filling=self.plan.spec.filling)
        signatures = extract_signatures(self.bus, image, self.plan.descriptors.values(), box)
        return Query(signatures, image.crop(box) if box else image, is_partial=box is not None)

    def _pack_parsed_signature(
        self, parameter_name: str, source_descriptor: Descriptor, signature: Array
    ) -> dict[str, bytes]:
        """Pack a signature that was parsed from text, for `source_descriptor` and its variants.

        Raises `Invalid` if the plan has a measure that needs an image.
        """
        unsupported_names = {
            name
            for name, descriptor in self.plan.descriptors.items()
            if descriptor.stored_name != source_descriptor.name
        }
        unsupported_names |= collect_measure_names(self.plan.spec) & MATCH_IMAGES.keys()
        if unsupported_names:
            raise Invalid(
                f"the plan {self.plan.name!r} needs an image for {min(unsupported_names)!r}, "
                f"so it cannot search by `{parameter_name}`"
            )
        return {
            descriptor.key: descriptor.pack(signature)
            for descriptor in self.plan.descriptors.values()
        }

    def _read_thumbnail(self, image_id: str) -> tuple[bytes, tuple[int, int]]:
        """Return a stored image's JPEG thumbnail, and the original's (width, height)."""
        record = self.image_reader.fetch_record(self.collection.name, image_id)
        return self.image_reader.read_thumbnail(self.collection.name, record), record.size

    def _find_regions_key(self) -> str | None:
        for descriptor in self.plan.descriptors.values():
            if descriptor.stored_name == REGIONS.name:
                return descriptor.key
        return None

    def _needs_silhouette(self) -> bool:
        return SILHOUETTE.key in registry.collect_required_keys(self.plan.descriptors.values())
