"""Images from GalSim, with the rows that truly describe them."""

import galsim
import numpy as np

from galpost import Cutout

SCALE, ZEROPOINT = 0.2, 27.0
SEEING = galsim.Moffat(3, fwhm=0.7)
PSF = SEEING.drawImage(nx=41, ny=41, scale=SCALE).array
NORTH_UP = SCALE * np.array([[-1.0, 0.0], [0.0, 1.0]])


def sersic(n, flux, major, ratio, degrees):
    """`degrees` run from +x towards +y."""
    round_one = galsim.Sersic(n, half_light_radius=major * ratio**0.5, flux=flux)
    return round_one.shear(q=ratio, beta=degrees * galsim.degrees)


def observed(light, name="galaxy", side=101, sky=50.0, seed=0, **fields):
    """A cutout with unit noise, whose source is 0.3 pixels right of the given position."""
    pixels = galsim.Convolve(light, SEEING).drawImage(nx=side, ny=side, scale=SCALE, offset=(0.3, 0)).array
    image = np.random.default_rng(seed).normal(pixels + sky).astype(np.float32)[None]
    defaults = {"psfs": (PSF / PSF.sum(),), "zeropoint": ZEROPOINT, "sky_matrix": NORTH_UP}
    place = {"x": side // 2, "y": side // 2, "pixel_scale": SCALE, "object_id": name}
    return Cutout(image=image, mask=np.zeros(image.shape, bool), **place, **defaults | fields)


def disk_row(flux, major, ratio):
    return {"bt": 0.0, "flux": flux, "re_major_arcsec": major, "axis_ratio": ratio}
