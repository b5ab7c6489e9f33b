"""The same galaxy in the forms that people have. Each writes into a folder, and returns a source and options.

`LOSSLESS` forms hold just what the clean HSC file does. `LOSSY` ones lack or blur a little of it.
"""

import math
from functools import partial

import numpy as np
from astropy import nddata, units
from astropy.io import fits

from galpost import Images

from .galaxy import (
    CENTRE,
    DEC,
    NOISE,
    RA,
    SCALE,
    SIDE,
    ZEROPOINT,
    astropy_wcs,
    draw_psf,
    galaxy,
    wcs_cards,
    write,
    write_hsc,
    write_plain,
)

LOSSLESS, LOSSY = {}, {}
NANOJANSKYS, NANOMAGGIES = 10 ** (0.4 * (31.4 - ZEROPOINT)), 10 ** (0.4 * (22.5 - ZEROPOINT))
CALIBRATION = {"pixel_scale": SCALE, "zeropoint": ZEROPOINT}
DEGREES = SCALE / 3600


def build(form, folder):
    """Return a form's source and options, with the clean PSF unless it brings its own."""
    made = form(folder)
    source, options = made if isinstance(made, tuple) else (made, {})
    return source, {"psf_file": write(folder / "clean_psf.fits", galaxy().psf)} | options


def register(collection, **cases):
    def decorate(form):
        named = {f"{form.__name__}-{name}": partial(form, case=case) for name, case in cases.items()}
        collection.update(named or {form.__name__: form})
        return form

    return decorate


lossless, lossy = partial(register, LOSSLESS), partial(register, LOSSY)


def clean(folder):
    return write_hsc(folder / "clean.fits")


def _with_sigma(folder, path, **options):
    return path, {"sigma_file": write(folder / "sigma.fits", galaxy().sigma)} | options


@lossless()
def gzipped(folder):
    return write_hsc(folder / "a.fits.gz")


@lossless()
def tile_compressed(folder):
    return write_hsc(folder / "a (1).fits.fz", compressed=True)


@lossless()
def double_precision(folder):
    planes = galaxy()
    bits = planes.bits.astype("u2")
    return write_hsc(
        folder / "a.fits", image=planes.image.astype("f8"), variance=planes.variance.astype("f8"), bits=bits
    )


@lossless(int16="int16", int32="int32", int64="int64")
def scaled_integers(folder, case):
    hdu = fits.PrimaryHDU(np.round((galaxy().image - 2) * 1024).astype(case))
    hdu.header.update(wcs_cards() | {"BSCALE": 1 / 1024, "BZERO": 2.0, "MAGZERO": ZEROPOINT})
    hdu.writeto(folder / "a.fits")
    return _with_sigma(folder, folder / "a.fits")


@lossless(name="[SCI]", number="[2]", version="[sci,1]", option="")
def chosen_hdu(folder, case):
    cards = wcs_cards() | {"MAGZERO": ZEROPOINT, "EXTNAME": "SCI"}
    other = (np.ones((SIDE, SIDE)), {"EXTNAME": "IMAGE"})
    path = write(folder / "a.fits", None, other, (galaxy().image, cards))
    return _with_sigma(folder, f"{path}{case}", hdu=None if case else "SCI")


@lossless(little="<f4", big=">f8", fortran="F")
def npy(folder, case):
    image = galaxy().image
    np.save(folder / "a.npy", np.asfortranarray(image) if case == "F" else image.astype(case))
    np.save(folder / "var.npy", galaxy().variance)
    np.save(folder / "mask.npy", np.zeros(image.shape, bool))
    return folder / "a.npy", CALIBRATION | {
        "variance_file": folder / "var.npy",
        "mask_file": folder / "mask.npy",
    }


@lossless(
    variance={"variance": np.full((SIDE, SIDE), NOISE**2, ">f8")},
    invvar={"invvar": np.full((SIDE, SIDE), NOISE**-2)},
    one_sigma={"sigma": NOISE},
)
def arrays(folder, case):
    images = Images(galaxy().image.astype(">f4"), psf=galaxy().psf, **case, **CALIBRATION)
    return images, {"psf_file": None}


@lossless()
def bare_read_only_array(folder):
    return _with_sigma(folder, galaxy().image, **CALIBRATION)


@lossless(memory=False, file=True)
def ccd_data(folder, case):
    data = nddata.CCDData(
        galaxy().image * NANOJANSKYS,
        unit=units.nJy,
        uncertainty=nddata.VarianceUncertainty(galaxy().variance * NANOJANSKYS**2),
        mask=np.zeros((SIDE, SIDE), bool),
        wcs=astropy_wcs(),
        psf=galaxy().psf,
    )
    if case:
        data.write(folder / "a.fits")
    return folder / "a.fits" if case else data, {"psf_file": None}


