"""PSF images as people have them, put into the one form that the estimators take."""

import math
from typing import NamedTuple

import numpy as np

from ..core.cutout import DEFAULT_PSF_ERROR, FinePsf
from ..core.errors import RowError
from ..core.options import OptionNeededError
from ..core.psf_widths import fwhm, moffat
from .headers import number
from .layouts import Layer
from .psf_repair import Repaired, repaired, trimmed, with_wings

MAX_SIDE = 2048
FWHM_RANGE = (1.0, 100.0)  # pixels
OVERSAMPLING_RANGE = (0.25, 100.0)
FLAGGED_REACH = 3  # in FWHMs: a core says little of the wings beyond, least of all in space

_LANCZOS_ORDER = 5
_NEGLIGIBLE_DEFICIT = 0.005  # of the PSF's light
_STAND_IN_ERROR = 0.06  # a Moffat of the right FWHM, against real seeing's half-light radius
_ERROR_PER_NOISE = 5.0  # over the FWHM in pixels: about twice a Gaussian fit's, since the wings are free too
_ERROR_PER_MISSING_SHARE = 0.25  # guessed wings are off by about this much of their light


class ReadPsf(NamedTuple):
    """A PSF as a `Cutout` holds it.

    Attributes:
        pixels: At the image's sampling, in the middle of an odd float32 square, and summing to 1.
        fine: At its own sampling, where that is finer.
        error: The fractional uncertainty of its width, where something shows it.
        flags: Those that it gives its rows.
    """

    pixels: np.ndarray
    fine: FinePsf | None = None
    error: float | None = None
    flags: frozenset[str] = frozenset()


def psf_of_width(width: float) -> ReadPsf:
    """Return the stand-in for a PSF of which only the observed FWHM, in pixels, is known."""
    if not FWHM_RANGE[0] <= width <= FWHM_RANGE[1]:
        raise OptionNeededError(
            f"The PSF's FWHM comes to {width:.3g} pixels, not {FWHM_RANGE[0]:g} to {FWHM_RANGE[1]:g}. "
            "Check that `psf_fwhm_arcsec` and `pixel_scale`, or their columns, are in arcseconds.",
            "bad_psf",
        )
    # Rounded, so that targets across a field share one.
    return ReadPsf(moffat(round(width, 3)), error=_STAND_IN_ERROR)


def stated_oversampling(layer: Layer) -> float | None:
    """Return the oversampling that a PSF's header states."""
    return number(layer.plane.header, "DET_SAMP") or number(layer.plane.header, "OVERSAMP")


def read_psf(layer: Layer, oversampling: float) -> np.ndarray:
    """Return only the pixels of `imaged_psf`."""
    return imaged_psf(layer, oversampling).pixels


def imaged_psf(layer: Layer, oversampling: float) -> ReadPsf:
    """Return the PSF in an image of a point source, of any shape and flux, centred or not.

    Args:
        layer: The image. See `repaired` for what may be wrong with it.
        oversampling: Its pixels along one pixel of the galaxy's image.
    """
    _check_size(layer.shape, layer.name, oversampling)
    header = layer.plane.header
    with np.errstate(all="ignore"):
        pixels = np.array(layer.read(slice(0, layer.shape[0]), slice(0, layer.shape[1])), np.float64)
        try:
            mended = repaired(pixels)
        except ValueError as error:
            raise RowError(f"The PSF {layer.name} {error}.") from error
        # STPSF, which writes DET_SAMP, leaves the detector's pixel response out of an oversampled PSF.
        return _finished(mended, layer.name, oversampling, number(header, "PSFERROR"), "DET_SAMP" in header)


def modelled_psf(pixels: np.ndarray, name: str, oversampling: float, error: float | None = None) -> ReadPsf:
    """Return the PSF that a model gives, whose maker has dealt with the stars' backgrounds and noise."""
    _check_size(pixels.shape, name, oversampling)
    with np.errstate(all="ignore"):
        if not (0 < pixels.sum() < math.inf and pixels.max() > pixels.min()):
            raise RowError(f"The PSF {name} has no flux at the target's position.")
        return _finished(with_wings(trimmed(pixels)[0]), name, oversampling, error)


def _check_size(shape: tuple[int, ...], name: str, oversampling: float) -> None:
    (height, width), (least, most) = shape, OVERSAMPLING_RANGE
    if not least <= oversampling <= most:
        raise RowError(f"The PSF {name} has an oversampling of {oversampling:g}, not {least} to {most}.")
    if max(height, width) * max(1 / oversampling, 1) > MAX_SIDE:
        raise RowError(f"The PSF {name} is {width}x{height} pixels. The limit is {MAX_SIDE} a side.")


