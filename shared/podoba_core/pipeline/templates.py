"""Resolution of a stored template against a collection's active descriptors."""

import numpy as np

from podoba_core.contracts.api.templates import Template
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Conflict
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.vision.descriptor import Descriptor


def get_template_descriptors(template: Template, collection: Collection) -> dict[str, Descriptor]:
    """Return the collection's active descriptor for each of the template's centroids, by name.

    Raises `Conflict` if a centroid was learned with another version of its descriptor.
    """
    descriptors = get_active_descriptors(collection, template.centroid)
    for name, descriptor in descriptors.items():
        if template.versions.get(name, descriptor.version) != descriptor.version:
            raise Conflict(
                f"the template's centroid is of {name} version {template.versions[name]}, and the "
                f"collection has version {descriptor.version}; learn it again with --relearn"
            )
    return descriptors


def pack_template_centroids(template: Template, collection: Collection) -> dict[Descriptor, bytes]:
    """Return the template's centroids as packed signatures."""
    return {
        descriptor: descriptor.pack(np.array(template.centroid[name]))
        for name, descriptor in get_template_descriptors(template, collection).items()
    }
