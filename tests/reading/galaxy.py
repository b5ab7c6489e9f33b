"""One galaxy drawn by GalSim, and the means to write it as different surveys do."""

from functools import cache
from types import SimpleNamespace

import galsim
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from galpost.inputs.targets import open_targets

SCALE, ZEROPOINT, SIDE, NOISE, FWHM = 0.168, 27.0, 81, 0.06, 0.65
RA, DEC = 150.125, -0.25
CENTRE = (SIDE - 1) / 2
SEEING = galsim.Moffat(beta=3, fwhm=FWHM, trunc=3.2)
HSC_BITS = {
    "BAD": 0,
    "SAT": 1,
    "INTRP": 2,
    "CR": 3,
    "EDGE": 4,
    "DETECTED": 5,
    "NO_DATA": 8,
    "UNMASKEDNAN": 12,
}


@cache
def galaxy():
    """Return read-only planes. The pixels are multiples of 1/1024, so that integers hold them exactly."""
    disk = galsim.Exponential(half_light_radius=0.8, flux=140).shear(q=0.6, beta=30 * galsim.degrees)
    bulge = galsim.DeVaucouleurs(half_light_radius=0.3, flux=60)
    light = galsim.Convolve(disk + bulge, SEEING).drawImage(nx=SIDE, ny=SIDE, scale=SCALE).array
    image = np.round(1024 * (light + np.random.default_rng(1).normal(0, NOISE, light.shape))) / 1024
    planes = SimpleNamespace(
        image=image.astype("f4"),
        variance=np.full(light.shape, NOISE**2, "f4"),
        sigma=np.full(light.shape, NOISE, "f4"),
        bits=np.where(light > NOISE, 32, 0).astype("i4") | np.where(light > 1, 4 | 8, 0).astype("i4"),
        psf=draw_psf(39),
    )
    for plane in vars(planes).values():
        plane.flags.writeable = False
    return planes


def draw_psf(side, oversampling=1, response=True, offset=(0, 0)):
    profile = galsim.Convolve(SEEING, galsim.Pixel(SCALE if response else SCALE / oversampling))
    image = profile.drawImage(nx=side, ny=side, scale=SCALE / oversampling, method="no_pixel", offset=offset)
    return image.array.astype("f8")


def wcs_cards(x=CENTRE, y=CENTRE, **matrix):
    """Return a tangent projection that puts the galaxy's position at a pixel."""
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": RA, "CRVAL2": DEC}
    return (
        cards
        | {"CRPIX1": x + 1, "CRPIX2": y + 1}
        | (matrix or {"CD1_1": -SCALE / 3600, "CD2_2": SCALE / 3600})
    )


def astropy_wcs(**cards):
    return WCS(header(**(cards or wcs_cards())))


def header(**cards):
    return fits.Header({(f"HIERARCH {key}" if len(key) > 8 else key): value for key, value in cards.items()})


def write(path, *hdus, compressed=False):
    """Write HDUs, each given as pixels or as pixels and cards."""
    file = fits.HDUList()
    for hdu in hdus:
        pixels, cards = hdu if isinstance(hdu, tuple) else (hdu, {})
        pixels = None if pixels is None else np.array(pixels)
        if file and compressed and pixels is not None:
            kind = "GZIP_2" if pixels.dtype.kind == "f" else "RICE_1"
            file.append(fits.CompImageHDU(pixels, header(**cards), compression_type=kind, quantize_level=0))
        else:
            file.append((fits.ImageHDU if file else fits.PrimaryHDU)(pixels, header(**cards)))
    file.writeto(path, overwrite=True)
    return path


def write_hsc(path, cards=None, compressed=False, **planes):
    """Write the galaxy as the HSC service does, with any of image, bits and variance replaced."""
    given, cards = vars(galaxy()) | planes, cards or wcs_cards()
    names = {f"MP_{name}": bit for name, bit in HSC_BITS.items()}
    hdus = [
        (None, {}) if given[plane] is None else (given[plane], cards | {"EXTTYPE": kind} | extra)
        for plane, kind, extra in (
            ("image", "IMAGE", {}),
            ("bits", "MASK", names),
            ("variance", "VARIANCE", {}),
        )
    ]
    return write(path, (None, {"FLUXMAG0": 10 ** (0.4 * ZEROPOINT)}), *hdus, compressed=compressed)


def write_plain(path, image=None, **cards):
    return write(
        path, (galaxy().image if image is None else image, wcs_cards() | {"MAGZERO": ZEROPOINT} | cards)
    )


def read_all(source, window=256, **options):
    targets = open_targets(source, options)
    return [targets.reader.read(row, window) for row in targets.rows()]


def read(source, window=256, **options):
    (cutout,) = read_all(source, window, **options)
    return cutout
