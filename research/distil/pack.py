"""The training audio, the teacher and the untrained students, small enough to copy to a rented GPU.

The audio is Opus at 28 kbit/s, and the teacher's backbones have 8-bit weights.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile
import torch
from datasets import Dataset
from safetensors.torch import load_file, save_file

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import load_model
from emotone.corpora import column, waveforms
from emotone.labels import NO_VOICE
from emotone.models import HybridConfig, HybridForAudioClassification
from emotone.training import Recipe, synthesis
from emotone.training.clips import GENERATED, trusted_labels

CLIPS_PER_FILE, BIT_RATE = 200, 28_000
WEIGHTS_PER_SCALE, SMALLEST_ROUNDED = 32, 200_000


def write_audio(train: Dataset, recipe: Recipe, pack: Path) -> None:
    """Clips end to end in a few files, and `clips.csv`, which says what each is."""
    labels, corpora = trusted_labels(train, recipe.mix), column(train, "corpus")
    recorded = ((corpora[row], labels[row], clip) for row, clip in waveforms(train))
    made = ((GENERATED, NO_VOICE, synthesis.non_voice(seed)) for seed in range(recipe.mix[GENERATED].limit))
    clips, rows = chain(recorded, made), []
    while group := list(islice(clips, CLIPS_PER_FILE)):
        levelled = [0.7 * clip / (np.abs(clip).max() + 1e-9) for *_, clip in group]
        _encode(np.concatenate(levelled), pack / f"audio-{len(rows):06}.opus")
        rows += [(corpus, label, len(clip)) for corpus, label, clip in group]
    pd.DataFrame(rows, columns=["corpus", "label", "samples"]).to_csv(pack / "clips.csv", index=False)


def _encode(samples: Waveform, file: Path) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
    frame.sample_rate = SAMPLING_RATE
    with av.open(file, "w") as container:
        stream = container.add_stream("libopus", SAMPLING_RATE, {"compression_level": "3"}, layout="mono")
        stream.bit_rate = BIT_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def read_audio(pack: Path) -> tuple[pd.DataFrame, torch.Tensor]:
    """The clips with their `start`, and all their samples end to end."""
    clips = pd.read_csv(pack / "clips.csv", keep_default_na=False)
    sizes = clips["samples"].groupby(clips.index // CLIPS_PER_FILE).sum()

    def decode(file: Path, size: int) -> np.ndarray:
        return soundfile.read(file, size, dtype="int16", fill_value=0)[0]

    with ThreadPoolExecutor() as pool:
        parts = list(pool.map(decode, sorted(pack.glob("audio-*.opus")), sizes))
    starts = clips["samples"].cumsum() - clips["samples"]
    return clips.assign(start=starts), torch.from_numpy(np.concatenate(parts))


def write_teacher(name: str, folder: Path) -> None:
    model, _ = load_model(name)
    model.config.save_pretrained(folder)
    stored = {}
    for key, weight in model.state_dict().items():
        if weight.numel() < SMALLEST_ROUNDED or "backbone" not in key:
            stored[key] = weight.contiguous()
            continue
        groups = weight.reshape(-1, WEIGHTS_PER_SCALE)
        scales = (groups.abs().amax(1, keepdim=True) / 127).clamp(min=1e-7).half()
        stored[key] = (groups / scales).round().clamp(-127, 127).to(torch.int8).view(weight.shape)
        stored[f"{key}.scales"] = scales
    save_file(stored, folder / "rounded.safetensors")


def read_teacher(folder: Path) -> HybridForAudioClassification:
    stored: Mapping[str, torch.Tensor] = load_file(folder / "rounded.safetensors")

    def restored(key: str) -> torch.Tensor:
        if (scales := stored.get(f"{key}.scales")) is None:
            return stored[key]
        return (stored[key].view(len(scales), -1) * scales.float()).view(stored[key].shape)

    model = HybridForAudioClassification(HybridConfig.from_pretrained(folder))
    model.load_state_dict({key: restored(key) for key in model.state_dict()})
    return model.eval()
