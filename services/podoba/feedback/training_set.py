"""Loading of the signatures of the images that a user has judged."""

import numpy as np

from podoba_core.contracts.rpc.feedback import TrainingSetSpec
from podoba_core.pipeline.signatures import fetch_signatures, unpack_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.feedback.base import Judgments


def fetch_judgments(bus: Bus, spec: TrainingSetSpec) -> Judgments:
    """Return the features and relevance of the query, the uploads and the stored judged images.

    An image that has been deleted since it was judged is omitted.
    """
    image_ids = list(dict.fromkeys([*spec.like, *spec.unlike]))
    signatures_by_id = (
        fetch_signatures(bus, spec.collection, image_ids, spec.using) if image_ids else {}
    )
    relevant_ids = set(spec.like)
    judged_images = [(spec.query, True)] if spec.query else []
    judged_images += [(example.signatures, example.relevant) for example in spec.examples]
    judged_images += [
        (signatures, image_id in relevant_ids) for image_id, signatures in signatures_by_id.items()
    ]
    weights = {registry.get_descriptor_by_key(key): weight for key, weight in spec.using.items()}
    return Judgments(
        unpack_features([signatures for signatures, _ in judged_images], weights),
        np.array([relevant for _, relevant in judged_images], bool),
        weights,
        has_query=bool(spec.query),
    )
