"""Low-rank changes to pretrained backbones: a few megabytes in the package retune hundreds from the Hub.

A file has, for each weight that changes, two int8 factors and a scale. Their product is exact in float32,
so every machine arrives at the same weights, bit for bit. Adapters name the file, so a bundled one is
never changed or removed.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

BUNDLED_UPDATES = Path(__file__).parent.parent / "checkpoints" / "backbone-updates"
LARGEST = torch.iinfo(torch.int8).max


def save_updates(factors: Mapping[str, tuple[Tensor, Tensor]], file: Path) -> None:
    """`factors` has, by each weight's name, the left and the right matrix whose product is its change."""
    stored = {}
    for name, pair in factors.items():
        left, right = (factor.detach().float().cpu() for factor in pair)
        # Give each rank's two vectors like sizes, so that rounding is fair to all.
        balance = (right.abs().amax(1) / left.abs().amax(0).clamp(min=1e-12)).sqrt()
        left, right = left * balance, right / balance[:, None]
        steps = [factor.abs().max().clamp(min=1e-12) / LARGEST for factor in (left, right)]
        stored[f"{name}.left"] = (left / steps[0]).round().to(torch.int8)
        stored[f"{name}.right"] = (right / steps[1]).round().to(torch.int8)
        stored[f"{name}.scale"] = steps[0] * steps[1]
    save_file(stored, file)


@torch.no_grad()
def apply_updates(model: nn.Module, updates: str) -> None:
    bundled = {file.stem: file for file in BUNDLED_UPDATES.glob("*.safetensors")}
    if not (file := bundled.get(updates, Path(updates))).is_file():
        raise ValueError(f"backbone_updates is {updates}. Set it to a file, null or {' or '.join(bundled)}.")
    stored, weights = load_file(file), dict(model.named_parameters())
    for name in sorted({key.rpartition(".")[0] for key in stored}):
        change = stored[f"{name}.left"].float() @ stored[f"{name}.right"].float() * stored[f"{name}.scale"]
        if name not in weights or weights[name].flatten(1).shape != change.shape:
            raise ValueError(
                f"backbone_updates is {updates}, which changes {name}, and so is for other backbones or "
                "layers. Set it to null."
            )
        weights[name] += change.view_as(weights[name])
