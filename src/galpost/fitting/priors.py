"""The priors and bounds of each model. docs/fitting.md lists them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..render.profiles import Component
from ..render.sersic import INDEX_RANGE
from .detection import Stamp
from .model import ANGLE, BLOCK, BT, BULGE, FLUX, INDEX, NEIGHBOURS, RADIUS, RATIO, SKY, X, Y
from .optimiser import Priors

SlotLimits = Mapping[int, tuple[float, float]]

DISK_INDICES, BULGE_INDICES = (0.3, 2.0), (3.5, 5.0)  # the bulge's are the paper's
RADII = (0.02, 1000.0)  # pixels: from a point to far beyond any stamp
RATIOS = (0.04, 0.99)  # at exactly 1 the angle has no effect, and the fit could not turn
SIZE_RATIO = 0.4  # a typical bulge's radius over its disk's
BT_MARGIN = 1 / 6
"""The prior of bt is flat to this far beyond 0 and 1, which makes an eighth of galaxies pure of each kind."""

_BT_GAP = 0.002  # a component with no light would leave its shape without a slope
_STRIDES = (0.5, 1.5, 1.5, 0.7, 0.7, 0.3, 0.7)  # by slot: see `Priors.stride`
_ANY = (-math.inf, math.inf)


class Slice(NamedTuple):
    """One of the bell-shaped parts that add up to the flat prior of bt."""

    centre: float
    width: float
    span: float
    low: float
    high: float

    @property
    def is_pure(self) -> bool:
        return not 0 < self.centre < 1

    @property
    def log_height(self) -> float:
        return math.log(self.span / self.width)


_PURE_DISK = Slice(-BT_MARGIN / 2, 0.04, BT_MARGIN, -BT_MARGIN, 0.0)
_PURE_BULGE = Slice(1 + BT_MARGIN / 2, 0.04, BT_MARGIN, 1.0, 1 + BT_MARGIN)
SLICE_COUNT = 6  # four mixtures, each narrow enough to be near Gaussian, and the two pure ones


def slices_within(low: float, high: float) -> list[Slice]:
    """Return the slices that cover a range of bt. It includes pure disks or bulges if it reaches 0 or 1."""
    pure = [part for part, wanted in ((_PURE_DISK, low == 0), (_PURE_BULGE, high == 1)) if wanted]
    span = (high - low) / 3.5
    if low == high:
        return pure or [Slice(low, 1.0, 1.0, low, high)]
    gap = _BT_GAP * (high - low)
    centres = low + span * (0.25 + np.arange(SLICE_COUNT - 2))
    return [*(Slice(centre, 0.56 * span, span, low + gap, high - gap) for centre in centres), *pure]


def with_slice(prior: Priors, part: Slice) -> Priors:
    """Return the prior with bt confined to one slice."""
    mean, precision, low, high = (array.copy() for array in prior[:4])
    mean[BT], precision[BT, BT], low[BT], high[BT] = part.centre, part.width**-2, part.low, part.high
    return Priors(mean, precision, low, high, prior.stride)


class Builder:
    """A prior under construction, in which every parameter is fixed until it is freed."""

    def __init__(self, values: np.ndarray) -> None:
        stride = np.append(np.tile(_STRIDES, len(values) // BLOCK), math.inf)
        stride[BT] = 0.3
        self.prior = Priors(values.copy(), np.zeros(2 * values.shape), values.copy(), values.copy(), stride)

    def free(
        self, slot: int, width: float, bounds: tuple[float, float] = _ANY, mean: float | None = None
    ) -> None:
        """Give a parameter a Gaussian prior, about its present value unless `mean` is given."""
        self.prior.low[slot], self.prior.high[slot] = bounds
        self.prior.precision[slot, slot] = width**-2
        if mean is not None:
            self.prior.mean[slot] = mean

    def free_near(self, slot: int, width: float, reach: float) -> None:
        self.free(slot, width, (self.prior.mean[slot] - reach, self.prior.mean[slot] + reach))

    def tie(self, slot: int, other: int, difference: float, width: float) -> None:
        """Make `slot` exceed `other` by about `difference`. It must have no prior of its own."""
        precision = self.prior.precision
        self.prior.mean[slot] = self.prior.mean[other] + difference
        precision[np.ix_([slot, other], [slot, other])] += np.array([[1, -1], [-1, 1]]) / width**2

    def limit(self, limits: SlotLimits) -> None:
        """Apply a user's limits. Each replaces the parameter's prior by one that is nearly flat within it."""
        mean, precision = self.prior.mean, self.prior.precision
        for slot, (low, high) in limits.items():
            if slot != SKY and slot % BLOCK == ANGLE:
                turn = math.pi * round((mean[slot] - (low + high) / 2) / math.pi)
                low, high = low + turn, high + turn
            for other in np.flatnonzero(precision[slot] < 0):
                precision[other, other] = max(precision[other, other] + precision[slot, other], 1.0)
                precision[slot, other] = precision[other, slot] = 0.0
            self.free(slot, (high - low) or 1.0, (low, high), min(max(mean[slot], low), high))


def log_range(ends: tuple[float, float]) -> tuple[float, float]:
    return math.log(ends[0]), math.log(ends[1])


def starting_values(target: Component, neighbours: list[Component]) -> np.ndarray:
    """Return the parameters of single Sérsic profiles on no sky."""
    no_bulge = [-1.0, 0.0, 0.0, 0.0, math.log(4), 1.0, 0.0]
    blocks = np.array([target, *neighbours], float)
    blocks[:, [FLUX, RADIUS, INDEX]] = np.log(blocks[:, [FLUX, RADIUS, INDEX]])
    return np.array([*blocks[0], *no_bulge, *blocks[1:].ravel(), 0.0])


def sky_width(stamp: Stamp, ripple: float) -> float:
    """Return the uncertainty of the sky's level under the target."""
    # It was measured around the stamp, where the ripples differ and a bulge's wings still reach.
    pixels = max(stamp.sky_pixels, 1)
    return math.hypot(ripple / 2, pixels**-0.5, 0.1 * stamp.target.flux / pixels)


