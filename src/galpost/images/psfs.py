"""PSF images as people have them, put into the one form that the estimators take."""

import math

import numpy as np

from ..core.errors import RowError
from ..core.options import OptionNeededError
from ..core.psf_widths import fwhm, moffat
from .headers import number
from .layouts import Layer

MAX_SIDE = 2048
FWHM_RANGE = (1.0, 100.0)  # pixels
OVERSAMPLING_RANGE = (0.25, 100.0)

_LANCZOS_ORDER = 5
_NEGLIGIBLE_DEFICIT = 0.005  # of the PSF's light


def psf_of_width(width: float) -> np.ndarray:
    """Return the stand-in for a PSF of which only the observed FWHM, in pixels, is known."""
    if not FWHM_RANGE[0] <= width <= FWHM_RANGE[1]:
        raise OptionNeededError(
            f"The PSF's FWHM comes to {width:.3g} pixels, not {FWHM_RANGE[0]:g} to {FWHM_RANGE[1]:g}. "
            "Check that `psf_fwhm_arcsec` and `pixel_scale`, or their columns, are in arcseconds.",
            "bad_psf",
        )
    return moffat(round(width, 3))  # rounded, so that targets across a field share one


def stated_oversampling(layer: Layer) -> float | None:
    """Return the oversampling that a PSF's header states."""
    return number(layer.plane.header, "DET_SAMP") or number(layer.plane.header, "OVERSAMP")


def read_psf(layer: Layer, oversampling: float) -> np.ndarray:
    """Return a PSF at the image's sampling, in the middle of an odd square, and summing to 1.

    Args:
        layer: An image of a point source, of any shape and flux, centred or not.
        oversampling: Its pixels along one pixel of the galaxy's image.
    """
    (height, width), (least, most) = layer.shape, OVERSAMPLING_RANGE
    if max(height, width) * max(1 / oversampling, 1) > MAX_SIDE:
        raise RowError(f"The PSF {layer.name} is {width}x{height} pixels. The limit is {MAX_SIDE} a side.")
    if not least <= oversampling <= most:
        raise RowError(
            f"The PSF {layer.name} has an oversampling of {oversampling:g}, not {least} to {most}."
        )
    with np.errstate(all="ignore"):
        pixels = np.array(layer.read(slice(0, height), slice(0, width)), np.float64)
        if not math.isfinite(pixels.sum()):
            raise RowError(f"The PSF {layer.name} has NaN or infinite pixels.")
        if pixels.max() <= max(-pixels.min(), 0):
            raise RowError(f"The PSF {layer.name} has no flux.")
        pixels /= pixels.max()
    # STPSF, which writes DET_SAMP, leaves the detector's pixel response out of an oversampled PSF.
    psf = _centred(pixels, oversampling, binned="DET_SAMP" in layer.plane.header)
    psf = _without_deficit(psf) if psf.min() < 0 < psf.max() else psf
    middle = len(psf) // 2
    if not psf.sum() > psf[middle, middle] / 2 > psf.max() / 8 > 0 or pixels.min() > 0.5:
        raise RowError(f"The PSF {layer.name} does not look like a point source.")
    return np.ascontiguousarray(psf / psf.sum(), np.float32)


def _centred(pixels: np.ndarray, oversampling: float, binned: bool) -> np.ndarray:
    """Return the smallest odd square about the core that holds all the light, resampled only if need be."""
    core = np.maximum(pixels - 0.4, 0) ** 2  # which noise in the wings does not move
    middles, reach = [], 0.0
    for axis in (1, 0):
        profile, lit = core.sum(axis), np.flatnonzero(pixels.any(axis))
        middle = float(profile @ np.arange(len(profile)) / profile.sum())
        middles.append(round(middle) if oversampling == 1 else middle)
        reach = max(reach, middles[-1] - lit[0], lit[-1] - middles[-1])
    half = max(round(reach / oversampling), 1)
    if oversampling == 1:
        row, column = map(int, middles)
        return np.pad(pixels, half)[row : row + 2 * half + 1, column : column + 2 * half + 1]
    places = np.arange(-half, half + 1) * oversampling
    count = max(round(oversampling), 1) if binned else 1
    shifts = np.arange(count) - (count - 1) / 2
    rows, columns = (
        np.sum([_lanczos(middle + places + shift, size) for shift in shifts], axis=0)
        for middle, size in zip(middles, pixels.shape, strict=True)
    )
    return rows @ pixels @ columns.T


def _lanczos(places: np.ndarray, size: int) -> np.ndarray:
    """Return the matrix that interpolates `size` samples at `places`."""
    distance = places[:, None] - np.arange(size)
    return np.sinc(distance) * np.sinc(distance / _LANCZOS_ORDER) * (np.abs(distance) < _LANCZOS_ORDER)


def _without_deficit(psf: np.ndarray) -> np.ndarray:
    """Undo an over-subtracted background, which shows as rings that are negative beyond their noise."""
    if -psf[psf < 0].sum() < _NEGLIGIBLE_DEFICIT * psf.sum():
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
