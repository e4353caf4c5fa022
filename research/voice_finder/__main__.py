"""Train the network that finds the voice, and write it into the package.

python -m research.voice_finder --data FOLDER --sonic-pi /usr/share/sonic-pi/samples
"""

import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch.nn import functional as F

from emotone.cli import run
from emotone.inference.voice import NETWORK, TAPER
from emotone.training.muon import Muon, is_hidden_matrix
from research.voice_finder.material import Material, gather
from research.voice_finder.network import Network
from research.voice_finder.scenes import batch

RATE, WEIGHT_DECAY, STEPS = 6e-3, 0.03, 7000


def train_voice_finder(
    data: Annotated[Path, typer.Option(help="The folder that holds each corpus under its name.")],
    sonic_pi: Annotated[Path, typer.Option(help="The samples of Debian's sonic-pi-samples.")],
    output: Path = NETWORK,
    steps: int = STEPS,
) -> None:
    export(train(gather(data, sonic_pi, np.random.default_rng(0)), steps), output)


def train(material: Material, steps: int) -> Network:
    torch.manual_seed(0)
    network, rng, losses = Network(), np.random.default_rng(1), []
    groups = [
        {
            "params": [
                value for name, value in network.named_parameters() if is_hidden_matrix(name, value) == hidden
            ],
            "orthogonal": hidden,
        }
        for hidden in (True, False)
    ]
    optimizer = Muon(groups, RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 50, 1 - step / steps)
    )
    for step in range(1, steps + 1):
        spectra, targets, weights = map(torch.from_numpy, batch(material, rng))
        logits = network(spectra.unflatten(1, (-1, 2))).flatten(1, 2).mT
        loss = F.binary_cross_entropy_with_logits(logits, targets, weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return network.eval()


def export(network: Network, output: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.ones(1, 100, 2, len(TAPER) // 2 + 1),),
            output,
            dynamo=False,
            opset_version=17,
            input_names=["spectra"],
            output_names=["logits"],
            dynamic_axes={"spectra": {1: "pairs"}},
        )


if __name__ == "__main__":
    run(train_voice_finder)
