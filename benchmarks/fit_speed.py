"""CPU time a galaxy of `galpost.fit`, beside Imfit's on the first few of the same galaxies.

    OMP_NUM_THREADS=1 python benchmarks/fit_speed.py CATALOG [--imfit 20] [--mcmc 20]

galpost's times run from FITS files to a catalogue. Imfit's cover its fit alone: an exponential disk and a
bulge of index 3.5 to 5, on galpost's stamp with neighbours masked. `--imfit` needs pyimfit.
"""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np

import galpost
from galpost.core import psfs
from galpost.core.cutout import Cutout
from galpost.core.errors import RowError
from galpost.fitting.detection import WINDOW, cut_stamp
from galpost.fitting.galaxy import Method, fit_galaxy
from galpost.io.targets import open_targets


def seconds(work: Callable[[Cutout], object], cutouts: Sequence[Cutout]) -> np.ndarray:
    times = []
    for cutout in cutouts:
        began = time.process_time()
        try:
            work(cutout)
        except RowError as error:
            print(cutout.object_id, error)
        times.append(time.process_time() - began)
    return np.array(times)


def imfit(cutout: Cutout) -> None:
    import pyimfit

    assert cutout.psfs is not None
    stamp = cut_stamp(cutout, psfs.fwhm(cutout.psfs[0]), fit_neighbours=False)
    guess = stamp.target
    lines = [f"X0 {guess.x + 1} {guess.x - 3},{guess.x + 5}", f"Y0 {guess.y + 1} {guess.y - 3},{guess.y + 5}"]
    for index, radius, light_per_area in (("1 fixed", guess.radius, 12), ("4 3.5,5", guess.radius / 2, 23)):
        radius = max(radius, 0.6)
        lines += [
            "FUNCTION Sersic",
            f"PA {np.degrees(guess.angle) + 90} -360,540",
            f"ell {1 - guess.axis_ratio} 0,0.9",
            f"n {index}",
            f"I_e {guess.flux / (2 * light_per_area * radius**2 * guess.axis_ratio)} 0,1e8",
            f"r_e {radius} 0.5,90",
        ]
    fitter = pyimfit.Imfit(pyimfit.parse_config(lines), psf=cutout.psfs[0].astype(float), maxThreads=1)
    planes = {"error": stamp.sigma.astype(float), "mask": stamp.mask.astype(float)}
    fitter.loadData(stamp.data.astype(float), error_type="sigma", **planes)
    fitter.doFit(solver="LM", ftol=1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalog")
    parser.add_argument("--imfit", type=int, default=0, help="how many galaxies to give Imfit")
    parser.add_argument("--mcmc", type=int, default=0, help="how many galaxies to sample")
    arguments = parser.parse_args()
    targets = open_targets(arguments.catalog, {})
    cutouts = [targets.reader.read(row, WINDOW) for row in targets.rows()]
    fit_galaxy(cutouts[0], Method(mcmc=arguments.mcmc > 0))

    fits = seconds(lambda cutout: fit_galaxy(cutout, Method()), cutouts)
    began = time.process_time()
    galpost.fit(arguments.catalog, workers=1, progress=False)
    # Reading and summarising are done in batches, so each galaxy is charged an equal share.
    ours = fits + max((time.process_time() - began) / len(cutouts) - fits.mean(), 0)
    print(f"galpost fit: median {1e3 * np.median(ours):.1f} ms, mean {1e3 * ours.mean():.1f} ms")
    if arguments.mcmc:
        chains = seconds(lambda cutout: fit_galaxy(cutout, Method(mcmc=True)), cutouts[: arguments.mcmc])
        print(f"with --mcmc: median {np.median(chains):.2f} s, mean {chains.mean():.2f} s")
    if arguments.imfit:
        theirs, same = seconds(imfit, cutouts[: arguments.imfit]), ours[: arguments.imfit]
        for name, average in (("median", np.median), ("mean", np.mean)):
            ratio = average(theirs) / average(same)
            print(f"Imfit: {name} {average(theirs):.2f} s, {ratio:.0f} times galpost's")


if __name__ == "__main__":
    main()
