"""Smaller weights, and int8 arithmetic where it pays. The log-Mel's constants always stay in float32."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from emotone.models.hybrid_w2v_bert import FFT_SIZE
from emotone.models.log_mel import MEL_BANDS, STFT_WINDOW

SMALLEST_WEIGHT = 1_024
STEP, ZERO = "int8.step", "int8.zero"
# What w2v-BERT's DFT, its Mel filters and its first projection take in. A spectrum spans more than 8 bits.
FRONT_END_WIDTHS = (STFT_WINDOW, FFT_SIZE + 2, 2 * MEL_BANDS)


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
    """Integer products in the backbones' linear layers, with a scale for each frame and each output.

    ONNX Runtime's own quantiser has one scale for all of a clip's frames, which rounds the faint ones away.
    """
    graph = model.graph
    layers = {
        node.name: weight for node, weight in learned_layers(graph, "MatMul") if "fusion" not in node.name
    }
    graph.initializer.extend(
        [
            numpy_helper.from_array(np.array(1 / 127, np.float32), STEP),
            numpy_helper.from_array(np.array(128, np.uint8), ZERO),
        ]
    )
    nodes, rounded = [], set()
    for node in graph.node:
        if (weight := layers.get(node.name)) is None or weight.dims[0] in FRONT_END_WIDTHS:
            nodes.append(node)
            continue
        frames, name, values = node.input[0], weight.name, numpy_helper.to_array(weight)
        # Seven bits, because x86 processors without VNNI saturate on eight.
        scale = np.abs(values).max(0).clip(min=1e-20) / 63
        weight.CopyFrom(numpy_helper.from_array((values / scale).round().astype(np.int8), name))
        graph.initializer.append(numpy_helper.from_array(scale / 127, f"{name}.scale"))
        if frames not in rounded:  # queries, keys and values share theirs
            rounded.add(frames)
            nodes += [
                helper.make_node("Abs", [frames], [f"{frames}.size"]),
                helper.make_node("ReduceMax", [f"{frames}.size"], [f"{frames}.peak"], axes=[-1]),
                helper.make_node("Div", [frames, f"{frames}.peak"], [f"{frames}.unit"]),
                helper.make_node("QuantizeLinear", [f"{frames}.unit", STEP, ZERO], [f"{frames}.int8"]),
            ]
        nodes += [
            helper.make_node("MatMulInteger", [f"{frames}.int8", name, ZERO], [f"{name}.sums"]),
            helper.make_node("Cast", [f"{name}.sums"], [f"{name}.float"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [f"{name}.scaled"]),
            helper.make_node("Mul", [f"{name}.scaled", f"{frames}.peak"], node.output),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    return model
