"""Construction of the ONNX graph of DINOv2-small from its published weights."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.learned.graph_builder import GraphBuilder, build_int64_array
from podoba_core.vision.learned.transformer import (
    NORM_EPSILON,
    AffineWeights,
    AttentionWeights,
    MlpWeights,
    TransformerBuilder,
    add_layer_norm,
    load_affine_weights,
)

LAYER_COUNT = 12
HEAD_COUNT = 6
CLASS_TOKEN_INDEX = 0
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_STD = np.array([0.229, 0.224, 0.225], np.float32)


def _add_embeddings(
    graph: GraphBuilder, weights: Mapping[str, Array], trained_grid_side: int
) -> str:
    """Append the patch and position embeddings, and return the tokens, class token first."""
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1)
    hidden_size = len(kernel)
    # The pixel normalization is folded into the projection.
    bias = weights["embeddings.patch_embeddings.projection.bias"]
    bias = bias - (kernel * PIXEL_MEAN / PIXEL_STD).sum((1, 2, 3))
    projection = (kernel / PIXEL_STD / 255).reshape(hidden_size, -1)
    patch_tokens = graph.add_linear("patches", projection, bias, int8=False)

    # Resize the position embeddings to the patch grid, first vertically and then horizontally.
    trained_positions = weights["embeddings.position_embeddings"]
    position_grid = trained_positions[0, 1:].reshape(trained_grid_side, -1)
    positions = graph.add_node("MatMul", "rows", position_grid)
    grid_shape = build_int64_array(-1, trained_grid_side, hidden_size)
    positions = graph.add_node(
        "MatMul", "columns", graph.add_node("Reshape", positions, grid_shape)
    )
    positions = graph.add_node("Reshape", positions, build_int64_array(1, -1, hidden_size))

    patch_tokens = graph.add_node("Add", patch_tokens, positions)
    class_token = weights["embeddings.cls_token"] + trained_positions[:, :1]
    return graph.add_node("Concat", class_token, patch_tokens, axis=1)


def _add_encoder_layer(
    transformer: TransformerBuilder, weights: Mapping[str, Array], layer_index: int, tokens: str
) -> str:
    """Append one encoder layer. The last layer outputs only the class token."""
    prefix = f"encoder.layer.{layer_index}"

    def load_scaled_weights(linear_name: str, layer_scale_name: str) -> AffineWeights:
        """Return a linear layer's parameters, with the following LayerScale folded in."""
        weight, bias = load_affine_weights(weights, f"{prefix}.{linear_name}")
        gains = weights[f"{prefix}.{layer_scale_name}.lambda1"]
        return AffineWeights(weight * gains[:, None], bias * gains)

    projection_names = (
        f"{prefix}.attention.attention.{role}" for role in ("query", "key", "value")
    )
    attention_weights = AttentionWeights(
        load_affine_weights(weights, f"{prefix}.norm1"),
        load_affine_weights(weights, *projection_names),
        load_scaled_weights("attention.output.dense", "layer_scale1"),
    )
    mlp_weights = MlpWeights(
        load_affine_weights(weights, f"{prefix}.norm2"),
        load_affine_weights(weights, f"{prefix}.mlp.fc1"),
        load_scaled_weights("mlp.fc2", "layer_scale2"),
    )
    output_token_index = CLASS_TOKEN_INDEX if layer_index == LAYER_COUNT - 1 else None
    tokens = transformer.add_attention_block(tokens, attention_weights, output_token_index)
    return transformer.add_mlp_block(tokens, mlp_weights)


def _add_patch_standardization(graph: GraphBuilder, tokens: str, hidden_size: int) -> str:
    """Drop the class token and standardize each patch token.

    Otherwise the few tokens with very large values would dominate the mean.
    """
    starts, ends = build_int64_array(1), build_int64_array(np.iinfo(np.int64).max)
    patch_tokens = graph.add_node("Slice", tokens, starts, ends, build_int64_array(1))
    return graph.add_node(
        "LayerNormalization", patch_tokens, np.ones(hidden_size, np.float32), epsilon=NORM_EPSILON
    )


def build_graph(weights: Mapping[str, Array], int8: bool, trained_grid_side: int) -> bytes:
    """Return the serialized graph, whose inputs `dinov2.build_inputs` provides.

    Its outputs are the class token, the mean of the patch tokens that enter the last layer, and
    those patch tokens. The batch size is one, so that the dynamic int8 scales of an image never
    depend on other images.
    """
    values_per_patch = weights["embeddings.patch_embeddings.projection.weight"][0].size
    graph = GraphBuilder(
        {
            "patches": [1, "tokens", values_per_patch],
            "rows": ["rows", trained_grid_side],
            "columns": ["columns", trained_grid_side],
        }
    )
    tokens = _add_embeddings(graph, weights, trained_grid_side)
    transformer = TransformerBuilder(
        graph, partial(graph.add_linear, int8=int8), HEAD_COUNT, "Gelu"
    )
    for layer_index in range(LAYER_COUNT):
        layer_input = tokens
        tokens = _add_encoder_layer(transformer, weights, layer_index, layer_input)
    patch_tokens = _add_patch_standardization(graph, layer_input, len(weights["layernorm.weight"]))
    class_token = add_layer_norm(graph, tokens, load_affine_weights(weights, "layernorm"))
    mean_patch_token = graph.add_node("ReduceMean", patch_tokens, build_int64_array(1))
    return graph.serialize(class_token, mean_patch_token, patch_tokens)
