"""Muon (Jordan et al., 2024): a matrix moves equally far along every direction of its momentum.

torch's own takes nothing but matrices, so it needs a second optimiser beside it, and goes through them one
by one. Here those of one shape go together, which matters when there are dozens and all are small.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
# Five rounds of this odd quintic bring every singular value that matters near to 1.
QUINTIC, ROUNDS = (3.4445, -4.775, 2.0315), 5
# The root mean square of an update at a rate of 1. It is near AdamW's, so that one rate suits both.
UPDATE_SIZE = 0.3
NARROWEST = 16


def is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    """Heads, depthwise filters and the like have too few directions to gain, and are left to AdamW."""
    wide = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= NARROWEST
    return wide and "head" not in name.split(".")


def orthogonalize(matrices: Tensor) -> Tensor:
    """`(count, rows, columns)`, with the singular vectors kept and the singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    linear, cubic, quintic = QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(ROUNDS):
        gram = matrices @ matrices.mT
        higher = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, higher, matrices, beta=linear)
    return matrices


class Muon(torch.optim.AdamW):
    """AdamW, but for the parameter groups that have `orthogonal`. It uses up their gradients."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if group["orthogonal"] and matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._move(matrices, group["lr"], group["weight_decay"], group.get("bfloat16", False))
        return super().step(closure)

    def _move(self, matrices: list[Any], rate: float, decay: float, bfloat16: bool) -> None:
        directions = []
        for matrix in matrices:
            if not (state := self.state[matrix]):
                # AdamW expects a step in each state that it loads.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
            directions.append(matrix.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
            matrix.grad = None
        updates = orthogonalize(torch.stack(directions).to(torch.bfloat16 if bfloat16 else torch.float32))
        size = UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
        for matrix, update in zip(matrices, updates, strict=True):
            matrix.mul_(1 - rate * decay).sub_(update.reshape(matrix.shape), alpha=rate * size)
