"""What the feature extractors share: transformers' options for length, and padding for its collator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, SequenceFeatureExtractor

from .alignment import align_frames
from .installed_classes import name_installed_classes
from .long_pauses import FRAME, shorten_pauses
from .waveforms import as_batch, checked_waveforms

MASK = "attention_mask"


class EmotoneFeatureExtractor(SequenceFeatureExtractor):
    model_input_names: list[str]
    shortens_pauses: bool
    aligns_frames: bool = False  # true in every new checkpoint, and unsaid in older ones

    def prepared(self, clip: Tensor) -> Tensor:
        """One clip's samples as the features are made from them."""
        if self.aligns_frames:
            clip = align_frames(clip[None])[0]
        return shorten_pauses(clip[None])[0] if self.shortens_pauses and len(clip) >= FRAME else clip

    def extract(self, waveforms: Tensor, samples: Tensor) -> dict[str, Tensor]:
        """The model's inputs, from zero-padded `(batch, samples)` and each clip's length."""
        raise NotImplementedError

    def stride(self, name: str) -> int:
        """How many steps of the attention mask make one step of this input."""
        return 1

    def __call__(
        self,
        raw_speech: Any,
        sampling_rate: int | None = None,
        return_tensors: str | None = None,
        device: str | torch.device | None = None,
        padding: bool | str = True,
        max_length: int | None = None,
        truncation: bool = False,
        pad_to_multiple_of: int | None = None,
        **_: Any,
    ) -> BatchFeature:
        """The model's inputs, padded to the longest clip unless `padding` says otherwise.

        `max_length` and `pad_to_multiple_of` count samples, as they do for Wav2Vec2.
        """
        strategy = _strategy(padding, max_length, truncation)
        end = max_length if truncation else None
        prepared = [self.prepared(clip[:end]) for clip in checked_waveforms(raw_speech, sampling_rate)]
        waveforms = pad_sequence(prepared, batch_first=True)
        samples = torch.tensor([len(clip) for clip in prepared], device=waveforms.device)
        if extra := _width(waveforms.shape[1], strategy, max_length, pad_to_multiple_of) - waveforms.shape[1]:
            waveforms = F.pad(waveforms, (0, extra))
        batch = self.extract(waveforms.to(device), samples.to(device))
        if strategy != "do_not_pad":
            return as_batch(batch, return_tensors)
        counts = batch[MASK].sum(1).tolist()
        clips = {
            name: [
                clip[: count // self.stride(name)].numpy(force=True)
                for clip, count in zip(rows, counts, strict=True)
            ]
            for name, rows in batch.items()
        }
        return BatchFeature(clips, return_tensors)

    def pad(
        self,
        processed_features: Any,
        padding: Any = True,
        max_length: int | None = None,
        truncation: bool = False,
        pad_to_multiple_of: int | None = None,
        return_attention_mask: bool | None = None,
        return_tensors: Any = None,
    ) -> BatchFeature:
        """Batch clips that were extracted apart, without the padding that they had there.

        Here lengths count steps of the attention mask.
        """
        strategy, features = _strategy(padding, max_length, truncation), processed_features
        if not isinstance(features, Mapping):
            features = {name: [clip[name] for clip in features] for name in features[0]}
        if missing := [name for name in self.model_input_names if name not in features]:
            raise ValueError(f"The clips lack {missing[0]}. Keep all that {type(self).__name__} returns.")
        counts = [int(np.asarray(mask).sum()) for mask in features[MASK]]
        if truncation and max_length:
            counts = [min(count, max_length) for count in counts]
        width = _width(max(counts), strategy, max_length, pad_to_multiple_of)
        batch = dict(features)
        for name in self.model_input_names:
            stride, dtype = self.stride(name), np.int64 if name == MASK else np.float32
            clips = [
                np.asarray(clip[: n // stride], dtype) for clip, n in zip(features[name], counts, strict=True)
            ]
            batch[name] = clips
            if strategy != "do_not_pad":
                batch[name] = np.zeros((len(clips), width // stride, *clips[0].shape[1:]), dtype)
                for row, clip in zip(batch[name], clips, strict=True):
                    row[: len(clip)] = clip
        given_tensors = isinstance(features[MASK][0], Tensor)
        return BatchFeature(batch, return_tensors or ("pt" if given_tensors else None))

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        name_installed_classes(self, save_directory, AutoFeatureExtractor=type(self).__name__)
        return super().save_pretrained(save_directory, *args, **kwargs)


def _strategy(padding: Any, max_length: int | None, truncation: bool) -> str:
    strategy: str = {True: "longest", False: "do_not_pad"}.get(padding, padding)
    if strategy not in ("longest", "max_length", "do_not_pad"):
        raise ValueError(f"padding is {padding!r}. Give True, False or 'max_length'.")
    if (truncation or strategy == "max_length") and not (max_length and max_length > 0):
        raise ValueError("truncation and padding='max_length' need a length. Pass a positive max_length.")
    return strategy


def _width(longest: int, strategy: str, max_length: int | None, multiple: int | None) -> int:
    width = max(longest, max_length or 0) if strategy == "max_length" else longest
    return width + -width % (multiple or 1)