@lossless(
    dp1={"MP_BAD": 0, "MP_SAT": 1, "MP_INTRP": 2, "MP_CR": 3, "MP_DETECTED": 5},
    dp2={
        key: value
        for index, name in enumerate(
            ["BAD", "SATURATED", "INTERPOLATED", "COSMIC_RAY", "NO_DATA", "DETECTED"]
        )
        for key, value in {f"MSKN{index:04}": name, f"MSKM{index:04}": 1 << index}.items()
    },
)
def rubin(folder, case):
    planes = galaxy()
    return write(
        folder / "a.fits",
        None,
        (planes.image * NANOJANSKYS, wcs_cards() | {"EXTNAME": "IMAGE", "BUNIT": "nJy"}),
        (planes.bits, {"EXTNAME": "MASK"} | case),
        (planes.variance * NANOJANSKYS**2, {"EXTNAME": "VARIANCE", "BUNIT": "nJy2"}),
        compressed="MP_BAD" not in case,
    )


@lossless()
def legacy_cube(folder):
    planes, bands = galaxy(), {"BANDS": "grz", "BAND0": "g", "BAND1": "r", "BAND2": "z"}
    image, invvar = planes.image * NANOMAGGIES, 1 / (planes.variance * NANOMAGGIES**2)
    path = write(
        folder / "a.fits",
        ([image.T, image, -image], wcs_cards() | bands | {"IMAGETYP": "IMAGE", "BUNIT": "nanomaggy"}),
        ([invvar / 9, invvar, invvar * 9], bands | {"IMAGETYP": "INVVAR"}),
        (np.full(image.shape, 1 << 12 | 1 << 2, "i2"), bands | {"IMAGETYP": "MASKBITS"}),
    )
    psfs = [(planes.psf**2, {"BAND": "g"}), (planes.psf, {"BAND": "r"}), (planes.psf**3, {"BAND": "z"})]
    return path, {"bands": ["r"], "psf_file": write(folder / "psf.fits", *psfs)}


@lossless()
def legacy_subimage(folder):
    planes, hdus = galaxy(), []
    for band, factor in (("g", 3), ("r", 1)):
        cards = wcs_cards() | {"BAND": band, "BRICK": "1501m002"}
        hdus.append((planes.image * factor, cards | {"IMAGETYP": "image"}))
        hdus.append((factor / planes.variance, cards | {"IMAGETYP": "invvar"}))
    return write(folder / "a.fits", None, *hdus), {"bands": ["r"], "zeropoint": ZEROPOINT}


@lossless(err="ERR", wht="WHT")
def hubble(folder, case):
    pivot = 8045.0
    density = 10 ** (-0.4 * (ZEROPOINT + 2.408 + 5 * math.log10(pivot)))
    cards = {"EXTNAME": "SCI", "BUNIT": "ELECTRONS/S", "PHOTFLAM": density, "PHOTPLAM": pivot}
    return write(
        folder / "a.fits",
        (None, {"EXPTIME": 2028.0}),
        (galaxy().image, wcs_cards() | cards),
        (galaxy().sigma if case == "ERR" else 1 / galaxy().variance, {"EXTNAME": case}),
        (np.zeros((SIDE, SIDE), "i2"), {"EXTNAME": "DQ"}),
        (np.ones((2, SIDE, SIDE), "i4"), {"EXTNAME": "CTX"}),
    )


@lossless()
def webb(folder):
    factor = (NANOJANSKYS * units.nJy / (SCALE * units.arcsec) ** 2).to_value("MJy/sr")
    return write(
        folder / "a.fits",
        (None, {"TELESCOP": "JWST"}),
        (galaxy().image * factor, wcs_cards() | {"EXTNAME": "SCI", "BUNIT": "MJy/sr"}),
        (galaxy().sigma * factor, {"EXTNAME": "ERR"}),
        (np.full((SIDE, SIDE), 4, "u4"), {"EXTNAME": "DQ"}),
        (np.ones((SIDE, SIDE), "f4"), {"EXTNAME": "WHT"}),
        (np.ones((SIDE, SIDE), "f4"), {"EXTNAME": "VAR_POISSON"}),
    )


@lossless(euclid=24.6, tiny_values=-2.0, huge_values=50.0)
def magzero(folder, case):
    factor = 10 ** (0.4 * (case - ZEROPOINT))
    path = write_plain(folder / "a.fits", galaxy().image * factor, MAGZERO=case)
    return path, {"variance_file": write(folder / "v.fits", galaxy().variance.astype("f8") * factor**2)}


@lossless(
    cdelt={"CDELT1": -DEGREES, "CDELT2": DEGREES},
    pc={"CDELT1": DEGREES, "CDELT2": DEGREES, "PC1_1": -0.6, "PC1_2": 0.8, "PC2_1": 0.8, "PC2_2": 0.6},
    scale_in_pc={"CDELT1": 1.0, "CDELT2": 1.0, "PC1_1": -DEGREES, "PC2_2": DEGREES},
    crota={"CDELT1": -DEGREES, "CDELT2": DEGREES, "CROTA2": 37.0},
    quarter_turn={"CD1_2": DEGREES, "CD2_1": DEGREES},
    mirrored={"CD1_1": DEGREES, "CD2_2": DEGREES},
    arcseconds={
        "CDELT1": -SCALE,
        "CDELT2": SCALE,
        "CUNIT1": "arcsec",
        "CUNIT2": "arcsec",
        "CRVAL1": 3600 * RA,
        "CRVAL2": 3600 * DEC,
    },
)
def wcs(folder, case):
    return {"file_name": [write_hsc(folder / "a.fits", wcs_cards(**case))], "ra": [RA], "dec": [DEC]}


