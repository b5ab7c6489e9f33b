"""Small fields of stars and galaxies drawn with GalSim, on a sky whose noise is 1."""

import galsim
import numpy as np

SEEING = galsim.Moffat(3, fwhm=3.4)


def add(image, profile, x, y, half=24):
    stamp = profile.drawImage(nx=2 * half + 1, ny=2 * half + 1, scale=1, offset=(x - round(x), y - round(y)))
    image[round(y) - half : round(y) + half + 1, round(x) - half : round(x) + half + 1] += stamp.array


def pixels(psf, half=24):
    image = psf.drawImage(nx=2 * half + 1, ny=2 * half + 1, scale=1).array
    return image / image.sum()


def star_field(stars, galaxies, psf=lambda x, y: SEEING, seed=0, side=600, fluxes=(2e3, 3e4)):
    """Return the image, and the places of its stars and of its galaxies, which are shaken off a grid."""
    rng = np.random.default_rng(seed)
    grid = np.array([(x, y) for x in range(40, side - 39, 52) for y in range(40, side - 39, 52)], float)
    places = rng.permutation(grid)[: stars + galaxies] + rng.uniform(-10, 10, (stars + galaxies, 2))
    image = np.zeros((side, side))
    for index, place in enumerate(places):
        seen = psf(*place).withFlux(np.exp(rng.uniform(*np.log(fluxes))))
        if index >= stars:
            disk = galsim.Exponential(half_light_radius=np.exp(rng.uniform(0, 1.5)), flux=0.4)
            disk = disk.shear(q=rng.uniform(0.3, 0.9), beta=rng.uniform(0, 180) * galsim.degrees)
            seen = galsim.Convolve(disk, seen)
        add(image, seen, *place)
    return rng.normal(image, 1).astype("f4"), places[:stars], places[stars:]


def sigma(image):
    return galsim.Image(np.array(image), scale=1).FindAdaptiveMom().moments_sigma


def sky_cards(left=0, **more):
    """North up, for an image whose first column is `left` of a larger one."""
    axes = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 0.0, "CRVAL2": 2.0}
    return axes | {"CRPIX1": 200 - left, "CRPIX2": 1, "CD1_1": -5e-5, "CD2_2": 5e-5} | more
