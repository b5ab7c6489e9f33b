"""Accuracy and coverage of `predict`, and how well its flags work, on simulated galaxies.

python benchmarks/accuracy.py [GALAXIES]
"""

import math
import sys
from dataclasses import replace

import numpy as np

import galpost
from galpost.network.recipe import load_recipe
from galpost.simulation.scenes import Scene, draw_scenes
from galpost.simulation.settings import Conditions, Instrument, LogUniformRadii, Population, Simulation

SEED = 2023
DEFAULT = load_recipe("default")
HSC = Instrument(psf_fwhm_arcsec=(0.5, 0.95), noise=(0.03, 0.07))
FIELD = Conditions(
    stamp_pixels=((96, 143),),
    offset=1,
    neighbours=1,
    correlated_noise=1,
    shot_noise=1,
    uneven_sky=1,
    noise_map=1,
)
SMOOTH = DEFAULT.population[0].model_copy(
    update={"magnitude": (18, 23), "counts_slope": 0.2, "spiral": 0, "disturbed": 0, "merging": 0}
)


def survey(instrument: Instrument = HSC, conditions: Conditions = FIELD, **changes: object) -> Simulation:
    population: Population = SMOOTH.model_copy(update=changes)
    return Simulation(population=(population,), instrument=(instrument,), conditions=conditions)


def measured(simulation: Simulation, count: int) -> tuple[list[Scene], galpost.Catalog]:
    scenes = [
        replace(scene, cutout=replace(scene.cutout, object_id=str(row)))
        for row, scene in enumerate(draw_scenes(simulation, SEED, count=count))
    ]
    return scenes, galpost.predict([scene.cutout for scene in scenes], workers=1)


def print_accuracy(count: int) -> None:
    names = ("bt", "re_arcsec", "flux")
    sets = {name: load_recipe(name) for name in ("paper-low", "paper-mid", "paper-high")}
    sets |= {"HSC Wide, smooth": survey(), "HSC Wide, spiral": survey(spiral=1)}
    sets |= {"SDSS": survey(DEFAULT.instrument[4], magnitude=(15, 19))}
    print("| Galaxies | err68 | std | cover68 | cover95 |\n|---|---|---|---|---|")
    for title, simulation in sets.items():
        scenes, catalog = measured(simulation, count)
        truth = {
            "object_id": catalog["object_id"],
            **{name: [s.truth[name] for s in scenes] for name in names},
        }
        scores = galpost.score(catalog, truth)
        keys = {"err68": ".2g", "std": ".3g", "rank_cover68": ".0f", "rank_cover95": ".0f"}
        cells = (" / ".join(f"{scores[name][key]:{spec}}" for name in names) for key, spec in keys.items())
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def print_flags(count: int) -> None:
    isolated, wide = (
        FIELD.model_copy(update={"neighbours": 0}),
        FIELD.model_copy(update={"stamp_pixels": ((256, 256),)}),
    )

    def sized(low: float, high: float) -> LogUniformRadii:
        return LogUniformRadii(law="log-uniform", arcsec=(low, high))

    def by_signal(low: float, high: float, **changes: object) -> Simulation:
        return survey(
            **{"magnitude": None, "signal_to_noise": (low, high), "faintest_signal_to_noise": 0} | changes
        )

    either, small = ("blended", "irregular"), sized(0.2, 1)
    cases = [
        ("Close pairs", either, survey(conditions=isolated, merging=1), lambda t: True),
        (
            "Mergers, with disturbed disks",
            either,
            survey(conditions=isolated, merging=1, disturbed=1),
            lambda t: True,
        ),
        ("Smooth, isolated galaxies", either, survey(conditions=isolated), lambda t: True),
        ("Neighbours give over 10% of the light", ("blended",), survey(merging=0.3), lambda t: t["blended"]),
        (
            "Neighbours give under 5%",
            ("blended",),
            survey(merging=0.3),
            lambda t: t["neighbour_share"] < 0.05,
        ),
        ("Disturbed disks", ("irregular",), survey(disturbed=1), lambda t: t["irregular"]),
        ("Ordinary spirals", ("irregular",), survey(spiral=1), lambda t: True),
        ("Stars", ("point_like",), survey(radius=sized(1e-3, 1e-3)), lambda t: True),
        ("Galaxies larger than 0.3 arcsec", ("point_like",), survey(), lambda t: t["re_arcsec"] > 0.3),
        ("Empty sky", ("no_source",), by_signal(0.01, 0.01, radius=small), lambda t: True),
        (
            "Galaxies with signal-to-noise 10 to 30",
            ("no_source",),
            by_signal(10, 30, radius=small),
            lambda t: True,
        ),
        (
            "Radius twice the limit",
            ("out_of_range",),
            survey(conditions=wide, radius=sized(16, 30), magnitude=(13, 19)),
            lambda t: t["re_major_arcsec"] > 128 * 0.168,
        ),
        (
            "PSF twice as wide as the limit",
            ("out_of_range",),
            survey(Instrument(psf_fwhm_arcsec=(2.86, 3))),
            lambda t: True,
        ),
        (
            "PSF half as wide as the limit",
            ("out_of_range",),
            survey(Instrument(psf_fwhm_arcsec=(0.14, 0.15))),
            lambda t: True,
        ),
        (
            "Signal-to-noise twice the limit",
            ("out_of_range",),
            by_signal(2e6, 3e6, radius=small),
            lambda t: True,
        ),
        (
            "Signal-to-noise half the limit",
            ("out_of_range", "no_source"),
            by_signal(2, 2.5, radius=small),
            lambda t: True,
        ),
        ("Survey galaxies", ("out_of_range",), survey(), lambda t: True),
    ]
    print("\n| Targets | Flag | Flagged | Of |\n|---|---|---|---|")
    for title, flags, simulation, wanted in cases:
        scenes, catalog = measured(simulation, math.ceil(count / 4))
        hits = [
            bool({*flags} & {*text.split(",")})
            for s, text in zip(scenes, catalog["flags"], strict=True)
            if wanted(s.truth)
        ]
        print(
            f"| {title} | {' or '.join(f'`{flag}`' for flag in flags)} | {np.mean(hits):.1%} | {len(hits)} |",
            flush=True,
        )


if __name__ == "__main__":
    galaxies = int(sys.argv[1]) if sys.argv[1:] else 2000
    print_accuracy(galaxies)
    print_flags(galaxies)
