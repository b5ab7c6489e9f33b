"""How often `predict`'s morphology labels would be right at each threshold, on simulated galaxies.

python benchmarks/labels.py [GALAXIES]
"""

import sys

import numpy as np

import galpost
from galpost.core import morphology
from galpost.network.recipe import load_recipe
from galpost.simulation.scenes import draw_scenes
from galpost.simulation.settings import Conditions

THRESHOLDS = (0.6, 0.7, 0.75, 0.8, 0.85, 0.9)
SEED = 7


def main(count: int = 2000) -> None:
    recipe = load_recipe("default")
    survey = Conditions(
        stamp_pixels=((128, 128),), offset=1, neighbours=1, correlated_noise=1, shot_noise=1, noise_map=1
    )
    paper = next(part for part in recipe.population if part.radius.law == "uniform")
    samples = {
        "Survey galaxies among neighbours": (recipe.population[0], survey),
        "The low-redshift galaxies of Ghosh et al. (2023)": (paper, Conditions(stamp_pixels=((239, 239),))),
    }
    for name, (population, conditions) in samples.items():
        changes = {"population": (population,), "instrument": recipe.instrument[:1], "conditions": conditions}
        scenes = list(draw_scenes(recipe.model_copy(update=changes), SEED, count=count))
        found = galpost.predict([scene.cutout for scene in scenes], workers=1)
        true = morphology.members(np.array([scene.truth["bt"] for scene in scenes]))
        print(name)
        for threshold in THRESHOLDS:
            disk, bulge = (found[f"p_{kind}_dominated"] >= threshold for kind in ("disk", "bulge"))
            right = (disk & true[morphology.DISK]) | (bulge & true[morphology.BULGE])
            purity, completeness = right[disk | bulge].mean(), right[~true[morphology.INTERMEDIATE]].mean()
            print(f"  at {threshold:.2f}: {purity:.1%} right, {completeness:.1%} found")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
