"""ONNX building blocks for the transformer layers of DINOv2 and of both SigLIP 2 encoders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.learned.graph_builder import (
    ONNX_RUNTIME_DOMAIN,
    GraphBuilder,
    build_int64_array,
)

NORM_EPSILON = 1e-6


class AffineWeights(NamedTuple):
    """The parameters of a linear layer or of a layer normalization."""

    weight: Array
    bias: Array


def load_affine_weights(weights: Mapping[str, Array], *layer_names: str) -> AffineWeights:
    """Return the parameters of the named layers, concatenated along the output axis."""
    weight = np.concatenate([weights[f"{layer_name}.weight"] for layer_name in layer_names])
    bias = np.concatenate([weights[f"{layer_name}.bias"] for layer_name in layer_names])
    return AffineWeights(weight, bias)


def add_layer_norm(graph: GraphBuilder, tokens: str, norm: AffineWeights) -> str:
    """Append a layer normalization of `tokens` and return the name of its output."""
    return graph.add_node("LayerNormalization", tokens, *norm, epsilon=NORM_EPSILON)


class AttentionWeights(NamedTuple):
    """The parameters of a pre-norm self-attention block."""

    norm: AffineWeights
    query_key_value: AffineWeights
    output: AffineWeights


class MlpWeights(NamedTuple):
    """The parameters of a pre-norm multilayer perceptron (MLP) block with one hidden layer."""

    norm: AffineWeights
    hidden: AffineWeights
    output: AffineWeights


@dataclass(frozen=True)
class TransformerBuilder:
    """A builder that appends residual transformer blocks to a graph.

    Attributes
    ----------
    graph
        The graph to append to.
    add_linear
        Appends a linear layer, given its input, weight and bias. It determines the precision.
    head_count
        Number of attention heads.
    activation
        Name of the ONNX Runtime operator that is the MLP's activation function.
    """

    graph: GraphBuilder
    add_linear: Callable[[str, Array, Array], str]
    head_count: int
    activation: str

    def _select_token(self, tokens: str, token_index: int) -> str:
        starts, ends = build_int64_array(token_index), build_int64_array(token_index + 1)
        return self.graph.add_node("Slice", tokens, starts, ends, build_int64_array(1))

    def add_attention_block(
        self, tokens: str, weights: AttentionWeights, output_token_index: int | None = None
    ) -> str:
        """Append a self-attention block and return the name of its output.

        If `output_token_index` is set, only that token is computed, which suffices in a last layer.
        """
        graph = self.graph
        normalized = add_layer_norm(graph, tokens, weights.norm)
        projections = self.add_linear(normalized, *weights.query_key_value)
        query, key, value = graph.add_multi_output_node(
            "Split", 3, projections, axis=2, num_outputs=3
        )
        if output_token_index is not None:
            query = self._select_token(query, output_token_index)
            tokens = self._select_token(tokens, output_token_index)
        attention = graph.add_node(
            "MultiHeadAttention",
            query,
            key,
            value,
            domain=ONNX_RUNTIME_DOMAIN,
            num_heads=self.head_count,
        )
        return graph.add_node("Add", tokens, self.add_linear(attention, *weights.output))

    def add_mlp_block(self, tokens: str, weights: MlpWeights) -> str:
        """Append an MLP block and return the name of its output."""
        hidden = self.add_linear(add_layer_norm(self.graph, tokens, weights.norm), *weights.hidden)
        hidden = self.graph.add_node(self.activation, hidden, domain=ONNX_RUNTIME_DOMAIN)
        return self.graph.add_node("Add", tokens, self.add_linear(hidden, *weights.output))
