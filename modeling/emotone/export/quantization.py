"""Smaller weights, and int8 arithmetic where it pays. The log-Mel's constants always stay in float32."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SMALLEST_WEIGHT = 1_024


def learned_layers(graph: onnx.GraphProto, *kinds: str) -> list[tuple[onnx.NodeProto, onnx.TensorProto]]:
    """Each layer of these kinds that is large enough to matter, with its weight."""
    large = {weight.name: weight for weight in graph.initializer if np.prod(weight.dims) >= SMALLEST_WEIGHT}
    return [
        (node, large[node.input[1]])
        for node in graph.node
        if node.op_type in kinds and node.input[1] in large and "log_mel" not in node.name
    ]


def store_in_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Shrink the file and keep float32 arithmetic: the runtime widens the weights once, on loading.

    Narrow layers and convolutions would not repay the time that quantising their inputs takes.
    """
    graph = model.graph
    layers = {weight.name: (node, weight) for node, weight in learned_layers(graph, "Conv", "MatMul")}
    for name, (node, weight) in layers.items():
        values = numpy_helper.to_array(weight)
        inputs = (0,) if node.op_type == "MatMul" else tuple(range(1, values.ndim))
        scale = np.abs(values).max(inputs, keepdims=True).clip(min=1e-20) / 127
        weight.CopyFrom(numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        widen = helper.make_node("Cast", [weight.name], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, widen)
    return model


def store_in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Halve the weights that float16 holds exactly, as those of a checkpoint that was saved in it."""
    graph = model.graph
    for weight in graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size >= SMALLEST_WEIGHT:
            with np.errstate(over="ignore"):
                halved = values.astype(np.float16)
            if np.array_equal(halved, values):
                widen = helper.make_node(
                    "Cast", [f"{weight.name}.half"], [weight.name], to=onnx.TensorProto.FLOAT
                )
                graph.node.insert(0, widen)
                weight.CopyFrom(numpy_helper.from_array(halved, widen.input[0]))
    return model


def multiply_in_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Integer products in the backbones' linear layers, with a scale for each clip's activations."""
    from onnxruntime.quantization import quantize_dynamic

    names = [node.name for node, _ in learned_layers(model.graph, "MatMul") if "fusion" not in node.name]
    if not names:  # which quantize_dynamic would read as all
        return model
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "int8.onnx")
        (root := logging.getLogger()).addFilter(
            _is_error
        )  # its advice to preprocess is for static quantisation
        handlers = root.handlers[:]  # `logging.warning` adds one
        try:
            # Seven-bit weights, because x86 processors without VNNI saturate on eight.
            quantize_dynamic(
                model, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=names
            )
        finally:
            root.removeFilter(_is_error)
            root.handlers[:] = handlers
        return onnx.load(file)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
