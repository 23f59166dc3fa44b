"""Comparison of two uploaded images, by each descriptor and as duplicates."""

from podoba.gateway.query_image import QueryImage, verify_with_escalation
from podoba.gateway.search.planner import is_preset_only, list_descriptor_names
from podoba.gateway.search.presets import PRESET_PLANS
from podoba_core.contracts.api.search import Compare, Comparison, Likeness
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc import extraction, shape
from podoba_core.pipeline.active_descriptors import resolve_descriptor
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.shape.silhouette import SILHOUETTE

PAIR_VERIFICATION_TIMEOUT_SECONDS = 60


def _expand_preset_name(name: str) -> list[str]:
    """Return the descriptor names of the preset `name`, or `[name]` for a descriptor."""
    return list_descriptor_names(PRESET_PLANS[name]) if is_preset_only(name) else [name]


def _verify_pair(
    bus: Bus, a: QueryImage, b: QueryImage, is_candidate_pair: bool, draw: bool
) -> extraction.DuplicateMatches:
    def request_matches(is_complete: bool) -> extraction.DuplicateMatches:
        request = extraction.VerifyPairRequest(
            a=a.build_comparison_input(is_complete),
            b=b.build_comparison_input(is_complete),
            is_candidate_pair=is_candidate_pair,
            draw=draw,
        )
        return bus.call(extraction.VERIFY_PAIR, request, timeout=PAIR_VERIFICATION_TIMEOUT_SECONDS)

    return verify_with_escalation(request_matches)


def compare_query_images(bus: Bus, a: QueryImage, b: QueryImage, options: Compare) -> Comparison:
    """Return the distances between two images, and their relation if they are duplicates."""
    reported_names = [
        descriptor_name
        for name in options.using or registry.PROFILES[options.profile]
        for descriptor_name in _expand_preset_name(name)
    ]
    searches = registry.select_duplicate_searches([*reported_names, *registry.PROFILES["fast"]])
    descriptors = {name: resolve_descriptor(name) for name in (*reported_names, *searches)}
    descriptor_keys = [descriptor.key for descriptor in descriptors.values()]
    bus.call(
        extraction.PREPARE_MODELS,
        extraction.PrepareModelsRequest(keys=descriptor_keys),
        timeout=extraction.MODEL_TIMEOUT_SECONDS,
    )
    signatures_a = extract_signatures(bus, a.decoded_image, descriptors.values())
    signatures_b = extract_signatures(bus, b.decoded_image, descriptors.values())

    distances, is_candidate_pair = {}, False
    for name, descriptor in descriptors.items():
        signatures = [signatures_a[descriptor.key], signatures_b[descriptor.key]]
        for image, signature in zip((a, b), signatures, strict=True):
            if descriptor.is_empty(signature):
                raise Invalid(f"{image.name} {descriptor.empty_reason}")
        rows = descriptor.unpack(signatures)
        if name in reported_names:
            distance = float(descriptor.compute_distances(rows[:1], rows[1:])[0, 0])
            relative_distance = round(distance / descriptor.distance_scale, 4)
            distances[name] = Likeness(distance=round(distance, 4), relative=relative_distance)
        # The index's candidate test, so that `duplicates` finds each copy that is reported here.
        if name in searches and descriptor.embedding:
            embedding_distance = descriptor.embedding.compute_distances(rows[:1], rows[1:])
            is_candidate_pair |= bool(embedding_distance <= searches[name].max_distance)

    drawing = None
    if options.draw and SILHOUETTE.key in signatures_a:
        pair = shape.SilhouettePair(a=signatures_a[SILHOUETTE.key], b=signatures_b[SILHOUETTE.key])
        drawing = bus.call(shape.DRAW_ALIGNMENT, pair).jpeg
    matches = _verify_pair(bus, a, b, is_candidate_pair, draw=options.draw and drawing is None)
    duplicate = next(iter(matches.duplicates), None)
    return Comparison(
        a=a.name,
        b=b.name,
        descriptors=distances,
        level=duplicate.level if duplicate else None,
        relation=duplicate.relation if duplicate else None,
        drawing=drawing or matches.drawing,
    )
