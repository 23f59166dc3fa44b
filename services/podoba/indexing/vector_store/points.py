"""Conversion of an image to a point: its vectors, and a payload for filters.

All terms share one payload field, as 63-bit hashes, so an index needs few payload indexes.
A collision cannot cause a wrong hit, since hits are checked against the catalog.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from podoba.indexing.catalog import terms
from podoba.indexing.catalog.images import ImageRow
from podoba.indexing.vector_store.base import Payload, Point, Vector, VectorKind
from podoba.indexing.vector_store.policy import TERMS_FIELD, VERSION_FIELD
from podoba_core.contracts.documents.records import Record
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.registry import get_descriptor_by_key

# The largest vectors of the standard profile. At four bits they still find 99.9% of the neighbors.
COARSE_DESCRIPTORS = {"dinov2-parts", "fuzzy-lab", "gist"}


@lru_cache(maxsize=4096)
def hash_term(field: str, value: str) -> int:
    """Return a 63-bit hash of a term."""
    digest = hashlib.blake2b(f"{field}\0{value}".encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(digest.digest()) >> 1


def get_payload_field(field: str) -> str:
    """Return the payload field that holds the numbers of a term field or a number field."""
    return field if field in terms.NUMBER_FIELDS else f"m{hash_term(field, ''):x}"


def build_payload(record: Record) -> Payload:
    """Return the record's term hashes and filterable numbers."""
    filter_terms = terms.build_filter_terms(record)
    metadata_numbers = defaultdict[str, list[float]](list)
    for term in filter_terms:
        if term.number is not None:
            metadata_numbers[get_payload_field(term.field)].append(term.number)
    numbers = terms.get_numbers(record)
    return {
        TERMS_FIELD: sorted(hash_term(term.field, term.value) for term in filter_terms),
        **{field: number for field, number in numbers.items() if number is not None},
        **{field: sorted(values) for field, values in metadata_numbers.items()},
    }


def get_vector_kind(descriptor_key: str) -> VectorKind | None:
    """Return the descriptor's vector configuration, or None if it has no embedding."""
    if (embedding := get_descriptor_by_key(descriptor_key).embedding) is None:
        return None
    return VectorKind(
        descriptor_key,
        embedding.size,
        embedding.metric,
        embedding.is_multivector,
        get_descriptor_by_key(descriptor_key).name in COARSE_DESCRIPTORS,
    )


def list_vector_kinds(descriptor_keys: Iterable[str]) -> list[VectorKind]:
    """Return the vector configurations of the descriptors that have an embedding."""
    return [kind for descriptor_key in descriptor_keys if (kind := get_vector_kind(descriptor_key))]


def build_vectors(descriptor: Descriptor, signatures: Sequence[bytes]) -> list[Vector]:
    """Return the index vector of each packed signature. All-zero parts are omitted."""
    assert descriptor.embedding
    vectors = descriptor.embedding.compute_vectors(descriptor.unpack(signatures))
    if not descriptor.embedding.is_multivector:
        return list(vectors.tolist())
    # Qdrant requires at least one part.
    return [(parts[parts.any(1)] if parts.any() else parts[:1]).tolist() for parts in vectors]


def build_points(
    rows: Sequence[ImageRow],
    signatures: Mapping[int, Mapping[str, bytes]],
    kinds: Iterable[VectorKind],
) -> list[Point]:
    """Return a point for each row. `signatures` are by image key, then by descriptor key.

    An empty signature gets no vector, so that its image is never retrieved by it.
    """
    points = {
        row.key: Point(row.key, {}, build_payload(row.record) | {VERSION_FIELD: row.index_version})
        for row in rows
    }
    for kind in kinds:
        descriptor = get_descriptor_by_key(kind.key)
        packed = {
            image_key: signature
            for image_key in points
            if (signature := signatures[image_key].get(kind.key))
            and not descriptor.is_empty(signature)
        }
        vectors = build_vectors(descriptor, [*packed.values()]) if packed else []
        for image_key, vector in zip(packed, vectors, strict=True):
            points[image_key].vectors[kind.key] = vector
    return list(points.values())
