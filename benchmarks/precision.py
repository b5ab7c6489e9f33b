"""How far the bundled model's medians would move if its layers multiplied in fewer bits.

Each galaxy's activations get their own scale, as they must for results not to depend on the batch.
"""

import numpy as np
import torch

from galpost.simulation.scenes import draw_scenes
from galpost.training.coverage import posteriors_for
from galpost.training.examples import examples_from
from galpost.training.models import load_model
from galpost.training.recipe import load_recipe

GALAXIES = 640


def as_int8(values: torch.Tensor) -> torch.Tensor:
    step = values.abs().amax(tuple(range(1, values.ndim)), keepdim=True).clamp(min=1e-30) / 127
    return (values / step).round() * step


def summaries(rounded, chosen) -> dict[str, np.ndarray]:  # noqa: ANN001
    model = load_model()
    for layer in model.network.modules():
        if getattr(layer, "weight", torch.zeros(0)).ndim == 2 and chosen(layer):
            layer.weight.data = rounded(layer.weight.data)
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
    return posteriors_for(model, examples).summaries()


examples = examples_from(load_model(), draw_scenes(load_recipe("default"), 7, count=GALAXIES))
exact = summaries(None, lambda layer: False)
for kind, rounded in {"int8": as_int8, "bfloat16": lambda values: values.bfloat16().float()}.items():
    for part, chosen in {"all layers": bool, "convolutions": lambda layer: hasattr(layer, "stride")}.items():
        found = summaries(rounded, chosen)
        names = [axis.name for axis in load_model().axes]
        moves = [
            abs(found[n] - exact[n]) / ((exact[f"{n}_hi68"] - exact[f"{n}_lo68"]) / 2 + 1e-3) for n in names
        ]
        worst = np.nanmax(moves, 0)
        print(f"{kind}, {part}: up to {worst.max():.2f} sigma; over 0.05 for {(worst > 0.05).mean():.0%}")
