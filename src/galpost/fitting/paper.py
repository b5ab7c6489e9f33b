"""The fitting pipeline of Ghosh et al. 2023, ApJ 953, 134, section 5."""

import math
from typing import NamedTuple

import numpy as np

from . import beliefs
from .band import BandFit
from .model import (
    ANGLE,
    BT,
    BULGE,
    DISK,
    FLUX,
    INDEX,
    OFFSET_X,
    OFFSET_Y,
    RADIUS,
    RATIO,
    X,
    Y,
    single_profile,
)
from .optimiser import minimise
from .priors import Priors
from .search import Fit

_BULGE_INDICES = (3.5, 5.0)
_MOST_ITERATIONS = 100  # these limits are all the paper's
_FIRST_RADII, _MAGNITUDE_RANGE, SEPARATION = (0.5, 90.0), 7.5, 30.0
_SMALLEST_RADIUS, _SMALLEST_RATIO = 0.5, 0.1
_BROAD = 10.0  # a prior this wide only keeps the equations solvable


class Cuts(NamedTuple):
    """One row of the paper's Table 3."""

    separation_arcsec: float
    reduced_chi2: float


PRESETS = {"paper-low": Cuts(2.0, 2.5), "paper-mid": Cuts(1.0, 1.25), "paper-high": Cuts(0.7, 1.25)}
FLAGS = ("paper_problematic_value", "paper_separation", "paper_max_iterations")


def _prior(start: np.ndarray, first_round: bool) -> Priors:
    prior, flux_range = beliefs.all_fixed(start), _MAGNITUDE_RANGE / 2.5 * math.log(10)
    least_share = 1 / (1 + math.exp(flux_range)) if first_round else 1e-6
    prior.free_near(FLUX, _BROAD, flux_range if first_round else 3 * flux_range)
    prior.free(BT, _BROAD, (least_share, 1 - least_share))
    prior.free(BULGE + INDEX, _BROAD, beliefs.log_range(_BULGE_INDICES))
    for slot, offset in ((X, OFFSET_X), (Y, OFFSET_Y)):
        prior.free_near(slot, _BROAD * SEPARATION, SEPARATION)
        prior.free_near(offset, _BROAD * SEPARATION, SEPARATION)
    for block in (DISK, BULGE):
        prior.free(block + RADIUS, _BROAD, beliefs.log_range(_FIRST_RADII if first_round else beliefs.RADII))
        prior.free(block + RATIO, _BROAD, beliefs.RATIOS)
        prior.free(block + ANGLE, _BROAD)
    return prior


def fit_as_paper(band: BandFit) -> tuple[Fit, bool]:
    """Fit by least squares in two rounds. Also say whether the second ran out of iterations."""
    start = single_profile(band.stamp.target._replace(n=1.0))
    start[BT] = 0.5
    start[BULGE:OFFSET_X] = start[DISK + RADIUS] - 0.5, math.log(4), start[DISK + RATIO], start[DISK + ANGLE]
    weights = np.sqrt(band.cells.counts / band.cells.variance)
    plain = [band.observation._replace(weights=weights, templates=np.zeros((1, len(weights)), np.float32))]
    first = minimise(plain, _prior(start, True), start, _MOST_ITERATIONS)
    prior = _prior(start, False)
    second = minimise(plain, prior, first.best, _MOST_ITERATIONS)
    spent = first.iterations + second.iterations
    fit = Fit(plain, prior, [second._replace(mean=second.best)], np.ones(1), spent)
    return fit, second.iterations >= _MOST_ITERATIONS


def table_flags(
    cuts: Cuts, values: np.ndarray, pixel_scale: float, reduced_chi2: float, exhausted: bool
) -> dict[str, bool]:
    """Return which of `FLAGS` a fit earns. The paper excludes a galaxy that has any."""
    tiny = any(
        values[block + RADIUS] < math.log(_SMALLEST_RADIUS) or values[block + RATIO] < _SMALLEST_RATIO
        for block in (DISK, BULGE)
    )
    apart = math.hypot(values[OFFSET_X], values[OFFSET_Y]) * pixel_scale > cuts.separation_arcsec
    return dict(zip(FLAGS, (tiny, apart, exhausted and reduced_chi2 > cuts.reduced_chi2), strict=True))
