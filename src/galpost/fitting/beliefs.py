"""The priors and bounds of each model. docs/fitting.md lists them."""

import math
from typing import NamedTuple

import numpy as np

from ..core.quantities import NUCLEUS_PRIORS
from ..render.sersic import INDEX_RANGE
from . import model
from .band import BandFit
from .model import (
    ANGLE,
    BAND,
    BT,
    BULGE,
    DISK,
    FLUX,
    GAIN,
    INDEX,
    NUCLEUS,
    PSF,
    RADIUS,
    RATIO,
    SIZE,
    SKY,
    X,
    Y,
)
from .priors import TAILED_AREA, Priors, Slice, SlotLimits
from .wavelengths import drift_covariance

RADII = (0.02, 3000.0)  # pixels: from a point to beyond any stamp
RATIOS = (0.04, 0.99)  # at exactly 1 the angle has no effect, and the fit could not turn
_THINNEST_BULGE = 0.15  # a thinner one would be patching a fault, such as a spike
SIZE_RATIO = 0.4  # a typical bulge's radius over its disk's
CLASSICAL_INDEX, _FLATTEST_BULGE = 4.2, 0.7
BT_MARGIN = 1 / 6
"""The prior of bt is flat to this far beyond 0 and 1, which makes an eighth of galaxies pure of each kind."""
LARGEST_NUCLEUS = 0.98  # a fainter host is lost in any real PSF's errors
_STEEPEST_DISK, _CLASSICAL_SCATTER = 2.0, 0.15
# Most small bulges in nearby spirals are pseudo-bulges, with an index of 1 or 2 and a fifth of the disk's
# radius.
PSEUDO_INDEX, PSEUDO_SIZE_RATIO, _PSEUDO_SCATTER, _PSEUDO_ODDS = 1.5, 0.2, 0.4, 0.125
PSEUDO_BT = Slice(0.08, 0.15, 0.002, 0.6)
_LEEWAY = 8.0  # lets a smooth galaxy's classical bulge be any size
_LUMPY = 0.08  # with this much mismatch, a large bulge would only be patching the disk's faults
# The change for a factor of e in wavelength, and the scatter between bands, in natural logarithms. Each has a
# mean of 0, so that no sign of a colour gradient is assumed.
_DRIFTS = {
    model.BULGE_TINT: (0.75, 0.1),  # 0.4 magnitudes from i to g, as between real bulges and their disks
    model.NUCLEUS_TINT: (1.5, 0.3),
    model.DISK_STRETCH: (0.08, 0.01),
    model.BULGE_STRETCH: (0.08, 0.01),
}
_SHAPE_STRIDES = (0.7, 0.7, 0.3, 0.7)
_STRIDES = np.array(
    [0.5, 0.3, 0.25, 1, *2 * _SHAPE_STRIDES, *4 * [1.5], math.inf, 0.2, 0.2, 0.2, 1, math.inf, 1, 1, 0.7, 0.7]
)


class Request(NamedTuple):
    """What the user says of a galaxy."""

    limits: SlotLimits
    nucleus: bool = False
    bands: tuple[str, ...] = ()


def log_range(ends: tuple[float, float]) -> tuple[float, float]:
    return math.log(ends[0]), math.log(ends[1])


