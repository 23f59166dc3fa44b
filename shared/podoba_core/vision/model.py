"""The specification of a pretrained model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from podoba_core.vision.arrays import Array


@dataclass(frozen=True)
class ModelSpec:
    """A description of a pretrained network. Creating one loads no weights.

    Attributes
    ----------
    repository, revision
        The Hugging Face repository and commit that hold the weights.
    weights_sha256
        Expected SHA-256 digest of the weights file.
    graph_version
        Incremented whenever the output of `build_graph` changes, to invalidate cached graphs.
    build_graph
        Takes the weights by tensor name and whether to quantize them to int8, and returns a
        serialized ONNX graph.
    build_inputs
        Returns the graph's inputs by name, from (H, W, 3) uint8 RGB pixels or, for a text
        network, from the token embeddings of a sentence.
    tensor_prefix
        Name prefix of this network's tensors, if the weights file holds several networks.
    tokenizer_sha256
        Expected SHA-256 digest of the tokenizer file. Only a text network has one.
    text_model
        The text network whose output vectors are comparable with this image network's.
    """

    repository: str
    revision: str
    weights_sha256: str
    graph_version: int
    build_graph: Callable[[Mapping[str, Array], bool], bytes]
    build_inputs: Callable[[Array], dict[str, Array]]
    tensor_prefix: str | None = None
    tokenizer_sha256: str | None = None
    text_model: ModelSpec | None = None


# Runs a network on the argument of its `build_inputs`, and returns the graph's outputs.
type ModelRunner = Callable[[ModelSpec, Array], list[Array]]
