"""Construction of the ONNX graphs of SigLIP 2's image and text encoders from their weights.

The batch size is one, so that the vector of an image or sentence never depends on other inputs.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.learned.graph_builder import GraphBuilder, build_int64_array
from podoba_core.vision.learned.transformer import (
    AttentionWeights,
    MlpWeights,
    TransformerBuilder,
    add_layer_norm,
    load_affine_weights,
)

LAYER_COUNT = 12
HEAD_COUNT = 12
HALF_PIXEL_RANGE = 127.5
POSITION_TENSOR_NAME = "embeddings.position_embedding.weight"


def _create_transformer_builder(graph: GraphBuilder, int8: bool) -> TransformerBuilder:
    add_linear = graph.add_rotated_int8_linear if int8 else partial(graph.add_linear, int8=False)
    return TransformerBuilder(graph, add_linear, HEAD_COUNT, "FastGelu")


def _load_mlp_weights(weights: Mapping[str, Array], prefix: str, norm_name: str) -> MlpWeights:
    return MlpWeights(
        load_affine_weights(weights, f"{prefix}.{norm_name}"),
        load_affine_weights(weights, f"{prefix}.mlp.fc1"),
        load_affine_weights(weights, f"{prefix}.mlp.fc2"),
    )


def _add_encoder(
    transformer: TransformerBuilder,
    weights: Mapping[str, Array],
    tokens: str,
    output_token_index: int | None = None,
) -> str:
    """Append all encoder layers. If `output_token_index` is set, only that token is output."""
    for layer_index in range(LAYER_COUNT):
        prefix = f"encoder.layers.{layer_index}"
        attention_weights = AttentionWeights(
            load_affine_weights(weights, f"{prefix}.layer_norm1"),
            load_affine_weights(weights, *(f"{prefix}.self_attn.{role}_proj" for role in "qkv")),
            load_affine_weights(weights, f"{prefix}.self_attn.out_proj"),
        )
        is_last_layer = layer_index == LAYER_COUNT - 1
        tokens = transformer.add_attention_block(
            tokens, attention_weights, output_token_index if is_last_layer else None
        )
        tokens = transformer.add_mlp_block(
            tokens, _load_mlp_weights(weights, prefix, "layer_norm2")
        )
    return tokens


def _add_attention_pooling(graph: GraphBuilder, weights: Mapping[str, Array], tokens: str) -> str:
    """Append attention with one learned query, without computing per-token keys or values.

    The query is folded into the key projection, whose bias cancels in the softmax. The value
    projection is applied after averaging.
    """
    query_weight, key_weight, value_weight = np.split(weights["head.attention.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(weights["head.attention.in_proj_bias"], 3)
    hidden_size = len(query_weight)
    query = (query_weight @ weights["head.probe"].ravel() + query_bias).reshape(HEAD_COUNT, -1)
    score_weight = np.einsum("hd,hdw->wh", query, key_weight.reshape(HEAD_COUNT, -1, hidden_size))
    scores = graph.add_node("MatMul", tokens, score_weight / (hidden_size / HEAD_COUNT) ** 0.5)
    attention = graph.add_node("Softmax", graph.add_node("Transpose", scores, perm=[2, 0, 1]))
    mean_tokens = graph.add_node("MatMul", attention, tokens)
    head_value_weights = value_weight.reshape(HEAD_COUNT, -1, hidden_size).swapaxes(1, 2)
    values = graph.add_node("MatMul", mean_tokens, head_value_weights)
    values = graph.add_node("Reshape", values, build_int64_array(1, 1, hidden_size))
    values = graph.add_node("Add", values, value_bias)
    output_weights = load_affine_weights(weights, "head.attention.out_proj")
    return graph.add_linear(values, *output_weights, int8=False)


def build_image_graph(weights: Mapping[str, Array], int8: bool) -> bytes:
    """Return the serialized image encoder, whose input `siglip2.build_image_inputs` provides."""
    kernel, bias = load_affine_weights(weights, "embeddings.patch_embedding")
    kernel = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
    # The scaling of pixels to -1..1 and the position embeddings are folded into the projection.
    offsets = weights[POSITION_TENSOR_NAME] + bias - kernel.sum(1)
    graph = GraphBuilder({"patches": [1, len(offsets), kernel.shape[1]]})
    transformer = _create_transformer_builder(graph, int8)
    tokens = graph.add_linear("patches", kernel / HALF_PIXEL_RANGE, offsets, int8=False)
    tokens = _add_encoder(transformer, weights, tokens)
    tokens = add_layer_norm(graph, tokens, load_affine_weights(weights, "post_layernorm"))
    pooled_token = _add_attention_pooling(graph, weights, tokens)
    head_weights = _load_mlp_weights(weights, "head", "layernorm")
    return graph.serialize(transformer.add_mlp_block(pooled_token, head_weights))


def build_text_graph(weights: Mapping[str, Array], int8: bool) -> bytes:
    """Return the serialized text encoder.

    Its input is token embeddings, not token IDs, since the embedding table is too large to be
    part of the graph.
    """
    positions = weights[POSITION_TENSOR_NAME]
    graph = GraphBuilder({"tokens": [1, *positions.shape]})
    transformer = _create_transformer_builder(graph, int8)
    tokens = graph.add_node("Add", "tokens", positions)
    last_token = _add_encoder(transformer, weights, tokens, output_token_index=len(positions) - 1)
    last_token = add_layer_norm(graph, last_token, load_affine_weights(weights, "final_layer_norm"))
    head_weights = load_affine_weights(weights, "head")
    return graph.serialize(graph.add_linear(last_token, *head_weights, int8=False))
