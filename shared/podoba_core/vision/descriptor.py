"""The `Descriptor` and `Embedding` definitions, and the binary encoding of signatures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from podoba_core.contracts.api.methods import Metric
from podoba_core.contracts.base import Box
from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.vectors import DISTANCE_FUNCTIONS
from podoba_core.vision.image import Picture
from podoba_core.vision.model import ModelSpec

ShapeTransformation = Literal[
    "shift", "scale", "rotation", "mirror", "start", "noise", "shear", "occlusion"
]

# The input that `Descriptor.extract` requires: the decoded image, its stored JPEG thumbnail, or
# only the signature of `Descriptor.derived_from`.
SignatureSource = Literal["pixels", "thumbnail", "signature"]

# The float32 value of every float16 bit pattern. A lookup is up to eight times as fast as NumPy's
# conversion.
_FLOAT16_TABLE = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True)
class Embedding:
    """A mapping of signatures to vectors that a standard metric can compare.

    Nearest-neighbor search runs on these vectors, since it cannot call a descriptor's own
    distance function.

    Attributes
    ----------
    size
        Number of dimensions of a vector.
    metric
        Name of the metric that compares the vectors.
    distance_scale
        Median distance between the vectors of unrelated photos.
    embed
        Maps (n, descriptor size) signatures to (n, size) vectors. If None, the signature is the
        vector.
    is_multivector
        If true, `embed` returns (n, vectors per image, size), where all-zero vectors are padding.
        The distance is then the mean, over the query's vectors, of the distance to the
        candidate's nearest vector.
    """

    size: int
    metric: Metric
    distance_scale: float
    embed: Callable[[Array], Array] | None = None
    is_multivector: bool = False

    def compute_vectors(self, signatures: Array) -> Array:
        """Return the vectors of (n, descriptor size) signatures."""
        return self.embed(signatures) if self.embed else signatures

    def compute_distances(self, queries: Array, candidates: Array) -> Array:
        """Return the (m, n) distances between the vectors of m and of n signatures."""
        distance_function = DISTANCE_FUNCTIONS[self.metric]
        candidate_vectors = self.compute_vectors(candidates)
        if not self.is_multivector:
            query_vectors = (
                candidate_vectors if queries is candidates else self.compute_vectors(queries)
            )
            return distance_function(query_vectors, candidate_vectors)
        padding_penalties = np.where(candidate_vectors.any(2), 0, np.inf).astype(np.float32)
        rows = []
        for query_vectors in self.compute_vectors(queries):
            distances = distance_function(
                query_vectors[query_vectors.any(1)], candidate_vectors.reshape(-1, self.size)
            )
            distances = distances.reshape(-1, *padding_penalties.shape) + padding_penalties
            rows.append(distances.min(2).mean(0))
        return np.array(rows)


@dataclass(frozen=True)
class Descriptor:
    """A method of describing images by vectors, and of comparing those vectors.

    The vector that describes one image is its *signature*. Every descriptor is listed in
    `registry.DESCRIPTORS`.

    Attributes
    ----------
    name
        Public identifier, such as "fuzzy-lab". It is part of the storage `key`.
    version
        Incremented whenever old and new signatures are no longer comparable.
    family
        Category of the method, such as "color", "texture" or "shape".
    summary
        One-line description that is shown to users.
    size
        Number of values in a signature.
    extract
        Returns the (size,) signature of an image.
    compute_distances
        Takes (m, size) query and (n, size) candidate signatures and returns (m, n) distances.
        Smaller means more similar.
    distance_scale
        Median distance between unrelated photos. Dividing by it puts the distances of all
        descriptors on one scale, independently of the number of images.
    embedding
        The vectors for nearest-neighbor search. A descriptor without one can only re-rank the
        candidates that `retrieved_by` finds.
    model
        The pretrained network that `extract` runs, if any.
    quantization_step
        If set, each value is stored in one byte, as a multiple of this step from 0 to 255.
        Otherwise values are stored as float16.
    is_variable_length
        If true, the trailing zeros of a signature are not stored.
    source
        The input that `extract` requires; see `SignatureSource`.
    variant_of
        Name of the descriptor whose stored signature this one reads. A variant has only its own
        distance function and stores nothing.
    derived_from
        The descriptor whose signature `extract` takes as input.
    extract_with_context
        Returns the signature of a box in an image, for methods that also need the pixels around
        the box. If None, the image is cropped to the box.
    locate_matches
        Takes one (size,) query and (n, size) candidate signatures, and returns the (n, 4) boxes
        in which the candidates match.
    retrieved_by
        Name of the descriptor that finds the candidates when `embedding` is None.
    empty_reason
        If set, an all-zero signature means that the image cannot be described, and this message
        says why. Such an image is neither a query nor a hit, and is never passed to
        `compute_distances`.
    invariant_to
        The transformations of a silhouette that change its signature only slightly.
    is_jit_compiled
        If true, the first call on a machine compiles code and may take seconds.
    build_record_fields
        Returns the fields that a signature adds to its image's record.
    compute_distance_layers
        Takes (n, size) signatures and returns their (k, n, n) pairwise distances by each of k
        feature groups, on the scale of `distance_scale`, as input to a graph ranker.

    Examples
    --------
    With `images` a list of `Picture` objects, compare the first with all of them::

        descriptor = registry.named("bic")
        signatures = np.array([descriptor.extract_quantized(image) for image in images])
        distances = descriptor.compute_distances(signatures[:1], signatures)
    """

    name: str
    version: int
    family: str
    summary: str
    size: int
    extract: Callable[[Picture], Array]
    compute_distances: Callable[[Array, Array], Array]
    distance_scale: float
    embedding: Embedding | None = None
    model: ModelSpec | None = None
    quantization_step: float | None = None
    is_variable_length: bool = False
    source: SignatureSource = "pixels"
    variant_of: str | None = None
    derived_from: Descriptor | None = None
    extract_with_context: Callable[[Picture, Box], Array] | None = None
    locate_matches: Callable[[Array, Array], Array] | None = None
    retrieved_by: str | None = None
    empty_reason: str | None = None
    invariant_to: tuple[ShapeTransformation, ...] = ()
    is_jit_compiled: bool = False
    build_record_fields: Callable[[Array], Mapping[str, object]] | None = None
    compute_distance_layers: Callable[[Array], Array] | None = None

    @property
    def stored_name(self) -> str:
        """The name of the descriptor that stores the signatures that this one reads."""
        return self.variant_of or self.name

    @property
    def key(self) -> str:
        """The storage key of this version's signatures, such as "bic_v1"."""
        return f"{self.stored_name}_v{self.version}"

    @property
    def signature_is_vector(self) -> bool:
        """Whether the embedding's vector is the signature itself."""
        return self.embedding is not None and self.embedding.embed is None

    def pack(self, signature: Array) -> bytes:
        """Encode a (size,) signature for storage. The encoding is lossy."""
        if self.quantization_step:
            values = np.clip(np.rint(signature / self.quantization_step), 0, 255).astype(np.uint8)
        else:
            values = signature.astype("<f2")
        if self.is_variable_length:
            values = values[: np.flatnonzero(values).max(initial=0) + 1]
        return values.tobytes()

    def unpack(self, packed_signatures: Sequence[bytes]) -> Array:
        """Decode n packed signatures into an (n, size) float32 array."""
        dtype = np.dtype(np.uint8 if self.quantization_step else "<u2")
        byte_count = self.size * dtype.itemsize
        buffer = b"".join([packed.ljust(byte_count, b"\0") for packed in packed_signatures])
        codes: Array = np.frombuffer(buffer, dtype).reshape(len(packed_signatures), self.size)
        if self.quantization_step:
            return np.asarray(codes * np.float32(self.quantization_step))
        return _FLOAT16_TABLE.take(codes, mode="wrap")

    def extract_in_box(self, image: Picture, box: Box | None) -> Array:
        """Return the signature of `box` in `image`, or of the whole image if `box` is None."""
        if box is None:
            return self.extract(image)
        if self.extract_with_context:
            return self.extract_with_context(image, box)
        return self.extract(image.crop(box))

    def is_empty(self, packed_signature: bytes) -> bool:
        """Return whether the signature marks an image that cannot be described."""
        return self.empty_reason is not None and not any(packed_signature)

    def extract_packed(self, image: Picture) -> bytes:
        """Return the packed signature of `image`, caching it in `image.signatures`."""
        if self.key not in image.signatures:
            image.signatures[self.key] = self.pack(self.extract(image))
        return image.signatures[self.key]

    def extract_quantized(self, image: Picture) -> Array:
        """Return the (size,) float32 signature of `image`, rounded as it is in storage.

        A derived descriptor reads its input through this method, so that its result is the same
        for a stored signature and for a newly extracted one.
        """
        return np.asarray(self.unpack([self.extract_packed(image)])[0])
