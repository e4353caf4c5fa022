"""The results of a model's frozen parts, on disk, so that each runs once for each clip."""

import hashlib
import json
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from emotone.audio import SAMPLING_RATE, Waveform, trim_silence
from emotone.errors import EmotoneError
from emotone.files import atomic, cache_folder
from emotone.inference import voiced_audio
from emotone.inference.voice import VOICE_VERSION
from emotone.models import EmotoneForAudioClassification, FrozenPart
from emotone.models.modeling_emotone import LOG_MEL
from emotone.models.waveforms import batches_by_length
from emotone.training import synthesis

SHARD_SECONDS = 600  # the most work that a kill can lose
CALL_SECONDS = 30
LONGEST_PIECE_SAMPLES = 20 * SAMPLING_RATE
# As a share of the features' spread over time. It is 0.02 in the bundled backbones, and 0.2 in the last layer
# of Wav2Vec2.
LARGEST_ROUNDING_ERROR = 0.06


@torch.no_grad()
def survives_bfloat16(part: FrozenPart, device: torch.device) -> bool:
    """Whether bfloat16 gives nearly the features that the model will meet when it predicts in float32."""
    probe = [synthesis.melody(SAMPLING_RATE, np.random.default_rng(0)).astype(np.float32)]
    with torch.autocast(device.type, enabled=False):
        (exact,) = part.run(probe)
    with torch.autocast(device.type, torch.bfloat16):
        (rounded,) = part.run(probe)
    return bool((rounded - exact).norm() <= LARGEST_ROUNDING_ERROR * (exact - exact.mean(0)).norm())


