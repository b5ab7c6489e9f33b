"""Make the bundled relation between Sérsic index and B/T, and test it on galaxies that it has not seen.

    python tools/make_sersic_relation.py [GALAXIES]

It simulates galaxies of known B/T as HSC Wide would see them, and fits each with a single Sérsic profile.
"""

import sys
from pathlib import Path

import numpy as np

import galpost
from galpost.simulation.description import Conditions, MagnitudeRadii, Population, Simulation
from galpost.simulation.scenes import draw_scenes

OUTPUT = Path(__file__).parents[1] / "src" / "galpost" / "analysis" / "population" / "sersic_relation.json"
ORIGIN = (
    "simulated bulge and disk galaxies of magnitude 17.5 to 22 at HSC Wide depth and seeing; "
    "their true B/T against the index from galpost fit --profile sersic, for unflagged fits"
)
SIMULATION = Simulation(
    population=(
        Population(
            magnitude=(17.5, 22.0),
            counts_slope=0.14,
            radius=MagnitudeRadii(
                law="magnitude",
                arcsec=0.76,
                magnitude=20.5,
                slope=-0.11,
                scatter=0.25,
                bulge_to_disk=(0.1, 0.9),
            ),
            pure_disk=0.15,
            disk_n=(0.45, 1.35),
            disk_axis_ratio=(0.14, 1.0),
            bulge_axis_ratio=(0.35, 1.0),
            spiral=0.4,
        ),
    ),
    conditions=Conditions(stamp_pixels=((128, 128),), offset=1, shot_noise=1, noise_map=1),
)


def measure(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted index and the true B/T of those among `count` galaxies whose fit has no flag."""
    scenes = list(draw_scenes(SIMULATION, seed, count=count))
    fits = galpost.fit([scene.cutout for scene in scenes], profile="sersic", workers=1)
    clean = fits["flags"] == ""
    return fits["sersic_n"][clean], np.array([scene.truth["bt"] for scene in scenes])[clean]


def main(count: int = 3000) -> None:
    relation = galpost.SersicRelation.from_values(*measure(count, seed=1), ORIGIN)
    relation.save(OUTPUT, overwrite=True)
    print(relation)
    index, ratio = measure(count // 5, seed=2)
    for name, true, found in (
        ("bt", ratio, relation.bt_from_n(index)),
        ("n", index, relation.n_from_bt(ratio)),
    ):
        inside = [np.mean((low <= true) & (true <= high)) for low, high in (found[1:3], found[3:5])]
        print(
            f"{name} of {len(true)} other galaxies: {inside[0]:.1%} in the 68% range, {inside[1]:.1%} in "
            "the 95%"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
