"""The handler that computes clusters, outliers and a map from a sample of a collection."""

from podoba_core.contracts.api.browsing import Cluster, Overview, Placed
from podoba_core.contracts.filters import build_clauses
from podoba_core.contracts.rpc import feedback, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision.browse.overview import DEFAULT_MAP_METHOD, compute_overview

MAX_OUTLIERS = 24
# In order of preference. The first set that the collection has completely is used.
DEFAULT_DESCRIPTOR_SETS = (["dinov2"], ["bic", "fuzzy-lab", "gist"])


def build_collection_overview(bus: Bus, request: feedback.OverviewRequest) -> Overview:
    """Sample the images that match the request's filter, and compute their overview."""
    collection_name, browse = request.collection, request.browse
    collection = bus.call(
        indexing.GET_COLLECTION, CollectionRequest(collection=collection_name), "bulk"
    )
    supported_defaults = (
        names for names in DEFAULT_DESCRIPTOR_SETS if set(names) <= collection.active.keys()
    )
    descriptors = get_active_descriptors(
        collection, browse.using or next(supported_defaults, DEFAULT_DESCRIPTOR_SETS[-1])
    )
    sample_request = indexing.FindRequest(
        collection=collection_name,
        clauses=collection.validate_clauses(build_clauses(browse.where)),
        limit=browse.sample,
    )
    sample = bus.call(indexing.SAMPLE_IMAGES, sample_request, "bulk")
    image_ids, features = fetch_features(
        bus, "bulk", collection_name, sample.sources, descriptors.values()
    )
    method = browse.map or DEFAULT_MAP_METHOD
    result = compute_overview(features, dict.fromkeys(features, 1), method, browse.clusters)
    images = [
        Placed(
            id=image_id,
            source=sample.sources[image_id],
            cluster=cluster_index + 1,
            x=x,
            y=y,
            strangeness=outlier_score,
        )
        for image_id, cluster_index, (x, y), outlier_score in zip(
            image_ids,
            result.cluster_indices.tolist(),
            result.coordinates.astype(float).round(4).tolist(),
            result.outlier_scores.astype(float).round(4).tolist(),
            strict=True,
        )
    ]
    clusters = [
        Cluster(
            number=index + 1,
            size=int((result.cluster_indices == index).sum()),
            representatives=[images[row] for row in rows],
        )
        for index, rows in enumerate(result.representatives)
    ]
    by_outlier_score = sorted(images, key=lambda image: -image.strangeness)
    outlier_count = min(MAX_OUTLIERS, (len(images) + 5) // 10)  # a tenth, rounded
    return Overview(
        total=sample.total,
        map=method,
        clusters=clusters,
        outliers=by_outlier_score[:outlier_count],
        images=images,
    )
