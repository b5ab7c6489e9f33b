"""The fitting pipeline of Ghosh et al. 2023, ApJ 953, 134, section 5."""

import math
from typing import NamedTuple

import numpy as np

from . import priors
from .model import ANGLE, BT, BULGE, DISK, FLUX, INDEX, RADIUS, RATIO, X, Y
from .optimiser import Likelihood, Priors, minimise
from .scene import Surroundings
from .search import Fit

_MOST_ITERATIONS = 100  # these limits are all the paper's
_FIRST_RADII, _MAGNITUDE_RANGE, _SEPARATION = (0.5, 90.0), 7.5, 30.0
_SMALLEST_RADIUS, _SMALLEST_RATIO = 0.5, 0.1
_BROAD = 10.0  # a prior this wide only keeps the equations solvable


class Cuts(NamedTuple):
    """One row of the paper's Table 3."""

    separation_arcsec: float
    reduced_chi2: float


PRESETS = {"paper-low": Cuts(2.0, 2.5), "paper-mid": Cuts(1.0, 1.25), "paper-high": Cuts(0.7, 1.25)}
FLAGS = ("paper_problematic_value", "paper_separation", "paper_max_iterations")


def _prior(start: np.ndarray, first_round: bool) -> Priors:
    builder, flux_range = priors.Builder(start), _MAGNITUDE_RANGE / 2.5 * math.log(10)
    least_share = 1 / (1 + math.exp(flux_range)) if first_round else 1e-6
    builder.free_near(FLUX, _BROAD, flux_range if first_round else 3 * flux_range)
    builder.free(BT, _BROAD, (least_share, 1 - least_share))
    builder.free(BULGE + INDEX, _BROAD, priors.log_range(priors.BULGE_INDICES))
    for slot in (X, Y):
        builder.free(slot, _BROAD * _SEPARATION)
        builder.free_near(BULGE + slot, _BROAD * _SEPARATION, _SEPARATION)
    for block in (DISK, BULGE):
        builder.free(block + RADIUS, _BROAD, priors.log_range(_FIRST_RADII if first_round else priors.RADII))
        builder.free(block + RATIO, _BROAD, priors.RATIOS)
        builder.free(block + ANGLE, _BROAD)
    return builder.prior


def fit_as_paper(scene: Surroundings) -> tuple[Fit, bool]:
    """Fit by least squares in two rounds. Also say whether the second ran out of iterations."""
    stamp = scene.stamp
    start = priors.starting_values(stamp.target._replace(n=1.0), [])
    start[BT] = 0.5
    start[BULGE + RADIUS :][:4] = start[RADIUS] - 0.5, math.log(4), start[RATIO], start[ANGLE]
    weights = ~stamp.mask.ravel() / stamp.sigma.ravel()
    plain = Likelihood(scene.canvas, stamp.data.ravel(), weights, np.zeros((1, weights.size), np.float32))
    first = minimise(plain, _prior(start, True), start, _MOST_ITERATIONS)
    prior = _prior(start, False)
    second = minimise(plain, prior, first.best, _MOST_ITERATIONS)
    spent = first.iterations + second.iterations
    fit = Fit(plain, prior, scene.roughness, [second._replace(mean=second.best)], np.ones(1), spent)
    return fit, second.iterations >= _MOST_ITERATIONS


def table_flags(
    cuts: Cuts, values: np.ndarray, pixel_scale: float, reduced_chi2: float, exhausted: bool
) -> dict[str, bool]:
    """Return which of `FLAGS` a fit earns. The paper excludes a galaxy that has any."""
    tiny = any(
        values[block + RADIUS] < math.log(_SMALLEST_RADIUS) or values[block + RATIO] < _SMALLEST_RATIO
        for block in (DISK, BULGE)
    )
    apart = math.hypot(values[BULGE + X], values[BULGE + Y]) * pixel_scale > cuts.separation_arcsec
    return dict(zip(FLAGS, (tiny, apart, exhausted and reduced_chi2 > cuts.reduced_chi2), strict=True))
