"""A graph for one clip, wrapped in a loop over the batch.

Each clip is cut to its own length first. So padding can neither change an answer nor cost time, int8's
scales never see another clip, and the working set stays in the processor's cache however large the batch.
"""

import onnx
import onnx.parser

# An input with a default is optional. A clip that `lengths` does not reach takes the whole row.
LOOP = """
batch (float[batch, samples] waveform, int64[given] lengths)
    => (float[batch, {labels}] probabilities, float[batch, {width}] embedding)
    <int64[0] lengths = {{}}, int64[1] axis_zero = {{0}}, int64[1] axis_one = {{1}},
     int64[3] no_padding = {{0, 0, 0}}, int64[1] fewest_samples = {{{fewest_samples}}}>
{{
    row_count = Shape <end = 1> (waveform)
    row_width = Shape <start = 1> (waveform)
    whole_rows = Expand (row_width, row_count)
    row_lengths = Concat <axis = 0> (lengths, whole_rows)
    trips = Squeeze (row_count)
    probabilities, embedding = Loop (trips, "") <body = one_clip (int64 row, bool go_on)
        => (bool going_on, float[{labels}] clip_probabilities, float[{width}] clip_embedding)
    {{
        going_on = Identity (go_on)
        row_start = Unsqueeze (row, axis_zero)
        row_end = Add (row_start, axis_one)
        row_length = Gather (row_lengths, row_start)
        cut_start = Concat <axis = 0> (row_start, axis_zero)
        cut_end = Concat <axis = 0> (row_end, row_length)
        cut = Slice (waveform, cut_start, cut_end)
        cut_length = Shape <start = 1> (cut)
        shortfall = Sub (fewest_samples, cut_length)
        missing = Max (shortfall, axis_zero)
        padding = Concat <axis = 0> (no_padding, missing)
        clip = Pad (cut, padding)
    }}>
}}
"""


def loop_over_batch(clip: onnx.ModelProto, fewest_samples: int, labels: int, width: int) -> onnx.ModelProto:
    graph = onnx.parser.parse_graph(LOOP.format(fewest_samples=fewest_samples, labels=labels, width=width))
    body = graph.node[-1].attribute[0].g
    body.node.extend(clip.graph.node)
    body.initializer.extend(clip.graph.initializer)
    return onnx.helper.make_model(
        graph, opset_imports=clip.opset_import, ir_version=clip.ir_version, producer_name="emotone"
    )
