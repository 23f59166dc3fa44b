"""Search for the images whose regions match a concept query."""

from podoba_core.contracts import limits
from podoba_core.contracts.rpc import annotation, indexing
from podoba_core.pipeline.reranking import build_scores
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.ontology.query import ConceptQuery

CANDIDATE_POOL_SIZE = limits.MAX_RERANK_CANDIDATES // 2


def match_concept(bus: Bus, request: annotation.MatchConceptRequest) -> annotation.ConceptMatches:
    """Retrieve candidates with the query's probes, and score them by their regions."""
    query = ConceptQuery.parse(request.text, request.custom_concepts)
    active_probes = [
        (descriptor, signature)
        for descriptor, signature in query.build_probes()
        if descriptor.name in request.active_keys
    ]
    probes = [
        indexing.Probe(
            key=request.active_keys[descriptor.name],
            signature=descriptor.pack(signature),
            limit=max(CANDIDATE_POOL_SIZE // len(active_probes), request.depth),
        )
        for descriptor, signature in active_probes
    ]
    gather_request = indexing.GatherRequest(
        collection=request.collection, probes=probes, clauses=request.clauses
    )
    regions_descriptor = registry.get_descriptor_by_key(request.regions_key)
    candidate_ids = bus.call(indexing.GATHER, gather_request).ids
    ids, features = fetch_features(
        bus, "query", request.collection, candidate_ids, [regions_descriptor]
    )
    distances, boxes = query.compute_distances(features[regions_descriptor]) if ids else ([], [])
    scores = build_scores(ids, ids, {"concept": distances}, boxes)
    return annotation.ConceptMatches(ids=ids, **dict(scores))
