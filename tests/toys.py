"""A cheap estimator, and inputs for it whose right answers are known."""

import os
import sys
import time
from dataclasses import dataclass

import fitsio
import numpy as np
import pyarrow as pa
import pyarrow.csv

from galpost.catalog.fields import FLAGS
from galpost.core.errors import RowError
from galpost.core.estimator import Column, Measurements
from galpost.core.mixtures import Mixtures
from galpost.core.quantities import STRUCTURE
from galpost.tables.rows import with_provenance

SIDE = 21


def brightness(cutout):
    return float(cutout.image[0, round(cutout.y), round(cutout.x)])


@dataclass(frozen=True)
class ToyEstimator:
    """Takes the target's pixel for its flux. IDs that name a fault have it."""

    radius: float = 1.0
    components: int = 2
    window: int = SIDE
    axes = STRUCTURE
    columns = (Column("steps", "A count", dtype="int32"),)
    batch_size = 4

    @property
    def provenance(self):
        return {"method": "toy", "radius": self.radius}

    def measure(self, cutouts):
        for cutout in cutouts:
            if cutout.object_id == "hopeless":
                raise RowError("nothing here", "no_source")
            if cutout.object_id == "bug":
                raise ZeroDivisionError("first line\nsecond line")
        count, flux = len(cutouts), np.array([brightness(cutout) for cutout in cutouts])
        means = np.tile(
            [0.3, np.log(self.radius), np.log(1.5 * self.radius), 0, 0], (count, self.components, 1)
        )
        means[..., 4] = np.log(flux)[:, None]
        posteriors = Mixtures(
            STRUCTURE,
            np.full((count, self.components), 1 / self.components),
            means,
            np.tile(0.05 * np.eye(5), (count, self.components, 1, 1)),
            np.array([cutout.zeropoint for cutout in cutouts], float),
        )
        return Measurements(posteriors, {"faint": flux < 1.5}, {"steps": np.full(count, 7)})


@dataclass(frozen=True)
class PixelJob:
    """Reports the target's pixel and the process that read it. It compiles nothing, so workers start fast."""

    seconds: float = 0.0
    label: str = ""
    batch_size: int = 2
    window = 5

    @property
    def schema(self):
        fields = [pa.field("pixel", pa.float64()), pa.field("process", pa.int64()), FLAGS]
        return with_provenance(pa.schema(fields), {"label": self.label})

    def __call__(self, cutouts, rows):
        if any(cutout.object_id == "crash" for cutout in cutouts):
            os._exit(9)
        time.sleep(self.seconds * len(cutouts))
        columns = [[brightness(cutout) for cutout in cutouts], [os.getpid()] * len(rows), [""] * len(rows)]
        return pa.record_batch(columns, self.schema)


class HoardingJob(PixelJob):
    """Grows as a worker does when it maps a few coadd patches."""

    def __call__(self, cutouts, rows):
        if "hoard" not in vars(self):
            vars(self)["hoard"] = np.ones(45_000_000)
        return super().__call__(cutouts, rows)


def make_input(folder, ids, images=1, **columns):
    """Write a table whose row i has the pixel value i + 1, with the rows dealt in turn to the images."""
    ids = [str(index) for index in range(ids)] if isinstance(ids, int) else ids
    rows = np.arange(len(ids))
    x, y = rows // images % 50 + SIDE, rows // images // 50 + SIDE
    header = {"FLUXMAG0": 10**10.8, "CD1_1": -0.2 / 3600, "CD2_2": 0.2 / 3600}
    header |= {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}
    for index in range(images):
        image = np.random.default_rng(index).normal(0, 0.01, (y.max() + SIDE, 50 + 2 * SIDE))
        image[y[index::images], x[index::images]] = rows[index::images] + 1
        fitsio.write(folder / f"image{index}.fits", image.astype(np.float32), header=header, clobber=True)
    offsets = np.arange(-7, 8) ** 2
    # Narrow, or sources of one pixel would be refused as sharper than their PSF.
    fitsio.write(folder / "psf.fits", np.exp(-(offsets + offsets[:, None]) / 2.5), clobber=True)
    table = {
        "object_id": ids,
        "file_name": [f"image{row % images}.fits" for row in rows],
        "psf_file": ["psf.fits"] * len(ids),
        "x": x.astype(float),
        "y": y.astype(float),
    }
    pyarrow.csv.write_csv(pa.table(table | columns), folder / "input.csv")
    return folder / "input.csv"


def environment():
    """For other interpreters, which must find these toys too."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
