"""Accuracy against time for the hybrid's depth, frame rate and second stream, by linear probes.

python -m research.measure_hybrid_shapes --data ROOT --output FILE.md

The probes learn from the training speakers of seven corpora, and are scored on RAVDESS, EMOVO and URDU.
"""

import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import load_model
from emotone.cli import run
from emotone.corpora import HELD_OUT, combine, label_names, load_corpus, take, waveforms
from emotone.corpora.table import stratified_sample
from emotone.evaluation.overlap import listed_as
from emotone.files import write_text
from emotone.inference import voiced_audio
from emotone.models.hybrid_frames import average_frames
from emotone.models.hybrid_kernels import Kernels
from emotone.models.hybrid_streams import normalised
from emotone.models.log_mel import HOP
from emotone.models.masking import valid_frames
from emotone.text import markdown_table, percent
from research.robustness.bench import FOUR, VALIDATION_CORPORA

TRAINING_CORPORA = ("cremad", "emodb", "resd", "ysed", "banglaser", "javanese", "indowave")
HALVINGS = (None, 2, 0)  # the layer after which frames are averaged in pairs
LONGEST, RIDGE = 3 * SAMPLING_RATE, 1.0
WHISPER = "whisper"

Part = str | tuple[int | None, int]  # Whisper, or w2v-BERT's halving and layer


@torch.inference_mode()
def mean_frames(model: Any, batch: Any, seconds: Counter[Part]) -> dict[Part, np.ndarray]:
    """Of one clip, for each part. The processor time up to each part is added to `seconds`."""
    kernels, stream, samples = Kernels(), model.acoustic, batch["attention_mask"].sum(1)
    began = time.process_time()
    found: dict[Part, np.ndarray] = {
        WHISPER: model.semantic.run(batch["input_features"], samples // HOP, kernels)[0][0].mean(0).numpy()
    }
    seconds[WHISPER] += time.process_time() - began
    began = time.process_time()
    states = [(*stream.embed(batch["input_values"], samples, kernels), time.process_time() - began)]
    for halving in HALVINGS:
        hidden, lengths, taken = states[halving or 0]
        hidden, lengths = average_frames(hidden, lengths, 1 if halving is None else 2)
        for depth, layer in list(enumerate(stream.backbone.encoder.layers, 1))[halving:]:
            began = time.process_time()
            hidden = stream.run_layer(layer, hidden, valid_frames(hidden, lengths), kernels, 0.0)
            taken += time.process_time() - began
            states += [(hidden, lengths, taken)] * (halving is None)
            found[halving, depth] = normalised(hidden, stream.width)[0, : lengths[0]].mean(0).numpy()
            seconds[halving, depth] += taken
    return found


def measure_hybrid_shapes(
    data: Annotated[Path, typer.Option(help="Holds a folder for each corpus, by its name.")],
    output: Annotated[Path, typer.Option()],
    clips: Annotated[int, typer.Option(help="Of each training corpus. The others give twice as many.")] = 120,
) -> None:
    (model, extractor), seconds, audio = load_model("hybrid"), Counter[Part](), 0.0
    corpora = {}
    for name in TRAINING_CORPORA + VALIDATION_CORPORA:
        table = combine(load_corpus(name, data / name).values())
        kept = np.isin(label_names(table), FOUR)
        if name in HELD_OUT:
            kept &= ~listed_as(table, ("validation", "test"))
        table = stratified_sample(take(table, np.flatnonzero(kept)), clips * (1 + (name not in HELD_OUT)), 0)
        names, features, labels = label_names(table), defaultdict(list), []
        for row, clip in waveforms(table):
            clip = (voice if len(voice := voiced_audio(clip)) else clip)[:LONGEST]
            for part, mean in mean_frames(model, extractor(clip, return_tensors="pt"), seconds).items():
                features[part].append(mean)
            labels.append(names[row])
            audio += len(clip) / SAMPLING_RATE
        corpora[name] = features, labels

    def cells(*parts: Part) -> list[str]:
        inputs = {name: np.hstack([found[part] for part in parts]) for name, (found, _) in corpora.items()}
        known = np.vstack([inputs[name] for name in TRAINING_CORPORA])
        probe = make_pipeline(StandardScaler(), RidgeClassifier(RIDGE * len(known), class_weight="balanced"))
        probe.fit(known, [label for name in TRAINING_CORPORA for label in corpora[name][1]])
        uas = [
            balanced_accuracy_score(corpora[name][1], probe.predict(inputs[name]))
            for name in VALIDATION_CORPORA
        ]
        return [percent(np.mean(uas)), f"{5000 * sum(seconds[part] for part in parts) / audio:.0f}"]

    lines = [["0", "", "", "", *cells(WHISPER)]]
    for part in [part for part in seconds if part != WHISPER and part[1] > 1]:
        when = {None: "never", 0: "at once"}.get(part[0], f"after layer {part[0]}")
        lines.append([str(part[1]), when, *cells(part), *cells(part, WHISPER)])
    header = [
        "w2v-BERT layers",
        "frames halved",
        "UA (%)",
        "ms for 5 s",
        "UA with Whisper",
        "ms with Whisper",
    ]
    write_text(output, text := markdown_table(header, lines) + "\n")
    print(text, end="")


if __name__ == "__main__":
    run(measure_hybrid_shapes)
