"""Batches of new voices, made on the GPU from the training clips, and the channels that a student hears.

The teacher hears each voice as it is made. The student hears it through a room, noise or a telephone, so it
learns what the teacher would have said of a good recording.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from emotone.audio import SAMPLING_RATE
from emotone.labels import NO_VOICE
from emotone.training import Recipe
from emotone.training.clips import UNLABELLED, mix_weights

STEP = 2560  # lengths are multiples of 0.16 s, since each new one costs a plan for its Fourier transforms
# Every corpus is heard at every length, or the length would give the corpus away, and with it the label.
LENGTHS = [STEP * steps for steps in (7, 10, 12, 15, 15, 19, 19, 24, 30, 42)]
USUAL_LENGTH = 3 * SAMPLING_RATE  # at which a batch has `batch_size` clips
# Standard deviations, in octaves.
SPEED, INTONATION, FORMANTS = 0.17, 0.06, 0.12
MILD = 0.55  # the share of those that a model gets when it has only the labels to go by
OVERSAMPLING, FASTEST = 4, 1.75
FFT_SIZE, ENVELOPE_COEFFICIENTS = 512, 24
ROOM_SAMPLES = 5 * STEP


class Voices(NamedTuple):
    waveforms: Tensor
    targets: Tensor
    trusted: Tensor  # whether the change was mild enough for the clip to keep its label
    anchors: Tensor
    voiced: Tensor


class VoiceMaker:
    def __init__(self, clips: pd.DataFrame, audio: Tensor, recipe: Recipe, emotions: list[str]) -> None:
        self.audio, self.recipe, self.rng = audio, recipe, np.random.default_rng(recipe.seed)
        self.boldness = 1.0 if recipe.distillation else MILD
        self.starts, self.sizes = clips["start"].to_numpy(), clips["samples"].to_numpy()
        alike = clips.groupby(["corpus", "speaker", "label"])
        self.earliest = alike["start"].transform("min").to_numpy()
        self.latest = self.earliest + alike["samples"].transform("sum").to_numpy()
        targets = {label: index for index, label in enumerate(emotions)}
        self.targets = np.array([targets.get(label, UNLABELLED) for label in clips["label"]])
        self.voiced = (clips["label"] != NO_VOICE).to_numpy()
        self.anchors = clips["corpus"].isin(recipe.anchor.corpora).to_numpy()
        known = clips["label"].where(clips["label"].isin([*emotions, NO_VOICE]), "")
        self.weights = mix_weights(list(zip(clips["corpus"], known, strict=True)), recipe.mix)
        sounds = zip(self.starts[~self.voiced], self.sizes[~self.voiced], strict=True)
        self.noise = torch.cat([audio[start : start + size] for start, size in sounds])

    def __iter__(self) -> Iterator[Voices]:
        rng, chances = self.rng, self.recipe.augmentation
        while True:
            length = int(rng.choice(LENGTHS))
            count = round(self.recipe.batch_size * USUAL_LENGTH / length)
            rows = rng.choice(len(self.weights), count, p=self.weights / self.weights.sum())
            octaves = rng.normal(0, SPEED, count).clip(-0.45, 0.5) * (rng.random(count) < chances.speed)
            yield self._make(rows, octaves * self.boldness, length)

    def _make(self, rows: np.ndarray, octaves: np.ndarray, length: int) -> Voices:
        """A clip that is too short runs on into the speaker's others of its label, or else into silence."""
        rng, chances, count = self.rng, self.recipe.augmentation, len(rows)
        needed, earliest, latest = length * 2**octaves, self.earliest[rows], self.latest[rows]
        first = self.starts[rows] + (self.sizes[rows] - needed) * rng.triangular(0, 0.5, 1, count)
        first = first.clip(*np.sort([earliest, latest - needed], axis=0)).astype(int)
        places = self._on_device(first)[:, None] + torch.arange(int(length * FASTEST), device=self.device)
        inside = (places >= self._on_device(earliest)[:, None]) & (places < self._on_device(latest)[:, None])
        places = places.clamp(0, len(self.audio) - 1)
        knots = rng.normal(0, INTONATION, (count, length // (2 * STEP) + 2)).clip(-0.15, 0.15)
        knots = octaves[:, None] + knots * (rng.random((count, 1)) < chances.pitch)
        waveforms = at_speeds(self.audio[places] * inside / 2**15, self._on_device(knots).float(), length)
        formants, changed = np.zeros(count), round(count * chances.vocal_tract)
        if changed:
            # Half of the time this undoes what the speed did to the formants, and only the pitch is new.
            undone = octaves[:changed] * (rng.random(changed) < 0.5)
            formants[:changed] = rng.normal(0, FORMANTS, changed).clip(-0.25, 0.3) * self.boldness - undone
            shifts = self._on_device(formants[:changed]).float()
            waveforms[:changed] = with_formants_moved(waveforms[:changed], shifts)
        trusted = (np.abs(octaves) < SPEED) & (np.abs(octaves + formants) < 2 * FORMANTS)
        facts = self.targets[rows], trusted, self.anchors[rows], self.voiced[rows]
        return Voices(waveforms, *map(self._on_device, facts))

    @property
    def device(self) -> torch.device:
        return self.audio.device

    def _on_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    def through_channels(self, voices: Voices, before: int, after: int) -> Tensor:
        """The voices as a student hears them, a few milliseconds late, with that much silence around."""
        chances, delay = self.recipe.augmentation, int(self.rng.integers(-160, 161))
        waveforms = F.pad(voices.waveforms, (before + delay, after - delay))
        level = _level(voices.waveforms)
        faint = coloured(torch.randn_like(waveforms)) * level * _decibels(-65, -30, waveforms)
        waveforms = waveforms + faint * (_uniform(0, 1, waveforms) < (0.85 if before + after else 0.4))
        effects: list[tuple[float, Callable[[Tensor, Tensor], Tensor]]] = [
            (chances.room, lambda clips, _: in_rooms(clips)),
            (chances.noise, self._with_noise),
            (chances.compression, lambda clips, _: compressed(clips)),
            (chances.band_limit, lambda clips, _: band_limited(clips)),
            (chances.codec, lambda clips, _: in_mu_law(clips)),
        ]
        for chance, effect in effects:
            # A fixed number of rows, because counting those of a mask would make the GPU wait.
            rows = self._on_device(self.rng.permutation(len(waveforms))[: round(len(waveforms) * chance)])
            if len(rows):
                waveforms[rows] = effect(waveforms[rows], voices.voiced[rows])
        return coloured(waveforms, decibels=2.0, tilt=0.0) * 0.05

    def _with_noise(self, clips: Tensor, voiced: Tensor) -> Tensor:
        first = torch.randint(len(self.noise) - clips.shape[1], (len(clips), 1), device=self.device)
        recorded = _unit(self.noise[first + torch.arange(clips.shape[1], device=self.device)].float())
        talker = _unit(clips.roll(1, 0)) * voiced[:, None] * 0.4
        kind = _uniform(0, 1, clips)
        noise = torch.where(kind < 0.45, recorded, coloured(torch.randn_like(clips)))
        return clips + torch.where(kind > 0.9, talker, noise) * _level(clips) * _decibels(-30, -5, clips)


def at_speeds(sources: Tensor, octaves: Tensor, length: int) -> Tensor:
    """Play each clip at a speed that glides through its row of `octaves`. Pitch and formants follow."""
    speeds = 2 ** F.interpolate(octaves[:, None], length, mode="linear", align_corners=True)[:, 0]
    kept = _frequencies(sources) * speeds.mean(1, keepdim=True) <= SAMPLING_RATE / 2
    fine = torch.fft.irfft(torch.fft.rfft(sources) * kept, OVERSAMPLING * sources.shape[1]) * OVERSAMPLING
    places = (speeds.double().cumsum(1) * OVERSAMPLING).clamp(max=fine.shape[1] - 2)
    return _read_between(fine, places)


def with_formants_moved(clips: Tensor, octaves: Tensor) -> Tensor:
    """Another vocal tract on the same pitch: each frame's spectral envelope is stretched along frequency."""
    window = torch.hann_window(FFT_SIZE, device=clips.device)
    spectra = torch.stft(clips, FFT_SIZE, window=window, return_complex=True).mT
    magnitudes = spectra.abs()
    cepstra = torch.fft.irfft((magnitudes + 1e-3 * magnitudes.amax(2, keepdim=True) + 1e-9).log())
    cepstra[..., ENVELOPE_COEFFICIENTS : 1 - ENVELOPE_COEFFICIENTS] = 0
    envelopes = torch.fft.rfft(cepstra).real
    bins = torch.arange(envelopes.shape[2], device=clips.device)
    places = (bins / 2 ** octaves[:, None, None]).clamp(max=len(bins) - 1.001).expand_as(envelopes)
    gains = (_read_between(envelopes, places) - envelopes).clamp(-2.5, 2.5).exp()
    return torch.istft((spectra * gains).mT, FFT_SIZE, window=window, length=clips.shape[1])


def in_rooms(clips: Tensor) -> Tensor:
    """The direct sound, and echoes that die away sooner at high frequencies."""
    time = torch.arange(ROOM_SAMPLES, device=clips.device) / SAMPLING_RATE
    decay, noise = _uniform(0.15, 0.9, clips), torch.randn(len(clips), ROOM_SAMPLES, device=clips.device)
    low = torch.fft.irfft(torch.fft.rfft(noise) / (1 + (_frequencies(noise) / 1500) ** 2))
    echoes = low * 1e-3 ** (time / decay) + (noise - low) * 1e-3 ** (time / decay / _uniform(0.4, 1, clips))
    echoes = echoes * (time > _uniform(0.002, 0.015, clips))
    response = F.normalize(echoes, dim=1) * _decibels(-10, 7, clips) + (time == 0)
    size = clips.shape[1] + ROOM_SAMPLES
    return torch.fft.irfft(torch.fft.rfft(clips, size) * torch.fft.rfft(response, size))[:, : clips.shape[1]]


def coloured(clips: Tensor, decibels: float = 5.0, tilt: float = -2.5) -> Tensor:
    """At unit power, through a filter whose gain wanders from one octave to the next."""
    gains = (torch.randn(len(clips), 9, device=clips.device) * decibels + tilt).cumsum(1)
    octaves = (_frequencies(clips).clamp(32, 7999) / 31.25).log2().expand(len(clips), -1)
    return _unit(torch.fft.irfft(torch.fft.rfft(clips) * 10 ** (_read_between(gains, octaves) / 20)))


def compressed(clips: Tensor) -> Tensor:
    """Automatic gain or a noise gate, and now and then an overdriven microphone."""
    clips = _unit(clips)
    power = F.avg_pool1d(clips[:, None].square(), 640) + 1e-4
    gains = F.interpolate(power ** _uniform(-0.2, 0.2, clips)[..., None], clips.shape[1], mode="linear")
    clips, ceiling = _unit(clips * gains[:, 0]), _decibels(6, 36, clips)
    return (clips / ceiling).tanh()


def band_limited(clips: Tensor) -> Tensor:
    hertz, telephone = _frequencies(clips) + 1, _uniform(0, 1, clips) < 0.6
    high = torch.where(telephone, _uniform(3200, 3800, clips), _uniform(4000, 7500, clips))
    gains = ((1 + (_uniform(50, 400, clips) / hertz) ** 8) * (1 + (hertz / high) ** 8)).rsqrt()
    gains = gains * (hertz < high * 1.13)
    narrow = torch.fft.irfft(torch.fft.rfft(clips) * gains)
    return torch.fft.irfft(torch.fft.rfft(in_mu_law(narrow)) * (gains > 0))


def in_mu_law(clips: Tensor) -> Tensor:
    scaled = clips / (clips.abs().amax(1, keepdim=True) + 1e-9) * _uniform(0.05, 1, clips)
    codes = ((255 * scaled.abs()).log1p() * 127 / np.log(256)).round()
    return scaled.sign() * (codes * np.log(256) / 127).expm1()


def _read_between(values: Tensor, places: Tensor) -> Tensor:
    below = places.long()
    return values.gather(-1, below).lerp(values.gather(-1, below + 1), (places - below).float())


def _frequencies(clips: Tensor) -> Tensor:
    return torch.fft.rfftfreq(clips.shape[1], 1 / SAMPLING_RATE, device=clips.device)


def _level(clips: Tensor) -> Tensor:
    return clips.square().mean(1, keepdim=True).sqrt()


def _unit(clips: Tensor) -> Tensor:
    return clips / (_level(clips) + 1e-12)


def _uniform(low: float, high: float, clips: Tensor) -> Tensor:
    return torch.empty(len(clips), 1, device=clips.device).uniform_(low, high)


def _decibels(low: float, high: float, clips: Tensor) -> Tensor:
    return 10 ** (_uniform(low, high, clips) / 20)