@lossless()
def sky_left_in(folder):
    return write_hsc(folder / "a.fits", image=galaxy().image + 100)


@lossless()
def sexagesimal_table(folder):
    write_hsc(folder / "a.fits")
    (folder / "t.csv").write_text("\ufeffFile_Name; RAJ2000; DEJ2000\r\na.fits; 10 00 30.0; -00 15 00\r\n")
    return folder / "t.csv", {"columns": {"ra": "RAJ2000", "dec": "DEJ2000"}}


@lossless(
    unnormalised=lambda psf: 4e4 * psf,
    even=lambda psf: np.pad(psf, (0, 1)),
    oblong=lambda psf: np.pad(psf, ((0, 0), (3, 3))),
    off_centre=lambda psf: np.pad(psf, ((7, 0), (2, 12))),
    larger_than_stamp=lambda psf: np.pad(psf, 60),
    cube=lambda psf: psf[None],
)
def psf(folder, case):
    return clean(folder), {"psf_file": write(folder / "psf.fits", case(galaxy().psf))}


@lossy(
    between_pixels=lambda: (draw_psf(42), None),
    shifted=lambda: (draw_psf(45, offset=(1.3, -0.4)), None),
    noisy=lambda: (galaxy().psf + np.random.default_rng(2).normal(0, 1e-4, (39, 39)), None),
    over_subtracted=lambda: (galaxy().psf - 2e-4, None),
    twice=lambda: (draw_psf(82, 2), 2),
    thrice=lambda: (draw_psf(123, 3), 3),
    fractional=lambda: (draw_psf(101, 2.5), 2.5),
    without_response=lambda: (draw_psf(164, 4, response=False), 4),
)
def imperfect_psf(folder, case):
    pixels, oversampling = case()
    return clean(folder), {"psf_file": write(folder / "psf.fits", pixels), "psf_oversampling": oversampling}


def scattered():
    """Return a mask of 1% of the pixels, away from the very centre."""
    bad = np.random.default_rng(3).random((SIDE, SIDE)) < 0.01
    bad[37:44, 37:44] = False
    return bad


@lossy(
    nan=("image", np.nan),
    infinite=("image", -np.inf),
    placeholder=("image", 1e30),
    zero_variance=("variance", 0),
    negative_variance=("variance", -1),
    infinite_variance=("variance", np.inf),
    saturated=("bits", 2),
    no_data=("bits", 256 | 32),
)
def bad_pixels(folder, case):
    planes = {"image": np.where(scattered(), np.float32(-7e8), galaxy().image)}
    planes[case[0]] = np.where(scattered(), case[1], getattr(galaxy(), case[0]))
    return write_hsc(folder / "a.fits", **planes)


@lossy(integers="u1", floats="f8")
def bad_pixels_in_plain_mask(folder, case):
    path = write_plain(folder / "a.fits", np.where(scattered(), 1e9, galaxy().image))
    return _with_sigma(folder, path, mask_file=write(folder / "m.fits", scattered().astype(case)))


@lossy()
def bad_pixels_in_masked_array(folder):
    return Images(
        np.ma.array(np.where(scattered(), 1e9, galaxy().image), mask=scattered()), sigma=NOISE, **CALIBRATION
    )


@lossy(plain=False, compressed=True)
def bad_pixels_as_blank(folder, case):
    counts = np.where(scattered(), -32768, np.round(1024 * galaxy().image)).astype("i2")
    cards = wcs_cards() | {"BLANK": -32768, "MAGZERO": ZEROPOINT + 2.5 * math.log10(1024)}
    path = write(folder / "a.fits", None, (counts, cards), compressed=case)
    return path, {"sigma_file": write(folder / "s.fits", 1024 * galaxy().sigma)}


@lossy(no_variance={"variance": None}, no_mask={"bits": None}, neither={"bits": None, "variance": None})
def empty_planes(folder, case):
    return write_hsc(folder / "a.fits", **case)


@lossy(sigma_as_variance=NOISE, variance_as_sigma=NOISE**4, relative_weight=1e-8)
def wrong_noise_map(folder, case):
    return write_hsc(folder / "a.fits", variance=np.full((SIDE, SIDE), case, "f4"))


@lossy(even=np.s_[1:, 1:], oblong=np.s_[10:-10, :], off_centre=np.s_[:, 14:])
def trimmed(folder, case):
    planes = {name: getattr(galaxy(), name)[case] for name in ("image", "bits", "variance")}
    y, x = (CENTRE - (part.start or 0) for part in case)
    return {"file_name": [write_hsc(folder / "a.fits", **planes)], "x": [x], "y": [y]}
