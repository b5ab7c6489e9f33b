"""What a change to a model did to its accuracy and coverage."""

from dataclasses import dataclass, field

import numpy as np

from ..core import marginals
from ..core.mixtures import Mixtures
from ..core.quantities import LEVELS
from ..training.coverage import coverage
from ..training.examples import Examples

Figures = dict[str, dict[str, float]]

FEWEST_TO_TRUST = 100
"""With fewer galaxies, a coverage of 68% is uncertain by five points or more."""


@dataclass
class Report:
    """Figures for galaxies that took no part in the change. Printing it gives a table.

    Attributes:
        count: The number of those galaxies.
        before: For each target: ``err68``, ``bias``, and ``cover68`` and ``cover95`` in percent. Errors of
            positive quantities are natural logarithms of ratios.
        after: The same for the new model.
        notes: What was done, and any reason for doubt.
    """

    count: int
    before: Figures
    after: Figures
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        formats = {"err68": ".4f", "bias": "+.4f", "cover68": ".1f", "cover95": ".1f"}
        lines = [
            f"On {self.count:,} held-out galaxies, before -> after:",
            " " * 18 + "".join(f"{key:>21}" for key in formats),
        ]
        for name, after in self.after.items():
            before = self.before.get(name, dict.fromkeys(formats, np.nan))
            cells = (f"{before[key]:{spec}} -> {after[key]:{spec}}" for key, spec in formats.items())
            lines.append(f"{name:<18}" + "".join(f"{cell:>21}" for cell in cells))
        return "\n".join(lines + self.notes)


def figures(posteriors: Mixtures, examples: Examples) -> Figures:
    """Score posteriors, which are in the units of the examples' targets."""
    targets, result = examples.targets.numpy().astype(float), {}
    covered = 100 * coverage(posteriors, targets)
    for index, axis in enumerate(posteriors.axes):
        medians = marginals.summarise(axis, *posteriors.marginal(axis.name), np.zeros(0))[:, 0]
        labels = axis.from_latent(targets[:, index])
        errors = (np.log(medians / labels) if axis.transform == "log" else medians - labels)[
            ~np.isnan(labels)
        ]
        if len(errors):
            result[axis.name] = {
                "err68": float(np.quantile(abs(errors), LEVELS["68"])),
                "bias": float(np.median(errors)),
                "cover68": float(covered[index, 0]),
                "cover95": float(covered[index, 1]),
            }
    return result
