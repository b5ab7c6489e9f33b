"""The Muon optimiser (Jordan et al. 2024): momentum, with each matrix's step made nearly orthogonal.

PyTorch's own always works in bfloat16, which is a hundred times slower on processors that lack it.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_STEP_SIZE = 0.2  # the rms of a typical Adam step, so that the two can share a learning rate


class Muon(torch.optim.Optimizer):
    def __init__(
        self, matrices: list[torch.nn.Parameter], momentum: float, weight_decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            gradients, state = torch.stack([matrix.grad for matrix in matrices]), self.state[matrices[0]]
            state["velocity"] = gradients.lerp(state.get("velocity", gradients), group["momentum"])
            ahead = gradients.lerp(state["velocity"], group["momentum"])
            steps = _orthogonalised(ahead.to(self._precision)).to(ahead.dtype)
            steps *= group["lr"] * _ADAM_STEP_SIZE * max(shape) ** 0.5
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step)


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