def _target(stamp: Stamp, values: np.ndarray, ripple: float) -> Builder:
    builder = Builder(values)
    builder.free_near(FLUX, 1.5, 9.0)
    builder.free(RADIUS, 1.0, log_range(RADII))
    builder.free(RATIO, 0.35, RATIOS, 0.6)
    builder.free(ANGLE, 0.9)
    builder.free(SKY, sky_width(stamp, ripple), mean=0.0)
    return builder


def sersic_prior(stamp: Stamp, values: np.ndarray, ripple: float, limits: SlotLimits, joint: bool) -> Priors:
    """Return the prior of a single Sérsic profile near `values`. `joint` frees the centre and neighbours."""
    builder = _target(stamp, values, ripple)
    builder.free(INDEX, 0.9, log_range(INDEX_RANGE), math.log(1.7))
    if joint:
        for slot in (X, Y):
            builder.free_near(slot, stamp.fwhm / 2 + stamp.seen_radius / 4, stamp.fwhm + stamp.seen_radius)
        for start in range(NEIGHBOURS, len(values) - 1, BLOCK):
            builder.free(start + FLUX, 0.6, (values[start] - 5, values[start] + 1.5))
            builder.free(start + RADIUS, 0.5, (math.log(RADII[0]), values[start + RADIUS] + 1.2))
            builder.free(start + INDEX, 0.6, log_range((0.5, 6.0)))
            builder.free(start + RATIO, 0.25, (0.1, RATIOS[1]))
            builder.free(start + ANGLE, 0.7)
            for slot in (X, Y):
                builder.free_near(start + slot, 1.0, stamp.fwhm + math.exp(values[start + RADIUS]) / 2)
    builder.limit({slot: ends for slot, ends in limits.items() if joint or slot not in (X, Y)})
    return builder.prior


def bulge_disk_prior(stamp: Stamp, single: np.ndarray, ripple: float, limits: SlotLimits) -> Priors:
    """Return the prior of a bulge and disk, given the fit of a single profile. That of bt is flat."""
    builder = _target(stamp, single, ripple)
    builder.prior.mean[RADIUS] += 0.3
    builder.free(INDEX, 0.3, log_range(DISK_INDICES), math.log(0.9))
    builder.free(BULGE + INDEX, 0.3, log_range(BULGE_INDICES), math.log(4.2))
    builder.free(BULGE + RATIO, 0.22, RATIOS, 0.7)
    builder.free(BULGE + RADIUS, math.inf, log_range(RADII))
    builder.free(BULGE + ANGLE, math.inf)
    builder.tie(BULGE + RADIUS, RADIUS, math.log(SIZE_RATIO), 0.55)
    builder.tie(BULGE + ANGLE, ANGLE, 0.0, 0.3)
    builder.limit({slot: ends for slot, ends in limits.items() if slot not in (X, Y)})
    low, high = limits.get(BT, (0.0, 1.0))
    builder.free(BT, math.inf, (low - BT_MARGIN * (low == 0), high + BT_MARGIN * (high == 1)))
    return builder.prior
