"""Accuracy against cost for the hybrid's depth, frame rate and second stream, by linear probes on a GPU.

python -m research.measure_hybrid_shapes PACK --data ROOT --output FILE.md

PACK comes from `python -m research.distil pack`. The probes learn from its clips, and are scored on RAVDESS,
EMOVO and URDU.
"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from torch import Tensor

from emotone.audio import SAMPLING_RATE
from emotone.cli import run
from emotone.corpora import combine, label_names, load_corpus, take, waveforms
from emotone.files import write_text
from emotone.models import HybridFeatureExtractor
from emotone.models.hybrid_frames import average_frames, clear_padding
from emotone.models.hybrid_kernels import Kernels
from emotone.models.hybrid_streams import normalised
from emotone.models.log_mel import HOP
from emotone.models.masking import frame_mask, mean_over_time, valid_frames
from emotone.models.waveforms import batches_by_length
from emotone.text import markdown_table, percent
from research.distil.pack import read_audio, read_teacher
from research.robustness.bench import FOUR, VALIDATION_CORPORA

HALVINGS = (None, 2, 1, 0)  # the layer after which frames are averaged in pairs
LONGEST, BATCH, RIDGE = 5 * SAMPLING_RATE, 600 * SAMPLING_RATE, 0.3
WHISPER_COST = 0.8  # of Whisper-base's encoder, in multiply-accumulates, where a layer of w2v-BERT has 1


@torch.no_grad()
def pooled_features(model: Any, clips: list[np.ndarray]) -> dict[Any, Tensor]:
    """Each clip's mean frame: Whisper's, and w2v-BERT's for each halving and layer."""
    found, order, kernels, stream = defaultdict(list), [], Kernels(), model.acoustic
    for rows in batches_by_length([len(clip) for clip in clips], BATCH):
        batch = HybridFeatureExtractor(shortens_pauses=False)(
            [clips[row] for row in rows], None, "pt", "cuda"
        )
        samples = batch["attention_mask"].sum(1)
        order += rows
        with torch.autocast("cuda", torch.bfloat16):
            frames, lengths = model.semantic.run(batch["input_features"], samples // HOP, kernels)
            found["whisper"].append(mean_over_time(frames.float(), frame_mask(frames, lengths)))
            for halving in HALVINGS:
                hidden, lengths = stream.embed(batch["input_values"], samples, kernels)
                for done, layer in enumerate(stream.backbone.encoder.layers):
                    if done == halving:
                        hidden, lengths = average_frames(clear_padding(hidden, lengths), lengths, 2)
                    hidden = stream.run_layer(layer, hidden, valid_frames(hidden, lengths), kernels, 0.0)
                    frames = normalised(hidden, stream.width).float()
                    found[halving, done + 1].append(mean_over_time(frames, frame_mask(frames, lengths)))
    return {name: torch.cat(parts)[np.argsort(order)] for name, parts in found.items()}


def probe(features: Tensor, targets: Tensor, weights: Tensor, unseen: Tensor) -> np.ndarray:
    """Weighted ridge regression onto the labels, and its choice for each unseen clip."""
    mean, scale = weights @ features, features.std(0) + 1e-6
    inputs = (features - mean) / scale
    gram = inputs.T @ (inputs * weights[:, None]) + RIDGE * torch.eye(inputs.shape[1], device="cuda")
    solution = torch.linalg.solve(gram, inputs.T @ ((targets - weights @ targets) * weights[:, None]))
    return ((unseen - mean) / scale @ solution).argmax(1).cpu().numpy()


def measure_hybrid_shapes(
    pack: Path, data: Annotated[Path, typer.Option()], output: Annotated[Path, typer.Option()]
) -> None:
    model, (clips, audio) = read_teacher(pack / "teacher").cuda(), read_audio(pack)
    clips = clips[clips["label"].isin(FOUR) & (clips.groupby(["corpus", "label"]).cumcount() < 500)]
    cut = [audio[row.start : row.start + min(row.samples, LONGEST)].numpy() for row in clips.itertuples()]
    known = pooled_features(model, cut)
    cells = 1 / clips.groupby(["corpus", "label"])["label"].transform("size")
    weights = torch.tensor((cells / cells.groupby(clips["label"]).transform("sum") / 4).to_numpy("f4")).cuda()
    targets = torch.eye(4).cuda()[[FOUR.index(label) for label in clips["label"]]]
    corpora = []
    for name in VALIDATION_CORPORA:
        table = combine(load_corpus(name, data / name).values())
        table = take(table, np.flatnonzero(np.isin(label_names(table), FOUR)))
        rows, found = zip(*waveforms(table), strict=True)
        truth = np.array([FOUR.index(label) for label in label_names(table)])[list(rows)]
        corpora.append((pooled_features(model, list(found)), truth))

    def accuracy(names: list[Any]) -> str:
        recalls = []
        for features, truth in corpora:
            ours, theirs = (torch.cat([each[name] for name in names], 1) for each in (known, features))
            said = probe(ours, targets, weights, theirs)
            recalls += [np.mean(said[truth == label] == label) for label in range(4)]
        return percent(np.mean(recalls))

    lines = [["0", "", "0.0", "", accuracy(["whisper"])]]
    for halving in HALVINGS:
        for depth in range(max(2, (halving or 0) + 1), model.acoustic.frozen_layers + 1):
            cost = depth if halving is None else (depth + halving) / 2
            when = "never" if halving is None else f"after layer {halving}"
            names = [(halving, depth)]
            lines.append([str(depth), when, f"{cost:.1f}", accuracy(names), accuracy([*names, "whisper"])])
    header = ["w2v-BERT layers", "frames halved", "cost", "UA alone", f"with Whisper (cost +{WHISPER_COST})"]
    write_text(output, text := markdown_table(header, lines) + "\n")
    print(text, end="")


if __name__ == "__main__":
    run(measure_hybrid_shapes)