def _finished(
    mended: Repaired, name: str, oversampling: float, error: float | None, binned: bool = False
) -> ReadPsf:
    pixels = mended.pixels
    if binned and oversampling > 1:
        down, across = (_pixel_response(side, round(oversampling)) for side in pixels.shape)
        pixels = down @ pixels @ across.T
        pixels /= pixels.max()
    if not 0 < pixels.max() < math.inf:
        raise RowError(f"The PSF {name} does not look like a point source.")
    psf = _without_deficit(_centred(pixels, 1))
    fine = FinePsf(_normalised(psf, name), oversampling) if oversampling > 1 else None
    if oversampling != 1:
        psf = _centred(psf, oversampling)
    if mended.noise or mended.missing:
        doubts = _ERROR_PER_NOISE * mended.noise / fwhm(pixels), _ERROR_PER_MISSING_SHARE * mended.missing
        error = math.hypot(error or DEFAULT_PSF_ERROR, *doubts)
    flags = frozenset({"psf_cut"} if mended.reach < FLAGGED_REACH else ())
    return ReadPsf(_normalised(psf, name), fine, error, flags)


def _normalised(psf: np.ndarray, name: str) -> np.ndarray:
    middle, total = len(psf) // 2, psf.sum()
    if not total > psf[middle, middle] / 2 > psf.max() / 8 > 0:
        raise RowError(f"The PSF {name} does not look like a point source.")
    return np.ascontiguousarray(psf / total, np.float32)


def _pixel_response(size: int, count: int) -> np.ndarray:
    """Return the matrix that sums `count` neighbouring samples about each of `size`."""
    return np.sum(
        [_lanczos(np.arange(size) + shift - (count - 1) / 2, size) for shift in range(count)], axis=0
    )


def _centred(pixels: np.ndarray, oversampling: float) -> np.ndarray:
    """Return the smallest odd square about the core that holds all the light, resampled only if need be."""
    core = np.maximum(pixels - 0.4 * pixels.max(), 0) ** 2  # which noise in the wings does not move
    profiles = core.sum(1), core.sum(0)
    middles = [float(profile @ np.arange(len(profile)) / profile.sum()) for profile in profiles]
    if oversampling == 1:
        (row, column), (height, width) = map(round, middles), pixels.shape
        half = max(row, column, height - 1 - row, width - 1 - column, 1)
        if height == width == 2 * half + 1:
            return pixels
        square = np.zeros((2 * half + 1,) * 2)
        square[half - row :, half - column :][:height, :width] = pixels
        return square
    half = max(round(len(pixels) // 2 / oversampling), 1)
    places = np.arange(-half, half + 1) * oversampling
    rows, columns = (_lanczos(middle + places, len(pixels)) for middle in middles)
    return rows @ pixels @ columns.T


def _lanczos(places: np.ndarray, size: int) -> np.ndarray:
    """Return the matrix that interpolates `size` samples at `places`."""
    distance = places[:, None] - np.arange(size)
    return np.sinc(distance) * np.sinc(distance / _LANCZOS_ORDER) * (np.abs(distance) < _LANCZOS_ORDER)


def _without_deficit(psf: np.ndarray) -> np.ndarray:
    """Undo an over-subtracted background that a model tapers: rings that are negative beyond their noise."""
    if not -np.minimum(psf, 0).sum() > _NEGLIGIBLE_DEFICIT * psf.sum():
        return psf
    offsets = np.arange(len(psf)) - len(psf) // 2
    rings, filled = (np.hypot(offsets, offsets[:, None]) / 2).astype(int), psf != 0
    counts, sums, squares = (np.bincount(rings.ravel(), (filled * psf**power).ravel()) for power in (0, 1, 2))
    means = sums / np.maximum(counts, 1)
    errors = np.sqrt(np.maximum(squares - sums * means, 0)) / np.maximum(counts - 1, 1)
    # Nearer the core, interpolation leaves negative rings that the galaxy's image has too.
    usable = (counts >= 24) & (2 * np.arange(len(counts)) >= 1.5 * fwhm(psf))
    ceilings = np.where(usable, means + 4 * errors, 0)
    deepest = int(ceilings.argmin())
    if ceilings[deepest] >= 0:
        return psf
    # Further out the pedestal may fade, since PSFEx and others taper their models.
    pedestal = np.where(np.arange(len(means)) <= deepest, means[deepest], np.minimum(means, 0))
    return psf - filled * pedestal[rings]
