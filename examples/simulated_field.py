"""A patch of sky from GalSim, like one of HSC Wide, with stars, galaxies and no PSF file."""

from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from astropy.table import Table

SCALE, ZEROPOINT, NOISE = 0.168, 27.0, 0.06
SEEING = galsim.Moffat(3, fwhm=0.62).shear(e1=0.03)
_SPACING, _STAMP = 76, 151  # pixels
_STAR_SHARE = 0.3


def write_field(path: Path, side: int = 760, seed: int = 1) -> Table:
    """Write the image, and return the true values of its galaxies."""
    rng = np.random.default_rng(seed)
    centre = galsim.CelestialCoord(150 * galsim.degrees, 2 * galsim.degrees)
    wcs = galsim.TanWCS(galsim.AffineTransform(SCALE, 0, 0, SCALE), centre)
    image, truth = galsim.Image(side, side, wcs=wcs), []
    steps = np.arange(_SPACING / 2, side, _SPACING)
    places = rng.permutation([(x, y) for x in steps for y in steps])
    places = places[: round(0.75 * len(places))]
    for number, (x, y) in enumerate(places + rng.uniform(-0.3, 0.3, places.shape) * _SPACING):
        if number < _STAR_SHARE * len(places):
            light = SEEING.withFlux(_flux(rng.uniform(18.5, 22)))
        else:
            mag, bt = 23 - 4.5 * rng.random() ** 1.3, float(np.clip(rng.uniform(-0.2, 1.1), 0, 1))
            light = galsim.Convolve(_galaxy(rng, mag, bt), SEEING)
            sky = wcs.toWorld(galsim.PositionD(x, y))
            truth.append({"ra": sky.ra.deg, "dec": sky.dec.deg, "mag": mag, "bt": bt})
        stamp = light.drawImage(nx=_STAMP, ny=_STAMP, wcs=wcs.local(image.true_center), center=(x, y))
        image[stamp.bounds & image.bounds] += stamp[stamp.bounds & image.bounds]
    image.array[:] += rng.normal(0, NOISE, image.array.shape)
    image.write(str(path))
    fits.setval(path, "MAGZERO", value=ZEROPOINT)
    return Table(truth)


def _flux(mag: float) -> float:
    return 10 ** (0.4 * (ZEROPOINT - mag))


def _galaxy(rng: np.random.Generator, mag: float, bt: float) -> galsim.GSObject:
    radius = 0.8 * 10 ** rng.normal(-0.12 * (mag - 21), 0.1)
    angle = rng.uniform(0, 180) * galsim.degrees
    disk = galsim.Exponential(half_light_radius=radius).shear(q=rng.uniform(0.3, 0.9), beta=angle)
    bulge = galsim.DeVaucouleurs(half_light_radius=0.45 * radius).shear(q=rng.uniform(0.6, 1), beta=angle)
    return _flux(mag) * ((1 - bt) * disk + bt * bulge)
