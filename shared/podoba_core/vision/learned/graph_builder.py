"""A minimal builder of ONNX graphs, with int8 quantization of linear layers."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from podoba_core.vision.arrays import Array

ONNX_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators
ROTATION_BLOCK_SIZE = 32


def build_int64_array(*values: int) -> Array:
    """Return `values` as an int64 array, the type that ONNX requires for shapes and axes."""
    return np.array(values, np.int64)


def _declare_float_tensor(tensor_name: str, shape: list[int | str] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor_name, onnx.TensorProto.FLOAT, shape)


def _build_rotation_matrix() -> Array:
    """Return an orthogonal Hadamard matrix with fixed random signs.

    It spreads any single channel evenly over its block. The signs do the same for an offset that
    is common to all channels.
    """
    from scipy.linalg import hadamard

    signs = np.random.default_rng(0).choice([-1, 1], (ROTATION_BLOCK_SIZE, 1))
    return np.asarray(signs * hadamard(ROTATION_BLOCK_SIZE) / ROTATION_BLOCK_SIZE**0.5, np.float32)


def _compute_overflow_safe_ranges(weight: Array) -> Array:
    """Return a quantization range per output that also bounds the sums of adjacent weights.

    Processors without VNNI add adjacent int8 products in 16 bits, which could otherwise overflow.
    """
    pair_sums = weight[:, ::2] + weight[:, 1::2]
    return np.asarray(np.maximum(np.abs(weight).max(1), np.abs(pair_sums).max(1)))


class GraphBuilder:
    """A builder that appends nodes to an ONNX graph.

    Tensors are referred to by name. An array that is passed as a node input becomes a constant.

    Parameters
    ----------
    input_shapes
        The shape of each float32 graph input, by name. A string is a dynamic dimension.
    """

    def __init__(self, input_shapes: dict[str, list[int | str]]) -> None:
        # The model is built in place, since ONNX's helper functions copy every weight at each step.
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(ONNX_RUNTIME_DOMAIN, 1)]
        self._model = onnx.ModelProto(opset_import=opsets, ir_version=9)
        self._graph = self._model.graph
        self._graph.name = "podoba"
        self._graph.input.extend(
            _declare_float_tensor(input_name, shape) for input_name, shape in input_shapes.items()
        )

    def _register_value(self, value: str | Array) -> str:
        """Return the tensor name of `value`, adding an array to the graph as a constant."""
        if isinstance(value, str):
            return value
        constant_name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, constant_name))
        return constant_name

    def add_multi_output_node(
        self, op_type: str, output_count: int, *inputs: str | Array, **attributes: Any
    ) -> list[str]:
        """Append a node of the operator `op_type` and return the names of its outputs."""
        output_names = [
            f"{op_type}{len(self._graph.node)}_{index}" for index in range(output_count)
        ]
        input_names = [self._register_value(value) for value in inputs]
        self._graph.node.append(helper.make_node(op_type, input_names, output_names, **attributes))
        return output_names

    def add_node(self, op_type: str, *inputs: str | Array, **attributes: Any) -> str:
        """Append a node of the operator `op_type` and return the name of its single output."""
        return self.add_multi_output_node(op_type, 1, *inputs, **attributes)[0]

    def _add_int8_matmul(self, tensor: str, weight: Array, ranges: Array, bias: str | Array) -> str:
        """Append a product with `weight`, quantized so that each output's range maps to 127.

        An empty name omits an optional ONNX input: always the zero point, and possibly `bias`.
        """
        scales = ranges / 127 + np.float32(1e-12)
        int8_weight = np.rint(weight.T / scales).astype(np.int8)
        return self.add_node(
            "DynamicQuantizeMatMul",
            tensor,
            int8_weight,
            scales,
            "",
            bias,
            domain=ONNX_RUNTIME_DOMAIN,
        )

    def add_linear(self, tensor: str, weight: Array, bias: Array, int8: bool) -> str:
        """Append a linear layer with an (out, in) `weight`, quantized per output if `int8`."""
        if int8:
            return self._add_int8_matmul(tensor, weight, np.abs(weight).max(1), bias)
        return self.add_node("Add", self.add_node("MatMul", tensor, weight.T), bias)

    def add_rotated_int8_linear(self, tensor: str, weight: Array, bias: Array) -> str:
        """Append an int8 linear layer for a (1, tokens, in) `tensor` that contains outliers.

        Dynamic quantization has one scale per tensor, so outliers would leave few levels for the
        other activations. The channels are therefore mixed by a rotation, whose inverse is folded
        into the weight, and each token is scaled to the same range. Neither step needs calibration
        data. The rotation is from Ashkboos et al., "QuaRot: outlier-free 4-bit inference in
        rotated LLMs", 2024.
        """
        rotation = _build_rotation_matrix()
        blocks = self.add_node("Reshape", tensor, build_int64_array(-1, ROTATION_BLOCK_SIZE))
        blocks = self.add_node("MatMul", blocks, rotation)
        rotated = self.add_node("Reshape", blocks, build_int64_array(1, -1, weight.shape[1]))
        rotated_weight = (weight.reshape(-1, ROTATION_BLOCK_SIZE) @ rotation).reshape(weight.shape)
        magnitudes = self.add_node("Abs", rotated)
        token_scales = self.add_node("ReduceMax", magnitudes, build_int64_array(2))
        token_scales = self.add_node("Add", token_scales, np.array(1e-6, np.float32))
        normalized = self.add_node("Div", rotated, token_scales)
        ranges = _compute_overflow_safe_ranges(rotated_weight)
        product = self._add_int8_matmul(normalized, rotated_weight, ranges, bias="")
        return self.add_node("Add", self.add_node("Mul", product, token_scales), bias)

    def serialize(self, *output_names: str) -> bytes:
        """Declare the tensors `output_names` as the graph's outputs and return the ONNX model."""
        self._graph.output.extend(
            _declare_float_tensor(output_name, None) for output_name in output_names
        )
        return bytes(self._model.SerializeToString())
