"""The last layers of every model, and the loss that `forward(labels=...)` gives."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_emotone import EmotoneConfig

IGNORED = -100  # transformers' label for a clip that has none


class RatingHead(nn.Linear):
    """Learns in standard deviations from the mean, so that one learning rate suits every scale."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__(width, count)
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("deviation", torch.ones(count))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * self.deviation + self.mean


class EmotionHead(nn.Module):
    """Which emotion, whether there is a voice at all, and any ratings. Apart, so each can change alone."""

    def __init__(self, width: int, config: EmotoneConfig) -> None:
        super().__init__()
        self.emotion = nn.Linear(width, len(config.emotions))
        self.voice = nn.Linear(width, 1)
        self.ratings = RatingHead(width, len(config.ratings)) if config.ratings else None

    @torch.no_grad()
    def replace_emotions(self, sources: Sequence[int | None], temperature: float) -> None:
        """Each emotion starts from an old row, or else from their mean, with the temperature folded in."""
        old = self.emotion
        self.emotion = nn.Linear(old.in_features, len(sources)).to(old.weight)
        for new, rows in ((self.emotion.weight, old.weight), (self.emotion.bias, old.bias)):
            new.copy_(torch.stack([rows.mean(0) if row is None else rows[row] for row in sources]))
            new /= temperature

    @torch.no_grad()
    def replace_ratings(self, names: list[str], scales: Mapping[str, tuple[float, float]]) -> None:
        """`scales` has each rating's mean and deviation. One among the old `names` keeps its row."""
        old, weight = self.ratings, self.emotion.weight
        self.ratings = new = RatingHead(weight.shape[1], len(scales)).to(weight) if scales else None
        for row, (name, scale) in enumerate(scales.items()):
            assert new is not None
            new.mean[row], new.deviation[row] = scale
            if old is not None and name in names:
                new.weight[row], new.bias[row] = old.weight[names.index(name)], old.bias[names.index(name)]


def classification_loss(log_probabilities: Tensor, labels: Tensor, emotions: int) -> Tensor:
    """The cross-entropy with a label's number for each clip, or with a row of votes, which may be counts."""
    clips, classes = log_probabilities.shape
    if labels.numel() == clips and not labels.is_floating_point():
        if (((labels < 0) & (labels != IGNORED)) | (labels >= classes)).any():
            raise ValueError(
                f"The labels run from {int(labels.min())} to {int(labels.max())}, and the model's from 0 to "
                f"{classes - 1}. Pass the data's id2label to from_pretrained."
            )
        return F.nll_loss(log_probabilities, labels.flatten().long(), ignore_index=IGNORED)
    if labels.shape not in ((clips, emotions), (clips, classes)) or not (labels >= 0).all():
        raise ValueError(
            f"The labels are {labels.dtype} of shape {tuple(labels.shape)}. Give an integer for each clip, "
            f"or a row of {emotions} votes, none negative. For ratings, pass problem_type='regression' and "
            "num_labels to from_pretrained."
        )
    shares = F.normalize(labels.float(), p=1, dim=1)
    return -(shares * log_probabilities[:, : shares.shape[1]]).sum(1).mean()


def regression_loss(ratings: Tensor, labels: Tensor) -> Tensor:
    """The mean squared error, as in transformers' own models. NaN marks a rating that a clip lacks."""
    if labels.numel() != ratings.numel():
        raise ValueError(
            f"The labels have shape {tuple(labels.shape)}, and the model gives {ratings.shape[1]} ratings "
            f"for each of {len(ratings)} clips. Give from_pretrained the number of ratings as num_labels."
        )
    labels = labels.reshape(ratings.shape).to(ratings)
    known = ~labels.isnan()
    return (ratings[known] - labels[known]).square().sum() / known.sum().clamp(min=1)
