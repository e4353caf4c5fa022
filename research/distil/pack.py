"""The audio and the pretrained backbones, small enough to copy to a rented GPU that has no network.

The audio is Opus at 32 kbit/s. The weights are rounded to small integers, which compress well.
"""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pandas as pd
import soundfile
import torch
from datasets import Dataset
from safetensors.torch import load_file, save_file
from transformers.utils import SAFE_WEIGHTS_NAME

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.corpora import column, take, waveforms
from emotone.labels import NO_VOICE
from emotone.models import HybridConfig
from emotone.models.hybrid_backbones import load_backbone
from emotone.training import Recipe, synthesis
from emotone.training.clips import GENERATED, trusted_labels

CLIPS_PER_FILE, BIT_RATE = 200, 32_000
# The rounding step, as a share of a row's spread. A student's layers will be joined to the exact weights.
TEACHER_STEP, STUDENT_STEP, STUDENT_DEPTH = 0.22, 0.04, 5
SMALLEST_ROUNDED = 1_000_000
CLIPS, SAMPLES, ROUNDED = "clips.csv", "samples.npy", "rounded.safetensors"


class Clip(NamedTuple):
    corpus: str
    speaker: str
    label: str
    waveform: Waveform


def recorded_clips(table: Dataset, recipe: Recipe) -> Iterator[Clip]:
    """One speaker's clips of one label follow each other, so that an excerpt may run on into the next."""
    facts = list(
        zip(column(table, "corpus"), column(table, "speaker"), trusted_labels(table, recipe.mix), strict=True)
    )
    order = sorted(range(len(facts)), key=lambda row: str(facts[row]))
    for first in range(0, len(order), CLIPS_PER_FILE):
        rows = order[first : first + CLIPS_PER_FILE]
        decoded = dict(waveforms(take(table, rows)))
        yield from (Clip(*facts[row], decoded[place]) for place, row in enumerate(rows))


def generated_clips(recipe: Recipe) -> Iterator[Clip]:
    for seed in range(recipe.mix[GENERATED].limit):
        yield Clip(GENERATED, "", NO_VOICE, synthesis.non_voice(seed))


def write_audio(clips: Iterable[Clip], folder: Path) -> None:
    """Clips end to end in a few files, and a table that says what each is."""
    folder.mkdir(parents=True, exist_ok=True)
    clips, rows = iter(clips), []
    while group := list(islice(clips, CLIPS_PER_FILE)):
        levelled = [0.7 * clip.waveform / (np.abs(clip.waveform).max() + 1e-9) for clip in group]
        _encode(np.concatenate(levelled), folder / f"{len(rows):06}.opus")
        rows += [(*clip[:3], len(clip.waveform)) for clip in group]
    pd.DataFrame(rows, columns=[*Clip._fields[:3], "samples"]).to_csv(folder / CLIPS, index=False)


def _encode(samples: Waveform, file: Path) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
    frame.sample_rate = SAMPLING_RATE
    with av.open(file, "w") as container:
        stream = container.add_stream("libopus", SAMPLING_RATE, {"compression_level": "3"}, layout="mono")
        stream.bit_rate = BIT_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def unpack_audio(folder: Path) -> None:
    clips = pd.read_csv(folder / CLIPS)
    sizes = clips["samples"].groupby(clips.index // CLIPS_PER_FILE).sum()

    def decode(file: Path, size: int) -> np.ndarray:
        return soundfile.read(file, size, dtype="int16", fill_value=0)[0]

    with ThreadPoolExecutor() as pool:
        np.save(
            folder / SAMPLES, np.concatenate(list(pool.map(decode, sorted(folder.glob("*.opus")), sizes)))
        )


def read_audio(folder: Path) -> tuple[pd.DataFrame, torch.Tensor]:
    """The clips with their `start`, and all their samples end to end."""
    clips = pd.read_csv(folder / CLIPS, keep_default_na=False, dtype={"speaker": str})
    starts = clips["samples"].cumsum() - clips["samples"]
    return clips.assign(start=starts), torch.from_numpy(np.load(folder / SAMPLES))


def write_backbones(recipes: list[Recipe], pack: Path) -> None:
    """Each in a folder of its own name, which from within the pack is found before the Hub is asked."""
    depths: dict[tuple[str, str], int] = {}
    for recipe in recipes:
        for stream in ("semantic", "acoustic"):
            if name := recipe.model.get(f"{stream}_backbone"):
                depths[stream, name] = max(depths.get((stream, name), 0), *recipe.model[f"{stream}_layers"])
    for (stream, name), depth in depths.items():
        config = HybridConfig(**{f"{stream}_backbone": name, f"{stream}_layers": [depth]})
        backbone = load_backbone(config, stream)
        backbone.config.save_pretrained(pack / name)
        stored = {}
        for key, weight in backbone.state_dict().items():
            if weight.numel() < SMALLEST_ROUNDED or not (layer := re.search(r"layers\.(\d+)", key)):
                stored[key] = weight.half() if weight.equal(weight.half().float()) else weight
                continue
            share = STUDENT_STEP if stream == "acoustic" and int(layer[1]) < STUDENT_DEPTH else TEACHER_STEP
            steps = (weight.std(1, keepdim=True) * share).maximum(weight.abs().amax(1, keepdim=True) / 127)
            stored[key], stored[f"{key}.steps"] = (weight / (steps + 1e-12)).round().to(torch.int8), steps
        save_file(stored, pack / name / ROUNDED)


def unpack_backbone(folder: Path) -> None:
    stored = load_file(folder / ROUNDED)
    weights = {
        key: weight * stored.get(f"{key}.steps", 1) for key, weight in stored.items() if ".steps" not in key
    }
    save_file(weights, folder / SAFE_WEIGHTS_NAME, metadata={"format": "pt"})