class PartCache:
    """Shards of raw frames. A shard counts only once its index is in place, and several runs may add some."""

    def __init__(self, part: FrozenPart, variant: str) -> None:
        self.part = part
        identity = f"{part.identity} {part.dtype} {variant}"
        key = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self.folder = cache_folder("features") / f"{part.name}-{key}"
        self.dtype = torch.empty(0, dtype=part.dtype).numpy().dtype
        self.frame_bytes = part.width * self.dtype.itemsize
        self.places: dict[str, tuple[Path, int, int]] = {}
        self.refresh()

    def refresh(self) -> None:
        for index in sorted(self.folder.glob("[!.]*.json")):
            shard, spans = index.with_suffix(".frames"), json.loads(index.read_text())
            size = sum(count for _, count in spans.values()) * self.frame_bytes
            if shard.is_file() and shard.stat().st_size == size:
                self.places |= {key: (shard, start, count) for key, (start, count) in spans.items()}

    def frames(self, key: str) -> int:
        return self.places[key][2]

    def read(self, key: str, first: int = 0, count: int | None = None) -> Tensor:
        shard, start, total = self.places[key]
        count = total - first if count is None else min(count, total - first)
        values = np.fromfile(
            shard, self.dtype, count * self.part.width, offset=(start + first) * self.frame_bytes
        )
        return torch.from_numpy(values).view(count, self.part.width)

    def add(self, clips: Mapping[str, Waveform]) -> None:
        pieces = [
            (key, piece)
            for key in sorted(set(clips) - set(self.places))
            for piece in np.array_split(clips[key], len(clips[key]) // LONGEST_PIECE_SAMPLES + 1)
        ]
        if not pieces:
            return
        shard = self.folder / f"{uuid.uuid4().hex}.frames"
        spans: dict[str, tuple[int, int]] = {}
        written = 0
        frames: dict[int, Tensor] = {}
        for batch in batches_by_length([len(piece) for _, piece in pieces], CALL_SECONDS * SAMPLING_RATE):
            results = self.part.run([pieces[index][1] for index in batch])
            frames.update(zip(batch, (each.to("cpu", self.part.dtype) for each in results), strict=True))
        with atomic(shard) as draft, draft.open("wb") as file:
            for index, (key, _) in enumerate(pieces):
                file.write(frames[index].numpy().tobytes())
                start, count = spans.get(key, (written, 0))
                spans[key] = (start, count + len(frames[index]))
                written += len(frames[index])
        with atomic(shard.with_suffix(".json")) as draft:
            draft.write_text(json.dumps(spans))
        self.places |= {key: (shard, start, count) for key, (start, count) in spans.items()}


class FeatureCache:
    """Every frozen part of one model. The key covers the audio, the preprocessing and the weights."""

    def __init__(
        self, model: EmotoneForAudioClassification, extractor: Any, bfloat16: bool, sensitivity: float | None
    ) -> None:
        """Clips are cut to their voice with the finder's `sensitivity`, and kept whole if it is None."""
        self.device, self.bfloat16 = model.device, bfloat16
        self.sensitivity, self.trims = sensitivity, model.config.trim_silence
        self.preprocessing = f"trim={self.trims} pauses={extractor.shortens_pauses}"
        if sensitivity is not None:
            self.preprocessing += f" voice={VOICE_VERSION}+{sensitivity:g}"
        self.rounded = {
            part.name
            for part in (model.frozen_parts(extractor) if bfloat16 else [])
            if part.name != LOG_MEL and survives_bfloat16(part, self.device)
        }
        # Alignment moves a clip too little to matter to a student, so `preprocessing` leaves it out.
        variant = self.preprocessing + " aligned" * extractor.aligns_frames
        self.parts = {
            part.name: PartCache(part, f"{variant} bfloat16={part.name in self.rounded}")
            for part in model.frozen_parts(extractor)
        }

    def fill(
        self, seconds: Mapping[str, float], load: Callable[[set[str]], Iterable[tuple[str, Waveform]]]
    ) -> None:
        """Compute what is missing of the clips in `seconds`. `load` gives waveforms by key."""
        for cache in self.parts.values():
            cache.refresh()
        missing = {key for key in seconds if any(key not in cache.places for cache in self.parts.values())}
        if not missing:
            return
        self._announce({key: seconds[key] for key in missing})
        with tqdm(total=len(missing), desc="Features", unit="clip", leave=False, disable=None) as progress:
            for group in shards(load(missing)):
                clips = {key: self._prepared(clip) for key, clip in group}
                for name, cache in self.parts.items():
                    with (
                        torch.no_grad(),
                        torch.autocast(self.device.type, torch.bfloat16, name in self.rounded),
                    ):
                        cache.add(clips)
                progress.update(len(clips))

    def read(self, key: str, seconds: float, position: float) -> dict[str, Tensor]:
        """At most `seconds` of each part, from `position` (0 to 1) within the room that this leaves."""
        excerpts = {}
        for name, cache in self.parts.items():
            count = round(seconds * cache.part.frames_per_second)
            excerpts[name] = cache.read(key, round(position * max(cache.frames(key) - count, 0)), count)
        return excerpts

    def _prepared(self, clip: Waveform) -> Waveform:
        """What prediction would hand the model. A clip with no voice stays whole, to show what that is."""
        if self.sensitivity is not None and len(voice := voiced_audio(clip, self.sensitivity)):
            clip = voice
        return trim_silence(clip) if self.trims else clip

    def _announce(self, seconds: Mapping[str, float]) -> None:
        size = sum(
            cache.frame_bytes * cache.part.frames_per_second * duration
            for cache in self.parts.values()
            for key, duration in seconds.items()
            if key not in cache.places
        )
        folder = cache_folder("features")
        folder.mkdir(parents=True, exist_ok=True)
        if size > (free := shutil.disk_usage(folder).free):
            raise EmotoneError(
                f"{folder}: the features need {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free. "
                "Make room, or set EMOTONE_CACHE to a folder on a larger disk."
            )
        print(
            f"Caching the features of {len(seconds)} clips: {size / 1e6:,.0f} MB in {folder}", file=sys.stderr
        )


def shards(clips: Iterable[tuple[str, Waveform]]) -> Iterator[list[tuple[str, Waveform]]]:
    """Consecutive clips, in groups of about `SHARD_SECONDS`."""
    group: list[tuple[str, Waveform]] = []
    samples = 0
    for clip in clips:
        group.append(clip)
        samples += len(clip[1])
        if samples >= SHARD_SECONDS * SAMPLING_RATE:
            yield group
            group, samples = [], 0
    if group:
        yield group
