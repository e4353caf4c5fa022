"""Changes to a batch of cached log-Mel frames, made on its device.

Working on band powers costs a small part of a step, where redoing the waveform would cost several steps.
Powers of independent sounds add, a filter scales them, and a room smears them over time.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from emotone.models.log_mel import (
    DECIBEL,
    FRAMES_PER_SECOND,
    HOP,
    MEL_BANDS,
    POWER_FLOOR,
    SAMPLING_RATE,
    STFT_WINDOW,
    LogMel,
    mel_filters,
)
from emotone.models.masking import frame_mask, mean_over_time
from emotone.training.recipe import Augmentation

SHIFT_FRAMES = 5
PITCH_SEMITONES = 2
SPEEDS = (0.8, 1.2)
STRETCH = 0.8
TEMPOS = (0.85, 1.18)
VOCAL_TRACT_SEMITONES = (-2, 4)  # further up than down, since the corpora have no children
SILENCE_FRAMES = 150
NOISE_SNR_DB = (5, 40)
MASKS, MASK_BANDS, MASK_SHARE_OF_TIME = 2, 10, 0.1
FEWEST_FRAMES = 8


class Augmented(NamedTuple):
    log_mel: Tensor
    lengths: Tensor
    origins: Tensor  # for each frame, the one that it was made from; -1 for silence and padding


def decibels(values: Tensor) -> Tensor:
    return torch.exp(values * DECIBEL)


class Augmenter:
    def __init__(self, chances: Augmentation, noise: Tensor | None, device: torch.device) -> None:
        """`noise` is the log-Mel of recorded sounds, end to end."""
        self.chances, self.device = chances, device
        filters = mel_filters().to(device)
        frequencies = torch.linspace(0, SAMPLING_RATE / 2, STFT_WINDOW // 2 + 1, device=device)
        self.centres = frequencies @ filters / filters.sum(0)
        white = torch.randn(2000 * HOP, generator=torch.Generator().manual_seed(0))
        self.hiss = (LogMel().unnormalized(white).exp() / (filters.sum(0).cpu() * STFT_WINDOW * 3 / 8)).to(
            device
        )
        self.noise = self.hiss if noise is None else noise.exp().to(device)

    def __call__(self, log_mel: Tensor, lengths: Tensor) -> Augmented:
        chances, count = self.chances, len(lengths)
        speed = torch.where(self._chosen(chances.speed, count), self._uniform(*SPEEDS, count), 1)
        semitones = self._uniform(-PITCH_SEMITONES, PITCH_SEMITONES, count) * self._chosen(
            chances.pitch, count
        )
        if chances.vocal_tract:
            semitones += self._uniform(*VOCAL_TRACT_SEMITONES, count) * self._chosen(
                chances.vocal_tract, count
            )
        power, lengths, origins = self._retime(log_mel.exp(), lengths, speed)
        if len(rows := ((scale := speed * 2 ** (semitones / 12)) != 1).nonzero()[:, 0]):
            power[rows] = self._scale_frequencies(power[rows], scale[rows])
        effects: list[tuple[float, Callable[[Tensor], Tensor]]] = [
            (chances.room, self._reverberate),
            (chances.noise, self._add_noise),
            (chances.compression, self._compress),
            (chances.codec, self._encode),
            (chances.band_limit, self._limit_band),
        ]
        for chance, effect in effects:
            if len(rows := self._chosen(chance, count).nonzero()[:, 0]):
                power.index_copy_(0, rows, effect(power.index_select(0, rows)))
        return Augmented(self._mask(power.clamp_(min=POWER_FLOOR).log_(), lengths), lengths, origins)

    def _retime(self, power: Tensor, lengths: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Shift, speed, stretch, tempo and surrounding silence, as one choice of frames."""
        chances, (count, steps, _) = self.chances, power.shape
        rate = speed * torch.where(self._chosen(chances.stretch, count), STRETCH, 1)
        # One tempo and one length of silence for the whole batch, so that its lengths stay alike.
        rate = rate * torch.where(self._chosen(chances.tempo, 1), self._uniform(*TEMPOS, 1), 1)
        silence = (self._uniform(0, SILENCE_FRAMES, 1) * self._chosen(chances.silence, 1)).long()
        shift = self._uniform(-SHIFT_FRAMES - 0.5, SHIFT_FRAMES + 0.5, count).round()
        delay = shift * self._chosen(chances.shift, count) + (self._uniform(0, 1, count) * silence).floor()
        new_lengths = (lengths / rate).long().clamp(min=FEWEST_FRAMES) + silence
        time = torch.arange(int(new_lengths.max()), device=self.device)
        source = ((time - delay[:, None]) * rate[:, None]).round().long()
        last = lengths[:, None] - 1
        rows = source.clamp(min=0).minimum(last) + steps * torch.arange(count, device=self.device)[:, None]
        audible = time < new_lengths[:, None]
        recorded = audible & (source >= 0) & (source <= last)
        moved = power.flatten(0, 1).index_select(0, rows.flatten()).view(count, -1, MEL_BANDS)
        return (
            moved.mul_((recorded if silence else audible)[..., None]),
            new_lengths,
            source.where(recorded, -1),
        )

    def _scale_frequencies(self, power: Tensor, scale: Tensor) -> Tensor:
        """Moves pitch and formants together, as resampling or another length of vocal tract does."""
        wanted = (self.centres / scale[:, None]).clamp(self.centres[0], self.centres[-1])
        upper = torch.bucketize(wanted, self.centres).clamp(1, MEL_BANDS - 1)
        below = (self.centres[upper] - wanted) / (self.centres[upper] - self.centres[upper - 1])
        bands = torch.arange(MEL_BANDS, device=self.device)[:, None]
        return power @ (1 - (bands - (upper - below)[:, None]).abs()).clamp(min=0)

    def _reverberate(self, power: Tensor) -> Tensor:
        count, steps, _ = power.shape
        time = torch.arange(steps, device=self.device)
        lag = time[:, None] - time
        decay = 60 / (self._uniform(0.15, 0.8, count, 1, 1) * FRAMES_PER_SECOND)
        echoes = decibels((-decay * lag).clamp(-120, 0)) * (lag >= 0) * (1 - decibels(-decay))
        # Echoes interfere, so a real tail flickers as noise does.
        tail = (echoes @ power) * self._excerpts(self.hiss, power).sqrt()
        return power + tail * decibels(self._uniform(-12, 6, count, 1, 1))

    def _add_noise(self, power: Tensor) -> Tensor:
        count = len(power)
        colour = decibels(self._uniform(-2.2, 1.6, count, 1, MEL_BANDS).cumsum(-1))
        recorded = self._relative(self._excerpts(self.noise, power)) * self._chosen(0.6, count, 1, 1)
        steady = self._relative(self._excerpts(self.hiss, power) * colour)
        noise = self._relative(recorded + steady * decibels(self._uniform(-25, 0, count, 1, 1)))
        level = power.mean((1, 2), keepdim=True) / decibels(self._uniform(*NOISE_SNR_DB, count, 1, 1))
        return power + noise * level

    def _compress(self, power: Tensor) -> Tensor:
        """Automatic gain brings quiet frames up; a noise gate pushes them down."""
        level = self._relative(power.mean(2, keepdim=True)) + 1e-4
        return power * level ** self._uniform(-0.3, 0.3, len(power), 1, 1)

    def _encode(self, power: Tensor) -> Tensor:
        """Half get mu-law's noise, which follows the signal; half lose faint bands, as in mp3 and Opus."""
        count, level = len(power), power.mean(2, keepdim=True)
        floor = level * self._excerpts(self.hiss, power) * decibels(self._uniform(-55, -30, count, 1, 1))
        return torch.where(
            self._chosen(0.5, count, 1, 1), power + floor, power * power / (power + floor + 1e-30)
        )

    def _limit_band(self, power: Tensor) -> Tensor:
        count = len(power)
        telephone = self._chosen(0.6, count, 1, 1)
        high = torch.where(
            telephone, self._uniform(3200, 3800, count, 1, 1), self._uniform(4000, 7500, count, 1, 1)
        )
        low = self._uniform(50, 400, count, 1, 1)
        gain = 1 / (1 + (low / self.centres) ** 8) / (1 + (self.centres / high) ** 8)
        return power * gain * (self.centres < high * 1.13)

    def _mask(self, log_mel: Tensor, lengths: Tensor) -> Tensor:
        """SpecAugment. A hidden cell takes its band's mean, which is zero once normalised."""
        count, steps, _ = log_mel.shape
        chosen = self._chosen(self.chances.masks, count, 1, 1)

        def stripes(size: int, extent: Tensor | int, widest: Tensor | int) -> Tensor:
            width = self._uniform(0, 1, count, MASKS, 1) * widest * chosen
            start = self._uniform(0, 1, count, MASKS, 1) * (extent - width)
            places = torch.arange(size, device=self.device)
            return ((places >= start) & (places < start + width)).any(1)

        frames = lengths[:, None, None]
        in_time = stripes(steps, frames, frames * MASK_SHARE_OF_TIME)[..., None]
        hidden = in_time | stripes(MEL_BANDS, MEL_BANDS, MASK_BANDS)[:, None]
        return torch.where(hidden, mean_over_time(log_mel, frame_mask(log_mel, lengths))[:, None], log_mel)

    def _excerpts(self, bank: Tensor, like: Tensor) -> Tensor:
        starts = torch.randint(len(bank), (len(like), 1), device=self.device)
        rows = (starts + torch.arange(like.shape[1], device=self.device)) % len(bank)
        return bank.index_select(0, rows.flatten()).view_as(like)

    def _relative(self, power: Tensor) -> Tensor:
        return power / (power.mean((1, 2), keepdim=True) + POWER_FLOOR)

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _chosen(self, chance: float, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device) < chance
