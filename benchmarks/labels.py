"""How often `predict`'s morphology labels would be right at each threshold, on simulated galaxies.

python benchmarks/labels.py [GALAXIES]
"""

import sys

import numpy as np
from simulations import measured, survey

from galpost.core import morphology
from galpost.training.recipe import load_recipe

THRESHOLDS = (0.6, 0.7, 0.75, 0.8, 0.85, 0.9)


def main(count: int = 2000) -> None:
    samples = {"HSC Wide, among neighbours": survey(), "paper-low": load_recipe("paper-low")}
    for name, simulation in samples.items():
        scenes, found = measured(simulation, count)
        true = morphology.members(np.array([scene.truth["bt"] for scene in scenes]))
        print(name)
        for threshold in THRESHOLDS:
            disk, bulge = (found[f"p_{kind}_dominated"] >= threshold for kind in ("disk", "bulge"))
            right = (disk & true[morphology.DISK]) | (bulge & true[morphology.BULGE])
            purity, completeness = right[disk | bulge].mean(), right[~true[morphology.INTERMEDIATE]].mean()
            print(f"  at {threshold:.2f}: {purity:.1%} right, {completeness:.1%} found")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
