"""Int8, in the two ways that pay. The log-Mel's constants always stay in float32."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SMALLEST_WEIGHT = 2_048


def learned_layers(
    graph: onnx.GraphProto, kinds: set[str]
) -> Iterator[tuple[onnx.NodeProto, onnx.TensorProto]]:
    """Each large layer of these kinds, with its weight."""
    weights = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        if node.op_type in kinds and "log_mel" not in node.name and node.input[1] in weights:
            weight = weights[node.input[1]]
            if np.prod(weight.dims) >= SMALLEST_WEIGHT:
                yield node, weight


def store_in_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Shrink the file and keep float32 arithmetic: the runtime widens the weights once, on loading.

    The small models' layers are too narrow for integer arithmetic to repay quantising their inputs.
    """
    graph = model.graph
    layers = {
        weight.name: (node, weight) for node, weight in learned_layers(graph, {"Conv", "Gemm", "MatMul"})
    }
    for name, (node, weight) in layers.items():
        values = numpy_helper.to_array(weight)
        inputs = (0,) if node.op_type == "MatMul" else tuple(range(1, values.ndim))
        scale = np.abs(values).max(inputs, keepdims=True).clip(min=1e-20) / 127
        weight.CopyFrom(numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [weight.name], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        )
    return model
