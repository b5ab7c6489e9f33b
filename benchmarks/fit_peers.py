"""`fit` beside ngmix, and beside pysersic's fits of a nucleus and of several bands, on cutouts in memory.

    OMP_NUM_THREADS=1 taskset -c 0 python benchmarks/fit_peers.py [FOR_NGMIX [FOR_PYSERSIC]]

ngmix is on conda-forge. A peer that is not installed is left out.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import peers
from accuracy import row
from simulations import BANDS, SEED, survey

import galpost
from galpost.analysis.scoring.scores import err68
from galpost.simulation.description import Band, Simulation
from galpost.simulation.scenes import draw_scenes

Measure = Callable[[galpost.Cutout], dict[str, float]]


def error_cell(name: str, found: list[float], truths: list[float]) -> str:
    errors = (
        np.log(np.divide(found, truths))
        if name in ("flux", "re_major_arcsec")
        else np.subtract(found, truths)
    )
    return f"`{name}` {err68(errors):.2g}"


def truths_of(truth: dict[str, float], bands: tuple[Band, ...]) -> dict[str, float]:
    def dimming(band: Band) -> float:
        parts = 10 ** (-0.4 * np.array([band.disk_colour, band.bulge_colour]))
        return -2.5 * np.log10(parts @ [1 - truth["bt"], truth["bt"]])

    return truth | {f"{band.name}_minus_{bands[0].name}": dimming(band) for band in bands[1:]}


def compare(title: str, simulation: Simulation, count: int, peer: str, measure: Measure) -> None:
    if not count or not importlib.util.find_spec(peer):
        return
    scenes = list(draw_scenes(simulation, SEED, count=count))
    names = tuple(band.name for band in simulation.band)
    cutouts = [replace(scene.cutout, nucleus=simulation.nucleus > 0, bands=names) for scene in scenes]
    truths = [truths_of(scene.truth, simulation.band) for scene in scenes]
    # These compile. pysersic does so again for each galaxy, as it would in a survey.
    galpost.fit(cutouts[:2], workers=1, progress=False)
    if peer == "ngmix":
        measure(cutouts[0])
    start = time.process_time()
    ours = galpost.fit(cutouts, workers=1, progress=False).table.to_pylist()
    middle = time.process_time()
    theirs = list(map(measure, cutouts))
    for method, rows, seconds in (
        ("`fit`", ours, middle - start),
        (peer, theirs, time.process_time() - middle),
    ):
        errors = (
            error_cell(name, [one[name] for one in rows], [one[name] for one in truths]) for name in theirs[0]
        )
        row(f"{count} {title}", method, ", ".join(errors), f"{1e3 * seconds / count:,.0f} ms")


def main(many: int = 200, few: int = 6) -> None:
    row("Galaxies", "Method", "err68", "CPU time")
    row(*["---"] * 4)
    compare("in a survey", survey(), many, "ngmix", peers.ngmix_bulge_disk)
    compare(
        "with nuclei", survey().model_copy(update={"nucleus": 1.0}), few, "pysersic", peers.pysersic_nucleus
    )
    compare(
        "in three bands", survey().model_copy(update={"band": BANDS}), few, "pysersic", peers.pysersic_bands
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