def all_fixed(values: np.ndarray, bands: int = 1) -> Priors:
    """Return a prior in which every parameter is fixed until it is freed: for some bands, or some sources."""
    strides = np.append(
        np.tile(_STRIDES, len(values) // SIZE if bands == 1 else 1), np.tile(_STRIDES[X:], bands - 1)
    )
    return Priors.fixed_at(values, strides)


def _free_target(prior: Priors, band: BandFit) -> None:
    stamp = band.stamp
    prior.free_near(FLUX, 1.5, 9.0)
    prior.free(DISK + RATIO, 0.35, RATIOS, 0.6)
    prior.free(DISK + ANGLE, 0.9)
    for slot in (X, Y):
        prior.free_near(slot, stamp.fwhm / 2 + stamp.seen_radius / 4, stamp.fwhm + stamp.seen_radius)
    prior.free(SKY, band.sky_width, mean=0.0)


def _free_index(prior: Priors) -> None:
    prior.free(DISK + INDEX, 0.9, log_range(INDEX_RANGE), math.log(1.7))


def scene_prior(band: BandFit, values: np.ndarray, limits: SlotLimits) -> Priors:
    """Return the prior of single profiles near `values` for the target and each neighbour."""
    prior, fwhm = all_fixed(values), band.stamp.fwhm
    _free_target(prior, band)
    _free_index(prior)
    prior.free(DISK + RADIUS, 1.0, log_range(RADII))
    for start in range(SIZE, len(values), SIZE):
        flux, radius = values[start + FLUX], values[start + DISK + RADIUS]
        prior.free(start + FLUX, 0.6, (flux - 5, flux + 1.5))
        prior.free(start + DISK + RADIUS, 0.5, (math.log(RADII[0]), radius + 1.2))
        prior.free(start + DISK + INDEX, 0.6, log_range((0.5, 6.0)))
        prior.free(start + DISK + RATIO, 0.25, (0.1, RATIOS[1]))
        prior.free(start + DISK + ANGLE, 0.7)
        for slot in (X, Y):
            prior.free_near(start + slot, 1.0, fwhm + math.exp(radius) / 2)
    prior.limit({slot: ends for slot, ends in limits.items() if slot in (X, Y, SKY)})
    return prior


def gains_prior(band: BandFit, values: np.ndarray) -> Priors:
    """Return the prior of sources whose shapes are known, in another band."""
    prior = all_fixed(values)
    prior.free(SKY, band.sky_width, mean=0.0)
    for start in range(0, len(values), SIZE):
        prior.free(start + GAIN, 1e6, (0.0, math.inf))
    return prior


def _whole_galaxy(bands: list[BandFit], single: np.ndarray, request: Request, larger: float) -> Priors:
    """Free what a single profile shares with a bulge and disk. `larger` scales the first fit's radius."""
    prior = all_fixed(single, len(bands))
    _free_target(prior, bands[0])
    # A nucleus can make the first fit a point, but few galaxies are far smaller than the PSF.
    radius = math.hypot(math.exp(single[DISK + RADIUS]), bands[0].stamp.fwhm / 2)
    prior.free_with_tails(DISK + RADIUS, 0.8, log_range(RADII), math.log(larger * radius))
    for number, band in enumerate(bands):
        block = number * BAND
        for mode in band.noticeable_modes.nonzero()[0].tolist():
            prior.free(block + PSF + mode, band.psf.errors[mode], (-0.6, 1.0), band.psf.means[mode])
        if number:
            prior.free(block + GAIN, 1e6, (0.0, math.inf))
            prior.free(block + SKY, band.sky_width, mean=0.0)
            for slot in (X, Y):
                prior.free_near(block + slot, 0.3 + band.stamp.fwhm / 10, 2 * band.stamp.fwhm)
    for slot, scatters in _DRIFTS.items() if len(bands) > 1 else ():
        slots = slot + BAND * np.arange(1, len(bands))
        prior.precision[np.ix_(slots, slots)] = np.linalg.inv(drift_covariance(request.bands, *scatters))
        prior.low[slots], prior.high[slots] = -10, 10
    prior.mean[model.WITHOUT_NUCLEUS] = prior.low[model.WITHOUT_NUCLEUS] = prior.high[
        model.WITHOUT_NUCLEUS
    ] = FLUX in request.limits
    return prior


def _with_shares(prior: Priors, request: Request, bt: tuple[float, float]) -> Priors:
    """Apply the user's limits, and give the shares flat priors. Margins stand for their ends."""
    prior.limit(request.limits)
    prior.free(BT, math.inf, (bt[0] - BT_MARGIN * (bt[0] == 0), bt[1] + BT_MARGIN * (bt[1] == 1)))
    low, high = request.limits.get(NUCLEUS, (0.0, LARGEST_NUCLEUS))
    odds = 1 / NUCLEUS_PRIORS[request.nucleus] - 1
    prior.free(NUCLEUS, math.inf, (low or -odds * LARGEST_NUCLEUS, high))
    return prior


def sersic_prior(bands: list[BandFit], single: np.ndarray, request: Request) -> Priors:
    """Return the prior of one profile, given the first fit."""
    prior = _whole_galaxy(bands, single, request, 1.0)
    _free_index(prior)
    return _with_shares(prior, request, (0.0, 0.0))


def pseudo_bulge_prior(usual: Priors, request: Request) -> tuple[float, Priors] | None:
    """Return the prior of a small, flat bulge, after the log of its height beside the `usual` one's.

    The whole prior is the sum of the two. A user's limits on the bulge leave no room for this one.
    """
    if request.limits.keys() & {BT, BULGE + INDEX, BULGE + RADIUS}:
        return None
    prior = usual.copy()
    prior.tails[BULGE + INDEX] = 0
    prior.free(
        BULGE + INDEX, _PSEUDO_SCATTER, log_range((_FLATTEST_BULGE, INDEX_RANGE[1])), math.log(PSEUDO_INDEX)
    )
    prior.mean[BULGE + RADIUS] += math.log(PSEUDO_SIZE_RATIO / SIZE_RATIO)
    prior.free(BT, PSEUDO_BT.width, (PSEUDO_BT.low, PSEUDO_BT.high), PSEUDO_BT.centre)
    areas = (
        (1 + 2 * BT_MARGIN)
        / PSEUDO_BT.area()
        * TAILED_AREA
        * _CLASSICAL_SCATTER
        / (math.sqrt(2 * math.pi) * _PSEUDO_SCATTER)
    )
    return math.log(_PSEUDO_ODDS * areas), prior


def bulge_disk_prior(bands: list[BandFit], single: np.ndarray, request: Request) -> Priors:
    """Return the prior of a bulge and disk, given the first fit."""
    prior, limits = _whole_galaxy(bands, single, request, 1.25), request.limits
    prior.free(DISK + INDEX, 0.3, log_range((INDEX_RANGE[0], _STEEPEST_DISK)), math.log(0.9))
    prior.free_with_tails(
        BULGE + INDEX,
        _CLASSICAL_SCATTER,
        log_range((_FLATTEST_BULGE, INDEX_RANGE[1])),
        math.log(CLASSICAL_INDEX),
    )
    prior.free(BULGE + RATIO, 0.22, (_THINNEST_BULGE, RATIOS[1]), 0.7)
    prior.tie(BULGE + RADIUS, DISK + RADIUS, math.log(SIZE_RATIO), 0.55, log_range(RADII))
    prior.tie(BULGE + ANGLE, DISK + ANGLE, 0.0, 0.3)
    if BULGE + RADIUS not in limits:
        prior = prior._replace(leeway=_LEEWAY * (bands[0].roughness.mismatch < _LUMPY))
    # An index that the user holds stays, but a range of them must not make a second disk.
    if limits.get(BULGE + INDEX, (0, math.inf))[1] > math.log(_STEEPEST_DISK):
        prior = prior._replace(flattest=math.log(_FLATTEST_BULGE))
    return _with_shares(prior, request, limits.get(BT, (0.0, 1.0)))
